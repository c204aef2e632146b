"""Faults that fuzzing found too rarely for a short run to find them again."""

import errno
import gzip
import os
from dataclasses import replace

import ase.io
import numpy as np
import pytest

from mlpexplorer import InputError, read_dataset
from mlpexplorer.data.structures import read_structure, structure_fault
from mlpexplorer.data.writing import write_dataset


def test_damage_to_the_index_of_an_npz_never_drops_the_forces(ethanol, tmp_path, refusal):
    write_dataset(ethanol, path := tmp_path / "a.npz")
    whole = path.read_bytes()
    name, comment_length = whole.rindex(b"F.npy"), whole.rindex(b"E.npy") - 13
    for at in name, comment_length:
        path.write_bytes(whole[:at] + b"G" + whole[at + 1 :])
        assert "damaged" in refusal(path)


def test_a_smaller_shape_in_an_npz_does_not_get_past_the_checksum(ethanol, tmp_path, refusal):
    np.savez(path := tmp_path / "a.npz", z=ethanol[0].numbers, R=ethanol.positions.reshape(60, 9, 3))
    path.write_bytes(path.read_bytes().replace(b"(60, 9, 3)", b"(20, 9, 3)"))
    assert "damaged" in refusal(path)


@pytest.mark.parametrize("piece", ["9", "x_", " ", " x={", " x=["])
def test_a_huge_comment_is_read(ethanol, xyz, piece):
    """With a pattern that backtracks, this takes hours."""
    text = piece * 400_000 + "!"
    comment = f"{text}=1" if piece == "x_" else f"x{text}" if piece == " " else text
    assert len(read_dataset(xyz(ethanol[:1], comment.replace("{", "{{"), forces=None))) == 1


def test_odd_geometries_get_through_the_checks_on_units(ethanol, copper, xyz):
    flat = replace(copper, cells=np.tile([[3.6, 0, 0], [3.6, 0, 0], [0, 0, 0]], (len(copper), 1, 1)))
    given = {"energy_unit": "eV", "length_unit": "Angstrom", "force_unit": "eV/Angstrom", "gradients": False}
    collapsed = replace(ethanol[:3], positions=np.concatenate([ethanol.positions[:9], np.zeros((18, 3))]))
    for data in collapsed, flat:
        assert len(read_dataset(xyz(data), **given)) == len(data)


def test_values_that_would_overflow_are_named(ethanol, xyz, refusal):
    assert "frame 0 (counting from 0), a value of the forces" in refusal(xyz(ethanol, forces=1e200))


@pytest.mark.parametrize(
    ("name", "value", "expected"),
    [("numbers", 119, "number 119"), ("positions", 1e200, "a coordinate"), ("masses", np.nan, "masses")],
)
def test_unfit_atoms_are_named(ethanol, name, value, expected):
    atoms = ethanol[0]
    atoms.set_masses()
    assert structure_fault(atoms) is None
    atoms.arrays[name][3] = value
    assert expected in structure_fault(atoms)


def test_an_atom_of_no_element_is_refused(ethanol, tmp_path, refusal):
    atoms = ethanol[0].copy()
    atoms.numbers[0] = 500
    ase.io.write(tmp_path / "a.traj", atoms)
    assert "no element" in refusal(tmp_path / "a.traj")


def test_a_compressed_structure_is_read_whole_or_not_at_all(ethanol, xyz, tmp_path):
    packed = gzip.compress(xyz(ethanol).read_bytes())
    (path := tmp_path / "a.xyz.gz").write_bytes(packed)
    np.testing.assert_allclose(read_structure(path).positions, ethanol[-1].positions, atol=1e-8)
    path.write_bytes(packed[:-4])
    with pytest.raises(InputError, match="cut short"):
        read_structure(path)


def test_a_full_temporary_folder_is_not_blamed_on_the_file(ethanol, xyz, tmp_path, refusal, monkeypatch):
    (path := tmp_path / "a.xyz.gz").write_bytes(gzip.compress(xyz(ethanol).read_bytes()))
    opened = type(path).open

    def full(self, mode="r", **options):
        if mode == "ab":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return opened(self, mode, **options)

    monkeypatch.setattr(type(path), "open", full)
    assert "where it is unpacked: No space left" in refusal(path)

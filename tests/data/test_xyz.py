import gzip
import re

import ase.io
import numpy as np
import pytest

from mlpexplorer import read_dataset
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.formats import xyz as reader
from mlpexplorer.data.units import ENERGY

HARMLESS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "byte-order mark": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "blank lines": lambda text: "\n" + text.replace("\n9\n", "\n\n \n9\n") + "\n\n",
    "no final newline": str.rstrip,
    "lower case": str.lower,
    "atomic numbers": lambda text: text.replace("\nC ", "\n6 "),
    "numbered atoms": lambda text: text.replace("\nH ", "\nH12 "),
    "fortran exponents": lambda text: re.sub(r"(\.\d+)\b", r"\1D+00", text),
    "spaces around equals": lambda text: text.replace("energy=", "energy = "),
    "quoted decoy": lambda text: text.replace("energy=", 'note="energy=1 is wrong" energy='),
}


@pytest.mark.parametrize("change", HARMLESS)
def test_harmless_changes_read_alike(ethanol, xyz, same, change):
    path = xyz(ethanol[:4], name="a@b.xyz")
    path.write_bytes(HARMLESS[change](path.read_text()).encode())
    same(read_dataset(path), ethanol[:4])


def test_agrees_with_ase_on_mixed_frames_across_batches(ethanol, copper, tmp_path, same, monkeypatch):
    frames = [*ethanol[:3], *copper[:3], *ethanol[3:5]]
    frames[4].pbc = [True, False, True]
    frames[4].calc.atoms.pbc = frames[4].pbc
    frames[1].set_array("tag", np.arange(9))
    ase.io.write(tmp_path / "mixed.extxyz", frames)
    monkeypatch.setattr(reader, "_BATCH", 20)
    same(read_dataset(tmp_path / "mixed.extxyz"), Dataset.from_labelled(frames))


@pytest.mark.parametrize(
    "comment", ["{}", " energy: {} gnorm: 0.01 xtb: 6.6", "i = 3, time = 1.5, E = {}", "job E {}"]
)
def test_an_energy_in_free_text_needs_its_unit(ethanol, xyz, same, refusal, comment):
    path = xyz(ethanol, comment, 1 / ENERGY["Hartree"], 1 / ENERGY["Hartree"])
    assert 'energy_unit="Hartree" (--energy-unit Hartree)' in refusal(path)
    same(read_dataset(path, energy_unit="Ha"), ethanol)


@pytest.mark.parametrize("comment", ["{} kJ/mol", "Energy = {} kJ/mol", "energy={} energy_unit=kJ/mol"])
def test_a_stated_unit_is_used(ethanol, xyz, same, comment):
    same(read_dataset(xyz(ethanol, comment, 1 / ENERGY["kJ/mol"], 1 / ENERGY["kJ/mol"])), ethanol)


@pytest.mark.parametrize("comment", ["ethanol", "17", " "])
def test_plain_geometries(ethanol, xyz, comment):
    data = read_dataset(xyz(ethanol[:2], comment, forces=None))
    assert (len(data), data.energies, data.forces) == (2, None, None)


def test_cell_vectors_as_lines(copper, tmp_path):
    ase.io.write(tmp_path / "vec.xyz", [copper[0].copy()] * 2, vec_cell=True)
    data = read_dataset(tmp_path / "vec.xyz")
    assert data.pbc.all()
    np.testing.assert_allclose(data.cells, copper.cells[:2])


@pytest.mark.parametrize(
    ("line", "text"),
    [
        (22, "8"),
        (22, "10"),
        (23, "Properties=species:S:1:pos:R:3:forces:R:3 energy=nan"),
        (23, "Properties=species:S:1:pos:R:3:forces:R:3 energy=-309,5"),
        (23, "Properties=species:S:1:pos:R:3:forces:R:3"),
        (23, 'Lattice="1 2 3" energy=-309.5'),
        (25, "C 0 0 0 1 nan 1"),
        (25, "C 0 inf 0 1 1 1"),
        (25, "C 0 0 0 1 1"),
        (25, "C 0 0 0,5 1 1 1"),
        (25, "Qq 0 0 0 1 1 1"),
        (25, ""),
    ],
)
def test_a_fault_names_its_frame(ethanol, xyz, refusal, line, text):
    path = xyz(ethanol[:5])
    lines = path.read_text().split("\n")
    lines[line] = text
    path.write_text("\n".join(lines))
    assert "frame 2 " in refusal(path)


def test_every_truncation_of_the_last_frame_is_caught(ethanol, xyz, refusal, same):
    path = xyz(ethanol[:3])
    text = path.read_text()
    for end in [*range(text.rindex("\n9\n") + 2, len(text) - 1, 23), len(text) - 2]:
        path.write_text(text[:end])
        assert "Frame 2 (counting from 0) is cut short" in refusal(path)
    same(read_dataset(path, skip_incomplete=True), ethanol[:2])


def test_compressed_files(ethanol, xyz, tmp_path, same, refusal):
    packed, path = gzip.compress(xyz(ethanol).read_bytes()), tmp_path / "data.xyz.gz"
    path.write_bytes(packed)
    same(read_dataset(path), ethanol)
    path.write_bytes(packed[: len(packed) // 2])
    assert re.search(r"Frame \d\d .* cut short", refusal(path))


def test_utf16_is_named(ethanol, xyz, refusal):
    path = xyz(ethanol[:2])
    path.write_text(path.read_text(), encoding="utf-16")
    assert "UTF-16" in refusal(path)

"""Building, comparing and writing data sets."""

from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.emt import EMT

from mlpexplorer import InputError, read_dataset
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import duplicate_groups
from mlpexplorer.data.units import ENERGY
from mlpexplorer.data.writing import write_dataset


def test_stale_results_are_no_labels():
    frames, shared = [molecule("H2O"), molecule("H2O")], EMT()
    frames[1].rattle(0.1)
    for atoms in frames:
        atoms.calc = shared
        atoms.get_forces()
    with pytest.raises(InputError, match="Frame 0"):
        Dataset.from_labelled(frames)


def test_duplicates_in_any_pose(ethanol, copper):
    turned, shifted, nudged = ethanol[1].copy()[::-1], copper[0].copy(), copper[0].copy()
    turned.rotate(70, (1, 2, 3))
    shifted.translate([1.7, -9.2, 0.4])
    shifted.wrap()
    nudged.positions[2, 0] += 0.002
    frames = [ethanol[0], ethanol[1], copper[0], turned, shifted, nudged, ethanol[0]]
    assert duplicate_groups(Dataset.from_structures(frames)).tolist() == [0, 1, 2, 1, 2, 5, 0]


def test_a_torsion_scan_has_no_duplicates():
    frames = [molecule("C2H6") for _ in range(6)]
    for step, atoms in enumerate(frames):
        atoms.rotate_dihedral(2, 0, 1, 5, 10 * step, indices=[5, 6, 7])
    assert duplicate_groups(Dataset.from_structures(frames)).tolist() == list(range(6))


def test_extxyz_is_exact_and_ase_reads_it(ethanol, copper, tmp_path, same):
    data = Dataset.concatenate([ethanol[:3], copper[:3]])
    write_dataset(data, path := tmp_path / "out.xyz", description='PBE "tight"\nenergy=3')
    assert np.array_equal(read_dataset(path).flat_forces, data.flat_forces)
    assert read_dataset(path).source.description == 'PBE "tight" energy=3'
    same(Dataset.from_labelled(ase.io.read(path, ":")), data)


def test_npz_follows_sgdml(ethanol, copper, tmp_path, same):
    sheared = replace(copper, cells=copper.cells + np.diag([0.01, 0.02], 1))
    for data in (ethanol, sheared):
        write_dataset(data, path := tmp_path / "out.npz")
        same(read_dataset(path), data)
    with np.load(path) as file:
        np.testing.assert_allclose(file["lattice"][:, 0], sheared.cells[0, 0])
        np.testing.assert_allclose(file["E"] * ENERGY["kcal/mol"], sheared.energies)


def test_a_refused_write_leaves_the_old_file(ethanol, copper, tmp_path):
    (path := tmp_path / "out.npz").write_text("old")
    with pytest.raises(InputError, match=r"Write \.xyz"):
        write_dataset(Dataset.concatenate([ethanol, copper]), path)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_a_frame_keeps_its_place_and_its_stress_through_slices_and_joins():
    data = read_dataset("ethanol-xtb")[:20]
    first, second = (replace(data, files=np.full(20, name, object)) for name in "ab")
    joined = Dataset.concatenate([replace(first, stresses=np.ones((20, 6)))[5:], second])
    assert joined.place([0, 2, 15]) == "frames 5, 7 of a; frame 0 of b"
    assert joined.place(np.arange(35)).endswith("16 of a and 23 more")
    assert np.isnan(joined[14:16].stresses).all(1).tolist() == [False, True]

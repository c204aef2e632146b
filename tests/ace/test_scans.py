"""Beyond the data, a molecule's bonds and angles should hold as they do in the true calculator."""

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule

import mlpexplorer as mx
from mlpexplorer.calculators.named import named_calculator
from mlpexplorer.potentials.ace.scans import scans_of


def copies(atoms, count=60):
    return mx.Dataset.from_structures([atoms] * count)


def test_a_morse_bond_and_a_harmonic_angle_lie_on_their_curves():
    scans = scans_of(copies(molecule("H2O")))
    lengths = np.array([atoms.get_distances(0, [1, 2]) for atoms in scans.frames])
    angles = np.radians([atoms.get_angle(1, 0, 2) for atoms in scans.frames])
    morse = 5 * (1 - np.exp(-2 * (lengths - 0.95))) ** 2
    assert np.abs(scans.contrasts @ (morse.sum(1) + 2 * (angles - 1.8) ** 2)).max() < 1e-8
    assert np.abs(scans.contrasts @ morse.clip(max=1).sum(1)).max() > 5  # one that levels off early
    assert lengths.max() > 1.7 and angles.min() < 1.1


def test_rings_metals_and_crystals_are_left_alone_and_a_box_changes_nothing():
    for atoms in scans_of(copies(benzene := molecule("C6H6"))).frames:
        np.testing.assert_allclose(atoms.get_all_distances()[:6, :6], benzene.get_all_distances()[:6, :6])
    for atoms in bulk("C", cubic=True), molecule("LiH"), Atoms("Ar2", [(0, 0, 0), (0, 0, 3.8)]):
        assert scans_of(copies(atoms)) is None
    boxed = molecule("CH4", cell=[12] * 3, pbc=True)
    boxed.wrap()
    assert len(scans_of(copies(boxed)).frames) == len(scans_of(copies(molecule("CH4"))).frames)


@pytest.mark.parametrize("method, settings", [("ace", {}), ("auto", {"epochs": 20})])
def test_a_bond_that_training_hardly_stretched_keeps_most_of_its_strength(method, settings):
    start, xtb, frames = molecule("CH3OH"), named_calculator("xtb"), []
    for seed in range(30):
        frames.append(atoms := start.copy())
        atoms.rattle(0.04, seed=seed)
        atoms.calc = named_calculator("xtb")
        atoms.get_forces()
    model = mx.train(method, mx.Dataset.from_labelled(frames), functions=800, **settings)
    for heavy, hydrogen in (0, 2), (1, 3):
        pulled = start.copy()
        pulled.set_distance(heavy, hydrogen, 0.7, fix=0, add=True)
        true = xtb.get_potential_energy(pulled) - xtb.get_potential_energy(start)
        assert np.ptp(model.predict([start, pulled]).energies) == pytest.approx(true, rel=0.3)

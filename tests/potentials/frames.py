"""Small data sets, and the comparison of predictions."""

from functools import cache

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT

from mlpexplorer import Dataset, read_dataset


def labelled(frames):
    for frame in frames:
        frame.calc = EMT()
        frame.get_forces()
    return Dataset.from_labelled(frames)


def rattled(templates, count, seed, spread=0.04):
    """Frames around each template in turn, labelled by EMT."""
    random = np.random.default_rng(seed)
    frames = [templates[index % len(templates)].copy() for index in range(count)]
    for frame in frames:
        frame.positions += random.normal(0, spread, frame.positions.shape)
    return labelled(frames)


@cache
def ethanol():
    return read_dataset("ethanol-xtb")


def force_rmse(potential, test):
    return np.sqrt(np.mean((potential.predict(test).flat_forces - test.flat_forces) ** 2))


def energy_rmse(potential, test):
    return np.sqrt(np.mean((potential.predict(test).energies - test.energies) ** 2))


def assert_same(left, right, tolerance=1e-6):
    np.testing.assert_allclose(left.energies, right.energies, rtol=0, atol=tolerance)
    np.testing.assert_allclose(left.flat_forces, right.flat_forces, rtol=0, atol=tolerance)


@cache
def mixed(count=16, seed=0):
    """Cells smaller than any cutoff, a slab without a third cell vector, and a molecule."""
    alloy = bulk("Cu", cubic=True, a=3.8)
    alloy.symbols[0] = "Au"
    slab = Atoms("CuAu", [(0, 0, 0), (1.35, 1.35, 1.9)], cell=[2.7, 2.7, 0], pbc=[True, True, False])
    trimer = Atoms("Cu2Au", [(0, 0, 0), (2.4, 0, 0), (1.2, 2.2, 0)])
    return rattled([alloy, bulk("Cu") * (2, 1, 1), slab, trimer], count, seed)


def assert_conservative(potential, atoms, step=1e-3):
    """Compares with a fourth-order central difference along random directions."""
    forces = potential.predict(atoms).forces[0]
    assert np.abs(forces).max() > 1e-4
    for direction in np.random.default_rng(0).normal(size=(3, *forces.shape)):
        direction /= np.linalg.norm(direction)
        moved = [atoms.copy() for _ in range(4)]
        for frame, multiple in zip(moved, (-2, -1, 1, 2), strict=True):
            frame.positions += multiple * step * direction
        slope = potential.predict(moved).energies @ [1, -8, 8, -1] / (12 * step)
        assert -slope == pytest.approx((forces * direction).sum(), abs=1e-4)

"""Small data sets, and the comparison of predictions."""

from functools import cache

import numpy as np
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

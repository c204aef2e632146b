from dataclasses import replace
from types import SimpleNamespace

import numpy as np
from ase import Atoms, units

import mlpexplorer as mx
from mlpexplorer.learning.weighting import thermal_weights


def test_only_frames_above_every_well_of_their_atoms_count_less():
    copper, gold = (Atoms(f"{symbol}6", np.arange(18).reshape(6, 3)) for symbol in ("Cu", "Au"))
    saddle = Atoms(copper.numbers, 1.1 * copper.positions)
    deviation = 3 * units.kB * 500  # of six atoms
    walks = [
        SimpleNamespace(start=start, temperature=500, hot=hot, energies=[energy])
        for start, hot, energy in [(1, False, 9), (0, False, 0), (1, False, 2), (1, True, 7)]
    ]
    data = mx.Dataset.from_structures([copper] * 4 + [gold, saddle])
    data = replace(data, energies=np.array([0, 2 + deviation, 2 + 5 * deviation, 50, 50, 50]))
    weights = thermal_weights(data, [saddle, saddle], [SimpleNamespace(walks=walks)])
    np.testing.assert_allclose(weights, [1, 1, 0.5, 0.1, 1, 1])


def test_new_frames_join_weighted_ones_at_full_weight():
    plain = mx.Dataset.from_structures([Atoms("H2", [(0, 0, 0), (0, 0, 1)])])
    assert mx.Dataset.concatenate([replace(plain, weights=np.array([0.5])), plain]).weights.tolist() == [
        0.5,
        1,
    ]
    assert mx.Dataset.concatenate([plain, plain]).weights is None

"""How much each frame counts in a fit.

Frames near a saddle or from hot walkers keep a model out of trouble, and are hard to fit. At full weight,
their errors would spread to the wells, where the dynamics spend their time.
"""

import numpy as np
from ase import Atoms, units

from mlpexplorer.data.dataset import Dataset, split_frames
from mlpexplorer.learning.records import LearningRound

# In thermal deviations of the energy: the excess that is usual, and the further one that halves a weight.
_USUAL, _HALVING = 1, 4
_LEAST = 0.1  # so that the frames of a high barrier still count


def thermal_weights(data: Dataset, starts: list[Atoms], rounds: list[LearningRound]) -> np.ndarray:
    """Weigh each frame by how far it lies above the highest well in which its atoms have been walking."""
    assert data.energies is not None
    latest = {(walk.start, walk.temperature): walk for each in rounds for walk in each.walks if not walk.hot}
    wells: dict[str, list[tuple[float, float]]] = {}
    for (start, temperature), walk in latest.items():
        wells.setdefault(starts[start].get_chemical_formula(), []).append(
            (np.median(walk.energies), temperature)
        )
    weights = np.ones(len(data))
    for system, first in enumerate(np.unique(data.systems, return_index=True)[1]):
        if found := wells.get(data[int(first)].get_chemical_formula()):
            level, temperature = np.max(found, 0)
            deviation = units.kB * temperature * np.sqrt(1.5 * data.sizes[first])  # as in harmonic wells
            excess = (data.energies[own := data.systems == system] - level) / deviation - _USUAL
            weights[own] = 1 / (1 + (excess.clip(0) / _HALVING) ** 2)
    given = {atoms.positions.tobytes() for atoms in starts}  # a search's saddle, whose energy is the barrier
    weights[[each.tobytes() in given for each in split_frames(data.positions, data.sizes)]] = 1
    return weights.clip(_LEAST)

"""Each atom's surroundings as the sorted closeness of its neighbours, which is cheap enough for every step.

The closeness of two atoms is their summed covalent radii over their distance, so a bond has about 1.
"""

import numpy as np
from ase.data import covalent_radii
from scipy.spatial.distance import cdist

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import neighbour_list

NEIGHBOURS = 12  # in a row: the first shell of a close-packed metal
FAR = 0.5  # the closeness of a neighbour that is twice a bond's length away, further, or missing
_SMALL_MOLECULE = 80  # atoms, up to which all distances cost less than a neighbour list


def closeness(dataset: Dataset, elements: np.ndarray) -> np.ndarray:
    """Describe every atom by a row for its neighbours of each of `elements`, and a last for all neighbours.

    The shape is (atoms, elements + 1, NEIGHBOURS), and each row starts with the closest.
    """
    values, numbers = _padded_neighbours(dataset)
    rows = np.full((len(values), len(elements) + 1, max(values.shape[1], NEIGHBOURS)), FAR)
    rows[:, :-1, : values.shape[1]] = values[:, None] * (numbers[:, None] == elements[:, None])
    rows[:, -1, : values.shape[1]] = values
    rows.sort()
    return np.maximum(rows[:, :, : -NEIGHBOURS - 1 : -1], FAR)


def _padded_neighbours(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the closeness and the atomic number of each atom's neighbours, as rows of one length."""
    radii = covalent_radii[dataset.numbers]
    if len(dataset) == 1 and len(radii) <= _SMALL_MOLECULE and not dataset.pbc.any():
        distances = cdist(dataset.positions, dataset.positions)
        distances[distances == 0] = np.inf
        return (radii[:, None] + radii) / distances, dataset.numbers[None]
    pairs = neighbour_list(dataset, 2 * radii.max() / FAR)
    close = (radii[pairs.centres] + radii[pairs.others]) / pairs.distances
    centres, others, close = (each[close > FAR] for each in (pairs.centres, pairs.others, close))
    places = np.arange(len(centres)) - np.searchsorted(centres, centres)
    values = np.zeros((len(radii), places.max(initial=0) + 1))
    numbers = np.zeros(values.shape, int)
    values[centres, places], numbers[centres, places] = close, dataset.numbers[others]
    return values, numbers

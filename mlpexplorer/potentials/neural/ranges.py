"""The length that default cutoffs follow: those of organic molecules miss a caesium atom's neighbours."""

import math

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.potentials.offsets import ISOLATION


def spread_out(frames: np.ndarray, dataset: Dataset, atoms: int) -> np.ndarray:
    """Evenly spaced ones among `frames`, with about this many atoms in all."""
    count = min(len(frames), math.ceil(atoms / dataset.sizes[frames].mean()))
    return frames[np.linspace(0, len(frames) - 1, count).astype(int)]


def atomic_spacing(dataset: Dataset) -> float:
    """The median distance to the nearest neighbour in Å, for the element that keeps furthest from others."""
    elements = np.unique(dataset.numbers)
    hosts = [np.unique(dataset.owners[dataset.numbers == z]) for z in elements]
    sample = dataset[np.unique(np.concatenate([spread_out(frames, dataset, 300) for frames in hosts]))]
    pairs = neighbour_list(sample, ISOLATION)
    nearest = np.full(len(sample.numbers), np.inf)
    np.minimum.at(nearest, pairs.centres, pairs.distances)
    bonded = (nearest[(sample.numbers == z) & np.isfinite(nearest)] for z in elements)
    return max((float(np.median(distances)) for distances in bonded if len(distances)), default=0.0)

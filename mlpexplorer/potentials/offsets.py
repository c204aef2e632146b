"""Per-element energies, taken out in float64 so that a local model learns only what bonding adds."""

from dataclasses import replace

import numpy as np
from ase.data import chemical_symbols

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import among
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.errors import InputError

ISOLATION = 5.9  # Å from its own images: a 6 Å box isolates an atom, and no crystal is this open


def isolated_frames(dataset: Dataset) -> np.ndarray:
    """Mark the frames that are one free atom. A one-atom cell of a crystal is not."""
    isolated = dataset.sizes == 1
    single = np.flatnonzero(isolated)
    if len(single):
        isolated[single[neighbour_list(dataset[single], ISOLATION).centres]] = False
    return isolated


def check_bonded(name: str, dataset: Dataset, bonded: np.ndarray) -> None:
    """Refuse frames in which an element has neighbours, unless it is one of `bonded`."""
    if (others := ~among(dataset.numbers, bonded)).any():
        unseen = np.unique(dataset.numbers[others & ~isolated_frames(dataset)[dataset.owners]])
        if symbols := ", ".join(chemical_symbols[z] for z in unseen):
            raise InputError(f"This {name} model knows {symbols} only as isolated atoms.")


def element_offsets(dataset: Dataset) -> np.ndarray:
    """Fit an energy in eV to each element. The result is indexed by atomic number, and zero if absent.

    An element's isolated-atom frames set its offset (the lowest, where they differ). Least squares on the
    other frames sets the rest, with the smallest norm where the compositions leave them open.
    """
    assert dataset.energies is not None
    isolated = isolated_frames(dataset)
    offsets = np.full(len(chemical_symbols), np.inf)
    np.minimum.at(offsets, dataset.numbers[dataset.starts[isolated]], dataset.energies[isolated])
    free = np.intersect1d(dataset.numbers, np.flatnonzero(np.isinf(offsets)))
    offsets[np.isinf(offsets)] = 0.0
    if len(free):
        counts = np.column_stack([np.add.reduceat(dataset.numbers == z, dataset.starts) for z in free])
        remainder = dataset.energies - frame_offsets(offsets, dataset)
        offsets[free] = np.linalg.lstsq(counts, remainder, rcond=1e-10)[0]
    return offsets


def frame_offsets(offsets: np.ndarray, dataset: Dataset) -> np.ndarray:
    """Sum the offsets over the atoms of each frame."""
    return np.add.reduceat(offsets[dataset.numbers], dataset.starts)


def without_offsets(offsets: np.ndarray, dataset: Dataset) -> Dataset:
    return replace(dataset, energies=dataset.energies - frame_offsets(offsets, dataset))

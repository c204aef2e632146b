"""One neighbour list for all the frames of a Dataset, in time and memory linear in the atoms."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self
from weakref import WeakKeyDictionary

import numpy as np
from ase.data import chemical_symbols
from scipy.spatial import KDTree

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import expand
from mlpexplorer.errors import InputError

CROWD = 100_000  # most periodic images in the box that reaches one cutoff from an atom
LIST_ATOMS = 2000  # that a prediction puts in one list, unless a frame has more; this bounds the memory
_TOUCHING = 1e-6  # Å within which two atoms are at the same position
_SPARE = 1e-7  # Å by which a search reaches further, so that it also serves a cutoff that differs by rounding
_KEPT = 1_000_000  # pairs, beyond which a search is not worth its memory afterwards
_FLAT = 1e-3  # Å below which a cell has no thickness


@dataclass(frozen=True, eq=False)
class Neighbours:
    """Pairs in both directions, sorted by centre. Indices count through all the atoms of the Dataset.

    In a small cell an atom meets several images of another, and images of itself.
    """

    centres: np.ndarray  # (pairs,)
    others: np.ndarray  # (pairs,)
    vectors: np.ndarray  # (pairs, 3), from the centre to the image of the other

    @cached_property
    def distances(self) -> np.ndarray:
        return np.sqrt(np.einsum("px,px->p", self.vectors, self.vectors))

    def __len__(self) -> int:
        return len(self.centres)

    def __getitem__(self, index: slice | np.ndarray) -> Self:
        return type(self)(self.centres[index], self.others[index], self.vectors[index])


_LATEST = WeakKeyDictionary[Dataset, tuple[float, Neighbours]]()


def neighbour_list(dataset: Dataset, cutoff: float) -> Neighbours:
    """List every pair within `cutoff`, for any mix of molecules, wires, slabs and crystals.

    The parts of a model ask in turn about the same frames, so the latest search is kept while they live. The
    list that it returns may be shared, and must not be changed.
    """
    reach, pairs = _LATEST.get(dataset, (0.0, None))
    if pairs is None or reach < cutoff:
        reach = cutoff + _SPARE
        pairs = _search(dataset, reach)
        _LATEST.clear()
        if len(pairs) <= _KEPT:
            _LATEST[dataset] = reach, pairs
    inside = np.flatnonzero(pairs.distances <= cutoff)
    return pairs if len(inside) == len(pairs) else pairs[inside]


def _search(dataset: Dataset, cutoff: float) -> Neighbours:
    frames = np.repeat(np.arange(len(dataset)), dataset.sizes)
    positions = images = dataset.positions
    sources = np.arange(len(frames))
    if dataset.pbc.any():
        positions, images, sources = _periodic_images(dataset, frames, cutoff)

    # A fourth coordinate keeps the frames out of each other's reach, so that one tree serves them all.
    apart = 2.0 * cutoff * frames
    inside = KDTree(np.column_stack([positions, apart]))
    around = inside if images is positions else KDTree(np.column_stack([images, apart[sources]]))
    found = inside.sparse_distance_matrix(around, cutoff, output_type="ndarray")
    touching = found["v"] < _TOUCHING
    if touching.sum() > len(frames):  # each atom finds itself once
        atom = np.bincount(found["i"][touching]).argmax()
        raise InputError(
            f"Two atoms of one frame are at the same position, or a whole cell apart. One is "
            f"{chemical_symbols[dataset.numbers[atom]]} at {dataset.positions[atom].round(3).tolist()}."
        )
    found = found[~touching]
    centres, met = np.divmod(np.sort(found["i"] * len(images) + found["j"]), len(images))
    return Neighbours(centres, sources[met], images[met] - positions[centres])


def _periodic_images(
    dataset: Dataset, frames: np.ndarray, cutoff: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the wrapped atoms, their images within `cutoff` of the cell, and each image's atom."""
    lattices = dataset.cells * dataset.pbc[:, :, None]
    if (np.linalg.matrix_rank(lattices, tol=_FLAT) < dataset.pbc.sum(axis=1)).any():
        raise InputError("A frame is periodic along a cell vector that is zero or in the others' plane.")
    # The pseudo-inverse ignores the open directions, whose cell vectors may be missing.
    duals = np.linalg.pinv(lattices) * dataset.pbc[:, None, :]
    shifts, fractions = np.divmod(np.einsum("ax,axk->ak", dataset.positions, duals[frames]), 1.0)
    wrapped = dataset.positions - np.einsum("ak,akx->ax", shifts, lattices[frames])

    reach = cutoff * np.linalg.norm(duals, axis=1)[frames]  # in cells
    crowds = dataset.sizes * np.where(dataset.pbc, 2 * reach[dataset.starts], 1).prod(1)
    if crowds[dataset.pbc.any(1)].max() > CROWD:
        raise InputError(
            f"A cell is so small against a cutoff of {cutoff:g} Å that each atom has tens of thousands of "
            "neighbours. Check that the lengths are in Å, or lower the cutoff."
        )
    lowest = np.ceil(-reach - fractions).astype(int)
    counts = (np.floor(1 + reach - fractions).astype(int) - lowest) * dataset.pbc[frames] + 1
    images, sources = wrapped, np.arange(len(frames))
    for axis in range(3):
        rows, rank = expand(counts[sources, axis])
        sources = sources[rows]
        images = images[rows] + (lowest[sources, axis] + rank)[:, None] * lattices[frames[sources], axis]
    return wrapped, images, sources

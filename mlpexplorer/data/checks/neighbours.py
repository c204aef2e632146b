"""The vectors between the atoms of many frames, in batches that NumPy handles at once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import product

import numpy as np
from ase.data import covalent_radii

from mlpexplorer.data.dataset import Dataset

_BATCH = 100_000  # vectors; these fit the processor's cache
_MOST_IMAGES = 3  # on each side; a cell that needs more is no cell of real atoms
_RADII = covalent_radii.astype(np.float32)


def shortest_images(vectors: np.ndarray, cell: np.ndarray, pbc: np.ndarray) -> np.ndarray:
    """Apply the minimum-image convention. This is exact for vectors shorter than half the cell's height."""
    if not pbc.any():
        return vectors
    lattice = cell * pbc[:, None]
    return vectors - np.round(vectors @ np.linalg.pinv(lattice)) @ lattice


def spread_over(count: int, most: int) -> np.ndarray:
    """Return at most so many indices below `count`, spread evenly."""
    return np.linspace(0, count - 1, min(count, most)).round().astype(int)


@dataclass(frozen=True)
class Surroundings:
    """Some atoms of some frames of one size, each with the vectors to all atoms and their images."""

    frames: np.ndarray  # (frames,), indices into the data set
    rows: np.ndarray  # (frames, centres), of the data set's per-atom arrays
    centres: np.ndarray  # (frames, centres, 1), atomic numbers
    partners: np.ndarray  # (frames, 1, partners), atomic numbers
    vectors: np.ndarray  # (3, frames, centres, partners), from centre to partner

    @cached_property
    def distances(self) -> np.ndarray:
        """Shape (frames, centres, partners). An atom is infinitely far from itself."""
        distances = np.sqrt(np.einsum("x...,x...->...", self.vectors, self.vectors))
        distances[distances == 0] = np.inf
        return distances

    @cached_property
    def bond_lengths(self) -> np.ndarray:
        """The sums of the covalent radii, in Å, in the same shape."""
        return _RADII[self.centres] + _RADII[self.partners]


def surroundings(frames: Dataset, reach: float | np.ndarray, centres: int) -> Iterator[Surroundings]:
    """Yield every frame once, with at most so many centres, and with all images within `reach` of them."""
    reciprocal, images = _reciprocal_and_images(frames, reach)
    kinds = (frames.sizes * 2 + frames.pbc.any(1)) * 64 + images @ [16, 4, 1]
    order = np.argsort(kinds, kind="stable")
    for alike in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1) if len(order) else []:
        size, periodic = frames.sizes[alike[0]], frames.pbc[alike[0]].any()
        chosen = spread_over(size, centres)
        shifts = np.array(list(product(*(range(-n, n + 1) for n in images[alike[0]]))), np.float32).T
        step = max(1, _BATCH // (len(chosen) * size * shifts.shape[1]))
        for batch in (alike[at : at + step] for at in range(0, len(alike), step)):
            rows = frames.starts[batch, None] + np.arange(size)
            positions, numbers = frames.positions[rows], frames.numbers[rows]
            if periodic:
                vectors = _wrapped(positions, chosen, frames.cells[batch], reciprocal[batch], shifts)
            else:
                vectors = _differences(positions - positions[:, :1], chosen)
            partners = np.tile(numbers, shifts.shape[1])[:, None]
            yield Surroundings(batch, rows[:, chosen], numbers[:, chosen, None], partners, vectors)


def partner_counts(frames: Dataset, reach: float) -> np.ndarray:
    """Return how many vectors `surroundings` gives for one centre of each frame, which is its cost."""
    return frames.sizes * (2 * _reciprocal_and_images(frames, reach)[1] + 1).prod(1)


def _reciprocal_and_images(frames: Dataset, reach: float | np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the reciprocal vectors as columns, zero where nothing repeats, and the images on each side."""
    reciprocal, images = np.zeros((len(frames), 3, 3), np.float32), np.zeros((len(frames), 3), int)
    periodic = np.flatnonzero(frames.pbc.any(1))
    if len(periodic):
        lattice = frames.cells[periodic] * frames.pbc[periodic, :, None]
        # The small diagonal term makes this the pseudo-inverse, at a tenth of the cost.
        metric = lattice @ lattice.mT
        metric += (1e-12 * np.trace(metric, axis1=1, axis2=2) + 1e-12)[:, None, None] * np.eye(3)
        reciprocal[periodic] = np.linalg.solve(metric, lattice).mT
        across = np.linalg.norm(reciprocal, axis=1) * np.reshape(reach, (-1, 1))
        images = np.floor(across + 0.5).clip(max=_MOST_IMAGES).astype(int)
    return reciprocal, images


def _differences(positions: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    by_axis = np.ascontiguousarray(positions.transpose(2, 0, 1), np.float32)
    return by_axis[:, :, None] - by_axis[:, :, chosen, None]


def _wrapped(
    positions: np.ndarray, chosen: np.ndarray, cells: np.ndarray, reciprocal: np.ndarray, shifts: np.ndarray
) -> np.ndarray:
    lattice = cells.astype(np.float32)
    whole_cells = np.rint(_differences(positions @ reciprocal, chosen))
    nearest = _differences(positions, chosen) - np.einsum("afcp,fax->xfcp", whole_cells, lattice)
    offsets = np.einsum("ai,fax->xfi", shifts, lattice)
    return (nearest[:, :, :, None] + offsets[:, :, None, :, None]).reshape(*nearest.shape[:3], -1)

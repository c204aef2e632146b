"""A sample of a data set's pairs of atoms, and the functions of their distance that make a pair potential."""

import numpy as np
from ase.data import covalent_radii
from scipy.sparse import csr_array

from mlpexplorer.data.checks.neighbours import Surroundings, partner_counts, spread_over, surroundings
from mlpexplorer.data.dataset import Dataset

# The tension between two atoms is linear between these distances, in Å beyond the sum of their covalent
# radii, and zero from the last on. It is looked up in tables of the shape (bins, functions).
_KNOTS = np.array([-1, -0.65, -0.42, -0.28, -0.17, -0.07, 0.03, 0.13, 0.26, 0.42, 0.62, 0.85, 1.1, 1.4, 1.7])
_STEP = 0.002  # Å
GRID = np.arange(_KNOTS[0] + _STEP / 2, _KNOTS[-1] + _STEP, _STEP)
HATS = np.stack([np.interp(GRID, _KNOTS, row) for row in np.eye(len(_KNOTS))[:-1]], 1)
SLOPES = np.gradient(HATS, _STEP, axis=0)
INTEGRALS = -_STEP * np.cumsum(HATS[::-1], 0)[::-1]
_BENDS = np.diff(np.diff(np.eye(len(_KNOTS)), axis=0) / np.diff(_KNOTS)[:, None], axis=0)[:, :-1]
SMOOTHNESS = 1e-3 * (_BENDS.T @ _BENDS + np.eye(HATS.shape[1]))  # the prior, for where no pair was seen

_KINDS = 20  # pairs of elements with functions of their own; the rarer ones share theirs
# The most frames, atoms and distances to sample. More give surer evidence, but take longer.
_FRAMES, _ATOMS, _DISTANCES = 120, 4000, 1_000_000
_MIN_FRAMES, _MIN_CENTRES = 10, 8  # however large the frames are


class Pairs:
    """The pairs within the cutoff in a sample of frames in Å, each from a centre to a partner."""

    def __init__(self, frames: Dataset) -> None:
        frames = frames[spread_over(len(frames), _FRAMES)]
        partners = partner_counts(frames, cutoff(frames))
        share = min(_ATOMS / frames.sizes.sum(), _DISTANCES / (partners @ frames.sizes))
        self.frames = frames = frames[spread_over(len(frames), max(_MIN_FRAMES, int(share * len(frames))))]
        affordable = min(_ATOMS, 2 * _DISTANCES / partners.mean()) / min(len(frames), _MIN_FRAMES)
        self.centres = max(_MIN_CENTRES, int(affordable))  # the most in one frame
        batches = map(_within_cutoff, surroundings(frames, cutoff(frames), self.centres))
        columns = [np.concatenate(column, -1) for column in zip(*batches, strict=True)]
        # The centre's row in `frames`, both atomic numbers, and whether no other partner is nearer.
        self.rows, self.elements, self.nearest, self.vectors, self.lengths, self.bins = columns
        self.relative_lengths = self.lengths / covalent_radii[self.elements].sum(0)
        self.kind_table = _number_kinds(self.elements)
        self.kinds = self.kind_table[*self.elements]
        self.kind_count = int(self.kind_table.max()) + 1

    def sums(self, values: np.ndarray, basis: np.ndarray, groups: np.ndarray | None = None) -> np.ndarray:
        """Sum each pair's value times its kind's functions by group, shape (groups, all functions)."""
        groups = np.zeros_like(self.kinds) if groups is None else groups
        count = groups.max(initial=0) + 1
        indices = groups * self.kind_count + self.kinds, self.bins
        return (csr_array((values, indices), (count * self.kind_count, len(GRID))) @ basis).reshape(count, -1)


def cutoff(frames: Dataset) -> float:
    """Return the longest distance at which two of these atoms interact."""
    present = np.flatnonzero(np.bincount(frames.numbers))
    return float(2 * covalent_radii[present].max() + _KNOTS[-1])


def bins(near: Surroundings) -> np.ndarray:
    """Return each pair's row in the tables. The last row is for all that lie beyond the cutoff."""
    steps = (near.distances - near.bond_lengths - float(_KNOTS[0])) / _STEP
    return steps.clip(0, len(GRID) - 1).astype(np.int32)


def _within_cutoff(near: Surroundings) -> tuple[np.ndarray, ...]:
    rows = bins(near)
    f, c, p = inside = np.nonzero(rows < len(GRID) - 1)
    elements = np.stack([near.centres[f, c, 0], near.partners[f, 0, p]])
    nearest = (near.distances / near.bond_lengths).argmin(2)[f, c] == p
    return near.rows[f, c], elements, nearest, near.vectors[:, f, c, p], near.distances[inside], rows[inside]


def _number_kinds(elements: np.ndarray) -> np.ndarray:
    """Return a table of the kind of each pair of elements. The rare and the unseen are of kind 0."""
    codes, counts = np.unique(119 * elements.min(0) + elements.max(0), return_counts=True)
    common = codes[np.argsort(-counts, kind="stable")[:_KINDS]]
    kinds = np.zeros((119, 119), int)
    kinds.flat[common] = np.arange(1, len(common) + 1)
    return np.maximum(kinds, kinds.T)

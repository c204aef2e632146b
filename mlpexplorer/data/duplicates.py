"""Frames that repeat a geometry, which must not end up on both sides of a split."""

from functools import lru_cache

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from mlpexplorer.data.dataset import Dataset

TOLERANCE = 1e-5  # Å, root mean square; it allows for files that round their positions
_SAME_ENERGY = 1e-6  # eV; a frame whose energy differs more counts as a new calculation
_LARGEST_MOLECULE = 200  # atoms; the distances between more would cost too much
_DIMENSIONS = 10  # of the random projection; more keep distances better
_SEARCHED = 3  # of those, in the k-d tree, which is slow in many dimensions
# A row of integers times these names its cell. Two cells get one name with a chance of 10⁻¹⁹.
_HASH = np.random.default_rng(0).integers(2**63, size=_DIMENSIONS, dtype=np.uint64) * 2 + 1
_BATCH = 200_000  # atoms or pairs that are described at once; these fit the processor's cache


def duplicate_groups(dataset: Dataset) -> np.ndarray:
    """Find the frames that have the same geometry, to 10⁻⁵ Å root mean square.

    A molecule matches in any position, orientation and atom order, and so does its mirror image. A periodic
    frame, or one of over 200 atoms, matches after translation and wrapping, in the same atom order.

    Args:
        dataset: The frames to compare. Their labels play no part.

    Returns:
        For each frame, the index of the first frame with the same geometry, shape (frames,).
    """
    first = np.arange(len(dataset))
    kinds = 8 * dataset.sizes + dataset.pbc @ [1, 2, 4]  # the three lowest bits hold the periodicity
    for kind in np.unique(kinds):
        members = np.flatnonzero(kinds == kind)
        size = kind // 8
        invariant = kind % 8 == 0 and size <= _LARGEST_MOLECULE
        describe = _sorted_distances if invariant else _relative_positions
        step = max(1, _BATCH // (size * size if invariant else size))
        batches = (describe(dataset[members[at : at + step]]) for at in range(0, len(members), step))
        first[members] = members[_first_of_each_cluster(np.concatenate([_project(b) for b in batches]))]
    return first


def repeated_frames(dataset: Dataset) -> np.ndarray:
    """Return a mask of the copies of earlier frames, whose agreement would pass for noise-free labels."""
    assert dataset.energies is not None
    first = duplicate_groups(dataset)
    same_energy = np.abs(dataset.energies - dataset.energies[first]) < _SAME_ENERGY
    return same_energy & (first != np.arange(len(dataset)))


def _sorted_distances(frames: Dataset) -> np.ndarray:
    numbers = frames.numbers.reshape(len(frames), -1)
    i, j = np.triu_indices(numbers.shape[1], 1)
    # With the frames last, each pair of atoms is one long row, which is several times quicker.
    x, y, z = np.ascontiguousarray(frames.positions.reshape(len(frames), -1, 3).T)
    distances = np.sqrt(np.square(x[i] - x[j]) + np.square(y[i] - y[j]) + np.square(z[i] - z[j])).T
    # A large offset for each pair of elements makes one sort order the distances within each.
    elements = numbers[:1] if (numbers == numbers[0]).all() else numbers
    pair = 128 * np.maximum(elements[:, i], elements[:, j]) + np.minimum(elements[:, i], elements[:, j])
    return np.hstack([np.sort(np.add(distances, 1000.0 * pair, order="C")), numbers.sum(1, keepdims=True)])


def _relative_positions(frames: Dataset) -> np.ndarray:
    positions = frames.positions.reshape(len(frames), -1, 3)
    relative = positions - positions[:, :1]
    cells = frames.cells * frames.pbc[:, :, None]
    fractions = relative @ np.linalg.pinv(cells)
    # Each periodic direction becomes a circle of its own length, which has no seam to wrap across.
    radii = np.linalg.norm(cells, axis=2)[:, None] / (2 * np.pi)
    phases = 2 * np.pi * fractions
    parts = [
        radii * np.cos(phases),
        radii * np.sin(phases),
        relative - fractions @ cells,
        cells,
        frames.numbers,
    ]
    return np.hstack([part.reshape(len(frames), -1) for part in parts])


def _project(features: np.ndarray) -> np.ndarray:
    """Project onto a few random directions, so that distances approximate root mean square differences."""
    return features @ _directions(features.shape[1])


@lru_cache(maxsize=1)
def _directions(features: int) -> np.ndarray:
    return np.random.default_rng(0).normal(size=(features, _DIMENSIONS)) / np.sqrt(features * _DIMENSIONS)


def _first_of_each_cluster(points: np.ndarray) -> np.ndarray:
    # Copies are merged on a grid first, or many copies of one frame would give quadratically many pairs.
    cells = np.rint(points / (TOLERANCE / 4)).astype(np.int64).view(np.uint64)
    _, distinct, copy_of = np.unique(cells @ _HASH, return_index=True, return_inverse=True)
    points = points[distinct]
    # Points that are near each other are so in any few of their coordinates.
    tree = KDTree(points[:, :_SEARCHED], balanced_tree=False, compact_nodes=False)
    pairs = tree.query_pairs(TOLERANCE, output_type="ndarray")
    pairs = pairs[np.linalg.norm(points[pairs[:, 0]] - points[pairs[:, 1]], axis=1) <= TOLERANCE]
    graph = coo_array((np.ones(len(pairs)), tuple(pairs.T)), shape=(len(distinct),) * 2)
    clusters = connected_components(graph, directed=False)[1][copy_of]
    return np.unique(clusters, return_index=True)[1][clusters]

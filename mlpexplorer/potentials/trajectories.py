"""Finding the frames of a data set that follow from one another, as those of dynamics or a relaxation do."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components, depth_first_order, minimum_spanning_tree
from scipy.spatial import KDTree
from scipy.spatial.distance import cdist

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import tiles

_MOST_PAIRS, _DRAWN_PAIRS = 100, 1000  # distances that describe a frame, and draws to find them in
_BATCH = 5000  # frames that are described at once, which bounds the memory
_MOVING = 1e-4  # Å; an atom that moves less is fixed

# A step ends a trajectory if it is so many times the steps around it, and this share of the typical distance.
_JUMP, _APART = 3.0, 0.5
_AROUND = 3  # steps
_NEW_START = 1.5  # times the steps beside it, above which a step to the next file continues nothing
_JOBS = 4  # files of several frames, from which each is taken for one job and never divided

# The measurement of the correlation time. The upper limits keep it quick.
_SHORTEST_MEASURED, _LONGEST_MEASURED = 20, 20_000  # frames
_FRAMES_PER_MODE = 10  # with fewer, the principal modes would be noise
_MOST_MODES, _FLAT = 60, 1e-4  # and the share of the largest mode below which one is rounding
_UNCORRELATED = 0.2  # an autocorrelation; a lower one gives longer gaps
_INTERLEAVED = 32  # the most replicas that one file may alternate between
_SUCCESSIVE = 0.6  # mean squared step over that of independent frames, below which a few frames are a path

# In a shuffled trajectory, a frame often lies between its two nearest. In any other sample it seldom does.
_PROBES, _BETWEEN, _OFTEN = 100, -0.5, 0.33  # frames that are tried, a cosine, and the share that must agree
_LINKS = 6  # nearest frames among which a frame's neighbours in time are looked for
_FEWEST_DIMENSIONS = 4  # with fewer distances that vary, a frame often lies between two by chance


class Run(NamedTuple):
    """Frames of the same atoms, in their order of time, that no jump divides."""

    frames: np.ndarray
    memory: int  # the frames after which a geometry is forgotten, or 0 if neighbours are independent
    whole_system: bool  # whether no other run has these atoms


def systems_of(data: Dataset, frames: np.ndarray) -> list[np.ndarray]:
    """Group frames by their atoms. Frames that know their files and steps return to that order."""
    keys = [frames]
    if data.files is not None and data.steps is not None:
        _, firsts, files = np.unique(data.files[frames], return_index=True, return_inverse=True)
        keys += [data.steps[frames], firsts[files]]
    ordered = frames[np.lexsort([*keys, data.systems[frames]])]
    return np.split(ordered, np.flatnonzero(np.diff(data.systems[ordered])) + 1)


def runs_of(data: Dataset, frames: np.ndarray) -> Iterator[Run]:
    """Divide the distinct frames of one system into separate trajectories, and measure each."""
    if len(frames) < 3:  # too few to tell, so they stay together
        yield Run(frames, len(frames) - 1, True)
        return
    points, modes = _distances(data, frames), int(np.clip(3 * data.sizes[frames[0]] - 6, 1, _MOST_MODES))
    files = np.zeros(len(frames)) if data.files is None else data.files[frames]
    parts = np.split(np.arange(len(frames)), _jumps(points, files) + 1)
    for part in parts:
        memory = _correlation_time(points[part], modes)
        if not memory and _is_shuffled_trajectory(points[part]):
            part = part[_along_spanning_tree(points[part])]
            memory = _correlation_time(points[part], modes)
        yield Run(frames[part], memory, len(parts) == 1)


def _distances(data: Dataset, frames: np.ndarray) -> np.ndarray:
    """Describe each frame by the distances from some atoms that move to some others."""
    atoms, random = np.arange(data.sizes[frames[0]]), np.random.default_rng(0)
    sample = data.positions[data.starts[frames[:: len(frames) // _PROBES + 1], None] + atoms]
    moving = np.flatnonzero(np.ptp(sample, axis=0).max(1) > _MOVING)
    drawn = np.sort(
        [random.choice(each, _DRAWN_PAIRS) for each in (moving if len(moving) else atoms, atoms)], 0
    )
    codes = np.unique((drawn[0] * len(atoms) + drawn[1])[drawn[0] != drawn[1]])
    i, j = np.divmod(random.permutation(codes)[:_MOST_PAIRS], len(atoms))
    points = np.zeros((len(frames), len(i) + 3), np.float32)
    first = None  # the first frame's vectors between nearest images, in cell coordinates
    for tile in tiles(len(frames), _BATCH):
        starts, pbc = data.starts[frames[tile], None], data.pbc[frames[tile]]
        vectors = data.positions[starts + i] - data.positions[starts + j]
        if pbc.any():  # a pair keeps its image, however a program wraps the atoms
            cells = data.cells[frames[tile]] * pbc[:, :, None]
            fractions = vectors @ np.linalg.pinv(cells)
            first = fractions[0] - np.rint(fractions[0]) if first is None else first
            vectors -= np.rint(fractions - first) @ cells
            points[tile, -3:] = np.linalg.norm(cells, axis=2)
        points[tile, :-3] = np.linalg.norm(vectors, axis=2)
    return points - points.mean(0, dtype=float).astype(np.float32)


def _jumps(points: np.ndarray, files: np.ndarray) -> np.ndarray:
    """Find the steps from one trajectory to another. A file that continues the last one starts none."""
    steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
    padded = np.pad(steps, (_AROUND, 1), constant_values=np.inf)
    before, after = sliding_window_view(padded, _AROUND)[: len(steps)], padded[_AROUND + 1 :]
    # The later steps do not count, since a relaxation starts with large ones.
    usual = np.maximum(np.median(before, 1), np.median(steps))
    apart = _APART * math.sqrt(2 * np.square(points).sum(1).mean())
    jumps = (steps > np.maximum(_JUMP * usual, apart)) & (usual < apart)
    new_file = files[1:] != files[:-1]
    if new_file.mean() <= 0.5:  # or else the files are single points
        jumps &= new_file.sum() + 1 < _JOBS
        jumps |= new_file & (steps > _NEW_START * np.minimum(before[:, -1], after))
    return np.flatnonzero(jumps)


def _correlation_time(points: np.ndarray, most_modes: int) -> int:
    """The frames after which the geometry is forgotten, or 0 if neighbours are independent.

    It is the mean over the principal modes of the distances, so that one slow torsion does not rule it.
    """
    points = points[:_LONGEST_MEASURED].astype(float)
    points, length = points - points.mean(0), len(points)
    if length < _SHORTEST_MEASURED:  # von Neumann's ratio, which is about 1 for independent frames
        points /= points.std(0) + _MOVING
        steps = np.square(np.diff(points, axis=0)).sum()
        return length if steps < 2 * _SUCCESSIVE * np.square(points).sum() else 0
    modes, weights, _ = np.linalg.svd(points, full_matrices=False)
    count = min(length // _FRAMES_PER_MODE, most_modes, int(np.sum(weights > _FLAT * weights[0])))
    if not count:
        return 0
    power = np.abs(np.fft.rfft(modes[:, :count], 2 * length, axis=0)) ** 2
    correlations = np.fft.irfft(power, axis=0)[:length]
    # Vibrations that are out of step cancel in the mean, yet their frames are still related.
    related = np.abs(correlations[1 : _INTERLEAVED + 1]).mean(1)
    high = np.flatnonzero(related > _UNCORRELATED + 2 / math.sqrt(length))
    if not len(high):
        return 0
    step = int(high[0]) + 1
    return step * int(np.argmax(np.append(correlations[::step].mean(1), 0) < _UNCORRELATED))


def _is_shuffled_trajectory(points: np.ndarray) -> bool:
    if len(points) < _SHORTEST_MEASURED or np.count_nonzero(np.ptp(points, axis=0)) < _FEWEST_DIMENSIONS:
        return False
    probes = points[:: len(points) // _PROBES + 1]
    nearest = np.array([np.argpartition(cdist([probe], points)[0], (0, 1, 2))[1:3] for probe in probes])
    one, other = (points[nearest[:, side]] - probes for side in (0, 1))
    lengths = np.linalg.norm(one, axis=1) * np.linalg.norm(other, axis=1)
    return bool(np.mean((one * other).sum(1) < _BETWEEN * lengths) > _OFTEN)


def _along_spanning_tree(points: np.ndarray) -> np.ndarray:
    """Order the frames so that each follows a nearest one, from an end of each connected stretch."""
    lengths, linked = KDTree(points).query(points, _LINKS + 1)
    links = np.arange(len(points)).repeat(_LINKS + 1), linked.ravel()
    tree = minimum_spanning_tree(coo_array((lengths.ravel(), links), shape=(len(points),) * 2))
    starts = np.unique(connected_components(tree, directed=False)[1], return_index=True)[1]
    ends = (depth_first_order(tree, start, directed=False)[0][-1] for start in starts)
    return np.concatenate([depth_first_order(tree, end, directed=False)[0] for end in ends])

"""Evidence from frames of one system: the energy changes by the work done against the forces."""

from typing import NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from mlpexplorer.data.checks.neighbours import shortest_images
from mlpexplorer.data.checks.pair_model import PairModel
from mlpexplorer.data.dataset import Dataset

# The most systems, pairs of frames and atoms to sample. More give surer evidence, but take longer.
_SYSTEMS, _PAIRS, _ATOMS = 30, 150, 500_000
_SEARCHED = 1000  # frames of a system among which partners are sought; more give closer pairs
_COMPARED_ATOMS = 16  # enough to find the nearest frame of a large system
_SMALL = 40  # atoms, up to which a molecule is compared by its distances; more would be slow
# The largest relative change of distances, the fewest pairs, and the largest scatter of their ratios. The
# trapezoid rule is nearly exact for close pairs. Distant ones need more pairs, and say nothing beyond this.
_CLOSE, _DISTANT = (0.05, 3, 0.05), (0.2, 8, 0.3)
_PAIR_SCATTER, _PER_SPREAD = 0.05, 0.4  # the median of the pairs is surer than each
# What a pair model needs in order to stand in for similar frames, and the scatter of its result's logarithm.
_MIN_DIFFERENCES, _MIN_CORRELATION, _MODEL_SCATTER = 12, 0.6, 0.12
_ROUNDING = 1e-9  # in the file's unit of energy


class Work(NamedTuple):
    """How the energy changes compare with the work of the forces, in the file's numbers."""

    ratio: float  # 1 for forces in the energy's unit per Å, and -1 for gradients
    scatter: float  # of its logarithm, among sound data sets
    change: float  # a typical one of those energy changes
    lowest: float = 1.0  # the lowest ratio that sound data may give


def work_ratio(dataset: Dataset) -> Work | None:
    """Compare pairs of similar frames. The result is None if these are too few or disagree."""
    several = np.flatnonzero(dataset.sizes > 1)
    if dataset.flat_forces is None or len(several) < 2:
        return None
    frames = dataset[several[: max(20, min(5 * _SEARCHED, _ATOMS // dataset.sizes.max()))]]
    counts = np.bincount(frames.systems)
    systems = [system for system in np.argsort(-counts, kind="stable")[:_SYSTEMS] if counts[system] > 1]
    pairs = []
    for system in systems:
        pairs += _pairs(frames[np.flatnonzero(frames.systems == system)[:_SEARCHED]], _PAIRS // len(systems))
    change, work, distance = np.reshape(pairs, (-1, 3)).T
    for limit, least, scatter in _CLOSE, _DISTANT:
        usable = (distance < limit) & (work != 0)
        if usable.sum() < least:
            continue
        # Where the work nearly cancels, the ratio is all error.
        usable &= np.abs(work) >= np.sort(np.abs(work[usable]))[-max(least, usable.sum() // 2)]
        ratios = change[usable] / work[usable]
        middle = float(np.median(ratios))
        if middle and (spread := float(np.quantile(np.abs(ratios / middle - 1), 0.75))) < scatter:
            typical = float(np.median(np.abs(change[usable])))
            return Work(middle, float(np.hypot(_PAIR_SCATTER, _PER_SPREAD * spread)), typical)
    return None


def model_ratio(model: PairModel) -> Work | None:
    """Regress the energies on those that a pair model integrates the forces to. No frames need be similar.

    What the model misses flattens the slope. The result is None if the energies hardly follow the model's.
    """
    if not model.trusted:
        return None
    frames, energies, _ = model.energies_and_virials()
    assert frames.energies is not None
    # A pair model misses the energy that depends on the volume.
    cells = (frames.cells * frames.pbc[:, :, None]).reshape(-1, 9).round(6)
    groups = np.unique(np.column_stack([frames.systems, cells]), axis=0, return_inverse=True)[1]
    counts = np.bincount(groups)
    x, y = (values - (np.bincount(groups, values) / counts)[groups] for values in (energies, frames.energies))
    differences = len(frames) - len(counts)
    if differences < _MIN_DIFFERENCES or not abs(x @ y) > _MIN_CORRELATION * np.sqrt((x @ x) * (y @ y)):
        return None
    if y.std() < _ROUNDING:  # copies of one frame
        return None
    explained = min((x @ y) ** 2 / (x @ x) / (y @ y), 1)
    error = np.sqrt((1 / explained - 1) / differences)
    return Work(float(x @ y / (x @ x)), float(_MODEL_SCATTER + error), float(y.std()), float(explained))


def _pairs(frames: Dataset, count: int) -> list[tuple[float, float, float]]:
    """Return the energy change, work and relative distance between some frames and their nearest others."""
    positions = frames.positions.reshape(len(frames), -1, 3)
    assert frames.energies is not None
    chosen = np.unique(np.linspace(0, len(frames) - 1, count).astype(int))
    internal = not frames.pbc.any() and frames.sizes[0] <= _SMALL
    separations = (_internal_separations if internal else _cartesian_separations)(frames, positions, chosen)
    separations[~(separations > 1e-12)] = np.inf  # a frame and its copies
    partners = {
        (min(a, b), max(a, b))
        for a, b, row in zip(chosen, separations.argmin(1), separations, strict=True)
        if row[b] < np.inf
    }
    estimate = _internal_work if internal else _cartesian_work
    return [
        (frames.energies[b] - frames.energies[a], *estimate(frames, positions, a, b))
        for a, b in sorted(partners)
    ]


def _internal_separations(frames: Dataset, positions: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    i, j = np.triu_indices(positions.shape[1], 1)
    inverse = 1 / np.linalg.norm(positions[:, i] - positions[:, j], axis=2).clip(1e-6)
    return cdist(inverse[chosen], inverse, "sqeuclidean")


def _cartesian_separations(frames: Dataset, positions: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    some = positions[:, :: -(-positions.shape[1] // _COMPARED_ATOMS)]
    rows = []
    for index in chosen:
        steps = shortest_images(some - some[index], frames.cells[index], frames.pbc[index])
        # Changing the cell does work against the stress too.
        same_cell = (np.abs(frames.cells - frames.cells[index]).max((1, 2)) < 1e-8) | ~frames.pbc[index].any()
        rows.append(np.where(same_cell, np.square(steps).sum((1, 2)), np.inf))
    return np.array(rows)


def _internal_work(frames: Dataset, positions: np.ndarray, a: int, b: int) -> tuple[float, float]:
    """Apply the trapezoid rule along interatomic distances, so that rotations stretch no bond."""
    size = positions.shape[1]
    i, j = np.triu_indices(size, 1)
    vectors = positions[[a, b]][:, i] - positions[[a, b]][:, j]
    lengths = np.linalg.norm(vectors, axis=2).clip(1e-6)
    stretch = np.log(lengths[1] / lengths[0])
    weights = (lengths.min() / lengths.max(0)) ** 4  # short distances carry the forces
    work = 0.0
    for end, frame in enumerate((a, b)):
        jacobian = np.zeros((len(i), size, 3))
        jacobian[np.arange(len(i)), i] = (weights / lengths[end] ** 2)[:, None] * vectors[end]
        jacobian[np.arange(len(i)), j] = -jacobian[np.arange(len(i)), i]
        flat = jacobian.reshape(len(i), -1)
        normal = flat.T @ flat
        normal += 1e-8 * (normal.diagonal().mean() or 1) * np.eye(len(normal))  # rigid motions are free
        work -= frames.forces[frame].ravel() @ np.linalg.solve(normal, flat.T @ (weights * stretch)) / 2
    return work, float(np.abs(stretch * np.sqrt(weights)).max())


def _cartesian_work(frames: Dataset, positions: np.ndarray, a: int, b: int) -> tuple[float, float]:
    """Apply the trapezoid rule. The step is measured against the distance to the nearest neighbour."""
    cell, pbc = frames.cells[a], frames.pbc[a]
    step = shortest_images(positions[b] - positions[a], cell, pbc)
    moves = np.linalg.norm(step, axis=1)
    around = np.linalg.norm(shortest_images(positions[a] - positions[a, moves.argmax()], cell, pbc), axis=1)
    nearest = np.partition(around, 1)[1].clip(1e-6)
    return -np.sum((frames.forces[a] + frames.forces[b]) * step) / 2, float(moves.max() / nearest)

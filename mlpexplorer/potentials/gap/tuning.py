"""The choice of GAP's settings by marginal likelihood, inside the training frames."""

import math
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import count
from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.base import Reporter, Step
from mlpexplorer.potentials.gap.regression import GapRegression
from mlpexplorer.potentials.gap.settings import GapSettings
from mlpexplorer.potentials.linalg.cholesky import IllConditionedError
from mlpexplorer.potentials.linalg.pattern_search import Point, pattern_search

# Noises are powers of √10. Below these powers, rounding in the normal equations takes over.
_NOISE_POWERS = range(-12, 3)
_NOISE_STARTS = (-8, -6), (-4, -2), (0, 2)  # tried in turn, since more noise mends a singular matrix
# A few energies can always be fitted exactly, or given up. So their power stays this near the forces'.
_NOISE_GAPS = range(-3, 1)
_NOISE_GAIN, _NOISE_SWEEPS = 1.0, 4  # the loss that is worth another solve, and a bound on the search

_TRIAL_POINTS = 200  # for each of up to three elements; more rank the settings better, and slow each trial
_REACH = 6.0  # Å within which an atom's nearest neighbour is looked for
_ENERGY_WEIGHT = 0.5  # on the logarithm of the energy error, where that of the force error has 2
_HALF_WEIGHT = 10  # validation frames that earn half of that weight
_GAIN = 0.02  # in loss per label, about 1% in the errors: worth leaving the usual settings for
_LARGE = 8  # times the frames of a trial, from which a second search is worth its time


class Solution(NamedTuple):
    method: GapSettings  # with its noises filled in
    weights: Tensor
    loss: float  # −2 log marginal likelihood, up to a constant


def _both_ways(moves: np.ndarray) -> list[list[int]]:
    return [(sign * move).tolist() for move in moves for sign in (1, -1)]


def tune_noises(method: GapSettings, regression: GapRegression) -> Solution:
    """Solve the regression with the most likely noises. Those that were given stay as they are."""
    given = {"energy_noise": method.energy_noise}
    given |= {"force_noise": method.force_noise} if method.forces else {}
    free = np.array([value is None for value in given.values()], int)
    solutions: dict[Point, Solution] = {}

    def loss(point: Point) -> float:
        balanced = not free.all() or point[0] - point[-1] in _NOISE_GAPS
        if balanced and all(power in _NOISE_POWERS for power in point):
            noises: dict[str, Any] = {
                name: value or float(f"{10 ** (power / 2):.1g}")
                for (name, value), power in zip(given.items(), point, strict=True)
            }
            with suppress(IllConditionedError):
                regression.solve(list(noises.values()))
                weights = regression.weights[:, 0]
                solutions[point] = Solution(replace(method, **noises), weights, regression.loss())
                return solutions[point].loss
        return math.inf

    moves = _both_ways(np.vstack([free, np.diag(free)]))
    for start in _NOISE_STARTS:
        best = pattern_search(loss, [start[: len(free)]], moves, _NOISE_GAIN, sweeps=_NOISE_SWEEPS)
        if best in solutions:
            return solutions[best]
    names = " and ".join(given)
    raise InputError(f"The fit is singular in double precision. Raise {names}, or leave them to be tuned.")


def _grids(method: GapSettings, dataset: Dataset) -> dict[str, dict[int, Any]]:
    """List the values to try for each setting, by index. Index 0 suits the data's typical bond length."""
    reach = method.cutoff or _REACH
    pairs = neighbour_list(dataset, reach)
    if not len(pairs):
        raise InputError(f"No two atoms are within the cutoff of {reach:g} Å. Raise the setting cutoff.")
    firsts = np.unique(pairs.centres, return_index=True)[1]
    bond = float(np.median(np.minimum.reduceat(pairs.distances, firsts)))
    grids: dict[str, dict[int, Any]] = {
        "cutoff": {index: round(3.6 + bond + 0.7 * index, 1) for index in range(-1, 4)},
        "atom_sigma": {index: round((0.3 + 0.07 * bond) * 1.4**index, 2) for index in range(-2, 3)},
        "zeta": {-1: 2, 0: 4, 1: 8},
        "similarity": {-1: 0.4, 0: 0.8, 1: 0.96} if np.ptp(dataset.numbers) else {0: 0.0},
    }
    return grids | {name: {0: value} for name in grids if (value := getattr(method, name)) is not None}


def _trial(
    method: GapSettings, training: Dataset, validation: Dataset, anchored: np.ndarray
) -> tuple[float, Accuracy | None]:
    """Return the loss of a small fit, and its errors where there are frames to validate on.

    The marginal likelihood ranks settings more surely than a few validation frames do. But forces outnumber
    the energies in it, so the validation energies are added with a weight that grows with their number.
    """
    regression = method.regression(training, anchored)
    regression.add(training)
    method, weights, loss = tune_noises(method, regression)
    loss /= regression.count
    if not len(validation):
        return loss, None
    model = method.restore(regression.basis.arrays(weights, np.zeros(training.numbers.max() + 1)))
    errors = Accuracy.of(model._predict(validation), validation)
    assert errors is not None
    weight = _ENERGY_WEIGHT * len(validation) / (len(validation) + _HALF_WEIGHT)
    return loss + weight * math.log(errors.energy_rmse + 1e-6), errors


def tune_descriptor(
    method: GapSettings,
    dataset: Dataset,
    subset: int,
    held: slice | None,
    anchored: np.ndarray,
    report: Reporter,
) -> GapSettings:
    """Fill in cutoff, atom_sigma, zeta and similarity, by trial fits to the first `subset` frames.

    A small fit prefers a shorter cutoff and narrower atoms than the whole set does. So on a large set, a
    second search with three times the frames may raise those two.
    """
    grids, numbers = _grids(method, dataset[:subset]), count(1)
    elements = min(len(np.unique(dataset.numbers)), 3)
    points = min(elements * _TRIAL_POINTS, 20 + 2 * int(dataset.sizes[:subset].sum()))

    def settings(point: Point) -> dict[str, Any]:
        return {name: grid.get(index) for (name, grid), index in zip(grids.items(), point, strict=True)}

    def loss(frames: int, points: int, point: Point) -> float:
        if report.stopped or None in settings(point).values():
            return math.inf
        trial = replace(method, sparse=min(method.sparse, points), **settings(point))
        validation = np.arange(len(dataset))[held or slice(frames, None)][: frames // 4 + 1]
        score, errors = _trial(trial, dataset[:frames], dataset[validation], anchored)
        rmse = (errors.energy_rmse, errors.force_rmse) if errors else ()
        report(Step("tuning", next(numbers), *rmse))
        return score

    moves = np.eye(len(grids), dtype=int)
    best = pattern_search(
        partial(loss, subset, points), [(0,) * len(grids)], _both_ways(moves), _GAIN, sweeps=1
    )
    if len(dataset) >= _LARGE * subset and None in (method.cutoff, method.atom_sigma):
        best = pattern_search(
            partial(loss, 3 * subset, 2 * points), [best], moves[:2].tolist(), _GAIN, sweeps=1
        )
    return replace(method, **settings(best))

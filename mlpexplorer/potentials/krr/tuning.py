"""The choice of kernel width and regularization, made inside the training frames."""

import math
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from torch import Tensor

from mlpexplorer.potentials import resources
from mlpexplorer.potentials.base import Reporter, Step
from mlpexplorer.potentials.kernel.radial import Kernel
from mlpexplorer.potentials.krr.solver import leave_one_out, size_of, solve
from mlpexplorer.potentials.krr.system import KernelSystem
from mlpexplorer.potentials.krr.training_set import TrainingSet
from mlpexplorer.potentials.linalg.cholesky import IllConditionedError
from mlpexplorer.potentials.linalg.pattern_search import Point, pattern_search

# It takes a system, its labels and how many frames to train on. It gives the frames tested, and their errors.
Validation = Callable[[KernelSystem, Tensor, int], tuple[slice, Tensor]]

_FEWEST = 5  # frames that can tell settings apart
_SUBSET_ROWS = 1200  # labels in a leave-one-out trial, whose cost grows with their cube
_KEPT_KERNELS = 4  # as many as the search starts with
_VALIDATION = 1000  # most frames that test a hold-out trial; more would cost time and change no ranking
_ROUNDING = 1e-14  # the least regularization per frame and permutation: fifty times the matrix's rounding
_TOLERANCE = 0.02  # of a trial's solve, which only has to rank the settings
_GAIN = 0.003  # a relative improvement that is worth another trial
# Too little smoothing costs little, while too much sets a floor that further frames cannot lower. So a step
# towards smoothing must gain this much for each e-fold of the frames that a trial leaves out.
_CAUTION = 0.005

# On the grid, sigma is √2 to the first index, and the regularization is 10 to the second.
_FIRST_POWER = -7
_WIDTH_RANGE = range(-14, 11)  # around the start; a wider range would only add trials
# The search starts on a coarse grid, since the error has one valley for narrow kernels and one for wide ones.
_WIDTH_STARTS, _POWER_STARTS = (0, -4, 4, -8), (0, -3, 3)
# The diagonal moves follow the valley in which a wider kernel makes up for less regularization.
_MOVES = (-1, 0), (0, -1), (-1, 1), (1, -1), (0, 1), (1, 0)


class _LeaveOneOut:
    """Keeps the covariance of the last few kernels, since many trials change only the regularization."""

    def __init__(self) -> None:
        self._known: dict[Kernel, Tensor] = {}

    def __call__(self, system: KernelSystem, labels: Tensor, frames: int) -> tuple[slice, Tensor]:
        subset = system[:frames]
        if (covariance := self._known.pop(system.kernel, None)) is None:
            covariance = subset.covariance(subset, lower=True)
        self._known = dict([*self._known.items(), (system.kernel, covariance)][-_KEPT_KERNELS:])
        return slice(frames), leave_one_out(subset, labels[:frames], covariance)


def _hold_out(system: KernelSystem, labels: Tensor, frames: int, held: slice) -> tuple[slice, Tensor]:
    train, held = system[:frames], slice(held.start, min(held.stop, held.start + _VALIDATION))
    landmarks = size_of(train).landmarks(resources.available_memory(str(labels.device)))
    weights = solve(train, labels[:frames], landmarks, _TOLERANCE, stop=lambda iteration: False)
    return held, labels[held] - system[held].observe(train.expansion(weights))


class Tuner:
    """Searches by leave-one-out errors on a small subset, then by hold-out errors from half of the frames.

    The second stage is there because a small subset asks for more smoothing than the whole set does. On
    trajectories, both stages validate on the frames that were held out for it.
    """

    def __init__(self, data: TrainingSet, report: Reporter) -> None:
        self.data, self.report, self.trials = data, report, 0
        self.sigma, self.regularization = data.method.sigma, data.method.regularization
        self.first_width = round(2 * math.log2(data.method.first_sigma * data.spread))
        self.lowest_power = round(math.log10(_ROUNDING * len(data.energies) * len(data.orders)))

    def tune(self) -> tuple[float, float]:
        """Return sigma and the regularization. Those that were given stay as they are."""
        point: Point = self.first_width, _FIRST_POWER
        held, directions = self.data.held, self.data.derivatives.shape[1]
        frames = held.start if held else self.data.distinct
        if frames >= _FEWEST and None in (self.sigma, self.regularization):
            widths = (0,) if self.sigma else _WIDTH_STARTS
            powers = (0,) if self.regularization else _POWER_STARTS
            starts: list[Point] = [(point[0] + a, point[1] + b) for a in widths for b in powers]
            subset = min(frames, max(_SUBSET_ROWS // (directions + 1), 2 * _FEWEST))
            validate = partial(_hold_out, held=held or slice(frames // 2, frames))
            point = self._search(starts, subset, validate if held else _LeaveOneOut(), strides=(2, 1))
            if frames >= 3 * subset:
                point = self._search([point], frames // 2, validate, strides=(1,))
        return self._settings(point)

    def _settings(self, point: Point) -> tuple[float, float]:
        sigma, regularization = float(f"{2 ** (point[0] / 2):.3g}"), float(f"1e{point[1]}")
        return self.sigma or sigma, self.regularization or regularization

    def _search(
        self, starts: list[Point], frames: int, validate: Validation, strides: tuple[int, ...]
    ) -> Point:
        moves = [(a, b) for a, b in _MOVES if not (a and self.sigma) and not (b and self.regularization)]
        return pattern_search(lambda at: self._loss(at, frames, validate), starts, moves, _GAIN, strides)

    def _loss(self, point: Point, frames: int, validate: Validation) -> float:
        """Return the logarithm of the force error, or of the energy error where there are no forces."""
        width, power = point
        allowed = width - self.first_width in _WIDTH_RANGE and self.lowest_power <= power <= 0
        if self.report.stopped or not allowed:
            return math.inf
        system, labels = self.data.system(*self._settings(point))
        system, labels = system[: self.data.distinct], labels[: self.data.distinct]
        energy = force = None
        with suppress(IllConditionedError):
            tested, residuals = validate(system, labels, frames)
            energy, force = self.data.errors(system[tested], residuals)
        self.trials += 1
        self.report(Step("tuning", self.trials, energy, force))
        error = energy if force is None else force
        if error is None:
            return math.inf
        return math.log(error + 1e-300) + _CAUTION * math.log(len(labels) / frames) * (width + power / 2)

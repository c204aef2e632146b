"""A learning curve as error = a × size^slope, and the frames that a target error needs."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import stats

CONFIDENCE = 0.9  # of the intervals; the widths below were set so that they hold this often
_QUANTILE = 0.5 + CONFIDENCE / 2
REACH = 10  # times the largest size; no number of frames beyond it is given
_WINDOW = 3  # sizes in one fit: a learning curve is straight only over a stretch
_SCATTER = 0.06  # the least spread of the log error between repeats that is believed
# Beyond the sizes, the slope may change by a constant and a share of itself. It more often flattens.
_STEEPER, _FLATTER = (0.15, 0.1), (0.1, 0.55)
# A curve starts on a plateau at the baseline, and then drops by up to this much more steeply.
_DROP = 1.3
_CLIFF = 3.0  # the slope at which it may fall straight off the plateau
_PLATEAU = 0.1, 0.6  # the shares of the baseline at which it has surely left it, and surely not
_CLEARLY = 1.3  # a steady mean this many times above or below the target overrules the fitted line
_JUST_BELOW = 0.9  # of the first size that reaches the target; the line is fitted to the sizes nearest that
_GRID_POINTS = 2000  # sizes that are tried; more cost time, and fewer round the answer


class Need(NamedTuple):
    """The frames that a target error needs, with their interval.

    Infinity means more than REACH times the largest size, and NaN that it is too early to tell.
    """

    frames: float
    low: float  # zero if even the smallest size reaches the target
    high: float
    slope: float


@dataclass(frozen=True, eq=False)
class Curve:
    """A learning curve, from the size and the error of each fit. It needs two sizes or more."""

    sizes: np.ndarray
    errors: np.ndarray
    tested: int  # frames behind each error
    baseline: float  # the error of a model that has learnt nothing

    @cached_property
    def means(self) -> dict[int, float]:
        """The arithmetic mean of the errors at each size, as the plots show it, by rising size."""
        return {size: float(self.errors[self.sizes == size].mean()) for size in np.unique(self.sizes)}

    @cached_property
    def deviations(self) -> dict[int, np.ndarray]:
        """How the logarithms of each size's errors scatter around their own mean."""
        logs = {size: np.log(self.errors[self.sizes == size] + 1e-300) for size in self.means}
        return {size: values - values.mean() for size, values in logs.items()}

    def doubt(self, size: int) -> float:
        """The logarithm of the factor by which scatter alone may have moved this size's mean."""
        deviations = self.deviations[size]
        if len(deviations) < 2:
            return 0.0
        return float(stats.t.ppf(_QUANTILE, len(deviations) + 1) * stats.sem(deviations))

    @property
    def on_plateau(self) -> float:
        """How far the largest size is still on the plateau of learning nothing, from 1 down to 0."""
        return float(np.interp(self.means[max(self.means)], self.baseline * np.array(_PLATEAU), [0, 1]))

    def expected(self, sizes: np.ndarray, near: float) -> tuple[np.ndarray, float]:
        """The mean error over repeats with the low and high ends of its interval, and the slope.

        They come from a line through the logarithms of the means at the few sizes nearest to `near`.
        """
        window = sorted(self.means, key=lambda size: abs(np.log(size / near)))[:_WINDOW]
        x = np.log(np.repeat(window, [len(self.deviations[size]) for size in window]))
        y = np.concatenate([np.log(self.means[size] + 1e-300) + self.deviations[size] for size in window])
        x, at = x - x.mean(), np.log(sizes) - x.mean()
        slope, level = np.polyfit(x, y, 1)
        residuals = y - level - slope * x
        # Two imaginary points of typical scatter keep a lucky fit to few points from claiming too much.
        scatter = max(np.sqrt((residuals @ residuals + 2 * _SCATTER**2) / len(x)), _SCATTER)
        fitted = stats.t.ppf(_QUANTILE, len(x)) * scatter * np.sqrt(1 / len(x) + at**2 / (x @ x))
        # Steady repeats at the other sizes say nothing for a size whose own repeats disagree.
        fitted = np.maximum(
            fitted, np.interp(np.log(sizes), np.log([*self.means]), [*map(self.doubt, self.means)])
        )
        # All repeats share the test frames, so their scatter misses the luck of that draw.
        noise = np.hypot(fitted, stats.norm.ppf(_QUANTILE) / np.sqrt(self.tested))
        steeper, flatter = (constant + share * abs(slope) for constant, share in (_STEEPER, _FLATTER))
        beyond, centre = np.maximum(at - x.max(), 0), level + slope * at
        below, above = (
            np.hypot(noise, turn * beyond) for turn in (steeper + _DROP * self.on_plateau, flatter)
        )
        return np.exp([centre, centre - below, centre + above]), float(slope)

    def need(self, target: float) -> Need:
        measured = list(self.means)
        reached = next((size for size, error in self.means.items() if error <= target), None)
        # Nothing is claimed below the smallest size, or below the last one that missed the target by far.
        clearly = {size: max(_CLEARLY, np.exp(self.doubt(size))) for size in measured}
        missed = [s for s in measured if self.means[s] > clearly[s] * target and s < (reached or np.inf)]
        first = max(missed, default=measured[0])
        grid = np.unique(np.round(np.geomspace(first, REACH * measured[-1], _GRID_POINTS)))
        errors, slope = self.expected(grid, _JUST_BELOW * reached if reached else measured[-1])
        frames, low, high = (float(grid[row <= target].min(initial=np.inf)) for row in errors)
        if reached:  # what was measured outranks a line that a bend or noise has tilted
            frames = float(np.clip(frames, max((s + 1 for s in measured if s < reached), default=0), reached))
            stays = all(self.means[size] <= target for size in measured if size > reached)
            if stays and self.means[reached] < target / clearly[reached]:
                high = min(high, reached)
        else:
            frames = max(frames, measured[-1] + 1)
        low, high = min(low, frames), max(high, frames)
        if not reached and self.on_plateau == 1:
            start = min(self.means[measured[-1]], self.baseline)
            soonest = np.round(measured[-1] * max(1, start / target) ** (1 / _CLIFF))
            frames, low, high = np.nan, min(low, float(soonest)), np.inf
        return Need(frames, 0.0 if reached == measured[0] else low, high, slope)

"""How far a study has come, and how long the rest may take."""

import time
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from mlpexplorer.curves.plan import Fit
from mlpexplorer.runs.journal import Record

# A fit's time is taken to grow as a power of its size. The first holds until two sizes have been timed,
# and the range keeps a noisy pair of times from ruling the forecast.
_GROWTH, _GROWTH_RANGE = 1.3, (0.7, 2.5)
_INSTANT = 1e-3  # the seconds that are counted for a fit that was refused at once


@dataclass(frozen=True)
class Status:
    """What a study's `progress` function is given after each fit has been stored.

    Attributes:
        done: The fits of this call that have ended.
        total: The fits that this call runs.
        seconds_left: An estimate, or None until a fit has been timed.
        row: The fit's record, by the columns of `LearningCurves.table`.
    """

    done: int
    total: int
    seconds_left: float | None
    row: Record


class Forecast:
    """Estimates the time left from each method's times so far, and from how many fits have run at once."""

    def __init__(self, fits: Sequence[Fit], max_seconds: float | None) -> None:
        self.total, self.longest = len(fits), max_seconds or np.inf
        self.waiting = Counter((fit.key[:3], fit.size) for fit in fits)
        self.times: dict[tuple[object, ...], dict[int, float]] = defaultdict(dict)
        self.start: float | None = None
        self.work = 0.0  # the seconds in all fits but the first, whose wait may include a cluster's queue

    def after(self, fit: Fit, row: Record) -> Status:
        self.waiting[fit.key[:3], fit.size] -= 1
        seconds = {"timeout": self.longest}.get(row["status"], 0.0)
        seconds += (
            row.get("train_seconds", 0) + row.get("predict_seconds", 0) + row.get("stability_seconds", 0)
        )
        self.times[fit.key[:3]][fit.size] = max(seconds, _INSTANT)
        self.work += seconds * (self.start is not None)
        self.start = self.start or time.monotonic()
        pace = (time.monotonic() - self.start + 1) / (self.work + 1)
        left = sum(count * self._expected(*key) for key, count in self.waiting.items() if count)
        known = self.work or seconds or not self.waiting.total()
        return Status(self.total - self.waiting.total(), self.total, pace * left if known else None, row)

    def _expected(self, series: tuple[object, ...], size: int) -> float:
        if series not in self.times:
            return float(np.mean([self._expected(other, size) for other in self.times]))
        sizes = sorted(self.times[series], key=lambda other: abs(np.log(other / size)))[:2]
        times = [self.times[series][each] for each in sizes]
        if times[0] <= _INSTANT:
            return times[0]
        power = np.log(times[0] / times[1]) / np.log(sizes[0] / sizes[1]) if len(sizes) == 2 else _GROWTH
        return min(times[0] * (size / sizes[0]) ** float(np.clip(power, *_GROWTH_RANGE)), self.longest)

"""What a study advises, as tables of text for a terminal or a page."""

import math
from typing import Any, NamedTuple

import pandas as pd

from mlpexplorer.advice.from_study import best_within, forces_payoff, frames_needed
from mlpexplorer.advice.power_law import CONFIDENCE, REACH
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.plots.units import duration, error_scale, error_unit, interval_words, series_words

_SERIES = ["Method", "Trained on"]
_INTERVAL = f"{CONFIDENCE:.0%} interval"
_VERDICTS = {
    "forces": "Forces pay for themselves.",
    "energies": "Energies alone are cheaper.",
    "unclear": "The study cannot tell whether forces pay for themselves.",
}


class AdviceTable(NamedTuple):
    heading: str
    titles: list[str]
    rows: list[list[str]]
    verdict: str = ""

    def __str__(self) -> str:
        table = pd.DataFrame(self.rows, columns=self.titles).to_string(index=False) if self.rows else ""
        return "\n".join(filter(None, [f"{self.heading}:", table, self.verdict]))


class Advice(NamedTuple):
    """The advice on one kind of error of one data set, as tables to print.

    Attributes:
        curves: The study.
        dataset: The name of one of its data sets.
        quantity: "energy", "energy_per_atom", "force" or "stress".
        unit: That of the tables, "eV" or "kcal/mol", with stress in GPa. Targets are always in eV and Å.
        forces: Whether to rank the fits with forces or those without. None ranks both.
    """

    curves: LearningCurves
    dataset: str
    quantity: str
    unit: str
    forces: bool | None = None

    @property
    def error_unit(self) -> str:
        """The unit of the errors, such as "eV per molecule"."""
        return error_unit(self.quantity, self.unit, self.curves.subjects[self.dataset]["whole"])

    def frames(self, target: float) -> AdviceTable:
        """Tabulates `frames_needed`.

        Args:
            target: The RMSE to reach, in eV, eV/Å or eV/Å³.

        Returns:
            The table.
        """
        rows = [
            [*series_words(row), *_frames_words(row), duration(row.train_seconds), f"{row.slope:.2f}"]
            for row in self._ranked(frames_needed(self.curves, target, self.quantity, self.dataset))
        ]
        heading = f"Frames to bring the {self._error} down to {self._number(target)} {self.error_unit}"
        return AdviceTable(
            heading,
            [*_SERIES, "Frames", _INTERVAL, "Training", "Slope"],
            rows,
            "" if rows else "No curve that was trained this way has two sizes.",
        )

    def budget(self, seconds: float) -> AdviceTable:
        """Tabulates `best_within`.

        Args:
            seconds: The time that one fit may take.

        Returns:
            The table.
        """
        rows = [
            [*series_words(row), f"{row.size:,}", self._number(row.error), duration(row.train_seconds)]
            for row in self._ranked(best_within(self.curves, seconds, self.quantity, self.dataset))
        ]
        heading = f"The lowest {self._error} measured within {duration(seconds)} of training"
        titles = [*_SERIES, "Frames", f"RMSE ({self.error_unit})", "Training"]
        return AdviceTable(heading, titles, rows, "" if rows else "No fit was that quick.")

    def payoff(self, target: float, energy_seconds: float, forces_seconds: float) -> AdviceTable:
        """Tabulates `forces_payoff`, which always compares the fits with forces and those without.

        Args:
            target: The RMSE to reach, in eV, eV/Å or eV/Å³.
            energy_seconds: The time to calculate one frame's energy.
            forces_seconds: The time to calculate its energy and its forces.

        Returns:
            The table, with the verdict.
        """
        found = forces_payoff(
            self.curves, target, energy_seconds, forces_seconds, self.quantity, self.dataset
        )
        rows = [
            [
                *series_words(r),
                _frames_words(r)[0],
                duration(r.cost),
                interval_words(r.cost_low, r.cost_high, duration),
            ]
            for r in found.routes.itertuples()
        ]
        goal = f"{self._number(target)} {self.error_unit}"
        heading = f"The time to label and to train for {goal}, with forces and without"
        return AdviceTable(heading, [*_SERIES, "Frames", "Time", _INTERVAL], rows, _VERDICTS[found.verdict])

    def _ranked(self, table: pd.DataFrame) -> list[Any]:
        return [row for row in table.itertuples() if self.forces in (None, row.forces)]

    @property
    def _error(self) -> str:
        return f"{self.quantity.partition('_')[0]} RMSE of {self.dataset}"

    def _number(self, error: float) -> str:
        return f"{error * error_scale(self.quantity, self.unit):.3g}"


def _frames_words(row: Any) -> list[str]:
    """The frames and their interval in a row of `frames_needed`, in words."""

    def count(frames: float) -> str:
        """Two digits, rounded up so that a size which the plot shows to miss is never named."""
        unit = 10 ** max(len(str(int(frames))) - 2, 0)
        return f"{math.ceil(frames / unit) * unit:,}"

    if math.isnan(row.frames):
        return ["too early to tell", interval_words(min(row.low, REACH * row.largest), row.high, count)]
    interval = interval_words(row.low, row.high, count)
    if math.isinf(row.frames):
        return [f"over {REACH * row.largest:,}", "" if math.isinf(row.low) else interval]
    note = " (extrapolated)" if row.frames > row.largest else " or fewer" * (row.low == 0)
    return [count(row.frames) + note, interval]

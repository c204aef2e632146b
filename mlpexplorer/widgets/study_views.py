"""A study's table, its advice, and one of its fits."""

from typing import Any

import pandas as pd
import panel as pn

from mlpexplorer.benchmark.advice import best_within, forces_payoff, frames_needed
from mlpexplorer.benchmark.curves import LearningCurves
from mlpexplorer.benchmark.power_law import CONFIDENCE
from mlpexplorer.errors import InputError
from mlpexplorer.plots.browsing import method_colour
from mlpexplorer.plots.style import ENERGY_UNITS
from mlpexplorer.plots.wording import VERDICTS, duration, frames_words, series_words, span
from mlpexplorer.widgets.error_view import Errors, ErrorView, error_tiles
from mlpexplorer.widgets.parts import column, heading, html, muted, note, table

MOST_ROWS = 1000
_INTERVAL = f"{CONFIDENCE:.0%} interval"


def quantity_unit(curves: LearningCurves, dataset: str, quantity: str, unit: str) -> str:
    whole = curves.subjects[dataset]["whole"]
    return unit + {"energy": f" per {whole}", "energy_per_atom": " per atom", "force": "/Å"}[quantity]


def fits_table(curves: LearningCurves, rows: pd.DataFrame, unit: str) -> str:
    def number(value: float, scale: float = 1) -> str:
        return "" if pd.isna(value) else f"{float(f'{scale * value:.3g}'):,g}"

    def cells(row: Any) -> list[Any]:
        errors = [number(value, ENERGY_UNITS[unit]) for value in (row.energy_rmse, row.force_rmse)]
        seconds = number(getattr(row, curves.timing("train")))
        status = row.status + f": {row.reason}" * (row.status != "ok")
        return [
            row.dataset,
            *series_words(row),
            row.size,
            row.repeat,
            *errors,
            seconds,
            number(row.peak_memory_mb),
            status,
        ]

    titles = ["Data set", "Method", "Trained on", "Frames", "Repeat", f"Energy RMSE ({unit} per frame)"]
    titles += [f"Force RMSE ({unit}/Å)", "Training (s)", "Peak memory (MB)", "Status"]
    more = muted(f"The first {MOST_ROWS:,} of " * (len(rows) > MOST_ROWS) + f"{len(rows):,} fits.")
    return table(titles, [cells(row) for row in rows.head(MOST_ROWS).itertuples()]) + more


def fit_name(row: Any) -> str:
    return f"{row.dataset}: {', '.join(series_words(row))}, {row.size:,} frames, repeat {row.repeat}"


def fit_view(curves: LearningCurves, index: int, unit: str) -> pn.viewable.Viewable:
    (row,) = curves.table.loc[[index]].itertuples()
    test, frames = curves.test_data(row.dataset), curves.errors(index)
    errors = Errors(
        test, frames.frame.to_numpy(), frames.energy_error.to_numpy(), frames.force_rmse.to_numpy()
    )
    remark = (
        f"Tested on {len(test):,} frames. A study keeps each frame's errors, and not the model or its forces."
    )
    top = error_tiles(row, unit, remark, f"Settings: {row.settings}")
    return column(html(top), ErrorView(errors, unit, method_colour(row.method, curves.table.method)))


def frames_advice(curves: LearningCurves, dataset: str, quantity: str, target: float, unit: str) -> str:
    """`target` is in eV or eV/Å."""
    goal = f"{target * ENERGY_UNITS[unit]:.3g} {quantity_unit(curves, dataset, quantity, unit)}"
    title = heading(f"Frames to bring the {quantity.partition('_')[0]} RMSE of {dataset} down to {goal}")
    try:
        found = frames_needed(curves, target, quantity, dataset)
    except InputError as error:
        return title + muted(str(error))
    rows = [[*series_words(r), *frames_words(r), duration(r.train_seconds)] for r in found.itertuples()]
    return title + table(["Method", "Trained on", "Frames", _INTERVAL, "Training"], rows)


def budget_advice(curves: LearningCurves, dataset: str, quantity: str, seconds: float, unit: str) -> str:
    found = best_within(curves, seconds, quantity, dataset)
    title = heading(f"The lowest error measured within {duration(seconds)} of training")
    rows = [
        [*series_words(r), f"{r.size:,}", f"{r.error * ENERGY_UNITS[unit]:.3g}", duration(r.train_seconds)]
        for r in found.itertuples()
    ]
    titles = [
        "Method",
        "Trained on",
        "Frames",
        f"RMSE ({quantity_unit(curves, dataset, quantity, unit)})",
        "Training",
    ]
    return title + (table(titles, rows) if rows else muted("No fit was that quick."))


def payoff_advice(
    curves: LearningCurves, dataset: str, quantity: str, target: float, prices: list[float]
) -> str:
    title = heading("The time to label and to train for that target, with forces and without")
    try:
        payoff = forces_payoff(curves, target, prices[0], prices[1], quantity, dataset)
    except InputError as error:
        return title + muted(str(error))
    rows = [
        [*series_words(r), frames_words(r)[0], duration(r.cost), span(r.cost_low, r.cost_high, duration)]
        for r in payoff.routes.itertuples()
    ]
    return (
        title
        + table(["Method", "Trained on", "Frames", "Time", _INTERVAL], rows)
        + note(VERDICTS[payoff.verdict])
    )

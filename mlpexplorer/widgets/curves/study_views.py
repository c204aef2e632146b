"""A study's table, its advice, and one of its fits."""

import json
from collections.abc import Callable
from typing import Any

import pandas as pd
import panel as pn

from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.errors import InputError
from mlpexplorer.plots.advice import AdviceTable
from mlpexplorer.plots.units import ENERGY_UNITS, series_words
from mlpexplorer.widgets.common.layout import column, heading, html, muted, note, table
from mlpexplorer.widgets.training.error_view import ErrorView, FrameErrors, error_tiles, settings_used

MOST_ROWS = 1000  # on the page, which more would slow down; the CSV has all
CURVES_LEGEND = (
    "Points are means over the repeats, and bands one standard deviation. Filled markers are networks, and "
    "hollow ones kernel methods."
)


def fits_table(
    curves: LearningCurves, rows: pd.DataFrame, unit: str, plain: Callable[[str], str] = str
) -> str:
    def number(value: float, scale: float = 1) -> str:
        return "" if pd.isna(value) else f"{float(f'{scale * value:.3g}'):,g}"

    def cells(row: Any) -> list[Any]:
        errors = [number(value, ENERGY_UNITS[unit]) for value in (row.energy_rmse, row.force_rmse)]
        seconds = number(getattr(row, curves.timing("train")))
        status = row.status + f": {plain(row.reason)}" * (row.status != "ok")
        memory = number(row.peak_memory_mb)
        return [row.dataset, *series_words(row), row.size, row.repeat, *errors, seconds, memory, status]

    titles = ["Data set", "Method", "Trained on", "Frames", "Repeat", f"Energy RMSE ({unit} per frame)"]
    titles += [f"Force RMSE ({unit}/Å)", "Training (s)", "Peak memory (MB)", "Status"]
    more = muted(f"The first {MOST_ROWS:,} of " * (len(rows) > MOST_ROWS) + f"{len(rows):,} fits.")
    return table(titles, [cells(row) for row in rows.head(MOST_ROWS).itertuples()]) + more


def fit_name(row: Any) -> str:
    return f"{row.dataset}: {', '.join(series_words(row))}, {row.size:,} frames, repeat {row.repeat}"


def fit_view(curves: LearningCurves, index: int, unit: str) -> pn.viewable.Viewable:
    (row,) = curves.table.loc[[index]].itertuples()
    test, frames = curves.test_data(row.dataset), curves.errors(index)
    errors = FrameErrors(
        test, frames.frame.to_numpy(), frames.energy_error.to_numpy(), frames.force_rmse.to_numpy()
    )
    remark = (
        f"Tested on {len(test):,} frames. A study keeps each frame's errors, and not the model or its forces."
    )
    top = error_tiles(row, unit, remark)
    view = ErrorView(errors, unit)
    return column(html(top), view, settings_used(json.loads(row.settings)))


def advice_html(
    ask: Callable[..., AdviceTable], arguments: list[float], plain: Callable[[str], str] = str
) -> str:
    """Shows the table from a method of `Advice`, or else why the study cannot answer that question."""
    try:
        found = ask(*arguments)
    except InputError as error:
        return note(plain(str(error)))
    rows = table(found.titles, found.rows) if found.rows else ""
    return heading(found.heading) + rows + (found.verdict and note(found.verdict))

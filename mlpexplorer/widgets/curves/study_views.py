"""A study's table, its advice, and one of its fits."""

import json
from collections.abc import Callable
from typing import Any

import pandas as pd
import panel as pn

from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.errors import InputError
from mlpexplorer.plots.advice import AdviceTable
from mlpexplorer.plots.units import ENERGY_UNITS, GPA, call_time, series_words, stable_time
from mlpexplorer.widgets.common.layout import column, heading, html, muted, note, table
from mlpexplorer.widgets.training.error_view import ErrorView, FrameErrors, error_tiles, settings_used

MOST_ROWS = 1000  # on the page, which more would slow down; the CSV has all
CURVES_LEGEND = (
    "Points are means over the repeats, and bands one standard deviation. Filled markers are networks, and "
    "hollow ones kernel methods."
)


def stability_legend(curves: LearningCurves) -> str:
    return (
        f"Each model ran {curves.stability}, until a bond broke, two atoms fused or the energy collapsed. "
        "Points are means over the repeats, and bands their range. Where a run was stable to its end, the "
        "time is only a lower bound."
    )


def _stability_words(row: Any) -> str:
    if pd.isna(row.stable_femtoseconds):
        return "" if pd.isna(row.stability_reason) else row.stability_reason
    time = f"{stable_time(row.stable_femtoseconds, row.stable_to_end)} fs"
    return f"{time}. {row.stability_reason}" if row.stability_reason else f"{time}: stable to the end"


def fits_table(
    curves: LearningCurves, rows: pd.DataFrame, unit: str, plain: Callable[[str], str] = str
) -> str:
    def number(value: float, scale: float = 1) -> str:
        return "" if pd.isna(value) else f"{float(f'{scale * value:.3g}'):,g}"

    def cells(row: Any) -> list[Any]:
        errors = [number(value, ENERGY_UNITS[unit]) for value in (row.energy_rmse, row.force_rmse)]
        errors += [number(row.stress_rmse, GPA)] * stressed
        errors += [plain(_stability_words(row))] if curves.stability else []
        predicting = getattr(row, curves.timing("predict")) / row.test_frames
        seconds = (
            number(getattr(row, curves.timing("train"))),
            "" if pd.isna(predicting) else call_time(predicting),
        )
        status = row.status + f": {plain(row.reason)}" * (row.status != "ok")
        memory = number(row.peak_memory_mb)
        return [row.dataset, *series_words(row), row.size, row.repeat, *errors, *seconds, memory, status]

    titles = ["Data set", "Method", "Trained on", "Frames", "Repeat", f"Energy RMSE ({unit} per frame)"]
    stressed = bool(rows.stress_rmse.notna().any())
    titles += [f"Force RMSE ({unit}/Å)", *["Stress RMSE (GPa)"] * stressed]
    titles += [f"Stable time at {curves.stability.temperature:g} K"] if curves.stability else []
    titles += ["Training (s)", "A prediction", "Peak memory (MB)", "Status"]
    more = muted(f"The first {MOST_ROWS:,} of " * (len(rows) > MOST_ROWS) + f"{len(rows):,} fits.")
    return table(titles, [cells(row) for row in rows.head(MOST_ROWS).itertuples()]) + more


def fit_name(row: Any) -> str:
    return f"{row.dataset}: {', '.join(series_words(row))}, {row.size:,} frames, repeat {row.repeat}"


def fit_view(curves: LearningCurves, index: int, unit: str) -> pn.viewable.Viewable:
    (row,) = curves.table.loc[[index]].itertuples()
    test, frames = curves.test_data(row.dataset), curves.errors(index)
    places, energies, forces = (frames[name].to_numpy() for name in ("frame", "energy_error", "force_rmse"))
    errors = FrameErrors(test, places, energies, forces, stresses=curves.stress_errors(index))
    remark = (
        f"Tested on {len(test):,} frames. A study keeps each frame's errors, and not the model or its forces."
    )
    top = error_tiles(row, unit, remark)
    if curves.stability and (words := _stability_words(row)):
        top += note(f"Stable time at {curves.stability.temperature:g} K: {words}")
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

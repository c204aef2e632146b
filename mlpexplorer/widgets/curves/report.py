"""A study as a saved page: every plot, the advice, the worst structures and the table."""

from html import escape
from typing import Any

import numpy as np

from mlpexplorer.curves.coverage import count_unfinished
from mlpexplorer.curves.export import as_script
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.diagnostics.dihedrals import rotatable_dihedrals
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.snippets import Code, call
from mlpexplorer.plots.advice import Advice
from mlpexplorer.plots.conformers import dihedral_chart
from mlpexplorer.plots.gallery import gallery
from mlpexplorer.plots.style import TRUE
from mlpexplorer.plots.units import CHEMICAL_ACCURACY, ENERGY_UNITS
from mlpexplorer.widgets.common.controls import player
from mlpexplorer.widgets.common.layout import alert, column, heading, html, muted, side_by_side, tiles
from mlpexplorer.widgets.common.python_code import folded_code
from mlpexplorer.widgets.common.saved_page import page_html
from mlpexplorer.widgets.curves.study_views import (
    CURVES_LEGEND,
    advice_html,
    fit_name,
    fits_table,
    stability_legend,
)
from mlpexplorer.widgets.training.chart_pane import ChartPane, captioned
from mlpexplorer.widgets.training.error_view import frame_name
from mlpexplorer.widgets.viewer.frame_view import FrameView

_WORST_FRAMES = 10  # in 3D for each data set; each is stored in the file
_MOST_DIHEDRALS = 3  # that fit in a row
_MOST_VIEWS = 8  # browsers allow only about 16 WebGL contexts

_SHOW_STATE = """
const { scene, frames, caption } = states[cb_obj.value - 1];
view.data.setv({ scene, frames });
text.text = caption;
"""


def study_report(curves: LearningCurves, unit: str) -> bytes:
    if (fits := curves.succeeded()).empty:
        raise InputError("This study has no finished fit, so it has nothing to show.")
    facts = {"Data sets": len(curves.datasets), "Methods": fits.method.nunique(), "Fits": len(curves.table)}
    top = tiles({name: str(count) for name, count in facts.items()}, *fits.hardware.dropna().unique())
    plots = [captioned(ChartPane(chart, "learning-curves", 320)) for _, chart in gallery(curves, unit)]
    unfinished = count_unfinished(curves)
    warnings = [f"The study is unfinished, with {unfinished:,} of its fits still to run."] * bool(unfinished)
    sections: list[Any] = [html(top + "".join(map(alert, warnings + curves.warnings)))]
    for place, dataset in enumerate(fits.dataset.unique()):
        sections.append(
            html(advice_html(Advice(curves, dataset, "energy", unit).frames, [CHEMICAL_ACCURACY]))
        )
        worst = [_worst_frames(curves, dataset, unit)] if place < _MOST_VIEWS else []
        sections.append(side_by_side(*worst, *_conformer_plots(curves, dataset, unit)))
    dynamics = muted(f"In the plots of stable time: {stability_legend(curves)}") * bool(curves.stability)
    sections.append(html(heading("Learning curves") + muted(CURVES_LEGEND) + dynamics))
    sections += [side_by_side(*plots[first : first + 2]) for first in range(0, len(plots), 2)]
    table = heading("Every fit") + fits_table(curves, curves.table, unit)
    return page_html("Learning curves", [*sections, html(table), html(folded_code(_python(curves, unit)))])


def _python(curves: LearningCurves, unit: str) -> str:
    """A report travels without its folder, so its script runs the study again."""
    lines = ["from mlpexplorer.plots.browsing import plotted_points"]
    lines += ["from mlpexplorer.plots.curves import error_against_size", ""]
    for dataset in curves.succeeded().dataset.unique():
        plot = call("error_against_size", Code("curves"), dataset=dataset, unit=unit)
        lines.append(f"print(plotted_points({plot}).to_string())")
    return "\n".join([as_script(curves), *lines])


def _worst_frames(curves: LearningCurves, dataset: str, unit: str) -> Any:
    (best,) = curves.succeeded(dataset=dataset).nsmallest(1, "energy_rmse").itertuples()
    test, errors = curves.test_data(dataset), curves.errors(best.Index)
    structure = FrameView(test.flat_forces)
    states: list[dict[str, Any]] = []
    # Last to first, which leaves the worst of all on show.
    for place in np.argsort(errors.energy_error.abs().to_numpy())[-_WORST_FRAMES:]:
        structure.show(test[place], {} if test.forces is None else {TRUE: test.forces[place]})
        error = f"{ENERGY_UNITS[unit] * errors.energy_error[place]:+.3g}".replace("-", "−")
        caption = f"{frame_name(test, errors.frame.to_numpy(), place)}: energy error {error} {unit}"
        states.insert(
            0, {"scene": structure.view.scene, "frames": structure.view.frames, "caption": escape(caption)}
        )
    slider, text = player("rank", interval=900, start=1, end=len(states), value=1), html(states[0]["caption"])
    slider.jscallback({"states": states, "view": structure.view, "text": text}, value=_SHOW_STATE)
    title = heading("The worst test frames of the best fit") + muted(fit_name(best))
    arrows = f"Arrows are true forces. {structure.legend(unit)}" * (test.forces is not None)
    return column(html(title), slider, text, structure.view, html(muted(arrows)))


def _conformer_plots(curves: LearningCurves, dataset: str, unit: str) -> list[Any]:
    try:
        found = [
            curves.conformers(each, dataset)
            for each in rotatable_dihedrals(curves.test_data(dataset))[:_MOST_DIHEDRALS]
        ]
    except InputError:  # a solid, or several molecules
        return []
    return [captioned(ChartPane(dihedral_chart(each, unit), "dihedral-histogram", 360)) for each in found]

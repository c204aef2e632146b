"""A fit's validation errors while it runs, and its test errors afterwards."""

import time
from collections.abc import Callable, Sequence
from html import escape
from typing import Any

import panel as pn

from mlpexplorer.calculators.named import CALCULATORS
from mlpexplorer.jobs.training import REFERENCE, FitRequest, TrainedModel
from mlpexplorer.plots.charts.chart import Chart
from mlpexplorer.plots.errors import steps_with, training_curve
from mlpexplorer.plots.units import call_time, duration, error_scale, error_unit
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.base import Step
from mlpexplorer.widgets.common.layout import (
    alert,
    column,
    heading,
    html,
    muted,
    placeholder,
    side_by_side,
    table,
)
from mlpexplorer.widgets.training.chart_pane import ChartPane, captioned
from mlpexplorer.widgets.training.error_view import ErrorView, FrameErrors, error_tiles, settings_used

_REDRAW_SECONDS = 1.0  # between redraws, each of which keeps the server from answering other pages


def reported_quantities(steps: Sequence[Step]) -> list[str]:
    """Those of "energy" and "force" for which a fit has reported a validation error."""
    return [name for name in ("energy", "force") if steps_with(_of_fit(steps), name)]


def _of_fit(steps: Sequence[Step]) -> list[Step]:
    return [step for step in steps if step.stage != REFERENCE]


def _trained_on(fit: FitRequest) -> str:
    return f"the {'energies and forces' if fit.forces else 'energies'} of {fit.size:,} frames of {fit.title}"


class TrainingCurves(pn.viewable.Viewer):
    """The list of `steps` grows for as long as the fit is `running`."""

    def __init__(self, fit: FitRequest, steps: list[Step], running: Callable[[], bool], unit: str) -> None:
        super().__init__()
        self._fit, self._steps, self._running, self._unit = fit, steps, running, unit
        self._drawn_steps, self._drawn_at = len(steps), time.monotonic()
        self._panes = {
            name: ChartPane(self._chart(name), "training-curve", 380) for name in reported_quantities(steps)
        }

    def follow(self) -> None:
        due = not self._running() or time.monotonic() > self._drawn_at + _REDRAW_SECONDS
        if due and len(self._steps) > self._drawn_steps:
            self._drawn_steps, self._drawn_at = len(self._steps), time.monotonic()
            for quantity, pane in self._panes.items():
                pane.object = self._chart(quantity)

    def __panel__(self) -> pn.viewable.Viewable:
        if self._panes:
            remark = (
                "The solid line is the lowest error so far. Validation frames are among the training ones."
            )
            title = html(muted(f"{self._fit.method} on {_trained_on(self._fit)}"))
            return column(title, side_by_side(*map(captioned, self._panes.values())), html(muted(remark)))
        if self._running():
            advice = "A curve appears with the first epoch or trial, if it has any."
            return placeholder("Preparing the fit…", advice)
        return placeholder(
            "This fit has no curve", "It ended before any epoch or trial, or had nothing to tune."
        )

    def _chart(self, quantity: str) -> Chart:
        level = None
        for step in steps_with([step for step in self._steps if step.stage == REFERENCE], quantity):
            title = CALCULATORS[str(self._fit.reference)].title
            level = f"{title} as it is, on the test frames", getattr(step, f"{quantity}_rmse")
        return training_curve(_of_fit(self._steps), quantity, self._unit, level)


def _baseline_words(trained: TrainedModel) -> list[str]:
    if not (name := trained.fit.settings.get("baseline")):
        return []
    title, share = CALCULATORS[name].title, trained.tuned["baseline_share"]
    return [
        f"It adds {share:.0%} of {title} to what it has learnt."
        if share
        else f"It keeps none of {title}, and never calls it."
    ]


def _beside_reference(trained: TrainedModel, accuracy: Accuracy | None, unit: str) -> str:
    """The model's errors and time beside those of its reference."""
    if not (fixed := trained.reference):
        return ""
    title = CALCULATORS[fixed["calculator"]].title
    if fixed["status"] != "ok":
        return alert(f"The reference {title} has no errors. {fixed['reason']}")
    own = vars(accuracy) | {"predict_seconds": trained.predict_seconds}
    quantities = [name for name in ("energy", "force", "stress") if own[f"{name}_rmse"] is not None]

    def cells(row: dict[str, Any]) -> list[str]:
        errors = [(row[f"{name}_rmse"], error_scale(name, unit)) for name in quantities]
        time = call_time(row["predict_seconds"] / len(trained.test))
        return [*("" if error is None else f"{scale * error:.3g}" for error, scale in errors), time]

    titles = ["", *(f"{name.title()} RMSE ({error_unit(name, unit)})" for name in quantities), "A prediction"]
    name = f"{title} as it is" + ", zero shifted" * fixed["shifted"]
    return table(titles, [["This model", *cells(own)], [name, *cells(fixed)]])


def _in_lammps(trained: TrainedModel) -> str:
    if not trained.lammps:
        return muted("LAMMPS runs a model of the method ace that has no baseline, and not this one.")
    how = "Press Export for LAMMPS, and use the file with units metal and newton on. "
    how += "List the elements in the order of your atom types."
    return f"{muted(how)}<pre>{escape(trained.lammps)}</pre>"


def trained_view(trained: TrainedModel, unit: str) -> pn.viewable.Viewable:
    """What was trained, and its errors on the test frames."""
    fit, test, prediction = trained.fit, trained.test, trained.prediction
    isolated = f", with {trained.isolated} isolated atoms," * bool(trained.isolated)
    summary = (
        f"{fit.method}, trained on {_trained_on(fit)}{isolated} in {duration(trained.seconds)}"
        f"{', finished early' * bool(trained.stopped_at)}, and tested on {len(test):,} others."
    )
    timing = (
        [f"A prediction took {call_time(seconds / len(test))} a frame."]
        if (seconds := trained.predict_seconds)
        else []
    )
    accuracy, remarks = Accuracy.of(prediction, test), " ".join([summary, *_baseline_words(trained), *timing])
    top = (trained.caveat and alert(trained.caveat)) + error_tiles(accuracy, unit, remarks)
    top += _beside_reference(trained, accuracy, unit)
    errors = FrameErrors.of(prediction, test, trained.frames)
    view = ErrorView(errors, unit)
    return column(
        html(top), view, settings_used(trained.tuned), html(heading("In LAMMPS") + _in_lammps(trained))
    )

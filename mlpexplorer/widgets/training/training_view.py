"""A fit's validation errors while it runs, and its test errors afterwards."""

import time
from dataclasses import asdict
from typing import Any

import panel as pn
import param

from mlpexplorer.jobs.job import Job
from mlpexplorer.jobs.training import Trained
from mlpexplorer.plots.errors import steps_with, training_curve
from mlpexplorer.plots.units import duration
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.widgets.common.layout import alert, column, html, muted, placeholder, side_by_side
from mlpexplorer.widgets.common.plot_panes import live_plot, plot_pane
from mlpexplorer.widgets.training.error_view import ErrorView, FrameErrors, error_tiles

_REDRAW_SECONDS = 1.0  # between redraws, each of which keeps the server from answering other pages


def reported_quantities(job: Job) -> list[str]:
    """Those of "energy" and "force" for which the fit has reported a validation error."""
    return [name for name in ("energy", "force") if steps_with(job.reports, name)]


class TrainingCurves(pn.viewable.Viewer):
    steps = param.Integer(0)

    def __init__(self, job: Job, unit: str, colour: str) -> None:
        super().__init__(steps=len(job.reports))
        self._job, self._unit, self._colour = job, unit, colour
        self._drawn = time.monotonic()

    def follow(self) -> None:
        if not self._job.active or time.monotonic() > self._drawn + _REDRAW_SECONDS:
            self.steps, self._drawn = len(self._job.reports), time.monotonic()

    def __panel__(self) -> pn.viewable.Viewable:
        if not (quantities := reported_quantities(self._job)):
            if self._job.active:
                return placeholder(
                    "Preparing the fit…", "A curve appears with the first epoch or trial, if it has any."
                )
            return placeholder(
                "This fit has no curve", "It ended before any epoch or trial, or had nothing to tune."
            )
        remark = "The line is the lowest error so far. Validation frames come out of the training frames."
        return column(side_by_side(*map(self._plot, quantities)), html(muted(remark)))

    def _plot(self, quantity: str) -> Any:
        def draw() -> Any:
            return training_curve(list(self._job.reports), quantity, self._unit, self._colour)

        return plot_pane(live_plot(self, draw, "steps"), "training-curve", 380)


def trained_view(trained: Trained, fit: Any, unit: str, colour: str) -> pn.viewable.Viewable:
    """What was trained, and its errors on the test frames."""
    if isinstance(trained.prediction, str):
        return html(alert(f"The model is trained, but the test frames cannot test it. {trained.prediction}"))
    labels = "energies and forces" if trained.method.forces else "energies"
    summary = (
        f"{trained.method.name}, trained on the {labels} of {fit.size:,} frames of {fit.title} in "
        f"{duration(trained.seconds)}{', finished early' * trained.finished_early}, and tested on "
        f"{len(trained.test):,} others."
    )
    settings = ", ".join(
        f"{name}={f'{value:.3g}' if isinstance(value, float) else value}"
        for name, value in asdict(trained.method).items()
    )
    top = (fit.caveat and alert(fit.caveat)) + error_tiles(
        Accuracy.of(trained.prediction, trained.test), unit, summary, settings
    )
    return column(
        html(top), ErrorView(FrameErrors.of(trained.prediction, trained.test, fit.tested), unit, colour)
    )

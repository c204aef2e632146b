"""A fit's validation errors while it runs, and its test errors afterwards."""

import time
from collections.abc import Callable, Sequence

import panel as pn

from mlpexplorer.jobs.training import FitRequest, TrainedModel
from mlpexplorer.plots.charts.chart import Chart
from mlpexplorer.plots.errors import steps_with, training_curve
from mlpexplorer.plots.units import duration
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.base import Step
from mlpexplorer.widgets.common.layout import alert, column, html, muted, placeholder, side_by_side
from mlpexplorer.widgets.training.chart_pane import ChartPane
from mlpexplorer.widgets.training.error_view import ErrorView, FrameErrors, error_tiles, settings_used

_REDRAW_SECONDS = 1.0  # between redraws, each of which keeps the server from answering other pages


def reported_quantities(steps: Sequence[Step]) -> list[str]:
    """Those of "energy" and "force" for which a fit has reported a validation error."""
    return [name for name in ("energy", "force") if steps_with(steps, name)]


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
            remark = "The line is the lowest error so far. Validation frames come out of the training frames."
            title = html(muted(f"{self._fit.method} on {_trained_on(self._fit)}"))
            return column(title, side_by_side(*map(column, self._panes.values())), html(muted(remark)))
        if self._running():
            advice = "A curve appears with the first epoch or trial, if it has any."
            return placeholder("Preparing the fit…", advice)
        return placeholder(
            "This fit has no curve", "It ended before any epoch or trial, or had nothing to tune."
        )

    def _chart(self, quantity: str) -> Chart:
        return training_curve(list(self._steps), quantity, self._unit)


def trained_view(trained: TrainedModel, unit: str) -> pn.viewable.Viewable:
    """What was trained, and its errors on the test frames."""
    fit, test, prediction = trained.fit, trained.test, trained.prediction
    isolated = f", with {trained.isolated} isolated atoms," * bool(trained.isolated)
    summary = (
        f"{fit.method}, trained on {_trained_on(fit)}{isolated} in {duration(trained.seconds)}"
        f"{', finished early' * bool(trained.stopped_at)}, and tested on {len(test):,} others."
    )
    top = (trained.caveat and alert(trained.caveat)) + error_tiles(
        Accuracy.of(prediction, test), unit, summary
    )
    errors = FrameErrors.of(prediction, test, trained.frames)
    view = ErrorView(errors, unit)
    return column(html(top), view, settings_used(trained.tuned))

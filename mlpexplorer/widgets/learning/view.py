"""A run's dynamics in 3D, beside the trace of its uncertainty and its learning curve."""

from html import escape
from typing import Any

import numpy as np
import panel as pn

from mlpexplorer.learning.result import LearningRun
from mlpexplorer.plots.charts.learning import Trace, learning_curve
from mlpexplorer.plots.learning import NOVELTY, Timeline
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import column, html, muted, side_by_side
from mlpexplorer.widgets.training.chart_pane import ChartPane, captioned
from mlpexplorer.widgets.viewer.frame_view import FrameView, wrapped
from mlpexplorer.widgets.viewer.structure_view import MOUSE_HINT

TRACE, TRACE_HEIGHT = "uncertainty-trace", 230
_TRACE_KEY = (
    "The least sure atom of each kept frame. Every second round is shaded. A call with no value on this "
    "axis, such as a distorted start, is a tick at the foot. Click a mark to see its frame."
)
_NOVELTY_KEY = (
    "This model gives no uncertainty of its forces. Novelty is the distance from its training data."
)


def draw_frame(structure: FrameView, timeline: Timeline, index: int, unit: str) -> str:
    """Shows a frame, and returns the HTML of its colours' scale, which holds for the frame's whole round."""
    frame, run = timeline.frames[index], timeline.run
    atoms, walk = timeline.atoms(frame), frame.walk
    if atoms.pbc.any():
        alike = (each for each in run.starts if np.array_equal(each.numbers, atoms.numbers))
        start = run.starts[walk.start] if walk else next(alike, atoms)
        if run.pressure is not None:  # the camera would jump back at every new cell
            atoms.set_cell(start.cell, scale_atoms=True)
        atoms = wrapped(atoms, start)
    if walk:
        top = max(each.uncertainties.max() for each in run.rounds[frame.round].walks)
        structure.show(atoms, {}, walk.uncertainties[frame.index], float(top))
    else:
        structure.show(atoms, {})
    if not structure.view.visible:
        return muted(structure.legend(unit))
    if not walk:
        return muted("No dynamics led here, so the colours are those of the elements.")
    if walk.calibrated:
        return structure.colour_legend(unit, "Force uncertainty")
    return structure.colour_legend(None, NOVELTY) + muted(_NOVELTY_KEY)


def arranged(player: Any, caption: Any, structure: FrameView, legend: Any, trace: Any, curve: Any) -> Any:
    """The one layout of the page and the report."""
    molecule = column(player, controls.Thumb(), caption, structure.view, legend, html(muted(MOUSE_HINT)))
    return column(side_by_side(molecule, curve), captioned(trace), html(muted(_TRACE_KEY)))


def curve_pane(run: LearningRun, target: float | None, unit: str) -> ChartPane:
    return ChartPane(learning_curve(run, target, unit), "active-curve", 340)


class LearningView(pn.viewable.Viewer):
    """It follows the latest true call until the user chooses another frame."""

    def __init__(self, run: LearningRun, target: float | None, unit: str) -> None:
        super().__init__()
        self._unit, self._target = unit, target
        self._structure, self._caption, self._legend = FrameView(None, 290), html("", min_height=38), html("")
        self._read(run)
        self._trace_pane = ChartPane(self._trace.chart(), TRACE, TRACE_HEIGHT, self._on_tap)
        self._curve_pane, self._curve = curve_pane(run, target, unit), column()
        self.player = controls.player("frame", end=self._end, value=self._latest)
        controls.on_change(self._show, self.player)
        self._show_curve()
        self._show()
        parts = self.player, self._caption, self._structure, self._legend, self._trace_pane, self._curve
        self._layout = arranged(*parts)

    def __panel__(self) -> pn.viewable.Viewable:
        return self._layout

    def follow(self, run: LearningRun) -> None:
        """Shows a later state of the same run."""
        if run is self._timeline.run:
            return
        following, had_curve = self.player.value == self._latest, bool(self._timeline.run.curve)
        self._read(run)
        with pn.io.hold():
            self._trace_pane.object = self._trace.chart()
            self._curve_pane.object = learning_curve(run, self._target, self._unit)
            if not had_curve:
                self._show_curve()
            self.player.param.update(end=self._end, value=self._latest if following else self.player.value)
            self._show()

    def _read(self, run: LearningRun) -> None:
        self._timeline = timeline = Timeline(run)
        self._trace = Trace(timeline, self._unit)
        self._latest = timeline.called[-1] if timeline.called else 0
        self._end = max(len(timeline.frames) - 1, 1)  # a player needs two places

    def _show_curve(self) -> None:
        waiting = html('<div class="empty">The learning curve begins with the first blind test.</div>')
        self._curve.objects = [captioned(self._curve_pane) if self._timeline.run.curve else waiting]

    def _on_tap(self, x: float, y: float) -> None:
        if (index := self._trace.call_near(x, y)) is not None:
            self.player.value = index

    def _show(self) -> None:
        index = min(self.player.value, len(self._timeline.frames) - 1)
        with pn.io.hold():
            self._legend.object = draw_frame(self._structure, self._timeline, index, self._unit)
            self._caption.object = escape(self._timeline.caption(index, self._unit))
            self._trace_pane.ring = index, self._trace.heights[index]

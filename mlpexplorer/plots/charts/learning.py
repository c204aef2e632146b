"""Charts of active learning: the uncertainty along its dynamics, and its learning curve."""

from dataclasses import replace

import numpy as np

from mlpexplorer.learning.result import LearningRun
from mlpexplorer.plots.charts.chart import Band, Chart, Layer, Line, Points, strokes
from mlpexplorer.plots.figure import Axis, SeriesStyle, joined, log_axis
from mlpexplorer.plots.learning import CALL_KINDS, NOVELTY, Timeline
from mlpexplorer.plots.style import CATEGORIES, GREY, INK, PREDICTED, TRUE
from mlpexplorer.plots.units import energy_scale

_MARKS = {
    "pick": SeriesStyle(TRUE),
    "test": SeriesStyle(CATEGORIES[2], "square"),
    "failure": SeriesStyle(INK, "inverted_triangle", filled=False),
}
_HOT = SeriesStyle(CATEGORIES[4])
_FOOT = 0.06  # of the trace's height: the strip with the calls that have no value on its axis
_MOST_TICKS = 10  # of the curve, each of which is two lines of text
_MARKER_SIZES = 6.0, 12.0  # of a score from one test frame, and from five or more


def _points(places: list[tuple[int, float]], style: SeriesStyle, label: str) -> Points:
    """It ends in a gap, so that no layer is empty and a live chart keeps its layers and its legend."""
    x, y = np.array([*places, (np.nan, np.nan)]).T
    return Points(x, y, style, label)


class Trace:
    """The uncertainty of each frame's least sure atom, with a mark for each true call.

    `heights` has each frame's place on the vertical axis. A frame without a value there lies at the foot.
    """

    def __init__(self, timeline: Timeline, unit: str) -> None:
        self._timeline = timeline
        self._values = values = timeline.largest * (energy_scale(unit) if timeline.calibrated else 1)
        y = log_axis(f"Uncertainty ({unit}/Å)" if timeline.calibrated else f"{NOVELTY} (no unit)", values)
        assert y.limits
        low, high = y.limits
        self._foot = low / (high / low) ** _FOOT, low
        ticks = y.ticks if (values > 0).any() else [(low, "")]
        margin = max(0.01 * len(values), 1)
        self._x = Axis("Frame", limits=(-margin, len(values) - 1 + margin))
        self._y = replace(y, limits=(self._foot[0], high), ticks=ticks)
        self.heights = np.where(values > 0, values, np.sqrt(np.prod(self._foot)))

    def chart(self) -> Chart:
        frames = self._timeline.frames
        layers: list[Layer] = [self._rounds(), self._walks(hot=False), self._walks(hot=True)]
        for kind, words in CALL_KINDS.items():
            called = [index for index, frame in enumerate(frames) if frame.call and frame.call.kind == kind]
            style = _MARKS.get(kind, SeriesStyle(GREY))
            at_foot = [(x, self._foot[0], x, self._foot[1]) for x in called if not self._values[x] > 0]
            layers.append(replace(strokes(at_foot, style.colour), width=3))
            if kind in _MARKS:
                places = [(x, self._values[x]) for x in called if self._values[x] > 0]
                layers.append(_points(places, style, words))
        return Chart(layers, self._x, self._y)

    def call_near(self, x: float, y: float) -> int | None:
        """The frame of the true call whose mark looks nearest to this place."""
        called = np.array(self._timeline.called, int)
        marks = Points(called, self.heights[called], SeriesStyle(INK), ids=called)
        return Chart([marks], self._x, self._y).nearest(x, y) if len(called) else None

    def _rounds(self) -> Band:
        """Every second round is shaded."""
        assert self._y.limits
        low, high = self._y.limits
        tops = np.repeat([high if frame.round % 2 else low for frame in self._timeline.frames], 2)
        edges = np.repeat(np.arange(len(self._values) + 1) - 0.5, 2)[1:-1]
        return Band(edges, np.full(len(tops), low), tops, GREY, 0.14)

    def _walks(self, hot: bool) -> Line:
        paths: dict[int, list[tuple[float, float]]] = {}
        for index, frame in enumerate(self._timeline.frames):
            if frame.walk and frame.walk.hot == hot and self._values[index] > 0:
                paths.setdefault(id(frame.walk), []).append((index, self._values[index]))
        style, label = (_HOT, "hotter dynamics") if hot else (SeriesStyle(PREDICTED), "dynamics")
        x, y = joined(paths.values()).T
        return Line(x, y, style, label, 1.1)


def learning_curve(run: LearningRun, target: float | None, unit: str) -> Chart:
    """The force error of each round's model on its test frames, whose number stands under the point."""
    scale, scores = energy_scale(unit), run.curve
    frames = np.array([each.frames for each in scores])
    errors = scale * np.array([each.force_rmse for each in scores])
    levels = [scale * target] if target else []
    x = log_axis("Training frames (and test frames)", frames)
    assert x.limits
    ticks, room = list[tuple[float, str]](), np.log(x.limits[1] / x.limits[0]) / (2 * _MOST_TICKS)
    for each in reversed(scores):  # the last one counts most
        if not ticks or np.log(ticks[-1][0] / each.frames) > room:
            ticks.append((each.frames, f"{each.frames}\n({each.tests})"))
    layers: list[Layer] = [
        Line(frames, errors, SeriesStyle(PREDICTED), width=1.1),
        Line(
            x.limits * len(levels), levels * 2, SeriesStyle(INK, dash="dashed"), "target" * len(levels), 1.2
        ),
    ]
    for doubtful, style, label in (
        (False, SeriesStyle(PREDICTED), "blind test"),
        (True, SeriesStyle(TRUE, "triangle", filled=False), "may be too low: the dynamics restarted"),
    ):
        own = [each for each in scores if bool(each.restarts) == doubtful]
        points = _points([(each.frames, scale * each.force_rmse) for each in own], style, label)
        sizes = np.interp([*(each.tests for each in own), 1], (1, 5), _MARKER_SIZES)
        layers.append(replace(points, size=sizes))
    y = log_axis(f"Force RMSE ({unit}/Å)", [*errors, *levels])
    return Chart(layers, replace(x, ticks=ticks[::-1] or x.ticks), y)

"""What a plot shows: its layers and its axes."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import holoviews as hv
import numpy as np

from mlpexplorer.plots import figure
from mlpexplorer.plots.figure import Axis, SeriesStyle

_ASPECT = 1.7  # a plot's usual width over its height, for judging which point looks nearest


@dataclass(frozen=True, eq=False)
class Line:
    x: Any
    y: Any
    style: SeriesStyle
    label: str = ""
    width: float = 1.6


@dataclass(frozen=True, eq=False)
class Points:
    x: Any
    y: Any
    style: SeriesStyle
    label: str = ""
    size: Any = 8.0
    ids: Any = None  # for each point, the number of the frame or the fit that a tap on it opens
    faint: bool = False  # for a cloud, whose density should show


@dataclass(frozen=True, eq=False)
class Band:
    x: Any
    low: Any
    high: Any
    colour: str
    alpha: float = 0.15
    label: str = ""


Layer = Line | Points | Band


def bars(edges: np.ndarray, counts: np.ndarray, colour: str, alpha: float, label: str = "") -> Band:
    heights = np.repeat(counts, 2)
    return Band(np.repeat(edges, 2)[1:-1], np.zeros(len(heights)), heights, colour, alpha, label)


def strokes(segments: Iterable[Sequence[float]], colour: str) -> Line:
    """Separate straight lines, each given as x0, y0, x1, y1."""
    x, y = figure.joined(np.reshape(segment, (2, 2)) for segment in segments).T
    return Line(x, y, SeriesStyle(colour), width=1.2)


@dataclass(frozen=True, eq=False)
class Chart:
    """Layers on two axes, both of which have limits."""

    layers: Sequence[Layer]
    x: Axis
    y: Axis
    title: str = ""
    slant: int = 0  # degrees, of the labels along x

    def nearest(self, x: float, y: float) -> int | None:
        """The id of the point that looks nearest to this place, or None if no point has one."""
        clouds = [each for each in self.layers if isinstance(each, Points) and each.ids is not None]
        if not clouds:
            return None
        xs, ys, ids = (np.concatenate([getattr(each, name) for each in clouds]) for name in ("x", "y", "ids"))
        apart = np.hypot(_ASPECT * _share(self.x, xs, x), _share(self.y, ys, y))
        return int(ids[np.nanargmin(apart)])

    def overlay(self) -> hv.Overlay:
        """The chart as a HoloViews object, for a notebook or a file."""
        plot = figure.figure([_element(layer) for layer in self.layers], self.x, self.y, self.title)
        return plot.opts(xrotation=self.slant, backend="bokeh").opts(
            xrotation=self.slant, backend="matplotlib"
        )


def _share(axis: Axis, values: np.ndarray, origin: float) -> np.ndarray:
    """How far the values are from the origin, in lengths of the axis."""
    place: Any = np.log if axis.log else np.asarray
    return (place(values) - place(origin)) / np.ptp(place(axis.limits))


def _element(layer: Layer) -> hv.Element:
    if isinstance(layer, Line):
        return figure.line(layer.x, layer.y, layer.style, layer.label, layer.width)
    if isinstance(layer, Points):
        return figure.points(layer.x, layer.y, layer.style, layer.label, layer.size)
    return figure.band(layer.x, layer.low, layer.high, layer.colour, layer.alpha, layer.label)

"""An empty figure, and what it is to show at each iteration and image of a search."""

from typing import Any, NamedTuple

import numpy as np
from bokeh.models import BasicTicker, ColumnDataSource, LinearColorMapper, Range1d
from bokeh.models.annotations.legends import Legend
from bokeh.plotting import figure
from bokeh.transform import transform

from mlpexplorer.plots.style import INK, PREDICTED, TRUE

Changes = dict[str, dict[str, Any]]  # new properties for the parts of a figure, by the parts' names

TRUE_MARK: dict[str, Any] = {"marker": "diamond", "size": 14, "fill_color": TRUE, "line_color": "white"}
PREDICTED_MARK: dict[str, Any] = {
    "size": 7,
    "fill_color": "white",
    "line_color": PREDICTED,
    "line_width": 1.5,
}
RING: dict[str, Any] = {"size": 20, "fill_color": None, "line_color": INK, "line_width": 2}
_DIGITS = 5  # far finer than a pixel, and half as much to send
_AXIS_ROOM = 62  # pixels, so that the frame stays put when the tick labels change


class Page(NamedTuple):
    """The changes for one iteration, and then those for each of its images."""

    changes: Changes
    images: list[Changes] | None = None


class Story(NamedTuple):
    """The changes that hold throughout, and a page for each iteration. A missing page changes nothing."""

    opening: Changes
    pages: list[Page | None]


def empty_figure(height: int, log: bool = False) -> figure:
    """Its ranges are named "x" and "y", and its axes "x axis" and "y axis"."""
    plot = figure(
        x_range=Range1d(name="x"),
        y_range=Range1d(start=1, end=10, name="y"),
        y_axis_type="log" if log else "linear",
        height=height,
        sizing_mode="stretch_width",
        min_border_left=_AXIS_ROOM,
        toolbar_location=None,
        tools=[],
    )
    plot.xaxis.name, plot.yaxis.name = "x axis", "y axis"
    plot.axis.axis_label_text_font_style, plot.axis.axis_label_text_font_size = "normal", "10pt"
    plot.grid.grid_line_color = "#eef0f3"
    return plot


def whole_numbers() -> BasicTicker:
    return BasicTicker(min_interval=1, num_minor_ticks=0)


def layer(name: str, *more: str) -> dict[str, Any]:
    """The `source` argument of a glyph. It has the columns x, y and any `more`."""
    return {"source": ColumnDataSource({column: [] for column in ("x", "y", *more)}, name=name)}


def so_far(colour: str) -> Any:
    """A colour for the rows of a layer whose "iteration" is before the one shown. See `before`."""
    return transform(
        "iteration", LinearColorMapper(palette=[colour], low=-2, high=-1, high_color="#0000", name="past")
    )


def before(iteration: int) -> Changes:
    return {"past": {"high": iteration - 0.5}}


def add_legend(plot: figure, entries: dict[str, Any]) -> None:
    options: dict[str, Any] = {"orientation": "horizontal", "location": "left", "label_text_font_size": "9pt"}
    options |= {"border_line_color": None, "margin": 0, "padding": 2, "spacing": 8}
    options["items"] = [(label, [renderer]) for label, renderer in entries.items()]
    plot.add_layout(Legend(**options), "above")


def columns(x: Any, y: Any, **more: Any) -> dict[str, Any]:
    """The change that fills a layer."""
    return {"data": {name: _plain(values) for name, values in ({"x": x, "y": y} | more).items()}}


def _plain(values: Any) -> Any:
    if isinstance(values, list):  # of lines, which differ in length
        return list(map(_plain, values))
    return np.where(np.isfinite(values), np.round(values, _DIGITS).astype(object), "NaN").tolist()  # as JSON


def ranges(x: tuple[float, float], y: tuple[float, float]) -> Changes:
    return {name: {"start": float(low), "end": float(high)} for name, (low, high) in (("x", x), ("y", y))}


def labels(x: str, y: str) -> Changes:
    return {"x axis": {"axis_label": x}, "y axis": {"axis_label": y}}


def cursors(x: np.ndarray, y: np.ndarray) -> list[Changes]:
    """For each image, its place in the layer "cursor". A tap goes to the image whose place is nearest."""
    places = zip(_plain(x), _plain(y), strict=True)
    return [{"cursor": {"data": {"x": [a], "y": [b]}}} for a, b in places]

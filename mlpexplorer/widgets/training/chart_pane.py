"""A chart on a page. It has one Bokeh glyph for each kind of layer, however many series it shows."""

import math
from collections.abc import Callable, Mapping, Sequence
from html import escape
from typing import Any, ClassVar

import numpy as np
import panel as pn
import param
from bokeh import models
from bokeh.core.properties import field, value

from mlpexplorer.plots.charts.chart import Band, Chart, Layer, Line, Points
from mlpexplorer.plots.figure import Axis
from mlpexplorer.plots.style import INK
from mlpexplorer.widgets.common.layout import STYLE, column, html
from mlpexplorer.widgets.common.theme import PLOT_STYLE

_Columns = dict[str, Any]  # by a glyph's property
_GRID, _FAINT = "#eef0f3", 0.55
_LEGEND_STYLE = """
.legend { display: flex; flex-wrap: wrap; justify-content: center; gap: 0 14px; font-size: 12px; }
.legend span { overflow-wrap: anywhere; }
.legend svg { margin-right: 4px; vertical-align: middle; }
.title { font-weight: 600; overflow-wrap: anywhere; }
"""
_DASHES = {"solid": (), "dashed": (6, 4), "dotted": (2, 4), "dashdot": (6, 4, 2, 4)}  # pixels on and off
_MARKERS = {  # Bokeh's, as SVG paths
    "circle": "M-4 0a4 4 0 1 0 8 0a4 4 0 1 0-8 0",
    "square": "M-4-4h8v8h-8z",
    "triangle": "M-4.5 3h9L0-5z",
    "inverted_triangle": "M-4.5-3h9L0 5z",
    "diamond": "M0-5 3.5 0 0 5-3.5 0z",
}


def _band_columns(band: Band) -> _Columns:
    x, low, high = (np.asarray(each, float) for each in (band.x, band.low, band.high))
    outline = {"xs": [np.r_[x, x[::-1]]], "ys": [np.r_[low, high[::-1]]]}
    return outline | {"fill_color": [band.colour], "fill_alpha": [band.alpha], "line_alpha": [0]}


def _line_columns(line: Line) -> _Columns:
    look = {
        "line_color": [line.style.colour],
        "line_dash": [_DASHES[line.style.dash]],
        "line_width": [line.width],
    }
    return {"xs": [np.asarray(line.x, float)], "ys": [np.asarray(line.y, float)]} | look


def _point_columns(points: Points) -> _Columns:
    style, count = points.style, len(points.x)
    look = {
        "marker": style.marker,
        "fill_color": style.colour if style.filled else "white",
        "fill_alpha": _FAINT if points.faint else 1,
        "line_color": style.colour,
        "line_width": 0 if points.faint else 1.5,
        "label": points.label,
    }
    places = {"x": points.x, "y": points.y, "size": np.broadcast_to(points.size, count)}
    return places | {name: [each] * count for name, each in look.items()}


_GLYPHS: dict[type, tuple[type, Callable[[Any], _Columns]]] = {  # from the back to the front
    Band: (models.Patches, _band_columns),
    Line: (models.MultiLine, _line_columns),
    Points: (models.Scatter, _point_columns),
}


def _fill(renderer: Any, parts: Sequence[_Columns]) -> None:
    """Joins the layers' columns. One that has the same value throughout is sent only once."""
    data, properties = {}, dict[str, Any]()
    for name in parts[0]:
        cells = [cell for part in parts for cell in part[name]]
        if name in ("x", "y", "xs", "ys") or len(set(cells)) > 1:
            data[name], properties[name] = (
                np.array(cells, float) if name in ("x", "y") else cells,
                field(name),
            )
        else:
            properties[name] = value(cells[0])
    properties.pop("label", None)  # only the tooltip reads it
    renderer.data_source.data = data
    renderer.glyph.update(**properties)


def _hover(chart: Chart, renderer: Any) -> models.HoverTool:
    tips = [("", "@label")] * ("label" in renderer.data_source.data)
    tips += [(chart.x.label.partition("\n")[0], "@x")] * chart.x.log + [(chart.y.label, "@y")]
    return models.HoverTool(renderers=[renderer], tooltips=tips)


def _add_axes(plot: Any, chart: Chart) -> None:
    places: Any = (0, "x", chart.x, "below"), (1, "y", chart.y, "left")
    for dimension, name, axis, side in places:
        scale = models.LogScale() if axis.log else models.LinearScale()
        plot.update(**{f"{name}_scale": scale, f"{name}_range": models.Range1d()})
        ticker: Any = models.FixedTicker() if axis.ticks else models.BasicTicker(num_minor_ticks=0)
        drawn = models.LinearAxis(ticker=ticker, axis_label_text_font_style="normal")
        drawn.formatter = models.BasicTickFormatter(power_limit_low=-6, power_limit_high=7)  # not 2.000e-3
        plot.add_layout(drawn, side)
        plot.add_layout(models.Grid(axis=drawn, dimension=dimension, grid_line_color=_GRID))
    if chart.slant:
        plot.below[0].major_label_orientation = math.radians(chart.slant)


def _set_axis(drawn: Any, limits: Any, axis: Axis) -> None:
    assert axis.limits
    limits.update(start=float(axis.limits[0]), end=float(axis.limits[1]))
    drawn.axis_label = axis.label
    if axis.ticks:
        drawn.ticker.ticks = [float(place) for place, _ in axis.ticks]
        drawn.major_label_overrides = {float(place): text for place, text in axis.ticks}


class ChartPane(pn.pane.base.Pane):
    """Each rendering is made from the present `object`, so none is stale.

    A new `object` must have the same kinds of axes and layers. `on_tap` gets the x and y of a tap.
    """

    ring = param.Parameter(doc="The x and y of a ring around the chosen point, or None.")

    priority = None
    _updates = True
    _rerender_params: ClassVar[list[str]] = ["object", "ring"]
    _rename: ClassVar[Mapping[str, str | None]] = {"object": None, "ring": None}

    def __init__(
        self, chart: Chart, name: str, height: int, on_tap: Callable[[float, float], Any] | None = None
    ) -> None:
        look = {"css_classes": [name], "margin": (2, 10, 2, 4)}
        super().__init__(chart, height=height, sizing_mode="stretch_width", **look)
        self._on_tap = on_tap
        self._drawn: dict[str, Chart] = {}  # by rendering

    @classmethod
    def applies(cls, object: Any) -> bool:
        return isinstance(object, Chart)

    def _get_model(self, doc: Any, root: Any = None, parent: Any = None, comm: Any = None) -> Any:
        chart: Chart = self.object
        plot: Any = models.Plot(**self._get_properties(doc), title=None, toolbar_location=None)
        plot.update(stylesheets=[PLOT_STYLE], min_border_right=12)
        _add_axes(plot, chart)
        for kind, (glyph, _) in _GLYPHS.items():
            if any(type(layer) is kind for layer in chart.layers):
                plot.add_glyph(glyph(), name=kind.__name__)
        if self._on_tap:
            ring = models.Scatter(x="x", y="y", size=13, fill_color=None, line_color=INK, line_width=2)
            # On a canvas of its own, it moves without the points being painted again.
            plot.add_glyph(models.ColumnDataSource({"x": [], "y": []}), ring, name="ring", level="overlay")
            # The second of two quick taps is only a double one.
            self._register_events("tap", "doubletap", model=plot, doc=doc, comm=comm)
        ref = (root or plot).ref["id"]
        self._models[ref] = plot, parent
        self._drawn.pop(ref, None)
        self._update(ref, plot)
        if any(isinstance(layer, Points) and not layer.faint for layer in chart.layers):
            plot.add_tools(_hover(chart, next(each for each in plot.renderers if each.name == "Points")))
        return plot

    def _update(self, ref: str, model: Any) -> None:
        chart, renderers = self.object, {each.name: each for each in model.renderers}
        if self._drawn.get(ref) is not chart:
            self._drawn[ref] = chart
            _set_axis(model.below[0], model.x_range, chart.x)
            _set_axis(model.left[0], model.y_range, chart.y)
            for kind, (_, columns) in _GLYPHS.items():
                if parts := [columns(layer) for layer in chart.layers if type(layer) is kind]:
                    _fill(renderers[kind.__name__], parts)
        if self.ring is not None:
            renderers["ring"].data_source.data = {"x": [float(self.ring[0])], "y": [float(self.ring[1])]}

    def _process_event(self, event: Any) -> None:
        if self._on_tap and event.x is not None and event.y is not None:
            self._on_tap(event.x, event.y)


def _swatch(layer: Layer) -> str:
    if isinstance(layer, Band):
        return f'<path d="M-8-5h16v10h-16z" fill="{layer.colour}" opacity="{layer.alpha}"/>'
    style = layer.style
    if isinstance(layer, Line):
        dashes = f'stroke-dasharray="{" ".join(map(str, _DASHES[style.dash]))}"'
        return f'<path d="M-13 0h26" stroke="{style.colour}" stroke-width="{layer.width}" {dashes}/>'
    fill = style.colour if style.filled else "white"
    return f'<path d="{_MARKERS[style.marker]}" stroke="{style.colour}" stroke-width="1.5" fill="{fill}"/>'


def _legend_html(chart: Chart) -> str:
    swatches: dict[str, str] = {}
    for layer in chart.layers:
        if layer.label:
            swatches[layer.label] = swatches.get(layer.label, "") + _swatch(layer)
    frame = '<svg class="as-plotted" width="26" height="14" viewBox="-13 -7 26 14">'
    entries = "".join(
        f"<span>{frame}{marks}</svg>{escape(label)}</span>" for label, marks in swatches.items()
    )
    return entries and f'<div class="legend">{entries}</div>'


def captioned(pane: ChartPane) -> pn.Column:
    """The pane between its chart's title and legend. As text, these wrap in a narrow window."""
    chart: Chart = pane.object
    legend = _legend_html(chart)
    title = chart.title and f'<div class="{"title" if legend else "muted"}">{escape(chart.title)}</div>'
    above, below = (
        [html(text, stylesheets=[STYLE, _LEGEND_STYLE])] if text else [] for text in (title, legend)
    )
    return column(*above, pane, *below)

"""Layers and axes that style alike in Bokeh, for the screen, and in Matplotlib, for files."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import holoviews as hv
import holoviews.plotting.mpl
import numpy as np
from matplotlib.collections import PathCollection
from matplotlib.ticker import LogLocator, NullFormatter

from mlpexplorer.plots.style import NO_TOOLS, PLOT_OPTIONS

_MARKERS = {"circle": "o", "square": "s", "triangle": "^", "diamond": "D", "inverted_triangle": "v"}
_GRID = "#e5e7eb"
# An axis that spans more decades than the first number has these ticks in each. More would overlap.
_TICKS_IN_A_DECADE = (3.5, (1,)), (2.2, (1, 3)), (0.8, (1, 2, 5))


@dataclass(frozen=True)
class SeriesStyle:
    """The colour, marker and line of one series of points."""

    colour: str
    marker: str = "circle"
    filled: bool = True
    dash: str = "solid"


@dataclass(frozen=True)
class Axis:
    """An axis's label and scale. Without `ticks` or `limits`, the plotting library chooses them."""

    label: str
    log: bool = False
    ticks: Sequence[tuple[float, str]] = ()
    limits: tuple[float, float] | None = None


def _for_both_backends(element: Any, bokeh: dict[str, Any], matplotlib: dict[str, Any], legend: bool) -> Any:
    element = element.opts(**bokeh, **NO_TOOLS, show_legend=legend, backend="bokeh")
    return element.opts(**matplotlib, show_legend=legend, backend="matplotlib")


def line(x: Any, y: Any, style: SeriesStyle, label: str = "", width: float = 1.6) -> Any:
    return _for_both_backends(
        hv.Curve((x, y), label=label),
        {"color": style.colour, "line_dash": style.dash, "line_width": width},
        {"color": style.colour, "linestyle": style.dash, "linewidth": 0.8 * width},
        bool(label),
    )


def points(x: Any, y: Any, style: SeriesStyle, label: str = "", size: Any = 8.0) -> Any:
    fill = style.colour if style.filled else "white"
    sizes = np.broadcast_to(size, len(x)).astype(float)
    return _for_both_backends(
        hv.Scatter((x, y, sizes), "x", ["y", "size"], label=label),
        {"marker": style.marker, "size": "size", "fill_color": fill, "line_color": style.colour}
        | {"line_width": 1.5, "tools": ["hover"], "hover_tooltips": [("x", "@x"), ("y", "@y")]},
        {"marker": _MARKERS[style.marker], "s": 0.6 * hv.dim("size") ** 2, "color": fill}
        | {"edgecolors": style.colour, "linewidth": 1.2},
        bool(label),
    )


def band(x: Any, low: Any, high: Any, colour: str, alpha: float = 0.15, label: str = "") -> Any:
    return _for_both_backends(
        hv.Area((x, low, high), "x", ["y", "high"], label=label),
        {"fill_color": colour, "fill_alpha": alpha, "line_alpha": 0},
        {"color": colour, "facecolor": colour, "alpha": alpha, "linewidth": 0},
        bool(label),
    )


def joined(paths: Iterable[Any]) -> np.ndarray:
    """Joins lines of shape (points, 2) into one with gaps, as HoloViews is slow for each separate path."""
    return np.vstack([np.empty((0, 2)), *(part for path in paths for part in (path, [np.nan] * 2))])


def log_axis(label: str, values: Any, marks: Iterable[int] = ()) -> Axis:
    """A logarithmic axis around the positive values. Its ticks are the `marks`, or else round numbers."""
    values = np.asarray(values, float)
    values = values[values > 0] if (values > 0).any() else np.ones(1)
    margin = max((values.max() / values.min()) ** 0.05, 1.12)
    low, high = values.min() / margin, values.max() * margin
    decades = np.log10(high / low)
    steps = next((steps for least, steps in _TICKS_IN_A_DECADE if decades > least), range(1, 10))
    ticks = list(marks) or LogLocator(subs=list(steps), numticks=12).tick_values(low, high)
    shown = [float(f"{tick:.6g}") for tick in ticks if low <= tick <= high] or [float(f"{values.mean():.2g}")]
    return Axis(label, True, [(tick, f"{tick:,g}") for tick in shown], (low, high))


def figure(layers: Sequence[Any], x: Axis, y: Axis, title: str = "") -> hv.Overlay:
    """Overlays the layers on these axes, with a legend to their right."""
    # HoloViews takes a title as a template.
    shared: dict[str, Any] = {"title": title.replace("{", "{{").replace("}", "}}"), "show_grid": True}
    for name, axis in (("x", x), ("y", y)):
        shared |= {f"{name}label": axis.label, f"log{name}": axis.log}
        shared |= {f"{name}ticks": list(axis.ticks)} if axis.ticks else {}
        shared |= {f"{name}lim": axis.limits} if axis.limits else {}
    legend = {
        "legend_position": "right",
        "legend_opts": {"border_line_color": None, "spacing": 0, "location": "top"},
    }
    plot = hv.Overlay(list(layers)).opts(
        **PLOT_OPTIONS | shared | legend, height=360, min_width=520, backend="bokeh"
    )

    return plot.opts(
        **shared,
        fig_inches=5.6,
        fontsize={"title": 11, "labels": 10, "ticks": 9},
        hooks=[_finish_matplotlib],
        backend="matplotlib",
    )


def legend_below(plot: hv.Overlay) -> hv.Overlay:
    return plot.opts(legend_position="bottom", legend_cols=1)


def _finish_matplotlib(plot: Any, element: Any) -> None:
    axes = plot.handles["axis"]
    axes.grid(color=_GRID, linewidth=0.6)

    axes.set_aspect("auto")
    axes.set_box_aspect(0.72)
    # HoloViews shows the first layer of each label, and a curve's marker tells its family.
    entries = defaultdict(list)
    for layer in plot.subplots.values():
        if layer.show_legend and "artist" in layer.handles:
            entries[layer.hmap.last.label].append(layer.handles["artist"])
    if entries:
        beside = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "frameon": False, "borderaxespad": 0}
        legend = axes.legend(
            [*map(tuple, entries.values())], [*entries], fontsize=9, handlelength=3, **beside
        )
        for marker in legend.findobj(PathCollection):
            marker.set_sizes([38])
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_minor_formatter(NullFormatter())
        axis.set_zorder(-1)

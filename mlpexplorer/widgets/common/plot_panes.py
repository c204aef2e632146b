"""Plots on a page, which redraw when a parameter changes and respond to taps."""

import weakref
from collections.abc import Callable
from typing import Any

import holoviews as hv
import panel as pn
import param
from holoviews.core.spaces import get_nested_dmaps

from mlpexplorer.widgets.common.theme import PLOT_STYLE

_LEAST_WIDTH = 200  # pixels; HoloViews' own would not fit in a notebook on a phone


def live_plot(owner: param.Parameterized, draw: Callable[[], Any], *names: str) -> hv.DynamicMap:
    """A plot that calls `draw` again whenever one of the owner's named parameters changes."""
    changed = hv.streams.Counter()
    owner.param.watch(lambda *_: changed.event(), list(names), precedence=1)
    return hv.DynamicMap(lambda counter: draw(), streams=[changed], cache_size=1)


class _PlotPane(pn.pane.HoloViews):
    def _render(self, *arguments: Any) -> Any:
        # A live plot that comes back to the page would open on the frame that HoloViews has cached.
        for live in get_nested_dmaps(self.object):
            live.reset()
        return super()._render(*arguments)


def plot_pane(plot: Any, name: str, height: int) -> pn.pane.HoloViews:
    # The pane's own height is lost at the first update.
    plot = plot.opts(height=height, min_height=height, min_width=_LEAST_WIDTH)
    return _PlotPane(
        plot, sizing_mode="stretch_width", linked_axes=False, css_classes=[name], stylesheets=[PLOT_STYLE]
    )


def tap_plot(plot: Any, on_tap: Callable[[float, float], None], name: str, height: int) -> pn.pane.HoloViews:
    """Calls `on_tap(x, y)` with the place of each tap, in the plot's units."""

    def tapped(event: Any) -> None:
        on_tap(event.x, event.y)

    # HoloViews keeps a plot's hooks for as long as the plot lives, so a hook must not keep the plot alive.
    handler = weakref.ref(tapped)

    def listen(drawn: Any, _: Any) -> None:  # a Tap stream does not find its source in a styled overlay
        if not drawn.state.subscribed_events:
            for event in ("tap", "doubletap"):  # the second of two quick taps is only a double one
                drawn.state.on_event(event, handler())

    pane = plot_pane(plot.opts(hooks=[listen]), name, height)
    pane._tapped = tapped  # type: ignore[attr-defined]
    return pane

"""The small pieces that the components are laid out from, in one style."""

from collections.abc import Callable
from html import escape
from typing import Any

import holoviews as hv
import panel as pn
import param

STYLE = """
.muted { color: #5b6470; font-size: 12px; }
.tiles { display: flex; flex-wrap: wrap; gap: 6px 28px; align-items: end; }
.tiles b { display: block; font-size: 20px; font-variant-numeric: tabular-nums; }
.alert {
  margin-top: 6px; padding: 6px 10px; border-left: 3px solid #d97706; background: #fffbeb; color: #422006;
  overflow-wrap: anywhere;
}
"""

# Panel stacks a player's title, slider and buttons, and styles them inline.
_PLAYER_STYLE = """
:host > div { flex-direction: row !important; align-items: center; gap: 8px; }
.pn-player-title { flex: 0 0 4.6em; white-space: nowrap; padding: 0 !important; }
input[type=range] { accent-color: #2563a8; min-width: 40px; }
:host > div > div:last-child { width: auto !important; padding: 0 !important; }
button {
  flex: none !important; width: 28px; height: 24px; padding: 0; margin: 1px !important; cursor: pointer;
  border: 1px solid #cfd4da !important; border-radius: 4px; background: #f6f7f9; color: #111827;
}
"""


def html(content: Any, **params: Any) -> pn.pane.HTML:
    defaults = {"stylesheets": [STYLE], "sizing_mode": "stretch_width", "margin": (2, 10)}
    return pn.pane.HTML(content, disable_math=True, **defaults | params)


def alert(text: object) -> str:
    return f'<div class="alert" role="alert">{escape(str(text))}</div>'


def tiles(values: dict[str, str], *remarks: str) -> str:
    """Large labelled numbers, then some lines of small print."""
    cells = [
        f'<span class="muted">{escape(name)}</span><b>{escape(text)}</b>' for name, text in values.items()
    ]
    cells.append(f'<span class="muted">{"<br>".join(map(escape, remarks))}</span>')
    return f'<div class="tiles">{"".join(f"<div>{cell}</div>" for cell in cells)}</div>'


def live_html(owner: param.Parameterized, text: Callable[[], str], *names: str) -> pn.pane.HTML:
    """Written again whenever one of the owner's named parameters changes."""
    pane = html(text())
    owner.param.watch(lambda *_: setattr(pane, "object", text()), list(names), precedence=1)
    return pane


def live_plot(owner: param.Parameterized, draw: Callable[[], Any], *names: str) -> hv.DynamicMap:
    """Drawn again whenever one of the owner's named parameters changes."""
    changed = hv.streams.Counter()
    owner.param.watch(lambda *_: changed.event(), list(names), precedence=1)
    return hv.DynamicMap(lambda counter: draw(), streams=[changed], cache_size=1)


def tap_plot(plot: Any, on_tap: Callable[[float, float], None], name: str, height: int) -> pn.pane.HoloViews:
    """Calls `on_tap(x, y)` with the place of each tap, in the plot's units."""

    def tapped(event: Any) -> None:
        on_tap(event.x, event.y)

    def listen(drawn: Any, _: Any) -> None:  # a Tap stream does not find its source in a styled overlay
        if not drawn.state.subscribed_events:
            drawn.state.on_event("tap", tapped)

    plot = plot.opts(height=height, hooks=[listen])  # the pane's own height is lost at the first update
    return pn.pane.HoloViews(plot, sizing_mode="stretch_width", linked_axes=False, css_classes=[name])


def player(name: str, interval: int, **params: Any) -> pn.widgets.Player:
    """A slider with step and play buttons, on one line."""
    return pn.widgets.Player(
        label=name.title(),
        interval=interval,
        loop_policy="loop",
        show_value=False,  # it would go stale when Python moves the player
        show_loop_controls=False,
        visible_buttons=["previous", "pause", "play", "next"],
        css_classes=[f"{name}-player"],
        sizing_mode="stretch_width",
        stylesheets=[_PLAYER_STYLE],
        width=None,
        height=28,
        margin=(2, 10),
        **params,
    )


def side_by_side(*items: Any) -> pn.FlexBox:
    """Equal columns, which stack in a narrow window."""
    for item in items:
        item.param.update(sizing_mode="stretch_width", styles={"flex": "1 1 340px", "min-width": "0"})
    return pn.FlexBox(*items, sizing_mode="stretch_width")

"""Panel's player, made compact."""

from typing import Any

import panel as pn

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
# Panel reads a player's `end` only when it first draws it.
_PLAYER_END = """
for (const view of cb_context.index.find(cb_obj)) {
  Object.assign(view.sliderEl ?? {}, { max: cb_obj.end, value: cb_obj.value });
}
"""


def player(name: str, interval: int, **params: Any) -> pn.widgets.Player:
    """A slider with step and play buttons, on one line."""
    made = pn.widgets.Player(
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
    made.jscallback(end=_PLAYER_END)
    return made

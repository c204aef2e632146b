"""Buttons and form fields, in one style."""

import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import panel as pn
import param
from bokeh.models.widgets.groups import CheckboxGroup
from panel.custom import JSComponent

from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.widgets.common.layout import column, row
from mlpexplorer.widgets.common.number_field import NumberField

_FIELD = """
:host { max-width: calc(100% - 20px); }
label { background: none !important; color: var(--mx-ink); font-size: 12px; }
.bk-input, select:not([multiple]).bk-input {
  min-height: 28px; height: 28px; padding-left: 8px; font-size: 13px; text-overflow: ellipsis;
  border-color: var(--mx-border); background-color: var(--mx-paper); color: var(--mx-ink);
}
select:not([multiple]).bk-input {
  padding-right: 22px; background-position: right 12px center, right 8px center; background-size: 4px 4px;
  background-image: linear-gradient(45deg, #0000 50%, currentColor 50%),
    linear-gradient(135deg, currentColor 50%, #0000 50%);
}
.bk-input:disabled { opacity: 0.55; }
.bk-input:focus { border-color: var(--mx-accent); box-shadow: 0 0 0 2px var(--mx-pressed); }
input[type=checkbox] { accent-color: var(--mx-accent); }
.bk-input-group.bk-inline { flex-wrap: wrap; gap: 2px 10px; }
.bk-input-group.bk-inline > label { min-width: 72px; margin: 0 !important; }
"""
# Panel's own rules are very specific, hence each !important.
_BUTTON = """
.bk-btn {
  min-height: 28px; padding: 3px 12px !important; font-size: 13px; border-radius: 4px;
  line-height: 20px; box-shadow: none !important; border: 1px solid var(--mx-border) !important;
  background: var(--mx-paper) !important; color: var(--mx-ink) !important;
}
.bk-btn a { padding: 0 !important; color: inherit !important; text-decoration: none; }
.bk-btn:hover:enabled { background: var(--mx-tint) !important; }
.bk-btn:focus { outline: none; }
.bk-btn:focus-visible { outline: 2px solid var(--mx-accent) !important; outline-offset: 1px; }
.bk-btn:disabled { opacity: 0.45; }
.bk-btn.bk-active:enabled { background: var(--mx-pressed) !important; }
.bk-btn.bk-btn-primary {
  background: var(--mx-accent) !important; border-color: var(--mx-accent) !important;
  color: var(--mx-paper) !important;
}
.bk-btn.bk-btn-primary:hover:enabled { background: var(--mx-accent) !important; filter: brightness(0.88); }
.bk-btn.bk-btn-danger { border-color: var(--mx-failure) !important; color: var(--mx-failure) !important; }
"""
_TABS = """
.bk-btn-group { flex-wrap: wrap !important; }
.bk-btn-group > .bk-btn.bk-btn-default {
  flex: none; padding: 8px 14px; font-size: 14px; border-radius: 0 !important; box-shadow: none !important;
  border: 0 !important; border-bottom: 2px solid transparent !important;
  background: none !important; color: var(--mx-muted) !important;
}
@media (max-width: 480px) { .bk-btn-group > .bk-btn.bk-btn-default { padding: 8px 6px; font-size: 13px; } }
.bk-btn-group > .bk-btn.bk-btn-default.bk-active {
  border-color: var(--mx-accent) !important; color: var(--mx-ink) !important;
}
.bk-btn:focus { outline: none; }
.bk-btn:focus-visible { outline: 2px solid var(--mx-accent) !important; outline-offset: -2px; }
"""
_LINK = """
.bk-btn.bk-btn-default {
  padding: 2px 0 !important; border: 0 !important; background: none !important; box-shadow: none !important;
  color: var(--mx-accent) !important; font-size: 13px; text-align: left; justify-content: start;
}
.bk-btn:focus { outline: none; }
.bk-btn:focus-visible { outline: 2px solid var(--mx-accent) !important; }
"""
_MARGIN = (3, 10)


class _Select(pn.widgets.Select):
    def _init_params(self) -> dict[str, Any]:  # Panel leaves out a value of None, which then shows blank
        return super()._init_params() | {"value": self.value}


class _Checkbox(pn.widgets.Checkbox):
    """A group of one. The text of Bokeh's lone checkbox is no label, to a screen reader or to a click."""

    _widget_type = CheckboxGroup

    def _process_param_change(self, params: dict[str, Any]) -> dict[str, Any]:
        props = super()._process_param_change(params)
        if "label" in props:
            props["labels"] = [props.pop("label")]
        if "active" in props:
            props["active"] = [0] * props["active"]
        return props

    def _process_property_change(self, props: dict[str, Any]) -> dict[str, Any]:
        return {"value": bool(props["active"])} if "active" in props else {}

    @property
    def _linked_properties(self) -> tuple[str, ...]:
        return ("active",)


def _field(kind: type, label: str, **params: Any) -> Any:
    """A form field of a widget class. It is as wide as its form, unless it is given a `width`."""
    size: dict[str, Any] = (
        {"align": "end"} if "width" in params else {"sizing_mode": "stretch_width", "width": None}
    )
    return kind(label=label, stylesheets=[_FIELD], margin=_MARGIN, **size | params)


integer, number = partial(_field, NumberField, whole=True), partial(_field, NumberField)
text, checkbox = partial(_field, pn.widgets.TextInput), partial(_field, _Checkbox)


def select(label: str, options: Any, **params: Any) -> pn.widgets.Select:
    return _field(_Select, label, options=options, **params)


def checkboxes(options: list[str], **params: Any) -> pn.widgets.CheckBoxGroup:
    return _field(pn.widgets.CheckBoxGroup, "", options=options, inline=True, **params)


def field_row(*fields: Any) -> pn.Row:
    return row(*fields, flex_wrap="nowrap")


def set_options(choice: Any, options: Any) -> None:
    """Sets a widget's options, and keeps its value if that is among them."""
    if choice.options != options:
        choice.options = options
    # Panel replaces a value that is no longer offered only once the widget is on a page.
    if isinstance(choice, pn.widgets.Select) and choice.values and choice.value not in choice.values:
        choice.value = choice.values[0]


def offers(field: Any, value: Any) -> bool:
    """Whether a field can take this value. Only menus and groups of checkboxes are particular."""
    if isinstance(field, pn.widgets.CheckBoxGroup):
        return isinstance(value, list) and all(each in field.values for each in value)
    return value in getattr(field, "values", [value])


def on_change(callback: Callable[[], Any], *widgets: Any) -> None:
    for widget in widgets:
        widget.param.watch(lambda *_: callback(), ["value"] + ["problem"] * isinstance(widget, NumberField))


def button(label: str, action: Callable[[], Any], **params: Any) -> pn.widgets.Button:
    widget = pn.widgets.Button(label=label, stylesheets=[_BUTTON], margin=(6, 0, 3, 10), **params)
    widget.on_click(lambda _: action())
    return widget


class _Download(pn.widgets.FileDownload):
    _file_name: Callable[[], str] | None = None

    def _transfer(self) -> None:
        if self._file_name:
            self.filename = re.sub(r"[^\w.+-]+", "-", self._file_name()).strip("-")
        super()._transfer()


def download(
    label: str, filename: str | Callable[[], str], fetch: Callable[[], Any]
) -> pn.widgets.FileDownload:
    """A download button. `fetch` returns a path or an open file. A function names the file at each click."""
    widget = _Download(label=label, callback=fetch, stylesheets=[_BUTTON], margin=(6, 0, 3, 10))
    if callable(filename):
        widget._file_name = filename
    else:
        widget.filename = filename
    return widget


def unit_switch(owner: Any) -> pn.widgets.RadioButtonGroup:
    """Buttons that set the owner's parameter `unit`."""
    return pn.widgets.RadioButtonGroup.from_param(
        owner.param.unit, options=list(ENERGY_UNITS), stylesheets=[_BUTTON], margin=_MARGIN
    )


def tabs(names: Any) -> pn.widgets.RadioButtonGroup:
    return pn.widgets.RadioButtonGroup(options=names, stylesheets=[_TABS], margin=0)


class Fold(pn.viewable.Viewer):
    """Content that a link opens and closes. The browser gets it only once it has been opened."""

    def __init__(self, title: str, *content: Any, **params: Any) -> None:
        super().__init__(**params)
        self.link = pn.widgets.Toggle(label=f"▸ {title}", stylesheets=[_LINK], margin=(4, 10))
        self.body = column(*content, visible=False, css_classes=["folded"])
        self.layout = column(self.link)

        def follow() -> None:
            self.link.label, self.body.visible = f"{'▸▾'[self.link.value]} {title}", self.link.value
            if self.body not in self.layout:
                self.layout.append(self.body)

        on_change(follow, self.link)

    def __panel__(self) -> pn.viewable.Viewable:
        return self.layout


# The time on each frame while a player runs: short for motion, and long where there is a caption to read.
_FRAME_MILLISECONDS = {"phase": 70, "angle": 120, "image": 160, "frame": 250, "rank": 700, "iteration": 900}
_FRAME_MILLISECONDS["suspect"] = 1500
# Panel stacks a player's title, slider and buttons, and styles them inline.
_PLAYER_STYLE = """
:host > div { flex-direction: row !important; align-items: center; gap: 8px; }
.pn-player-title { flex: 0 0 4.6em; white-space: nowrap; padding: 0 !important; }
input[type=range] { accent-color: var(--mx-accent); min-width: 40px; }
:host > div > div:last-child { width: auto !important; padding: 0 !important; }
button {
  flex: none !important; width: 28px; height: 24px; padding: 0; margin: 1px !important; cursor: pointer;
  border: 1px solid var(--mx-border) !important; border-radius: 4px;
  background: var(--mx-panel); color: var(--mx-ink);
}
"""
# Panel reads a player's `end` only when it first draws it.
_PLAYER_END = """
for (const view of cb_context.index.find(cb_obj)) {
  Object.assign(view.sliderEl ?? {}, { max: cb_obj.end, value: cb_obj.value });
}
"""


def player(name: str, interval: int | None = None, **params: Any) -> pn.widgets.Player:
    """A slider with step and play buttons, on one line."""
    widget = pn.widgets.Player(
        label=name.title(),
        interval=interval or _FRAME_MILLISECONDS[name],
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
    widget.jscallback(end=_PLAYER_END)
    return widget


class Thumb(JSComponent):
    """It shows nothing. In the layout of a player that opens beyond 100, it puts the slider in its place."""

    height = param.Integer(0)
    margin: Any = param.Parameter(0)

    _bundle = Path(__file__).with_name("thumb.js")

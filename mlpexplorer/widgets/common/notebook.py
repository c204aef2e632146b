"""Making Panel and plots work in a notebook, with no set-up and no network."""

import json
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import panel as pn
from bokeh.models import ImportedStyleSheet
from IPython import get_ipython
from IPython.display import Javascript, display
from panel.io.notebook import replace_inline_css
from panel.io.resources import CDN_DIST, patch_stylesheet
from panel.reactive import Syncable

from mlpexplorer.widgets.common.layout import side_by_side
from mlpexplorer.widgets.common.plot_panes import plot_pane
from mlpexplorer.widgets.common.theme import NOTEBOOK_STYLE

_SCRIPT = Path(__file__).with_name("notebook.js")


def prepare_notebook() -> None:
    if hasattr(get_ipython(), "kernel"):
        _load_extension()


@cache
def _load_extension() -> None:
    pn.extension(inline=True)
    display(Javascript(f"({_SCRIPT.read_text(encoding='utf-8')})({json.dumps(NOTEBOOK_STYLE)})"))
    _keep_early_updates()
    inline_style_sheets()


def _keep_early_updates() -> None:
    """Holds a widget's updates, in order, until the browser has taken it up.

    After Run All that takes seconds. Meanwhile Panel shuffles the updates, and in ipywidgets they are lost.
    """
    from jupyter_bokeh import widgets
    from pyviz_comms import JupyterComm, JupyterCommManager

    class PatientComm(JupyterComm):
        def __init__(self, *arguments: Any) -> None:
            super().__init__(*arguments)
            self._comm = self._held = _HeldMessages()

        def init(self) -> None:
            super().init()
            self._held.release(self._comm.send)

    class PatientModel(widgets.BokehModel):
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            super().__init__(*arguments, **keywords)
            self._held = _HeldMessages()
            self.observe(lambda _: self._held.release(self.send), "_view_count")

        def send(self, *message: Any) -> None:
            (super().send if self._view_count else self._held.send)(*message)

    JupyterCommManager.server_comm, widgets.BokehModel = PatientComm, PatientModel


class _HeldMessages:
    """Stands in for a channel that is not open yet."""

    def __init__(self) -> None:
        self._messages: list[tuple[Any, Any]] = []

    def send(self, *arguments: Any, **keywords: Any) -> None:
        self._messages.append((arguments, keywords))

    def release(self, send: Callable[..., None]) -> None:
        messages, self._messages = self._messages, []
        for arguments, keywords in messages:
            send(*arguments, **keywords)

    def close(self) -> None:
        self._messages = []


@cache
def inline_style_sheets() -> None:
    """Makes Panel embed its style sheets.

    Even with `inline=True`, it links to them on a CDN inside ipywidgets, and whenever a pane is updated.
    """
    process = Syncable._process_param_change

    def inlined(component: Syncable, params: dict[str, Any]) -> dict[str, Any]:
        properties = process(component, params)
        if "stylesheets" in properties:
            properties["stylesheets"] = list(map(_inline_sheet, properties["stylesheets"]))
        return properties

    Syncable._process_param_change = inlined  # type: ignore[assignment]


def _inline_sheet(sheet: Any) -> Any:
    if not isinstance(sheet, ImportedStyleSheet):
        return sheet
    patch_stylesheet(sheet, CDN_DIST)  # the only kind of address that the next call knows
    return replace_inline_css(sheet)


def show(*plots: Any, height: int = 380) -> pn.viewable.Viewable:
    """Displays plots side by side, as the last line of a notebook cell.

    Args:
        *plots: HoloViews objects, such as the functions in `mlpexplorer.plots` return.
        height: The height of each, in pixels.

    Returns:
        A Panel layout.
    """
    prepare_notebook()
    return side_by_side(*(plot_pane(plot, "plot", height) for plot in plots))

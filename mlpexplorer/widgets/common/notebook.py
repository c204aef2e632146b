"""Making Panel and plots work in a notebook, with no set-up and no network."""

import json
from functools import cache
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

# In the head, where it outlasts this cell's output.
_ADD_STYLE = "document.head.appendChild(document.createElement('style')).textContent = %s"


def prepare_notebook() -> None:
    if hasattr(get_ipython(), "kernel"):
        _load_extension()


@cache
def _load_extension() -> None:
    pn.extension(inline=True)
    display(Javascript(_ADD_STYLE % json.dumps(NOTEBOOK_STYLE)))
    inline_style_sheets()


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

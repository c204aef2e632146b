"""Making Panel work in a notebook with no set-up and no network."""

from functools import cache
from typing import Any

import panel as pn
from bokeh.models import ImportedStyleSheet, InlineStyleSheet
from IPython import get_ipython
from panel.io.resources import CDN_DIST, DIST_DIR
from panel.viewable import Viewable


def prepare_notebook() -> None:
    if get_ipython() is not None and hasattr(get_ipython(), "kernel"):
        _load_extension()


@cache
def _load_extension() -> None:
    pn.extension(inline=True)
    Viewable._preprocessing_hooks.append(_inline_style_sheets)


def _inline_style_sheets(view: Viewable, root: Any, changed: Any = None, old_models: Any = None) -> None:
    """Even with `inline=True`, Panel links its style sheets on a CDN."""
    for model in root.references():
        sheets = getattr(model, "stylesheets", [])
        if any(_on_cdn(sheet) for sheet in sheets):
            model.stylesheets = [
                InlineStyleSheet(css=_read(sheet.url)) if _on_cdn(sheet) else sheet for sheet in sheets
            ]


def _on_cdn(sheet: Any) -> bool:
    return isinstance(sheet, ImportedStyleSheet) and sheet.url.startswith(CDN_DIST)


@cache
def _read(url: str) -> str:
    return (DIST_DIR / url.removeprefix(CDN_DIST).partition("?")[0]).read_text(encoding="utf-8")

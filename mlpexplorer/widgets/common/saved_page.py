"""A page as one HTML file, which needs neither a server nor a network."""

import io
from html import escape
from typing import Any

from bokeh.resources import INLINE

from mlpexplorer.widgets.common.layout import column, html
from mlpexplorer.widgets.common.notebook import inline_style_sheets
from mlpexplorer.widgets.common.theme import page_template

_NO_ICONS = {"app_favicon": "data:,", "apple_icon": ""}  # Panel's own are on a CDN


def page_html(title: str, sections: list[Any]) -> bytes:
    inline_style_sheets()
    top = html(f'<h1>{escape(title)} <span class="muted">mlpexplorer</span></h1>')
    page = io.StringIO()
    column(top, *sections, max_width=1300, styles={"margin": "0 auto"}).save(
        page, title=title, resources=INLINE, template=page_template(), template_variables=_NO_ICONS
    )
    return page.getvalue().encode()

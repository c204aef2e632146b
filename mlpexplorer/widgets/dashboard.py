"""The dashboard: the four pages, in one user's workspace."""

import asyncio
import gc
import hashlib
import os
import re
import secrets
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import panel as pn

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.jobs.watching import runs_in
from mlpexplorer.jobs.workspace import Workspace, work_folder
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.job_page import JobPage, remembered_unit
from mlpexplorer.widgets.common.layout import column, row
from mlpexplorer.widgets.common.theme import page_template
from mlpexplorer.widgets.curves.browser import CurveBrowser
from mlpexplorer.widgets.learning.learner import ActiveLearner
from mlpexplorer.widgets.search.launcher import SearchLauncher
from mlpexplorer.widgets.training.trainer import Trainer
from mlpexplorer.widgets.window import Window

TITLE = "mlpexplorer"
_PAGES = {
    "barrier": "Find a barrier",
    "train": "Train a potential",
    "curves": "Compare potentials",
    "learn": "Learn actively",
}
_COOKIE_LIFETIME = 365 * 86400  # seconds
_NOTICE_STYLE = """<style>
.connection-lost {
  margin-top: 16px; padding: 10px 14px; border: 0; border-left: 3px solid var(--mx-failure); outline: none;
  background: var(--mx-failure-tint); color: var(--mx-ink); font: 14px/1.4 Helvetica, Arial, sans-serif;
}
.connection-lost::backdrop { background: #8888; backdrop-filter: grayscale(1); }
</style>"""


def cookie_name() -> str:
    """One name for each work folder. Cookies ignore ports, so two servers would otherwise share theirs."""
    return f"mlpexplorer-{hashlib.sha256(os.fsencode(work_folder())).hexdigest()[:8]}"


def _browser_workspace() -> tuple[Workspace, str]:
    """This browser's workspace, and the script that sets the cookie to find it again.

    The secret is in a cookie and not in the address, so a link that is passed on gives no access.
    """
    name = cookie_name()
    secret = pn.state.cookies.get(name, "")
    secret = secret if re.fullmatch("[0-9a-f]{32}", secret) else secrets.token_hex(16)
    cookie = f"{name}={secret}; max-age={_COOKIE_LIFETIME}; samesite=lax"
    return Workspace.of(secret), f'<script>document.cookie = "{cookie}"</script>'


def _collect_garbage(_: Any) -> None:
    """Frees a closed page. It has reference cycles, and is still in use when Bokeh's own collection runs."""
    asyncio.get_running_loop().call_later(1, gc.collect)


class Dashboard(pn.viewable.Viewer):
    """The four pages under one bar. All visitors see the runs in `folder`, and can use the `calculators`."""

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        calculators: Mapping[str, CalculatorSource] | None = None,
        **params: Any,
    ) -> None:
        super().__init__(**params)
        self._workspace, cookie_script = _browser_workspace()
        if document := pn.state.curdoc:
            document.template = page_template(cookie_script + _NOTICE_STYLE)  # type: ignore[assignment]
            # Bokeh would join a restarted server's new session to the old page. `Window` reloads instead.
            document.config.update(reconnect_session=False, notify_connection_status=False)
            pn.state.on_session_destroyed(_collect_garbage)
        self._makers: dict[str, Callable[..., JobPage]] = {
            "barrier": partial(SearchLauncher, folder, calculators),
            "train": Trainer,
            "curves": partial(CurveBrowser, served=folder),
            "learn": partial(ActiveLearner, None, calculators, served=folder),
        }
        self._pages: dict[str, JobPage] = {}
        self._bar = controls.tabs({title: name for name, title in _PAGES.items()})
        self._body, self._window = column(), Window(self._go)
        self._moving = False
        served = Path(folder) if folder else None
        held = {
            "barrier": runs_in(served),
            "curves": runs_in(served, studies=True),
            "learn": runs_in(served, learning=True),
        }
        self._bar.value = next(filter(held.get, held), "barrier")
        self._go({name: words[0].decode(errors="replace") for name, words in pn.state.session_args.items()})
        controls.on_change(lambda: self._go({}), self._bar)

    def _go(self, place: Mapping[str, str]) -> None:
        """Opens a page and its tab. A name that is missing or unknown stays as it is."""
        if self._moving:
            return
        self._moving = True  # so that no step on the way enters the browser's history
        try:
            self._bar.value = place["page"] if place.get("page") in self._makers else self._bar.value
            self._open(self._bar.value, place.get("tab", ""))
        finally:
            self._moving = False
        self._window.place = {"page": self._bar.value, "tab": self._pages[self._bar.value].tab}

    def _open(self, name: str, tab: str) -> None:
        if name not in self._pages:
            self._pages[name] = self._makers[name](workspace=self._workspace, linked_tab=tab)
            self._pages[name].param.watch(lambda _: self._go({}), "tab")
        page = self._pages[name]
        if tab in page.param.tab.objects:
            page.tab = tab
        if page.__panel__() not in self._body:
            page.unit = remembered_unit(self._workspace)
            self._body.objects = [page.__panel__()]

    def __panel__(self) -> pn.viewable.Viewable:
        name = pn.pane.HTML(f'<b style="font-size: 17px">{TITLE}</b>', align="center")
        top = row(name, self._bar, border_bottom="1px solid var(--mx-rule)", gap="0 18px")
        top.margin = (4, 0, 8, 0)
        return column(top, self._body, self._window, max_width=1700, margin=(0, 12))

"""The dashboard page: the launcher, the trainer and the curve browser, in one user's workspace."""

import asyncio
import gc
import hashlib
import os
import re
import secrets
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

import panel as pn

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.jobs.watching import runs_in
from mlpexplorer.jobs.workspace import Workspace, work_folder
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import column
from mlpexplorer.widgets.common.theme import PAGE_STYLE
from mlpexplorer.widgets.curves.browser import CurveBrowser
from mlpexplorer.widgets.search.launcher import SearchLauncher
from mlpexplorer.widgets.training.trainer import Trainer

TITLE = "mlpexplorer"
_PAGES = {"barrier": "Find a barrier", "train": "Train a potential", "curves": "Compare potentials"}
_COOKIE_LIFETIME = 365 * 86400  # seconds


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
    """The three pages under one bar. All visitors see the runs in `folder`, and can use the `calculators`."""

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        calculators: Mapping[str, CalculatorSource] | None = None,
        **params: Any,
    ) -> None:
        super().__init__(**params)
        pn.config.raw_css = [PAGE_STYLE]
        workspace, self._cookie_script = _browser_workspace()
        if pn.state.curdoc:
            pn.state.on_session_destroyed(_collect_garbage)
        pages: dict[str, Callable[[], Any]] = {
            "barrier": lambda: SearchLauncher(folder, calculators, workspace=workspace),
            "train": lambda: Trainer(workspace=workspace),
            "curves": lambda: CurveBrowser(served=folder, workspace=workspace),
        }
        self._page = cache(lambda name: pages[name]().__panel__())
        served = Path(folder) if folder else None
        only_studies = runs_in(served, studies=True) and not runs_in(served, studies=False)
        asked = pn.state.session_args.get("page", [b""])[0].decode(errors="replace")
        self._bar = controls.tabs({title: name for name, title in _PAGES.items()})
        self._bar.value = asked if asked in pages else "curves" if only_studies else "barrier"
        self._body = column(self._page(self._bar.value))
        controls.on_change(self._switch_page, self._bar)

    def _switch_page(self) -> None:
        self._body.objects = [self._page(self._bar.value)]
        if pn.state.location:
            pn.state.location.update_query(page=self._bar.value)  # a reload comes back to it

    def __panel__(self) -> pn.viewable.Viewable:
        name = pn.pane.HTML(f'<b style="font-size: 17px">{TITLE}</b>{self._cookie_script}', align="center")
        line = {"border-bottom": "1px solid var(--mx-rule)", "gap": "18px"}
        top = pn.Row(name, self._bar, sizing_mode="stretch_width", styles=line, margin=(4, 0, 8, 0))
        return column(top, self._body, max_width=1700, margin=(0, 12))

"""The base of the launcher, the trainer and the curve browser: a form that starts jobs, beside tabs."""

import asyncio
import io
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from html import escape
from typing import Any, ClassVar, NamedTuple, Self

import panel as pn
import param

from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.jobs.job import BRIEF, Job, Report
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import alert, column, html, muted, row
from mlpexplorer.widgets.common.notebook import prepare_notebook
from mlpexplorer.widgets.common.polling import Poller
from mlpexplorer.widgets.common.python_code import PythonCode

_BUSY_POLL_MILLISECONDS = 300  # while a job runs; a shorter period follows it closer, and loads the server
_IDLE_POLL_SECONDS = 1.5  # for folders that other processes write, which may be on a slow network drive
_FORM_STYLE = {"flex": "0 0 270px", "background": "#f6f7f9", "border-radius": "6px", "padding-bottom": "10px"}
_log = logging.getLogger(__name__)


class Tab(NamedTuple):
    """One tab of a page. Its view is built when it is first opened, and again whenever its key changes."""

    key: Callable[[], Any]
    build: Callable[[], Any]
    python: Callable[[], str]
    inputs: Any = None  # widgets that stay above the view when it is rebuilt, and so keep the focus


def _render_report(_: Report, render: Callable[[Any, str], bytes], result: Any, unit: str) -> bytes:
    return render(result, unit)


class JobPage(pn.viewable.Viewer):
    """A form that starts jobs, beside tabs that show their results.

    Jobs and files live in the workspace, so a reloaded page finds them again.

    Attributes:
        tab: The name of the open tab. Set it to open another.
        unit: The unit of the energies on the page, "eV" or "kcal/mol".
        workspace: The user's jobs and folders.
    """

    tab: Any = param.Selector()
    unit: Any = param.Selector(objects=list(ENERGY_UNITS))

    _long_jobs: ClassVar[tuple[str, ...]]  # the kinds of job that Stop ends
    _brief_jobs: ClassVar[tuple[str, ...]]  # the other kinds that the page waits for

    def __init__(self, workspace: Workspace | None) -> None:
        prepare_notebook()
        super().__init__()
        self.workspace = workspace or Workspace()
        self._message, self._body = html(""), column(min_height=420)
        self._views: dict[str, tuple[Any, Any]] = {}
        self._poller = Poller(self._poll, _BUSY_POLL_MILLISECONDS)
        self._needs_refresh, self._polled_at = False, 0.0
        self._events_ignored = True  # until `_compose` has run
        self._code = PythonCode(self.python)

    def _compose(self, form: list[Any], tabs: dict[str, Tab], **params: Any) -> None:
        """Lays the page out. A subclass calls this at the end of its `__init__`."""
        self._tabs = tabs
        self.param.tab.objects = list(tabs)
        self.param.update(**{"tab": next(iter(tabs))} | params)
        bar = controls.tabs(list(tabs))
        bar.value = self.tab
        bar.link(self, value="tab", bidirectional=True)
        self.param.watch(lambda *_: self._update(), ["tab", "unit"])
        rule = {"border_bottom": "1px solid #e3e6ea", "margin_bottom": "6px"}
        top = row(bar, controls.unit_switch(self), justify_content="space-between", **rule)
        self._layout = row(
            pn.Column(*form, self._message, width=270, styles=_FORM_STYLE, css_classes=["form"]),
            column(top, self._body, self._code, styles={"flex": "1 1 420px", "min-width": "0"}),
            gap="12px",
        )
        self._events_ignored = False
        self._update()

    def __panel__(self) -> pn.viewable.Viewable:
        return self._layout

    def python(self) -> str:
        """Returns the Python code that reproduces the open tab."""
        return self._tabs[self.tab].python()

    def wait(self) -> Self:
        """Blocks until the page's jobs have ended.

        Returns:
            The page itself, so that its result can be read in the same line.
        """
        while self.refresh():
            time.sleep(0.1)
        return self

    def stop(self) -> None:
        """Kills the page's running search, analysis, fit or study."""
        for kind in self._long_jobs:
            self.workspace.stop(kind)
        self._update()

    def refresh(self) -> bool:
        """Shows the present state of the jobs. A page that is on screen does this by itself.

        Returns:
            Whether there is more to come.
        """
        # A job may end, or start and end, while this runs. So one more refresh follows each busy one.
        busy, self._needs_refresh = self._needs_refresh, self._has_work()
        with self._ignoring_events():
            self._sync()
            self._show_tab()
            self._code.update()
        self._needs_refresh |= self._has_work()
        return busy or self._needs_refresh

    @contextmanager
    def _ignoring_events(self) -> Iterator[None]:
        """Lets the page set its own controls, without treating that as an action of the user's."""
        before, self._events_ignored = self._events_ignored, True
        try:
            yield
        finally:
            self._events_ignored = before

    def _poll(self) -> bool:
        if self._needs_refresh or time.monotonic() > self._polled_at + _IDLE_POLL_SECONDS:
            self._polled_at = time.monotonic()
            return self.refresh() or self._watches_folder()
        return True

    def _sync(self) -> None:
        """Updates the form, and all that the tabs read, from the state of the jobs."""
        raise NotImplementedError

    def _has_work(self) -> bool:
        return any(map(self.workspace.running, self._long_jobs + self._brief_jobs))

    def _watches_folder(self) -> bool:
        """Whether another process may change what the page shows."""
        return False

    def _update(self) -> None:
        if not self._events_ignored:
            self._needs_refresh = True
            self.refresh()
            self._poller.wake()

    def _callback(self, action: Callable[..., Any] = lambda: None) -> Callable[..., None]:
        """Wraps an action for a control: an InputError shows as a message, and the page then updates."""

        def guarded(*arguments: Any) -> None:
            if self._events_ignored:
                return
            try:
                self._message.object = ""
                action(*arguments)
            except InputError as error:
                self._message.object = self._error_html(error)
            self._update()

        return guarded

    def _report_button(
        self, filename: str, render: Callable[[Any, str], bytes], result: Callable[[], Any]
    ) -> pn.widgets.FileDownload:
        """A button that runs `render(result(), unit)` as a job, and downloads the page."""

        async def fetch() -> io.BytesIO:
            button.loading = True
            try:
                arguments = render, result(), self.unit
                job = self.workspace.start("report", BRIEF, _render_report, *arguments, about=None)
                await asyncio.to_thread(job.wait)
                if job.state != "done":
                    raise InputError(job.error)
                return io.BytesIO(job.result())
            except InputError as error:
                self._message.object = self._error_html(error)
                raise
            finally:
                button.loading = False

        button = controls.download("Report", filename, fetch)
        return button

    def _show_tab(self) -> None:
        key = self._tabs[self.tab].key()
        if self.tab not in self._views or self._views[self.tab][0] != key:
            try:
                view = pn.panel(self._tabs[self.tab].build())
            except (InputError, CalculatorError) as error:
                view = html(self._error_html(error))
            except Exception as error:  # the form and the other tabs must go on working
                _log.exception("The tab %s failed", self.tab)
                view = html(self._error_html(f"This view failed. {type(error).__name__}: {error}"))
            self._views[self.tab] = key, view
        shown = [each for each in (self._tabs[self.tab].inputs, self._views[self.tab][1]) if each is not None]
        if self._body.objects != shown:
            self._body.objects = shown

    def _error_html(self, error: object) -> str:
        return alert(self.workspace.plain(error), failure=True)

    def _status_html(self, job: Job | None, doing: str, latest: str = "", share: float | None = None) -> str:
        """A job's state, with its `latest` report and a bar for the `share` that is done."""
        if job is None or job.state == "done":
            return ""
        if job.state == "failed":
            return self._error_html(job.error)
        if job.state == "stopped":
            return f'<div role="status">{muted("Stopped.")}</div>'
        text = f"{doing}… {job.seconds:.0f} s" if job.state == "running" else "Waiting for other jobs to end…"
        bar = "<progress></progress>" if share is None else f'<progress value="{share:.3f}"></progress>'
        return f'<div role="status">{escape(text)}{bar}{muted(latest)}</div>'

"""The base of every page: a form that starts jobs, beside tabs."""

import asyncio
import io
import logging
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import partial
from html import escape
from pathlib import Path
from typing import Any, ClassVar, NamedTuple, Self

import panel as pn
import param

from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.jobs.job import BRIEF, Job, Report
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.actions import Action, ActionBar
from mlpexplorer.widgets.common.folder_control import FolderControl
from mlpexplorer.widgets.common.layout import alert, column, html, muted, row
from mlpexplorer.widgets.common.notebook import prepare_notebook
from mlpexplorer.widgets.common.number_field import check_numbers
from mlpexplorer.widgets.common.polling import Poller
from mlpexplorer.widgets.common.python_code import PythonCode
from mlpexplorer.widgets.common.wording import in_form_words

_BUSY_POLL_MILLISECONDS = 300  # while a job runs; a shorter period follows it closer, and loads the server
_IDLE_POLL_MILLISECONDS = 1500  # for what other pages and processes do, maybe on a slow network drive
_FORM_STYLE = {
    "flex": "1 1 270px",
    "background": "var(--mx-panel)",
    "border-radius": "6px",
    "padding-bottom": "10px",
}
_IN_VIEW = {"position": "sticky", "bottom": "6px", "z-index": "1"}
_log = logging.getLogger(__name__)


class Tab(NamedTuple):
    """One tab of a page. Its view is built when it is first opened, and again whenever its key changes."""

    key: Callable[[], Any]
    build: Callable[[], Any]
    python: Callable[[], str]
    inputs: Any = None  # widgets that stay above the view when it is rebuilt, and so keep the focus


class _State(NamedTuple):
    """All that can change a page while its user does nothing."""

    jobs: Mapping[str, tuple[float, str]]  # by kind, the time that each was made and its state
    revision: int  # of the workspace's folders
    busy: bool


class _Outcome(NamedTuple):
    """The user's last action. Its message stays until the next one, or until a long job starts or ends."""

    time: float = 0.0
    message: str = ""
    bar: ActionBar | None = None  # where it was pressed
    running: frozenset[str] = frozenset()


def remembered_unit(workspace: Workspace) -> str:
    """The unit that the user chose last, on any page."""
    return "kcal/mol" if workspace.recall("unit") == "kcal/mol" else "eV"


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
        self._field_names: dict[str, Any] = {}  # for `in_form_words`
        self._message, self._body = html("", styles=_IN_VIEW), column(min_height=420)
        self._views: dict[str, tuple[Any, Any]] = {}
        self._bars: list[ActionBar] = []
        self._folder_controls: list[FolderControl] = []
        self._remembered: dict[str, Any] = {}
        self._outcome = _Outcome()
        self._drawn: deque[_State] = deque(maxlen=2)  # what the last draws began with
        self._follower = Poller(self.refresh, _BUSY_POLL_MILLISECONDS)
        self._watcher = Poller(self._watch, _IDLE_POLL_MILLISECONDS)
        self._events_ignored = True  # until `_compose` has run
        self._code = PythonCode(self.python)

    def _compose(self, form: list[Any], tabs: dict[str, Tab], linked_tab: str = "", **params: Any) -> None:
        """Lays the page out. A subclass calls this last. A `linked_tab`, from an address, may not exist."""
        self._tabs = tabs
        self.param.tab.objects = list(tabs)
        opening = {"tab": next(iter(tabs)), "unit": remembered_unit(self.workspace)}
        self.param.update(**opening | params | ({"tab": linked_tab} if linked_tab in tabs else {}))
        self.param.watch(lambda _: self.workspace.remember("unit", self.unit), "unit")
        bar = controls.tabs(list(tabs))
        bar.value = self.tab
        bar.link(self, value="tab", bidirectional=True)
        self.param.watch(lambda *_: self._update(), ["tab", "unit"])
        rule = {"border_bottom": "1px solid var(--mx-rule)", "margin_bottom": "6px"}
        top = row(bar, controls.unit_switch(self), justify_content="space-between", **rule)
        self._form = column(*form, self._message, styles=_FORM_STYLE, css_classes=["form"])
        # Side by side, the tabs take all the room that is spare. In a narrow window each has the whole width.
        results = column(top, self._body, self._code, styles={"flex": "9999 1 420px"})
        self._layout = row(self._form, results, gap="12px")
        self._events_ignored = False
        self._update()
        self._watcher.wake()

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
        """Kills the page's running search, analysis, fit, study or active learning."""
        for kind in self._long_jobs:
            self.workspace.stop(kind)
        self._update()

    def refresh(self) -> bool:
        """Shows the present state of the jobs. A page that is on screen does this by itself.

        Returns:
            Whether there is more to come.
        """
        self._drawn.append(self._state())
        with self._ignoring_events():
            self._sync()
            self._show_tab()
            self._show_actions()
            self._code.update()
        return not self._is_settled()

    def _state(self) -> _State:
        jobs = {kind: (job.created, job.state) for kind, job in list(self.workspace.jobs.items())}
        return _State(jobs, self.workspace.revision, self._has_work())

    def _is_settled(self) -> bool:
        """Whether the page shows all there is. It takes two draws, as work may start and end during one."""
        now = self._state()
        return not now.busy and list(self._drawn) == [now, now]

    def _watch(self) -> bool:
        if self._watches_folder():
            self.refresh()
        if not self._is_settled():
            self._follower.wake()
        return True

    @contextmanager
    def _ignoring_events(self) -> Iterator[None]:
        """Lets the page set its own controls, without treating that as an action of the user's."""
        before, self._events_ignored = self._events_ignored, True
        try:
            yield
        finally:
            self._events_ignored = before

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
            self._drawn.clear()
            self.refresh()
            self._follower.wake()

    def _callback(self, action: Callable[..., Any] = lambda: None) -> Callable[..., None]:
        """Wraps an action for a field: an InputError shows as a message, and the page then updates."""
        return lambda *arguments: self._act(lambda: action(*arguments))

    def _act(self, action: Callable[[], Any], bar: ActionBar | None = None) -> None:
        if self._events_ignored:
            return
        self._outcome = _Outcome(time.monotonic())
        try:
            action()
        except InputError as error:
            self._fail(error, bar)
        if self._remembered:
            values = {name: field.value for name, field in self._remembered.items()}
            self.workspace.remember(type(self).__name__, values)
        self._update()

    def _fail(self, error: InputError, bar: ActionBar | None = None) -> None:
        self._outcome = _Outcome(self._outcome.time, self._error_html(error), bar, self._running())

    def _running(self) -> frozenset[str]:
        return frozenset(filter(self.workspace.running, self._long_jobs))

    def _remember(self, **fields: Any) -> None:
        """Gives the fields their values from the user's last visit, and stores them after each action.

        A field is anything with a `value` that JSON can hold. Call this before `_compose`.
        """
        self._remembered |= fields
        stored = self.workspace.recall(type(self).__name__, {})
        for name, field in fields.items():
            if name in stored and controls.offers(field, stored[name]):
                with suppress(ValueError, TypeError):  # another version's field of this name
                    field.value = stored[name]

    def _action_bar(self) -> ActionBar:
        """A new row for buttons, to put in the form or in a tab."""
        self._bars.append(ActionBar(self._press))
        return self._bars[-1]

    def _folder_control(
        self, chosen: Callable[[], Path | None], changed: Callable[[Path | None], None]
    ) -> FolderControl:
        """Rename and Delete for the `chosen` folder. `changed` then gets its new path, or None."""
        self._folder_controls.append(FolderControl(self.workspace, self._action_bar, chosen, changed))
        return self._folder_controls[-1]

    def _press(self, bar: ActionBar, action: Action, run: Callable[[], Any]) -> None:
        # The browser may not have disabled the button yet, as in a double click.
        self._act(run if self._obstacle(bar, action) is None else lambda: None, bar)

    def _obstacle(self, bar: ActionBar, action: Action) -> str | None:
        """Why the button cannot be pressed, or None. A running job needs no words, as its progress shows."""
        if action.starts and self.workspace.running(action.starts):
            return ""
        try:
            if action.starts:
                check_numbers(self._form if bar.layout in self._form.select(pn.Column) else self._body)
            if action.check:
                action.check()
        except InputError as error:
            return self._plain(error)
        return None

    def _show_actions(self) -> None:
        if self._outcome.running != self._running():
            self._outcome = _Outcome(self._outcome.time)
        outcome = self._outcome
        self._message.object = "" if outcome.bar else outcome.message
        for control in self._folder_controls:
            control.sync()
        for bar in self._bars:
            bar.sync(partial(self._obstacle, bar), outcome.message if outcome.bar is bar else "")

    def _report_button(
        self,
        filename: str | Callable[[], str],
        render: Callable[[Any, str], bytes],
        result: Callable[[], Any],
        label: str = "Report",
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
                self._fail(error)
                self._update()
                raise
            finally:
                button.loading = False

        button = controls.download(label, filename, fetch)
        return button

    def _show_tab(self) -> None:
        tab = self._tabs[self.tab]
        try:
            check_numbers(tab.inputs)
            key = tab.key()
            if self.tab not in self._views or self._views[self.tab][0] != key:
                self._views[self.tab] = key, self._build_view(tab)
        except InputError as error:
            if self._views.get(self.tab, [None])[0] != str(error):
                self._views[self.tab] = str(error), html(self._error_html(error))
        shown = [each for each in (tab.inputs, self._views[self.tab][1]) if each is not None]
        if self._body.objects != shown:
            self._body.objects = shown

    def _build_view(self, tab: Tab) -> Any:
        try:
            return pn.panel(tab.build())
        except (InputError, CalculatorError) as error:
            return html(self._error_html(error))
        except Exception as error:  # the form and the other tabs must go on working
            _log.exception("The tab %s failed", self.tab)
            return html(self._error_html(f"This view failed: {error}"))

    def _plain(self, message: object) -> str:
        """The message in the form's own words, and without the server's paths."""
        return in_form_words(self.workspace.plain(message), self._field_names)

    def _error_html(self, error: object) -> str:
        return alert(self._plain(error), failure=True)

    def _is_outdated(self, job: Job) -> bool:
        """A stop is news until the user's next action, and a failure until their next long job."""
        if job.state == "stopped" and self._outcome.time > job.ended:
            return True
        later = (self.workspace.jobs.get(kind) for kind in self._long_jobs)
        return not job.active and any(other and other.created > job.ended for other in later)

    def _status_html(self, job: Job | None, doing: str, latest: str = "", share: float | None = None) -> str:
        """A job's state, with its `latest` report and a bar for the `share` that is done."""
        if job is None or job.state == "done" or self._is_outdated(job):
            return ""
        if job.state == "failed":
            return self._error_html(job.error)
        if job.state == "stopped":
            return f'<div role="status">{muted("Stopped.")}</div>'
        text = f"{doing}… {job.seconds:.0f} s" if job.state == "running" else "Waiting for other jobs to end…"
        bar = "<progress></progress>" if share is None else f'<progress value="{share:.3f}"></progress>'
        return f'<div role="status">{escape(text)}{bar}{muted(latest)}</div>'

"""The base of the pages that spend true calls: Run, Resume and Stop, above a menu of runs."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import LONG
from mlpexplorer.jobs.requests import RunRequest
from mlpexplorer.jobs.searching import BUILT_IN
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.search import in_unit
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.job_page import JobPage
from mlpexplorer.widgets.common.layout import alert, heading, html, muted, row, settings_table
from mlpexplorer.widgets.launching.run_menu import RunMenu

ENDINGS = {
    "stopped": "This run was stopped. Resume goes on from its finished calls.",
    "interrupted": "This run was interrupted, as by a restart. Resume goes on from its finished calls.",
    "failed": "This run failed.",
}


class RunPage(JobPage):
    """A subclass sets `form`, which has `request`, `fill` and `described`, and `_runs`."""

    form: Any
    _runs: RunMenu[Any]

    def __init__(
        self, calculators: Mapping[str, CalculatorSource] | None, workspace: Workspace | None
    ) -> None:
        if not isinstance(calculators, Mapping | None) or set(calculators or ()) & {"", *BUILT_IN}:
            raise InputError('calculators is a dict such as {"GFN1": function}, with no key "emt" or "xtb".')
        super().__init__(workspace)
        self._calculators = dict(calculators or {})

    def _run_controls(self, run: Callable[[], None], resume: Callable[[], None]) -> list[Any]:
        bar, self._progress, kind = self._action_bar(), html(""), self._runs.shown.kind
        self._run = bar.add("Run", run, starts=kind, check=self._check_run)
        self._resume = bar.add("Resume", resume, starts=kind, check=self._resumed, color="primary")
        self._stop = bar.add("Stop", self.stop)
        return [bar, self._progress]

    def _result_controls(self, *downloads: Any) -> list[Any]:
        runs, self._location, self._settings, self._ending = self._runs, html(""), html(""), html("")
        copy = controls.button("Copy to the form", self._callback(self._copy_settings))
        self._settings_fold = controls.Fold("Its settings", self._settings, copy)
        own = self._folder_control(lambda: runs.shown.folder if runs.shown.is_own else None, self._renamed)
        title = html(heading("Results"))
        return [title, runs.choice, self._location, self._settings_fold, row(*downloads), own]

    def _check_run(self) -> None:
        """Raises why the form's run cannot start."""
        raise NotImplementedError

    def _can_go_on(self) -> bool:
        """Whether to offer Resume for the run that is shown."""
        raise NotImplementedError

    def _resumed(self) -> RunRequest:
        """The request that Resume would start."""
        raise NotImplementedError

    def _resumes_form(self) -> bool:
        """Whether the form has the structures and the calculator of the user's run that is shown."""
        run = self._runs.shown
        return run.is_own and (stored := run.request) is not None and self.form.request.continues(stored)

    def _more_calls_needed(self, spent: int) -> InputError:
        first = "" if self._resumes_form() else "Copy its settings to the form, under Results. "
        return InputError(f"{first}Raise “Most true calls” above {spent} to resume.")

    def _start(self, task: Callable[..., None], request: RunRequest, folder: Path, tab: str) -> None:
        own = self._calculators.get(request.calculator)
        request.save(folder)
        self.workspace.start(self._runs.shown.kind, LONG, task, request, own, folder, about=folder)
        with self._ignoring_events():
            self._runs.update()
            self._runs.choice.value, self.tab = folder.name, tab
        self._update()

    def _copy_settings(self) -> None:
        if request := self._runs.shown.request:
            with self._ignoring_events():
                self.form.fill(request)

    def _renamed(self, folder: Path | None) -> None:
        with self._ignoring_events():
            self._runs.update()
            if folder:
                self._runs.choice.value = folder.name

    def _watches_folder(self) -> bool:
        """A cluster job may be writing to a served folder, and another notebook to one's own."""
        run = self._runs.shown
        return self._runs.served is not None or (run.state[0] == "running" and not run.is_busy(run.kind))

    def _show_run(self) -> None:
        """Updates the buttons, and says how the run that is shown has ended and where it is."""
        self._resume.visible = self._can_go_on()
        afresh = self._resume.visible and self._resumes_form()
        self._run.param.update(
            label="Run afresh" if afresh else "Run", color="default" if afresh else "primary"
        )
        self._resume.color = "primary" if afresh else "default"
        self._stop.disabled = not self._running()
        run = self._runs.shown
        result, request, (state, cause) = run.result, run.request, run.state
        told = state in ENDINGS and not (state == "stopped" and result and result.converged)
        ending = f"{ENDINGS[state]} {in_unit(self._plain(cause), self.unit)}" if told else ""
        self._ending.object = ending and alert(ending, failure=state == "failed")
        where = f"Kept in {self.workspace.shown(run.folder)}" if run.folder else ""
        self._location.object = muted(f"{state.title()}. " * told + where)
        self._settings_fold.layout.visible = request is not None
        self._settings.object = settings_table(self.form.described(request)) if request else ""

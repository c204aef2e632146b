"""From a structure to a potential: start active learning, watch it, and take its model."""

import io
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.learning import LearningRequest, run_learning
from mlpexplorer.jobs.snippets import script
from mlpexplorer.jobs.watching import runs_in
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.learning.result import DATA_FILE, MODEL_FILE, LearningRun
from mlpexplorer.runs.journal import find_runs
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.job_page import Tab
from mlpexplorer.widgets.common.layout import column, html, placeholder
from mlpexplorer.widgets.launching.page import ENDINGS, RunPage
from mlpexplorer.widgets.learning.form import LearningForm
from mlpexplorer.widgets.learning.outcome import headline_html, printing_code, tables_html
from mlpexplorer.widgets.learning.report import learning_report
from mlpexplorer.widgets.learning.run_list import SECTION, Run, RunList
from mlpexplorer.widgets.learning.view import LearningView


def _folder_of(run: object) -> Path | None:
    """The folder to follow. An empty one will do, as a run writes its journal a moment after it starts."""
    if run is None or isinstance(run, LearningRun):
        return run.folder if run and run.folder and run.folder.is_dir() else None
    if not isinstance(run, str | os.PathLike):
        raise InputError(
            f"ActiveLearner shows a run of active_learn or its folder, not a {type(run).__name__}."
        )
    if not (folder := Path(run).expanduser()).is_dir():
        raise InputError(f"There is no run folder {run}.")
    if find_runs(folder) and not runs_in(folder, learning=True):
        raise InputError(f"{run} holds no run of active learning.")
    return folder


def _written(write: Callable[[Path], Any], name: str) -> io.BytesIO:
    with tempfile.TemporaryDirectory() as folder:
        write(file := Path(folder, name))
        return io.BytesIO(file.read_bytes())


class ActiveLearner(RunPage):
    """The page on which a potential collects its own training data, while you watch.

    Args:
        run: A result of `active_learn`, or its folder, finished or still being written. It is not changed.
        calculators: ASE calculators, or functions that make one, by the names to offer beside the built-in.
        served: A folder of runs to look at, and of searches to start from.
        workspace: Where jobs and files are kept. The default is `runs/lab/notebook`.
        **params: The `tab` and the `unit` to open with.

    Attributes:
        form: The fields that describe the next run.
    """

    _long_jobs, _brief_jobs = (Run.kind,), ()
    form: LearningForm
    _runs: RunList

    def __init__(
        self,
        run: LearningRun | str | os.PathLike[str] | None = None,
        calculators: Mapping[str, CalculatorSource] | None = None,
        *,
        served: str | os.PathLike[str] | None = None,
        workspace: Workspace | None = None,
        **params: Any,
    ) -> None:
        folder, shared = _folder_of(run), Path(served) if served else None
        super().__init__(calculators, workspace)
        given = run if isinstance(run, LearningRun) and not folder else None
        self._runs = runs = RunList(self.workspace, folder or shared, self._calculators, given)
        self._view: LearningView | None = None
        self._headline = html("")
        self.form = LearningForm(self.workspace, shared, self._calculators, self._callback)
        self._field_names |= self.form.fields
        controls.on_change(self._callback(), runs.choice)
        self._remember(form=self.form, **{f"run beside {runs.served}": runs.choice})
        self._model = controls.download("Model", lambda: f"{runs.shown.name}.mlp", self._model_file)
        self._data = controls.download("Data", lambda: f"{runs.shown.name}.xyz", self._data_file)
        self._report = self._report_button(lambda: f"{runs.shown.name}.html", learning_report, self._required)
        form = [*self.form.items, *self._run_controls(self.run, self.resume)]
        form += self._result_controls(self._model, self._data, self._report)
        top = column(self._ending, self._headline)
        tabs = {
            "Learning": Tab(self._learning_key, self._learning_tab, partial(self._python, False), top),
            "Calls": Tab(self._calls_key, self._calls_tab, partial(self._python, True), top),
        }
        self._compose(form, tabs, **params)

    @property
    def result(self) -> LearningRun | None:
        """The run that is shown, as far as it has come. None before its first round."""
        return self._runs.shown.read()

    def run(self) -> None:
        """Starts the run that the form describes, in a new run folder. `wait` waits for it."""
        self._check_run()
        request = self.form.request
        self._start(run_learning, request, self.workspace.new_folder(SECTION, request.title), "Learning")

    def resume(self) -> None:
        """Continues the run that is shown.

        If the form describes that run, it takes the form's limit on calls, target and steps.
        """
        request, folder = self._resumed(), self._runs.shown.folder
        assert folder
        self._start(run_learning, request, folder, self.tab)

    def _check_idle(self) -> None:
        if self.workspace.running(Run.kind):
            raise InputError("A run is going already. Wait for it, or stop it.")

    def _check_run(self) -> None:
        self._check_idle()
        self.form.check()

    def _can_go_on(self) -> bool:
        run = self._runs.shown
        if not run.request or run.is_running:
            return False
        if not ((result := run.result) and result.converged):
            return True
        return self._resumes_form() and self.form.request.target < result.target

    def _resumed(self) -> LearningRequest:
        self._check_idle()
        if not self._can_go_on():
            raise InputError("Only your own unfinished run, or one with a lower target, can be resumed.")
        run = self._runs.shown
        (stored, _), result = run.calculator(), run.result
        request = self.form.request if self._resumes_form() else stored
        # A run that was stopped after its last call still lacks its last fit.
        if result and result.calls >= request.max_calls and result.status != "unfinished":
            raise self._more_calls_needed(result.calls)
        return replace(request, resumed=stored.resumed or request != stored)

    def _sync(self) -> None:
        self._runs.update()
        self.form.sync()
        run, job = self._runs.shown, self.workspace.jobs.get(Run.kind)
        result = run.result
        if (
            self._view
            and result
            and self.tab == "Learning"
            and self._views[self.tab][0] == self._learning_key()
        ):
            self._view.follow(result)
        # A run that another program started goes on with that program's options, and not with the form.
        reword = self._plain if run.is_own else self.workspace.plain
        self._headline.object = (
            headline_html(result, run.target, self.unit, run.is_running, reword) if result else ""
        )
        self._model.disabled = not (result and result.history.fits)
        self._data.disabled = not (result and result.data)
        self._report.disabled = not (result and result.calls)
        self._progress.object = ""
        if job and (job.active or (job.state == "stopped" and run.job(Run.kind))):
            self._progress.object = self._status_html(job, "Learning", *self._stage())
        self._show_run()

    def _stage(self) -> tuple[str, float | None]:
        """What the job is doing, and the share of its budget that is spent, if its run is shown."""
        run = self._runs.shown
        if not (run.job(Run.kind) and (result := run.result) and result.rounds and run.request):
            return "", None
        last, most = result.rounds[-1], run.request.max_calls
        if len(last.outcomes) < len(last.requests) and result.calls < most:
            doing = f"Making call {result.calls + 1} of at most {most}"
        else:
            doing = "Running dynamics on the model" if result.history.fitted else "Fitting the model"
        return doing, min(result.calls / most, 1)

    def _empty(self) -> Any:
        run = self._runs.shown
        if run.state[0] in ENDINGS:
            return placeholder("Nothing to show", "It ended before its first call.")
        if run.folder:
            return placeholder("Starting", "The first structures appear in a moment.")
        how = (
            "A model runs dynamics, and asks the calculator where it is unsure. Press Run to try the example."
        )
        return placeholder("Let a potential collect its own training data", how)

    def _learning_key(self) -> Any:
        run = self._runs.shown
        shown = (run.target, self.unit) if run.result and run.result.rounds else run.state[0]
        return run.label, self.workspace.revision, shown

    def _learning_tab(self) -> Any:
        self._view = None
        if (result := self.result) and result.rounds:
            self._view = LearningView(result, self._runs.shown.target, self.unit)
        return self._view or self._empty()

    def _calls_key(self) -> Any:
        return self._learning_key(), self._runs.shown.result

    def _calls_tab(self) -> Any:
        return html(tables_html(result, self.unit)) if (result := self.result) else self._empty()

    def _python(self, calls: bool) -> str:
        run = self._runs.shown
        if not run.result:
            self.form.check()
        return script(
            run.python() if run.result else self.form.request.code(), printing_code(self.unit, calls)
        )

    def _required(self) -> LearningRun:
        if (result := self.result) is None:
            raise InputError("This run has not begun yet.")
        return result

    def _model_file(self) -> io.BytesIO:
        result, folder = self._required(), self._runs.shown.folder
        if folder is None:
            assert result.model
            return _written(result.model.save, MODEL_FILE)
        if not (file := folder / MODEL_FILE).resolve().is_relative_to(folder.resolve()):
            raise InputError("This run's model is a link that leads out of its folder.")
        return io.BytesIO(file.read_bytes())

    def _data_file(self) -> io.BytesIO:
        """The folder's own file has only the frames of the last fit."""
        result = self._required()
        assert result.data
        description = f"true calls of {result.calculator['class']}"
        return _written(partial(write_dataset, result.data, description=description), DATA_FILE)

"""From two end points to a barrier: check, preview, run, watch, analyse and compare."""

import io
import os
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import ase.io

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.errors import InputError
from mlpexplorer.jobs import searching
from mlpexplorer.jobs.searching import SearchRequest
from mlpexplorer.jobs.snippets import script
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.search import in_unit
from mlpexplorer.search.result import UNFINISHED, Search
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.job_page import Tab
from mlpexplorer.widgets.common.layout import placeholder
from mlpexplorer.widgets.launching.page import ENDINGS, RunPage
from mlpexplorer.widgets.search.bands import printing_code, require_bands
from mlpexplorer.widgets.search.comparison import Comparison, comparison_report
from mlpexplorer.widgets.search.first_path import FirstPath
from mlpexplorer.widgets.search.form import SearchForm
from mlpexplorer.widgets.search.rates import Rates
from mlpexplorer.widgets.search.report import search_report
from mlpexplorer.widgets.search.run_list import RunList, example_search
from mlpexplorer.widgets.search.stepper import NEBStepper

_DOING = {"search": "Searching", "classic": "Running classic NEB", "analysis": "Analysing"}


class SearchLauncher(RunPage):
    """The page that finds a barrier: it checks two end points, runs a search, gets its rate, and compares.

    Args:
        folder: A run folder, or a folder of them, to look at. The page does not change them.
        calculators: ASE calculators, or functions that make one, by the names to offer beside the built-in.
        workspace: Where jobs and files are kept. The default is `runs/lab/notebook`.
        **params: The `tab` and the `unit` to open with.

    Attributes:
        form: The fields that describe the next search.
        rates: The fields that describe the next analysis.
    """

    _long_jobs, _brief_jobs = tuple(_DOING), ("check",)
    form: SearchForm
    _runs: RunList

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        calculators: Mapping[str, CalculatorSource] | None = None,
        *,
        workspace: Workspace | None = None,
        **params: Any,
    ) -> None:
        super().__init__(calculators, workspace)
        self._runs = RunList(self.workspace, Path(folder) if folder else None, self._calculators)
        self._stepper: NEBStepper | None = None
        self.form = SearchForm(self.workspace, self._calculators, self._callback, self.check)
        self._first_path = FirstPath(self.workspace, self.form, self._callback, self._plain)
        self.rates = Rates(self._runs, self._action_bar(), self._plain)
        self._comparison = comparison = Comparison(self._runs, self._action_bar(), self._plain)
        self._save = self._report_button(
            lambda: (
                "-vs-".join(self._runs.runs[label].name for label in comparison.compared().searches) + ".html"
            ),
            comparison_report,
            comparison.compared,
            "Save comparison",
        )
        comparison.layout.insert(1, self._save)
        self._field_names |= self.form.fields
        controls.on_change(self._callback(self._open_run), self._runs.choice)
        controls.on_change(self._callback(), comparison.checkboxes, comparison.classic_calls)
        controls.on_change(self._callback(), self.rates.temperature, self.rates.indices)
        self.param.watch(lambda _: self._stepper and self._stepper.param.update(unit=self.unit), "unit")
        self._remember(form=self.form, ticked=comparison.checkboxes, classic_calls=comparison.classic_calls)
        self._remember(temperature=self.rates.temperature, indices=self.rates.indices)
        self._remember(**{f"run beside {folder}": self._runs.choice})  # another folder opens on its own run
        form = [*self.form.items, *self._run_controls(self.run, self.resume)]
        form += self._result_controls(*self._downloads())
        is_new = not self.form.request.example and not self._resumes_form()
        self._compose(form, self._make_tabs(), **{"tab": "First path" if is_new else "Search"} | params)

    def _downloads(self) -> list[Any]:
        runs = self._runs
        self._saddle = controls.download(
            "Saddle", lambda: f"{runs.shown.name}-saddle.extxyz", self._saddle_file
        )
        self._report = self._report_button(
            lambda: f"{runs.shown.name}.html", search_report, lambda: require_bands(self.search)
        )
        return [self._saddle, self._report]

    def _make_tabs(self) -> dict[str, Tab]:
        def with_unit(part: Rates | Comparison) -> Tab:
            key, view, python = part.key, part.view, part.python
            return Tab(
                lambda: key(self.unit), lambda: view(self.unit), lambda: python(self.unit), part.layout
            )

        return {
            "First path": Tab(self._first_path.key, self._first_path.view, self._first_path.python),
            "Search": Tab(self._search_key, self._search_tab, self._search_python, self._ending),
            "Rates": with_unit(self.rates),
            "Compare": with_unit(self._comparison),
        }

    @property
    def search(self) -> Search | None:
        """The search that is shown, as far as it has come. None before its first iteration."""
        return self._runs.shown.read()

    def check(self) -> None:
        """Checks the form's end points, and shows the first path."""
        self.tab = "First path"
        self._update()

    def run(self) -> None:
        """Starts the search that the form describes, in a new run folder. `wait` waits for it."""
        self._first_path.check()
        self._check_idle()
        request = self.form.request
        self._start(
            searching.run_search, request, self.workspace.new_folder("searches", request.title), "Search"
        )

    def resume(self) -> None:
        """Continues the search that is shown.

        If the form has its end points and calculator, it takes the form's fmax, calls, guide and `verify`.
        """
        self._check_idle()
        self._start(searching.run_search, self._resumed(), self._runs.shown.make_extras(), "Search")

    def run_classic(self) -> None:
        """Starts or resumes ASE's own NEB on the end points of the search that is shown."""
        self._comparison.start()
        self._update()

    def analyse(self) -> None:
        """Starts `analyse` on the search that is shown, with the options in `rates`. `wait` waits for it."""
        self.rates.start()
        self.tab = "Rates"
        self._update()

    def _check_idle(self) -> None:
        if self.workspace.running("search"):
            raise InputError("A search is running already. Wait for it, or stop it.")

    def _check_run(self) -> None:
        self._first_path.check()
        if not self.form.request.example and self._first_path.is_pending:
            raise InputError("The end points are being checked.")

    def _can_go_on(self) -> bool:
        run, wanted = self._runs.shown, self.form.request
        stored, search = run.request, run.search
        if not (run.is_own and stored) or run.state[0] == "running":
            return False
        if not (search and search.converged):
            return True
        return self._resumes_form() and (search.fmax, search.verify) != (wanted.fmax, wanted.verify)

    def _resumed(self) -> SearchRequest:
        """The request that Resume would start."""
        run = self._runs.shown
        if not self._can_go_on():
            raise InputError("Only an unfinished run, or one with a new fmax or check, can be resumed.")
        (stored, _), search = run.calculator(), run.search
        request = self.form.request if self._resumes_form() else stored
        if search and search.status == "out-of-calls" and request.options == stored.options:
            raise self._more_calls_needed(stored.max_calls)
        if run.is_busy("analysis"):
            raise InputError("This run is being analysed. Wait for that, or stop it.")
        return replace(request, resumed=stored.resumed or request.options != stored.options)

    def _open_run(self) -> None:
        self.tab = self.tab if self.tab in ("Rates", "Compare") else "Search"

    def _renamed(self, folder: Path | None) -> None:
        old = self._runs.choice.value
        super()._renamed(folder)
        if folder:
            with self._ignoring_events():
                self._comparison.rename(old, folder.name)

    def _sync(self) -> None:
        self._runs.update()
        self.form.sync()
        self._first_path.sync(self.tab == "First path")
        self.rates.sync()
        self._comparison.sync(self.tab == "Compare")
        if self._stepper and self.tab == "Search":
            self._stepper.refresh()
        self._save.disabled = self._comparison.is_empty
        self._show_jobs()
        self._show_run()

    def _show_jobs(self) -> None:
        """A job's progress shows whichever run is open. How it ended shows with its own run and tab."""
        run, lines = self._runs.shown, []
        for kind, doing in _DOING.items():
            job = self.workspace.jobs.get(kind)
            if job and (job.active or (job.state == "stopped" and run.job(kind))):
                latest = "".join(job.reports[-1:]).partition("  true ")[0]  # its energies are in the plots
                lines.append(self._status_html(job, doing, in_unit(self._plain(latest), self.unit)))
        self._progress.object = "".join(lines) + self._first_path.doubts()
        for kind, pane in ("analysis", self.rates.status), ("classic", self._comparison.status):
            job = run.job(kind)
            pane.object = self._error_html(job.error) if job and job.state == "failed" else ""

    def _show_run(self) -> None:
        super()._show_run()
        run = self._runs.shown
        self._saddle.disabled = not (run.confirmed and run.confirmed.saddle)
        self._report.disabled = not (run.search and run.search.iterations)

    def _search_key(self) -> Any:
        run = self._runs.shown
        search = run.read()
        shown = "bands" if search and search.iterations else (run.state[0], search and search.message)
        return run.label, self.workspace.revision, shown

    def _search_tab(self) -> Any:
        run, search, self._stepper = self._runs.shown, self.search, None
        if search and search.iterations:
            options = {"unit": self.unit, "title": run.name, "reword": self._reword}
            self._stepper = NEBStepper(run.folder or example_search(), nested=True, **options)
            self._stepper.param.watch(
                lambda *_: self._code.update(), ["iteration", "image", "picked", "level"]
            )
            return self._stepper
        if search:  # as when an end could not be relaxed
            raise InputError(search.message)
        if run.state[0] in ENDINGS:
            return placeholder("No path to show", "It ended before its first call between the end points.")
        return placeholder("Waiting for the first call", "The path appears as soon as there is one.")

    def _reword(self, message: str) -> str:
        """The page knows better than the journal whether its own run is still going."""
        return "" if message == UNFINISHED and self._runs.shown.is_own else self._plain(message)

    def _search_python(self) -> str:
        run = self._runs.shown
        if self._stepper and run.search:
            return self._stepper.python(run.python())
        return script(run.python(), printing_code(self.unit))

    def _saddle_file(self) -> io.StringIO:
        search, text = self._runs.shown.confirmed, io.StringIO()
        if search is None or (saddle := search.saddle) is None:
            raise InputError("This run has no confirmed saddle.")
        saddle.info["fmax"] = search.fmax
        ase.io.write(text, saddle, format="extxyz")
        return text

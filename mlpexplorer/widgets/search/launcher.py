"""From two end points to a barrier: check, preview, run, watch, analyse and compare."""

import io
import os
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import ase.io

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.data.examples import EXAMPLES
from mlpexplorer.errors import InputError
from mlpexplorer.jobs import analysing, searching
from mlpexplorer.jobs.job import BRIEF, LONG
from mlpexplorer.jobs.searching import BUILT_IN, SearchRequest
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.job_page import JobPage, Tab
from mlpexplorer.widgets.common.layout import alert, column, heading, html, muted, placeholder, row
from mlpexplorer.widgets.search.bands import require_bands
from mlpexplorer.widgets.search.comparison import Comparison
from mlpexplorer.widgets.search.form import SearchForm
from mlpexplorer.widgets.search.path_preview import path_preview
from mlpexplorer.widgets.search.rates import RatesForm, rates_view
from mlpexplorer.widgets.search.report import search_report
from mlpexplorer.widgets.search.run_list import RunList, example_search
from mlpexplorer.widgets.search.stepper import NEBStepper

_EMT_NOTE = "EMT is made for Al, Ni, Cu, Pd, Ag, Pt and Au. Its numbers for H, C, N and O are not chemistry."
_NO_CALCULATOR = "This page does not have that run's calculator. Start the run from here first."


class SearchLauncher(JobPage):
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

    _long_jobs, _brief_jobs = ("search", "classic", "analysis"), ("check",)

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        calculators: Mapping[str, CalculatorSource] | None = None,
        *,
        workspace: Workspace | None = None,
        **params: Any,
    ) -> None:
        if not isinstance(calculators, Mapping | None) or set(calculators or ()) & {"", *BUILT_IN}:
            raise InputError('calculators is a dict such as {"GFN1": function}, with no key "emt" or "xtb".')
        super().__init__(workspace)
        self._runs = RunList(self.workspace, Path(folder) if folder else None)
        self._calculators = dict(calculators or {})
        self._stepper: NEBStepper | None = None
        self.form = SearchForm(self.workspace, self._calculators, self._callback, self.check)
        self._run = controls.button("Run", self._callback(self.run))
        self._resume = controls.button("Resume", self._callback(self.resume), color="primary")
        self._stop = controls.button("Stop", self._callback(self.stop))
        self._progress = html("")
        self._run_choice = controls.select("Run to show", list(self._runs.folders))
        self._comparison = Comparison(self._runs)
        self._saddle = controls.download("Saddle", "saddle.extxyz", self._saddle_file)
        self._report = self._report_button("search.html", search_report, self._search_with_bands)
        self._classic = controls.button("Run classic NEB", self._callback(self.run_classic), align="end")
        self._classic_calls = controls.integer(
            "Its most calls", value=500, step=100, start=10, end=5000, width=110
        )
        self.rates = RatesForm(self._callback(self.analyse))
        self._location = html("")
        controls.on_change(self._callback(self._open_run), self._run_choice)
        controls.on_change(self._callback(), self._comparison.checkboxes)
        self.param.watch(lambda _: self._stepper and self._stepper.param.update(unit=self.unit), "unit")
        opening = self._restore()
        form = [*self.form.items, row(self._resume, self._run, self._stop), self._progress]
        form += [html(heading("Results")), self._run_choice, self._location, row(self._saddle, self._report)]
        tabs = {
            "First path": Tab(
                self._preview_key, self._preview_tab, lambda: self.form.request.python_preview()
            ),
            "Search": Tab(lambda: self._run_choice.value, self._stepper_tab, self._search_python),
            "Rates": Tab(self._rates_key, self._rates_tab, self._rates_python, self.rates.layout),
            "Compare": Tab(
                self._comparison_key,
                self._comparison_tab,
                lambda: self._comparison.python(self.unit),
                self._comparison.checkboxes,
            ),
        }
        self._compose(form, tabs, **{"tab": opening} | params)

    @property
    def search(self) -> Search | None:
        """The search that is shown, as far as it has come. None before its first iteration."""
        return self._runs.search(self._run_choice.value)

    def check(self) -> None:
        """Checks the form's end points, and shows the first path."""
        self.tab = "First path"
        self._update()

    def run(self) -> None:
        """Starts the search that the form describes, in a new run folder. `wait` waits for it."""
        request = self._valid_request()
        self._start(request, self.workspace.new_folder("searches", request.title))

    def resume(self) -> None:
        """Continues the search that is shown, with the form's fmax, limit on calls, guide and `verify`."""
        if not self._resumable():
            raise InputError("Only an unfinished run of the form's end points and calculator can be resumed.")
        self._start(self._valid_request(), self._runs.folders[self._run_choice.value])  # type: ignore[arg-type]

    def run_classic(self) -> None:
        """Starts ASE's own NEB on the end points of the search that is shown, to count its calls."""
        label, search = self._run_choice.value, self._search_with_bands()
        request, own, folder = self._follow_up(label)
        arguments = request, own, [search.initial, search.final], self._classic_calls.value, folder
        self.workspace.start("classic", LONG, searching.run_classic, *arguments, about=label)
        self._update()

    def analyse(self) -> None:
        """Starts `analyse` on the search that is shown, with the options in `rates`. `wait` waits for it."""
        label, search = self._run_choice.value, self.search
        if search is None or search.saddle is None:
            raise InputError("Only a search that has converged on a saddle can be analysed.")
        options = self.rates.options(search)
        request, own, folder = self._follow_up(label)
        arguments = search, request, own, options, self.rates.saddle.value, folder
        self.workspace.start("analysis", LONG, analysing.run_analysis, *arguments, about=label)
        self.tab = "Rates"
        self._update()

    def _follow_up(self, label: str) -> tuple[SearchRequest, CalculatorSource, Path]:
        """The request, any own calculator and the folder for more true calls on a run."""
        request = self._runs.request(label)
        if request is None or not self._has_calculator(label):
            raise InputError(_NO_CALCULATOR)
        folder = self._runs.writable_folder(label) or self.workspace.new_folder("examples", request.title)
        return request, self._calculators.get(request.calculator), folder

    def _has_calculator(self, label: str) -> bool:
        request = self._runs.request(label)
        return request is not None and (request.is_named or request.calculator in self._calculators)

    def _is_being_analysed(self, label: str) -> bool:
        return self.workspace.running("analysis") and self.workspace.jobs["analysis"].about == label

    def _valid_request(self) -> SearchRequest:
        request = self.form.request
        if self.workspace.running("search"):
            raise InputError("A search is running already. Wait for it, or stop it.")
        if not request.complete or not request.calculator:
            raise InputError("Choose a calculator." if request.complete else "Upload both end points first.")
        return request

    def _start(self, request: SearchRequest, folder: Path) -> None:
        request.save(folder)
        own = self._calculators.get(request.calculator)
        self.workspace.start("search", LONG, searching.run_search, request, own, folder, about=folder)
        self._list_runs()
        self._run_choice.value, self.tab = folder.name, "Search"
        self._update()

    def _list_runs(self) -> None:
        self._runs.update()
        controls.set_options(self._run_choice, list(self._runs.folders))

    def _search_with_bands(self) -> Search:
        return require_bands(self.search)

    def _restore(self) -> str:
        """Restores what this user did last, and returns the tab to open."""
        checked, searched = (self.workspace.jobs.get(kind) for kind in ("check", "search"))
        runs = self._runs
        served = [label for label, folder in runs.folders.items() if folder and not runs.is_own(label)]
        self._run_choice.value = searched.about.name if searched else next(iter(served or self._runs.folders))
        fresh = checked is not None and (searched is None or checked.created > searched.created)
        if request := checked.about if checked and fresh else self._runs.request(self._run_choice.value):
            self.form.fill(request)
        return "First path" if fresh else "Search"

    def _open_run(self) -> None:
        if request := self._runs.request(self._run_choice.value):
            with self._ignoring_events():
                self.form.fill(request)
        self.tab = self.tab if self.tab in ("Rates", "Compare") else "Search"

    def _resumable(self) -> bool:
        label, wanted = self._run_choice.value, self.form.request
        stored = self._runs.request(label) if self._runs.is_own(label) else None
        if stored is None or not wanted.continues(stored) or self._is_being_analysed(label):
            return False
        search = self._readable_search()
        return (
            search is None
            or not search.converged
            or (search.fmax, stored.verify) != (wanted.fmax, wanted.verify)
        )

    def _readable_search(self) -> Search | None:
        try:
            return self.search
        except InputError:  # the Search tab shows the error
            return None

    def _watches_folder(self) -> bool:
        return self._runs.served is not None  # a cluster job may be writing there

    def _sync(self) -> None:
        self._list_runs()
        self.form.sync()
        request, jobs, label = self.form.request, self.workspace.jobs, self._run_choice.value
        checked = jobs.get("check")
        unchecked = not checked or checked.about.ends != request.ends
        if self.tab == "First path" and request.complete and unchecked:
            self.workspace.start("check", BRIEF, searching.check_ends, request, about=request)
        if self._stepper:
            self._stepper.refresh()
        running, search = self.workspace.running("search"), self._readable_search()
        self._resume.visible = not running and self._resumable()
        self._run.param.update(disabled=running, color="default" if self._resume.visible else "primary")
        self._run.label = "Run afresh" if self._resume.visible else "Run"
        self._stop.disabled = not any(map(self.workspace.running, self._long_jobs))
        self._classic.disabled = self.workspace.running("classic")
        self.rates.sync(search)
        can_analyse = search is not None and search.saddle is not None and self._has_calculator(label)
        self.rates.button.disabled = self.workspace.running("analysis") or not can_analyse
        self._saddle.disabled = not (search and search.converged)
        self._report.disabled = not (search and search.iterations)
        doing = {"search": "Searching", "classic": "Running classic NEB", "analysis": "Analysing"}
        states = [
            self._status_html(job := jobs.get(k), text, *(job.reports[-1:] if job else []))
            for k, text in doing.items()
        ]
        self._progress.object = "".join(states) + alert(_EMT_NOTE) * self._emt_is_unsuitable(request)
        folder = self._runs.folders[label]
        self._location.object = muted(f"Kept in {self.workspace.shown(folder)}") if folder else ""
        if self.tab == "Compare":
            self._comparison.include(label)

    def _emt_is_unsuitable(self, request: SearchRequest) -> bool:
        if request.calculator != "emt":
            return False
        if request.example:
            return EXAMPLES[request.example].calculator != "emt"
        job = self.workspace.jobs.get("check")
        return bool(job and job.about.ends == request.ends and {*"HCNO"} & {*job.reports})

    def _preview_key(self) -> Any:
        job = self.workspace.jobs.get("check")
        return self.form.request.ends, job and (job.created, job.state)

    def _preview_tab(self) -> Any:
        if not self.form.request.complete:
            return placeholder(
                "Upload the initial and the final state",
                "Extended XYZ, ASE trajectories, POSCAR, CIF, and the inputs and outputs of DFT codes are "
                "read, with their constraints, charge and spin. Both need the same atoms.",
            )
        job = self.workspace.jobs["check"]
        if job.active:
            return placeholder("Checking the end points…", "This spends no call of the calculator.")
        if job.state != "done":
            raise InputError(job.error)
        images, notes, mismatch = job.result()
        if mismatch is None:
            return path_preview(images, notes)
        buttons = [
            controls.button(remedy.label, self._callback(partial(self.form.apply, remedy)))
            for remedy in mismatch.remedies
        ]
        return column(html(self._error_html(mismatch.cause)), row(*buttons))

    def _stepper_tab(self) -> Any:
        self._stepper = None
        source = self._runs.folders[self._run_choice.value] or example_search()
        self._stepper = NEBStepper(source, unit=self.unit, nested=True)
        self._stepper.param.watch(lambda *_: self._code.update(), ["iteration", "image", "picked", "level"])
        return self._stepper

    def _search_python(self) -> str:
        source = self._runs.python(self._run_choice.value)
        return self._stepper.python(source) if self._stepper and self._stepper.ready else script(source)

    def _saddle_file(self) -> io.StringIO:
        text = io.StringIO()
        ase.io.write(text, self._search_with_bands().saddle, format="extxyz")  # type: ignore[arg-type]
        return text

    def _stored_analysis(self) -> dict[str, Any] | None:
        folder, search = self._runs.writable_folder(self._run_choice.value), self._readable_search()
        return analysing.analysis_in(folder, search) if folder and search else None

    def _rates_key(self) -> Any:
        label, search = self._run_choice.value, self._readable_search()
        job = self.workspace.jobs.get("analysis")
        return label, search and (search.status, search.calls), job and (job.created, job.active)

    def _rates_tab(self) -> Any:
        label, search = self._run_choice.value, self.search
        if search is None or search.saddle is None:
            return placeholder("No saddle yet", "A search can be analysed once it has converged.")
        if not self._has_calculator(label):
            return placeholder("Analyse this run with mx.analyse", _NO_CALCULATOR)
        if self._is_being_analysed(label):
            return placeholder("Analysing…", "The results appear here.")
        if stored := self._stored_analysis():
            return rates_view(search, stored)
        return placeholder(
            "From the saddle to a rate",
            "Analyse spends true calls on the vibrations, and on the way down from the saddle. Naming only "
            "the atoms that take part, such as an adsorbate, spends fewer.",
        )

    def _rates_python(self) -> str:
        options = stored["options"] if (stored := self._stored_analysis()) else {}
        analysis = call("analysis = mx.analyse", Code("search, calculator"), **options)
        return script(self._runs.python(self._run_choice.value), analysis, "print(analysis.rows())")

    def _comparison_key(self) -> Any:
        return self.unit, self._comparison.key, self.workspace.running("classic"), self._run_choice.value

    def _comparison_tab(self) -> Any:
        cost = f"For {self._run_choice.value}. It spends true calls, usually many more than the search did."
        warning = html(muted(cost), sizing_mode=None, margin=(8, 10), align="end")
        return column(self._comparison.view(self.unit), row(self._classic_calls, self._classic, warning))

"""From two end points to a barrier: check, preview, run, watch and compare."""

import io
import os
from collections.abc import Mapping
from functools import cache
from pathlib import Path
from typing import Any

import ase.io
import panel as pn

from mlpexplorer.data.examples import EXAMPLES, example
from mlpexplorer.errors import InputError
from mlpexplorer.jobs import searching
from mlpexplorer.jobs.job import BRIEF, LONG
from mlpexplorer.jobs.searching import BUILT_IN, SearchRequest
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.watching import current_search, runs_in, stamp
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.paths import RUN_COLOURS
from mlpexplorer.search.calculators import CalculatorSource
from mlpexplorer.search.result import Search
from mlpexplorer.widgets import controls
from mlpexplorer.widgets.comparison import comparison
from mlpexplorer.widgets.desk import Desk, Tab
from mlpexplorer.widgets.parts import alert, column, empty, heading, html, muted, row
from mlpexplorer.widgets.path_preview import path_preview
from mlpexplorer.widgets.search_form import SearchForm
from mlpexplorer.widgets.stepper import NEBStepper

_SHOWCASE = SearchRequest(example="au-on-al", fmax=0.01)
_SHOWCASE_LABEL = "Example: au-on-al"
_TOY = "EMT is made for Al, Ni, Cu, Pd, Ag, Pt and Au. Its numbers for H, C, N and O are not chemistry."


@cache
def showcase() -> Search:
    from mlpexplorer.search.neb import ml_neb  # loads torch, which looking at a run does not need

    return ml_neb(*example(_SHOWCASE.example), fmax=_SHOWCASE.fmax)


class SearchLauncher(Desk):
    """`folder` is a run folder or a folder of them, to look at. `calculators` are offered by their names."""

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
        self._served, self._own = Path(folder) if folder else None, dict(calculators or {})
        self._stepper: NEBStepper | None = None
        self.form = SearchForm(self.workspace, self._own, self._action, self.check)
        self._run = controls.button("Run", self._action(self.run))
        self._resume = controls.button("Resume", self._action(self.resume), color="primary")
        self._stop = controls.button("Stop", self._action(self.stop))
        self._progress = html("")
        # The browser sends back only a label, so it can name no other path.
        self._runs = self._find_runs()
        self._shown = controls.select("Run to show", list(self._runs))
        self._compared = controls.ticks([])
        self._saddle = controls.download("Saddle", "saddle.extxyz", self._saddle_file)
        self._report = self._report_button("search.html", self._ready)
        self._classic = controls.button("Run classic NEB", self._action(self.run_classic), align="end")
        self._classic_calls = controls.field(
            pn.widgets.IntInput, "Its most calls", value=500, step=100, start=10, end=5000, width=110
        )
        self._place = html("")
        controls.on_change(self._action(self._open), self._shown)
        controls.on_change(self._action(lambda: None), self._compared)
        self.param.watch(lambda _: self._stepper and self._stepper.param.update(unit=self.unit), "unit")
        opening = self._restore()
        form = [*self.form.items, row(self._resume, self._run, self._stop), self._progress]
        form += [html(heading("Results")), self._shown, self._place, row(self._saddle, self._report)]
        tabs = {
            "First path": Tab(self._preview_key, self._preview, lambda: self.form.request.python_preview()),
            "Search": Tab(lambda: self._shown.value, self._step, self._search_python),
            "Compare": Tab(self._comparison_key, self._comparison, self._comparison_python, self._compared),
        }
        self._compose(form, tabs, **{"tab": opening} | params)

    @property
    def search(self) -> Search | None:
        """The run that is shown, as far as it has come."""
        return self._search(self._shown.value)

    def check(self) -> None:
        """Checks the form's end points, and shows the first path."""
        self.tab = "First path"
        self._changed()

    def run(self) -> None:
        """Starts what the form describes, in a new run folder."""
        request = self._valid_request()
        self._start(request, self.workspace.new_folder("searches", request.title))

    def resume(self) -> None:
        """Goes on with the run that is shown, under the form's fmax and number of calls."""
        if not self._resumable():
            raise InputError("Only an unfinished run of the form's end points and calculator can be resumed.")
        self._start(self._valid_request(), self._runs[self._shown.value])  # type: ignore[arg-type]

    def stop(self) -> None:
        for kind in ("search", "classic"):
            self.workspace.stop(kind)
        self._changed()

    def run_classic(self) -> None:
        """ASE's own NEB for the run that is shown, to count its calls."""
        label, search = self._shown.value, self._ready()
        request, folder = self._request_of(label), self._runs[label]
        if request is None or request.calculator not in [*BUILT_IN, *self._own]:
            raise InputError("This page does not have that run's calculator. Start the run from here first.")
        folder = folder or self._showcase_folder() or self.workspace.new_folder("examples", _SHOWCASE.example)
        ends, own = [search.initial, search.final], self._own.get(request.calculator)
        arguments = request, own, ends, self._classic_calls.value, folder
        self.workspace.start("classic", LONG, searching.run_classic, *arguments, about=label)
        self._changed()

    def _valid_request(self) -> SearchRequest:
        request = self.form.request
        if self.workspace.running("search"):
            raise InputError("A search is running already. Wait for it, or stop it.")
        if not request.complete or not request.calculator:
            raise InputError("Choose a calculator." if request.complete else "Upload both end points first.")
        return request

    def _start(self, request: SearchRequest, folder: Path) -> None:
        request.save(folder)
        own = self._own.get(request.calculator)
        self.workspace.start("search", LONG, searching.run_search, request, own, folder, about=folder)
        self._list_runs()
        self._shown.value, self.tab = folder.name, "Search"
        self._changed()

    def _find_runs(self) -> dict[str, Path | None]:
        runs: dict[str, Path | None] = {run.name: run for run in self.workspace.folders("searches")}
        runs |= {f"Folder: {run.resolve().name}": run for run in runs_in(self._served, studies=False)}
        return runs | {_SHOWCASE_LABEL: None}

    def _list_runs(self) -> None:
        self._runs = self._runs | self._find_runs()
        controls.offer(self._shown, list(self._runs))

    def _is_own(self, label: str) -> bool:
        return (folder := self._runs[label]) is not None and folder.parent.parent == self.workspace.folder

    def _request_of(self, label: str) -> SearchRequest | None:
        if (folder := self._runs[label]) is None:
            return _SHOWCASE
        return SearchRequest.load(folder) if self._is_own(label) else None

    def _search(self, label: str) -> Search | None:
        return current_search(folder.absolute()) if (folder := self._runs[label]) else showcase()

    def _ready(self) -> Search:
        if (search := self.search) is None or not search.iterations:
            raise InputError("That run has made no call between its end points yet.")
        return search

    def _showcase_folder(self) -> Path | None:
        return next(iter(self.workspace.folders("examples")), None)

    def _restore(self) -> str:
        """Goes back to what this user did last, and gives its tab."""
        checked, searched = (self.workspace.jobs.get(kind) for kind in ("check", "search"))
        served = [label for label, folder in self._runs.items() if folder and not self._is_own(label)]
        self._shown.value = searched.about.name if searched else next(iter(served or self._runs))
        fresh = checked is not None and (searched is None or checked.created > searched.created)
        if request := checked.about if checked and fresh else self._request_of(self._shown.value):
            self.form.fill(request)
        return "First path" if fresh else "Search"

    def _open(self) -> None:
        if request := self._request_of(self._shown.value):
            with self._quietly():
                self.form.fill(request)
        self.tab = "Compare" if self.tab == "Compare" else "Search"

    def _resumable(self) -> bool:
        label, wanted = self._shown.value, self.form.request
        stored = self._request_of(label) if self._is_own(label) else None
        if stored is None or not wanted.continues(stored):
            return False
        search = self._shown_search()
        return search is None or not search.converged or search.fmax != wanted.fmax

    def _shown_search(self) -> Search | None:
        try:
            return self.search
        except InputError:  # its tab says so
            return None

    def _busy(self) -> bool:
        return any(map(self.workspace.running, ("check", "search", "classic")))

    def _watching(self) -> bool:
        return self._served is not None  # a cluster job may be writing there

    def _sync(self) -> None:
        self._list_runs()
        self.form.sync()
        request, jobs, label = self.form.request, self.workspace.jobs, self._shown.value
        checked = jobs.get("check")
        if (
            self.tab == "First path"
            and request.complete
            and (not checked or checked.about.ends != request.ends)
        ):
            self.workspace.start("check", BRIEF, searching.check_ends, request, about=request)
        if self._stepper:
            self._stepper.refresh()
        running, search = self.workspace.running("search"), self._shown_search()
        self._resume.visible = not running and self._resumable()
        self._run.param.update(disabled=running, color="default" if self._resume.visible else "primary")
        self._run.label = "Run afresh" if self._resume.visible else "Run"
        self._stop.disabled = not (running or self.workspace.running("classic"))
        self._classic.disabled = self.workspace.running("classic")
        self._saddle.disabled = not (search and search.converged)
        self._report.disabled = not (search and search.iterations)
        doing = {"search": "Searching", "classic": "Running classic NEB"}
        states = [
            self._status(job := jobs.get(k), text, *(job.reports[-1:] if job else []))
            for k, text in doing.items()
        ]
        self._progress.object = "".join(states) + alert(_TOY) * self._toy(request)
        folder = self._runs[label]
        self._place.object = muted(f"Kept in {self.workspace.shown(folder)}") if folder else ""
        if self.tab == "Compare":
            self._offer_comparison(label)

    def _toy(self, request: SearchRequest) -> bool:
        if request.calculator != "emt":
            return False
        if request.example:
            return EXAMPLES[request.example].calculator != "emt"
        job = self.workspace.jobs.get("check")
        return bool(job and job.about.ends == request.ends and {*"HCNO"} & {*job.reports})

    def _preview_key(self) -> Any:
        job = self.workspace.jobs.get("check")
        return self.form.request.ends, job and (job.created, job.state)

    def _preview(self) -> Any:
        if not self.form.request.complete:
            return empty(
                "Upload the initial and the final state",
                "Extended XYZ, ASE trajectories, POSCAR, CIF and other common formats are read, with their "
                "constraints. Both need the same atoms in the same order.",
            )
        job = self.workspace.jobs["check"]
        if job.active:
            return empty("Checking the end points…", "This spends no call of the calculator.")
        if job.state != "done":
            raise InputError(job.error)
        return path_preview(*job.result())

    def _step(self) -> Any:
        self._stepper = None
        source = self._runs[self._shown.value] or showcase()
        self._stepper = NEBStepper(source, unit=self.unit, nested=True)
        self._stepper.param.watch(lambda *_: self._code.update(), ["iteration", "image", "picked"])
        return self._stepper

    def _search_python(self) -> str:
        request = self._request_of(self._shown.value)
        source = request.python() if request else f"search = mx.load({str(self._runs[self._shown.value])!r})"
        return self._stepper.python(source) if self._stepper and self._stepper.ready else script(source)

    def _saddle_file(self) -> io.StringIO:
        text = io.StringIO()
        ase.io.write(text, self._ready().saddle, format="extxyz")  # type: ignore[arg-type]
        return text

    def _offer_comparison(self, label: str) -> None:
        controls.offer(self._compared, list(self._runs))
        if label not in self._compared.value:
            self._compared.value = [*self._compared.value, label]

    def _chosen(self) -> dict[str, Path | None]:
        return {label: self._runs[label] for label in self._compared.value}

    def _comparison_key(self) -> Any:
        stamps = [(label, folder and stamp(folder)) for label, folder in self._chosen().items()]
        return self.unit, stamps, self.workspace.running("classic"), self._shown.value

    def _comparison(self) -> Any:
        searches, classics, faults = {}, {}, []
        for label, folder in list(self._chosen().items())[-len(RUN_COLOURS) :]:
            try:
                if (search := self._search(label)) and search.iterations:
                    searches[label] = search
            except InputError as error:
                faults.append(self._failure(error))
            place = folder if self._is_own(label) else None if folder else self._showcase_folder()
            if place and (classic := searching.classic_in(place)):
                classics[label] = classic
        if len(self._compared.value) > len(RUN_COLOURS):
            faults.append(alert(f"The last {len(RUN_COLOURS)} of the ticked runs are shown."))
        shown = (
            comparison(searches, classics, self.unit) if searches else empty("No ticked run has a path yet")
        )
        cost = muted(f"For {self._shown.value}. It spends true calls, usually many more than the search did.")
        start = row(
            self._classic_calls, self._classic, html(cost, sizing_mode=None, margin=(8, 10), align="end")
        )
        return column(html("".join(faults)), shown, start)

    def _comparison_python(self) -> str:
        lines = ["from mlpexplorer.plots.paths import compare_calls, compare_profiles"]
        lines += ["from mlpexplorer.search.classic import classic_neb", "searches, classics = {}, {}"]
        for label, folder in self._chosen().items():
            request = self._request_of(label)
            lines.append(request.python() if request else f"search = mx.load({str(folder)!r})")
            lines.append(f"searches[{label!r}] = search")
            place = folder or self._showcase_folder()
            if request and place and (stored := searching.classic_in(place)):
                options = {"fmax": stored["fmax"], "max_calls": stored["max_calls"]}
                lines.append(
                    call("classic = classic_neb", Code("search.initial, search.final, calculator"), **options)
                )
                lines.append(f"classics[{label!r}] = classic._asdict()")
        unit = repr(self.unit)
        return script(
            *lines, f"mx.show(compare_profiles(searches, {unit}), compare_calls(searches, classics, {unit}))"
        )

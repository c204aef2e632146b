"""The searches that a user can look at: their own, the served ones, and an example."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.data.examples import example
from mlpexplorer.errors import InputError
from mlpexplorer.jobs import searching
from mlpexplorer.jobs.job import Job
from mlpexplorer.jobs.search_code import as_comment, search_code
from mlpexplorer.jobs.searching import SearchRequest
from mlpexplorer.jobs.watching import current_search, runs_in
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.runs.journal import is_being_written
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.search.bands import loading_code

_EXAMPLE = SearchRequest(example="au-on-al", fmax=0.01)


@cache
def example_search() -> Search:
    from mlpexplorer.search.api import ml_neb  # loads torch, which looking at a run does not need

    return ml_neb(*example(_EXAMPLE.example), fmax=_EXAMPLE.fmax)


@dataclass(frozen=True)
class Run:
    """One entry of the list. All that it says is read afresh from its folder and the user's jobs."""

    label: str
    folder: Path | None  # the example has none
    is_own: bool
    workspace: Workspace
    calculators: Mapping[str, CalculatorSource]

    @property
    def name(self) -> str:
        """For the names of downloads."""
        return self.folder.resolve().name if self.folder else _EXAMPLE.example

    @property
    def request(self) -> SearchRequest | None:
        """What it was last started with, or None for a served run."""
        if self.folder is None:
            return _EXAMPLE
        return SearchRequest.load(self.folder) if self.is_own else None

    def read(self) -> Search | None:
        """The search, or None before its first iteration. Raises if its folder is damaged."""
        return current_search(self.folder.absolute()) if self.folder else example_search()

    @property
    def search(self) -> Search | None:
        """Likewise, but None if it is damaged, which the Search tab tells."""
        with suppress(InputError):
            return self.read()
        return None

    @property
    def confirmed(self) -> Search | None:
        return search.confirmed if (search := self.search) else None

    @property
    def extras(self) -> Path | None:
        """Where this user's classic NEB and analysis of the run are kept, or None if there is no place."""
        if self.folder is None:
            return next(iter(self.workspace.folders("examples")), None)
        return self.folder if self.is_own else None

    def job(self, kind: str) -> Job | None:
        """The user's latest job of this kind, if it is about this run."""
        job = self.workspace.jobs.get(kind)
        return job if job and job.about == self.extras else None

    def is_busy(self, *kinds: str) -> bool:
        return any(job and job.active for job in map(self.job, kinds))

    @property
    def state(self) -> tuple[str, str]:
        """Of one's own run: "running", "stopped", "failed" and why, "interrupted", or "" after a verdict."""
        if not (self.is_own and self.folder):
            return "", ""
        if self.is_busy("search"):
            return "running", ""
        if ending := searching.ending_in(self.folder):
            return ending
        if (search := self.search) and search.status != "unfinished":
            return "", ""
        return "running" if is_being_written(self.folder) else "interrupted", ""  # by another notebook

    def calculator(self) -> tuple[SearchRequest, CalculatorSource]:
        """The request and any own calculator, for more true calls on this run."""
        request = self.request
        if request is None or not (request.is_named or request.calculator in self.calculators):
            raise InputError("This page does not have that run's calculator. Start the run from here first.")
        return request, self.calculators.get(request.calculator)

    def make_extras(self) -> Path:
        return self.extras or self.workspace.new_folder("examples", self.name)

    @property
    def is_repeatable(self) -> bool:
        """Whether one call of `ml_neb`, on a calculator that a script can make, ends where this run has."""
        request, search = self.request, self.search
        finished = search is not None and search.status != "unfinished"
        return bool(request and request.is_named and not request.resumed and finished)

    def python(self) -> str:
        """The code that makes the variable `search`: by searching again, or else from the run folder."""
        request, loading = self.request, loading_code(self.folder and self.folder.absolute())
        if request is None:
            return loading
        if self.is_repeatable or self.search is None:
            return search_code(request)
        return f"# To search afresh:\n{as_comment(search_code(request))}\n{loading}"


class RunList:
    """The runs by label. The browser sends back only a label, so it cannot name any other path."""

    def __init__(
        self, workspace: Workspace, served: Path | None, calculators: Mapping[str, CalculatorSource]
    ) -> None:
        self._workspace, self.served, self._calculators = workspace, served, calculators
        self.runs: dict[str, Run] = {}
        self.choice = controls.select("Run to show", [])
        self.update()
        foreign = [label for label, run in self.runs.items() if run.folder and not run.is_own]
        self.choice.value = next(iter(foreign or self.runs))

    @property
    def shown(self) -> Run:
        return self.runs[self.choice.value]

    def update(self) -> None:
        found: list[Any] = [(folder.name, folder, True) for folder in self._workspace.folders("searches")]
        found += [
            (f"Folder: {run.resolve().name}", run, False) for run in runs_in(self.served, studies=False)
        ]
        found.append((f"Example: {_EXAMPLE.example}", None, False))
        # Folders come in the order of their last change, and a menu must not shuffle as they are written.
        order = {label: place for place, label in enumerate(self.runs)}
        found.sort(key=lambda each: order.get(each[0], -1))
        self.runs = {each[0]: Run(*each, self._workspace, self._calculators) for each in found}  # type: ignore[call-arg]
        controls.set_options(self.choice, list(self.runs))
        job = self._workspace.jobs.get("search")
        if (
            job
            and job.state in ("failed", "stopped")
            and job.about.is_dir()
            and not searching.ending_in(job.about)
        ):
            searching.keep_ending(job.about, job.state, job.error)

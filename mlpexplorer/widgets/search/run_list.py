"""The searches that a user can look at: their own, the served ones, and an example."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

from mlpexplorer.data.examples import example
from mlpexplorer.jobs.search_code import search_code
from mlpexplorer.jobs.searching import SearchRequest
from mlpexplorer.jobs.snippets import as_comment
from mlpexplorer.jobs.watching import current_search, runs_in
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.launching.run_menu import ListedRun, RunMenu
from mlpexplorer.widgets.search.bands import loading_code

_EXAMPLE = SearchRequest(example="au-on-al", fmax=0.01)


@cache
def example_search() -> Search:
    from mlpexplorer.search.api import ml_neb  # loads torch, which looking at a run does not need

    return ml_neb(*example(_EXAMPLE.example), fmax=_EXAMPLE.fmax)


@dataclass(frozen=True)
class Run(ListedRun):
    """A search. The example has no folder."""

    kind = "search"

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
        return self.result

    @property
    def confirmed(self) -> Search | None:
        return search.confirmed if (search := self.search) else None

    @property
    def extras(self) -> Path | None:
        """Where this user's classic NEB and analysis of the run are kept, or None if there is no place."""
        if self.folder is None:
            return next(iter(self.workspace.folders("examples")), None)
        return super().extras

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


class RunList(RunMenu[Run]):
    def _find(self) -> list[Run]:
        example = Run(f"Example: {_EXAMPLE.example}", None, False, self._workspace, self._calculators)
        return [*self._entries(Run, "searches", runs_in(self.served)), example]

"""The searches that a user can look at: their own, the served ones, and an example."""

from functools import cache
from pathlib import Path

from mlpexplorer.data.examples import example
from mlpexplorer.jobs.searching import SearchRequest
from mlpexplorer.jobs.watching import current_search, runs_in
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.search.bands import loading_code

_EXAMPLE = SearchRequest(example="au-on-al", fmax=0.01)


@cache
def example_search() -> Search:
    from mlpexplorer.search.api import ml_neb  # loads torch, which looking at a run does not need

    return ml_neb(*example(_EXAMPLE.example), fmax=_EXAMPLE.fmax)


class RunList:
    """Run folders by label. The browser sends back only a label, so it cannot name any other path."""

    def __init__(self, workspace: Workspace, served: Path | None) -> None:
        self._workspace, self.served = workspace, served
        self.folders: dict[str, Path | None] = {}  # the example has none
        self.update()

    def update(self) -> None:
        self.folders |= {run.name: run for run in self._workspace.folders("searches")}
        self.folders |= {f"Folder: {run.resolve().name}": run for run in runs_in(self.served, studies=False)}
        self.folders[f"Example: {_EXAMPLE.example}"] = None

    def is_own(self, label: str) -> bool:
        return (folder := self.folders[label]) is not None and folder.parent.parent == self._workspace.folder

    def request(self, label: str) -> SearchRequest | None:
        """What the run was started with, or None for a served run."""
        if (folder := self.folders[label]) is None:
            return _EXAMPLE
        return SearchRequest.load(folder) if self.is_own(label) else None

    def search(self, label: str) -> Search | None:
        return current_search(folder.absolute()) if (folder := self.folders[label]) else example_search()

    def writable_folder(self, label: str) -> Path | None:
        """Where this user's classic NEB and analysis of the run are kept, or None if there is no place."""
        if self.folders[label] is None:
            return next(iter(self._workspace.folders("examples")), None)
        return self.folders[label] if self.is_own(label) else None

    def python(self, label: str) -> str:
        """The code that makes the variable `search`."""
        request = self.request(label)
        return request.python() if request else loading_code(self.folders[label])

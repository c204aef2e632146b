"""The runs of one kind that a user can look at."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Job
from mlpexplorer.jobs.requests import ending_in, keep_ending
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.runs.journal import is_being_written
from mlpexplorer.widgets.common import controls


@dataclass(frozen=True)
class ListedRun:
    """One entry of the menu. All that it says is read afresh from its folder and the user's jobs."""

    kind: ClassVar[str]  # of the job that writes such a run

    label: str
    folder: Path | None
    is_own: bool
    workspace: Workspace
    calculators: Mapping[str, CalculatorSource]

    @property
    def request(self) -> Any:
        """The `RunRequest` that it was last started with, or None for a served run."""
        raise NotImplementedError

    def read(self) -> Any:
        """The result, or None while there is nothing to show. Raises if its folder is damaged."""
        raise NotImplementedError

    @property
    def result(self) -> Any:
        """Likewise, but None if it is damaged, which the run's tab tells."""
        with suppress(InputError):
            return self.read()
        return None

    @property
    def extras(self) -> Path | None:
        """Where this user's jobs on the run write, or None if there is no place."""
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
        if self.is_busy(self.kind):
            return "running", ""
        if ending := ending_in(self.folder):
            return ending
        if (result := self.result) and result.status != "unfinished":
            return "", ""
        return "running" if is_being_written(self.folder) else "interrupted", ""  # by another notebook

    def calculator(self) -> tuple[Any, CalculatorSource]:
        """The request and any own calculator, for more true calls on this run."""
        request = self.request
        if request is None or not (request.is_named or request.calculator in self.calculators):
            raise InputError("This page does not have that run's calculator. Start the run from here first.")
        return request, self.calculators.get(request.calculator)


class RunMenu[Run: ListedRun]:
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

    def _find(self) -> list[Run]:
        """At least one run."""
        raise NotImplementedError

    def _entries(self, make: type[Run], section: str, served: list[Path]) -> list[Run]:
        """The user's own runs in a section of the workspace, and then the served ones."""
        found = [(folder.name, folder, True) for folder in self._workspace.folders(section)]
        found += [(f"Folder: {folder.resolve().name}", folder, False) for folder in served]
        return [make(*each, self._workspace, self._calculators) for each in found]

    def update(self) -> None:
        # Folders come in the order of their last change, and a menu must not shuffle as they are written.
        order = {label: place for place, label in enumerate(self.runs)}
        self.runs = {run.label: run for run in sorted(self._find(), key=lambda run: order.get(run.label, -1))}
        controls.set_options(self.choice, list(self.runs))
        job = self._workspace.jobs.get(self.shown.kind)
        if job and job.state in ("failed", "stopped") and job.about.is_dir() and not ending_in(job.about):
            keep_ending(job.about, job.state, job.error)

"""The runs of active learning that a user can look at: their own, the served ones, and one in memory."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.jobs.learning import LearningRequest
from mlpexplorer.jobs.snippets import as_comment
from mlpexplorer.jobs.watching import current_learning, runs_in
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.learning.result import LearningRun
from mlpexplorer.widgets.launching.run_menu import ListedRun, RunMenu
from mlpexplorer.widgets.learning.outcome import loading_code

SECTION = "learning"  # of a workspace


@dataclass(frozen=True)
class Run(ListedRun):
    """Without a folder, it is the `given` run or stands for none."""

    kind = "learning"

    given: LearningRun | None = None

    @property
    def name(self) -> str:
        """For the names of downloads."""
        return self.folder.resolve().name if self.folder else "learning"

    @property
    def request(self) -> LearningRequest | None:
        return LearningRequest.load(self.folder) if self.is_own and self.folder else None

    def read(self) -> LearningRun | None:
        return current_learning(self.folder.absolute()) if self.folder else self.given

    @property
    def is_running(self) -> bool:
        """Whether it is one's own and going on. Another's journal cannot tell."""
        return self.state[0] == "running"

    @property
    def target(self) -> float | None:
        """A journal tells it only once the run has ended."""
        request, result = self.request, self.result
        if request and (self.is_running or not result or result.target is None):
            return request.target
        return result.target if result else None

    def python(self) -> str:
        """The code that makes the variable `run`. A fit need not repeat exactly, so it reads the folder."""
        request, loading = self.request, loading_code(self.folder and self.folder.absolute())
        return (
            f"# To learn afresh:\n{as_comment(request.code(self.folder))}\n{loading}" if request else loading
        )


class RunList(RunMenu[Run]):
    def __init__(
        self,
        workspace: Workspace,
        served: Path | None,
        calculators: Mapping[str, CalculatorSource],
        given: LearningRun | None,
    ) -> None:
        self._given = [Run("The given run", None, False, workspace, calculators, given)] if given else []
        super().__init__(workspace, served, calculators)

    def _find(self) -> list[Run]:
        runs = self._given + self._entries(Run, SECTION, runs_in(self.served, learning=True))
        return runs or [Run("None yet", None, False, self._workspace, self._calculators)]

"""The studies that a page offers, and the chosen one as it stands."""

import time
from functools import cached_property
from pathlib import Path
from typing import Any

from mlpexplorer.curves.coverage import count_unfinished
from mlpexplorer.curves.result import BUNDLED, LearningCurves
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.snippets import call
from mlpexplorer.jobs.studying import SECTION, save_study
from mlpexplorer.jobs.watching import runs_in, stamp
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.widgets.common import controls

_GIVEN = "Your study"
_RELOAD_SECONDS = 2.0  # between reloads of a growing study, each of which redraws its plot


class StudyList:
    def __init__(self, workspace: Workspace, given: LearningCurves | None, served: Path | None) -> None:
        self._workspace, self._given, self._served = workspace, given, served
        self.curves: LearningCurves | None = None  # None while the study has not begun
        self.unfinished, self.error = 0, ""
        self.version: tuple[str, Any] = ("", None)  # the label, and the stamp of the journal
        self._loaded_at = 0.0
        # The browser sends back only a label, so it can name no other path.
        self._folders = self._find()
        self.menu = controls.select("Study", list(self._folders))

    @property
    def folder(self) -> Path | None:
        return self._folders[self.menu.value]

    @property
    def name(self) -> str:
        return self.folder.resolve().name if self.folder else "study"

    @property
    def can_grow(self) -> bool:
        """Whether fits go into its own folder. Any other study is copied first."""
        if self.folder is None or self.folder in BUNDLED.values():
            return False
        return self.menu.value == _GIVEN or self._workspace.owns(self.folder)

    @property
    def others_may_write(self) -> bool:
        return self._served is not None or bool(self._given and self._given.folder)

    def require(self) -> LearningCurves:
        if self.curves is None:
            raise InputError(self.error or "The study has not begun yet.")
        return self.curves

    def choose(self, label: str | None) -> None:
        self._list()
        self.menu.value = label if label in self._folders else next(iter(self._folders))

    def sync(self) -> None:
        self._list()
        label, folder = self.menu.value, self.folder
        now = label, folder and stamp(folder)
        too_soon = self._workspace.running("study") and time.monotonic() < self._loaded_at + _RELOAD_SECONDS
        if now == self.version or (too_soon and label == self.version[0]):
            return
        self.version, self._loaded_at, self.error = now, time.monotonic(), ""
        try:
            self.curves = self._given if folder is None else LearningCurves.load(folder) if now[1] else None
        except InputError as error:
            self.curves, self.error = None, str(error)
        self.unfinished = count_unfinished(self.curves) if self.curves else 0

    def python(self) -> str:
        """The line that opens the study, from any folder."""
        folder = self.folder or self._saved
        name = next((name for name, place in BUNDLED.items() if place == folder), str(folder.absolute()))
        return call("curves = mx.load", name)

    @cached_property
    def _saved(self) -> Path:
        """A copy of a study that is only in memory."""
        save_study(self.require(), folder := self._workspace.new_folder("data", "study"))
        return folder

    def _list(self) -> None:
        self._folders = self._find()
        controls.set_options(self.menu, list(self._folders))

    def _find(self) -> dict[str, Path | None]:
        studies: dict[str, Path | None] = {}
        if self._given and (self._given.folder is None or self._given.folder.is_dir()):
            studies[_GIVEN] = self._given.folder
        studies |= {f"Folder: {run.resolve().name}": run for run in runs_in(self._served, studies=True)}
        studies |= {f"Example: {name}": folder for name, folder in BUNDLED.items()}
        own = self._workspace.folders(SECTION)
        return studies | {each.name: each for each in own if stamp(each) or self._workspace.is_in_use(each)}

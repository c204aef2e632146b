"""The user's trained models. A page shows, tests and downloads the chosen one alone."""

from functools import lru_cache
from pathlib import Path

from mlpexplorer.jobs.training import FOR_LAMMPS, MODEL, TrainedModel, is_trained
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import html, muted

SECTION = "models"  # of the workspace


class ModelList:
    def __init__(self, workspace: Workspace) -> None:
        self._workspace, self._folders = workspace, dict[str, Path]()
        self._read = lru_cache(1)(lambda folder, _: TrainedModel(folder))
        self.menu = controls.select("Trained model", {})
        self.download = controls.download("Download the model", lambda: f"{self.menu.value}.mlp", self._file)
        self.export = controls.download("Export for LAMMPS", FOR_LAMMPS, self._lammps_file)
        self.location = html("")
        self.sync()
        # A notebook recalls none, so its `model` is never one that another notebook has trained.
        if recalled := workspace.recall(SECTION):
            self.menu.value = recalled if recalled in self._folders else next(iter(self._folders), None)

    @property
    def folder(self) -> Path | None:
        return self._folders.get(self.menu.value)

    @property
    def chosen(self) -> TrainedModel | None:
        """The same object for as long as its files are the same."""
        return self._read(self.folder, (self.folder / MODEL).stat().st_mtime_ns) if self.folder else None

    def choose(self, folder: Path | None) -> None:
        self.sync()
        self.menu.value = folder.name if folder and folder.name in self._folders else None
        self.remember(self.menu.value)

    def remember(self, name: str | None) -> None:
        """Makes this the model that a reloaded page opens on."""
        self._workspace.remember(SECTION, name)

    def sync(self) -> None:
        self._folders = {each.name: each for each in self._workspace.folders(SECTION) if is_trained(each)}
        controls.set_options(self.menu, {"None": None} | {name: name for name in self._folders})
        self.menu.visible, self.download.visible = bool(self._folders), self.folder is not None
        file, exported = self._file(), self._lammps_file()
        self.export.visible = bool(exported and exported.is_file())
        self.location.object = muted(f"Kept as {self._workspace.shown(file)}") if file else ""

    def _file(self) -> Path | None:
        return self.folder and self.folder / MODEL

    def _lammps_file(self) -> Path | None:
        return self.folder and self.folder / FOR_LAMMPS

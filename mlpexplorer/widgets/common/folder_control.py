"""Renaming and deleting one of the user's own runs, studies or models."""

from collections.abc import Callable
from pathlib import Path

import panel as pn

from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.actions import ActionBar
from mlpexplorer.widgets.common.layout import alert, column, html


class FolderControl(pn.viewable.Viewer):
    """Made by `JobPage._folder_control`. It shows only while the chosen folder is the user's own."""

    def __init__(
        self,
        workspace: Workspace,
        new_bar: Callable[[], ActionBar],
        chosen: Callable[[], Path | None],
        changed: Callable[[Path | None], None],
    ) -> None:
        super().__init__()
        self._workspace, self._chosen, self._changed = workspace, chosen, changed
        self._asking: tuple[str, Path] | None = None  # the question that is open, and about which folder
        self._name, self._warning = controls.text("New name"), html("")
        offer, naming, confirming = new_bar(), new_bar(), new_bar()
        self._offers = [
            offer.add("Rename…", lambda: self._ask("rename")),
            offer.add("Delete…", lambda: self._ask("delete")),
        ]
        naming.add("Rename", self._rename, color="primary")
        confirming.add("Delete for good", self._delete, color="danger")
        for bar in (naming, confirming):
            bar.add("Cancel", lambda: self._ask(None))
        self._steps = {
            None: offer.layout,
            "rename": column(self._name, naming),
            "delete": column(self._warning, confirming),
        }
        self.layout = column()

    def __panel__(self) -> pn.viewable.Viewable:
        return self.layout

    def sync(self) -> None:
        folder = self._chosen()
        if self._asking and self._asking[1] != folder:
            self._asking = None
        owned = folder is not None and self._workspace.owns(folder)
        shown = [self._steps[self._asking[0] if self._asking else None]] * owned
        if self.layout.objects != shown:
            self.layout.objects = shown
        for button in self._offers:
            button.disabled = folder is None or self._workspace.is_in_use(folder)

    def _ask(self, question: str | None) -> None:
        folder = self._chosen()
        self._asking = (question, folder) if question and folder else None
        if folder:
            self._name.value = folder.name
            self._warning.object = alert(f"Delete {folder.name} and all its files? This cannot be undone.")

    def _rename(self) -> None:
        if self._asking:  # not after the first of a double click
            renamed, self._asking = self._workspace.rename(self._asking[1], self._name.value), None
            self._changed(renamed)

    def _delete(self) -> None:
        if self._asking:
            self._workspace.delete(self._asking[1])
            self._asking = None
            self._changed(None)

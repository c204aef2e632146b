"""Starting, extending and resuming a study from a page."""

import shutil
from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path
from typing import Any, NamedTuple

from mlpexplorer.curves.coverage import has_forces, lacking_fits
from mlpexplorer.curves.plan import checked_stability
from mlpexplorer.data.gathering.names import data_name
from mlpexplorer.diagnostics.stability import Conditions
from mlpexplorer.errors import InputError
from mlpexplorer.jobs import studying
from mlpexplorer.jobs.job import LONG
from mlpexplorer.jobs.watching import Stamp, stamp
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import alert, column, html, muted
from mlpexplorer.widgets.curves.forms import StudyForm
from mlpexplorer.widgets.curves.study_list import StudyList
from mlpexplorer.widgets.training.background import Background
from mlpexplorer.widgets.training.data_form import DataForm


class Launch(NamedTuple):
    """What a study's job is about."""

    label: str
    folder: Path
    came_from: str  # the label of the study that was on show
    is_new: bool  # whether the folder was made for this job
    stamp: Stamp  # of its journal at the start


class StudyLauncher:
    """The fold "Run more fits". Each of `start`, `extend` and `resume` leaves the job's study chosen."""

    def __init__(
        self, workspace: Workspace, studies: StudyList, data_form: DataForm, changed: Callable[[], Any]
    ) -> None:
        self._workspace, self._studies, self._data_form = workspace, studies, data_form
        self.is_new = controls.select("Fits for", {"this study": False, "a new study": True})
        self.form, self.refusals = StudyForm(changed), Background[list[str]]()
        self._upload_status, self._outlook = html(""), html("")
        self._data_fields = column(*data_form.items, self._upload_status, data_form.suspect_buttons)
        self.fold = controls.Fold(
            "Run more fits", self.is_new, self._data_fields, *self.form.items, self._outlook
        )
        controls.on_change(changed, self.is_new, self.fold.link)

    def sync(self) -> None:
        new, curves, loaded = self.is_new.value, self._studies.curves, self._data_form.loaded
        self._data_fields.visible, self._upload_status.object = new, self._data_form.status_html()
        if new and self.fold.link.value:
            self.form.offer_forces(not loaded or loaded.data.flat_forces is not None)
            self.form.turn_to("", None)
        elif curves and curves.calls and not new:  # a study that is starting has not said yet what it fits
            self.form.offer_forces(any(has_forces(curves, name) for name in curves.datasets))
            self.form.turn_to(self._studies.menu.value, curves)

    def check(self, plain: Callable[[str], str]) -> None:
        """Raises why the form's fits must fail, as far as that is known yet, or else says what they are."""
        outlook = ""
        try:
            if self.fold.link.value:  # the answer loads torch
                request, count = self._ask(self.is_new.value)
                refusals = "".join(alert(plain(reason)) for reason in self.refusals.answer() or [])
                sizes = ", ".join(map(str, request.sizes))
                fits = f"{count:,} fit{'s' * (count > 1)} to run, at {sizes} frames."
                if request.stability:
                    fits += f" Each model then runs {Conditions(**request.stability)}."
                outlook = muted(fits if count else "Only the reference is left to test.") + refusals
        finally:
            self._outlook.object = outlook

    def start(self) -> studying.StudyRequest:
        request, data = self._checked(True), self._data_form.require().data
        name = data_name(self._data_form.title)
        folder = self._workspace.new_folder(studying.SECTION, name)
        self._launch(folder, True, studying.start_study, request, {name: data})
        return request

    def extend(self) -> studying.StudyRequest:
        request = self._checked(False)
        self._grow(studying.extend_study, request)
        self.form.subject = self.form.subject and self._studies.menu.value  # a copy keeps the entries
        return request

    def resume(self) -> None:
        self._grow(studying.resume_study, studying.unfinished_requests(self._studies.require()))

    def clear_up(self) -> None:
        """Removes the folder that was made for a job which has then failed, or has left it as it was."""
        job = self._workspace.jobs.get("study")
        if job is None or job.active or job.reports or not (launch := job.about).is_new:
            return
        job.about = launch._replace(is_new=False)  # only once, as another study may take its name
        if job.state == "failed" or stamp(launch.folder) == launch.stamp:
            shutil.rmtree(launch.folder, ignore_errors=True)
            if self._studies.menu.value == launch.label:
                self._studies.choose(launch.came_from)

    def _ask(self, new: bool) -> tuple[studying.StudyRequest, int]:
        """Begins the slow checks, and returns the request with the number of its fits that are to be run."""
        request = self.form.request
        if new:
            data = self._data_form.data_and_split()[0].data
            self.refusals.ask(
                (self._data_form.key, request), partial(studying.refusals_of_new, request, data)
            )
            return request, len(request.methods) * len(request.sizes) * request.repeats * (
                1 + (request.forces == "both")
            )
        curves = self._studies.require()
        call = vars(request) | {"labels": request.methods, "datasets": curves.datasets}
        checked_stability(request.stability, curves)
        tested = {(row["dataset"], row["reference"]) for row in curves.fixed if row["status"] == "ok"}
        count = len(lacking_fits(curves, call, "lost", "timeout"))
        if not count and tested.issuperset(product(curves.datasets, request.references)):
            raise InputError("The study has all these fits. Add a method, a size or a repeat.")
        self.refusals.ask(
            (self._studies.menu.value, request), partial(studying.refusals_of_more, request, curves)
        )
        return request, count

    def _checked(self, new: bool) -> studying.StudyRequest:
        request, _ = self._ask(new)
        self.refusals.answer(wait=True)
        return request

    def _grow(self, task: Callable[..., None], argument: Any) -> None:
        curves, folder = self._studies.require(), self._studies.folder
        if folder and self._studies.can_grow:
            return self._launch(folder.absolute(), False, task, argument)
        copy = self._workspace.new_folder(studying.SECTION, self._studies.name)
        studying.save_study(curves, copy)
        return self._launch(copy, True, task, argument)

    def _launch(self, folder: Path, is_new: bool, task: Callable[..., None], *arguments: Any) -> None:
        shown = self._studies.menu.value
        launch = Launch(folder.name if is_new else shown, folder, shown, is_new, stamp(folder))
        self._workspace.start("study", LONG, task, *arguments, folder, about=launch)
        self._studies.choose(launch.label)

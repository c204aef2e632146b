"""Choosing a data set. A file that does not settle its units or keys asks for them here."""

import re
from collections.abc import Callable
from functools import cache, cached_property, partial
from pathlib import Path
from typing import Any

import panel as pn

from mlpexplorer.curves.splits import HoldOut
from mlpexplorer.data.catalogue import BUNDLED
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.units import ENERGY, LENGTH, STRESS
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import BRIEF, Job
from mlpexplorer.jobs.reading import DataRequest, Loaded, load_data, loaded, reading_python
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import alert, column, html, muted, placeholder, row
from mlpexplorer.widgets.common.upload import Upload

MOST_BYTES = 200 * 10**6  # in an upload; the server holds each user's data set in memory
_MEMORY = "data upload"
_GIVEN, _UPLOAD, _AS_IN_FILE = "Your data", "Upload my own…", {"as in the file": None}


@cache
def _bundled(name: str) -> Loaded:
    return loaded(DataRequest(name).read())


class DataForm:
    """Chooses a bundled, a given or an uploaded data set. All of a user's forms share one upload."""

    def __init__(
        self,
        workspace: Workspace,
        given: Dataset | None,
        callback: Callable[..., Any],
        plain: Callable[[str], str],
    ) -> None:
        """`plain` puts a message in the form's words."""
        self._workspace, self._plain = workspace, plain
        self._given = None if given is None else loaded(given)
        self._job: Job | None = None
        self._finished_job: Job | None = None
        self._uploaded: Loaded | None = None
        choices = [_GIVEN] * (given is not None) + [*BUNDLED, _UPLOAD]
        self.choice = controls.select("Data set", choices)
        self._upload = Upload(
            workspace,
            MOST_BYTES,
            callback(self._receive),
            title="Labelled frames",
            multiple=True,
            hint=f"Drop or choose files, or a zip or tar of job folders, up to {MOST_BYTES / 1e6:g} MB",
        )

        def choice(label: str, values: Any) -> Any:
            return controls.select(label, _AS_IN_FILE | {name: name for name in values})

        self._options = {
            "energy_unit": choice("Energy unit", ENERGY),
            "length_unit": choice("Length unit", LENGTH),
            "force_unit": choice(
                "Force unit", [f"{energy}/{length}" for energy in ENERGY for length in LENGTH]
            ),
            "gradients": controls.select("It holds", _AS_IN_FILE | {"forces": False, "gradients": True}),
            "energy_key": controls.text("Energy key", placeholder="found"),
            "forces_key": controls.text("Forces key", placeholder="found, or none"),
            "stress_unit": choice("Stress unit", [*STRESS, *(f"minus-{name}" for name in STRESS), "none"]),
            "stress_key": controls.text("Stress key", placeholder="found, or none"),
            "elements": controls.text("Elements of numbered types", placeholder="such as Ge,Te"),
            "skip_suspect": controls.select(
                "Suspect frames", {"ask": None, "leave out": True, "keep": False}
            ),
            "skip_incomplete": controls.checkbox("Skip incomplete frames"),
        }
        fields = list(self._options.values())
        pairs = [controls.field_row(*fields[first : first + 2]) for first in (0, 2, 4, 6)]
        again = controls.button("Read again", callback(self._read_again), color="primary")
        self._fold = controls.Fold("Units and keys", *pairs, *fields[8:], again)
        self.suspect_buttons = row(
            controls.button("Leave them out", callback(partial(self._decide, True)), color="primary"),
            controls.button("Keep them", callback(partial(self._decide, False))),
        )
        self._upload_fields = column(self._upload, self._fold)
        self.items = [self.choice, self._upload_fields]
        controls.on_change(callback(), self.choice)

    @property
    def field_names(self) -> dict[str, Any]:
        """The keywords of `read_dataset`, for a page's messages to call as this form does."""
        return dict(self._options)

    @property
    def job(self) -> Job | None:
        """The reading of the upload, as of the last `sync`. Another tab may have begun a later one."""
        return self._job

    @property
    def loaded(self) -> Loaded | None:
        """The chosen data, or None while there is none to use."""
        if self.choice.value in BUNDLED:
            return _bundled(self.choice.value)
        return self._given if self.choice.value == _GIVEN else self._uploaded

    @property
    def key(self) -> Any:
        """A value that changes whenever `loaded` or `error_message` does."""
        job = self._job if self.choice.value == _UPLOAD else None
        return self.choice.value, job and (job.created, job is self._finished_job)

    @property
    def title(self) -> str:
        if self.choice.value == _UPLOAD and self.job:
            return str(self.job.about.title)
        return "data" if self.choice.value == _GIVEN else self.choice.value

    @property
    def error_message(self) -> str:
        """Why the upload could not be read."""
        error = self._finished_job.error if self.choice.value == _UPLOAD and self._finished_job else ""
        return re.sub(r" Name the format as in [^)]*\)\.", "", error)  # an upload's format cannot be named

    @property
    def _needs_option(self) -> bool:
        """Whether the error asks for an option. Such a message names the option's flag."""
        return "(--" in self.error_message

    def require(self) -> Loaded:
        if (data := self.loaded) is None:
            reading = self.choice.value == _UPLOAD and self.job and not self._finished_job
            raise InputError(
                "The data is being read."
                if reading
                else "Upload data that can be read, or choose a data set."
            )
        if data.undecided:
            raise InputError(str(data.split))
        return data

    def data_and_split(self) -> tuple[Loaded, HoldOut]:
        data = self.require()
        if isinstance(data.split, str):
            raise InputError(data.split)
        return data, data.split

    def status_html(self) -> str:
        """The state of an upload, or its error."""
        if self.error_message:
            asking = " Do so under “Units and keys”, and press “Read again”." * self._needs_option
            return alert(self._plain(self.error_message) + asking, failure=not asking)
        if self.choice.value != _UPLOAD or not self.job:
            return ""
        if self._uploaded and self._uploaded.undecided:
            first = self._uploaded.summary["suspects"][0]
            return alert(f"{self._uploaded.split} In {first['place']}, for one, {first['reason']}.")
        return muted(f"{len(self._uploaded.data):,} frames" if self._uploaded else "Reading…")

    def placeholder_view(self) -> pn.viewable.Viewable:
        """The view to show while nothing is loaded."""
        if self.error_message:
            return html(self.status_html())
        if self.job:
            return placeholder(f"Reading {self.title}…")
        return placeholder(
            "Upload labelled frames",
            "Extended XYZ, .npz, ANI HDF5, n2p2, ASE trajectories and databases, OUTCAR and more. All the "
            "files that you choose together are one data set. Send folders as a zip or tar archive.",
        )

    def python(self) -> str:
        """The lines that read the data. There must be some."""
        if self.choice.value in BUNDLED:
            return DataRequest(self.choice.value).python()
        if self.choice.value == _UPLOAD and self.job and self._uploaded:
            return str(self.job.about.python(self._uploaded.summary["files"], self._uploaded.undecided))
        return self._given_python

    @cached_property
    def _given_python(self) -> str:
        assert self._given
        return reading_python(self._given.data, lambda: self._workspace.new_folder("data", "data"))

    def sync(self) -> None:
        if self.choice.value == _UPLOAD and "data" not in self._workspace.jobs:
            self._read_remembered()
        self._follow(self._workspace.jobs.get("data"))
        self.suspect_buttons.visible = bool(self.loaded and self.loaded.undecided)

    def _read_remembered(self) -> None:
        """Takes the last upload up again after a restart of the server."""
        place, names, options = self._workspace.recall(_MEMORY, ("", [], {}))
        if files := tuple(self._workspace.folder / place / name for name in names):
            self._read(files, options)

    def _follow(self, job: Job | None) -> None:
        self._job = job
        self._upload_fields.visible, self._fold.layout.visible = self.choice.value == _UPLOAD, job is not None
        if job is None or job is self._finished_job:
            return
        self._upload.chosen, self._finished_job, self._uploaded = job.about.title, None, None
        if not job.active:
            self._finished_job, self._uploaded = job, job.result() if job.state == "done" else None
            self._fold.link.value = self._needs_option
            self._fill(job.about.options)

    def _fill(self, options: dict[str, Any]) -> None:
        for name, widget in self._options.items():
            blank = None if isinstance(widget, pn.widgets.Select) else widget.param.value.default
            widget.value = options.get(name, blank)

    def _receive(self, files: list[Path] | InputError) -> None:
        if isinstance(files, InputError):
            raise files
        self._read(tuple(files), {})  # the last file's units say nothing about this one

    def _read_again(self) -> None:
        given = {
            name: widget.value for name, widget in self._options.items() if widget.value not in (None, "")
        }
        if not given["skip_incomplete"]:
            del given["skip_incomplete"]
        if self.job:
            self._read(self.job.about.files, given)

    def _decide(self, skip: bool) -> None:
        if self.job:
            self._read(self.job.about.files, self.job.about.options | {"skip_suspect": skip})

    def _read(self, files: tuple[Path, ...], options: dict[str, Any]) -> None:
        request = DataRequest(files=files, options=options)
        self._workspace.start("data", BRIEF, load_data, request, about=request)
        place = files[0].parent.relative_to(self._workspace.folder)
        self._workspace.remember(_MEMORY, (str(place), [file.name for file in files], options))

"""Browsing a study of learning curves, and starting or extending one."""

import os
import time
from functools import partial
from pathlib import Path
from typing import Any

from mlpexplorer.curves.result import BUNDLED, LearningCurves
from mlpexplorer.data.gathering.names import data_name
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import LONG
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.studying import StudyRequest, copy_study, extend_study, start_study
from mlpexplorer.jobs.watching import runs_in, stamp
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.browsing import only
from mlpexplorer.plots.units import duration
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.job_page import JobPage, Tab
from mlpexplorer.widgets.common.layout import heading, html, muted, placeholder, row
from mlpexplorer.widgets.curves.forms import StudyFilters, StudyForm
from mlpexplorer.widgets.curves.report import study_report
from mlpexplorer.widgets.curves.study_views import fit_name
from mlpexplorer.widgets.curves.tabs import (
    AdviceTab,
    ConformersTab,
    CurvesTab,
    FitTab,
    Selection,
    StudyTab,
    TableTab,
)
from mlpexplorer.widgets.training.data_form import DataForm

_GIVEN = "Your study"
_RELOAD_SECONDS = 2.0  # between reloads of a growing study, each of which redraws its plot


class CurveBrowser(JobPage):
    """The page that compares potentials: it shows a study's learning curves, and starts or extends a study.

    Args:
        curves: A study, or its folder. By default the page opens on the bundled study.
        served: A folder of more studies to look at. The page does not change them.
        workspace: Where jobs and files are kept. The default is `runs/lab/notebook`.
        **params: The `tab` and the `unit` to open with.

    Attributes:
        curves: The study that is shown, or None if it has not begun.
        filters: The fields that choose the fits to show.
        form: The fields that describe the fits to run.
        data_form: The fields that choose the data of a new study.
        views: The tabs, by name.
    """

    _long_jobs, _brief_jobs = ("study",), ("data",)

    def __init__(
        self,
        curves: LearningCurves | str | os.PathLike[str] | None = None,
        *,
        served: str | os.PathLike[str] | None = None,
        workspace: Workspace | None = None,
        **params: Any,
    ) -> None:
        given = LearningCurves.load(curves) if isinstance(curves, str | os.PathLike) else curves
        if not isinstance(given, LearningCurves | None):
            raise InputError(f"CurveBrowser takes a study or its folder, not a {type(curves).__name__}.")
        super().__init__(workspace)
        self._given, self._served = given, Path(served) if served else None
        self.curves: LearningCurves | None = None
        self._version: tuple[str, Any] = ("", None)
        self._loaded_at, self._error, self._refill_form = 0.0, "", True
        # The browser sends back only a label, so it can name no other path.
        self._studies = self._find_studies()
        self._study = controls.select("Study", list(self._studies))
        refresh = self._callback()
        self.filters, self.form = StudyFilters(refresh), StudyForm()
        self.data_form = DataForm(self.workspace, None, self._callback)
        self._extend = controls.button("Add to this study", self._callback(self.extend), color="primary")
        self._start = controls.button("Start a new study", self._callback(self.start))
        self._stop = controls.button("Stop", self._callback(self.stop))
        self._progress, self._location, self._upload_status = html(""), html(""), html("")
        self._report = self._report_button("study.html", study_report, self._require_study)
        new = [html(heading("Or on other data")), *self.data_form.items, self._upload_status]
        new += [self.data_form.suspect_buttons, self._start]
        self._fold = controls.Fold("Run more fits", *self.form.items, self._extend, *new)
        self._fit, self._advice = FitTab(), AdviceTab()
        self.views: dict[str, StudyTab] = {"Curves": CurvesTab(self.open_fit), "Fit": self._fit}
        self.views |= {"Table": TableTab(), "Advice": self._advice, "Conformers": ConformersTab()}
        controls.on_change(
            refresh, self._study, *(each for view in self.views.values() for each in view.inputs)
        )
        if job := self.workspace.jobs.get("study"):
            self._study.value, self._fold.link.value = job.about, job.active
        form = [html(heading("Show")), self._study, self._location, *self.filters.items, self._report]
        tabs = {
            name: Tab(
                partial(self._key, view),
                partial(self._build, view),
                partial(self._python, view),
                row(*view.inputs),
            )
            for name, view in self.views.items()
        }
        self._compose([*form, self._fold, self._progress, self._stop], tabs, **params)

    def open_fit(self, index: int) -> None:
        """Opens one fit's parity plot and worst structures.

        Args:
            index: The fit's index in `curves.table`.
        """
        with self._ignoring_events():
            self._fit.prepare(self._selection())
            (fit,) = self._require_study().table.loc[[index]].itertuples()
            self._fit.fit.value, self.tab = fit_name(fit), "Fit"
        self._update()

    def start(self) -> None:
        """Starts the study that the form describes, in a new folder. `wait` waits for it."""
        request, loaded = self._request(), self.data_form.require()
        name = data_name(self.data_form.title)
        folder = self.workspace.new_folder("studies", name)
        self._launch(folder.name, start_study, request, {name: loaded.data}, folder)

    def extend(self) -> None:
        """Starts those of the form's fits that the study lacks. A bundled or served study is copied first."""
        request, label = self._request(), self._study.value
        if (folder := self._studies[label]) is None:
            raise InputError("This study was made without a folder, so it cannot grow. Start a new one.")
        name = next(iter(self._require_study().datasets), "study")
        if folder in BUNDLED.values() or not (
            label == _GIVEN or folder.is_relative_to(self.workspace.folder)
        ):
            source, folder = folder, self.workspace.new_folder("studies", name)
            copy_study(source, folder)
            label = folder.name
        self._launch(label, extend_study, request, folder.absolute())

    def _request(self) -> StudyRequest:
        if self.workspace.running("study"):
            raise InputError("A study is running already. Wait for it, or stop it.")
        return self.form.request

    def _launch(self, label: str, task: Any, *arguments: Any) -> None:
        self.workspace.start("study", LONG, task, *arguments, about=label)
        with self._ignoring_events():
            self._list_studies()
            self._study.value, self.tab, self._refill_form = label, "Curves", False
        self._update()

    def _find_studies(self) -> dict[str, Path | None]:
        studies: dict[str, Path | None] = {_GIVEN: self._given.folder} if self._given else {}
        studies |= {f"Folder: {run.resolve().name}": run for run in runs_in(self._served, studies=True)}
        own = {folder.name: folder for folder in self.workspace.folders("studies")}
        bundled = {f"Example: {name}": folder for name, folder in BUNDLED.items()}
        return studies | bundled | own

    def _list_studies(self) -> None:
        self._studies |= self._find_studies()
        controls.set_options(self._study, list(self._studies))

    def _has_work(self) -> bool:
        return self._advice.advisor.working or super()._has_work()

    def _watches_folder(self) -> bool:
        return self._served is not None or bool(self._given and self._given.folder)

    def _load(self) -> None:
        label, folder = self._study.value, self._studies[self._study.value]
        switched, now = label != self._version[0], (label, folder and stamp(folder))
        too_soon = self.workspace.running("study") and time.monotonic() < self._loaded_at + _RELOAD_SECONDS
        if now == self._version or (too_soon and not switched):
            return
        self._version, self._loaded_at, self._error = now, time.monotonic(), ""
        try:
            self.curves = self._given if folder is None else LearningCurves.load(folder) if now[1] else None
        except InputError as error:
            self.curves, self._error = None, str(error)
        if self.curves:
            self.filters.follow(self.curves, switched)
            if switched and self._refill_form:
                self.form.follow(self.curves)
        self._refill_form = True

    def _sync(self) -> None:
        self._list_studies()
        self._load()
        self.data_form.sync()
        job, folder = self.workspace.jobs.get("study"), self._studies[self._study.value]
        running, last, share = bool(job and job.active), "", None
        if job and job.reports:
            done, total, left = job.reports[-1]
            last = f"{done} of {total} fits" + (f", about {duration(left)} left" if left else "")
            share = done / total
        self._progress.object = self._status_html(job, "Fitting", last, share)
        self._start.disabled = running or not (data := self.data_form.loaded) or data.undecided
        self._extend.disabled, self._stop.visible = running or self.curves is None, running
        self._report.disabled = self.curves is None or self.curves.succeeded().empty
        self._upload_status.object = self.data_form.status_html()
        own = folder and folder.is_relative_to(self.workspace.folder)
        self._location.object = muted(f"Kept in {self.workspace.shown(folder)}") if folder and own else ""

    def _require_study(self) -> LearningCurves:
        if self.curves is None:
            raise InputError(self._error or "The study has not begun yet.")
        return self.curves

    def _selection(self) -> Selection:
        methods, filters = list(self.filters.methods.value), self.filters
        chosen = filters.dataset.value, filters.forces.value, filters.quantity.value
        return Selection(only(self._require_study(), methods), methods, *chosen, self.unit)

    def _has_fits(self) -> bool:
        return self.curves is not None and not self._selection().curves.succeeded().empty

    def _key(self, view: StudyTab) -> Any:
        more = view.prepare(self._selection()) if self._has_fits() else self.workspace.running("study")
        grown = self._version[0] if view is self._fit else self._version  # a finished fit does not change
        inputs = [each.value for each in view.inputs]
        return grown, self._has_fits(), self.filters.key, self.unit, inputs, more

    def _build(self, view: StudyTab) -> Any:
        if self._has_fits() or (self.curves and len(self.curves.table) and isinstance(view, TableTab)):
            return view.view(self._selection())
        if self._error:
            raise InputError(self._error)
        if self.workspace.running("study"):
            return placeholder("Waiting for the first fit", "The curves grow as the fits finish.")
        advice = "Tick a method, or run more fits. The table lists those that failed."
        return placeholder("No finished fit to show", advice)

    def _python(self, view: StudyTab) -> str:
        folder = self._studies[self._study.value]
        name = next(
            (name for name, place in BUNDLED.items() if place == folder),
            folder and self.workspace.shown(folder),
        )
        lines = [call("curves = mx.load", name) if name else "# curves is from mx.learning_curves"]
        if self._has_fits():
            if (methods := self.filters.methods.value) != self.filters.methods.options:
                lines += [
                    "from mlpexplorer.plots.browsing import only",
                    call("curves = only", Code("curves"), methods),
                ]
            lines.append(view.python(self._selection()))
        return script(*lines)

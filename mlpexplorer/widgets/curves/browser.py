"""Browsing a study of learning curves, and starting or extending one."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.studying import StudyRequest, is_being_written
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.browsing import only
from mlpexplorer.plots.units import duration
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.job_page import JobPage, Tab
from mlpexplorer.widgets.common.layout import alert, heading, html, muted, placeholder, row
from mlpexplorer.widgets.curves.advice_tab import AdviceTab
from mlpexplorer.widgets.curves.forms import StudyFilters
from mlpexplorer.widgets.curves.launcher import StudyLauncher
from mlpexplorer.widgets.curves.report import study_report
from mlpexplorer.widgets.curves.study_list import StudyList
from mlpexplorer.widgets.curves.study_views import fit_name
from mlpexplorer.widgets.curves.tabs import ConformersTab, CurvesTab, FitTab, Selection, StudyTab, TableTab
from mlpexplorer.widgets.training.data_form import DataForm


class CurveBrowser(JobPage):
    """The page that compares potentials: it shows a study's learning curves, and starts or extends a study.

    Args:
        curves: A study, or its folder. By default the page opens on the bundled study.
        served: A folder of more studies to look at. The page does not change them.
        workspace: Where jobs and files are kept. The default is `runs/lab/notebook`.
        **params: The `tab` and the `unit` to open with.

    Attributes:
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
        refresh = self._callback()
        self._studies = studies = StudyList(self.workspace, given, Path(served) if served else None)
        self.filters = StudyFilters(refresh)
        self.data_form = DataForm(self.workspace, None, self._callback, self._plain)
        self._launcher = launcher = StudyLauncher(self.workspace, studies, self.data_form, refresh)
        self.form = launcher.form
        self._fit, self._advice = FitTab(), AdviceTab()
        self.views: dict[str, StudyTab] = {"Curves": CurvesTab(self.open_fit), "Fit": self._fit}
        self.views |= {"Table": TableTab(), "Advice": self._advice, "Conformers": ConformersTab()}
        inputs = [each for view in self.views.values() for each in view.inputs]
        controls.on_change(refresh, studies.menu, *inputs)
        self._field_names |= self.data_form.field_names | {"forces": self.form.forces}
        self._remember(study=studies.menu, filters=self.filters, data=self.data_form.choice)
        self._remember(fold=launcher.fold.link, is_new=launcher.is_new, form=self.form)
        self._remember(
            **{
                f"{name} {key}": field
                for name, view in self.views.items()
                for key, field in view.remembered.items()
            }
        )
        tabs = {
            name: Tab(
                partial(self._key, view),
                partial(self._build, view),
                partial(self._python, view),
                row(*view.inputs),
            )
            for name, view in self.views.items()
        }
        self._compose(self._form_items(), tabs, **params)

    def _form_items(self) -> list[Any]:
        studies, launcher = self._studies, self._launcher
        resuming, launching, stopping = (self._action_bar() for _ in range(3))
        self._resume = resuming.add("Resume", self.resume, starts="study", color="primary")
        options: Any = {"starts": "study", "color": "primary"}
        self._extend = launching.add(
            "Add to this study", self.extend, check=partial(self._check, False), **options
        )
        self._start = launching.add(
            "Start a new study", self.start, check=partial(self._check, True), **options
        )
        self._stop = stopping.add("Stop", self.stop)
        launcher.fold.body.append(launching)
        self._progress, self._location, self._interruption = html(""), html(""), html("")
        self._report = self._report_button(lambda: f"{studies.name}.html", study_report, studies.require)
        renaming = self._folder_control(lambda: studies.folder, self._open)
        top = [html(heading("Show")), studies.menu, self._location, renaming, self._interruption, resuming]
        return [*top, self.filters.layout, self._report, launcher.fold, self._progress, stopping]

    @property
    def curves(self) -> LearningCurves | None:
        """The study that is shown, or None if it has not begun."""
        return self._studies.curves

    def open_fit(self, index: int) -> None:
        """Opens one fit's parity plot and worst structures.

        Args:
            index: The fit's index in `curves.table`.
        """
        with self._ignoring_events():
            (fit,) = self._studies.require().table.loc[[index]].itertuples()
            self.filters.dataset.value = fit.dataset
            if self.filters.forces.value is not None:
                self.filters.forces.value = bool(fit.forces)
            self._fit.prepare(self._selection())
            self._fit.fit.value, self.tab = fit_name(fit), "Fit"
        self._update()

    def start(self) -> None:
        """Starts the study that the form describes, in a new folder. `wait` waits for it."""
        self._launch(self._launcher.start)

    def extend(self) -> None:
        """Starts those of the form's fits that the study lacks. A bundled or served study is copied first."""
        self._launch(self._launcher.extend)

    def resume(self) -> None:
        """Starts the fits that an interrupted study lacks. A served study is copied first."""
        self._launch(self._launcher.resume)

    def _launch(self, launch: Callable[[], StudyRequest | None]) -> None:
        if self.workspace.running("study"):
            raise InputError("A study is running already. Wait for it, or stop it.")
        with self._ignoring_events():
            if request := launch():
                self.filters.reveal(self._studies.menu.value, request)
            self.tab = "Curves"
        self._update()

    def _check(self, is_new: bool) -> None:
        if is_new == self._launcher.is_new.value:
            self._launcher.check(self._plain)

    def _open(self, folder: Path | None) -> None:
        with self._ignoring_events():
            self._studies.choose(folder.name if folder else None)

    def _has_work(self) -> bool:
        return self._advice.advisor.working or self._launcher.refusals.working or super()._has_work()

    def _watches_folder(self) -> bool:
        return self._studies.others_may_write

    def _sync(self) -> None:
        studies, job = self._studies, self.workspace.jobs.get("study")
        running = bool(job and job.active)  # first, so that a study which has ended is read in full
        self._launcher.clear_up()
        studies.sync()
        self.filters.follow(studies.menu.value, self.curves)
        self.data_form.sync()
        self._launcher.sync()
        last, share = "", None
        if job and job.reports:
            done, total, left = job.reports[-1]
            last = f"{done} of {total} fits" + (f", about {duration(left)} left" if left else "")
            share = done / total
        self._progress.object = self._status_html(job, f"Fitting for {job and job.about.label}", last, share)
        self._start.visible, self._stop.visible = self._launcher.is_new.value, running
        self._extend.visible = not self._start.visible
        self._report.disabled = self.curves is None or self.curves.succeeded().empty
        folder = studies.folder
        own = folder and self.workspace.owns(folder)
        self._location.object = muted(f"Kept in {self.workspace.shown(folder)}") if folder and own else ""
        ours = running and job and job.about.label == studies.menu.value
        self._resume.visible = bool(
            studies.unfinished and not ours and not (folder and is_being_written(folder))
        )
        lacking = f"This study was interrupted, with {studies.unfinished:,} of its fits still to run."
        self._interruption.object = alert(lacking) * self._resume.visible

    def _selection(self) -> Selection:
        studies, methods, filters = self._studies, list(self.filters.methods.value), self.filters
        chosen = filters.dataset.value, filters.forces.value, filters.quantity.value
        return Selection(
            only(studies.require(), methods), studies.name, methods, *chosen, self.unit, self._plain
        )

    def _has_fits(self) -> bool:
        return self.curves is not None and not self._selection().curves.succeeded().empty

    def _key(self, view: StudyTab) -> Any:
        has_fits, version = self._has_fits(), self._studies.version
        more = view.prepare(self._selection()) if has_fits else self.workspace.running("study")
        self._tabs[self.tab].inputs.visible = has_fits
        grown = version[0] if view is self._fit else version  # a finished fit does not change
        inputs = [each.value for each in view.inputs]
        return grown, has_fits, self.filters.key, self.unit, inputs, more

    def _build(self, view: StudyTab) -> Any:
        if self._has_fits() or (self.curves and len(self.curves.table) and isinstance(view, TableTab)):
            return view.view(self._selection())
        if self._studies.error:
            raise InputError(self._studies.error)
        if self.workspace.running("study"):
            return placeholder("Waiting for the first fit", "The curves grow as the fits finish.")
        advice = "Tick a method, or run more fits. The table lists those that failed."
        return placeholder("No finished fit to show", advice)

    def _python(self, view: StudyTab) -> str:
        if self.curves is None:
            return "# The study has not begun yet."
        lines = [self._studies.python()]
        if not self._has_fits():
            return script(*lines, "print(curves)")
        if (methods := self.filters.methods.value) != self.filters.methods.options:
            lines += [
                "from mlpexplorer.plots.browsing import only",
                call("curves = only", Code("curves"), methods),
            ]
        return script(*lines, view.python(self._selection()))

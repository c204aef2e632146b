"""From labelled frames to a tested potential."""

from contextlib import suppress
from dataclasses import replace
from functools import lru_cache, partial
from pathlib import Path
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.gathering.names import data_name
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import LONG, Job
from mlpexplorer.jobs.training import MODEL, TrainedModel, train_model
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.job_page import JobPage, Tab
from mlpexplorer.widgets.common.layout import column, heading, html, placeholder, row
from mlpexplorer.widgets.training import scripts
from mlpexplorer.widgets.training.data_form import DataForm
from mlpexplorer.widgets.training.data_view import DataView
from mlpexplorer.widgets.training.dynamics.tab import JOB, DynamicsTab
from mlpexplorer.widgets.training.fit_form import FitForm
from mlpexplorer.widgets.training.model_list import SECTION, ModelList
from mlpexplorer.widgets.training.training_view import TrainingCurves, reported_quantities, trained_view

if TYPE_CHECKING:
    from mlpexplorer.potentials.base import Potential

_UNTRAINED = "# Nothing has been trained yet."


def _load(trained: TrainedModel) -> "Potential":
    from mlpexplorer.potentials.loading import load_model

    return load_model(trained.folder / MODEL)


class Trainer(JobPage):
    """The page that trains a potential: it shows the data, advises a method, fits it, tests it and runs it.

    Args:
        data: A `Dataset`, or paths or a name for `read_dataset`. By default the page offers the bundled sets.
        workspace: Where jobs and files are kept. The default is `runs/lab/notebook`.
        **params: The `tab` and the `unit` to open with.

    Attributes:
        data_form: The fields that choose the data.
    """

    _long_jobs, _brief_jobs = ("train", JOB), ("data",)

    def __init__(self, data: Any = None, *, workspace: Workspace | None = None, **params: Any) -> None:
        paths = data if isinstance(data, list) else [data]
        data = read_dataset(paths) if all(isinstance(each, str | Path) for each in paths) else data
        if not isinstance(data, Dataset | None) or (data is not None and not len(data)):
            raise InputError("Trainer takes a Dataset with frames in it, as read_dataset gives.")
        super().__init__(workspace)
        self.data_form = DataForm(self.workspace, data, self._callback, self._plain)
        self._fit_form = fields = FitForm(self.data_form, self._callback())
        self._models, self._load = ModelList(self.workspace), lru_cache(1)(_load)
        self._data_view: DataView | None = None
        self._curves: TrainingCurves | None = None
        # The job that the tab Training shows in place of the chosen model, and the last one begun here.
        self._watched = self._own = self.workspace.jobs["train"] if self.workspace.running("train") else None
        bar, self._progress = self._action_bar(), html("")
        bar.add("Train", self.train, starts="train", check=fields.check, color="primary")
        self._finish = bar.add("Finish early", self.finish)
        self._stop = bar.add("Stop", partial(self.workspace.stop, "train"))
        self._dynamics = dynamics = DynamicsTab(
            self.workspace, self._models, self._action_bar(), self._callback()
        )
        unticked = SimpleNamespace(label=fields.forces.label, options={"off": False})
        self._field_names |= self.data_form.field_names | {"forces": unticked}
        self._remember(data=self.data_form.choice, size=fields.size, forces=fields.forces)
        self._remember(method=fields.method, settings=fields.settings)
        self._remember(baseline=fields.baseline, reference=fields.reference, **dynamics.fields)
        self._field_names |= dynamics.fields
        controls.on_change(self._callback(lambda: setattr(self, "tab", "Data")), self.data_form.choice)
        controls.on_change(self._callback(lambda: self._open(self._models.folder)), self._models.menu)
        form = [html(heading("Data")), *self.data_form.items, *fields.items, bar, self._progress]
        form += [fields.settings.fold, self._models.menu, self._models.location]
        form += [row(self._models.download, self._models.export)]
        form += [self._folder_control(lambda: self._models.folder, self._open)]
        tabs = {
            "Data": Tab(lambda: (self.data_form.key, self.unit), self._data_tab, self._data_python),
            "Methods": Tab(self._methods_key, self._methods_tab, self._methods_python),
            "Training": Tab(self._training_key, self._training_tab, self._training_python),
            "Errors": Tab(lambda: (self._models.chosen, self.unit), self._errors_tab, self._errors_python),
            "Dynamics": Tab(
                lambda: (dynamics.key, self.unit),
                lambda: dynamics.view(self.unit),
                lambda: dynamics.python(self.unit),
                dynamics.inputs,
            ),
        }
        opening = "Training" if self._watched else "Errors" if self._models.folder else "Data"
        self._compose(form, tabs, **{"tab": opening} | params)

    @property
    def model(self) -> "Potential | None":
        """The potential that the page shows, which is the last that it has trained or opened, or None."""
        self.refresh()
        return self._load(trained) if (trained := self._models.chosen) else None

    def train(self, method: str | None = None, size: int | None = None, **settings: Any) -> "Trainer":
        """Starts a fit. What is left out here is taken from the form.

        Args:
            method: A method's name, such as "sgdml".
            size: The number of training frames.
            **settings: The method's settings, such as `sigma=20` or `baseline="xtb"`. `reference` names a
                calculator to test as it is, beside the model.

        Returns:
            The page itself, so that `.wait().model` gives the potential.
        """
        if self.workspace.running("train"):
            raise InputError("A model is being trained already. Wait for it, or stop it.")
        loaded, split = self.data_form.data_and_split()
        if method is None and not self._fit_form.method_name:
            self.wait()
        fit = replace(self._fit_form.request(method, size, **settings), reading=self.data_form.python())
        arguments = fit.make_method(), fit, loaded.data[split.train(fit.size)], loaded.data[split.test], split
        folder = self.workspace.new_folder(SECTION, f"{fit.method}-{data_name(fit.title)}")
        job = self.workspace.start("train", LONG, train_model, *arguments, folder, about=fit)
        self._models.remember(folder.name)
        with self._ignoring_events():
            self._fit_form.fill(fit)
            self._watched, self._own, self.tab = job, job, "Training"
        self._update()
        return self

    def run_dynamics(self, **conditions: float) -> "Trainer":
        """Starts Langevin dynamics with the model on show. What is left out here is taken from the form.

        Args:
            **conditions: The `temperature` in K, the length in `femtoseconds`, the `timestep` or the `seed`.

        Returns:
            The page itself, whose `wait` waits for the run.
        """
        self.refresh()
        with self._ignoring_events():
            self._dynamics.start(**conditions)
            self.tab = "Dynamics"
        self._update()
        return self

    def finish(self) -> None:
        """Ends the tuning or the epochs, and keeps the best model so far."""
        if job := self.workspace.jobs.get("train"):
            job.finish()

    def _open(self, folder: Path | None) -> None:
        with self._ignoring_events():
            self._models.choose(folder)
            self._watched = None
            if folder and self.tab not in ("Training", "Dynamics"):
                self.tab = "Errors"

    def _has_work(self) -> bool:
        return self._fit_form.working or super()._has_work()

    def _sync(self) -> None:
        self.data_form.sync()
        self._fit_form.sync()
        self._follow(job := self.workspace.jobs.get("train"))
        self._models.sync()
        running = bool(job and job.active)
        self._stop.disabled, self._finish.disabled = not running, not (running and job and job.reports)
        last = f"{job.reports[-1].stage} {job.reports[-1].number}" if job and job.reports else ""
        shown = job if job is self._watched else None
        self._progress.object = self._status_html(shown, f"Training {job and job.about.method}", last)
        if self._curves and self.tab == "Training":
            self._curves.follow()
        if self.tab == "Dynamics":
            self._dynamics.sync(self._status_html)

    def _follow(self, job: Job | None) -> None:
        """A new model replaces the one on show only if its training was begun or is watched here."""
        if job is None:
            return
        if job.active:
            self._watched = job
        elif job is self._watched and job.state == "done":
            self._watched = None
            if job is self._own or self.tab == "Training":
                self._models.choose(job.paths[0])
                self.tab = "Errors" if self.tab == "Training" else self.tab
        if job.state in ("failed", "stopped"):
            with suppress(OSError):  # only if it is empty
                job.paths[0].rmdir()

    def _data_tab(self) -> Any:
        if not (loaded := self.data_form.loaded):
            return self.data_form.placeholder_view()
        self._data_view = DataView(loaded, self.unit, self.data_form.suspect_buttons, self._plain)
        self._data_view.param.watch(lambda _: self._code.update(), "frame")
        return self._data_view

    def _methods_key(self) -> Any:
        return self.data_form.key, self._fit_form.advisor.key, self._choice()

    def _choice(self) -> tuple[str, str | None]:
        return self._fit_form.method_name, self._fit_form.baseline.value

    def _methods_tab(self) -> Any:
        if not self.data_form.loaded:
            return self.data_form.placeholder_view()
        self.data_form.data_and_split()
        advisor = self._fit_form.advisor
        return column(advisor.chart(), advisor.costs(self._plain, self._choice()))

    def _training_key(self) -> Any:
        job = self._watched
        return job or self._models.chosen, job and (reported_quantities(job.reports) or job.active), self.unit

    def _training_tab(self) -> Any:
        if job := self._watched:
            self._curves = TrainingCurves(job.about, job.reports, lambda: job.active, self.unit)
        elif trained := self._models.chosen:
            self._curves = TrainingCurves(trained.fit, trained.steps, lambda: False, self.unit)
        else:
            return placeholder("Nothing is being trained", "Choose data and a method, and press Train.")
        return self._curves

    def _errors_tab(self) -> Any:
        if trained := self._models.chosen:
            return trained_view(trained, self.unit)
        advice = "Its errors on frames that it has not seen show here. Press Train"
        return placeholder(
            "No model yet", advice + ", or choose a trained model" * self._models.menu.visible + "."
        )

    def _data_python(self) -> str:
        if not (loaded := self.data_form.loaded) or not self._data_view:
            return "# There is no data yet."
        return scripts.data_script(self.data_form.python(), loaded.data, self._data_view.frame, self.unit)

    def _methods_python(self) -> str:
        if not self._fit_form.advisor.question:
            return "# There is no data to train on yet."
        return scripts.methods_script(self.data_form.python(), *self._fit_form.advisor.question[1:])

    def _training_python(self) -> str:
        if self._watched:
            return scripts.training_script(self._watched.about, None, self.unit)
        trained = self._models.chosen
        return scripts.training_script(trained.fit, trained.stopped_at, self.unit) if trained else _UNTRAINED

    def _errors_python(self) -> str:
        if (trained := self._models.chosen) is None:
            return _UNTRAINED
        scores = Accuracy.of(trained.prediction, trained.test)
        return scripts.errors_script(trained.fit, trained.stopped_at, scores, self.unit)

"""From labelled frames to a tested potential."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from mlpexplorer.curves.splits import HoldOut
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import LONG, Job
from mlpexplorer.jobs.reading import Loaded
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.training import train_model
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.method_styles import method_colour
from mlpexplorer.plots.units import estimated_memory, estimated_time
from mlpexplorer.potentials.registry import METHODS, make_method, method_class
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.job_page import JobPage, Tab
from mlpexplorer.widgets.common.layout import alert, column, heading, html, muted, placeholder, row
from mlpexplorer.widgets.training.advisor import Advisor
from mlpexplorer.widgets.training.data_form import DataForm
from mlpexplorer.widgets.training.data_view import DataView
from mlpexplorer.widgets.training.settings_form import SettingsForm
from mlpexplorer.widgets.training.training_view import TrainingCurves, reported_quantities, trained_view

if TYPE_CHECKING:
    from mlpexplorer.potentials.base import Potential

_FIRST_SIZE = 200  # frames; a first fit should take seconds


@dataclass(frozen=True, eq=False)
class _FitRequest:
    """What a training job was started with, so that a reloaded page can show it again."""

    title: str
    method: str
    size: int
    forces: bool
    settings: dict[str, Any]
    tested: np.ndarray
    caveat: str  # of the split
    file: Path
    python: str


class Trainer(JobPage):
    """The page that trains a potential: it shows the data, advises a method, fits it and tests it.

    Args:
        data: A `Dataset`, or paths or a name for `read_dataset`. By default the page offers the bundled sets.
        workspace: Where jobs and files are kept. The default is `runs/lab/notebook`.
        **params: The `tab` and the `unit` to open with.

    Attributes:
        data_form: The fields that choose the data.
    """

    _long_jobs, _brief_jobs = ("train",), ("data",)

    def __init__(self, data: Any = None, *, workspace: Workspace | None = None, **params: Any) -> None:
        paths = data if isinstance(data, list) else [data]
        data = read_dataset(paths) if all(isinstance(each, str | Path) for each in paths) else data
        if not isinstance(data, Dataset | None) or (data is not None and not len(data)):
            raise InputError("Trainer takes a Dataset with frames in it, as read_dataset gives.")
        super().__init__(workspace)
        self._advisor, self._data_key = Advisor(), None
        self._forms: dict[str, SettingsForm] = {}
        self._model: tuple[Job, Potential] | None = None
        self._curves: TrainingCurves | None = None
        self._was_training = self.workspace.running("train")
        self.data_form = DataForm(self.workspace, data, self._callback)
        self._method = controls.select("Method", {"As advised": None} | {name: name for name in METHODS})
        self._size = controls.integer("Training frames", value=_FIRST_SIZE, step=50, start=1)
        self._forces = controls.checkbox("Train on forces too", value=True)
        self._settings = controls.Fold("Settings")
        self._train = controls.button("Train", self._callback(self.train), color="primary")
        self._finish = controls.button("Finish early", self._callback(self.finish))
        self._stop = controls.button("Stop", self._callback(self.stop))
        self._download = controls.download("Download the model", "model.mlp", self._model_file)
        self._split, self._cost, self._progress, self._location = (html("") for _ in range(4))
        controls.on_change(self._callback(), self._method, self._size, self._forces)
        controls.on_change(self._callback(lambda: setattr(self, "tab", "Data")), self.data_form.choice)
        form = [html(heading("Data")), *self.data_form.items, self._size, self._split, self._forces]
        form += [html(heading("Model")), self._method, self._cost]
        form += [row(self._train, self._finish, self._stop), self._progress]
        form += [self._download, self._location, self._settings]
        tabs = {
            "Data": Tab(lambda: (self.data_form.key, self.unit), self._data_tab, self._data_python),
            "Methods": Tab(self._methods_key, self._methods_tab, self._methods_python),
            "Training": Tab(self._training_key, self._training_tab, self._training_python),
            "Errors": Tab(lambda: (self._trained_job(), self.unit), self._errors_tab, self._errors_python),
        }
        self._compose(form, tabs, **{"tab": self._restore()} | params)

    @property
    def model(self) -> "Potential | None":
        """The last potential that the page has trained, or None."""
        from mlpexplorer.potentials.loading import load_model

        if (job := self._trained_job()) and (self._model is None or self._model[0] is not job):
            self._model = job, load_model(job.about.file)
        return self._model[1] if self._model else None

    def train(self, method: str | None = None, size: int | None = None, **settings: Any) -> "Trainer":
        """Starts a fit. What is left out here is taken from the form.

        Args:
            method: A method's name, such as "sgdml".
            size: The number of training frames.
            **settings: The method's settings, such as `sigma=20` or `forces=False`.

        Returns:
            The page itself, so that `.wait().model` gives the potential.
        """
        if self.workspace.running("train"):
            raise InputError("A model is being trained already. Wait for it, or stop it.")
        loaded, split = self._data_and_split()
        if method is None and not self._method.value:
            self.wait()
        name = method_class(method).name if method else self._method_name()
        if not name:
            raise InputError("No method is advised for this data. The tab Methods says why.")
        forces = settings.pop("forces", self._forces.value) and loaded.data.flat_forces is not None
        size, settings = (
            self._size.value if size is None else size,
            self._settings_form(name).values() | settings,
        )
        configured, train = make_method(name, forces=forces, **settings), split.train(size)
        file = self.workspace.new_folder("models", name) / f"{name}.mlp"
        code = self._python(name, size, forces, settings)
        fit = _FitRequest(
            self.data_form.title, name, size, forces, settings, split.test, split.caveat, file, code
        )
        if done := self._trained_job():
            self.workspace.jobs["trained"] = done  # so that a failed fit does not lose the last model
        arguments = configured, loaded.data[train], loaded.data[split.test], file
        self.workspace.start("train", LONG, train_model, *arguments, about=fit)
        with self._ignoring_events():
            self._fill(fit)
        self._was_training, self.tab = True, "Training"
        self._update()
        return self

    def finish(self) -> None:
        """Ends the tuning or the epochs, and keeps the best model so far."""
        if job := self.workspace.jobs.get("train"):
            job.finish()

    def _trained_job(self) -> Job | None:
        jobs = (self.workspace.jobs.get(kind) for kind in ("train", "trained"))
        return next((job for job in jobs if job and job.state == "done"), None)

    def _model_file(self) -> Path | None:
        return job.about.file if (job := self._trained_job()) else None

    def _data_and_split(self) -> tuple[Loaded, HoldOut]:
        loaded = self.data_form.require()
        if isinstance(loaded.split, str):
            raise InputError(loaded.split)
        return loaded, loaded.split

    def _method_name(self) -> str:
        advice = self._advisor.table
        possible = [] if advice is None else advice.method[advice.advice != "no"].tolist()
        return str(self._method.value or next(iter(possible), ""))

    def _settings_form(self, name: str) -> SettingsForm:
        if name not in self._forms:
            self._forms[name] = SettingsForm(method_class(name), self._callback())
        return self._forms[name]

    def _fill(self, fit: _FitRequest) -> None:
        self._method.value, self._size.value, self._forces.value = fit.method, fit.size, fit.forces
        self._settings_form(fit.method).fill(fit.settings)

    def _restore(self) -> str:
        if (job := self.workspace.jobs.get("train")) is None:
            return "Data"
        self.data_form.sync()
        if self.data_form.title != job.about.title and job.about.title in self.data_form.choice.values:
            self.data_form.choice.value = job.about.title
        self._data_key = self.data_form.key
        self._fill(job.about)
        return "Errors" if job.state == "done" else "Training"

    def _has_work(self) -> bool:
        return self._advisor.working or super()._has_work()

    def _sync(self) -> None:
        self.data_form.sync()
        self._sync_data()
        job, done, name = self.workspace.jobs.get("train"), self._trained_job(), self._method_name()
        running = bool(job and job.active)
        if self._was_training and job and not running:
            self._was_training = False
            self.tab = "Errors" if job.state == "done" and self.tab == "Training" else self.tab
        self._sync_method(name)
        self._train.disabled = running or not self._size.visible or not name
        self._stop.disabled, self._finish.disabled = not running, not (running and job and job.reports)
        last = f"{job.reports[-1].stage} {job.reports[-1].number}" if job and job.reports else ""
        self._progress.object = self._status_html(job, f"Training {job and job.about.method}", last)
        self._download.visible = done is not None
        if done:
            self._download.filename = done.about.file.name
            self._location.object = muted(f"Kept as {self.workspace.shown(done.about.file)}")
        if self._curves and self.tab == "Training":
            self._curves.follow()

    def _sync_data(self) -> None:
        loaded = self.data_form.loaded
        usable = loaded is not None and not isinstance(loaded.split, str)
        self._size.visible = self._forces.visible = self._split.visible = usable
        if not usable:
            return self._advisor.forget()
        loaded, split = self._data_and_split()
        if self._data_key != self.data_form.key:
            self._data_key, self._size.value = self.data_form.key, _FIRST_SIZE
            self._forces.value = loaded.data.flat_forces is not None
        size = min(max(self._size.value or 1, 1), len(split.pool))
        self._size.param.update(value=size, end=len(split.pool))
        self._forces.disabled = loaded.data.flat_forces is None
        self._split.object = muted(
            f"of {len(split.pool):,}; another {len(split.test):,} are kept for testing"
        )
        forces = self._forces.value
        return self._advisor.ask(self._data_key, lambda: loaded.data[split.train(size)], size, forces, False)

    def _sync_method(self, name: str) -> None:
        advice = self._advisor.table
        self._settings.layout.visible = bool(name) and (advice is not None or not self._advisor.working)
        if self._settings.layout.visible and self._settings.body.objects != [
            self._settings_form(name).layout
        ]:
            self._settings.body.objects = [self._settings_form(name).layout]
        if advice is None or not name:
            failure, waiting = self._advisor.failure, muted("Sizing up the methods…" * self._advisor.working)
            self._cost.object = self._error_html(f"There is no advice. {failure}") if failure else waiting
            return
        (entry,) = advice[advice.method == name].itertuples()
        cost = f"{name}: {estimated_time(entry)} on one core, {estimated_memory(entry)} or more"
        self._cost.object = alert(entry.reason) if entry.advice == "no" else muted(cost)

    def _data_tab(self) -> Any:
        if loaded := self.data_form.loaded:
            return DataView(loaded, self.unit, self.data_form.suspect_buttons)
        return self.data_form.placeholder_view()

    def _methods_key(self) -> Any:
        return self.data_form.key, self._advisor.key, self._method_name()

    def _methods_tab(self) -> Any:
        if not self.data_form.loaded:
            return self.data_form.placeholder_view()
        self._data_and_split()
        return column(self._advisor.chart(), self._advisor.costs(self._method_name()))

    def _training_key(self) -> Any:
        job = self.workspace.jobs.get("train")
        return job, job and (reported_quantities(job) or job.active), self.unit

    def _training_tab(self) -> Any:
        if (job := self.workspace.jobs.get("train")) is None:
            return placeholder("Nothing is being trained", "Choose data and a method, and press Train.")
        self._curves = TrainingCurves(job, self.unit, method_colour(job.about.method))
        return self._curves

    def _errors_tab(self) -> Any:
        if (job := self._trained_job()) is None:
            return placeholder(
                "No model yet", "After training, its errors on frames that it has not seen show here."
            )
        return trained_view(job.result(), job.about, self.unit, method_colour(job.about.method))

    def _data_python(self) -> str:
        return script(self.data_form.python(), "data[0]  # a labelled ase.Atoms")

    def _split_python(self, size: int) -> str:
        return f"{self.data_form.python()}\nsplit = mx.hold_out(data)\ntrain = data[split.train({size!r})]"

    def _methods_python(self) -> str:
        return script(
            self._split_python(self._size.value), call("mx.advise", Code("train"), forces=self._forces.value)
        )

    def _python(self, name: str, size: int, forces: bool, settings: dict[str, Any]) -> str:
        fit = call("model = mx.train", name, Code("train"), forces=None if forces else False, **settings)
        return script(self._split_python(size), fit, f"model.save({f'{name}.mlp'!r})")

    def _training_python(self) -> str:
        job = self.workspace.jobs.get("train")
        return str(job.about.python) if job else "# Nothing has been trained yet."

    def _errors_python(self) -> str:
        if (job := self._trained_job()) is None:
            return "# Nothing has been trained yet."
        early = (
            "# The fit on this page was finished early, and this one runs to its end."
            * job.result().finished_early
        )
        test = "from mlpexplorer.potentials.accuracy import Accuracy\ntest = data[split.test]"
        return script(early, job.about.python, test, "Accuracy.of(model.predict(test), test)")

"""The fields, buttons and job of Run dynamics, with its Python."""

from collections.abc import Callable
from dataclasses import asdict
from functools import partial
from typing import Any

from mlpexplorer.diagnostics.stability import Conditions, starting_frames, unmoved_atoms
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.dynamics import DynamicsRequest, run_dynamics
from mlpexplorer.jobs.job import LONG, Job
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.training import TrainedModel
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.settings import settings_of, whole
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.actions import ActionBar
from mlpexplorer.widgets.common.layout import column, html, placeholder, row
from mlpexplorer.widgets.training.dynamics.view import Distribution, DynamicsView
from mlpexplorer.widgets.training.model_list import ModelList
from mlpexplorer.widgets.training.scripts import fit_lines, scale_line

JOB = "dynamics"
_LABELS = {"temperature": "Temperature (K)", "femtoseconds": "Length (fs)", "timestep": "Time step (fs)"}
_MOST_STARTS = 50  # systems in the menu


class DynamicsTab:
    """Runs the chosen model. The last run stays on show for as long as that model does."""

    def __init__(
        self, workspace: Workspace, models: ModelList, bar: ActionBar, changed: Callable[[], Any]
    ) -> None:
        self._workspace, self._models = workspace, models
        self.fields = {
            name: controls.number(_LABELS[name], value=each.default, start=0, width=110)
            for name, each in settings_of(Conditions).items()
        }
        self.fields["seed"] = controls.integer("Seed", value=0, start=0, width=70)
        self._start = controls.select("Structure", {}, width=150)
        self._hold = controls.checkbox("", value=True, visible=False)
        self._unmoved: dict[int, list[int]] = {}  # by starting frame
        self._distribution, self._status = Distribution(changed), html("")
        bar.add("Run dynamics", self.start, starts=JOB, check=self._request, color="primary")
        self._stop = bar.add("Stop the run", partial(workspace.stop, JOB))
        self.inputs = column(row(*self.fields.values(), self._start), self._hold, bar, self._status)
        self._offered_for: TrainedModel | None = None
        self._view: DynamicsView | None = None
        controls.on_change(changed, *self.fields.values(), self._start, self._hold)

    @property
    def _job(self) -> Job | None:
        """The last run, if it is that of the chosen model."""
        job, folder = self._workspace.jobs.get(JOB), self._models.folder
        return job if job and folder and job.paths[0] == folder.absolute() else None

    @property
    def key(self) -> Any:
        job = self._job
        return self._models.folder, job, job and (job.state, bool(job.reports))

    def start(self, **given: float) -> None:
        if unknown := given.keys() - self.fields.keys():
            raise InputError(f"Dynamics has no setting {unknown.pop()}. It has {', '.join(self.fields)}.")
        request = self._request(**given)
        self._workspace.start(JOB, LONG, run_dynamics, request, self._models.folder, about=request)
        for name, value in (asdict(request.conditions) | {"seed": request.seed}).items():
            self.fields[name].value = value

    def sync(self, status: Callable[[Job | None, str, str, float | None], str]) -> None:
        """`status` words the state of a job."""
        running = self._workspace.running(JOB)
        job = self._workspace.jobs[JOB] if running else self._job
        self.inputs.visible, self._stop.disabled = running or self._models.folder is not None, not running
        latest, share = "", None
        if job and job.reports:
            done, whole_run = job.reports[-1].snapshot.femtoseconds, job.about.conditions.femtoseconds
            latest, share = f"{done:,.0f} of {whole_run:,.0f} fs", done / whole_run
        self._status.object = status(job, "Running dynamics", latest, share)
        if self._view and running:
            self._view.follow()

    def view(self, unit: str) -> Any:
        job, trained, self._view = self._job, self._models.chosen, None
        if trained is None:
            return placeholder("No model yet", "Train a model, and watch it move its atoms here.")
        if job and job.reports:
            self._view = DynamicsView(job, trained.test, self._distribution, unit)
            return self._view
        if job and job.active:
            return placeholder("Loading the model…")
        return placeholder(
            "No run yet",
            "A low test error does not show that a model survives dynamics. A run starts from the test frame "
            "of lowest energy, and ends early if a bond breaks, two atoms fuse or the energy collapses.",
        )

    def python(self, unit: str) -> str:
        job, trained = self._job, self._models.chosen
        if trained is None:
            return "# Nothing has been trained yet."
        reports = list(job.reports) if job else []
        request = job.about if job and reports else self._request()
        options = asdict(request.conditions) | {"seed": request.seed, "progress": Code("kept.append")}
        if job and reports and job.state != "done":  # as far as it has come
            options["femtoseconds"] = reports[-1].snapshot.femtoseconds or options["femtoseconds"]
        lines = [*fit_lines(trained.fit, trained.stopped_at, []), "test, kept = data[split.test], []"]
        lines += [f"start = test[{request.test_frame}]"]
        if request.fixed:
            lines += [
                "from ase.constraints import FixAtoms",
                f"start.constraints = FixAtoms({request.fixed})",
            ]
        lines += [
            call("run = mx.stability", Code("model, start"), **options),
            f"kept = kept[:-1:{request.stride}] + kept[-1:]" * (request.stride > 1),
            'print(f"{run.femtoseconds:,.0f} fs", run.reason or "Nothing failed.")',
            scale_line(unit),
            f'print(f"Last energy above the start {{scale * kept[-1].energy:.3g}} {unit}")',
            "if kept[0].force_sigmas is not None:",
            "    largest = max(each.force_sigmas.max() for each in kept)",
            f'    print(f"Largest force uncertainty {{scale * largest:.3g}} {unit}/Å")',
            "frames = mx.Dataset.from_structures([each.atoms for each in kept])",
        ]
        return script(*lines, *self._distribution.python())

    def _request(self, **given: Any) -> DynamicsRequest:
        if (trained := self._models.chosen) is None:
            raise InputError("Train a model first.")
        if trained is not self._offered_for:
            self._offered_for, frames = trained, starting_frames(trained.test)[:_MOST_STARTS]
            names = [f"{trained.test[i].get_chemical_formula()}, frame {trained.frames[i]}" for i in frames]
            self._unmoved = {frame: unmoved_atoms(trained.test, frame) for frame in frames}
            controls.set_options(self._start, dict(zip(names, frames, strict=True)))
            self._start.param.update(value=frames[0], visible=len(frames) > 1)
        unmoved = self._unmoved[self._start.value]
        label = f"Fix the atoms that never move in the test frames ({len(unmoved)})"
        self._hold.param.update(label=label, visible=bool(unmoved))
        values = {name: field.value for name, field in self.fields.items()} | given
        seed, start = whole("seed", values.pop("seed"), 0), trained.test[self._start.value]
        (conditions := Conditions(**values)).check(start)
        return DynamicsRequest(conditions, seed, start.copy(), self._start.value, unmoved * self._hold.value)

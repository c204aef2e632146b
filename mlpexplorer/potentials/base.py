"""The two types that every potential is made of: a `Method` is fitted, and gives a `Potential`."""

import logging
import math
import os
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.named import CALCULATORS, canonical
from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.data.boxes import unbox
from mlpexplorer.data.checks.states import require_one_state
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import duplicate_groups
from mlpexplorer.errors import InputError
from mlpexplorer.potentials import resources
from mlpexplorer.potentials.baseline.evaluation import FixedModel
from mlpexplorer.potentials.baseline.model import Baseline
from mlpexplorer.potentials.calculator import PotentialCalculator
from mlpexplorer.potentials.domain import Domain, check_geometry, named, undetermined_energy
from mlpexplorer.potentials.model_file import Arrays, StoredModel, write_model
from mlpexplorer.potentials.offsets import isolated_frames
from mlpexplorer.potentials.pairwise.core import RepulsiveCore
from mlpexplorer.potentials.prediction import Prediction
from mlpexplorer.potentials.training_range import TrainingRange
from mlpexplorer.settings import Settings, changed_settings, setting

_log = logging.getLogger(__name__)

# Shares of a time budget: that after which a fit is asked to stop, and that of each trial of a baseline.
LAST_STEP, _TRIAL_TIME = 0.95, 0.05
_INSTANT = 1e-6  # minutes, for a fit whose time has gone already

# A model file or a form may name a baseline, so no program or code can be one.
if TYPE_CHECKING:
    BaselineName = str
else:
    BaselineName = Literal[*CALCULATORS]


@dataclass(frozen=True)
class Step:
    """One report of progress, such as an epoch of a network or a trial of a kernel's settings.

    Attributes:
        stage: What the fit is doing: "baseline", "epoch", "tuning", "fitting" or "solving".
        number: The count of steps in this stage.
        energy_rmse: The error on validation frames in eV per frame, or None if there is none.
        force_rmse: The error on validation frames in eV/Å per component, or None if there is none.
    """

    stage: str
    number: int
    energy_rmse: float | None = None
    force_rmse: float | None = None


# It is called after each Step. Returning True stops the fit, which keeps the best that it has seen.
Progress = Callable[[Step], bool | None]


class Reporter:
    """Passes steps on until the first request to stop, and remembers that request."""

    def __init__(self, progress: Progress) -> None:
        self.progress, self.stopped = progress, False

    def __call__(self, step: Step) -> bool:
        self.stopped = self.stopped or bool(self.progress(step))
        return self.stopped


class UnsupportedDataError(InputError):
    """A method cannot take some data, though another method might."""


@dataclass(frozen=True, kw_only=True)
class Method(Settings, ABC):
    """The settings and capabilities of one kind of potential.

    To add your own, derive a frozen dataclass from this one. Set `name`, `family` and `local`, declare each
    setting with `setting`, and implement `_fit` and `restore`. Then use `check_method` and `register`.

    Attributes:
        name: The name by which `train`, the command line and model files know the method.
        family: "kernel" or "network", which plots and advice go by.
        local: Whether the energy is a sum over atoms. Such a model takes periodic cells, mixed compositions
            and any atom order. Otherwise it takes one list of atoms in one order.
        needs_forces: Whether the method cannot train on energies alone.
        fixed_cell: Whether a method that is not local takes periodic frames that share one cell.
        mirror: Whether a mirror image has the same energy.
        own_core: Whether a local method keeps atoms apart by itself. If not, its models get a `core`.
        per_fit: The settings that a fit does not take over from the model that it starts from.
        forces: Whether to train on forces, where the data has them.
        seed: The seed of every random choice.
        device: The torch device to run on, such as "cpu" or "cuda".
        baseline: The name of a cheap calculator or a pretrained potential, such as "xtb". The method then
            learns the difference from it.
        baseline_share: How much of the baseline to keep, from 0 to 1. By default, held-out frames decide.
        minutes: The time for a fit. A network trains for that long, and any method stops at its best so far.
    """

    name: ClassVar[str]
    family: ClassVar[Literal["kernel", "network"]]
    local: ClassVar[bool]
    needs_forces: ClassVar[bool] = False
    fixed_cell: ClassVar[bool] = False
    mirror: ClassVar[bool] = True
    own_core: ClassVar[bool] = False
    per_fit: ClassVar[tuple[str, ...]] = ("minutes",)

    forces: bool = setting(True, "train on forces, where the data has them")
    seed: int = setting(0, "seed of every random choice")
    device: str = setting("cpu", "torch device, such as cpu or cuda")
    baseline: BaselineName | None = setting(
        None, "cheap calculator or pretrained potential to learn on top of"
    )
    baseline_share: float | None = setting(
        None, "share of the baseline to keep; held-out frames decide if not given", within=(0, 1)
    )

    minutes: float | None = setting(None, "time for the fit: a network uses it up, and any method stops then")

    def __post_init__(self) -> None:
        if isinstance(self.baseline, str):
            object.__setattr__(self, "baseline", canonical(self.baseline))
        super().__post_init__()

    def fit(
        self,
        dataset: Dataset,
        progress: Progress | None = None,
        *,
        baseline: CalculatorSource | None = None,
        start: "Potential | None" = None,
    ) -> "Potential":
        """Check the data and fit a potential. `train` does the same, and suggests others on a refusal.

        Args:
            dataset: Frames with energies in eV, and optionally forces in eV/Å.
            progress: A function that is called with each `Step`, and returns True to stop the fit.
            baseline: An ASE calculator, or a function that makes one, in place of a named baseline.
            start: An earlier model of this method to go on from, as `train` describes.

        Returns:
            The fitted model.
        """
        began = time.monotonic()
        _check_training_data(dataset)
        if start is not None:
            self, dataset = self._following(start), _with_earlier_frames(dataset, start)
            if baseline is not None and start.method.baseline_share is None:
                raise InputError("The earlier model has no baseline. Train without start.")
            if baseline is None and self.baseline is None and start.baseline:
                baseline = start.baseline.fixed.source
        resources.check_device(self.device)
        if reason := self.why_unsupported(dataset):
            raise UnsupportedDataError(reason)
        dataset = self.usable(dataset)
        deadline = began + LAST_STEP * 60 * (self.minutes or math.inf)
        trials = Reporter(lambda step: bool(progress and progress(step)) or time.monotonic() > deadline)

        def report(step: Step) -> bool:
            return trials.stopped or bool(trials.progress(step))

        method = replace(self, forces=self.uses_forces(dataset))
        method, under, rest = method._less_baseline(dataset, baseline, trials)
        if self.minutes:
            method = replace(method, minutes=max(self.minutes - (time.monotonic() - began) / 60, _INSTANT))
        potential = method._fit(rest, report) if start is None else method._continue(rest, start, report)
        potential.baseline = under
        if self.minutes:
            potential.method = replace(potential.method, minutes=self.minutes)
        potential.domain, potential.trained_on = Domain.of(dataset, self.local), dataset
        if self.local and not self.own_core:
            potential.core = RepulsiveCore.of(dataset)
        return potential

    def _following(self, start: "Potential") -> Self:
        """Return the earlier model's tuned settings, overridden by those that this method changes."""
        if not isinstance(start, Potential):
            raise InputError(f"start takes a model, as train or load gives, not a {type(start).__name__}.")
        if start.method.name != self.name:
            raise InputError(f"A {self.name} fit cannot start from a {start.method.name} model.")
        own: dict[str, Any] = changed_settings(self) | {"device": self.device}
        if own.get("baseline", start.method.baseline) != start.method.baseline:
            raise InputError(
                f"The earlier model has another baseline than {self.baseline}. Train without start."
            )
        lasting = {name: value for name, value in asdict(start.method).items() if name not in self.per_fit}
        return replace(self, **lasting | own)

    def _less_baseline(
        self, dataset: Dataset, calculator: CalculatorSource | None, progress: Progress
    ) -> tuple[Self, Baseline | None, Dataset]:
        """Return the method with its share filled in, the baseline if it is kept, and the labels to learn."""
        if calculator is None and self.baseline is None:
            if self.baseline_share:
                raise InputError("The setting baseline_share needs a baseline.")
            return replace(self, baseline_share=None), None, dataset
        if self.baseline_share == 0:
            return self, None, dataset
        fixed = FixedModel(self.baseline if calculator is None else calculator)
        dataset = dataset if self.forces else replace(dataset, flat_forces=None)
        brief, steps = replace(self, minutes=self.minutes and _TRIAL_TIME * self.minutes), count(1)

        def trial(training: Dataset, held: Dataset) -> Prediction:
            potential = brief._fit(training, lambda _: progress(Step("baseline", next(steps))))
            potential.domain = Domain.of(training, self.local)
            return potential._predict(held)

        baseline, rest = Baseline.fit(fixed, dataset, self.baseline_share, trial, self.seed)
        name = self.baseline if calculator is None else None
        return (
            replace(self, baseline=name, baseline_share=baseline.share),
            baseline if baseline.share else None,
            rest,
        )

    def usable(self, dataset: Dataset) -> Dataset:
        """Select the frames that a fit takes.

        Args:
            dataset: Any frames.

        Returns:
            The labelled frames. For a global method, isolated atoms are left out and molecules are unboxed.
        """
        dataset = dataset.labelled()
        if self.local:
            return dataset
        molecules = unbox(dataset)
        isolated = (dataset.sizes == 1) & ~molecules.pbc.any(1)
        dataset = dataset if self.fixed_cell and molecules.pbc.any() else molecules
        return dataset[np.flatnonzero(~isolated)] if isolated.any() else dataset

    def why_unsupported(self, dataset: Dataset) -> str | None:
        """Say why this method cannot be fitted to some data.

        Args:
            dataset: The training frames.

        Returns:
            The reason as a sentence, or None if the method can take them.
        """
        if self.needs_forces and not self.uses_forces(dataset):
            cause = "the data has none" if self.forces else "forces=False leaves them out"
            return f"{self.name} needs forces, and {cause}."
        usable = self.usable(dataset)
        if self.baseline and (problem := FixedModel(self.baseline).problem(usable)):
            return f"The baseline {problem}"
        if len(usable) == 1 and not self.uses_forces(dataset):
            return "One energy says nothing about the shape of a surface. Train on more frames."
        if isolated_frames(usable).all():
            return f"{self.name} learns how atoms interact, and the data has only isolated atoms."
        if not self.local:
            aside = (
                ""
                if len(usable) == len(dataset) or usable.steps is not None
                else " (not counting isolated atoms and bare geometries)"
            )
            if usable.pbc.any() and not self.fixed_cell:
                place = usable.place(int(usable.pbc.any(1).argmax()))
                return f"{self.name} takes molecules only, and {place} is periodic{aside}."
            if problem := Domain.of(usable, local=False).problem(usable):
                return f"{self.name} needs the same atoms in the same order throughout, but {problem}{aside}."
        needed, free = self.memory(usable), resources.available_memory(self.device)
        if needed > free:
            return (
                f"{self.name} needs about {needed / 1e9:.3g} GB of memory for these {len(usable)} frames, "
                f"and {free / 1e9:.3g} GB is free. Train on fewer frames, or change the method."
            )
        return None

    def uses_forces(self, dataset: Dataset) -> bool:
        """Say whether a fit would train on forces.

        Args:
            dataset: The training frames.

        Returns:
            True if they have forces and the setting `forces` is on.
        """
        return self.forces and dataset.flat_forces is not None

    def memory(self, dataset: Dataset) -> int:
        """Estimate the memory of a fit in well under a second, so that one that is too large is refused.

        Args:
            dataset: The training frames.

        Returns:
            The bytes that the fit needs at least. By default, that is one copy of positions and forces.
        """
        return 2 * dataset.positions.nbytes

    @abstractmethod
    def _fit(self, dataset: Dataset, progress: Progress) -> "Potential":
        """Fit to data that `fit` has checked. `self.forces` is True only if there are forces to train on.

        Args:
            dataset: The usable frames, in eV and Å.
            progress: A long fit calls it with a `Step` now and then, and stops if it returns True.

        Returns:
            The model, whose `method` is this one with any tuned settings filled in.
        """

    def _continue(self, dataset: Dataset, start: "Potential", progress: Progress) -> "Potential":
        """Go on from an earlier model. By default this fits again, and saves the tuning that it has settled.

        Args:
            dataset: The usable frames, earlier ones included.
            start: The earlier model, whose settings this method has.
            progress: As for `_fit`.

        Returns:
            A new model. The earlier one stays as it is.
        """
        return self._fit(dataset, progress)

    @abstractmethod
    def restore(self, arrays: Arrays) -> "Potential":
        """Rebuild a saved model. This method has the settings that were saved with it.

        Args:
            arrays: What `Potential.arrays` gave.

        Returns:
            A model that predicts what the saved one did.
        """


class Potential(ABC):
    """A fitted model. To add your own, set `method` and implement `_predict` and `arrays`.

    Attributes:
        method: The method that it was fitted with, with the tuned settings filled in.
        domain: The structures that it takes. `Method.fit` and loading set this.
        trained_on: The frames that it was fitted to, or None if it was loaded without them.
        core: The repulsion that `predict` adds below the distances in training, or None.
        baseline: The share of a fixed calculator that `predict` adds, or None.
    """

    method: Method
    domain: Domain
    trained_on: Dataset | None = None
    core: RepulsiveCore | None = None
    baseline: Baseline | None = None

    @cached_property
    def training_range(self) -> TrainingRange | None:
        """What the training frames cover, or None for a model from a file of version 1."""
        return None if self.trained_on is None else TrainingRange.of(self.trained_on)

    def predict(self, structures: Dataset | Atoms | Iterable[Atoms], *, relative: bool = False) -> Prediction:
        """Predict energies, forces and stress. Structures that the model was not trained for are refused.

        Args:
            structures: A data set, one structure or several, with positions in Å.
            relative: Whether to take compositions whose total energy the training frames do not fix. Their
                forces and the differences within one composition hold, and their `sigmas` are infinite.

        Returns:
            Energies in eV, forces in eV/Å and stresses in eV/Å³, with an uncertainty if the model has one.
        """
        dataset = as_dataset(structures)
        if not len(dataset):
            raise InputError("There are no structures to predict.")
        check_geometry(dataset)
        if self.domain.molecular:
            dataset = unbox(dataset)
        if problem := self.domain.problem(dataset):
            raise InputError(
                f"This {self.method.name} model was not trained for these structures: {problem}."
            )
        prediction, undetermined = self._predict(dataset), self.domain.undetermined(dataset)
        for term in filter(None, (self.core, self.baseline)):
            prediction = term.added_to(prediction, dataset)  # type: ignore[attr-defined]
        if (frame := _first_not_finite(dataset, prediction.energies, prediction.flat_forces)) is not None:
            raise InputError(
                f"{named(dataset, frame)} has no finite prediction. Do two of its atoms coincide?"
            )
        if not undetermined.any():
            return prediction
        if not relative:
            raise undetermined_energy(dataset[int(undetermined.argmax())], "--relative")
        sigmas = None if prediction.sigmas is None else np.where(undetermined, np.inf, prediction.sigmas)
        return prediction.replaced(sigmas=sigmas)

    def out_of_range(
        self, structures: Dataset | Atoms | Iterable[Atoms], prediction: Prediction | None = None
    ) -> dict[int, str]:
        """Find the structures at which the model's calculator would stop, as unlike the training frames.

        Args:
            structures: A data set, one structure or several.
            prediction: What `predict` gave for them, which saves predicting again.

        Returns:
            What is new about each such structure, by its index. It is empty without a `training_range`.
        """
        dataset = as_dataset(structures)
        prediction = prediction or self.predict(dataset, relative=True)
        return self.training_range.departures(dataset, prediction) if self.training_range else {}

    def calculator(self, *, extrapolate: bool = False, relative: bool = False) -> PotentialCalculator:
        """Wrap the model for use with ASE. It raises `OutOfRangeError` where it leaves its training range.

        Args:
            extrapolate: Whether to answer for every structure that the model can compute, however wrongly.
            relative: Whether to give energies for a composition whose total energy the training frames do
                not fix. They serve for differences within that composition, such as barriers.

        Returns:
            A new ASE calculator for energies and forces, and for stress if the model is local.
        """
        if not extrapolate and not self.training_range:
            _log.warning("This model's file is too old to record its training range, so nothing checks that.")
        return PotentialCalculator(self, extrapolate=extrapolate, relative=relative)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to one file, which `load` reads.

        Args:
            path: The file, by convention with the suffix .mlp. An existing one is replaced.
        """
        settings = {name: value for name, value in asdict(self.method).items() if name != "device"}
        baseline = self.baseline.arrays() if self.baseline else {}
        stored = StoredModel(
            self.method.name, settings, self.domain, self.arrays(), self.training_range, self.core, baseline
        )
        # The original package would take the learnt difference for the whole energy.
        write_model(Path(path).expanduser(), stored, {} if baseline else self.foreign_arrays())

    def export(self, path: str | os.PathLike[str]) -> str:
        """Write an `ace` model as a file that LAMMPS runs with `pair_style pace`, with no Python.

        Args:
            path: The file, with the suffix .yace. An existing one is replaced.

        Returns:
            The lines that a LAMMPS input needs to use it.

        Raises:
            InputError: The model is of another method, or has a baseline. `distil` makes one that exports.
        """
        kind = "a model on top of a baseline" if self.baseline else f"a {self.method.name} model"
        raise InputError(
            f"LAMMPS cannot run {kind}. It runs a plain ace model: train one with the method ace, or fit one "
            "to this model's labels with distil(model, frames) or mlpexplorer distil MODEL FRAMES."
        )

    def __repr__(self) -> str:
        return f"<Potential {self.method!r}>"

    def foreign_arrays(self) -> Arrays:
        """Give the arrays that let the method's original package read the model file too.

        Returns:
            The arrays under that package's names. By default there are none.
        """
        return {}

    @abstractmethod
    def _predict(self, dataset: Dataset) -> Prediction:
        """Predict frames that `predict` has checked, in batches of bounded memory.

        Args:
            dataset: One frame or more, in Å.

        Returns:
            Their energies in eV, and forces in eV/Å that are minus the gradient of those. A local model
            may add stresses.
        """

    @abstractmethod
    def arrays(self) -> Arrays:
        """Give all that `Method.restore` needs, apart from the settings.

        Returns:
            Plain numeric NumPy arrays by name.
        """


def as_dataset(structures: Dataset | Atoms | Iterable[Atoms]) -> Dataset:
    if isinstance(structures, Dataset):
        return structures
    frames = [structures] if isinstance(structures, Atoms | os.PathLike) else list(structures)
    if not frames:
        raise InputError("There are no structures to predict.")
    if not all(isinstance(frame, Atoms) for frame in frames):
        raise InputError("A prediction takes a Dataset or ase.Atoms. Read a file with read_dataset first.")
    return Dataset.from_structures(frames)


def _with_earlier_frames(dataset: Dataset, start: Potential) -> Dataset:
    """Add the frames that a model was trained on, where it still has them and `dataset` does not."""
    if start.trained_on is None:
        return dataset
    dataset = start.method.usable(dataset)
    if start.method.forces and dataset.flat_forces is None:
        raise InputError("The earlier model was trained on forces, and the new frames have none.")
    joined = Dataset.concatenate([dataset, start.trained_on])
    firsts = duplicate_groups(joined)[len(dataset) :]
    joined = Dataset.concatenate([start.trained_on[np.flatnonzero(firsts >= len(dataset))], dataset])
    require_one_state(joined)
    return joined


def _first_not_finite(dataset: Dataset, energies: np.ndarray, forces: np.ndarray | None) -> int | None:
    if not np.isfinite(energies).all():
        return int(np.isfinite(energies).argmin())
    if forces is not None and not np.isfinite(forces).all():
        return int(dataset.owners[np.isfinite(forces).all(1).argmin()])
    return None


def _check_training_data(dataset: Dataset) -> None:
    if not isinstance(dataset, Dataset):
        raise InputError(f"Training takes a Dataset, as read_dataset gives, not a {type(dataset).__name__}.")
    if not len(dataset):
        raise InputError("There are no frames to train on.")
    if dataset.energies is None or np.isnan(dataset.energies).all():
        raise InputError("The data has no energies to train on.")
    check_geometry(dataset)
    require_one_state(dataset)
    bare, forces = np.isnan(dataset.energies), dataset.flat_forces  # a bare geometry has no label at all
    if forces is not None:
        bare &= np.logical_and.reduceat(np.isnan(forces).all(1), dataset.starts)
        forces = np.where(bare[dataset.owners, None], 0, forces)
    if (frame := _first_not_finite(dataset, np.where(bare, 0, dataset.energies), forces)) is not None:
        raise InputError(f"{named(dataset, frame)} has an energy or a force that is not a finite number.")

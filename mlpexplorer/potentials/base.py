"""The two types that every potential is made of."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, ClassVar, Literal

import numpy as np
from ase import Atoms

from mlpexplorer.data.dataset import Dataset, split_frames

Arrays = dict[str, np.ndarray]


def setting(default: Any, help: str) -> Any:
    """A field of a Method. Command-line options and forms are made from these."""
    return field(default=default, metadata={"help": help})


@dataclass(frozen=True)
class Step:
    """One epoch of a network, or one trial of a kernel's settings. Errors are RMSE on validation frames."""

    stage: str
    number: int
    energy_rmse: float | None = None  # eV per frame
    force_rmse: float | None = None  # eV/Å per component


# Called after each Step. Returning True stops the fit, which keeps the best that it has seen.
Progress = Callable[[Step], bool | None]


@dataclass(frozen=True, eq=False)
class Prediction:
    sizes: np.ndarray  # (frames,)
    energies: np.ndarray  # (frames,), eV
    flat_forces: np.ndarray  # (all atoms, 3), eV/Å
    sigmas: np.ndarray | None = None  # (frames,), one standard deviation of the energy

    @cached_property
    def forces(self) -> Any:
        """`forces[i]` is frame i's (atoms, 3) array."""
        return split_frames(self.flat_forces, self.sizes)


@dataclass(frozen=True, kw_only=True)
class Method(ABC):
    """The settings and capabilities of one kind of potential."""

    name: ClassVar[str]
    family: ClassVar[Literal["kernel", "network"]]
    local: ClassVar[bool]  # a sum over atoms: takes periodic cells, mixed compositions and any atom order
    needs_forces: ClassVar[bool] = False

    forces: bool = setting(True, "train on forces, where the data has them")
    seed: int = setting(0, "seed of every random choice")
    device: str = setting("cpu", "torch device, such as cpu or cuda")

    def fit(self, dataset: Dataset, progress: Progress | None = None) -> "Potential":
        return self._fit(dataset, progress or (lambda step: None))

    def uses_forces(self, dataset: Dataset) -> bool:
        return self.forces and dataset.flat_forces is not None

    @abstractmethod
    def memory(self, dataset: Dataset) -> int:
        """The bytes that a fit needs at least, estimated in well under a second."""

    @abstractmethod
    def _fit(self, dataset: Dataset, progress: Progress) -> "Potential":
        """Fit to data that `fit` has checked."""

    @abstractmethod
    def restore(self, arrays: Arrays) -> "Potential":
        """The inverse of `Potential.arrays`."""


class Potential(ABC):
    """A fitted model. `method` holds its settings, with the tuned ones filled in."""

    method: Method

    def predict(self, structures: Dataset | Atoms | Iterable[Atoms]) -> Prediction:
        if not isinstance(structures, Dataset):
            structures = Dataset.from_structures([structures] if isinstance(structures, Atoms) else structures)
        return self._predict(structures)

    @abstractmethod
    def _predict(self, dataset: Dataset) -> Prediction:
        """Predict frames that `predict` has checked, in batches of bounded memory."""

    @abstractmethod
    def arrays(self) -> Arrays:
        """All that `Method.restore` needs, as plain numeric arrays."""

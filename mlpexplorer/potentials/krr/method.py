"""The fit that all global kernel methods share. Each of them only names its parts."""

from dataclasses import dataclass, replace

import numpy as np
import torch

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import tiles
from mlpexplorer.descriptors.molecular import distance_matrices
from mlpexplorer.descriptors.permutations import LARGEST_GROUP
from mlpexplorer.errors import InputError
from mlpexplorer.potentials import resources
from mlpexplorer.potentials.base import Progress, Reporter, Step
from mlpexplorer.potentials.kernel.topology import TopologyCheck
from mlpexplorer.potentials.krr.potential import BATCH_NUMBERS, MoleculePotential
from mlpexplorer.potentials.krr.settings import KernelSettings
from mlpexplorer.potentials.krr.solver import SystemSize, size_of, solve
from mlpexplorer.potentials.krr.training_set import TrainingSet, internal_directions
from mlpexplorer.potentials.krr.tuning import Tuner
from mlpexplorer.potentials.linalg.cholesky import IllConditionedError
from mlpexplorer.potentials.model_file import Arrays

# Iteration ends at this share of the landmarks' error. Errors on new frames settle at five times this.
_TOLERANCE = 0.002
_COINCIDENT = 0.1  # Å; atoms closer than this are a mistake in the data
_CORE, _GPU = 2.5e10, 2e12  # operations a second, for the estimate of a fit's time


@dataclass(frozen=True, kw_only=True)
class GlobalKernel(KernelSettings):
    """Kernel ridge regression on a descriptor of the whole molecule."""

    def _size(self, dataset: Dataset, group: int) -> SystemSize:
        atoms = int(dataset.sizes[0])
        rows = (not self.needs_forces) + self.uses_forces(dataset) * internal_directions(atoms)
        return SystemSize(len(dataset), rows, self.descriptor.width(atoms), group)

    def memory(self, dataset: Dataset) -> int:
        size = self._size(dataset, group=1)
        return size.memory(size.landmarks(memory=0))

    def _hours(self, dataset: Dataset, group: int) -> float:
        """Estimate the time of a fit. Tuning takes about as long again as the final solve."""
        size = self._size(dataset, group)
        operations = size.operations(size.landmarks(resources.available_memory(self.device)))
        speed = _CORE * torch.get_num_threads() if torch.device(self.device).type == "cpu" else _GPU
        return operations * (2 if None in (self.sigma, self.regularization) else 1) / speed / 3600

    def why_unsupported(self, dataset: Dataset) -> str | None:
        if reason := super().why_unsupported(dataset):
            return reason
        usable = self.usable(dataset)
        hours = self._hours(usable, LARGEST_GROUP)
        if hours > self.max_hours:  # only then is it worth searching for the symmetries
            hours = self._hours(usable, len(self.permutations(*_molecule(usable))))
        if hours > self.max_hours:
            return (
                f"{self.name} would take about {hours:.3g} hours for these {len(usable)} frames, and "
                f"max_hours is {self.max_hours:g}. Train on fewer frames, raise it, or change the method."
            )
        return None

    def _fit(self, dataset: Dataset, progress: Progress) -> MoleculePotential:
        numbers, positions = _molecule(dataset)
        for tile in tiles(len(positions), BATCH_NUMBERS // len(numbers) ** 2):
            close = (distance_matrices(positions[tile]) < _COINCIDENT).sum((1, 2)) > len(numbers)
            if close.any():
                frame = dataset.place(tile.start + close.argmax())
                raise InputError(f"Two atoms of {frame} are in the same place.")
        permutations = self.permutations(numbers, positions)
        descriptor = self.descriptor(self.reference(numbers, positions, permutations))
        data = TrainingSet(self, descriptor, permutations, dataset)
        report = Reporter(progress)
        sigma, regularization = Tuner(data, report).tune()
        system, labels = data.system(sigma, regularization)
        landmarks = size_of(system).landmarks(resources.available_memory(self.device))
        try:
            weights = solve(system, labels, landmarks, _TOLERANCE, lambda n: report(Step("solving", n)))
        except IllConditionedError as error:
            raise InputError(
                f"With sigma={sigma:g} and regularization={regularization:g}, {error}. "
                "Raise the regularization or lower sigma."
            ) from error
        arrays = data.arrays(system, weights) | {"permutations": permutations}
        arrays |= TopologyCheck.of(numbers, positions, permutations, self.mirror)._asdict()
        return replace(self, sigma=sigma, regularization=regularization).restore(arrays)

    def restore(self, arrays: Arrays) -> MoleculePotential:
        return MoleculePotential(self, arrays)


def _molecule(dataset: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """Return the atomic numbers (atoms,) and the positions (frames, atoms, 3)."""
    return dataset.numbers[: dataset.sizes[0]], dataset.positions.reshape(len(dataset), -1, 3)

"""The settings of `auto`, and the way from a Dataset to its model."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import repeated_frames
from mlpexplorer.potentials.auto import posterior
from mlpexplorer.potentials.auto.correction import basis_size, correct
from mlpexplorer.potentials.auto.network import Equivariant
from mlpexplorer.potentials.auto.potential import PREFIX, AutoPotential
from mlpexplorer.potentials.auto.prior import ORDERS
from mlpexplorer.potentials.auto.surroundings import CHANNELS, DEGREES, WAVES
from mlpexplorer.potentials.auto.training import batches_in_a_step, paired_trainer
from mlpexplorer.potentials.base import Arrays, Progress, setting
from mlpexplorer.potentials.kernel.tuning import Reporter
from mlpexplorer.potentials.neural.method import NetworkMethod
from mlpexplorer.potentials.offsets import isolated_frames


@dataclass(frozen=True, kw_only=True)
class Auto(NetworkMethod):
    """An equivariant network and a cluster expansion. It tunes itself, and gives an uncertainty."""

    name = "auto"
    cutoffs = (("cutoff", 5.0, 2.1),)

    learning_rate: float = setting(0.015, "peak learning rate")
    batch_size: int | None = setting(
        None, "frames in a batch, of which a CPU takes two a step; chosen from the data"
    )
    cutoff: float | None = setting(None, "range of a pair, Å; 5, or more for large atoms")
    features: int = setting(32, "length of a pair's feature vector", within=(4, 512))
    layers: int = setting(2, "message-passing layers", within=(1, 8))
    functions: int = setting(5000, "most functions of the cluster expansion", within=(100, 50_000))

    def settled(self, dataset: Dataset) -> Self:
        atoms, size = len(dataset.numbers), dataset.sizes.mean()
        epochs = np.clip(330 / math.sqrt(size), 60, 110) * min(1, 25_000 / atoms) ** 0.6
        in_a_step = min(np.clip(1.3 * math.sqrt(atoms), 80, 200), atoms / 5)
        frames = in_a_step / size / batches_in_a_step(self.device)
        chosen = replace(
            self,
            epochs=self.epochs or max(round(epochs), 5),
            batch_size=self.batch_size or max(round(frames), 1),
        )
        return NetworkMethod.settled(chosen, dataset)

    def network(self, elements: np.ndarray) -> Equivariant:
        assert self.cutoff
        return Equivariant(elements, self.cutoff, self.features, self.layers)

    def _memory(self, dataset: Dataset) -> int:
        forces = self.uses_forces(dataset)
        functions = basis_size(dataset, forces, self.functions)
        largest, elements = 3 * int(dataset.sizes.max()) * forces, len(np.unique(dataset.numbers))
        rows = 3 * min(posterior.ATOMS, len(dataset.numbers)) + largest
        priors = 6 * elements * ORDERS * DEGREES * (WAVES * min(elements, CHANNELS)) ** 2
        numbers = 2 * functions**2 + 4 * rows * functions + 4 * largest**2 + priors
        return super()._memory(dataset) + 8 * numbers

    def _fit(self, dataset: Dataset, progress: Progress) -> AutoPotential:
        # A held-out frame that copies a training frame would make the intervals too narrow.
        dataset, report = dataset[np.flatnonzero(~repeated_frames(dataset))], Reporter(progress)
        method = self.settled(dataset)
        assert method.cutoff
        with paired_trainer(self.device) as trainer:
            network, examples = method._train(dataset, report, trainer)
        bonded = np.flatnonzero(~isolated_frames(dataset))
        training, held = (
            bonded[[frame for index in part for frame in examples.frames[index]]]
            for part in (examples.training, examples.validation)
        )
        del examples
        dataset = dataset if self.forces else replace(dataset, flat_forces=None)
        arrays = correct(network, dataset, training, held, method.cutoff, self.functions, report)
        return AutoPotential(network, arrays, method.cutoff)

    def restore(self, arrays: Arrays) -> AutoPotential:
        assert self.cutoff
        own = {name.removeprefix(PREFIX): array for name, array in arrays.items() if name.startswith(PREFIX)}
        return AutoPotential(super().restore(arrays), own, self.cutoff)

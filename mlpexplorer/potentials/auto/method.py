"""`auto`: an equivariant network, corrected by an atomic cluster expansion."""

import math
from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from typing import Self

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import repeated_frames
from mlpexplorer.descriptors.replay import Replay
from mlpexplorer.potentials.ace.environments import CHANNELS, WAVES, NeighbourDensities
from mlpexplorer.potentials.auto.network import Equivariant
from mlpexplorer.potentials.auto.potential import PREFIX, AutoPotential
from mlpexplorer.potentials.base import LAST_STEP, Potential, Progress, Reporter
from mlpexplorer.potentials.holding_out import Validation
from mlpexplorer.potentials.linear.fitting import Recipe, fit_expansion, fit_memory, fit_seconds, is_few_cells
from mlpexplorer.potentials.linear.method import Ace
from mlpexplorer.potentials.model_file import Arrays, section
from mlpexplorer.potentials.neural.method import FEWEST_STEPS, NetworkMethod, trained_labels
from mlpexplorer.potentials.neural.network import Network
from mlpexplorer.potentials.neural.training import LabelledBatch, TrainingLoop
from mlpexplorer.potentials.offsets import isolated_frames
from mlpexplorer.settings import setting

# The default epochs are this over √(atoms in a frame), within the range. More gain accuracy and cost time.
_EPOCHS, _EPOCH_RANGE = 330, (60, 110)
_MANY_ATOMS, _SHORTENING, _FEWEST_EPOCHS = 25_000, 0.6, 5  # with more atoms, epochs fall by this power
# What a baseline leaves is small and smooth, so few frames of it gain from up to this times the epochs.
_LONGER, _FEW_ATOMS = 3, 3600
# A step takes this times √(all atoms), within the range. Larger steps are quicker per atom, and fewer.
_STEP_ATOMS, _STEP_RANGE = 1.3, (80, 200)
_LEAST_NETWORK_SHARE = 0.3  # of a time budget; it gets all that the expansion should not need
_SECOND_CORE = 0.5  # how much more a fit does with several threads than with one
_FEATURES, _RATE = 32, 0.015  # a wider network takes a lower learning rate, in proportion
_ON_BASELINE = 64  # features; a baseline's call takes most of a prediction's time anyway
# Under a time budget, the network is as wide as the last of these whose epochs a core would reach at 32.
_WIDTHS, _ATOM_EPOCHS = ((64, 70), (96, 500)), 4500  # and the atoms that it takes in a second


def _cores() -> float:
    return 1 + _SECOND_CORE * (torch.get_num_threads() > 1)


def batches_in_a_step(device: str) -> int:
    """Choose two batches for a CPU. A GPU is quicker on one batch of twice the size."""
    return 2 if torch.device(device).type == "cpu" else 1


class PairedTrainingLoop(TrainingLoop):
    """Trains on absolute errors, with two batches a step.

    A step's operations are too small to split over threads, but each of its batches can have its own.
    """

    most_decay = 0.6  # more would undo what a long run gains

    def __init__(self, network: Network, *weights: float, pool: ThreadPoolExecutor | None) -> None:
        super().__init__(network, *weights)
        self.pool, self.batches = pool, batches_in_a_step(str(network.scale.device))
        self._replay = Replay(self.optimiser.weights)

    def loss_and_gradient(self, example: LabelledBatch) -> tuple[Tensor, Tensor]:
        return self._replay(super().loss_and_gradient, example)

    def gradients(self, examples: list[LabelledBatch]) -> Iterable[Tensor]:
        return self.pool.map(self.gradient, examples) if self.pool else super().gradients(examples)

    def loss(self, example: LabelledBatch) -> Tensor:
        if example.forces is None:
            return super().loss(example)
        energies, forces, virials = self.errors(example, trainable=True)
        total = _lengths(forces).sum() + self.energy_weight * energies.abs().sum()
        if example.virials is not None:
            total = total + self.stress_weight * _lengths(virials).sum()
        return total / len(forces) / self.network.scale


def _lengths(rows: Tensor) -> Tensor:
    return (rows.square().sum(1) + 1e-12).sqrt()  # the addition keeps the gradient finite at zero


@contextmanager
def paired_training(device: str) -> Iterator["partial[PairedTrainingLoop]"]:
    """Share torch's threads between the two batches, and yield a function that makes the loop."""
    threads = torch.get_num_threads()
    if threads == 1 or batches_in_a_step(device) == 1:
        yield partial(PairedTrainingLoop, pool=None)
        return
    torch.set_num_threads(threads // 2)
    try:
        with ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads // 2,)) as pool:
            yield partial(PairedTrainingLoop, pool=pool)
    finally:
        torch.set_num_threads(threads)


@dataclass(frozen=True, kw_only=True)
class Auto(NetworkMethod):
    """An equivariant network and a cluster expansion. It tunes itself, and gives an uncertainty."""

    name = "auto"
    per_fit = (*NetworkMethod.per_fit, "functions")
    least_held = 1  # which says whether to trust the network, and how wide the intervals are
    cutoffs = (("cutoff", 5.0, 2.1),)

    learning_rate: float | None = setting(None, "peak learning rate; 0.015 at 32 features, and less for more")  # type: ignore[assignment]
    batch_size: int | None = setting(
        None, "frames in a batch, of which a CPU takes two a step; chosen from the data"
    )
    cutoff: float | None = setting(None, "range of a pair, Å; 5, or more for large atoms")
    features: int | None = setting(
        None, "length of a pair's feature vector; 32, or more with a baseline or minutes", within=(4, 512)
    )
    layers: int = setting(2, "message-passing layers", within=(1, 8))
    functions: int = setting(5000, "most functions of the cluster expansion", within=(100, 50_000))

    def default_epochs(self, dataset: Dataset) -> int:
        epochs = np.clip(_EPOCHS / math.sqrt(dataset.sizes.mean()), *_EPOCH_RANGE)
        if self.baseline_share:
            epochs *= np.clip(_FEW_ATOMS / len(dataset.numbers), 1, _LONGER)
        return max(round(epochs * min(1, _MANY_ATOMS / len(dataset.numbers)) ** _SHORTENING), _FEWEST_EPOCHS)

    def with_defaults(self, dataset: Dataset) -> Self:
        atoms = len(dataset.numbers)
        in_a_step = min(np.clip(_STEP_ATOMS * math.sqrt(atoms), *_STEP_RANGE), atoms / FEWEST_STEPS)
        frames = in_a_step / dataset.sizes.mean() / batches_in_a_step(self.device)
        work = 60 * (self.minutes or 0) * self._network_share(dataset) * _cores()
        widths = [width for width, epochs in _WIDTHS if work * _ATOM_EPOCHS / atoms >= epochs]
        features = self.features or max(widths, default=_ON_BASELINE if self.baseline_share else _FEATURES)
        chosen = replace(
            self,
            batch_size=self.batch_size or max(round(frames), 1),
            features=features,
            learning_rate=self.learning_rate or _RATE * min(_FEATURES / features, 1),
        )
        return NetworkMethod.with_defaults(chosen, dataset)

    def _network_share(self, dataset: Dataset) -> float:
        expansion = fit_seconds(dataset) / _cores() / (60 * (self.minutes or math.inf))
        return max(LAST_STEP - expansion, _LEAST_NETWORK_SHARE)

    def network(self, elements: np.ndarray) -> Equivariant:
        assert self.cutoff and self.features
        return Equivariant(elements, self.cutoff, self.features, self.layers)

    def _memory(self, dataset: Dataset) -> int:
        width = WAVES * min(len(np.unique(dataset.numbers)), CHANNELS)
        return super()._memory(dataset) + fit_memory(
            dataset, self.uses_forces(dataset), self.functions, width
        )

    def _fit(self, dataset: Dataset, progress: Progress) -> AutoPotential:
        return self._continue(dataset, None, progress)

    def _continue(self, dataset: Dataset, start: Potential | None, progress: Progress) -> AutoPotential:
        report = Reporter(progress)
        # A held-out frame that copies a training frame would make the intervals too narrow.
        dataset = dataset[np.flatnonzero(~repeated_frames(dataset))]
        share, earlier = self._network_share(dataset), start if isinstance(start, AutoPotential) else None
        sized = replace(self, features=self.with_defaults(dataset).features)  # before threads are shared out
        with paired_training(self.device) as loop:
            network, examples = sized._train(dataset, report, loop, getattr(earlier, "network", None), share)
        method = network.method
        assert isinstance(method, Auto) and method.cutoff
        bonded = np.flatnonzero(~isolated_frames(dataset))
        training, held, between = (bonded[frames] for frames in examples.parts[:3])
        parts = Validation(training, held, between, examples.parts.related)
        del examples
        densities = NeighbourDensities(np.unique(dataset[training].numbers), method.cutoff, self.device)
        recipe = Recipe(densities, self.functions, self.functions // 2, stress_weight=self.stress_weight)
        dataset = trained_labels(dataset, self.forces, self.stress_weight)
        tuning = earlier.tuning if earlier else None
        fits = [fit_expansion(recipe, network, dataset, parts, self.seed, report, tuning)]
        # A few cells may be too little to train a network on, or to learn channels that mix the elements.
        if is_few_cells(dataset) and len(densities.elements) <= CHANNELS and len(held) and not report.stopped:
            ace = Ace(device=self.device, stress_weight=self.stress_weight)
            recipe = replace(ace, functions=min(ace.functions, self.functions)).recipe(dataset, method.cutoff)
            fits.append(fit_expansion(recipe, None, dataset, parts, self.seed, report, tuning))
        best = min(fits, key=lambda fit: fit.held_error)
        potential = AutoPotential(network, best.arrays, method.cutoff)
        potential.tuning = best.tuning
        return potential

    def restore(self, arrays: Arrays) -> AutoPotential:
        assert self.cutoff
        return AutoPotential(super().restore(arrays), section(arrays, PREFIX), self.cutoff)

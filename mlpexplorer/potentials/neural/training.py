"""The training loop of all networks, and its labelled batches."""

import math
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import add_rows
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.accuracy import energy_variances
from mlpexplorer.potentials.base import Progress, Step
from mlpexplorer.potentials.holding_out import Validation, validation_split
from mlpexplorer.potentials.neural.network import Batch, Network
from mlpexplorer.potentials.neural.optimiser import DECAY, ShampooAdam
from mlpexplorer.potentials.pairwise.stress import true_virials

WARM_UP = 100  # steps in which the learning rate rises, or a tenth of a short fit; fewer risk divergence
AVERAGE = 0.99  # decay of the weights' running average; nearer 1 is smoother, and lags more
FEWEST = 3  # validation frames that can tell one epoch from another
_MOST_VALIDATED = 1000  # frames; more would only slow each epoch


class LabelledBatch(NamedTuple):
    batch: Batch
    sizes: Tensor  # (frames,)
    energies: Tensor  # (frames,), less the offsets
    forces: Tensor | None  # (atoms, 3)
    virials: Tensor | None  # (frames, 6), NaN for a frame without a stress


class Errors(NamedTuple):
    """A network's predictions less the labels, with zeros where there is no label."""

    energies: Tensor  # (frames,)
    forces: Tensor  # (atoms, 3)
    virials: Tensor  # (frames, 6)


class LabelledBatches:
    """The training and validation batches by number. They are kept until `cache` bytes are used.

    The energies of `dataset` are relative to the offsets, and it has only the labels that are trained on.
    """

    def __init__(
        self, network: Network, dataset: Dataset, parts: Validation, batch_size: int, cache: float
    ) -> None:
        training, validation = in_batches(parts.training, batch_size), in_batches(parts.held, batch_size)
        self.parts = parts
        self.network, self.dataset, self.frames = network, dataset, training + validation
        self.training, self.validation = range(len(training)), range(len(training), len(self.frames))
        self.room = cache  # bytes
        self.kept: dict[int, LabelledBatch] = {}

    def __getitem__(self, index: int) -> LabelledBatch:
        if index in self.kept:
            return self.kept[index]
        network, frames = self.network, self.dataset[self.frames[index]]
        (batch,) = network.batches(frames)
        assert frames.energies is not None
        labels = frames.flat_forces, true_virials(frames)
        forces, virials = (each if each is None else network.tensor(each) for each in labels)
        sizes, energies = network.tensor(frames.sizes), network.tensor(frames.energies)
        example = LabelledBatch(batch, sizes, energies, forces, virials)
        if self.room > 0:
            example = self.kept[index] = example._replace(batch=network.freeze(batch, forces is not None))
            self.room -= _bytes(example)
        return example


def _bytes(item: Any) -> int:
    return sum(map(_bytes, item)) if isinstance(item, tuple) else getattr(item, "nbytes", 0)


def split(dataset: Dataset, share: float, random: np.random.Generator, least: int = 0) -> Validation:
    """Hold a share of the frames out for validation. Unless that is zero, hold `least` if one is left."""
    count = max(round(share * len(dataset)), min(least, len(dataset) - 1) if share else 0)
    return validation_split(dataset, min(count, _MOST_VALIDATED), random)


def in_batches(frames: np.ndarray, size: int) -> list[np.ndarray]:
    return np.array_split(frames, -(-len(frames) // size)) if len(frames) else []


@contextmanager
def repeatable(device: str) -> Iterator[None]:
    """Make a GPU add in a fixed order, since training amplifies differences in rounding."""
    if torch.device(device).type == "cpu" or torch.are_deterministic_algorithms_enabled():
        yield
        return
    torch.use_deterministic_algorithms(True, warn_only=True)
    try:
        yield
    finally:
        torch.use_deterministic_algorithms(False)


class BestEpoch:
    """The validation frames' scores in the epoch with the lowest mean."""

    def __init__(self) -> None:
        self.scores = np.empty(0)
        self.age = 0  # in epochs

    def admits(self, scores: np.ndarray) -> bool:
        """Say whether the next epoch is as good, to a standard error. A few frames can favour any by luck."""
        self.age += 1
        if not len(self.scores) or scores.mean() < self.scores.mean():
            self.scores, self.age = scores, 0
        excess = scores - self.scores
        return len(excess) < FEWEST or bool(excess.mean() <= excess.std(ddof=1) / math.sqrt(len(excess)))


class Schedule(NamedTuple):
    """The learning rate rises to its peak, and falls to zero by the last epoch or the deadline."""

    epochs: int
    patience: int
    peak_rate: float
    deadline: float = math.inf  # on the clock of `time.monotonic`


class TrainingLoop:
    batches = 1  # in a step
    most_decay = math.inf  # of the weights' logarithm, over a whole run

    def __init__(self, network: Network, energy_weight: float, stress_weight: float) -> None:
        self.network, self.energy_weight, self.stress_weight = network, energy_weight, stress_weight
        self.optimiser = ShampooAdam(network.parameters())
        # Validation sees a running average of the weights, which has little of the batches' noise.
        self.average = self.optimiser.weights.clone()

    def errors(self, example: LabelledBatch, trainable: bool) -> Errors:
        batch, stressed = example.batch, example.virials is not None
        forces, virials = (
            batch.vectors.new_zeros(shape) for shape in ((len(batch.owners), 3), (batch.frame_count, 6))
        )
        if example.forces is None:
            with torch.set_grad_enabled(trainable):
                return Errors(self.network.energies(batch) - example.energies, forces, virials)
        energies, sums = self.network.derivatives(batch, trainable, stressed)
        if example.virials is not None:
            virials = (sums.virials - example.virials.nan_to_num()) * example.virials.isfinite()
        return Errors(energies - example.energies, sums.forces - example.forces, virials)

    def squared_errors(self, example: LabelledBatch, trainable: bool) -> tuple[Tensor, Tensor, Tensor]:
        """Return each frame's squared error of the energy, of a force component and of an atom's virial."""
        errors, sizes = self.errors(example, trainable), example.sizes
        forces = add_rows(errors.forces.square().mean(1), example.batch.frames, len(sizes))
        return errors.energies.square(), forces / sizes, errors.virials.square().mean(1) / sizes**2

    def losses(self, energies: Tensor, forces: Tensor, virials: Tensor, sizes: Tensor) -> Tensor:
        """Combine the squared errors into the squared loss of each frame."""
        total = (
            self.energy_weight * energies / energy_variances(sizes) + forces + self.stress_weight * virials
        )
        return total / self.network.scale**2 + 1e-12

    def loss(self, example: LabelledBatch) -> Tensor:
        losses = self.losses(*self.squared_errors(example, trainable=True), example.sizes)
        return ((losses * example.sizes).sum() / example.sizes.sum()).sqrt()

    @torch.enable_grad()
    def loss_and_gradient(self, example: LabelledBatch) -> tuple[Tensor, Tensor]:
        loss = self.loss(example)
        return loss.detach(), self.optimiser.gradient(loss)

    def gradient(self, example: LabelledBatch) -> Tensor:
        loss, gradient = self.loss_and_gradient(example)
        if not loss.isfinite():
            raise InputError("Training diverged. Lower the setting learning_rate.")
        return gradient

    def gradients(self, examples: list[LabelledBatch]) -> Iterable[Tensor]:
        return map(self.gradient, examples)

    def step(self, examples: list[LabelledBatch], rate: float, decay: float = DECAY) -> None:
        self.optimiser.step(torch.stack(list(self.gradients(examples))).mean(0), rate, decay)
        self.average.lerp_(self.optimiser.weights, max(1 - AVERAGE, 9 / (8 + self.optimiser.steps)))

    def validate(self, examples: LabelledBatches) -> tuple[np.ndarray, float, float | None]:
        """Return each frame's score, the energy RMSE and the force RMSE of the averaged weights."""
        current = self.optimiser.weights.clone()
        self.optimiser.weights.copy_(self.average)
        held = (examples[index] for index in examples.validation)
        rows = [(*self.squared_errors(example, trainable=False), example.sizes) for example in held]
        self.optimiser.weights.copy_(current)
        energies, forces, virials, sizes = map(torch.cat, zip(*rows, strict=True))
        # By an RMSE, one frame unlike all the others would pick weights that have learnt almost nothing.
        losses = self.losses(energies, forces, virials, sizes).sqrt()
        scores = (losses + losses.median()).log().cpu().numpy()
        force_rmse = float((forces * sizes).sum() / sizes.sum()) ** 0.5
        return (
            scores,
            float(energies.mean()) ** 0.5,
            None if examples.dataset.flat_forces is None else force_rmse,
        )

    def run(
        self, examples: LabelledBatches, schedule: Schedule, random: np.random.Generator, progress: Progress
    ) -> int:
        """Train, and leave the best weights in the network. Return the number of epochs that were begun."""
        best_epoch, best = BestEpoch(), self.average.clone()
        steps = schedule.epochs * math.ceil(len(examples.training) / self.batches)
        warm_up, began, left = min(WARM_UP, steps / 10), time.monotonic(), 1.0
        for epoch in range(1, schedule.epochs + 1):
            for group in in_batches(random.permutation(examples.training), self.batches):
                done, elapsed = self.optimiser.steps, time.monotonic() - began
                # However short the budget, there is one step.
                spent = max(done / steps, elapsed / max(schedule.deadline - began, 1e-9)) if done else 0.0
                if (left := 1 - spent) <= 0:
                    break
                rate = schedule.peak_rate * min(max((done + 1) / warm_up, 10 * spent), left)
                # The rates of all steps add up to about half the peak times their number.
                decay = (
                    min(DECAY, self.most_decay / (schedule.peak_rate / 2 * done / spent)) if done else DECAY
                )
                self.step([examples[index] for index in group], rate, decay)
            scores, energy, force = (
                self.validate(examples) if examples.validation else (np.empty(0), None, None)
            )
            if best_epoch.admits(scores):
                best = self.average.clone()
            if (
                progress(Step("epoch", epoch, energy, force))
                or best_epoch.age >= schedule.patience
                or left <= 0
            ):
                break
        self.optimiser.weights.copy_(best)
        return epoch

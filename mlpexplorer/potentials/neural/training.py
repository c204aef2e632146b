"""The one training loop."""

import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Progress, Step
from mlpexplorer.potentials.neural.examples import Example, Examples
from mlpexplorer.potentials.neural.network import Network
from mlpexplorer.potentials.neural.optimiser import ShampooAdam

WARM_UP = 100  # steps
AVERAGE = 0.99


class Trainer:
    def __init__(self, network: Network, energy_weight: float) -> None:
        self.network, self.energy_weight = network, energy_weight
        self.optimiser = ShampooAdam(network.parameters())
        # Validation sees a running average of the weights, which has little of the batches' noise.
        self.average = self.optimiser.weights.clone()

    def errors(self, example: Example, trainable: bool) -> tuple[Tensor, Tensor | None]:
        if example.forces is None:
            with torch.set_grad_enabled(trainable):
                return self.network.energies(example.batch) - example.energies, None
        energies, forces = self.network.energies_and_forces(example.batch, trainable)
        return energies - example.energies, forces - example.forces

    def loss(self, energies: Tensor, forces: Tensor | None, sizes: Tensor) -> Tensor:
        """From errors. Those of the atoms' energies add up at random, so a frame's grows as √atoms."""
        loss = (energies.square() / sizes).mean()
        if forces is not None:
            loss = self.energy_weight * loss + forces.square().mean()
        return (loss / self.network.scale**2 + 1e-12).sqrt()

    @torch.enable_grad()
    def step(self, example: Example, rate: float) -> None:
        loss = self.loss(*self.errors(example, trainable=True), example.sizes)
        if not loss.isfinite():
            raise InputError("Training diverged. Lower the setting learning_rate.")
        self.optimiser.step(loss, rate)
        self.average.lerp_(self.optimiser.weights, max(1 - AVERAGE, 9 / (8 + self.optimiser.steps)))

    def judge(self, examples: Examples, indices: Sequence[int]) -> tuple[float, float, float | None]:
        """The loss, energy RMSE and force RMSE of the averaged weights."""
        current = self.optimiser.weights.clone()
        self.optimiser.weights.copy_(self.average)
        rows = [(*self.errors(e, trainable=False), e.sizes) for e in map(examples.__getitem__, indices)]
        self.optimiser.weights.copy_(current)
        energies, forces, sizes = (None if c[0] is None else torch.cat(c) for c in zip(*rows, strict=True))
        return (
            float(self.loss(energies, forces, sizes)),
            _rms(energies),
            None if forces is None else _rms(forces),
        )

    def run(
        self,
        examples: Examples,
        training: int,
        epochs: int,
        patience: int,
        peak_rate: float,
        random: np.random.Generator,
        progress: Progress,
    ) -> None:
        """Train on the first `training` examples, validate on the rest, and leave the best weights."""
        best, best_loss, best_epoch = self.average.clone(), math.inf, 0
        for epoch in range(1, epochs + 1):
            for index in random.permutation(training):
                done = self.optimiser.steps
                self.step(
                    examples[index], peak_rate * min((done + 1) / WARM_UP, 1 - done / (epochs * training))
                )
            if training < len(examples):
                loss, *errors = self.judge(examples, range(training, len(examples)))
            else:
                loss, errors = -epoch, []  # with nothing to validate on, the latest weights are the best
            if loss < best_loss:
                best, best_loss, best_epoch = self.average.clone(), loss, epoch
            if progress(Step("epoch", epoch, *errors)) or epoch - best_epoch >= patience:
                break
        self.optimiser.weights.copy_(best)


def _rms(errors: Tensor) -> float:
    return float(errors.square().mean().sqrt())

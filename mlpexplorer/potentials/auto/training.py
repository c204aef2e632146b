"""The network's training: two batches side by side, on absolute errors."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import partial

import torch
from torch import Tensor

from mlpexplorer.potentials.neural.examples import Example
from mlpexplorer.potentials.neural.network import Network
from mlpexplorer.potentials.neural.training import Trainer


def batches_in_a_step(device: str) -> int:
    """A GPU is quicker on one batch of twice the size."""
    return 2 if torch.device(device).type == "cpu" else 1


class PairedTrainer(Trainer):
    """A step's operations are too small to split over threads, but its two batches can each have one."""

    def __init__(self, network: Network, energy_weight: float, pool: ThreadPoolExecutor | None) -> None:
        super().__init__(network, energy_weight)
        self.pool, self.batches = pool, batches_in_a_step(str(network.scale.device))

    def gradients(self, examples: list[Example]) -> Iterable[Tensor]:
        return self.pool.map(self.gradient, examples) if self.pool else super().gradients(examples)

    def loss(self, example: Example) -> Tensor:
        if example.forces is None:
            return super().loss(example)
        energies, forces = self.network.energies_and_forces(example.batch, trainable=True)
        total = ((forces - example.forces).square().sum(1) + 1e-12).sqrt().sum()
        total = total + self.energy_weight * (energies - example.energies).abs().sum()
        return total / len(forces) / self.network.scale


@contextmanager
def paired_trainer(device: str) -> Iterator["partial[PairedTrainer]"]:
    """Shares torch's threads out between the two batches."""
    threads = torch.get_num_threads()
    if threads == 1 or batches_in_a_step(device) == 1:
        yield partial(PairedTrainer, pool=None)
        return
    torch.set_num_threads(threads // 2)
    try:
        with ThreadPoolExecutor(2, initializer=torch.set_num_threads, initargs=(threads // 2,)) as pool:
            yield partial(PairedTrainer, pool=pool)
    finally:
        torch.set_num_threads(threads)

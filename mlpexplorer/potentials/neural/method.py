"""The settings that all networks share, and the way from a Dataset to a trained network."""

import math
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar, Self

import numpy as np
import torch

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Arrays, Method, Potential, Progress, setting
from mlpexplorer.potentials.neural.examples import Examples, in_batches, split
from mlpexplorer.potentials.neural.layers import initialise
from mlpexplorer.potentials.neural.network import Network
from mlpexplorer.potentials.neural.potential import NetworkPotential
from mlpexplorer.potentials.neural.ranges import atomic_spacing, spread_out
from mlpexplorer.potentials.neural.training import FEWEST, Trainer, repeatable
from mlpexplorer.potentials.offsets import element_offsets, isolated_frames, without_offsets


@dataclass(frozen=True, kw_only=True)
class NetworkMethod(Method):
    family = "network"
    local = True

    # For each cutoff setting: its least default in Å, and its default in atomic spacings if that is more.
    cutoffs: ClassVar[tuple[tuple[str, float, float], ...]]

    epochs: int | None = setting(None, "most passes over the frames; by default, fewer for more data")
    patience: int | None = setting(None, "epochs without a better validation loss before stopping")
    batch_size: int | None = setting(None, "frames in a step; by default, about 150 atoms")
    learning_rate: float = setting(0.01, "peak learning rate")
    energy_weight: float = setting(1.0, "weight of the energies against the forces, 1/Å²")
    validation: float = setting(0.1, "share of the frames held out, 1000 at most", allow_zero=True)
    cache: float = setting(2.0, "GB of neighbour lists and descriptors kept between epochs", allow_zero=True)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.validation >= 1:
            raise InputError(f"The setting validation is a share below 1, not {self.validation}.")

    @abstractmethod
    def network(self, elements: np.ndarray) -> Network:
        """The architecture of a `settled` method for these sorted atomic numbers, its weights not yet set."""

    def settled(self, dataset: Dataset) -> Self:
        """With the defaults that depend on the data filled in."""
        epochs = self.epochs or int(np.clip(round(2500 / len(dataset.numbers) ** (1 / 3)), 10, 500))
        size = self.batch_size or max(1, min(round(150 / dataset.sizes.mean()), math.ceil(len(dataset) / 5)))
        patience = max(20, epochs // 3) if round(self.validation * len(dataset)) >= FEWEST else epochs
        chosen: dict = {"epochs": epochs, "patience": self.patience or patience, "batch_size": size}
        if unset := [cutoff for cutoff in self.cutoffs if getattr(self, cutoff[0]) is None]:
            spacing = atomic_spacing(dataset)
            chosen |= {name: max(least, round(multiple * spacing, 1)) for name, least, multiple in unset}
        return replace(self, **chosen)

    def memory(self, dataset: Dataset) -> int:
        return self.settled(dataset)._memory(dataset)

    def _memory(self, dataset: Dataset) -> int:
        assert self.batch_size
        network = self.network(np.unique(dataset.numbers))
        # The largest frame sets the cost of a step, and a few frames from all over set that of the cache.
        largest = dataset[[int(dataset.sizes.argmax())]]
        sample = dataset[spread_out(np.arange(len(dataset)), dataset, 300)]
        typical = network.footprint(sample)
        step = max(
            network.footprint(largest).step, typical.step / len(sample) * min(self.batch_size, len(dataset))
        )
        kept = (typical.kept + typical.slopes * self.uses_forces(dataset)) / len(sample) * len(dataset)
        weights = sum(parameter.numel() for parameter in network.parameters())
        copies = 2 * (dataset.positions.nbytes * 2 + dataset.numbers.nbytes)
        return int(4 * (step + 16 * weights) + min(4 * kept, self.cache * 1e9) + copies)

    def _fit(self, dataset: Dataset, progress: Progress) -> Potential:
        return self._train(dataset, progress, Trainer)[0]

    def _train(
        self, dataset: Dataset, progress: Progress, kind: Callable[[Network, float], Trainer]
    ) -> tuple[NetworkPotential, Examples]:
        method, random = self.settled(dataset), np.random.default_rng(self.seed)
        assert method.epochs and method.patience
        with repeatable(self.device):
            examples, offsets = method.prepare(dataset, random)
            trainer = kind(examples.network, self.energy_weight)
            trainer.run(examples, method.epochs, method.patience, self.learning_rate, random, progress)
        bonded = np.unique(examples.dataset.numbers)
        return NetworkPotential(method, examples.network, offsets, bonded), examples

    def prepare(self, dataset: Dataset, random: np.random.Generator) -> tuple[Examples, np.ndarray]:
        """The batches of a `settled` method with their untrained network, and the element offsets."""
        assert self.batch_size
        isolated = isolated_frames(dataset)
        network = self.network(np.unique(dataset.numbers))
        initialise(network, self.seed)

        # The network is centred on the bonded atoms' mean energies, and falls back to the free atoms'.
        offsets = element_offsets(dataset)
        bonded = without_offsets(offsets, dataset[np.flatnonzero(~isolated)])
        binding = element_offsets(bonded)
        bonded = replace(
            without_offsets(binding, bonded), flat_forces=bonded.flat_forces if self.forces else None
        )
        network.anchored = torch.tensor(np.isin(network.elements, dataset.numbers[dataset.starts[isolated]]))
        network.free_energies = torch.tensor(-binding[network.elements])
        network.scale = torch.tensor(_spread(bonded))
        network.to(self.device, torch.float32)

        training, validation = split(bonded, self.validation, random)
        sample = in_batches(training[: math.ceil(2000 / bonded.sizes.mean())], self.batch_size)
        if not any(len(neighbour_list(bonded[frames], network.cutoff)) for frames in sample):
            raise InputError(f"No two atoms are within {network.cutoff} Å. Raise the setting cutoff.")
        network.calibrate(lambda: (batch for frames in sample for batch in network.batches(bonded[frames])))
        batches = in_batches(training, self.batch_size), in_batches(validation, self.batch_size)
        return Examples(network, bonded, *batches, self.cache * 1e9), offsets + binding

    def restore(self, arrays: Arrays) -> Potential:
        network = self.network(arrays["elements"]).double()
        network.load_state_dict(
            {name: torch.tensor(arrays[f"network/{name}"]) for name in network.state_dict()}
        )
        return NetworkPotential(self, network.to(self.device), arrays["offsets"], arrays["bonded"])


def _spread(dataset: Dataset) -> float:
    """The size of an atom's energy changes in eV: its share of the frame's, or its force over 1 Å.

    The larger counts, because the forces in a perfect crystal are zero.
    """
    assert dataset.energies is not None
    forces = 0.0 if dataset.flat_forces is None else np.mean(dataset.flat_forces**2)
    return math.sqrt(max(np.mean(dataset.energies**2 / dataset.sizes), forces, 1e-6))

"""The settings that all networks share, and the way from a Dataset to a trained network."""

import math
from abc import abstractmethod
from dataclasses import dataclass, replace

import numpy as np
import torch

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Arrays, Method, Progress, setting
from mlpexplorer.potentials.neural.examples import Examples, in_batches, split
from mlpexplorer.potentials.neural.layers import initialise
from mlpexplorer.potentials.neural.network import Network
from mlpexplorer.potentials.neural.potential import NetworkPotential
from mlpexplorer.potentials.neural.training import Trainer
from mlpexplorer.potentials.offsets import element_offsets, frame_offsets, isolated_frames


@dataclass(frozen=True, kw_only=True)
class NetworkMethod(Method):
    family = "network"
    local = True

    epochs: int | None = setting(
        None, "most passes over the training frames; by default, fewer for more data"
    )
    patience: int | None = setting(None, "epochs without a better validation loss before stopping")
    batch_size: int | None = setting(None, "frames in a step")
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
        """The architecture for these sorted atomic numbers, with its weights not yet set."""

    def _batch_size(self, dataset: Dataset) -> int:
        return self.batch_size or max(1, round(150 / dataset.sizes.mean()))

    def memory(self, dataset: Dataset) -> int:
        network = self.network(np.unique(dataset.numbers))
        # The largest frame sets the cost of a step, and a few frames from all over set that of the cache.
        largest = dataset[[int(dataset.sizes.argmax())]]
        count = min(len(dataset), 8, math.ceil(1000 / dataset.sizes.mean()))
        sample = dataset[np.linspace(0, len(dataset) - 1, count).astype(int)]
        peak, _ = network.footprint(neighbour_list(largest, network.reach), len(largest.numbers))
        pairs = neighbour_list(sample, network.reach)
        step, frozen = network.footprint(pairs, len(sample.numbers))
        step = max(peak, step / count * min(self._batch_size(dataset), len(dataset)))
        kept = (7 * len(pairs) + (frozen if self.uses_forces(dataset) else 0)) / count * len(dataset)
        weights = sum(parameter.numel() for parameter in network.parameters())
        copies = 2 * (dataset.positions.nbytes * 2 + dataset.numbers.nbytes)
        return int(4 * (step + 16 * weights) + min(4 * kept, self.cache * 1e9) + copies)

    def _fit(self, dataset: Dataset, progress: Progress) -> NetworkPotential:
        isolated = isolated_frames(dataset)
        if isolated.all():
            raise InputError(f"{self.name} learns how atoms interact, and the data has only isolated atoms.")
        network = self.network(np.unique(dataset.numbers))
        initialise(network, self.seed)

        # The network is centred on the bonded atoms' mean energies, and falls back to the free atoms'.
        offsets = element_offsets(dataset)
        bonded = _without(offsets, dataset[np.flatnonzero(~isolated)])
        binding = element_offsets(bonded)
        bonded = replace(_without(binding, bonded), flat_forces=bonded.flat_forces if self.forces else None)
        network.anchored = torch.tensor(np.isin(network.elements, dataset.numbers[dataset.starts[isolated]]))
        network.free_energies = torch.tensor(-binding[network.elements])
        network.scale = torch.tensor(_spread(bonded))
        network.to(self.device, torch.float32)

        random = np.random.default_rng(self.seed)
        size = self._batch_size(bonded)
        training, validation = (in_batches(part, size) for part in split(bonded, self.validation, random))
        sample = training[: math.ceil(2000 / (size * bonded.sizes.mean()))]
        if not any(len(neighbour_list(bonded[frames], network.cutoff)) for frames in sample):
            raise InputError(
                f"No two atoms are within the cutoff of {network.cutoff} Å. Raise the setting cutoff."
            )
        network.calibrate(batch for frames in sample for batch in network.batches(bonded[frames]))
        epochs = self.epochs or 200
        patience = self.patience or epochs
        examples = Examples(network, bonded, training + validation, self.cache * 1e9)
        trainer = Trainer(network, self.energy_weight)
        trainer.run(examples, len(training), epochs, patience, self.learning_rate, random, progress)
        chosen = replace(self, epochs=epochs, patience=patience, batch_size=size)
        return NetworkPotential(chosen, network, offsets + binding, np.unique(bonded.numbers))

    def restore(self, arrays: Arrays) -> NetworkPotential:
        network = self.network(arrays["elements"]).double()
        network.load_state_dict(
            {name: torch.tensor(arrays[f"network/{name}"]) for name in network.state_dict()}
        )
        return NetworkPotential(self, network.to(self.device), arrays["offsets"], arrays["bonded"])


def _without(offsets: np.ndarray, dataset: Dataset) -> Dataset:
    return replace(dataset, energies=dataset.energies - frame_offsets(offsets, dataset))


def _spread(dataset: Dataset) -> float:
    """The size of an atom's energy changes in eV: its force over 1 Å, or its share of the frame's."""
    assert dataset.energies is not None
    changes = (
        dataset.energies / np.sqrt(dataset.sizes) if dataset.flat_forces is None else dataset.flat_forces
    )
    return max(float(np.sqrt(np.mean(changes**2))), 1e-3)

"""A fitted `auto` model: a share of the network's prediction, plus the expansion's."""

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import chunks
from mlpexplorer.potentials.auto.expansion import Expansion
from mlpexplorer.potentials.auto.posterior import energy_spreads
from mlpexplorer.potentials.base import Arrays, Potential, Prediction
from mlpexplorer.potentials.offsets import frame_offsets

PREFIX = "expansion/"
_ATOMS = 2000  # in one neighbour list, unless a single frame has more


class AutoPotential(Potential):
    def __init__(self, network: Potential, arrays: Arrays, cutoff: float) -> None:
        self.method, self.network, self._arrays = network.method, network, arrays
        self.trust, self.noise = float(arrays["trust"]), float(arrays["noise"])
        self.expansion = Expansion.restore(arrays, cutoff, self.method.device)
        self.weights = self.expansion.densities.tensor(arrays["weights"])

    def _predict(self, dataset: Dataset) -> Prediction:
        guess = self.network._predict(dataset)
        parts = [self.expansion.predict(dataset[run], self.weights) for run in chunks(dataset.sizes, _ATOMS)]
        draws, forces = map(np.concatenate, zip(*parts, strict=True))
        energies = self.trust * guess.energies + draws[:, 0] + frame_offsets(self._arrays["offsets"], dataset)
        sigmas = np.sqrt(np.mean(draws[:, 1:] ** 2, 1) + (self.noise * energy_spreads(dataset.sizes)) ** 2)
        return Prediction(
            dataset.sizes, energies, self.trust * guess.flat_forces + forces, sigmas if self.noise else None
        )

    def arrays(self) -> Arrays:
        return self.network.arrays() | {PREFIX + name: array for name, array in self._arrays.items()}

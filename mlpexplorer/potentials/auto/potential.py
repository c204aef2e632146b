"""The fitted model of `auto`."""

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.descriptors.neighbours import LIST_ATOMS
from mlpexplorer.potentials.ace.expansion import ClusterExpansion
from mlpexplorer.potentials.ace.posterior import energy_spreads
from mlpexplorer.potentials.base import Potential
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.offsets import frame_offsets
from mlpexplorer.potentials.pairwise.stress import stresses_from
from mlpexplorer.potentials.prediction import Prediction

PREFIX = "expansion/"  # of the expansion's arrays in the model file


class AutoPotential(Potential):
    """Predicts `trust` times the network, plus the expansion, whose draws give the uncertainty."""

    def __init__(self, network: Potential, arrays: Arrays, cutoff: float) -> None:
        self.method, self.network, self._arrays = network.method, network, arrays
        self.trust, self.noise = float(arrays["trust"]), float(arrays["noise"])
        self.expansion = ClusterExpansion.restore(arrays, cutoff, self.method.device)
        self.weights = self.expansion.densities.tensor(arrays["weights"])

    def _predict(self, dataset: Dataset) -> Prediction:
        predicted = self.network._predict(dataset)
        parts = [
            self.expansion.predict(dataset[run], self.weights) for run in chunks(dataset.sizes, LIST_ATOMS)
        ]
        draws, forces, virials = map(np.concatenate, zip(*parts, strict=True))
        energies = (
            self.trust * predicted.energies + draws[:, 0] + frame_offsets(self._arrays["offsets"], dataset)
        )
        sigmas = np.sqrt(np.mean(draws[:, 1:] ** 2, 1) + (self.noise * energy_spreads(dataset.sizes)) ** 2)
        stresses = stresses_from(virials, dataset)
        return Prediction(
            dataset.sizes,
            energies,
            self.trust * predicted.flat_forces + forces,
            sigmas if self.noise else None,
            None if stresses is None else stresses + self.trust * predicted.stresses,
        )

    def arrays(self) -> Arrays:
        return self.network.arrays() | {PREFIX + name: array for name, array in self._arrays.items()}

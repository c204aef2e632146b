"""A trained network. It predicts in float64, so that its forces are the slope of its energy to rounding."""

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import chunks
from mlpexplorer.errors import InputError
from mlpexplorer.potentials import resources
from mlpexplorer.potentials.base import Arrays, Method, Potential, Prediction
from mlpexplorer.potentials.neural.network import Network
from mlpexplorer.potentials.offsets import check_bonded, frame_offsets

ATOMS, PAIRS = 500, 8000  # in one pass, which bounds the memory


class NetworkPotential(Potential):
    def __init__(self, method: Method, network: Network, offsets: np.ndarray, bonded: np.ndarray) -> None:
        self.method, self.network = method, network.double().eval().requires_grad_(False)
        self.offsets = offsets
        self.bonded = bonded  # the elements that training saw with neighbours

    def _check(self, dataset: Dataset) -> None:
        name, atoms = self.method.name, dataset.sizes.max()
        check_bonded(name, dataset, self.bonded)
        if not self.network.divisible and atoms > ATOMS:
            # In float64, but with no second derivatives, a pass takes about what a training step does.
            needed = 4 * self.network.footprint(dataset[[int(dataset.sizes.argmax())]]).step
            if needed > (free := resources.available_memory(self.method.device)):
                raise InputError(
                    f"{name} needs about {needed / 1e9:.3g} GB of memory for a frame of {atoms} "
                    f"atoms, and {free / 1e9:.3g} GB is free. The other networks take large frames in parts."
                )

    def _predict(self, dataset: Dataset) -> Prediction:
        self._check(dataset)
        energies, forces = frame_offsets(self.offsets, dataset), np.zeros((len(dataset.numbers), 3))
        runs = chunks(dataset.sizes, ATOMS)
        for run in runs:
            first = dataset.starts[run.start]
            for batch in self.network.batches(dataset[run] if len(runs) > 1 else dataset, PAIRS):
                batch_energies, batch_forces = self.network.energies_and_forces(batch)
                energies[run] += batch_energies.cpu().numpy()
                forces[first : first + batch.atom_count] += batch_forces.cpu().numpy()
        return Prediction(dataset.sizes, energies, forces)

    def arrays(self) -> Arrays:
        weights = {
            f"network/{name}": value.cpu().numpy() for name, value in self.network.state_dict().items()
        }
        return {"elements": self.network.elements, "offsets": self.offsets, "bonded": self.bonded} | weights

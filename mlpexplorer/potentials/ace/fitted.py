"""A cluster expansion with its weights: energies, forces and stress, and how uncertain they are."""

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.descriptors.neighbours import LIST_ATOMS
from mlpexplorer.potentials.ace.expansion import ClusterExpansion
from mlpexplorer.potentials.ace.posterior import energy_spreads
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.offsets import frame_offsets
from mlpexplorer.potentials.pairwise.stress import stresses_from
from mlpexplorer.potentials.pairwise.virial import Derivatives
from mlpexplorer.potentials.prediction import Prediction

FORCE_DRAWS = 4  # of the posterior's, whose forces are computed. More steady the sigmas, and each costs time
_PAIRS = 800  # in a batch, which can be more than in a fit


class FittedExpansion:
    """The model in the arrays of a fit. `weights` holds the posterior mean, and then draws of its error."""

    def __init__(self, arrays: Arrays, cutoff: float, device: str) -> None:
        self.arrays, self.expansion = arrays, ClusterExpansion.restore(arrays, cutoff, device)
        self.weights = self.expansion.densities.tensor(arrays["weights"]).split(self.expansion.sizes)
        self._noise, self._force_variances = float(arrays["noise"]), arrays.get("force_variances")
        self._columns = 1 if self._force_variances is None else 1 + FORCE_DRAWS
        self._hessians = [
            functions.hessian(weights[:, : self._columns])
            for functions, weights in zip(self.expansion.functions, self.weights, strict=True)
        ]

    def _sums(self, dataset: Dataset) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the energies, forces and virials. The last axis has the mean, and then the draws."""
        densities, like = self.expansion.densities, self.weights[0]
        owners, energies = densities.tensor(dataset.owners), like.new_zeros(len(dataset), like.shape[1])
        sums = Derivatives.zeros(like, len(owners), len(dataset) * bool(dataset.pbc.any()), self._columns)
        for batch in densities(dataset, _PAIRS):
            functions = self.expansion.functions[batch.species]
            found = functions(batch)
            own = found.values.T @ self.weights[batch.species]
            gradients = functions.pair_gradients(
                batch, functions.gradients(found, self._hessians[batch.species])
            )
            if core := densities.repulsion(batch):
                own[:, 0] += core[0]
                gradients[..., 0] += core[1]
            energies.index_add_(0, owners[batch.atoms], own)
            vectors, centres, others = (each.flatten(0, 1) for each in batch.ends())
            sums.add(gradients.flatten(0, 1), vectors, centres, others, owners)
        forces, virials = sums.numpy()
        return (
            energies.cpu().numpy(),
            forces,
            virials[..., 0] if len(virials) else np.zeros((len(dataset), 6)),
        )

    def predict(self, dataset: Dataset) -> Prediction:
        runs = chunks(dataset.sizes, LIST_ATOMS)
        parts = [self._sums(dataset[run] if len(runs) > 1 else dataset) for run in runs]
        energies, forces, virials = map(np.concatenate, zip(*parts, strict=True))
        sigmas = force_sigmas = None
        if self._noise:
            sigmas = np.sqrt(
                np.mean(energies[:, 1:] ** 2, 1) + (self._noise * energy_spreads(dataset.sizes)) ** 2
            )
        if self._force_variances is not None:
            factors, floors = self._force_variances[dataset.numbers].T
            force_sigmas = np.sqrt(factors * np.mean(forces[..., 1:] ** 2, (1, 2)) + floors)
        return Prediction(
            dataset.sizes,
            energies[:, 0] + frame_offsets(self.arrays["offsets"], dataset),
            forces[..., 0].copy(),
            sigmas,
            stresses_from(virials, dataset),
            force_sigmas,
        )

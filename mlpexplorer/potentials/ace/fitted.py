"""A cluster expansion with its weights: energies, forces and stress, and how uncertain they are."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.descriptors.neighbours import LIST_ATOMS
from mlpexplorer.descriptors.replay import Replay
from mlpexplorer.potentials.ace.environments import PairTable
from mlpexplorer.potentials.ace.expansion import ClusterExpansion
from mlpexplorer.potentials.ace.posterior import energy_spreads
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.offsets import frame_offsets
from mlpexplorer.potentials.pairwise.stress import stresses_from
from mlpexplorer.potentials.pairwise.virial import Derivatives
from mlpexplorer.potentials.prediction import Prediction

_MEAN = slice(0, 1)  # of the weights' columns
FORCE_DRAWS = 4  # of the posterior's, whose forces are computed. More steady the sigmas, and each costs time
_PAIRS = 1100  # at most in a batch, which can be more than in a fit


class _WeightedSums:
    """The energies of all columns of the weights, and the forces and virials of some."""

    def __init__(self, expansion: ClusterExpansion, weights: list[Tensor], columns: slice) -> None:
        self._expansion, self._weights, self._columns = expansion, weights, columns
        self._hessians = [
            functions.hessian(own[:, columns])
            for functions, own in zip(expansion.functions, weights, strict=True)
        ]
        self._replay = Replay()

    def _by_pair(self, table: PairTable) -> tuple[Tensor, Tensor]:
        """Return the energies (atoms, all columns), and the gradients (atoms, slots, 3, chosen columns)."""
        densities, energies, gradients = self._expansion.densities, [], []
        for batch in densities.environments(table):
            functions = self._expansion.functions[batch.species]
            found = functions(batch)
            by_channel = functions.gradients(found, self._hessians[batch.species])
            energies.append(found.values.T @ self._weights[batch.species])
            gradients.append(functions.pair_gradients(batch, by_channel))
            if self._columns == _MEAN and (core := densities.repulsion(batch)):
                energies[-1][:, 0].add_(core[0])
                gradients[-1][..., 0].add_(core[1])
        return torch.cat(energies), torch.cat(gradients)

    def _of_frames(self, dataset: Dataset, virials: bool) -> tuple[np.ndarray, ...]:
        densities, like = self._expansion.densities, self._weights[0]
        owners, energies = densities.tensor(dataset.owners), like.new_zeros(len(dataset), like.shape[1])
        width = self._columns.stop - self._columns.start
        sums = Derivatives.zeros(like, len(owners), len(dataset) * virials, width)
        for table in densities.tables(dataset, _PAIRS):
            own, gradients = self._replay(self._by_pair, table)
            energies.index_add_(0, owners[table.atoms], own)
            by_pair = gradients, table.vectors, table.centres, table.others
            gradients, vectors, centres, others = (each.flatten(0, 1) for each in by_pair)
            sums.add(gradients, vectors, centres, others, owners)
        return energies.cpu().numpy(), *sums.numpy()

    def __call__(self, dataset: Dataset, virials: bool) -> Iterator[np.ndarray]:
        """Return the energies, forces and virials, with the columns last."""
        runs = chunks(dataset.sizes, LIST_ATOMS)
        parts = [self._of_frames(dataset[run] if len(runs) > 1 else dataset, virials) for run in runs]
        return map(np.concatenate, zip(*parts, strict=True))


class FittedExpansion:
    """The model in the arrays of a fit. `weights` holds the posterior mean, and then draws of its error."""

    def __init__(self, arrays: Arrays, cutoff: float, device: str) -> None:
        self.arrays, self.expansion = arrays, ClusterExpansion.restore(arrays, cutoff, device)
        self.weights = self.expansion.densities.tensor(arrays["weights"]).split(self.expansion.sizes)
        self._noise, self._force_variances = float(arrays["noise"]), arrays.get("force_variances")
        self._mean = _WeightedSums(self.expansion, self.weights, _MEAN)

    @cached_property
    def _draws(self) -> _WeightedSums:
        return _WeightedSums(self.expansion, self.weights, slice(1, 1 + FORCE_DRAWS))

    def _force_sigmas(self, dataset: Dataset) -> np.ndarray:
        assert self._force_variances is not None
        _, forces, _ = self._draws(dataset, virials=False)
        factors, floors = self._force_variances[dataset.numbers].T
        return np.sqrt(factors * np.mean(forces**2, (1, 2)) + floors)

    def predict(self, dataset: Dataset) -> Prediction:
        energies, forces, virials = self._mean(dataset, virials=bool(dataset.pbc.any()))
        sigmas = None
        if self._noise:
            sigmas = np.sqrt(
                np.mean(energies[:, 1:] ** 2, 1) + (self._noise * energy_spreads(dataset.sizes)) ** 2
            )
        return Prediction(
            dataset.sizes,
            energies[:, 0] + frame_offsets(self.arrays["offsets"], dataset),
            forces[..., 0],
            sigmas,
            stresses_from(virials[..., 0], dataset),
            None if self._force_variances is None else partial(self._force_sigmas, dataset),
        )

"""A gradient-enhanced Gaussian process for one set of atoms, in chosen coordinates.

The energy is a force field with learned coefficients plus a Matérn 5/2 process on inverse distances.
"""

from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from mlpexplorer.descriptors.force_field import ForceField
from mlpexplorer.descriptors.pairs import Pairs
from mlpexplorer.potentials.kernel.covariance import Sites, squared_distances
from mlpexplorer.potentials.kernel.evidence import Evidence, Hyperparameters, Posterior, Regression
from mlpexplorer.potentials.kernel.expansion import Expansion
from mlpexplorer.potentials.kernel.radial import Matern52

TUNING_ROWS = 1200  # tuning factorises several times, so it sees only this many derivatives


class Observation(NamedTuple):
    features: np.ndarray
    energy: np.ndarray  # (1 + coefficients,): the label less the prior mean, then the basis
    jacobian: sparse.csr_array  # (features, size)
    axes: np.ndarray  # (size, directions): the principal axes of the distances
    slopes: np.ndarray  # (directions, 1 + coefficients), laid out as `energy`
    informative: np.ndarray  # (directions,): False for rigid motions


class Learner:
    """Turns labelled geometries into surfaces. The first of `references` has the energy `zero`."""

    def __init__(self, pairs: Pairs, references: np.ndarray, zero: float, device: str = "cpu") -> None:
        distances = pairs(references)[0]
        self.pairs, self.zero, self.device = pairs, zero, device
        self.force_field = ForceField(pairs, distances)
        self._origin = 1 / distances[:, 0]
        self.basis_origin = self.force_field(distances[:, :1])[0]

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def features(self, distances: np.ndarray) -> np.ndarray:
        return 1 / distances.T - self._origin

    def observe(self, coordinates: np.ndarray, energy: float, gradient: np.ndarray) -> Observation:
        field = self.force_field
        distances, units = self.pairs(coordinates[None])
        values, slopes = field(distances)
        values = (values - self.basis_origin)[:, 0]
        jacobian = self.pairs.jacobian(np.ones_like(distances), units)
        gradients = jacobian.T @ slopes(np.eye(len(values)))
        stretch, axes = np.linalg.eigh((jacobian.T @ jacobian).toarray())
        return Observation(
            self.features(distances)[0],
            np.r_[energy - self.zero - values @ field.mean, values * field.spread],
            self.pairs.jacobian(-1 / distances**2, units),
            axes,
            axes.T @ np.column_stack([gradient - gradients @ field.mean, gradients * field.spread]),
            stretch > 1e-10 * stretch[-1],
        )

    def fit(
        self,
        observations: list[Observation],
        sloped: int,
        start: Hyperparameters,
        noises: tuple[float, float] | None,
    ) -> "Surface":
        """On all energies and the first `sloped` gradients. `noises` bounds the noise, or None: no tuning."""
        few = sloped if noises is None else min(sloped, max(3, TUNING_ROWS // self.pairs.size))
        regression = Regression(self._evidence(observations if few == sloped else observations[:few], few))
        posterior = regression.solve(start) if noises is None else regression.tune(start, noises)
        if few < sloped:
            return self.fit(observations, sloped, posterior.hyperparameters, None)
        return Surface(self, regression.evidence, posterior)

    def _evidence(self, observations: list[Observation], sloped: int) -> Evidence:
        features = self.tensor(np.array([each.features for each in observations]))
        chosen = observations[:sloped]
        table = [[each.energy for each in observations], *(each.slopes[each.informative] for each in chosen)]
        return Evidence(
            features,
            Sites(
                features[:sloped], self.tensor(np.array([(each.jacobian @ each.axes).T for each in chosen]))
            ),
            self.tensor(np.flatnonzero([each.informative for each in chosen])),
            self.tensor(np.concatenate(table)),
            self.force_field.groups,
        )


class Surface:
    """A fitted surface. Every method takes a batch of coordinates, shaped (batch, size)."""

    def __init__(self, learner: Learner, evidence: Evidence, posterior: Posterior) -> None:
        self.pairs, self.hyperparameters = learner.pairs, posterior.hyperparameters
        self._learner, self._evidence, self._posterior = learner, evidence, posterior
        self._kernel = Matern52(self.hyperparameters.length)
        residual = learner.tensor(posterior.residual[:, None])
        weights = torch.linalg.solve_triangular(posterior.factor.T, residual, upper=True)[:, 0]
        count, jacobians = len(evidence.features), evidence.sloped.jacobians
        along = weights.new_zeros(len(jacobians), 1, jacobians.shape[1])
        along.view(-1)[evidence.informative] = weights[count:]
        vectors = torch.zeros_like(evidence.features)
        vectors[: len(jacobians)] = (along @ jacobians)[:, 0]
        self._expansion = Expansion(self._kernel, evidence.features, weights[:count], vectors)
        field = learner.force_field
        self._weights = field.mean + field.spread * posterior.coefficients
        self._offset = learner.zero + float(weights[:count].sum()) - self._weights @ learner.basis_origin

    def __call__(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Energies and their gradients."""
        batch = max(2**17 // len(self.pairs), 16)
        if len(coordinates) > batch:
            parts = [self(coordinates[start : start + batch]) for start in range(0, len(coordinates), batch)]
            return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        distances, units = self.pairs(coordinates)
        values, slopes = self._learner.force_field(distances)
        energies, by_feature = (each.cpu().numpy() for each in self._expansion(self._features(distances)))
        by_distance = slopes(self._weights[:, None]) - by_feature.T / distances**2
        return energies + self._weights @ values + self._offset, self.pairs.pull_back(by_distance, units)

    def _features(self, distances: np.ndarray) -> Tensor:
        return self._learner.tensor(self._learner.features(distances))

    def novelty(self, coordinates: np.ndarray) -> np.ndarray:
        """The distance in feature space to the nearest data."""
        features = self._features(self.pairs(coordinates)[0])
        return squared_distances(features, self._evidence.features).amin(1).sqrt().cpu().numpy()

    def covariance(self, coordinates: np.ndarray) -> np.ndarray:
        """Of the predicted energies."""
        learner, posterior = self._learner, self._posterior
        distances = self.pairs(coordinates)[0]
        features = self._features(distances)
        shared = self._evidence.covariance_with(features, self._kernel)
        explained = torch.linalg.solve_triangular(posterior.factor, shared, upper=False)
        process = self._kernel(squared_distances(features, features)).value + 1 - explained.T @ explained
        basis = (learner.force_field(distances)[0] - learner.basis_origin).T * learner.force_field.spread
        basis -= explained.cpu().numpy().T @ posterior.basis
        linear = basis @ posterior.coefficient_covariance @ basis.T
        return self.hyperparameters.amplitude**2 * process.cpu().numpy() + linear

    def sigmas(self, coordinates: np.ndarray) -> np.ndarray:
        return np.sqrt(self.covariance(coordinates).diagonal().clip(0))

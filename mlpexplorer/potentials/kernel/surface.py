"""A gradient-enhanced Gaussian process for one set of atoms, in chosen coordinates.

The energy is a force field with learned coefficients plus a Matérn 5/2 process on inverse distances.
A guide takes the place of the force field's prior mean, with a learned coefficient of its own.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from mlpexplorer.descriptors.force_field import ForceField
from mlpexplorer.descriptors.pairs import Pairs
from mlpexplorer.descriptors.volumes import Volumes
from mlpexplorer.potentials.kernel.covariance import Sites, squared_distances
from mlpexplorer.potentials.kernel.evidence import Evidence, Hyperparameters, Posterior, Regression
from mlpexplorer.potentials.kernel.expansion import Expansion
from mlpexplorer.potentials.kernel.radial import Matern52

TUNING_ROWS = 1200  # tuning factorises several times, so it sees only this many derivatives
GUIDE_SPREAD = 0.2  # of the guide's coefficient about 1, so that a misleading guide can be learned away

Function = Callable[[np.ndarray], tuple[np.ndarray, np.ndarray]]  # coordinates to energies and gradients


class Observation(NamedTuple):
    features: np.ndarray
    energy: np.ndarray  # (1 + coefficients,): the label less the prior mean, then the basis
    jacobian: sparse.csr_array  # (features, size)
    axes: np.ndarray  # (size, directions): the principal axes of the distances
    slopes: np.ndarray  # (directions, 1 + coefficients), laid out as `energy`
    informative: np.ndarray  # (directions,): False for rigid motions


class Learner:
    """Turns labelled geometries into surfaces. The first of `references` has the energy `zero`.

    `chiral` adds signed volumes to the features. A path keeps its hand, so it loses nothing by them.
    """

    def __init__(
        self,
        pairs: Pairs,
        references: np.ndarray,
        zero: float,
        device: str = "cpu",
        guide: Function | None = None,
        chiral: bool = False,
    ) -> None:
        distances, units = pairs(references)
        self.pairs, self.zero, self.device = pairs, zero, device
        self.force_field = ForceField(pairs, distances)
        self.volumes = (Volumes(pairs, distances) or None) if chiral else None
        self._origin = np.zeros(1)
        self._origin = self.features(distances, units)[0][0]
        self.basis_origin = self.force_field(distances[:, :1])[0]
        self.guide, self.guide_origin = guide, guide(references[:1])[0] if guide else 0.0
        groups = self.force_field.groups
        self._groups = np.r_[groups, groups.max() + 1] if guide else groups

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def features(self, distances: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """(batch, features), and the derivatives of the volumes among them."""
        volumes, derivatives = self.volumes(distances, units) if self.volumes else (distances[:0], units[:0])
        return np.concatenate([1 / distances, volumes]).T - self._origin, derivatives

    def observe(self, coordinates: np.ndarray, energy: float, gradient: np.ndarray) -> Observation:
        field = self.force_field
        distances, units = self.pairs(coordinates[None])
        values, slopes = field(distances)
        values = (values - self.basis_origin)[:, 0]
        jacobian = self.pairs.jacobian(np.ones_like(distances), units)
        gradients = jacobian.T @ slopes(np.eye(len(values)))
        features, derivatives = self.features(distances, units)
        by_volume = [self.volumes.jacobian(derivatives)] if self.volumes else []
        moved = sparse.vstack([jacobian, *by_volume])
        stretch, axes = np.linalg.eigh((moved.T @ moved).toarray())
        # The energy and then the gradient, for the labels and for each basis function.
        terms = np.vstack([values, gradients])
        labels, basis = np.r_[energy - self.zero, gradient] - terms @ field.mean, terms * field.spread
        if self.guide:
            guided, slope = self.guide(coordinates[None])
            lift = np.r_[guided - self.guide_origin, slope[0]] - terms @ field.mean
            labels, basis = labels - lift, np.column_stack([basis, GUIDE_SPREAD * lift])
        table = np.column_stack([labels, basis])
        return Observation(
            features[0],
            table[0],
            sparse.vstack([self.pairs.jacobian(-1 / distances**2, units), *by_volume], format="csr"),
            axes,
            axes.T @ table[1:],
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
            self._groups,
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
        self._guided = 1 + GUIDE_SPREAD * posterior.coefficients[-1] if learner.guide else 0.0
        self._weights = (1 - self._guided) * field.mean + field.spread * posterior.coefficients[
            : len(field.mean)
        ]
        self._offset = learner.zero + float(weights[:count].sum()) - self._weights @ learner.basis_origin

    def __call__(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Energies and their gradients."""
        batch = max(2**17 // len(self.pairs), 16)
        if len(coordinates) > batch:
            parts = [self(coordinates[start : start + batch]) for start in range(0, len(coordinates), batch)]
            return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        distances, units = self.pairs(coordinates)
        values, slopes = self._learner.force_field(distances)
        features, derivatives = self._learner.features(distances, units)
        energies, by_feature = (
            each.cpu().numpy() for each in self._expansion(self._learner.tensor(features))
        )
        by_inverse, by_volume = np.split(by_feature.T, [len(distances)])
        by_vector = units * (slopes(self._weights[:, None]) - by_inverse / distances**2)
        if self._learner.volumes:
            by_vector += self._learner.volumes.by_vector(by_volume, derivatives)
        energies = energies + self._weights @ values + self._offset
        gradients = self.pairs.pull_vectors(by_vector)
        if self._learner.guide:
            guided, slope = self._learner.guide(coordinates)
            return energies + self._guided * (
                guided - self._learner.guide_origin
            ), gradients + self._guided * slope
        return energies, gradients

    def _features(self, distances: np.ndarray, units: np.ndarray) -> Tensor:
        return self._learner.tensor(self._learner.features(distances, units)[0])

    def novelty(self, coordinates: np.ndarray) -> np.ndarray:
        """The distance in feature space to the nearest data."""
        features = self._features(*self.pairs(coordinates))
        return squared_distances(features, self._evidence.features).amin(1).sqrt().cpu().numpy()

    def covariance(self, coordinates: np.ndarray) -> np.ndarray:
        """Of the predicted energies."""
        learner, posterior = self._learner, self._posterior
        distances, units = self.pairs(coordinates)
        features = self._features(distances, units)
        shared = self._evidence.covariance_with(features, self._kernel)
        explained = torch.linalg.solve_triangular(posterior.factor, shared, upper=False)
        process = self._kernel(squared_distances(features, features)).value + 1 - explained.T @ explained
        terms = (learner.force_field(distances)[0] - learner.basis_origin).T
        basis = terms * learner.force_field.spread
        if learner.guide:
            lift = learner.guide(coordinates)[0] - learner.guide_origin - terms @ learner.force_field.mean
            basis = np.column_stack([basis, GUIDE_SPREAD * lift])
        basis -= explained.cpu().numpy().T @ posterior.basis
        linear = basis @ posterior.coefficient_covariance @ basis.T
        return self.hyperparameters.amplitude**2 * process.cpu().numpy() + linear

    def sigmas(self, coordinates: np.ndarray) -> np.ndarray:
        return np.sqrt(self.covariance(coordinates).diagonal().clip(0))

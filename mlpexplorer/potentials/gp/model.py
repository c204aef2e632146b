"""A gradient-enhanced Gaussian process for one set of atoms, in chosen coordinates.

The energy is a force field with learned coefficients plus a Matérn 5/2 process on inverse distances.
A guide takes the place of the force field's prior mean, with a learned coefficient of its own.
"""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from mlpexplorer.descriptors.force_field import ForceField, relevances
from mlpexplorer.descriptors.pairs import Pairs
from mlpexplorer.descriptors.volumes import Volumes
from mlpexplorer.potentials.gp.derivatives import GradientLayout, GradientRows, layout_for
from mlpexplorer.potentials.gp.evidence import GPRegression, GPTrainingData, GPWeights, Hyperparameters
from mlpexplorer.potentials.kernel.covariance import squared_distances
from mlpexplorer.potentials.kernel.expansion import KernelExpansion
from mlpexplorer.potentials.kernel.radial import Matern52

TUNING_ROWS = 1200  # tuning factorises several times, so it sees only this many derivatives
FEWEST_TUNED = 3  # geometries that tuning sees, however large they are
BATCH_NUMBERS, SMALLEST_BATCH = 2**17, 8  # pairs × geometries evaluated at once, and the fewest geometries
# The expected size of a guide's error: in the force field's terms, as a share of their own, and beyond in eV.
GUIDED_TERMS, GUIDED_AMPLITUDE = 0.3, 0.3


@dataclass(frozen=True, eq=False)
class Observation:
    """One labelled geometry, in the form that a fit takes."""

    coordinates: np.ndarray
    features: np.ndarray
    energy: np.ndarray  # (1 + coefficients,): the label less the prior mean, then the basis
    gradient: np.ndarray
    guided: np.ndarray | None  # the guide's gradient


class GPModel:
    """Fits surfaces to labelled geometries. The first of `references` has the energy `zero`.

    `chiral` adds signed volumes to the features, which tell mirror images apart. A reaction path keeps its
    handedness, so it loses nothing by them. In a `reaction`, the references are its two ends. The
    coefficient of a `guide` starts from 1, with the standard deviation `guide_spread`.
    """

    def __init__(
        self,
        pairs: Pairs,
        references: np.ndarray,
        zero: float,
        device: str = "cpu",
        guide: "GPPosterior | None" = None,
        chiral: bool = False,
        reaction: bool = False,
        guide_spread: float = 0.0,
    ) -> None:
        distances, units = pairs(references)
        self.pairs, self.zero, self.device = pairs, zero, device
        self.force_field = ForceField(pairs, distances, reaction)
        self.relevances = relevances(pairs, distances) if reaction else np.ones((len(pairs), 1))
        self.volumes = (Volumes(pairs, distances, reaction) or None) if chiral else None
        self.spread = self.force_field.spread * (GUIDED_TERMS if guide else 1.0)
        self.guide_spread = guide_spread
        self._origin = np.zeros(1)
        self._origin = self.features(distances, units)[0][0]
        self.basis_origin = self.force_field(distances[:, :1])[0]
        self.guide, self.guide_origin = guide, guide(references[:1])[0] if guide else 0.0
        groups = self.force_field.groups
        self._groups = np.r_[groups, groups.max() + 1] if guide else groups
        self._gradient_rows: dict[Observation, GradientRows] = {}  # kept from the last fit
        # The coordinates last predicted, with their features: a search next asks how novel they are.
        self.latest: tuple[np.ndarray, Tensor] | None = None

    def tensor(self, array: np.ndarray) -> Tensor:
        return torch.as_tensor(array, device=self.device)

    def features(self, distances: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the features (batch, features), and the derivatives of the volumes among them."""
        volumes, derivatives = self.volumes(distances, units) if self.volumes else (distances[:0], units[:0])
        return np.concatenate([self.relevances / distances, volumes]).T - self._origin, derivatives

    def observe(self, coordinates: np.ndarray, energy: float, gradient: np.ndarray) -> Observation:
        """Prepare one geometry with its true energy and gradient for `fit`."""
        distances, units = self.pairs(coordinates[None])
        terms = (self.force_field(distances)[0] - self.basis_origin).T
        guided, guide_gradient = self.guide(coordinates[None]) if self.guide else (None, [None])
        guide_energy = None if guided is None else guided - self.guide_origin
        row = self._table(np.array([energy - self.zero]), terms, guide_energy)[0]
        features = self.features(distances, units)[0][0]
        return Observation(coordinates, features, row, gradient, guide_gradient[0])

    def _table(self, labels: np.ndarray, terms: np.ndarray, guided: np.ndarray | None) -> np.ndarray:
        """Put the labels less the prior mean in column 0, and the basis functions in the others."""
        expected = terms @ self.force_field.mean
        labels, basis = labels - expected, terms * self.spread
        if guided is None:
            return np.column_stack([labels, basis])
        return np.column_stack([labels - (guided - expected), basis, self.guide_spread * (guided - expected)])

    def _arrange_gradient(self, observation: Observation, layout: type[GradientLayout]) -> GradientRows:
        distances, units = self.pairs(observation.coordinates[None])
        values, by_distance = self.force_field(distances)
        jacobian = self.pairs.jacobian(np.ones_like(distances), units)
        terms = np.hstack([jacobian.T @ by_distance(part.T) for part in self.batches(np.eye(len(values)))])
        by_volume = [self.volumes.jacobian(self.features(distances, units)[1])] if self.volumes else []
        moved = sparse.vstack([jacobian, *by_volume])
        return layout.arrange(
            sparse.vstack(
                [self.pairs.jacobian(-self.relevances / distances**2, units), *by_volume], format="csr"
            ),
            self._table(observation.gradient, terms, observation.guided),
            (moved.T @ moved).toarray(),
        )

    def batches(self, rows: np.ndarray) -> list[np.ndarray]:
        """Split rows into parts whose arrays over the pairs stay in the cache, or at least in memory."""
        size = max(BATCH_NUMBERS // len(self.pairs), SMALLEST_BATCH)
        return [rows[start : start + size] for start in range(0, max(len(rows), 1), size)]

    def fit(
        self,
        observations: list[Observation],
        with_gradients: int,
        start: Hyperparameters,
        noises: tuple[float, float] | None,
    ) -> "GPPosterior":
        """Fit the energies of all observations, and the gradients of the first `with_gradients` of them.

        Tuning begins at `start`, and keeps the noise within `noises`. If that is None, nothing is tuned.
        """
        layout = layout_for(self.pairs.size, with_gradients)
        self._gradient_rows = {
            each: self._gradient_rows.get(each) or self._arrange_gradient(each, layout)
            for each in observations[:with_gradients]
        }
        few = max(FEWEST_TUNED, TUNING_ROWS // self.pairs.size)
        if noises and few < with_gradients:
            start = (
                GPRegression(self._training_data(observations[:few], few)).tune(start, noises).hyperparameters
            )
            noises = None
        regression = GPRegression(self._training_data(observations, with_gradients))
        posterior = regression.tune(start, noises) if noises else regression.solve(start)
        return GPPosterior(self, regression.data, posterior)

    def _training_data(self, observations: list[Observation], with_gradients: int) -> GPTrainingData:
        features = self.tensor(np.array([each.features for each in observations]))
        rows = [self._gradient_rows[each] for each in observations[:with_gradients]]
        table = [np.array([each.energy for each in observations]), *(each.table for each in rows)]
        derivatives = layout_for(self.pairs.size, with_gradients)(features[:with_gradients], rows)
        return GPTrainingData(
            features,
            derivatives,
            self.tensor(np.concatenate(table)),
            self._groups,
            GUIDED_AMPLITUDE if self.guide else 1.0,
        )


class GPPosterior:
    """A fitted surface. Every method takes a batch of coordinates, shaped (batch, size)."""

    def __init__(self, model: GPModel, data: GPTrainingData, posterior: GPWeights) -> None:
        self.pairs, self.guide, self.hyperparameters = model.pairs, model.guide, posterior.hyperparameters
        self._model, self._data, self._posterior = model, data, posterior
        self._kernel = Matern52(self.hyperparameters.length)
        residual = model.tensor(posterior.residual[:, None])
        weights = posterior.factor.back_substitute(residual)[:, 0]
        count, vectors = len(data.features), torch.zeros_like(data.features)
        from_gradients = data.derivatives.vectors(weights[count:])
        vectors[: len(from_gradients)] = from_gradients
        self._expansions = [(1.0, KernelExpansion(self._kernel, data.features, weights[:count], vectors))]
        field = model.force_field
        self.guide_share = 1 + model.guide_spread * posterior.coefficients[-1] if model.guide else 0.0
        coefficients = posterior.coefficients[: len(field.mean)]
        self._weights = (1 - self.guide_share) * field.mean + model.spread * coefficients
        self._offset = model.zero + float(weights[:count].sum()) - self._weights @ model.basis_origin
        if guide := model.guide:  # it has the same features and force field, which are then evaluated once
            self._expansions += [(self.guide_share * share, each) for share, each in guide._expansions]
            self._weights += self.guide_share * guide._weights
            self._offset += self.guide_share * (guide._offset - float(np.sum(model.guide_origin)))

    def __call__(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Predict the energies and their gradients."""
        if len(batches := self._model.batches(coordinates)) > 1:
            parts = [self(batch) for batch in batches]
            return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])
        distances, units = self.pairs(coordinates)
        values, by_distance = self._model.force_field(distances)
        features, derivatives = self._model.features(distances, units)
        self._model.latest = coordinates.copy(), self._model.tensor(features)
        energies, by_feature = np.zeros(len(features)), np.zeros(features.shape)
        for share, expansion in self._expansions:
            value, slope = expansion(self._model.latest[1])
            energies += share * value.cpu().numpy()
            by_feature += share * slope.cpu().numpy()
        by_inverse, by_volume = np.split(by_feature.T, [len(distances)])
        by_vector = units * (
            by_distance(self._weights[:, None]) - by_inverse * self._model.relevances / distances**2
        )
        if self._model.volumes:
            by_vector += self._model.volumes.by_vector(by_volume, derivatives)
        energies = energies + self._weights @ values + self._offset
        return energies, self.pairs.pull_vectors(by_vector)

    def _features(self, coordinates: np.ndarray) -> Tensor:
        if (latest := self._model.latest) and np.array_equal(latest[0], coordinates):
            return latest[1]
        parts = [self._model.features(*self.pairs(part))[0] for part in self._model.batches(coordinates)]
        return self._model.tensor(np.concatenate(parts))

    def novelty(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the distance in feature space to the nearest training geometry, or to the guide's."""
        return self._gaps(coordinates, (self.guide or self)._data)

    def gaps(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the distance in feature space to the nearest of its own training geometries."""
        return self._gaps(coordinates, self._data)

    def _gaps(self, coordinates: np.ndarray, data: GPTrainingData) -> np.ndarray:
        return squared_distances(self._features(coordinates), data.features).amin(1).sqrt().cpu().numpy()

    def left_out_errors(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return how far the energies at training geometries lie from what other rows imply, and its σ."""
        data, posterior, scale = self._data, self._posterior, self.hyperparameters.amplitude**2
        rows = squared_distances(self._features(coordinates), data.features).argmin(1)
        units = data.table.new_zeros(len(data.table), len(rows))
        units[rows, torch.arange(len(rows))] = 1
        whitened = posterior.factor.whiten(units).cpu().numpy()
        along = posterior.basis.T @ whitened
        precision = (whitened**2).sum(0) - (along * (posterior.coefficient_covariance @ along)).sum(0) / scale
        return posterior.residual @ whitened / precision, np.sqrt(scale / precision)

    def covariance(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the covariance (batch, batch) of the predicted energies, in eV²."""
        model, posterior = self._model, self._posterior
        features = self._features(coordinates)
        shared = self._data.covariance_with(features, self._kernel)
        explained = posterior.factor.whiten(shared)
        process = self._kernel(squared_distances(features, features)).value + 1 - explained.T @ explained
        values = [model.force_field(self.pairs(part)[0])[0] for part in model.batches(coordinates)]
        terms = (np.hstack(values) - model.basis_origin).T
        basis = terms * model.spread
        if model.guide:
            guide_energy = model.guide(coordinates)[0] - model.guide_origin - terms @ model.force_field.mean
            basis = np.column_stack([basis, model.guide_spread * guide_energy])
        basis -= explained.cpu().numpy().T @ posterior.basis
        linear = basis @ posterior.coefficient_covariance @ basis.T
        inherited = self.guide_share**2 * self.guide.covariance(coordinates) if self.guide else 0.0
        return self.hyperparameters.amplitude**2 * process.cpu().numpy() + linear + inherited

    def sigmas(self, coordinates: np.ndarray) -> np.ndarray:
        """Return the standard deviation of each predicted energy, in eV."""
        return np.sqrt(self.covariance(coordinates).diagonal().clip(0))

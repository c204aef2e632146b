"""Fitting and tuning a Gaussian process with a linear part, by marginal likelihood under a weak prior.

labels = amplitude·(Matérn process + constant + noise) + basis·coefficients. One Cholesky factor serves
every amplitude and every variance of the coefficients, so only length and noise need trials.
"""

from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.potentials.gp.derivatives import GradientLayout
from mlpexplorer.potentials.kernel.covariance import squared_distances
from mlpexplorer.potentials.kernel.radial import Matern52
from mlpexplorer.potentials.linalg.cholesky import Cholesky

ENERGY_NOISE = 0.5  # Å: the noise of an energy, for each unit of noise in a force
# A few points near minima fit a flat, smooth process best, which would be sure of all that it has not seen.
LONGEST_LENGTH = 2.0
SHORTEST_LENGTH = 0.3  # shorter fits one odd call, and forgets all the others
PRIOR_WEIGHT = 2.0  # each variance starts at 1, as if that had been seen this many times
_LENGTH_SPREAD = 0.5  # of the prior on the length's logarithm; less keeps a few calls from moving it far
_LENGTH_STEP, _NOISE_STEP = 1.4, 3.0  # factors between trials; finer steps cost more factorisations
_UPDATES = 4  # of the amplitude and the variances in each solve, which need no new factorisation
_JITTER = 1e-11  # of the diagonal, which keeps rounding from breaking the factorisation


@dataclass(frozen=True)
class Hyperparameters:
    length: float = 1.0  # in feature space
    noise: float = 1e-3  # eV/Å
    amplitude: float = 1.0  # eV


@dataclass(frozen=True, eq=False)
class GPTrainingData:
    """The rows to fit: the energies at `features`, then the `derivatives` at the first few of them."""

    features: Tensor  # (energies, features)
    derivatives: GradientLayout
    table: Tensor  # (rows, 1 + coefficients): the labels, then the basis
    groups: np.ndarray  # (coefficients,): those in a group share a variance
    amplitude: float = 1.0  # eV, the least and also the expected one

    def covariance_with(self, features: Tensor, kernel: Matern52) -> Tensor:
        """Return the covariance of the rows with the energies at `features`, for unit amplitude."""
        energies = kernel.value(squared_distances(self.features, features)) + 1
        return torch.cat([energies, self.derivatives.with_energies(features, kernel)])


@dataclass(frozen=True, eq=False)
class GPWeights:
    """The solution for one choice of hyperparameters."""

    hyperparameters: Hyperparameters
    loss: float  # −2 log posterior of the hyperparameters, up to a constant
    factor: Cholesky  # of the process's covariance, for unit amplitude
    basis: np.ndarray  # whitened by the factor, as is the residual
    residual: np.ndarray
    coefficients: np.ndarray
    coefficient_covariance: np.ndarray


class GPRegression:
    def __init__(self, data: GPTrainingData) -> None:
        self.data = data

    def tune(self, start: Hyperparameters, noises: tuple[float, float]) -> GPWeights:
        """Step the length and then the noise from `start` while that helps. `noises` bounds the noise.

        A series of growing fits, each started from the last, then costs only a few trials each.
        """
        best = self.solve(replace(start, noise=float(np.clip(start.noise, *noises))))
        for name, ratio, (low, high) in (
            ("length", _LENGTH_STEP, (SHORTEST_LENGTH, LONGEST_LENGTH)),
            ("noise", _NOISE_STEP, noises),
        ):
            before = best.hyperparameters
            for step in ratio, 1 / ratio:
                while 0.99 * low < (value := getattr(best.hyperparameters, name) * step) < 1.01 * high:
                    fit = self.solve(replace(best.hyperparameters, **{name: value}))
                    if fit.loss >= best.loss:
                        break
                    best = fit
                if best.hyperparameters is not before:
                    break
        return best

    def solve(self, start: Hyperparameters) -> GPWeights:
        """Fit with the length and noise of `start`. The amplitude and variances follow by iteration."""
        groups, factor = self.data.groups, self._factor(start)
        table = factor.whiten(self.data.table).cpu().numpy()
        labels, basis = table[:, 0], table[:, 1:]
        count = len(labels) - self.data.derivatives.idle
        gram, moments = basis.T @ basis, basis.T @ labels
        least = self.data.amplitude**2
        scale, variances = start.amplitude**2, np.ones(groups.max() + 1)
        for left in reversed(range(_UPDATES + 1)):
            prior = variances[groups]
            covariance = np.linalg.inv(gram / scale + np.diag(1 / prior))
            coefficients = covariance @ moments / scale
            residual = labels - basis @ coefficients
            if left:  # MacKay's update, by the number of coefficients that the data determines
                determined = np.bincount(groups, 1 - covariance.diagonal() / prior)
                variances = (np.bincount(groups, coefficients**2) + PRIOR_WEIGHT) / (
                    determined + PRIOR_WEIGHT
                )
                scale = (residual @ residual + PRIOR_WEIGHT * least) / (
                    count - determined.sum() + PRIOR_WEIGHT
                )
                scale = max(scale, least)
        misfit = residual @ residual / scale + coefficients**2 @ (1 / prior)
        volume = count * np.log(scale) + factor.log_determinant()
        volume += np.log(prior).sum() - np.linalg.slogdet(covariance)[1]
        every = np.r_[scale / least, variances]
        penalty = (np.log(start.length) / _LENGTH_SPREAD) ** 2 + PRIOR_WEIGHT * (
            1 / every + np.log(every)
        ).sum()
        found = replace(start, amplitude=float(np.sqrt(scale)))
        return GPWeights(found, misfit + volume + penalty, factor, basis, residual, coefficients, covariance)

    def _factor(self, chosen: Hyperparameters) -> Cholesky:
        data, kernel = self.data, Matern52(chosen.length)
        count, rows = len(data.features), len(data.table)
        # It is stored by columns, and only its lower triangle is filled.
        matrix = data.table.new_zeros(rows, rows).T
        matrix[:, :count] = data.covariance_with(data.features, kernel)
        data.derivatives.fill(matrix[count:, count:], kernel)
        diagonal, noise = matrix.diagonal(), (chosen.noise / chosen.amplitude) ** 2
        diagonal.mul_(1 + _JITTER)
        diagonal[:count] += ENERGY_NOISE**2 * noise
        diagonal[count:] += noise
        return Cholesky(matrix)

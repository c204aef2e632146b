"""The regression on an ACE basis, with the prior's amplitudes and the noise set by MacKay's updates."""

import math
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.accuracy import energy_variances
from mlpexplorer.potentials.ace.basis import AceBasis
from mlpexplorer.potentials.ace.scans import Scans
from mlpexplorer.potentials.linalg.cholesky import IllConditionedError
from mlpexplorer.potentials.linalg.regression import BayesianLinearRegression, independent_forces
from mlpexplorer.potentials.pairwise.stress import true_virials

ATOMS, ATOMS_WITHOUT_FORCES = 400, 4000  # in one pass over the frames, which bounds the memory
DRAWS = 32  # from the posterior; more steady the uncertainty, and enlarge the model file
_LEAP = 4.0  # the largest factor in one update; a larger one gets there sooner, or overshoots
_ATTEMPTS = 10  # to mend a singular matrix by raising the noise
_ROUNDING = 3e-7  # of the largest column: with less noise, the rounding of the sums would outweigh the prior
_ENERGY_NOISE = 0.05  # Å: one atom's energy noise over a force's; less fits energies at the forces' cost
_VIRIAL_NOISE = 0.5  # Å, likewise. A stress converges more slowly with a DFT code's basis than a force does


def energy_spreads(sizes: np.ndarray) -> np.ndarray:
    """Return the noise of each frame's energy over that of a force component, in Å."""
    return _ENERGY_NOISE * np.sqrt(energy_variances(sizes))


def _stressed(frames: Dataset) -> np.ndarray:
    """List the frames whose stress is a label. Without forces, a fit takes the energies alone."""
    virials = None if frames.flat_forces is None else true_virials(frames)
    return np.zeros(0, int) if virials is None else np.flatnonzero(np.isfinite(virials).all(1))


def _column(frames: Dataset, stressed: np.ndarray) -> np.ndarray:
    """List the labels in the order of their rows. A virial that is no label is zero."""
    parts = [each.ravel() for each in (frames.energies, frames.flat_forces) if each is not None]
    if len(stressed):
        virials = true_virials(frames)
        assert virials is not None
        parts.append(np.nan_to_num(virials).ravel())
    return np.concatenate(parts)


class LabelPair(NamedTuple):
    """The same frames with the true labels and with the network's, both less the element offsets."""

    true: Dataset
    network: Dataset

    def take(self, index: slice | np.ndarray) -> "LabelPair":
        return LabelPair(self.true[index], self.network[index])


class LeftOut(NamedTuple):
    """The errors on one frame of a fit without it. Its energy comes first, then its force components."""

    residuals: np.ndarray  # (rows, 2), of the true labels and of the network's
    variances: np.ndarray  # (rows,), as the fit expects them


class AcePosterior:
    """Fits what is left of the true labels once `trust` times the network's are taken out.

    Both kinds of label are fitted at once, so that `trust` can be chosen afterwards. `binding` (elements, 2)
    is the prior mean of a bonded atom's constant for each kind. `noise` is a force component's, in eV/Å.
    """

    def __init__(
        self, basis: AceBasis, binding: np.ndarray, noise: float, seed: int, stress_weight: float = 1.0
    ) -> None:
        self._stress_weight = stress_weight
        self.basis, self.noise, self.amplitudes = basis, noise, basis.prior.amplitudes
        self._tensor, sizes = basis.prior.densities.tensor, basis.expansion.sizes
        prior_means = np.zeros((size := sum(sizes), 2))
        prior_means[np.cumsum(sizes) - sizes] = binding
        self._prior_means = self._tensor(prior_means)
        self._probes = self._tensor(np.random.default_rng(seed).choice([-1.0, 1.0], (size, DRAWS)))
        self._regression = BayesianLinearRegression(size, basis.prior.densities.device, targets=2)
        (self._equations,) = self._regression.equations

    def _batches(self, labels: LabelPair) -> Iterator[tuple[Dataset, Tensor, Tensor]]:
        """Yield some frames, their rows and their two columns of labels: energies, forces, then virials.

        All are scaled to have the noise of a force.
        """
        forces = labels.true.flat_forces is not None
        for run in chunks(labels.true.sizes, ATOMS if forces else ATOMS_WITHOUT_FORCES):
            part = labels.take(run)
            sizes, stressed = part.true.sizes, _stressed(part.true)
            rows = self.basis.expansion.rows(part.true, forces, virials=bool(len(stressed)))
            scales = np.r_[1 / energy_spreads(sizes), np.ones(3 * sizes.sum() * forces)]
            if len(stressed):
                weights = np.isin(np.arange(len(sizes)), stressed) * self._stress_weight
                scales = np.r_[
                    scales, np.repeat(np.sqrt(weights / energy_variances(sizes)) / _VIRIAL_NOISE, 6)
                ]
            if part.true.weights is not None:
                counts = [1, *[3 * sizes] * forces, *[6] * bool(len(stressed))]
                scales *= np.concatenate([part.true.weights.repeat(count) for count in counts])
            columns = self._tensor(np.column_stack([_column(each, stressed) * scales for each in part]))
            rows *= self._tensor(scales[:, None])
            yield part.true, rows, columns - rows @ self._prior_means

    def add(self, labels: LabelPair) -> None:
        for frames, rows, columns in self._batches(labels):
            forces = 0 if frames.flat_forces is None else independent_forces(frames)
            self._equations.add(rows, columns, len(frames) + forces + 6 * len(_stressed(frames)))

    def add_scans(self, scans: Scans, network: np.ndarray) -> None:
        """Expect the scans to keep their shapes. `network` has the network's energies of their frames."""
        contrasts = self._tensor(self.noise * scans.contrasts)
        rows = contrasts @ self.basis.expansion.rows(scans.frames, forces=False)
        columns = contrasts @ self._tensor(np.c_[np.zeros_like(network), network])
        self._equations.add(rows, columns - rows @ self._prior_means, len(rows))

    def solve(self) -> None:
        """Find the posterior, with more noise if rounding leaves no other way."""
        deviations = self._tensor(self.amplitudes.ravel()[self.basis.groups] * self.basis.deviations)
        self._deviations = deviations[:, None]
        largest = float((self._equations.gram.diagonal().sqrt() * deviations).max())
        self.noise = max(self.noise, _ROUNDING * largest)
        for _ in range(_ATTEMPTS):
            try:
                return self._regression.solve([self.noise], self._deviations)
            except IllConditionedError:
                self.noise *= _LEAP
        raise InputError("The fit is singular in double precision. Check the units of the labels.")

    def update(self, trust: float) -> None:
        """Move the amplitudes and the noise one step towards the most likely ones. Call `solve` next."""
        fit, blend = self._regression, self._tensor(np.array([1.0, -trust]))
        # How many weights of each group the data determine is a trace, which the probes estimate.
        shares = 1 - (self._probes * fit.factor.solve(self._probes)).mean(1)
        determined, squares = (
            np.bincount(self.basis.groups, each.cpu().numpy(), self.amplitudes.size).clip(0)
            for each in (shares, (fit.means @ blend) ** 2)
        )
        misfit = max(float(blend @ fit.misfit @ blend) / self.noise**2 - squares.sum(), 0)
        typical = (misfit + squares.sum()) / fit.count  # it counts as one more observation of each
        factors = np.sqrt((squares + typical) / (determined + 1)).reshape(self.amplitudes.shape)
        self.amplitudes = self.amplitudes * factors.clip(1 / _LEAP, _LEAP)
        factor = math.sqrt((misfit + typical) / (max(fit.count - float(determined.sum()), 0) + 1))
        self.noise *= min(max(factor, 1 / _LEAP), _LEAP)

    def optimise(self, trust: float, updates: int) -> None:
        """Solve, with so many updates of the amplitudes and the noise."""
        self.solve()
        for _ in range(updates):
            self.update(trust)
            self.solve()

    def loss(self) -> float:
        """Return −2 log marginal likelihood of the true labels, for each label and up to a constant."""
        return self._regression.loss() / self._regression.count

    def weights(self, trust: float, free: Dataset | None = None) -> Tensor:
        """Return the posterior mean and then draws of its error, shaped (functions, 1 + DRAWS).

        They are conditioned on an energy of exactly zero for the frames `free`.
        """
        mean = (self._prior_means + self._regression.weights) @ self._tensor(np.array([1.0, -trust]))
        draws = self._regression.factor.back_substitute(self._probes) * self._deviations
        weights = torch.column_stack([mean, draws])
        if free is None:
            return weights
        rows = self.basis.expansion.rows(free, forces=False)
        gains = self._regression.factor.solve((rows.T * self._deviations).contiguous()) * self._deviations
        return weights - gains @ torch.linalg.solve(rows @ gains, rows @ weights)

    def left_out(self, labels: LabelPair, added: bool = True) -> list[LeftOut]:
        """Return the exact leave-one-out errors of frames that were `added`, or the plain ones of others."""
        found = []
        for frames, rows, columns in self._batches(labels):
            residuals = columns - rows @ self._regression.weights
            whitened = self._regression.factor.whiten(rows.T.mul_(self._deviations / self.noise)).T
            edges = len(frames) + 3 * (frames.flat_forces is not None) * np.r_[0, frames.sizes.cumsum()]
            stressed = _stressed(frames)
            for frame, (start, stop) in enumerate(pairwise(edges)):
                virials = edges[-1] + 6 * frame + np.arange(6 * (frame in stressed))
                own = self._tensor(np.r_[frame, start:stop, virials])
                if added:
                    inverse = torch.linalg.inv(torch.eye(len(own)).to(rows) - whitened[own] @ whitened[own].T)
                    parts = inverse @ residuals[own], self.noise**2 * inverse.diagonal().clamp(min=1)
                else:
                    parts = residuals[own], self.noise**2 * (1 + whitened[own].square().sum(1))
                errors, variances = (part[: 1 + stop - start].cpu().numpy() for part in parts)
                if frames.weights is not None:  # the intervals must hold for a frame's whole error
                    weight, floor = frames.weights[frame], self.noise**2
                    errors, variances = errors / weight, floor + (variances - floor) / weight**2
                found.append(LeftOut(errors, variances))
        return found

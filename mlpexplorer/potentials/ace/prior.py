"""The prior of the cluster expansion. Each element and order of product has its own channels."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.potentials.ace.environments import WAVES, NeighbourDensities, block

AMPLITUDES = (1.0, 5.0, 2.0, 1.0, 0.4)  # eV, to start from: of the constant, and of each order
ORDERS = len(AMPLITUDES) - 1
_STEP = 0.15  # Å that a neighbour may move; more makes a channel's derivative count more against its value
_FALL_OFF = -1.5  # the power by which the first prior falls off with a function's roughness
_GRID = 200  # points on which faded waves are expanded in the plain ones


class PriorShape(NamedTuple):
    """What the first prior expects. The defaults suit organic molecules."""

    wave: float = 3.5  # beyond this wave, and this l(l + 1), it falls off. Lower limits favour smoothness
    degree: float = 16.0
    contrast: float = 1.0  # of the differences between elements, against what they have in common
    fading: float = (
        1.0  # the factor on a neighbour at the cutoff against a near one, except in a pair potential
    )

    def factors(self, densities: NeighbourDensities) -> np.ndarray:
        """Return the `factors` of one element, shaped (orders, degrees, width, width)."""
        degrees = np.arange(densities.degrees)[:, None]
        roughness = 1 + (np.arange(WAVES) / self.wave) ** 2 + degrees * (degrees + 1) / self.degree
        grid = (np.arange(_GRID) + 0.5) / _GRID
        waves = np.cos(math.pi * np.outer(grid, np.arange(WAVES)))
        faded = np.linalg.lstsq(waves, self.fading ** grid[:, None] ** 2 * waves)[0]
        radial = np.stack([np.eye(WAVES)] + [faded] * (ORDERS - 1))[:, None] * roughness[:, None] ** _FALL_OFF
        common = densities.kinds.mean(0)
        common = np.outer(common, common) / (common @ common)
        return np.kron(common + self.contrast * (np.eye(len(common)) - common), radial)


def eigh_by_block(matrices: Tensor, blocks: int) -> tuple[Tensor, Tensor]:
    """Diagonalise each of the equal blocks on the diagonal by itself. The values ascend within a block."""
    parts = matrices.unflatten(-1, (blocks, -1)).unflatten(-3, (blocks, -1)).diagonal(0, -4, -2)
    values, vectors = torch.linalg.eigh(parts.movedim(-1, -3))
    return values.flatten(-2), vectors.movedim(-3, -1).diag_embed(0, -4, -2).reshape(matrices.shape)


def _moments(densities: NeighbourDensities, dataset: Dataset) -> tuple[Tensor, Tensor]:
    """Return the densities' scalar means (elements, width), and their covariance for each degree."""
    means = densities.tensor(np.zeros((len(densities.elements), densities.width)))
    squares = means.new_zeros(len(means), densities.degrees, densities.width, densities.width)
    for batch in densities(dataset):
        share, raw = (1 / (dataset.numbers == densities.elements[batch.species]).sum(), batch.raw())
        means[batch.species] += share * raw[:, 0].sum(0)
        radial, derivatives = batch.radial.flatten(0, 1), batch.radial_derivatives.flatten(0, 1)
        stretching = derivatives.T @ derivatives / (4 * math.pi)
        for degree in range(densities.degrees):
            values = raw[:, block(degree)].flatten(0, 1)
            gradients = batch.harmonic_gradients.flatten(0, 1)[:, :, block(degree)]
            angular = gradients.square().sum(1).mean(1, keepdim=True)
            moving = stretching + radial.T @ (angular * radial)
            squares[batch.species, degree] += share * (
                values.T @ values / (2 * degree + 1) + _STEP**2 * moving
            )
    squares[:, 0] -= means[:, :, None] * means[:, None]
    return means, squares + 1e-9 * torch.eye(densities.width).to(squares)


@dataclass(frozen=True, eq=False)
class AcePrior:
    densities: NeighbourDensities
    means: Tensor
    covariances: Tensor
    factors: Tensor  # (elements, orders, degrees, width, channels); products of channels have unit weights
    amplitudes: np.ndarray  # (elements, 1 + orders)
    shares: np.ndarray  # of the atoms, for each element

    @classmethod
    def smooth(cls, densities: NeighbourDensities, dataset: Dataset) -> Self:
        """Make the first prior, which expects less of a function the faster it oscillates."""
        counts = np.bincount(dataset.numbers)[densities.elements]
        factors = densities.tensor(PriorShape().factors(densities)).expand(len(counts), -1, -1, -1, -1)
        amplitudes = np.tile(AMPLITUDES, (len(counts), 1))
        return cls(densities, *_moments(densities, dataset), factors, amplitudes, counts / counts.sum())

    def reshaped(self, shape: PriorShape) -> Self:
        return replace(
            self, factors=self.densities.tensor(shape.factors(self.densities)).expand_as(self.factors)
        )

    @cached_property
    def channels(self) -> tuple[Tensor, Tensor]:
        """The factors, rotated so that the channels are uncorrelated, and their shares of variance."""
        variances, turns = eigh_by_block(
            self.factors.mT @ self.covariances[:, None] @ self.factors, self.densities.blocks
        )
        totals = variances.sum((2, 3), keepdim=True)
        return self.factors @ turns / totals[..., None].sqrt(), (variances / totals).clamp(min=1e-30)

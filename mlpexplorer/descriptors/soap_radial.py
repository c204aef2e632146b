"""The radial part of SOAP: what an atom at distance r adds to each radial function and angular degree."""

import math

import numpy as np
import torch
from numpy.polynomial import chebyshev
from scipy.special import ive
from torch import Tensor


def weight(r: np.ndarray, cutoff: float) -> np.ndarray:
    """A neighbour's weight in the density. It falls all the way out, since near atoms matter most."""
    return (1 - r / cutoff) ** 3


def _overlaps(left: np.ndarray, right: np.ndarray, atom_sigma: float, l_max: int) -> np.ndarray:
    """(l, left, right). Two Gaussians overlap by the sum over l and m of this, times their two Y_lm."""
    argument = np.maximum(np.outer(left, right) / (2 * atom_sigma**2), 1e-20)
    bessel = np.sqrt(np.pi / 2 / argument) * ive(np.arange(l_max + 1)[:, None, None] + 0.5, argument)
    return 4 * np.pi * bessel * np.exp(-(np.subtract.outer(left, right) ** 2) / (4 * atom_sigma**2))


def radial_series(cutoff: float, atom_sigma: float, n_max: int, l_max: int) -> np.ndarray:
    """Chebyshev series from 0 to the cutoff, (terms, l, n), of a weighted Gaussian's coefficients.

    For each l, the basis is the n_max orthonormal functions that hold most of a Gaussian anywhere inside
    the cutoff. They are eigenvectors of the overlaps, so no radial integral is left to do numerically.
    """
    terms = max(16 + math.ceil(2 * cutoff / atom_sigma), 2 * n_max)
    nodes = chebyshev.chebpts1(terms)
    radii, grid = (nodes + 1) * cutoff / 2, np.arange(terms) * cutoff / terms
    importance = np.sqrt(weight(grid, cutoff))
    values, vectors = np.linalg.eigh(
        _overlaps(grid, grid, atom_sigma, l_max) * np.outer(importance, importance)
    )
    values, vectors = values[:, None, -n_max:], vectors[:, :, -n_max:]
    basis = importance[:, None] * vectors / np.sqrt(np.maximum(values, 1e-12 * values.max()))
    samples = weight(radii, cutoff)[:, None] * (_overlaps(radii, grid, atom_sigma, l_max) @ basis)
    series = chebyshev.chebfit(nodes, samples.swapaxes(0, 1).reshape(terms, -1), terms - 1)
    return series.reshape(terms, l_max + 1, n_max)


class Radial:
    """Evaluates a `radial_series`. Distances (pairs,) give (pairs, l, n)."""

    def __init__(self, series: np.ndarray, cutoff: float, device: str = "cpu") -> None:
        self.cutoff = cutoff
        self._values = torch.tensor(series, device=device)
        self._slopes = torch.tensor(chebyshev.chebder(series, scl=2 / cutoff), device=device)

    def _sum(self, series: Tensor, distances: Tensor) -> Tensor:
        angles = (2 * distances / self.cutoff - 1).clamp(-1, 1).acos()
        return torch.tensordot(
            (angles[:, None] * torch.arange(len(series), device=series.device)).cos(), series, 1
        )

    def __call__(self, distances: Tensor) -> Tensor:
        return self._sum(self._values, distances)

    def slopes(self, distances: Tensor) -> Tensor:
        return self._sum(self._slopes, distances)

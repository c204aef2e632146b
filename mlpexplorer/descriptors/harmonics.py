"""Real spherical harmonics and their gradients, as polynomials that have no trouble at the poles."""

import math
from functools import cache, cached_property

import numpy as np
import torch
from numpy.polynomial import Legendre, Polynomial
from scipy.integrate import lebedev_rule
from torch import Tensor


@cache
def _tables(l_max: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return each harmonic's degree, its series in z, and its choice among the powers of x + iy."""
    indices = [(degree, m) for degree in range(l_max + 1) for m in range(-degree, degree + 1)]
    polar = np.zeros((l_max + 1, len(indices)))
    for column, (degree, m) in enumerate(indices):
        norm = (2 * degree + 1) / (4 * math.pi) * (2 if m else 1) / math.perm(degree + abs(m), 2 * abs(m))
        series = Legendre.basis(degree).deriv(abs(m)).convert(kind=Polynomial).coef
        polar[: len(series), column] = np.sqrt(norm) * series
    degrees, orders = np.array(indices).T
    # The powers come as pairs of real and imaginary. A product picks columns faster than an index does.
    return degrees, polar, np.eye(2 * l_max + 2)[:, 2 * np.abs(orders) + (orders < 0)]


@cache
def _lowering(l_max: int) -> np.ndarray:
    """Return the matrix (l_max², 3 × harmonics) that gives the gradients of rˡ Y_lm from the degree below.

    On the sphere, such a gradient is 2l + 1 times the part of degree l − 1 in the direction times Y_lm.
    """
    points, weights = lebedev_rule(max(2 * l_max + 1, 3))
    values, degrees = Harmonics(l_max)(torch.tensor(points.T)).numpy(), _tables(l_max)[0]
    overlaps = np.stack([values.T * weights * axis @ values for axis in points], 1)
    below = (degrees[:, None, None] == degrees - 1) & (np.abs(overlaps) > 1e-10)  # the rest is rounding
    return (overlaps * below * (2 * degrees + 1))[: l_max**2].reshape(l_max**2, 3 * len(degrees))


class Harmonics:
    """Y_lm = Q_lm(z) Re (x + iy)^m, with the imaginary part for m < 0. Column l² + l + m holds Y_lm."""

    def __init__(self, l_max: int, device: str = "cpu") -> None:
        self.degrees, self._polar, self._choice = (
            torch.tensor(each, device=device) for each in _tables(l_max)
        )
        self._l_max, self._exponents = l_max, torch.arange(l_max + 1, device=device)

    @cached_property
    def _lowering(self) -> Tensor:
        return torch.tensor(_lowering(self._l_max), device=self.degrees.device)

    def _powers(self, base: Tensor) -> Tensor:
        """Return the powers 0 to l_max."""
        return torch.where(self._exponents > 0, base[:, None], 1).cumprod(1)

    def __call__(self, directions: Tensor) -> Tensor:
        """Map unit vectors (points, 3) to values (points, harmonics)."""
        x, y, z = directions.T
        azimuthal = torch.view_as_real(self._powers(torch.complex(x, y))).flatten(1) @ self._choice
        return (self._powers(z) @ self._polar).mul_(azimuthal)

    def gradients(self, directions: Tensor, values: Tensor, distances: Tensor) -> Tensor:
        """Return the gradients (points, 3, harmonics) of `values` by vectors of `distances` (points, 1)."""
        scaled = values / distances
        solid = (scaled[:, : self._l_max**2] @ self._lowering).unflatten(1, (3, len(self.degrees)))
        outwards = scaled.mul_(self.degrees.to(values))[:, None]
        return solid.addcmul_(directions[:, :, None], outwards, value=-1)

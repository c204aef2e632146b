"""Real spherical harmonics and their gradients, as polynomials that have no trouble at the poles."""

import math
from functools import cache

import numpy as np
import torch
from numpy.polynomial import Legendre, Polynomial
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


class Harmonics:
    """Y_lm = Q_lm(z) Re (x + iy)^m, with the imaginary part for m < 0. Column l² + l + m holds Y_lm."""

    def __init__(self, l_max: int, device: str = "cpu") -> None:
        self.degrees, self._polar, self._choice = (
            torch.tensor(each, device=device) for each in _tables(l_max)
        )
        self._exponents = torch.arange(l_max + 1, device=device)

    def _powers(self, base: Tensor) -> tuple[Tensor, Tensor]:
        """Return the powers 0 to l_max, and their derivatives."""
        factors = torch.where(self._exponents > 0, base[:, None], 1)
        powers = factors.cumprod(1)
        return powers, self._exponents * powers.roll(1, 1)

    def _azimuthal(self, powers: Tensor) -> Tensor:
        return torch.view_as_real(powers).flatten(1) @ self._choice

    def __call__(self, directions: Tensor) -> Tensor:
        """Map unit vectors (points, 3) to values (points, harmonics)."""
        x, y, z = directions.T
        return self._powers(z)[0] @ self._polar * self._azimuthal(self._powers(torch.complex(x, y))[0])

    def gradients(self, directions: Tensor) -> Tensor:
        """Return the gradients (points, 3, harmonics), which are tangent to the unit sphere."""
        x, y, z = directions.T
        polar, polar_derivatives = (powers @ self._polar for powers in self._powers(z))
        powers, derivatives = self._powers(torch.complex(x, y))
        by_x, by_y = polar * self._azimuthal(derivatives), polar * self._azimuthal(1j * derivatives)
        gradients = torch.stack([by_x, by_y, polar_derivatives * self._azimuthal(powers)], 1)
        outwards = directions[:, :, None]
        return torch.addcmul(gradients, outwards, (outwards * gradients).sum(1, keepdim=True), value=-1)

"""Clebsch–Gordan coefficients for the real spherical harmonics of `harmonics`."""

from functools import cache
from itertools import product
from math import comb, sqrt

import numpy as np


def _complex_coefficient(a: int, b: int, c: int, m: int, n: int) -> float:
    """⟨a m, b n | c m+n⟩, by Racah's sum in binomials, which is exact in integers."""
    u, v, w = a + b - c, a - b + c, b + c - a
    orders = range(max(0, a - m - v, b + n - w), min(u, a - m, b + n) + 1)
    total = sum((-1) ** k * comb(u, k) * comb(v, a - m - k) * comb(w, b + n - k) for k in orders)
    below = comb(a + b + c + 1, u) * comb(2 * a, a - m) * comb(2 * b, b - n) * comb(2 * c, c - m - n)
    return total * sqrt(comb(2 * a, u) * comb(2 * b, u) / below)


def _to_real(degree: int) -> np.ndarray:
    """The unitary matrix from complex harmonics, with the Condon–Shortley phase, to real ones."""
    matrix = np.eye(2 * degree + 1, dtype=complex)
    for m in range(1, degree + 1):
        places = [degree + m, degree - m]
        matrix[np.ix_(places, places)] = np.array([[(-1) ** m, 1], [-1j * (-1) ** m, 1j]]) / sqrt(2)
    return matrix


@cache
def clebsch_gordan(a: int, b: int, c: int) -> np.ndarray:
    """(2c+1, 2a+1, 2b+1): orthonormal rows that couple degrees a and b to degree c."""
    table = np.zeros((2 * c + 1, 2 * a + 1, 2 * b + 1))
    for m, n in product(range(-a, a + 1), range(-b, b + 1)):
        if abs(m + n) <= c:
            table[c + m + n, a + m, b + n] = _complex_coefficient(a, b, c, m, n)
    turned = _to_real(a).conj() @ np.tensordot(_to_real(c), table, 1) @ _to_real(b).conj().T
    real = turned.imag if (a + b + c) % 2 else turned.real
    return np.where(np.abs(real) > 1e-12, real, 0.0)

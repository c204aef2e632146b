"""The invariant products of an atomic cluster expansion: Drautz, Phys. Rev. B 99, 014104 (2019).

A channel has a degree l, and 2l + 1 components. A term (a, b, c, d, L) couples channels a and b to degree
L, likewise c and d, and takes the two results' dot product. Both steps are sparse and quadratic.
"""

import warnings
from functools import cache
from itertools import product
from math import comb, sqrt

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor

from mlpexplorer.descriptors.arrays import expand


def _complex_coefficient(a: int, b: int, c: int, m: int, n: int) -> float:
    """Return ⟨a m, b n | c m+n⟩, by Racah's sum in binomials, which is exact in integers."""
    u, v, w = a + b - c, a - b + c, b + c - a
    orders = range(max(0, a - m - v, b + n - w), min(u, a - m, b + n) + 1)
    total = sum((-1) ** k * comb(u, k) * comb(v, a - m - k) * comb(w, b + n - k) for k in orders)
    below = comb(a + b + c + 1, u) * comb(2 * a, a - m) * comb(2 * b, b - n) * comb(2 * c, c - m - n)
    return total * sqrt(comb(2 * a, u) * comb(2 * b, u) / below)


def _to_real(degree: int) -> np.ndarray:
    """Return the unitary matrix from complex harmonics, with the Condon–Shortley phase, to real ones."""
    matrix = np.eye(2 * degree + 1, dtype=complex)
    for m in range(1, degree + 1):
        places = [degree + m, degree - m]
        matrix[np.ix_(places, places)] = np.array([[(-1) ** m, 1], [-1j * (-1) ** m, 1j]]) / sqrt(2)
    return matrix


@cache
def clebsch_gordan(a: int, b: int, c: int) -> np.ndarray:
    """Return the orthonormal rows (2c+1, 2a+1, 2b+1) that couple real degrees a and b to degree c."""
    table = np.zeros((2 * c + 1, 2 * a + 1, 2 * b + 1))
    for m, n in product(range(-a, a + 1), range(-b, b + 1)):
        if abs(m + n) <= c:
            table[c + m + n, a + m, b + n] = _complex_coefficient(a, b, c, m, n)
    rotated = _to_real(a).conj() @ np.tensordot(_to_real(c), table, 1) @ _to_real(b).conj().T
    real = rotated.imag if (a + b + c) % 2 else rotated.real
    return np.where(np.abs(real) > 1e-12, real, 0.0)


def _compressed(starts: Tensor, columns: Tensor, values: Tensor, width: int) -> Tensor:
    with warnings.catch_warnings(action="ignore"):  # torch calls this layout a beta
        shape = len(starts) - 1, width
        return torch.sparse_csr_tensor(starts, columns, values, shape, check_invariants=False)


def _sparse(rows: np.ndarray, columns: np.ndarray, values: np.ndarray, shape: tuple, device: str) -> Tensor:
    matrix = coo_array((values, (rows, columns)), shape).tocsr()
    parts = matrix.indptr.astype(np.int32), matrix.indices.astype(np.int32), matrix.data
    starts, places, entries = (torch.tensor(part, device=device) for part in parts)
    return _compressed(starts, places, entries, shape[1])


class Quadratic:
    """The sparse map out[row] = Σ weight · x[left] · x[right], for each column of x."""

    def __init__(
        self,
        rows: np.ndarray,
        left: np.ndarray,
        right: np.ndarray,
        weights: np.ndarray,
        width: int,
        device: str,
    ) -> None:
        self.width, height = width, rows.max() + 1
        keys, places = np.unique(np.tile(rows, 2) * width + np.r_[left, right], return_inverse=True)
        rows, columns = np.divmod(keys, width)
        count, ones = len(keys), np.ones(len(keys))
        self._entries = _sparse(places, np.r_[right, left], np.tile(weights, 2), (count, width), device)
        self._by_row = _sparse(rows, np.arange(count), ones / 2, (height, count), device)
        self._by_column = _sparse(columns, np.arange(count), ones, (width, count), device)
        self._rows, self._columns = (
            torch.tensor(x, dtype=torch.int32, device=device) for x in (rows, columns)
        )

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs, by Euler's theorem, and the Jacobian's entries (entries, columns of x)."""
        entries = self._entries @ x
        return self._by_row @ x.index_select(0, self._columns).mul_(entries), entries

    def jacobian(self, entries: Tensor) -> Tensor:
        """Build the sparse Jacobian from one column of its entries."""
        return _compressed(self._by_row.crow_indices(), self._columns, entries.contiguous(), self.width)

    def pull_back(self, entries: Tensor, gradients: Tensor) -> Tensor:
        """Turn gradients by the outputs into gradients by x."""
        return self._by_column @ (entries * gradients.index_select(0, self._rows))


def invariants(degrees: np.ndarray, terms: np.ndarray, device: str) -> tuple[Quadratic, Quadratic]:
    """Build the two steps from the components of channels with these degrees to these terms."""
    halves = np.concatenate([terms[:, [0, 1, 4]], terms[:, 2:]])
    couples, which = np.unique(halves, axis=0, return_inverse=True)
    channels, outputs = (np.r_[0, np.cumsum(2 * each + 1)] for each in (degrees, couples[:, 2]))
    pairs, coupled = couples[:, :2], couples[:, 2]
    triples = np.column_stack([degrees[pairs], coupled])
    kinds, groups = np.unique(triples, axis=0, return_inverse=True)
    entries: list[list[np.ndarray]] = []
    for group, kind in enumerate(kinds.tolist()):
        table, alike = clebsch_gordan(*kind), np.flatnonzero(groups == group)
        starts = np.stack([outputs[alike], *channels[couples[alike, :2].T]])
        places = starts[:, :, None] + np.array(table.nonzero())[:, None]
        values = table[table != 0]
        entries.append([*places.reshape(3, -1), np.tile(values, len(alike))])
    rows, left, right, weights = (np.concatenate(column) for column in zip(*entries, strict=True))
    coupling = Quadratic(rows, left, right, weights, channels[-1], device)

    rows, m = expand(2 * terms[:, 4] + 1)
    left, right = outputs[which].reshape(2, -1)[:, rows] + m
    return coupling, Quadratic(rows, left, right, (2.0 * terms[rows, 4] + 1) ** -0.5, outputs[-1], device)

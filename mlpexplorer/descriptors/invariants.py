"""The invariant products of an atomic cluster expansion: Drautz, Phys. Rev. B 99, 014104 (2019).

A channel has a degree l, and 2l + 1 components. A term (a, b, c, d, L) couples channels a and b to degree
L, likewise c and d, and takes the two results' dot product. Both steps are sparse and quadratic.
"""

import warnings
from collections.abc import Iterator
from functools import cache, cached_property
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


def to_real(degree: int) -> np.ndarray:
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
    rotated = to_real(a).conj() @ np.tensordot(to_real(c), table, 1) @ to_real(b).conj().T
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


def multiply(sparse: Tensor, dense: Tensor) -> Tensor:
    """Return sparse @ dense along the first axis. That operator would fill and copy a spare array."""
    out = dense.new_empty(sparse.shape[0], dense.shape[1:].numel())
    torch.addmm(out, sparse, dense.flatten(1), beta=0, out=out)
    return out.view(-1, *dense.shape[1:])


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
        self.width, self._height, self._device = width, rows.max() + 1, device
        # Each term has a derivative by either of its factors: its row, by which, the other, and the weight.
        self._slopes = np.tile(rows, 2), np.r_[left, right], np.r_[right, left], np.tile(weights, 2)
        # Several rows share a product, which is then taken once.
        keys, places = np.unique(
            np.minimum(left, right) * width + np.maximum(left, right), return_inverse=True
        )
        count, ends = len(keys), np.divmod(keys, width)
        self._sum = _sparse(rows, places, weights, (self._height, count), device)
        self._spread = _sparse(places, rows, weights, (count, self._height), device)
        self._ends = torch.tensor(np.concatenate(ends), dtype=torch.int32, device=device)
        partners = np.concatenate(ends[::-1])
        self._gather = _sparse(partners, np.arange(2 * count), np.ones(2 * count), (width, 2 * count), device)

    def __call__(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Return the outputs, and the factors (2, products, columns), which `pull_back` needs."""
        factors = x.index_select(0, self._ends).unflatten(0, (2, -1))
        return multiply(self._sum, factors[0] * factors[1]), factors

    def pull_back(self, factors: Tensor, gradients: Tensor) -> Tensor:
        """Turn gradients (outputs, n, columns) of n sums into their gradients by x."""
        by_partner = multiply(self._spread, gradients) * factors[:, :, None]
        return multiply(self._gather, by_partner.flatten(0, 1))

    def hessian(self, weights: np.ndarray) -> Tensor:
        """Return the sparse matrix from x to the gradients (width × n) of sums with weights (outputs, n)."""
        (rows, by, others, values), count = self._slopes, weights.shape[1]
        places, entries = by[:, None] * count + np.arange(count), values[:, None] * weights[rows]
        shape = self.width * count, self.width
        return _sparse(places.ravel(), others.repeat(count), entries.ravel(), shape, self._device)

    @cached_property
    def _jacobian(self) -> tuple[Tensor, Tensor, Tensor]:
        """The matrix from x to the Jacobian's entries, and their places. Only a fit needs them."""
        rows, by, others, values = self._slopes
        keys, places = np.unique(rows * self.width + by, return_inverse=True)
        shape, (rows, columns) = (self._height, self.width), np.divmod(keys, self.width)
        pattern = _sparse(rows, columns, np.ones(len(keys)), shape, self._device)
        entries = _sparse(places, others, values, (len(keys), self.width), self._device)
        return entries, pattern.crow_indices(), pattern.col_indices()

    def jacobians(self, x: Tensor) -> Iterator[Tensor]:
        """Yield the sparse Jacobian at each column of x."""
        entries, starts, columns = self._jacobian
        for values in multiply(entries, x).T.contiguous():
            yield _compressed(starts, columns, values, self.width)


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

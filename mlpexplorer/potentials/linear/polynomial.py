"""An element's energy multiplied out as PACE takes it: a polynomial in complex densities A(j, n, l, m).

A(j, n, l, m) sums R_nl(r) Y_lm over the neighbours of element j. PACE's Y_lm are √4π times the usual ones.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np

from mlpexplorer.descriptors.invariants import clebsch_gordan, to_real
from mlpexplorer.potentials.ace.environments import DEGREES, WAVES
from mlpexplorer.potentials.ace.expansion import Terms

_NORM = math.sqrt(4 * math.pi)
_ORDERS = 2 * DEGREES - 1  # values of m. A factor's code is its channel times this, plus m counted from 0
_ONE = DEGREES - 1  # the code of channel 0, which is the number one
_ZERO = 1e-12  # a coupling coefficient below this is only rounding


class Polynomial(NamedTuple):
    """The energy is the real part of Σ coefficient · Π A. The arrays of factors are (monomials, 4)."""

    neighbours: np.ndarray  # (channels,), each channel's j
    degrees: np.ndarray
    radial: np.ndarray  # (channels, waves), its R
    channels: np.ndarray  # of each factor, ascending; channel 0 stands for no factor
    orders: np.ndarray  # each factor's m
    coefficients: np.ndarray


@cache
def _coupling(a: int, b: int, c: int, d: int, coupled: int) -> tuple[np.ndarray, np.ndarray]:
    """List the m (entries, 4) and the coefficients of one invariant of four complex channels."""
    left, right = (
        np.einsum("kij,im,jn->kmn", clebsch_gordan(p, q, coupled), to_real(p), to_real(q), optimize=True)
        for p, q in ((a, b), (c, d))
    )
    table = np.tensordot(left, right, (0, 0)).real / math.sqrt(2 * coupled + 1)
    return np.argwhere(wanted := np.abs(table) > _ZERO) - [a, b, c, d], table[wanted]


def _monomials(
    degrees: np.ndarray, products: np.ndarray, weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the codes (monomials, 4) and coefficients of the weighted products."""
    codes, coefficients = [], []
    for product, weight in zip(products, weights, strict=True):
        orders, values = _coupling(*degrees[product[:4]].tolist(), int(product[4]))
        codes.append(product[:4] * _ORDERS + _ONE + orders)
        coefficients.append(weight * values)
    return np.concatenate(codes), np.concatenate(coefficients)


def _merged(codes: np.ndarray, coefficients: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Add up equal monomials. One with every m reversed is the complex conjugate, and so counts as equal."""
    own, mirrored = (np.sort(each, 1) for each in (codes, codes + 2 * (_ONE - codes % _ORDERS)))
    first = (own != mirrored).argmax(1)[:, None]
    chosen = np.where(np.take_along_axis(own > mirrored, first, 1), own, mirrored)
    distinct, places = np.unique(chosen, axis=0, return_inverse=True)
    return distinct, np.bincount(places, coefficients)


def multiplied_out(terms: Terms, weights: np.ndarray) -> Polynomial:
    """Expand weights · functions. Each channel must take its neighbours from one element."""
    # Products of different lengths have copies of the same channels.
    rows = np.column_stack([terms.degrees, terms.mixing / np.abs(terms.mixing).max()]).round(12) + 0.0
    _, firsts, copies = np.unique(rows, axis=0, return_index=True, return_inverse=True)
    products = np.column_stack([firsts[copies][terms.products[:, :4]], terms.products[:, 4]])
    codes, coefficients = _merged(*_monomials(terms.degrees, products, weights))
    for slot in range(4):  # a scalar channel is its density plus a shift
        channels = codes[:, slot] // _ORDERS
        shifted = (channels > 0) & (terms.shifts[channels] != 0)
        without = codes[shifted]
        without[:, slot] = _ONE
        codes = np.concatenate([codes, without])
        coefficients = np.r_[coefficients, (coefficients * terms.shifts[channels])[shifted]]
    codes, coefficients = _merged(codes, coefficients)
    mixing = terms.mixing.reshape(len(terms.mixing), -1, WAVES)
    neighbours, (channels, orders) = np.abs(mixing).max(2).argmax(1), np.divmod(codes, _ORDERS)
    radial = mixing[np.arange(len(mixing)), neighbours] / _NORM
    return Polynomial(neighbours, terms.degrees, radial, channels, orders - _ONE, coefficients)

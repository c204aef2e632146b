"""The choice of the products with the most prior variance."""

import math
from typing import NamedTuple

import numpy as np

from mlpexplorer.descriptors.neighbours import expand

_SLOTS = {1: [0], 2: [0, 2], 3: [0, 1, 2], 4: [0, 1, 2, 3]}  # where a product's factors go in a term


class Family(NamedTuple):
    """The channels of one element's products of `order` factors. Variances are logarithms."""

    order: int
    amplitude: float
    variances: np.ndarray  # descending
    degrees: np.ndarray


class Products(NamedTuple):
    terms: np.ndarray  # (functions, 5), with −1 where there is no factor
    orderings: np.ndarray  # the distinct orders of each one's factors, by which its prior variance grows
    variances: np.ndarray


def _tuples(variances: np.ndarray, order: int, least: float) -> np.ndarray:
    """All sorted tuples of channels whose variances add up to more than `least`."""
    tuples: np.ndarray = np.zeros((1, 0), int)
    sums, firsts = np.zeros(1), np.zeros(1, int)
    for left in range(order, 0, -1):
        stops = np.searchsorted(-variances, (sums - least) / left)
        rows, ranks = expand(np.maximum(stops - firsts, 0))
        firsts = firsts[rows] + ranks
        tuples, sums = np.column_stack([tuples[rows], firsts]), sums[rows] + variances[firsts]
    return tuples


def _products(family: Family, least: float) -> Products:
    most = math.factorial(family.order)
    tuples = _tuples(family.variances, family.order, least - family.amplitude - math.log(most))
    repeats = np.tril(tuples[:, :, None] == tuples[:, None]).sum(2)
    orderings = most / repeats.prod(1)
    variances = family.amplitude + family.variances[tuples].sum(1) + np.log(orderings)
    factors = np.full((len(tuples), 4), -1)
    factors[:, _SLOTS[family.order]] = tuples
    degrees = np.append(family.degrees, 0)[factors].reshape(-1, 2, 2)
    lowest, highest = np.ptp(degrees, axis=2).max(1), degrees.sum(2).min(1)
    wanted = (variances > least) & (degrees.sum((1, 2)) % 2 == 0)  # an odd sum changes sign in a mirror
    rows, ranks = expand(np.maximum(highest - lowest + 1, 0) * wanted)
    terms = np.column_stack([factors[rows], lowest[rows] + ranks])
    twins = (terms[:, 0] == terms[:, 1]) | (terms[:, 2] == terms[:, 3])
    kept = ~twins | (terms[:, 4] % 2 == 0)  # a channel's odd couplings with itself are zero
    return Products(terms[kept], orderings[rows[kept]], variances[rows[kept]])


def strongest(families: list[Family], count: int) -> list[Products]:
    """Each family's share of the `count` strongest products, or a few less where some tie."""
    least = max(family.amplitude + family.order * family.variances[0] for family in families)
    while len(found := np.concatenate([_products(family, least).variances for family in families])) <= count:
        least -= max(0.4, math.log(count / (len(found) + 1)) / 3)
    return [_products(family, np.sort(found)[-count - 1] + 1e-9) for family in families]

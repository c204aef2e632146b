"""The products with the most prior variance, and the sharper prior that a fit to them suggests."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import expand
from mlpexplorer.potentials.ace.environments import block
from mlpexplorer.potentials.ace.expansion import ClusterExpansion, ElementFunctions, Terms
from mlpexplorer.potentials.ace.prior import ORDERS, AcePrior, eigh_by_block

_SLOTS = {1: [0], 2: [0, 2], 3: [0, 1, 2], 4: [0, 1, 2, 3]}  # where a product's factors go in a term
_FLOOR = 1e-4  # keeps a direction that one fit does not use within reach of the next
_LEAST_STEP = 0.4  # by which the threshold of log variance falls; smaller steps list fewer spare products


class ProductFamily(NamedTuple):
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
    """List all sorted tuples of channels whose log variances add up to more than `least`."""
    tuples: np.ndarray = np.zeros((1, 0), int)
    sums, firsts = np.zeros(1), np.zeros(1, int)
    for left in range(order, 0, -1):
        stops = np.searchsorted(-variances, (sums - least) / left)
        rows, ranks = expand(np.maximum(stops - firsts, 0))
        firsts = firsts[rows] + ranks
        tuples, sums = np.column_stack([tuples[rows], firsts]), sums[rows] + variances[firsts]
    return tuples


def _products(family: ProductFamily, least: float) -> Products:
    """List a family's invariant products whose log variance is more than `least`."""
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


def strongest(families: list[ProductFamily], count: int) -> list[Products]:
    """Select the `count` products with the most variance, or fewer where some tie or there are no more."""
    least = max(family.amplitude + family.order * family.variances[0] for family in families)
    lowest = min(family.amplitude + family.order * family.variances[-1] for family in families)
    while len(found := np.concatenate([_products(family, least).variances for family in families])) <= count:
        if least < lowest:
            return [_products(family, least) for family in families]
        least -= max(_LEAST_STEP, math.log(count / (len(found) + 1)) / 3)
    return [_products(family, np.sort(found)[-count - 1] + 1e-9) for family in families]


class AceBasis:
    """The `count` products that a prior expects most of.

    A weight's prior deviation is the amplitude of its group times its entry in `deviations`. With
    `radial`, products take only so many of the strongest channels of each degree and block.
    """

    def __init__(self, prior: AcePrior, count: int, radial: int | None = None) -> None:
        self.prior, width = prior, prior.densities.width
        factors, variances = (each.cpu().numpy() for each in prior.channels)
        variances = np.log(variances).reshape(len(factors), ORDERS, -1)
        ranking = np.argsort(-variances, kind="stable")
        strengths = np.log(prior.amplitudes[:, 1:] ** 2 * prior.shares[:, None])
        families, run = [], width // prior.densities.blocks
        ranked = {}
        for at in np.ndindex(strengths.shape):
            limit = radial if radial and at[1] else run  # a pair potential costs the same with any number
            ranked[at] = channels = ranking[at][ranking[at] % run >= run - limit]
            families.append(
                ProductFamily(at[1] + 1, strengths[at], variances[at][channels], channels // width)
            )
        chosen = iter(strongest(families, count))
        terms, groups, deviations, self._origins = [], [], [], []
        for species in range(len(factors)):
            # A channel's key orders it by degree, order and number. The presence has −1.
            keyed = [np.array([[-1, -1, -1, -1, 0]])]
            groups.append(np.array([species * (ORDERS + 1)]))
            deviations.append(np.ones(1))
            for order in range(ORDERS):
                products = next(chosen)
                degrees, numbers = np.divmod(ranked[species, order], width)
                keys = np.append((degrees * ORDERS + order) * width + numbers, -1)
                keyed.append(np.column_stack([keys[products.terms[:, :4]], products.terms[:, 4]]))
                groups.append(np.full(len(products.terms), species * (ORDERS + 1) + 1 + order))
                deviations.append(np.sqrt(products.orderings))
            table = np.concatenate(keyed)
            keys, table[:, :4] = np.unique(table[:, :4], return_inverse=True)
            degrees, orders, numbers = np.unravel_index(keys[1:], (prior.densities.degrees, ORDERS, width))
            mixing = np.vstack([np.zeros(width), factors[species, orders, degrees, :, numbers]])
            shifts = -mixing @ prior.means[species].cpu().numpy()
            terms.append(Terms(np.r_[0, degrees], mixing, np.r_[1, shifts[1:] * (degrees == 0)], table))
            rows, m = expand(2 * degrees + 1)
            self._origins.append((orders[rows], degrees[rows] ** 2 + m, numbers[rows]))
        self.expansion = ClusterExpansion(prior.densities, terms)
        self.groups, self.deviations = np.concatenate(groups), np.concatenate(deviations)

    def sharpened(self, dataset: Dataset, weights: Tensor, amplitudes: np.ndarray) -> AcePrior:
        """Learn a prior from a fit: it favours the channels along which the atomic energies change most.

        The channels are weighted by the root of the mean outer product of those energies' gradients.
        """
        factors, parts = self.prior.channels[0], weights[:, None].split(self.expansion.sizes)
        outer, densities = torch.zeros_like(factors), self.prior.densities
        hessians = list(map(ElementFunctions.hessian, self.expansion.functions, parts))
        for batch in densities(dataset):
            functions = self.expansion.functions[batch.species]
            gradients = weights.new_zeros(ORDERS, densities.degrees**2, factors.shape[-1], len(batch.atoms))
            found = functions.gradients(functions(batch), hessians[batch.species])
            gradients[self._origins[batch.species]] = found[1:, 0]
            if densities.shared:
                gradients[1:] = gradients[1:].sum(0)
            for degree in range(densities.degrees):
                part = gradients[:, block(degree)].transpose(1, 2).flatten(2)
                outer[batch.species, :, degree] += part @ part.mT
        values, vectors = eigh_by_block(outer, densities.blocks)
        values = values.clamp(min=0) / (values.sum((2, 3), keepdim=True) + 1e-300) + _FLOOR
        return replace(
            self.prior, factors=factors @ (vectors * values[..., None, :] ** 0.25), amplitudes=amplitudes
        )

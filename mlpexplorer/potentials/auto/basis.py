"""The strongest functions under a prior, and the sharper prior that a fit to them suggests."""

from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import expand
from mlpexplorer.potentials.auto.expansion import Expansion, Terms
from mlpexplorer.potentials.auto.prior import ORDERS, Prior
from mlpexplorer.potentials.auto.products import Family, strongest
from mlpexplorer.potentials.auto.surroundings import DEGREES, block

_FLOOR = 1e-4  # keeps a direction that one fit does not use within reach of the next


class Basis:
    """A weight's prior deviation is its group's amplitude times its entry in `deviations`."""

    def __init__(self, prior: Prior, count: int) -> None:
        self.prior, width = prior, prior.densities.width
        factors, variances = (each.cpu().numpy() for each in prior.channels)
        variances = np.log(variances).reshape(len(factors), ORDERS, -1)
        ranking = np.argsort(-variances, kind="stable")
        strengths = np.log(prior.amplitudes[:, 1:] ** 2 * prior.shares[:, None])
        families = [
            Family(at[1] + 1, strengths[at], variances[at][ranking[at]], ranking[at] // width)
            for at in np.ndindex(strengths.shape)
        ]
        chosen = iter(strongest(families, count))
        terms, groups, deviations, self._origins = [], [], [], []
        for species in range(len(factors)):
            # A channel's key orders it by degree, order and number. The presence has −1.
            keyed = [np.array([[-1, -1, -1, -1, 0]])]
            groups.append(np.array([species * (ORDERS + 1)]))
            deviations.append(np.ones(1))
            for order in range(ORDERS):
                products = next(chosen)
                degrees, numbers = np.divmod(ranking[species, order], width)
                keys = np.append((degrees * ORDERS + order) * width + numbers, -1)
                keyed.append(np.column_stack([keys[products.terms[:, :4]], products.terms[:, 4]]))
                groups.append(np.full(len(products.terms), species * (ORDERS + 1) + 1 + order))
                deviations.append(np.sqrt(products.orderings))
            table = np.concatenate(keyed)
            keys, table[:, :4] = np.unique(table[:, :4], return_inverse=True)
            degrees, orders, numbers = np.unravel_index(keys[1:], (DEGREES, ORDERS, width))
            mixing = np.vstack([np.zeros(width), factors[species, orders, degrees, :, numbers]])
            shifts = -mixing @ prior.means[species].cpu().numpy()
            terms.append(Terms(np.r_[0, degrees], mixing, np.r_[1, shifts[1:] * (degrees == 0)], table))
            rows, m = expand(2 * degrees + 1)
            self._origins.append((orders[rows], degrees[rows] ** 2 + m, numbers[rows]))
        self.expansion = Expansion(prior.densities, terms)
        self.groups, self.deviations = np.concatenate(groups), np.concatenate(deviations)

    def sharpened(self, dataset: Dataset, weights: Tensor, amplitudes: np.ndarray) -> Prior:
        """Weighs the channels by the root of the mean outer product of the atomic energies' gradients."""
        factors, parts = self.prior.channels[0], weights.split(self.expansion.sizes)
        outer = torch.zeros_like(factors)
        for around in self.prior.densities(dataset):
            functions = self.expansion.functions[around.species]
            gradients = weights.new_zeros(ORDERS, DEGREES**2, factors.shape[-1], len(around.atoms))
            found = functions.gradients(functions(around)[1], parts[around.species])
            gradients[self._origins[around.species]] = found[1:]
            for degree in range(DEGREES):
                part = gradients[:, block(degree)].transpose(1, 2).flatten(2)
                outer[around.species, :, degree] += part @ part.mT
        values, vectors = torch.linalg.eigh(outer)
        values = values.clamp(min=0) / (values.sum((2, 3), keepdim=True) + 1e-300) + _FLOOR
        return replace(
            self.prior, factors=factors @ (vectors * values[..., None, :] ** 0.25), amplitudes=amplitudes
        )

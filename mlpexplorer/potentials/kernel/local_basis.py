"""The basis functions of a sparse local kernel, and their energies and forces on frames."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.soap import Soap
from mlpexplorer.potentials.base import Arrays
from mlpexplorer.potentials.kernel.local_points import select_points


class Rows(NamedTuple):
    """A column for each basis function."""

    energies: Tensor  # (frames, functions)
    forces: Tensor  # (3 × atoms, functions), or no rows


class Basis:
    """(spectrum · point)^zeta for the points of the atom's element, whitened so that the prior is N(0, 1).

    An anchored element's functions are zero for its free atom, whose energy is then its offset exactly.
    """

    def __init__(
        self, soap: Soap, zeta: int, dataset: Dataset, points: int, seed: int, anchored: np.ndarray
    ) -> None:
        self.soap, self.zeta = soap, zeta
        self.densities, self.factors = select_points(soap, zeta, dataset, points, seed)
        self.points = [soap.spectra(densities)[0] for densities in self.densities]
        self.sizes = [len(each) for each in self.points]
        free = soap.spectra(torch.stack([soap.free_atom(species) for species in range(len(anchored))]))[0]
        self.anchors = [
            (each @ spectrum) ** zeta * flag
            for each, spectrum, flag in zip(self.points, free, anchored.tolist(), strict=True)
        ]

    @cached_property
    def _hessians(self) -> list[Tensor]:
        return [self.soap.by_channel(each) for each in self.points]

    def rows(self, dataset: Dataset, forces: bool) -> Rows:
        owners, frames = self.soap.tensor(dataset.owners), len(dataset)
        blocks = [each.new_zeros(frames + 3 * len(owners) * forces, len(each)) for each in self.points]
        for batch in self.soap.environments(dataset):
            block = blocks[batch.species]
            products = batch.spectra @ self.points[batch.species].T
            powers = products ** (self.zeta - 1)
            block.index_add_(0, owners[batch.atoms], powers * products - self.anchors[batch.species])
            if forces:
                slopes, target = powers.mul_(self.zeta), block[frames:].view(len(owners), 3, -1)
                for run, gradients in batch.jacobians(self._hessians[batch.species], products):
                    batch.add_forces(target, gradients.mul_(slopes[batch.centres[run], None]), run)
        for block, factor in zip(blocks, self.factors, strict=True):
            torch.linalg.solve_triangular(factor, block.T, upper=False, out=block.T)
        rows = torch.cat(blocks, 1)
        return Rows(rows[:frames], rows[frames:])

    def arrays(self, weights: Tensor, offsets: np.ndarray) -> Arrays:
        """The model with these weights, as multiples of the plain kernels. Anchors join the offsets."""
        coefficients = [
            torch.linalg.solve_triangular(factor.T, part[:, None], upper=True)[:, 0]
            for factor, part in zip(self.factors, weights.split(self.sizes), strict=True)
        ]
        offsets = offsets.copy()
        offsets[self.soap.elements] -= [float(a @ c) for a, c in zip(self.anchors, coefficients, strict=True)]
        return {
            "elements": self.soap.elements,
            "channels": self.soap.channels.cpu().numpy(),
            "series": self.soap.series,
            "sizes": np.array(self.sizes),
            "densities": torch.cat(self.densities).cpu().numpy(),
            "coefficients": torch.cat(coefficients).cpu().numpy(),
            "offsets": offsets,
        }

"""The linear system of a kernel fit, which is never held whole unless a solver asks for it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from mlpexplorer.potentials.kernel.covariance import Overlap, Sites
from mlpexplorer.potentials.kernel.expansion import Expansion
from mlpexplorer.potentials.kernel.radial import Kernel


def tile_size(device: torch.device) -> int:
    """Numbers in one intermediate array: within the cache of a CPU, and enough to occupy a GPU."""
    return 2**17 if device.type == "cpu" else 2**24


def tiles(count: int, size: int) -> Iterator[slice]:
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


class SymmetricExpansion:
    """The sum of an expansion over a group of reorderings of the features.

    Reordering the queries and not the centres keeps a single copy of the model in the cache.
    """

    def __init__(self, expansion: Expansion, orders: Tensor) -> None:
        self.expansion, self.orders = expansion, orders
        group, width = orders.shape
        self._spread = orders.flatten()
        self._undo = (
            orders.argsort(1) + width * torch.arange(group, device=orders.device)[:, None]
        ).flatten()
        self._batch = max(tile_size(orders.device) // len(expansion.centres), 96) // group

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        if len(features) > max(self._batch, 1):
            parts = [self(features[tile]) for tile in tiles(len(features), self._batch)]
            return torch.cat([part[0] for part in parts]), torch.cat([part[1] for part in parts])
        count, width = features.shape
        values, gradients = self.expansion(features.index_select(1, self._spread).view(-1, width))
        gradients = gradients.view(count, -1).index_select(1, self._undo)
        return values.view(count, -1).sum(1), gradients.view(count, -1, width).sum(1)


@dataclass(frozen=True, eq=False)
class System:
    """(K + regularization·I) weights = labels, for a kernel summed over a group of reorderings.

    Labels and weights are shaped (sites, rows). A site's rows are its value, where values count, and
    then its derivative along each direction.
    """

    sites: Sites
    orders: Tensor  # (group, features)
    values: bool
    kernel: Kernel
    regularization: float

    def __len__(self) -> int:
        return len(self.sites.features)

    def __getitem__(self, index: slice | Tensor) -> Self:
        return replace(self, sites=Sites(self.sites.features[index], self.sites.jacobians[index]))

    @property
    def rows(self) -> int:
        return self.values + self.sites.jacobians.shape[1]

    def covariance(self, other: Self, lower: bool = False) -> Tensor:
        """K between these sites and the other's. With `lower`, tiles above the diagonal stay zero."""
        rows, (features, jacobians) = self.rows, other.sites
        matrix = features.new_zeros(len(self), rows, len(other), rows)
        side = int(tile_size(features.device) ** 0.5 / rows) + 1
        for columns in tiles(len(other), side):
            copies = [Sites(features[columns, order], jacobians[columns, :, order]) for order in self.orders]
            for part in tiles(len(self), side):
                if not lower or part.start >= columns.start:
                    matrix[part, :, columns] = self[part]._tile(copies)
        return matrix.view(len(self) * rows, -1)

    def _tile(self, copies: list[Sites]) -> Tensor:
        count, others, first = len(self), len(copies[0].features), int(self.values)
        tile = self.sites.features.new_zeros(count, self.rows, others, self.rows)
        for copy in copies:
            overlap = Overlap(self.sites, copy)
            if self.values:
                tile[:, 0, :, 0] += overlap.energy_energy(self.kernel)
            if self.values and self.rows > 1:
                tile[:, 0, :, 1:] += overlap.energy_gradient(self.kernel).view(count, others, -1)
                tile[:, 1:, :, 0] += overlap.gradient_energy(self.kernel).view(count, -1, others)
            if self.rows > first:
                block = tile[:, first:, :, first:]
                block += overlap.gradient_gradient(self.kernel).view(block.shape)
        return tile

    def matrix(self) -> Tensor:
        """The lower triangle of K + regularization·I."""
        matrix = self.covariance(self, lower=True)
        matrix.diagonal().add_(self.regularization)
        return matrix

    def expansion(self, weights: Tensor) -> SymmetricExpansion:
        features, jacobians = self.sites
        scalars = weights[:, 0].contiguous() if self.values else None
        vectors = (weights[:, None, int(self.values) :] @ jacobians)[:, 0] if jacobians.shape[1] else None
        return SymmetricExpansion(Expansion(self.kernel, features, scalars, vectors), self.orders)

    def observe(self, function: SymmetricExpansion) -> Tensor:
        """The labels that a function has at these sites."""
        values, gradients = function(self.sites.features)
        derivatives = (self.sites.jacobians @ gradients[:, :, None])[:, :, 0]
        return torch.cat([values[:, None], derivatives], 1) if self.values else derivatives

    def multiply(self, weights: Tensor) -> Tensor:
        """(K + regularization·I) weights, at the cost of one prediction of the sites."""
        return self.observe(self.expansion(weights)).add_(weights, alpha=self.regularization)

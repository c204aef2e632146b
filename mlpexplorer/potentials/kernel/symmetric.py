"""A kernel model that is summed over a group of reorderings of its features."""

import torch
from torch import Tensor

from mlpexplorer.potentials.kernel.expansion import Expansion
from mlpexplorer.potentials.kernel.radial import Kernel


class SymmetricExpansion(Expansion):
    """Σ f(Px) over the group `orders` (group, features), whose first member is the identity.

    Px·c is x·c + (Px − x)·c. The difference sums to zero over each orbit of the features, so it has
    one coordinate fewer for each orbit: 19 of 36 for ethanol, and 38 of 210 for aspirin.
    """

    def __init__(
        self, kernel: Kernel, centres: Tensor, scalars: Tensor | None, vectors: Tensor | None, orders: Tensor
    ) -> None:
        leaders = orders.amin(0)  # the first feature of each one's orbit
        self._moved = torch.nonzero(leaders != orders[0])[:, 0]
        self._leaders, self.copies = leaders[self._moved], len(orders)
        self._sources = orders[1:, self._moved].T.flatten()
        self._targets = self._moved.repeat_interleave(self.copies - 1)
        super().__init__(kernel, centres, scalars, vectors)

    def _table(self, rows: Tensor) -> list[Tensor]:
        return [rows, rows[self._moved] - rows[self._leaders]]

    def _lift(self, columns: Tensor) -> list[Tensor]:
        differences = columns.index_select(0, self._sources).sub_(columns.index_select(0, self._targets))
        shape = self._moved.shape[0], (self.copies - 1) * columns.shape[1]
        return [*super()._lift(columns), differences.view(shape)]

    def _dot(self, lifted: list[Tensor], table: list[Tensor], out: Tensor | None = None) -> Tensor:
        count, centres = lifted[0].shape[1], table[0].shape[1]
        out = table[0].new_empty(self.copies * count, centres) if out is None else out
        first = super()._dot(lifted, table, out[:count])
        torch.mm(lifted[1].T, table[1], out=out[count:]).view(-1, count, centres).add_(first)
        return out

    def _weigh(self, table: list[Tensor], weights: Tensor) -> list[Tensor]:
        count = weights.shape[0] // self.copies
        totals = weights.view(self.copies, count, -1).sum(0)
        return [*super()._weigh(table, totals), torch.mm(table[1], weights[count:].T)]

    def _contract(self, rates: list[Tensor], lifted: list[Tensor]) -> Tensor:
        products = (rates[1] * lifted[1]).view(-1, lifted[0].shape[1])
        return super()._contract(rates, lifted).add_(products.sum(0))

    def _pull_back(self, rates: list[Tensor], columns: Tensor) -> Tensor:
        differences = rates[1].view(-1, columns.shape[1])
        gradients = super()._pull_back(rates, columns).index_add_(0, self._sources, differences)
        return gradients.index_add_(0, self._targets, differences, alpha=-1)


def summed_expansion(
    kernel: Kernel, centres: Tensor, scalars: Tensor | None, vectors: Tensor | None, orders: Tensor
) -> Expansion:
    if len(orders) == 1:
        return Expansion(kernel, centres, scalars, vectors)
    return SymmetricExpansion(kernel, centres, scalars, vectors, orders)

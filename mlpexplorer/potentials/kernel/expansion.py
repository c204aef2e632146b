"""A fitted kernel model in feature space."""

import torch
from torch import Tensor

from mlpexplorer.potentials.kernel.radial import Kernel


class Expansion:
    """f(x) = Σⱼ αⱼ k(x, xⱼ) + vⱼ·∂k(x, xⱼ)/∂xⱼ.

    The vectors v are the derivative weights, contracted with the training Jacobians once. Prediction
    is then a few matrix products, whatever the number of directions. Either kind of weight may be None.
    """

    def __init__(
        self, kernel: Kernel, centres: Tensor, scalars: Tensor | None, vectors: Tensor | None
    ) -> None:
        self.kernel, self.centres, self.scalars, self.vectors = kernel, centres, scalars, vectors
        # |x − xⱼ|² and vⱼ·(x − xⱼ) are linear in (x, 1, |x|²), so each is a single matrix product.
        norms = (centres * centres).sum(1, keepdim=True)
        self._squared = torch.cat([-2 * centres, norms, torch.ones_like(norms)], 1)
        self._constant = kernel.level * float(scalars.sum()) if kernel.level and scalars is not None else 0.0
        if vectors is not None:
            offsets = -(centres * vectors).sum(1, keepdim=True)
            self._along = torch.cat([vectors, offsets, torch.zeros_like(norms)], 1)

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Values (queries,) and their gradients in feature space (queries, features)."""
        norms = (features * features).sum(1, keepdim=True)
        lifted = torch.cat([features, torch.ones_like(norms), norms], 1)
        squared = (lifted @ self._squared.T).clamp_(min=0)
        if self.scalars is None:
            slope, bend = self.kernel.derivatives(squared)
        else:
            value, slope, bend = self.kernel.lowered(squared)
        if self.vectors is None:
            assert self.scalars is not None
            values, rates = value @ self.scalars, (slope.mul_(self.scalars) @ self._squared).mul_(-0.5)
        else:
            pull = bend.mul_(torch.mm(lifted, self._along.T, out=squared))
            rates = slope @ self._along
            values = (rates * lifted).sum(1)
            if self.scalars is not None:
                values.addmv_(value, self.scalars)
                pull.addcmul_(slope, self.scalars)
            rates.addmm_(pull, self._squared, alpha=-0.5)
        if self._constant:
            values += self._constant
        return values, torch.addcmul(rates[:, :-2], rates[:, -1:], features, value=2)

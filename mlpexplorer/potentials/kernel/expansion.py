"""A fitted kernel model in feature space."""

import torch
from torch import Tensor

from mlpexplorer.potentials.kernel.covariance import squared_distances
from mlpexplorer.potentials.kernel.radial import Kernel


class Expansion:
    """f(x) = Σⱼ αⱼ k(x, xⱼ) + vⱼ·∂k(x, xⱼ)/∂xⱼ.

    The vectors v are the derivative weights, contracted with the training Jacobians once. Prediction
    is then a few matrix products, whatever the number of directions.
    """

    def __init__(self, kernel: Kernel, centres: Tensor, scalars: Tensor, vectors: Tensor) -> None:
        self.kernel, self.centres, self.scalars, self.vectors = kernel, centres, scalars, vectors
        self._offsets = -(centres * vectors).sum(1)

    def __call__(self, features: Tensor) -> tuple[Tensor, Tensor]:
        """Values (queries,) and their gradients in feature space (queries, features)."""
        value, slope, bend = self.kernel(squared_distances(features, self.centres))
        along = torch.addmm(self._offsets, features, self.vectors.T)
        pull = torch.addcmul(slope * self.scalars, bend, along)
        gradients = torch.addmm(slope @ self.vectors, pull, self.centres)
        gradients.addcmul_(pull.sum(1, keepdim=True), features, value=-1)
        return torch.addmv((slope * along).sum(1), value, self.scalars), gradients

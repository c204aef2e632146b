"""Adam in the eigenbasis of Shampoo's preconditioner: Vyas et al., arXiv:2409.11321.

A potential's inputs are strongly correlated, which plain Adam cannot undo.
"""

from collections.abc import Iterable
from itertools import groupby

import torch
from torch import Tensor
from torch.nn.utils import parameters_to_vector, vector_to_parameters

MOMENTUM, MEMORY = 0.95, 0.99  # decay of the first moment; of the second moment and the covariances
REFRESH = 40  # steps between updates of the eigenvectors
SETTLING = 200  # the first steps, in which they turn fast and are updated four times as often
SAMPLE = 4  # steps between updates of the covariances
WIDEST = 800  # a wider side of a matrix is not rotated: that would cost more than the step itself
EPSILON = 1e-3  # gradients below this share of the typical one are not scaled up to a full step
DECAY = 0.01  # of the weights, for each unit of learning rate


class Eigenbasis:
    """The eigenvectors of the row and column covariances of a stack of gradient matrices."""

    def __init__(self, stack: Tensor) -> None:
        count, self.shape = len(stack), stack.shape
        sides = [side for side in (1, 2) if 1 < stack.shape[side] <= WIDEST]
        self.covariances = {side: stack.new_zeros(count, *2 * [stack.shape[side]]) for side in sides}
        self.vectors: dict[int, Tensor] = {}

    def observe(self, gradient: Tensor) -> None:
        for side, covariance in self.covariances.items():
            rows = gradient.view(self.shape).transpose(1, side)
            covariance.baddbmm_(rows, rows.mT, beta=MEMORY**SAMPLE)

    def refresh(self, variances: Tensor) -> None:
        """Take one step of subspace iteration, and keep `variances` in the order of their vectors."""
        for side, covariance in self.covariances.items():
            # The small diagonal keeps directions that have had no gradient as they are.
            size = covariance.diagonal(dim1=1, dim2=2).mean(1)[:, None, None] + 1e-20
            covariance = covariance / size + 1e-6 * torch.eye(covariance.shape[1]).to(size)
            if side not in self.vectors:
                self.vectors[side] = torch.linalg.eigh(covariance.double()).eigenvectors.to(size)
                continue
            rotated = covariance @ self.vectors[side]
            order = (rotated * self.vectors[side]).sum(1).argsort(descending=True, stable=True)
            self.vectors[side] = torch.linalg.qr(rotated.take_along_dim(order[:, None], 2)).Q
            rows = variances.view(self.shape).transpose(1, side)
            rows.copy_(rows.take_along_dim(order[:, :, None], 1))

    def rotate(self, flat: Tensor, back: bool) -> Tensor:
        stack = flat.view(self.shape)
        for side, vectors in self.vectors.items():
            vectors = vectors.mT if back else vectors
            stack = vectors.mT.bmm(stack) if side == 1 else stack.bmm(vectors)
        return stack.flatten()


class ShampooAdam:
    """Makes the parameters views of the one vector `weights`, and treats matrices of a shape together."""

    def __init__(self, parameters: Iterable[Tensor]) -> None:
        def kind(parameter: Tensor) -> tuple[int, ...]:
            return tuple(parameter.shape) if parameter.ndim == 2 else (1, 1)

        self.parameters = sorted(parameters, key=kind)
        self.weights = parameters_to_vector(self.parameters).detach()
        vector_to_parameters(self.weights, self.parameters)
        sizes = {shape: sum(p.numel() for p in group) for shape, group in groupby(self.parameters, kind)}
        self.sizes = list(sizes.values())
        parts = zip(self.weights.split(self.sizes), sizes, strict=True)
        self.bases = [Eigenbasis(part.view(-1, *shape)) for part, shape in parts]
        self.momentum, self.variances = torch.zeros_like(self.weights), torch.zeros_like(self.weights)
        self.steps = 0

    def _by_basis(self, flat: Tensor) -> Iterable[tuple[Eigenbasis, Tensor]]:
        return zip(self.bases, flat.split(self.sizes), strict=True)

    def _rotate(self, flat: Tensor, back: bool = False) -> Tensor:
        return torch.cat([basis.rotate(part, back) for basis, part in self._by_basis(flat)])

    def gradient(self, loss: Tensor) -> Tensor:
        parts = torch.autograd.grad(loss, self.parameters, materialize_grads=True)
        return parameters_to_vector(part.contiguous() for part in parts)

    def step(self, gradient: Tensor, rate: float, decay: float = DECAY) -> None:
        if self.steps % SAMPLE == 0:
            for basis, part in self._by_basis(gradient):
                basis.observe(part)
        if self.steps % (REFRESH // 4 if self.steps < SETTLING else REFRESH) == 0:
            momentum = self._rotate(self.momentum, back=True)
            for basis, part in self._by_basis(self.variances):
                basis.refresh(part)
            self.momentum = self._rotate(momentum)

        self.steps += 1
        gradient = self._rotate(gradient)
        self.momentum.lerp_(gradient, 1 - MOMENTUM)
        self.variances.lerp_(gradient.square(), 1 - MEMORY)
        unbiased = (1 - MEMORY**self.steps) ** 0.5 / (1 - MOMENTUM**self.steps)
        spreads = (self.variances + EPSILON**2 * self.variances.mean() + 1e-30).sqrt()
        direction = self._rotate(self.momentum / spreads, back=True)
        self.weights.mul_(1 - rate * decay).sub_(direction, alpha=rate * unbiased)

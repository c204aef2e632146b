"""Conjugate gradients with a Nyström preconditioner, and an estimate of what they cost.

The preconditioner factors the matrix of some sites, the landmarks. With every site a landmark, this is the
direct solver.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from mlpexplorer.potentials.kernel.covariance import squared_distances
from mlpexplorer.potentials.krr.system import KernelSystem
from mlpexplorer.potentials.linalg.cholesky import Cholesky, IllConditionedError

_PAIR = 500  # a kernel evaluation takes as long as this many operations in a matrix product
_ENTRY = 80  # the same for the elementwise work on one entry of the matrix
_ITERATIONS = 20  # expected iterations of conjugate gradients, per site that each landmark stands for
_PATIENCE = 20  # times the expected iterations, after which the solve is given up
_BRIEF = 4e10  # operations; so short a direct solve is not worth replacing
_BLOCK_ROWS = 512  # in a block of the preconditioner; larger blocks take fewer iterations and more memory
_LANDMARK_SHARES = [0.85**power for power in range(36)]  # of the sites, to choose from
_ROUNDING = 1e-9  # of the labels: rounding keeps the residual from falling further


class SystemSize(NamedTuple):
    """The dimensions of a kernel system, from which the cost of solving it follows."""

    sites: int
    rows: int  # labels per site
    features: int
    group: int  # permutations

    @property
    def block(self) -> int:
        """The sites in one block of the preconditioner."""
        return math.ceil(_BLOCK_ROWS / self.rows)

    def iterations(self, landmarks: int) -> int:
        return 0 if landmarks == self.sites else math.ceil(_ITERATIONS * self.sites / landmarks)

    def operations(self, landmarks: int) -> float:
        """Count floating-point operations. With every site a landmark, the solve is one factorisation."""
        sites, rows, features, group = map(float, self)
        others = sites - landmarks
        assembly = (landmarks / 2 + others) * landmarks * group * (rows**2 * (2 * features + _ENTRY) + _PAIR)
        factors = (landmarks / 3 + others) * landmarks**2 * rows**3
        product = sites * (sites + 2 * landmarks) * group * (8 * features + _PAIR)
        return assembly + factors + self.iterations(landmarks) * product

    def memory(self, landmarks: int) -> int:
        """Count the bytes of the landmarks' matrix, the blocks, and a few copies of the Jacobians."""
        others = 0 if landmarks == self.sites else self.sites + 3 * landmarks
        squares = (landmarks**2 + others * self.block) * self.rows**2
        return 8 * (squares + 3 * self.sites * self.rows * self.features) + 2**24

    def landmarks(self, memory: int) -> int:
        """Choose the quickest number of landmarks that fits in half of `memory`, or else the leanest."""
        counts = sorted({math.ceil(self.sites * share) for share in _LANDMARK_SHARES})
        fitting = [count for count in counts if self.memory(count) <= memory / 2]
        if self.sites in fitting and self.operations(self.sites) < _BRIEF:
            return self.sites
        return min(fitting, key=self.operations) if fitting else min(counts, key=self.memory)


def size_of(system: KernelSystem) -> SystemSize:
    return SystemSize(len(system), system.rows, system.sites.features.shape[1], len(system.orders))


def _neighbourhoods(system: KernelSystem, size: int) -> list[Tensor]:
    """Group sites that are similar up to symmetry. Starting from the outside leaves no strays."""
    features = system.sites.features
    left, groups = (features * features).sum(1).argsort(descending=True, stable=True), []
    while len(left):
        distances = squared_distances(features[left[0]][system.orders], features[left]).amin(0)
        nearest = distances.argsort(stable=True)
        groups.append(left[nearest[:size]])
        left = left[nearest[size:].sort().values]
    return groups


class NystromPreconditioner:
    """The exact block factorisation over landmarks and other sites, but for one approximation.

    What the landmarks leave unexplained (the Schur complement) is short-ranged, so it is kept only
    within neighbourhoods. The coupling to the landmarks is applied as a prediction and never stored.
    """

    def __init__(self, system: KernelSystem, landmarks: int, factor: Cholesky) -> None:
        self.landmarks, self.others, self.factor = system[:landmarks], system[landmarks:], factor
        self.blocks = []
        for group in _neighbourhoods(self.others, size_of(system).block):
            block = self.others[group]
            explained = factor.whiten(block.covariance(self.landmarks).T)
            self.blocks.append((group, Cholesky(block.matrix().addmm_(explained.T, explained, alpha=-1))))

    def __call__(self, residual: Tensor) -> Tensor:
        head, tail = residual[: len(self.landmarks)], residual[len(self.landmarks) :]
        tail = tail - self.others.observe(self.landmarks.expansion(self.factor.solve(head)))
        for group, factor in self.blocks:
            tail[group] = factor.solve(tail[group])
        head = self.factor.solve(head - self.landmarks.observe(self.others.expansion(tail)))
        return torch.cat([head, tail])


def solve(
    system: KernelSystem, labels: Tensor, landmarks: int, tolerance: float, stop: Callable[[int], bool]
) -> Tensor:
    """Find the weights. The first sites are the landmarks, so shuffle them beforehand.

    Iteration starts from the fit to the landmarks alone, and ends when the residual has shrunk to
    `tolerance` times that fit's error on the other sites. This ties it to the accuracy that the data
    allows. `stop` is asked before each iteration, and ends the solve with the best weights so far.
    """
    factor = Cholesky(system[:landmarks].matrix())
    weights = torch.zeros_like(labels)
    weights[:landmarks] = factor.solve(labels[:landmarks])
    if landmarks == len(system) or stop(0):
        return weights
    precondition = NystromPreconditioner(system, landmarks, factor)
    residual = labels - system.multiply(weights)
    best, smallest = weights, residual.norm()
    target = max(tolerance * smallest, _ROUNDING * labels.norm())
    direction, previous = torch.zeros_like(weights), 1.0
    for iteration in range(1, _PATIENCE * size_of(system).iterations(landmarks)):
        if smallest <= target or stop(iteration):
            return best
        improvement = precondition(residual)
        product = float((residual * improvement).sum())
        direction, previous = improvement + product / previous * direction, product
        image = system.multiply(direction)
        step = product / (direction * image).sum()
        weights, residual = weights + step * direction, residual - step * image
        if residual.norm() < smallest:
            best, smallest = weights, residual.norm()
    raise IllConditionedError("conjugate gradients do not converge")


def leave_one_out(system: KernelSystem, labels: Tensor, covariance: Tensor | None = None) -> Tensor:
    """Return each site's errors under a fit to all the others, from the diagonal blocks of the inverse.

    `covariance` is the lower triangle of K, if that is known already.
    """
    matrix = system.covariance(system, lower=True) if covariance is None else covariance.clone()
    matrix.diagonal().add_(system.regularization)
    factor = Cholesky(matrix)
    columns = factor.inverse_factor().T.unflatten(0, labels.shape)
    return torch.linalg.solve(columns @ columns.mT, factor.solve(labels)[:, :, None])[:, :, 0]

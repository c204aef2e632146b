"""Atom-centred symmetry functions: sums of pair and triple terms, resolved by the neighbours' elements."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from mlpexplorer.descriptors.arrays import add_rows, expand
from mlpexplorer.descriptors.neighbours import Neighbours


class TermIndices(NamedTuple):
    """Where each term goes. A slot is one atom with one element, or one pair of elements, around it."""

    atoms: int
    pair_slots: Tensor  # (pairs,)
    sides: Tensor  # (2, triples), the pairs ij and ik
    triple_slots: Tensor  # (triples,)


class SparseJacobian(NamedTuple):
    """A sparse Jacobian: the derivative of one slot's functions by one pair vector, for each that has one."""

    slots: Tensor  # (blocks,), sorted
    pairs: Tensor  # (blocks,)
    values: Tensor  # (blocks, 3, functions)
    starts: Tensor  # (slots,), the first block of each

    @classmethod
    def of(cls, slots: Tensor, pairs: Tensor, values: Tensor, count: int) -> "SparseJacobian":
        return cls(slots, pairs, values, torch.searchsorted(slots, torch.arange(count, device=slots.device)))

    def divided(self, spreads: Tensor) -> "SparseJacobian":
        """Return the Jacobian of the features divided by `spreads`, which has their shape."""
        return self._replace(values=self.values / spreads.reshape(-1, 1, self.values.shape[2])[self.slots])


class CachedFeatures(NamedTuple):
    """The functions of one geometry with their Jacobian, which spare a training step all the triples."""

    features: Tensor
    jacobians: tuple[SparseJacobian, ...]  # radial and angular; none if no forces will be asked for


class SymmetryFunctions(torch.nn.Module, ABC):
    """Subclasses give the terms. An atom's row holds radial sums by element, then angular by pair."""

    closed = False  # whether the angular terms also vanish once j and k are a cutoff apart

    def __init__(self, elements: int, radial: int, angular: int, angular_cutoff: float) -> None:
        super().__init__()
        self.elements, self.angular_cutoff = elements, angular_cutoff
        self.couples = elements * (elements + 1) // 2
        self.widths = [elements * radial, self.couples * angular]

    @abstractmethod
    def radial(self, r: Tensor) -> Tensor:
        """Map distances (pairs,) to terms (pairs, functions)."""

    @abstractmethod
    def angular(self, rij: Tensor, rik: Tensor, cosine: Tensor) -> Tensor:
        """Map three arrays (triples,) to terms (triples, functions) that are symmetric in j and k."""

    def indices(
        self, pairs: Neighbours, other_species: np.ndarray, atoms: int, device: torch.device
    ) -> TermIndices:
        """List the triples, and the slot that each pair and triple adds to."""
        near = np.flatnonzero(pairs.distances < self.angular_cutoff)
        earlier = expand(np.bincount(pairs.centres[near]))[1]  # each pair joins those before it on its atom
        second, back = expand(earlier)
        sides = near[np.stack([second - back - 1, second])]
        if self.closed:
            third = pairs.vectors[sides[0]] - pairs.vectors[sides[1]]
            sides = sides[:, np.einsum("tx,tx->t", third, third) < self.angular_cutoff**2]
        low, high = np.sort(other_species[sides], axis=0)
        couple = low * self.elements - low * (low + 1) // 2 + high
        pair_slots = pairs.centres * self.elements + other_species
        triple_slots = pairs.centres[sides[0]] * self.couples + couple
        return TermIndices(
            atoms, *(torch.tensor(a, device=device) for a in (pair_slots, sides, triple_slots))
        )

    def forward(self, vectors: Tensor, indices: TermIndices | CachedFeatures) -> Tensor:
        """Map vectors (pairs, 3) to features (atoms, features). A cache serves only its own vectors."""
        if isinstance(indices, CachedFeatures):
            return _Recall.apply(vectors, indices, self.widths)
        r, _, (rij, rik), cosines = _triangles(vectors, indices.sides)
        radial = add_rows(self.radial(r), indices.pair_slots, indices.atoms * self.elements)
        angular = add_rows(
            self.angular(rij, rik, cosines), indices.triple_slots, indices.atoms * self.couples
        )
        return torch.cat([radial.view(indices.atoms, -1), angular.view(indices.atoms, -1)], dim=1)

    def jacobians(self, vectors: Tensor, indices: TermIndices) -> tuple[SparseJacobian, SparseJacobian]:
        """Return the Jacobians of the radial and of the angular functions."""
        r, directions, lengths, cosines = _triangles(vectors, indices.sides)
        by_r = _partials(self.radial, r)[0]
        values = (vectors / r[:, None])[:, :, None] * by_r[:, None]
        slots, order = indices.pair_slots.sort(stable=True)
        radial = SparseJacobian.of(slots, order, values[order], indices.atoms * self.elements)

        # A term depends on three scalars, so three passes give all its derivatives.
        *by_length, by_cosine = _partials(self.angular, *lengths, cosines)
        keys, blocks = torch.unique(indices.triple_slots * len(r) + indices.sides, return_inverse=True)
        values = r.new_zeros(len(keys), 3, by_cosine.shape[1])
        for side, own in enumerate(directions):
            sideways = (directions[1 - side] - cosines[:, None] * own) / lengths[side][:, None]
            stretching = own[:, :, None] * by_length[side][:, None]
            values.index_add_(0, blocks[side], stretching + sideways[:, :, None] * by_cosine[:, None])
        return radial, SparseJacobian.of(keys // len(r), keys % len(r), values, indices.atoms * self.couples)


@torch.enable_grad()
def _partials(function: Callable[..., Tensor], *scalars: Tensor) -> list[Tensor]:
    """Differentiate the rows of function(*scalars), shaped (terms, functions), by each term's own scalars.

    It takes two backward passes. torch's `jvp` does the same, but first spends a second importing SymPy.
    """
    scalars = tuple(each.detach().requires_grad_() for each in scalars)
    values = function(*scalars)
    weights = torch.zeros_like(values, requires_grad=True)
    gradients = torch.autograd.grad((weights * values).sum(), scalars, create_graph=True)
    return [torch.autograd.grad(each.sum(), weights, retain_graph=True)[0] for each in gradients]


class _Recall(torch.autograd.Function):
    """Stored features that autograd differentiates through their stored Jacobian."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, cached: CachedFeatures, widths: list[int]) -> Tensor:
        context.recalled = cached, widths, len(vectors)
        return cached.features.detach()

    @staticmethod
    def backward(context: Any, by_features: Tensor) -> tuple[Tensor, None, None]:
        cached, widths, pairs = context.recalled
        radial, angular = (
            _Contract.apply(part, jacobian, pairs)
            for jacobian, part in zip(cached.jacobians, by_features.split(widths, dim=1), strict=True)
        )
        return radial + angular, None, None


class _Contract(torch.autograd.Function):
    """Turns derivatives by features into those by pair vectors, with no temporary of the Jacobian's size."""

    @staticmethod
    def forward(context: Any, by_features: Tensor, jacobian: SparseJacobian, pairs: int) -> Tensor:
        by_slot = by_features.reshape(-1, jacobian.values.shape[2])
        context.recalled = jacobian, by_features.shape
        blocks = jacobian.values.bmm(by_slot.index_select(0, jacobian.slots)[:, :, None])
        return add_rows(blocks[:, :, 0], jacobian.pairs, pairs)

    @staticmethod
    def backward(context: Any, moves: Tensor) -> tuple[Tensor, None, None]:
        jacobian, shape = context.recalled
        # A bag is a weighted sum over a run of rows, in one pass.
        rows = jacobian.values.flatten(0, 1)
        weights = moves.index_select(0, jacobian.pairs).flatten()
        every_row = torch.arange(len(rows), device=rows.device)
        changes = embedding_bag(every_row, rows, 3 * jacobian.starts, mode="sum", per_sample_weights=weights)
        return changes.view(shape), None, None


def _triangles(vectors: Tensor, sides: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor], Tensor]:
    """Return the pairs' lengths, and each triple's two directions, two lengths and cosine."""
    r = vectors.norm(dim=1)
    units = vectors / r[:, None]
    directions = [units.index_select(0, side) for side in sides]
    return r, directions, [r.index_select(0, side) for side in sides], (directions[0] * directions[1]).sum(1)


def cosine_cutoff(r: Tensor, cutoff: float) -> Tensor:
    """Fall from 1 at r = 0 to 0 at the cutoff, as Behler's cutoff function does."""
    return 0.5 + 0.5 * torch.cos(r.clamp(max=cutoff) * (math.pi / cutoff))


def gaussian(exponent: Tensor) -> Tensor:
    """Return exp(−x), held above 1e-13. The products of smaller float32 numbers are subnormal, and slow."""
    return torch.exp(-exponent.clamp(max=30.0))


class BehlerParrinello(SymmetryFunctions):
    """G2 on a grid of shifts, and G4 on every combination of η, λ = ±1 and ζ."""

    shifts: Tensor
    etas: Tensor
    signs: Tensor
    zetas: Tensor

    closed = True
    ETAS, ZETAS = (0.0, 2.0, 6.0), (1.0, 2.0, 4.0, 16.0)

    def __init__(self, elements: int, cutoff: float, angular_cutoff: float, shifts: int = 16) -> None:
        zetas = self.ZETAS
        super().__init__(elements, shifts, len(self.ETAS) * 2 * len(zetas), angular_cutoff)
        self.cutoff = cutoff
        spacing = 0.9 * cutoff / shifts
        self.radial_eta = 0.5 / spacing**2
        self.register_buffer("shifts", 0.1 * cutoff + spacing * torch.arange(shifts))
        self.register_buffer("etas", torch.tensor(self.ETAS) / angular_cutoff**2)
        self.register_buffer("signs", torch.tensor([1.0, -1.0]).repeat_interleave(len(zetas)))
        self.register_buffer("zetas", torch.tensor(zetas).repeat(2))

    def radial(self, r: Tensor) -> Tensor:
        r = r[:, None]
        return gaussian(self.radial_eta * (r - self.shifts) ** 2) * cosine_cutoff(r, self.cutoff)

    def angular(self, rij: Tensor, rik: Tensor, cosine: Tensor) -> Tensor:
        squares = rij**2 + rik**2
        rjk_squared = (squares - 2 * rij * rik * cosine).clamp(min=1e-12)
        fade = cosine_cutoff(torch.stack([rij, rik, rjk_squared.sqrt()]), self.angular_cutoff)
        size = gaussian(self.etas * (squares + rjk_squared)[:, None]) * (fade[0] * fade[1] * fade[2])[:, None]
        # The floor keeps the logarithm finite for three atoms in a line.
        shape = 2 * gaussian(-self.zetas * (0.5 + 0.5 * self.signs * cosine[:, None]).clamp(min=1e-13).log())
        return (size[:, :, None] * shape[:, None]).flatten(1)

"""The basis functions of the cluster expansion, with their derivatives."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.invariants import invariants, multiply
from mlpexplorer.potentials.ace.environments import DEGREES, AtomicEnvironments, NeighbourDensities, block
from mlpexplorer.potentials.ace.pace_densities import PaceDensities
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.pairwise.virial import Derivatives

_COLUMNS = 16  # atoms × gradients in one pass; more leave the processor's cache, and fewer cost more calls


class Terms(NamedTuple):
    """The definition of one element's functions.

    Channel 0 is the atom's `presence`, which fills up a product of fewer than four factors.
    """

    degrees: np.ndarray  # (channels,), ascending
    mixing: np.ndarray  # (channels, width), from the raw densities
    shifts: np.ndarray  # (channels,), a multiple of the presence that centres a scalar channel
    products: np.ndarray  # (functions, 5), as for `invariants`


class Evaluation(NamedTuple):
    """The functions of a batch, with the stages on the way to them. Atoms run along the last axis."""

    values: Tensor  # (functions, atoms)
    channels: Tensor
    factors: Tensor
    coupled: Tensor


class ElementFunctions:
    """Evaluates `Terms`. Atoms and pairs run along the last axis, which sparse products need."""

    def __init__(self, terms: Terms, device: str) -> None:
        degrees, products = terms.degrees, terms.products
        if not 0 <= degrees.min() <= degrees.max() < DEGREES or products[:, 4].max() >= 2 * DEGREES:
            raise ValueError("a degree is out of range")
        self.terms, self.steps = terms, invariants(degrees, products, device)
        present, counts = np.unique(degrees, return_counts=True)
        mixing = torch.tensor(terms.mixing, device=device).split(counts.tolist())
        self._mixing = list(zip(map(block, present), mixing, strict=True))
        self._components = (counts * (2 * present + 1)).tolist()
        self._shifts = torch.tensor(terms.shifts[: counts[0], None], device=device)

    def __call__(self, batch: AtomicEnvironments) -> Evaluation:
        raw = batch.raw().permute(2, 1, 0).contiguous()
        x = torch.cat(
            [(mixing @ raw[:, own].flatten(1)).view(-1, raw.shape[2]) for own, mixing in self._mixing]
        )
        x[: len(self._shifts)] += self._shifts * batch.presence
        coupled, factors = self.steps[0](x)
        return Evaluation(self.steps[1](coupled)[0], x, factors, coupled)

    def hessian(self, weights: Tensor) -> Tensor:
        """Prepare weights (functions, n) for `gradients`."""
        return self.steps[1].hessian(weights.cpu().numpy())

    def gradients(self, found: Evaluation, hessian: Tensor) -> Tensor:
        """Return the gradients of weights · values by the channels, shaped (components, n, atoms)."""
        by_coupled = multiply(hessian, found.coupled).unflatten(0, (len(found.coupled), -1))
        parts = by_coupled.split(max(_COLUMNS // found.coupled.shape[1], 1), 1)
        return torch.cat([self.steps[0].pull_back(found.factors, part.contiguous()) for part in parts], 1)

    def pair_gradients(self, batch: AtomicEnvironments, gradients: Tensor) -> Tensor:
        """Turn those gradients into the ones by the pairs' vectors, shaped (atoms, slots, 3, n)."""
        _, count, atoms = gradients.shape
        raw = gradients.new_zeros(batch.harmonics.shape[2], count, atoms, batch.radial.shape[2])
        for (own, mixing), part in zip(self._mixing, gradients.split(self._components), strict=True):
            torch.mm(part.view(len(mixing), -1).T, mixing, out=raw[own].flatten(0, 2))
        raw = raw.permute(2, 0, 1, 3).contiguous().flatten(2)  # (atoms, harmonics, n × width)
        along = (batch.harmonics @ raw).unflatten(2, (count, -1)).mul_(batch.radial_derivatives[:, :, None])
        bonding = (self._shifts[:, None] * gradients[: len(self._shifts)]).sum(0).T[:, None]
        outwards = along.sum(3) + bonding * batch.presence_derivatives
        across = batch.radial @ raw.view(atoms, -1, batch.radial.shape[2]).mT
        angular = batch.harmonic_gradients @ across.unflatten(2, (-1, count))
        return angular.addcmul_(batch.directions[..., None], outwards[:, :, None])

    def _tangents(self, batch: AtomicEnvironments) -> Iterator[Tensor]:
        """Yield each atom's derivatives of the channels by its pairs' vectors: (components, 3 × pairs)."""
        mixing, shifts = torch.cat([mixing for _, mixing in self._mixing]), self._shifts[..., None]
        slopes, radial = (mixing @ each.mT for each in (batch.radial_derivatives, batch.radial))
        directions, channels = batch.directions.mT.contiguous(), [len(each) for _, each in self._mixing]
        outwards = batch.harmonics.mT.contiguous()[:, :, None] * directions[:, None]
        angular = batch.harmonic_gradients.permute(0, 3, 2, 1).contiguous()  # (atoms, harmonics, 3, slots)
        bonding = batch.presence_derivatives.mT * directions
        for atom, count in enumerate(batch.counts.clamp(min=1).tolist()):
            tangents = mixing.new_empty(sum(self._components), 3, count)
            factors = (each[atom, :, None, None, :count].split(channels) for each in (slopes, radial))
            along, across = outwards[atom, ..., :count], angular[atom, ..., :count]
            parts = zip(self._mixing, tangents.split(self._components), *factors, strict=True)
            for (own, _), part, slope, value in parts:
                torch.mul(slope, along[own], out=part.view(len(slope), -1, 3, count)).addcmul_(
                    value, across[own]
                )
            tangents[: len(shifts)].addcmul_(shifts, bonding[atom, :, :count])
            yield tangents.flatten(1)

    def jacobians(self, batch: AtomicEnvironments, found: Evaluation) -> Iterator[Tensor]:
        """Yield each atom's derivatives of all functions, shaped (its pairs, 3, functions)."""
        steps = self.steps[0].jacobians(found.channels), self.steps[1].jacobians(found.coupled)
        for tangents, first, second in zip(self._tangents(batch), *steps, strict=True):
            by_axis = multiply(second, multiply(first, tangents)).T.contiguous()
            yield by_axis.unflatten(0, (3, -1)).transpose(0, 1)


class ClusterExpansion:
    """The functions of all elements, evaluated on whole frames."""

    def __init__(self, densities: NeighbourDensities, terms: list[Terms]) -> None:
        self.densities = densities
        self.functions = [ElementFunctions(each, densities.device) for each in terms]
        self.sizes = [len(each.products) for each in terms]

    def rows(self, dataset: Dataset, forces: bool, virials: bool = False) -> Tensor:
        """Return the design matrix: the frames' energies, then any force components, then any virials."""
        owners, frames = self.densities.tensor(dataset.owners), len(dataset)
        heights = [frames, 3 * len(owners) * forces, 6 * frames * (forces and virials)]
        rows = owners.new_zeros(sum(heights), sum(self.sizes), dtype=torch.float64)
        for batch in self.densities(dataset):
            functions = self.functions[batch.species]
            energies, force_rows, virial_rows = rows.split(self.sizes, 1)[batch.species].split(heights)
            found = functions(batch)
            energies.index_add_(0, owners[batch.atoms], found.values.T)
            if forces:
                sums = Derivatives(force_rows.unflatten(0, (-1, 3)), virial_rows.unflatten(0, (-1, 6)))
                ends = batch.vectors, batch.atoms.tolist(), batch.others, owners[batch.atoms].tolist()
                for jacobian, vectors, atom, others, frame in zip(
                    functions.jacobians(batch, found), *ends, strict=True
                ):
                    sums.add_around(atom, frame, jacobian, vectors[: len(jacobian)], others[: len(jacobian)])
        return rows

    def arrays(self) -> Arrays:
        arrays = self.densities.arrays()
        for species, functions in enumerate(self.functions):
            arrays |= {f"{species}/{name}": array for name, array in functions.terms._asdict().items()}
        return arrays

    @classmethod
    def restore(cls, arrays: Arrays, cutoff: float, device: str) -> Self:
        elements = arrays["elements"]
        terms = [
            Terms(*(arrays[f"{species}/{name}"] for name in Terms._fields))
            for species in range(len(elements))
        ]
        degrees = min(max(int(each.degrees.max()) for each in terms) + 1, DEGREES)
        if "onsets" in arrays:
            return cls(PaceDensities(elements, cutoff, device, arrays["onsets"], degrees), terms)
        return cls(NeighbourDensities(elements, cutoff, device, arrays["kinds"], degrees), terms)

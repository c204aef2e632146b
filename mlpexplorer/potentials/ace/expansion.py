"""The basis functions of the cluster expansion, and their energies and forces on frames."""

from collections.abc import Iterator
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.invariants import invariants
from mlpexplorer.potentials.ace.environments import DEGREES, AtomicEnvironments, NeighbourDensities, block
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.pairwise.virial import Derivatives


class Terms(NamedTuple):
    """The definition of one element's functions.

    Channel 0 is the atom's `presence`, which fills up a product of fewer than four factors.
    """

    degrees: np.ndarray  # (channels,), ascending
    mixing: np.ndarray  # (channels, width), from the raw densities
    shifts: np.ndarray  # (channels,), a multiple of the presence that centres a scalar channel
    products: np.ndarray  # (functions, 5), as for `invariants`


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

    def __call__(self, batch: AtomicEnvironments) -> tuple[Tensor, tuple[Tensor, Tensor]]:
        """Return the values (functions, atoms), and the entries of the Jacobians of the two steps."""
        raw = batch.raw().permute(2, 1, 0)
        x = torch.cat(
            [(mixing @ raw[:, own].flatten(1)).view(-1, raw.shape[2]) for own, mixing in self._mixing]
        )
        x[: len(self._shifts)] += self._shifts * batch.presence()[0]
        coupled, first = self.steps[0](x)
        values, second = self.steps[1](coupled)
        return values, (first, second)

    def pair_forces(self, batch: AtomicEnvironments, gradients: Tensor) -> Tensor:
        """Turn an energy's gradients by the channels into each pair's force (pairs, 3) on its centre."""
        pairs, atoms = batch.pairs, gradients.shape[1]
        raw = gradients.new_zeros(atoms, DEGREES**2, batch.radial.shape[1])
        for (own, mixing), part in zip(self._mixing, gradients.split(self._components), strict=True):
            raw[:, own] = part.view(len(mixing), -1, atoms).permute(2, 1, 0) @ mixing
        along, across = (
            batch.flat(batch.padded(each) @ raw.mT) for each in (batch.radial_derivatives, batch.radial)
        )
        bonding = (self._shifts * gradients[: len(self._shifts)]).sum(0)[batch.centres, None]
        radial = (along * pairs.harmonics).sum(1, keepdim=True) * pairs.directions
        angular = (pairs.harmonic_gradients * across[:, None]).sum(2)
        return radial + bonding * batch.presence()[1] + angular

    def _tangents(self, batch: AtomicEnvironments) -> Tensor:
        """Return the channels' derivatives by each pair's vector, shaped (components, pairs × 3)."""
        pairs = batch.pairs
        outwards = pairs.directions[:, :, None] * pairs.harmonics[:, None]
        outwards, angular = (
            each.flatten(0, 1).T.contiguous() for each in (outwards, pairs.harmonic_gradients)
        )
        derivatives, radial = (
            each.repeat_interleave(3, 0).T for each in (batch.radial_derivatives, batch.radial)
        )
        parts = (
            ((mixing @ derivatives)[:, None] * outwards[own]).addcmul_(
                (mixing @ radial)[:, None], angular[own]
            )
            for own, mixing in self._mixing
        )
        tangents = torch.cat([part.flatten(0, 1) for part in parts])
        tangents[: len(self._shifts)] += self._shifts * batch.presence()[1].flatten()
        return tangents

    def gradients(self, entries: tuple[Tensor, Tensor], weights: Tensor) -> Tensor:
        """Return the gradient of weights · values by the channels, shaped (components, atoms)."""
        return self.steps[0].pull_back(entries[0], self.steps[1].pull_back(entries[1], weights[:, None]))

    def jacobians(self, batch: AtomicEnvironments, entries: tuple[Tensor, Tensor]) -> Iterator[Tensor]:
        """Yield each atom's derivatives of all functions, shaped (its pairs, 3, functions)."""
        tangents = self._tangents(batch).split([3 * count for count in batch.counts], 1)
        for own, first, second in zip(tangents, *(each.T.contiguous() for each in entries), strict=True):
            coupled = self.steps[0].jacobian(first) @ own.contiguous()
            yield (self.steps[1].jacobian(second) @ coupled).T.contiguous().unflatten(0, (-1, 3))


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
            values, entries = functions(batch)
            energies.index_add_(0, owners[batch.atoms], values.T)
            if forces:
                sums = Derivatives(force_rows.unflatten(0, (-1, 3)), virial_rows.unflatten(0, (-1, 6)))
                pairs = (each.split(batch.counts) for each in batch.ends())
                for jacobian, *ends in zip(functions.jacobians(batch, entries), *pairs, strict=True):
                    sums.add(jacobian, *ends, owners)
        return rows

    def predict(self, dataset: Dataset, weights: Tensor) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return the energies (frames, columns of `weights`), and the first column's forces and virials."""
        owners, parts = self.densities.tensor(dataset.owners), weights.split(self.sizes)
        energies = weights.new_zeros(len(dataset), weights.shape[1])
        sums = Derivatives.zeros(weights, len(owners), len(dataset))
        for batch in self.densities(dataset):
            functions, own = self.functions[batch.species], parts[batch.species]
            values, entries = functions(batch)
            energies.index_add_(0, owners[batch.atoms], values.T @ own)
            sums.add(
                functions.pair_forces(batch, functions.gradients(entries, own[:, 0])), *batch.ends(), owners
            )
        return energies.cpu().numpy(), *sums.numpy()

    def arrays(self) -> Arrays:
        arrays = {"elements": self.densities.elements, "kinds": self.densities.kinds}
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
        return cls(NeighbourDensities(elements, cutoff, device, arrays["kinds"]), terms)

"""The sparse points of a local kernel, and the energies and forces of the basis functions on them."""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from scipy.linalg.lapack import dpstrf
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks, expand
from mlpexplorer.descriptors.soap import Soap
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.pairwise.virial import Derivatives

CANDIDATES = 2  # atoms to choose each point from; more give better points, at a cost that grows as their cube
ATOMS, ATOMS_WITHOUT_FORCES = 600, 3000  # in one pass over the frames, which bounds the memory
COPIES = 4  # most copies of each frame, where forces can support more points than there are atoms
_BLURRED = 4  # atoms for each blurred copy; fewer favour pair terms over angular ones
_RATTLE = 0.03  # Å: enough to make a copy's atoms new points, yet close to the data
_REDUNDANT = 1e-12  # a candidate whose variance given the earlier points is less adds only rounding


def shares(atoms: np.ndarray, points: int) -> np.ndarray:
    """Share the points among elements by the square root of their atoms, from one each to one an atom."""
    found = np.zeros_like(atoms)
    order = atoms.argsort(kind="stable")
    for rank, species in enumerate(order):
        share = (points - found.sum()) * np.sqrt(atoms[species]) / np.sqrt(atoms[order[rank:]]).sum()
        found[species] = np.clip(round(share), 1, atoms[species])
    return found


def _candidates(dataset: Dataset, element: int, count: int, random: np.random.Generator) -> np.ndarray:
    """Take atoms from each frame in turn, so that large cells do not crowd out small molecules."""
    atoms = random.permutation(np.flatnonzero(dataset.numbers == element))
    atoms = atoms[dataset.owners[atoms].argsort(kind="stable")]
    turns = expand(np.bincount(dataset.owners[atoms]))[1]
    return atoms[(turns + random.random(len(atoms))).argsort()[:count]]


def with_blurred(atoms: np.ndarray) -> np.ndarray:
    """Count the candidates that so many atoms give, blurred copies included."""
    return atoms + np.ceil(atoms / _BLURRED).astype(int)


def _blurred(densities: Tensor, random: np.random.Generator) -> Tensor:
    """Copy some of the densities, with their angular parts faded.

    Points on these let the fit follow distances apart from angles, as pair terms would.
    """
    blurred = densities[::_BLURRED].clone()
    blurred[:, 1:] *= densities.new_tensor(random.random((len(blurred), 1, 1)) ** 2)
    return blurred


def with_rattled_copies(dataset: Dataset, points: int, seed: int) -> Dataset:
    """Add displaced frames to take points from, since one function cannot follow an atom's three forces."""
    copies = min(COPIES, points // len(dataset.numbers))
    if copies < 2:
        return dataset
    joined = Dataset.concatenate([dataset] * copies)
    shifts = np.random.default_rng(seed).normal(0, _RATTLE, joined.positions.shape)
    shifts[: len(dataset.numbers)] = 0
    return replace(joined, positions=joined.positions + shifts, energies=None, flat_forces=None)


def select_points(
    soap: Soap, zeta: int, dataset: Dataset, points: int, seed: int
) -> tuple[list[Tensor], list[Tensor]]:
    """Return, for each element, the densities of its points and the Cholesky factor of their kernel matrix.

    Pivoting takes the candidate that those before it explain least, and stops where all are explained.
    """
    random = np.random.default_rng(seed)
    counts = shares(with_blurred(np.bincount(dataset.numbers)[soap.elements]), points)
    wanted: np.ndarray = np.zeros(len(dataset.numbers), bool)
    for element, count in zip(soap.elements, counts, strict=True):
        wanted[_candidates(dataset, element, CANDIDATES * count, random)] = True
    frames = np.unique(dataset.owners[wanted])
    wanted, dataset = wanted[np.isin(dataset.owners, frames)], dataset[frames]

    found: list[list[Tensor]] = [[] for _ in counts]
    for run in chunks(dataset.sizes, ATOMS_WITHOUT_FORCES):
        part, first = dataset[run], dataset.starts[run.start]
        for batch in soap.environments(part, np.flatnonzero(wanted[first : first + len(part.numbers)])):
            found[batch.species].append(batch.densities)

    chosen, factors = [], []
    for species, count in enumerate(counts):
        densities = torch.cat(found[species])
        densities = torch.cat([densities, _blurred(densities, random)])
        spectra = soap.spectra(densities)[0]
        # Rounding would otherwise choose the first pivot. Torch has no pivoted Cholesky factorisation.
        matrix = (spectra @ spectra.T).pow_(zeta).fill_diagonal_(1).cpu().numpy()
        factor, order, rank, _ = dpstrf(matrix.T, tol=_REDUNDANT, lower=True, overwrite_a=True)
        count = min(count, rank)
        chosen.append(densities[soap.tensor(order[:count] - 1)])
        factors.append(soap.tensor(np.tril(factor[:count, :count])))
    return chosen, factors


class DesignRows(NamedTuple):
    """Rows of the design matrix, which has a column for each basis function."""

    energies: Tensor  # (frames, functions)
    forces: Tensor  # (3 × atoms, functions), or no rows


class GapBasis:
    """The functions (spectrum · point)^zeta of each element, whitened so that the prior is N(0, 1).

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

    def rows(self, dataset: Dataset, forces: bool) -> DesignRows:
        owners, frames = self.soap.tensor(dataset.owners), len(dataset)
        blocks = [each.new_zeros(frames + 3 * len(owners) * forces, len(each)) for each in self.points]
        for batch in self.soap.environments(dataset):
            block = blocks[batch.species]
            products = batch.spectra @ self.points[batch.species].T
            powers = products ** (self.zeta - 1)
            block.index_add_(0, owners[batch.atoms], powers * products - self.anchors[batch.species])
            if forces:
                derivatives = powers.mul_(self.zeta)
                sums = Derivatives(block[frames:].view(len(owners), 3, -1), virials=block[:0])
                for run, gradients in batch.jacobians(self._hessians[batch.species], products):
                    sums.add(gradients.mul_(derivatives[batch.centres[run], None]), *batch.ends(run), owners)
        for block, factor in zip(blocks, self.factors, strict=True):
            torch.linalg.solve_triangular(factor, block.T, upper=False, out=block.T)
        rows = torch.cat(blocks, 1)
        return DesignRows(rows[:frames], rows[frames:])

    def arrays(self, weights: Tensor, offsets: np.ndarray) -> Arrays:
        """Return the model with these weights as multiples of the plain kernels. Anchors join the offsets."""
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

"""The smooth overlap of atomic positions (SOAP): normalised power spectra and their derivatives."""

import math
from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import torch
from numpy.polynomial import chebyshev
from scipy.special import ive
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks, expand
from mlpexplorer.descriptors.harmonics import Harmonics
from mlpexplorer.descriptors.neighbours import Neighbours, neighbour_list

PAIRS = 4000  # in one batch of environments, which bounds the memory
_PAIRS_PER_ATOM = 4  # an atom's own arrays are as large as those of this many pairs
_RUN_NUMBERS, _SHORTEST_RUN = 2**20, 64  # a run of Jacobians stays in the cache, unless it has too few pairs
_SPARE_TERMS = 16  # of the Chebyshev series, beyond two for each atom_sigma; more are slower and more exact
# The repulsion that spreads the element vectors. More steps spread them more evenly.
_REPULSION_STEPS, _REPULSION_RATE, _REPULSION_SHARPNESS = 200, 0.1, 8


def weight(r: np.ndarray, cutoff: float) -> np.ndarray:
    """Return a neighbour's weight in the density. It falls all the way out, since near atoms matter most."""
    return (1 - r / cutoff) ** 3


def _overlaps(left: np.ndarray, right: np.ndarray, atom_sigma: float, l_max: int) -> np.ndarray:
    """Return the radial overlaps (l, left, right) of Gaussians at these distances from the centre.

    Two Gaussians overlap by the sum over l and m of this, times their two Y_lm.
    """
    argument = np.maximum(np.outer(left, right) / (2 * atom_sigma**2), 1e-20)
    bessel = np.sqrt(np.pi / 2 / argument) * ive(np.arange(l_max + 1)[:, None, None] + 0.5, argument)
    return 4 * np.pi * bessel * np.exp(-(np.subtract.outer(left, right) ** 2) / (4 * atom_sigma**2))


def radial_series(cutoff: float, atom_sigma: float, n_max: int, l_max: int) -> np.ndarray:
    """Fit Chebyshev series (terms, l, n) in the distance to the coefficients of a weighted Gaussian.

    For each l, the basis is the n_max orthonormal functions that hold most of a Gaussian anywhere inside
    the cutoff. They are eigenvectors of the overlaps, so no radial integral is left to do numerically.
    """
    terms = max(_SPARE_TERMS + math.ceil(2 * cutoff / atom_sigma), 2 * n_max)
    nodes = chebyshev.chebpts1(terms)
    radii, grid = (nodes + 1) * cutoff / 2, np.arange(terms) * cutoff / terms
    importance = np.sqrt(weight(grid, cutoff))
    values, vectors = np.linalg.eigh(
        _overlaps(grid, grid, atom_sigma, l_max) * np.outer(importance, importance)
    )
    values, vectors = values[:, None, -n_max:], vectors[:, :, -n_max:]
    basis = importance[:, None] * vectors / np.sqrt(np.maximum(values, 1e-12 * values.max()))
    samples = weight(radii, cutoff)[:, None] * (_overlaps(radii, grid, atom_sigma, l_max) @ basis)
    series = chebyshev.chebfit(nodes, samples.swapaxes(0, 1).reshape(terms, -1), terms - 1)
    return series.reshape(terms, l_max + 1, n_max)


class SoapRadialBasis:
    """Evaluates a `radial_series`. Distances (pairs,) give (pairs, l, n)."""

    def __init__(self, series: np.ndarray, cutoff: float, device: str = "cpu") -> None:
        self.cutoff = cutoff
        self._values = torch.tensor(series, device=device)
        self._derivatives = torch.tensor(chebyshev.chebder(series, scl=2 / cutoff), device=device)

    def _sum(self, series: Tensor, distances: Tensor) -> Tensor:
        angles = (2 * distances / self.cutoff - 1).clamp(-1, 1).acos()
        return torch.tensordot(
            (angles[:, None] * torch.arange(len(series), device=series.device)).cos(), series, 1
        )

    def __call__(self, distances: Tensor) -> Tensor:
        return self._sum(self._values, distances)

    def derivatives(self, distances: Tensor) -> Tensor:
        return self._sum(self._derivatives, distances)


def element_channels(elements: int, most: int, similarity: float) -> np.ndarray:
    """Return the unit vectors (elements, channels) by which the atoms of each element enter the densities.

    The product of two elements' vectors is `similarity`. The spectrum grows with the square of the
    channels, so beyond `most` that holds on average, and the vectors are spread by mutual repulsion.
    """
    if elements <= most:
        return np.linalg.cholesky(similarity + (1 - similarity) * np.eye(elements))
    own = np.random.default_rng(0).normal(size=(elements, most - 1))
    for _ in range(_REPULSION_STEPS):
        own /= np.linalg.norm(own, axis=1, keepdims=True)
        nearness = np.exp(_REPULSION_SHARPNESS * (own @ own.T - 3 * np.eye(elements)))
        own -= _REPULSION_RATE * nearness @ own / nearness.sum(1, keepdims=True)
    own /= np.linalg.norm(own, axis=1, keepdims=True)
    return np.column_stack([np.full(elements, math.sqrt(similarity)), math.sqrt(1 - similarity) * own])


class Soap:
    """A density is (harmonics, channels × n). Its spectrum is the upper triangle of a matrix for each l."""

    def __init__(
        self,
        elements: np.ndarray,
        channels: np.ndarray,
        series: np.ndarray,
        cutoff: float,
        device: str = "cpu",
    ) -> None:
        self.elements, self.series, self.cutoff = elements, series, cutoff
        self.tensor = partial(torch.tensor, device=device)
        self.channels = self.tensor(channels)
        _, degrees, self.n_max = series.shape
        self.radial, self.harmonics = SoapRadialBasis(series, cutoff, device), Harmonics(degrees - 1, device)
        self.blocks = [slice(degree**2, (degree + 1) ** 2) for degree in range(degrees)]
        self.width = channels.shape[1] * self.n_max

        degree, row, column = np.indices((degrees, self.width, self.width))
        kept = row <= column
        places = np.cumsum(kept).reshape(kept.shape) - 1
        scales = np.where(row == column, 1, math.sqrt(2)) / np.sqrt(2 * degree + 1)
        self._kept, self._scales = self.tensor(np.flatnonzero(kept)), self.tensor(scales[kept])
        self._places = self.tensor(np.where(kept, places, places.swapaxes(1, 2)))
        self._hessian_scales = self.tensor(scales * np.where(row == column, 2, 1))

    def free_atom(self, species: int) -> Tensor:
        """Return the density of an atom without neighbours, which is the centre's share of any density."""
        density = self.channels.new_zeros(len(self.harmonics.degrees), self.width)
        spherical = self.radial(density.new_zeros(1))[0, 0] / math.sqrt(4 * math.pi)
        density[0] = torch.outer(self.channels[species], spherical).flatten()
        return density

    def spectra(self, densities: Tensor) -> tuple[Tensor, Tensor]:
        """Return unit vectors (atoms, features), and their lengths (atoms, 1) before normalising."""
        products = torch.stack([densities[:, block].mT @ densities[:, block] for block in self.blocks], 1)
        spectra = products.flatten(1).index_select(1, self._kept).mul_(self._scales)
        norms = spectra.norm(dim=1, keepdim=True)
        return spectra.div_(norms), norms

    def hessians(self, weights: Tensor) -> Tensor:
        """Return the Hessians (rows, l, width, width) of weights · spectrum by the density."""
        square = weights.index_select(1, self._places.flatten()).view(-1, *self._hessian_scales.shape)
        return square.mul_(self._hessian_scales)

    def by_channel(self, points: Tensor) -> Tensor:
        """Arrange the points' Hessians as (channels, l, n, width, points), for `jacobians`."""
        return self.hessians(points).unflatten(2, (-1, self.n_max)).permute(2, 1, 3, 4, 0).contiguous()

    def environments(self, dataset: Dataset, atoms: np.ndarray | None = None) -> Iterator["SoapEnvironments"]:
        """Yield the environments of all the atoms, or of those given, in batches of one element."""
        pairs = neighbour_list(dataset, self.cutoff)
        species = np.searchsorted(self.elements, dataset.numbers)
        counts = np.bincount(pairs.centres, minlength=len(species))
        starts = np.cumsum(counts) - counts
        atoms = np.arange(len(species)) if atoms is None else atoms
        for kind in np.unique(species[atoms]).tolist():
            alike = atoms[species[atoms] == kind]
            for run in chunks(counts[alike] + _PAIRS_PER_ATOM, PAIRS):
                centres, ranks = expand(counts[alike[run]])
                rows = starts[alike[run]][centres] + ranks
                around = Neighbours(centres, pairs.others[rows], pairs.vectors[rows])
                around = around[species[around.others].argsort(kind="stable")]
                yield SoapEnvironments(self, kind, alike[run], around, species[around.others])


class SoapEnvironments:
    """The neighbours of some atoms of one element, with the pairs sorted by the neighbour's element.

    `centres` index these atoms, while `atoms` and `others` index all the atoms of the data set.
    """

    def __init__(
        self, soap: Soap, species: int, atoms: np.ndarray, pairs: Neighbours, around: np.ndarray
    ) -> None:
        self.soap, self.species = soap, species
        self.atoms, self.centres, self.others = map(soap.tensor, (atoms, pairs.centres, pairs.others))
        self._vectors, self._distances = soap.tensor(pairs.vectors), soap.tensor(pairs.distances)
        self._directions = self._vectors / self._distances[:, None]
        self._radial, self._harmonics = soap.radial(self._distances), soap.harmonics(self._directions)
        present, groups, self._counts = np.unique(around, return_inverse=True, return_counts=True)
        self._channels = soap.channels[soap.tensor(present)]
        self._slots = self.centres * len(present) + soap.tensor(groups)

        terms = self._radial.index_select(1, soap.harmonics.degrees).mul_(self._harmonics[:, :, None])
        sums = terms.new_zeros(len(atoms) * len(present), *terms.shape[1:]).index_add_(0, self._slots, terms)
        sums = sums.view(len(atoms), len(present), *terms.shape[1:])
        neighbours = torch.einsum("azhn,zc->ahcn", sums, self._channels).flatten(2)
        self.densities = neighbours + soap.free_atom(species)
        self.spectra, self._norms = soap.spectra(self.densities)

    @cached_property
    def _derivatives(self) -> tuple[Tensor, Tensor]:
        """The radial functions' derivatives by distance, and the harmonics' gradients by vector."""
        harmonic_gradients = self.soap.harmonics.gradients(
            self._directions, self._harmonics, self._distances[:, None]
        )
        return self.soap.radial.derivatives(self._distances), harmonic_gradients

    def _pull_back(self, weights: Tensor) -> Tensor:
        """Return the gradient of weights · spectrum by each pair's vector, with the norm held fixed."""
        soap, (radial_derivatives, harmonic_gradients) = self.soap, self._derivatives
        hessians = soap.hessians(weights / self._norms).unbind(1)
        by_density = torch.cat(
            [self.densities[:, b] @ h for b, h in zip(soap.blocks, hessians, strict=True)], 1
        )
        by_sum = torch.einsum("ahcn,zc->azhn", by_density.unflatten(2, (-1, soap.n_max)), self._channels)
        by_term, degrees = by_sum.flatten(0, 1).index_select(0, self._slots), soap.harmonics.degrees
        along = ((by_term * radial_derivatives.index_select(1, degrees)).sum(2) * self._harmonics).sum(
            1, keepdim=True
        )
        across = (by_term * self._radial.index_select(1, degrees)).sum(2)
        return along * self._directions + (harmonic_gradients * across[:, None]).sum(2)

    def gradients(self, weights: Tensor) -> Tensor:
        """Return the gradient (pairs, 3) of weights · spectra by each pair's vector."""
        return self._pull_back(weights - (weights * self.spectra).sum(1, keepdim=True) * self.spectra)

    def jacobians(self, hessians: Tensor, products: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """Yield runs of pairs, each with the gradients (pairs, 3, points) of products = spectra @ points.T.

        `hessians` are the points', from `Soap.by_channel`. A neighbour changes the density along
        its element's vector alone, so the whole spectrum's Jacobian is never formed.
        """
        radial_derivatives, harmonic_gradients = self._derivatives
        angular = torch.cat([self._harmonics[:, None], harmonic_gradients], 1)
        densities = (self.densities / self._norms[:, :, None]).index_select(0, self.centres)
        seen = torch.stack([angular[:, :, block] @ densities[:, block] for block in self.soap.blocks], 2)
        stretch = self._pull_back(self.spectra)[:, :, None]
        per_pair = 3 * max(products.shape[1], hessians[0, ..., 0].numel())
        size, stop = max(_RUN_NUMBERS // per_pair, _SHORTEST_RUN), 0
        for channels, count in zip(self._channels, self._counts.tolist(), strict=True):
            rows = torch.tensordot(channels, hessians, 1).flatten(0, 2)
            first, stop = stop, stop + count
            for start in range(first, stop, size):
                run = slice(start, min(start + size, stop))
                outwards = self._directions[run, :, None, None] * radial_derivatives[run, None]
                halves = outwards[..., None] * seen[run, :1, :, None]
                halves.addcmul_(self._radial[run, None, :, :, None], seen[run, 1:, :, None])
                gradients = halves.flatten(2) @ rows
                yield run, gradients.addcmul_(stretch[run], products[self.centres[run], None], value=-1)

    def ends(self, run: slice = slice(None)) -> tuple[Tensor, Tensor, Tensor]:
        """Return the vectors of a run of pairs, and their centres and far atoms among all the atoms."""
        return self._vectors[run], self.atoms[self.centres[run]], self.others[run]

"""The raw densities around atoms: for each degree, radial waves times the neighbours' element vectors."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks, expand
from mlpexplorer.descriptors.harmonics import Harmonics
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.descriptors.pair_basis import PairBasis
from mlpexplorer.descriptors.soap import element_channels

WAVES, DEGREES = 16, 7  # radial functions and angular degrees; more resolve finer detail, and cost time
CHANNELS = 8  # more elements than this share them, since the prior grows with their square
PAIRS = 400  # in a batch, whose derivatives should stay in the processor's cache
_PAIRS_PER_ATOM = 2  # an atom's own arrays are as large as those of this many pairs
_SIMILARITY = 0.3  # of unlike elements before any learning; more lets rare ones borrow from common ones
_CONTACT = 0.15  # the sum of envelopes from which an atom counts as fully bonded; less is a steeper switch


class AtomicEnvironments(NamedTuple):
    """The neighbours of some atoms of one element.

    `centres` index these atoms, while `atoms` and `others` index all the atoms of the data set.
    """

    species: int
    atoms: Tensor
    counts: list[int]  # of each atom's pairs
    centres: Tensor  # (pairs,)
    ranks: Tensor  # among the pairs of its centre
    others: Tensor
    vectors: Tensor  # (pairs, 3), from the centre to the other
    pairs: PairBasis
    radial: Tensor  # (pairs, width)
    radial_derivatives: Tensor  # by distance

    def padded(self, values: Tensor) -> Tensor:
        """Arrange values (pairs, n) by atom as (atoms, most pairs, n), padded with zeros."""
        padded = values.new_zeros(len(self.atoms), max(self.counts), values.shape[1])
        return padded.index_put_((self.centres, self.ranks), values)

    def flat(self, padded: Tensor) -> Tensor:
        """Undo `padded`."""
        return padded[self.centres, self.ranks]

    def ends(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return each pair's vector, and the atoms of the data set at which it starts and ends."""
        return self.vectors, self.atoms[self.centres], self.others

    def raw(self) -> Tensor:
        """Sum the pairs into densities, shaped (atoms, harmonics, width)."""
        return self.padded(self.pairs.harmonics).mT @ self.padded(self.radial)

    def presence(self) -> tuple[Tensor, Tensor]:
        """Return 0 for a free atom and 1 for a bonded one, with the gradient by each pair's vector."""
        lack = (1 - self.padded(self.pairs.envelope).sum(1) / _CONTACT).clamp(min=0)
        derivatives = 3 / _CONTACT * lack[self.centres] ** 2 * self.pairs.envelope_derivatives
        return 1 - lack[:, 0] ** 3, derivatives * self.pairs.directions


def block(degree: int) -> slice:
    """Return the columns of one degree among the harmonics."""
    return slice(degree**2, (degree + 1) ** 2)


class NeighbourDensities:
    """The radial and angular basis in which the neighbours of an atom are expanded."""

    def __init__(
        self, elements: np.ndarray, cutoff: float, device: str, kinds: np.ndarray | None = None
    ) -> None:
        self.elements, self.cutoff, self.device = elements, cutoff, device
        self.tensor = partial(torch.tensor, device=device)
        self.kinds = element_channels(len(elements), CHANNELS, _SIMILARITY) if kinds is None else kinds
        self.width, self._harmonics = self.kinds.shape[1] * WAVES, Harmonics(DEGREES - 1, device)

    def __call__(self, dataset: Dataset) -> Iterator[AtomicEnvironments]:
        """Yield the environments of every atom of a known element, in batches."""
        pairs = neighbour_list(dataset, self.cutoff)
        counts = np.bincount(pairs.centres, minlength=len(dataset.numbers))
        starts = np.cumsum(counts) - counts
        for species, element in enumerate(self.elements):
            alike = np.flatnonzero(dataset.numbers == element)
            for run in chunks(counts[alike] + _PAIRS_PER_ATOM, PAIRS):
                atoms = alike[run]
                centres, ranks = expand(counts[atoms])
                own = pairs[starts[atoms][centres] + ranks]
                basis = PairBasis(vectors := self.tensor(own.vectors), self.cutoff, WAVES, self._harmonics)
                kinds = self.tensor(self.kinds[np.searchsorted(self.elements, dataset.numbers[own.others])])
                derivatives = (
                    basis.envelope * basis.wave_derivatives + basis.envelope_derivatives * basis.waves
                )
                radial, derivatives = (
                    (kinds[:, :, None] * each[:, None]).flatten(1)
                    for each in (basis.envelope * basis.waves, derivatives)
                )
                indices = self.tensor(centres), self.tensor(ranks), self.tensor(own.others), vectors
                yield AtomicEnvironments(
                    species, self.tensor(atoms), counts[atoms].tolist(), *indices, basis, radial, derivatives
                )

"""The raw densities around atoms: for each degree, radial waves times the neighbours' element vectors."""

import math
from collections import Counter
from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import among, tiles
from mlpexplorer.descriptors.harmonics import Harmonics
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.descriptors.pair_basis import PairBasis
from mlpexplorer.descriptors.soap import element_channels
from mlpexplorer.potentials.model_file import Arrays

WAVES, DEGREES = 16, 7  # radial functions and angular degrees; more resolve finer detail, and cost time
CHANNELS = 8  # more elements than this share them, since the prior grows with their square
PAIRS = 560  # at most in a batch, whose derivatives should stay in the processor's cache
_PAIRS_PER_ATOM = 2  # an atom's own arrays are as large as those of this many pairs
_SLOTS = 4  # a table's width is a multiple of this, so that few shapes occur
_SIMILARITY = 0.3  # of unlike elements before any learning; more lets rare ones borrow from common ones
_CONTACT = 0.15  # the sum of envelopes from which an atom counts as fully bonded; less is a steeper switch


class PairTable(NamedTuple):
    """Some atoms, sorted by element, with their pairs. The fields are as in `AtomicEnvironments`."""

    runs: tuple[tuple[int, int], ...]  # each element's index, and its number of atoms
    species: Tensor  # (atoms, 1)
    atoms: Tensor
    counts: Tensor
    centres: Tensor
    others: Tensor
    other_species: Tensor
    vectors: Tensor


class AtomicEnvironments(NamedTuple):
    """The neighbours of some atoms of one element.

    `atoms`, `centres` and `others` index all the atoms of the data set. The pairs form a table, in which each
    atom has a row of as many slots as the most crowded one. Spare slots lie beyond the cutoff.
    """

    species: int
    atoms: Tensor
    counts: Tensor  # of each atom's pairs
    centres: Tensor  # (atoms, slots)
    others: Tensor
    other_species: Tensor
    vectors: Tensor  # (atoms, slots, 3), from the centre to the other
    directions: Tensor
    harmonics: Tensor  # (atoms, slots, harmonics)
    harmonic_gradients: Tensor  # (atoms, slots, 3, harmonics)
    radial: Tensor  # (atoms, slots, width)
    radial_derivatives: Tensor  # by distance
    presence: Tensor  # (atoms,), 0 for a free atom and 1 for a bonded one
    presence_derivatives: Tensor  # (atoms, slots, 1), by distance

    def raw(self) -> Tensor:
        """Sum the pairs into densities, shaped (atoms, harmonics, width)."""
        return self.harmonics.mT @ self.radial


def block(degree: int) -> slice:
    """Return the columns of one degree among the harmonics."""
    return slice(degree**2, (degree + 1) ** 2)


class NeighbourDensities:
    """The radial and angular basis in which the neighbours of an atom are expanded.

    Attributes:
        blocks: The number of equal parts of the width, which no channel may mix.
        shared: Whether products of two factors or more must have the same channels.
    """

    blocks, shared = 1, False

    def __init__(
        self,
        elements: np.ndarray,
        cutoff: float,
        device: str,
        kinds: np.ndarray | None = None,
        degrees: int = DEGREES,
    ) -> None:
        self.elements, self.cutoff, self.device, self.degrees = elements, cutoff, device, degrees
        self.tensor = partial(torch.tensor, device=device)
        self.kinds = element_channels(len(elements), CHANNELS, _SIMILARITY) if kinds is None else kinds
        self.width, self._harmonics = self.kinds.shape[1] * WAVES, Harmonics(degrees - 1, device)

    def arrays(self) -> Arrays:
        return {"elements": self.elements, "kinds": self.kinds}

    def __call__(self, dataset: Dataset) -> Iterator[AtomicEnvironments]:
        """Yield the environments of every atom of a known element, in batches."""
        for table in self.tables(dataset, PAIRS):
            yield from self.environments(table)

    def tables(self, dataset: Dataset, size: int) -> Iterator[PairTable]:
        """Yield those atoms in tables of `size` pairs or fewer, whose shapes recur as the atoms move."""
        pairs = neighbour_list(dataset, self.cutoff)
        counts = np.bincount(pairs.centres, minlength=len(dataset.numbers))
        starts, species = np.cumsum(counts) - counts, np.searchsorted(self.elements, dataset.numbers)
        # Atoms with similar counts waste few slots.
        order = np.lexsort((counts, dataset.numbers))
        order = order[among(dataset.numbers[order], self.elements)]
        vectors = np.concatenate([pairs.vectors, [[0, 0, 2 * self.cutoff]]])
        others, most = np.append(pairs.others, -1), size / (counts.max(initial=0) + _PAIRS_PER_ATOM)
        for run in tiles(len(order), int(2 ** np.floor(np.log2(most)))):
            atoms = order[run]
            own, centres = counts[atoms], atoms[:, None]
            ranks = np.arange(_SLOTS * math.ceil(max(own.max(), 1) / _SLOTS))
            slots = np.where(ranks < own[:, None], starts[centres] + ranks, -1)
            ends = np.where(slots < 0, centres, others[slots])
            columns = centres.repeat(len(ranks), 1), ends, species[ends], vectors[slots]
            runs = tuple(Counter(species[atoms].tolist()).items())
            yield PairTable(runs, *map(self.tensor, (species[centres], atoms, own, *columns)))

    def environments(self, table: PairTable) -> Iterator[AtomicEnvironments]:
        """Expand a table's pairs, and yield each element's part."""
        kinds, sizes = zip(*table.runs, strict=True)
        columns = *table[2:], *self._features(table.species, table.other_species, table.vectors)
        return map(AtomicEnvironments, kinds, *(each.split(sizes) for each in columns))

    def _features(self, species: Tensor, other_species: Tensor, vectors: Tensor) -> list[Tensor]:
        """Return the last fields of `AtomicEnvironments`, from `directions` on."""
        pairs = PairBasis(vectors.flatten(0, 1), self.cutoff, WAVES, self._harmonics)
        columns = pairs.directions, pairs.harmonics, pairs.harmonic_gradients
        radial = pairs.waves, pairs.wave_derivatives, pairs.envelope, pairs.envelope_derivatives
        *angular, waves, slopes, envelope, fading = (
            each.unflatten(0, vectors.shape[:2]) for each in (*columns, *radial)
        )
        envelope, fading = self._envelope(species, other_species, vectors, envelope, fading)
        kinds = self.tensor(self.kinds)[other_species][..., None]
        values, derivatives = (
            (kinds * each[:, :, None]).flatten(2)
            for each in (envelope * waves, envelope * slopes + fading * waves)
        )
        return [*angular, values, derivatives, *self._presence(envelope, fading)]

    def _envelope(
        self, species: Tensor, other_species: Tensor, vectors: Tensor, envelope: Tensor, derivatives: Tensor
    ) -> tuple[Tensor, Tensor]:
        """Return the factor on all of a pair's waves, and its derivative."""
        return envelope, derivatives

    def _presence(self, envelope: Tensor, derivatives: Tensor) -> tuple[Tensor, Tensor]:
        lack = (1 - envelope.sum(1, keepdim=True) / _CONTACT).clamp(min=0)
        return 1 - lack.flatten() ** 3, 3 / _CONTACT * lack**2 * derivatives

    def repulsion(self, batch: AtomicEnvironments) -> tuple[Tensor, Tensor] | None:
        """Return a fixed core's energy (atoms,) and gradients (atoms, slots, 3), if the basis has one."""
        return None

"""The raw densities around atoms: for each degree, radial waves times the neighbours' element vectors."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.descriptors.harmonics import Harmonics
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.descriptors.pair_basis import PairBasis
from mlpexplorer.descriptors.soap import element_channels
from mlpexplorer.potentials.model_file import Arrays

WAVES, DEGREES = 16, 7  # radial functions and angular degrees; more resolve finer detail, and cost time
CHANNELS = 8  # more elements than this share them, since the prior grows with their square
PAIRS = 400  # in a batch, whose derivatives should stay in the processor's cache
_PAIRS_PER_ATOM = 2  # an atom's own arrays are as large as those of this many pairs
_SIMILARITY = 0.3  # of unlike elements before any learning; more lets rare ones borrow from common ones
_CONTACT = 0.15  # the sum of envelopes from which an atom counts as fully bonded; less is a steeper switch


class AtomicEnvironments(NamedTuple):
    """The neighbours of some atoms of one element.

    `atoms`, `centres` and `others` index all the atoms of the data set. The pairs form a table, in which each
    atom has a row of as many slots as the most crowded one. Spare slots lie beyond the cutoff.
    """

    species: int
    atoms: Tensor
    counts: list[int]  # of each atom's pairs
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

    def ends(self) -> tuple[Tensor, Tensor, Tensor]:
        """Return each slot's vector, and the atoms at which it starts and ends."""
        return self.vectors, self.centres, self.others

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

    def __call__(self, dataset: Dataset, size: int = PAIRS) -> Iterator[AtomicEnvironments]:
        """Yield the environments of every atom of a known element, in batches of about `size` pairs."""
        pairs = neighbour_list(dataset, self.cutoff)
        counts = np.bincount(pairs.centres, minlength=len(dataset.numbers))
        # Atoms with similar counts waste few slots.
        order = np.lexsort((counts, dataset.numbers))
        order = order[np.isin(dataset.numbers[order], self.elements)]
        starts, species = np.cumsum(counts) - counts, np.searchsorted(self.elements, dataset.numbers)
        vectors, others = np.vstack([pairs.vectors, [0, 0, 2 * self.cutoff]]), np.append(pairs.others, -1)
        for run in chunks(counts[order] + _PAIRS_PER_ATOM, size):
            atoms = order[run]
            ranks = np.arange(max(counts[atoms].max(), 1))
            slots = np.where(ranks < counts[atoms, None], starts[atoms, None] + ranks, -1)
            centres = np.repeat(atoms[:, None], len(ranks), 1)
            ends = np.where(slots < 0, centres, others[slots])
            columns = [self.tensor(each) for each in (centres, ends, species[ends], vectors[slots])]
            columns += self._features(self.tensor(species[atoms, None]), *columns[2:])
            present, sizes = np.unique(species[atoms], return_counts=True)
            parts = (
                each.split(sizes.tolist())
                for each in (self.tensor(atoms), self.tensor(counts[atoms]), *columns)
            )
            for kind, own, own_counts, *rest in zip(present.tolist(), *parts, strict=True):
                yield AtomicEnvironments(kind, own, own_counts.tolist(), *rest)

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

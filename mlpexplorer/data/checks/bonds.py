"""Evidence from bonds: their lengths fix the length unit, and their stiffness the size of the labels."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from ase.data import covalent_radii

from mlpexplorer.data.dataset import Dataset

# Stiffness times length cubed is 15 to 200 eV·Å for bonds from H2 and N2 to sodium and gold.
_STIFFNESS = 55.0
_NOT_BONDING = [0, 2, 10, 18, 36, 54, 86, *range(97, 119)]  # dummies, noble gases, and no tabulated radius
_FRAMES = 200
_CENTRES = 64  # atoms of a frame whose neighbours are looked at
_PAIRS = 1_500_000


def shortest_images(vectors: np.ndarray, cell: np.ndarray, pbc: np.ndarray) -> np.ndarray:
    """Right for vectors shorter than half the cell's height, which are the ones that matter here."""
    if not pbc.any():
        return vectors
    lattice = cell * pbc[:, None]
    return vectors - np.round(vectors @ np.linalg.pinv(lattice)) @ lattice


@dataclass(frozen=True)
class Contacts:
    """Each sampled atom and its nearest neighbour relative to their covalent radii, in the file's units."""

    frames: Dataset
    first: np.ndarray  # rows of frames.positions
    second: np.ndarray
    vectors: np.ndarray  # from first to second

    @classmethod
    def of(cls, dataset: Dataset) -> "Contacts":
        several = np.flatnonzero(dataset.sizes > 1)
        count = min(len(several), _FRAMES, max(8, _PAIRS // (_CENTRES * dataset.sizes.max())))
        frames = dataset[several[np.linspace(0, len(several) - 1, count).astype(int)]]
        first, second, vectors = [np.empty(0, int)], [np.empty(0, int)], [np.empty((0, 3))]
        for start, size, cell, pbc in zip(frames.starts, frames.sizes, frames.cells, frames.pbc, strict=True):
            rows = start + np.flatnonzero(~np.isin(frames.numbers[start : start + size], _NOT_BONDING))
            if len(rows) < 2:
                continue
            centres = rows[:: -(-len(rows) // _CENTRES)]
            apart = shortest_images(frames.positions[rows] - frames.positions[centres, None], cell, pbc)
            radii = covalent_radii[frames.numbers[rows]] + covalent_radii[frames.numbers[centres, None]]
            reach = np.where(rows == centres[:, None], np.inf, np.linalg.norm(apart, axis=2) / radii)
            nearest = reach.argmin(1)
            first.append(centres)
            second.append(rows[nearest])
            vectors.append(apart[np.arange(len(centres)), nearest])
        return cls(frames, np.concatenate(first), np.concatenate(second), np.concatenate(vectors))

    @cached_property
    def lengths(self) -> np.ndarray:
        return np.linalg.norm(self.vectors, axis=1)

    @cached_property
    def elements(self) -> np.ndarray:
        """(2, contacts)"""
        return self.frames.numbers[np.stack([self.first, self.second])]

    @cached_property
    def reach(self) -> np.ndarray:
        """Length over the sum of covalent radii: about 1 for a bond in Å."""
        return self.lengths / covalent_radii[self.elements].sum(0)

    @cached_property
    def _telling(self) -> np.ndarray:
        """H stands in for the particles of toy models, and a dimer may be at any distance."""
        return (self.elements > 1).any(0) & (self.frames.sizes[self.frames.owners[self.first]] > 2)

    def length_unit(self) -> str | None:
        """The unit in which the contacts are bonds, if they clearly are in one."""
        if not self._telling.any():
            return None
        low, middle = np.quantile(self.reach[self._telling], [0.1, 0.5])
        if 0.06 < middle < 0.14:
            return "nm"
        if 0.7 < middle < 1.25:
            return "Angstrom"
        return "Bohr" if low > 1.3 and 1.45 < middle < 2.3 else None

    def stiffness(self, length: float) -> float | None:
        """The bonds' stiffness as a multiple of a typical one in eV/Å²; negative if they push when stretched.

        `length` is the file's length unit in Å. None unless the forces clearly follow the bond lengths.
        """
        forces, (bonded, strain, mean) = self.frames.flat_forces, self._strains(length)
        if forces is None or len(strain) < 12:
            return None
        # The force on the first atom alone: its partner may have stiffer bonds elsewhere.
        pull = np.einsum("ij,ij->i", forces[self.first], self.vectors)[bonded] / self.lengths[bonded]
        pull = (pull - _group_means(pull, self._groups[bonded])) * mean**3 / _STIFFNESS
        freedom = len(strain) - len(np.unique(self._groups[bonded]))
        # In relaxed structures most bonds are at rest, whatever their length.
        if freedom < 10 or np.median(np.abs(strain)) < 0.007 or not pull.any():
            return None
        correlation = np.corrcoef(strain, pull)[0, 1]
        # Atoms share bonds, so the samples are not independent, and the margin is wide.
        significant = abs(correlation) > 0.5 and correlation**2 * freedom > 40 * (1 - correlation**2)
        return float(strain @ pull / (strain @ strain)) if significant else None

    def typical_force(self, length: float) -> float:
        """The median force on atoms that nothing presses against. No bond pulls with much over 10 eV/Å."""
        relaxed = self.first[self._telling & (self.reach * length > 0.9)]
        if self.frames.flat_forces is None or len(relaxed) < 3:
            return 0.0
        return float(np.median(np.linalg.norm(self.frames.flat_forces[relaxed], axis=1)))

    def energy_spread(self, length: float) -> float | None:
        """The spread of a molecule's energy over that of its bonds' strain in eV: 1 to 4 if thermal."""
        frames, (_, strain, mean) = self.frames, self._strains(length)
        if frames.energies is None or len(frames) < 20 or frames.systems.any() or frames.pbc.any():
            return None
        if frames.sizes[0] < 3 or frames.numbers.max() > 9 or len(strain) < len(frames.numbers):
            return None
        stored = np.bincount(frames.owners[self.first], _STIFFNESS / mean**3 * strain**2 / 2)
        # Between relaxed conformers the bonds hardly change, and say nothing.
        return float(frames.energies.std() / stored.std()) if stored.std() > 0.03 else None

    @cached_property
    def _groups(self) -> np.ndarray:
        """Contacts with one equilibrium length: H on a given element, or else the same atom of a system."""
        frames = self.frames
        owners = frames.owners[self.first]
        site = frames.systems[owners] * frames.sizes.max(initial=0) + self.first - frames.starts[owners]
        return np.unique(
            128 * np.where(self.elements[0] == 1, -1, site) + self.elements[1], return_inverse=True
        )[1]

    def _strains(self, length: float) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mask of contacts that are bonds, and each bond's stretch and mean length in Å."""
        shortest = np.where(self.elements.min(0) < 10, 0.65, 0.85)  # only light atoms form much shorter bonds
        bonded = (self.reach * length > shortest) & (self.reach * length < 1.3)
        lengths = self.lengths[bonded] * length
        mean = _group_means(lengths, self._groups[bonded])
        return bonded, lengths - mean, mean


def _group_means(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    return np.bincount(groups, values)[groups] / np.bincount(groups)[groups]

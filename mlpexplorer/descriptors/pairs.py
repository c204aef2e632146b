"""Distances over a fixed list of atom pairs, as smooth functions of chosen coordinates."""

from typing import NamedTuple, Self

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from scipy import sparse

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import neighbour_list


class PairList(NamedTuple):
    first: np.ndarray  # (pairs,)
    second: np.ndarray  # (pairs,)
    offsets: np.ndarray  # (pairs, 3), the cell shift of the second atom, in Å

    @classmethod
    def near(cls, atoms: Atoms, path: np.ndarray, cutoff: float) -> Self:
        """Each pair once, if it comes within `cutoff` in any of the geometries in `path`."""
        to_cells = np.linalg.pinv(atoms.cell.array * atoms.pbc[:, None])
        found = []
        for positions in path:
            frame = Atoms(atoms.numbers, positions, cell=atoms.cell, pbc=atoms.pbc)
            near = neighbour_list(Dataset.from_structures([frame]), cutoff)
            i, j = near.centres, near.others
            shifts = np.rint((near.vectors - positions[j] + positions[i]) @ to_cells).astype(int)
            found.append(np.column_stack([i, j, shifts])[i < j])
        rows = np.unique(np.concatenate(found), axis=0)
        return cls(rows[:, 0], rows[:, 1], rows[:, 2:] @ atoms.cell.array)

    def select(self, chosen: np.ndarray) -> Self:
        return type(self)(*(column[chosen] for column in self))

    def lengths(self, positions: np.ndarray) -> np.ndarray:
        return np.linalg.norm(positions[self.second] - positions[self.first] + self.offsets, axis=1)


class Pairs:
    """Distances in units of the summed covalent radii, for positions = origin + basis·q.

    The batch is the last axis of every per-pair array, which suits the sparse products.
    """

    def __init__(self, numbers: np.ndarray, pairs: PairList, origin: np.ndarray, basis: sparse.csr_array) -> None:
        self.numbers, self.first, self.second = numbers, pairs.first, pairs.second
        self.radii = covalent_radii[numbers[self.first]] + covalent_radii[numbers[self.second]]
        scale = sparse.diags_array(1 / self.radii)
        axes = [scale @ (basis[3 * self.second + axis] - basis[3 * self.first + axis]) for axis in range(3)]
        self._gather = sparse.vstack(axes, format="csr")
        self._scatter = self._gather.T.tocsr()
        self._entries = self._gather.tocoo()
        vectors = origin[self.second] - origin[self.first] + pairs.offsets
        self._origin = (vectors.T / self.radii)[:, :, None]

    def __len__(self) -> int:
        return len(self.first)

    def __call__(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Distances (pairs, batch) and unit vectors (3, pairs, batch) for coordinates (batch, size)."""
        vectors = (self._gather @ coordinates.T).reshape(3, len(self), len(coordinates))
        vectors += self._origin
        distances = np.sqrt(np.einsum("xpb,xpb->pb", vectors, vectors) + 1e-12)
        vectors /= distances
        return distances, vectors

    def pull_back(self, slopes: np.ndarray, units: np.ndarray) -> np.ndarray:
        """Derivatives by distance (pairs, batch) to gradients (batch, size)."""
        return (self._scatter @ (units * slopes).reshape(-1, slopes.shape[1])).T

    def jacobian(self, units: np.ndarray) -> np.ndarray:
        """∂distance/∂q, shaped (size, pairs), for one geometry's unit vectors (3, pairs)."""
        rows, columns = self._entries.coords
        size = self._gather.shape[1]
        cells = columns.astype(int) * len(self) + rows % len(self)
        return np.bincount(cells, self._entries.data * units.ravel()[rows], size * len(self)).reshape(size, -1)

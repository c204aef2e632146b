"""Signed volumes spanned by three joined bonds: torsions, and the pyramids of atoms with three neighbours.

Distances change only in second order as atoms leave a plane, so near one they hide large changes of energy.
"""

from itertools import combinations

import numpy as np
from scipy import sparse

from mlpexplorer.descriptors.force_field import BOND, summing
from mlpexplorer.descriptors.pairs import Pairs

WEIGHT = 0.07  # against the inverse distances; more resolves torsions, and generalises over them less
IN_REACTION = 0.2  # where the force field leaves less to the distances
FEW = 6  # atoms; a larger metal is never flat, and would have too many


class Volumes:
    """The volumes of the covalent bonds in any of `references`, which are distances (pairs, frames)."""

    def __init__(self, pairs: Pairs, references: np.ndarray, reaction: bool = False) -> None:
        self._weight = IN_REACTION if reaction and pairs.covalent.any() else WEIGHT
        bonds = np.flatnonzero((pairs.covalent | (len(pairs.numbers) <= FEW)) & (references.min(1) < BOND))
        atoms = len(pairs.numbers)
        ends = summing(pairs.first[bonds], atoms) + summing(pairs.second[bonds], atoms)
        triples = {
            tuple(sorted((middle, *sides)))
            for middle, joined in enumerate((ends.T @ ends).tolil().rows)
            for sides in combinations(set(joined) - {middle}, 2)
        }
        self._pairs, self._bonds = pairs, bonds[np.array(sorted(triples), int).reshape(-1, 3).T]
        self._scatter = summing(self._bonds.ravel(), len(pairs))

    def __len__(self) -> int:
        return self._bonds.shape[1]

    def __call__(self, distances: np.ndarray, units: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Return the values (volumes, batch), and derivatives by bond vector (3 axes, 3, volumes, batch).

        Each bond counts by its inverse length, so a volume fades as one breaks.
        """
        lengths, directions = distances[self._bonds], units[:, self._bonds]
        arms = directions / lengths
        after, before = arms[:, [1, 2, 0]], arms[:, [2, 0, 1]]
        normals = self._weight * (after[[1, 2, 0]] * before[[2, 0, 1]] - after[[2, 0, 1]] * before[[1, 2, 0]])
        values = (arms[:, 0] * normals[:, 0]).sum(0)
        return values, (normals - 2 * values * lengths * directions) / lengths**2

    def by_vector(self, by_volume: np.ndarray, derivatives: np.ndarray) -> np.ndarray:
        """Turn derivatives by volume (volumes, batch) into those by pair vector (3, pairs, batch)."""
        return np.array(
            [self._scatter @ axis.reshape(-1, by_volume.shape[1]) for axis in derivatives * by_volume]
        )

    def jacobian(self, derivatives: np.ndarray) -> sparse.csr_array:
        """Return the Jacobian (volumes, size) by the coordinates, for a batch of one."""
        rows = np.broadcast_to(np.arange(len(self)), derivatives.shape[:3])
        columns = self._bonds + len(self._pairs) * np.arange(3)[:, None, None]
        shape = len(self), 3 * len(self._pairs)
        return (
            sparse.csr_array((derivatives.ravel(), (rows.ravel(), columns.ravel())), shape)
            @ self._pairs.gather
        )

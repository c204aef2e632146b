"""Which atoms are bonded, going by their covalent radii."""

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import Neighbours, neighbour_list

BONDED = 1.25  # in summed covalent radii; H2 needs more than 1.2
# A bond is broken beyond doubt once it is this long, in summed radii and in its own former length.
APART, STRETCH = 1.55, 1.35
UNBOUND = 4.5  # Å between the nearest atoms of two pieces, beyond which they are no complex

# Their bonds are directed and stiff, where a metal's are many and soft.
NONMETALS = (1, 5, 6, 7, 8, 9, 14, 15, 16, 17, 32, 33, 34, 35, 52, 53)


def neighbours_of(atoms: Atoms, cutoff: float) -> Neighbours:
    return neighbour_list(Dataset.from_structures([atoms]), cutoff)


def contacts(atoms: Atoms, reach: float = BONDED) -> Neighbours:
    """List the pairs within `reach` times their summed covalent radii, in both directions."""
    radii = covalent_radii[atoms.numbers]
    near = neighbours_of(atoms, 2 * reach * radii.max())
    return near[near.distances < reach * (radii[near.centres] + radii[near.others])]


def with_shifts(atoms: Atoms, near: Neighbours) -> np.ndarray:
    """List each pair once, as a row of its two atoms and the three cell shifts of the second."""
    i, j = near.centres, near.others
    offsets = near.vectors - atoms.positions[j] + atoms.positions[i]
    shifts = np.rint(offsets @ np.linalg.pinv(atoms.cell.array * atoms.pbc[:, None])).astype(int)
    return np.column_stack([i, j, shifts])[i < j]


def bond_set(atoms: Atoms) -> set[tuple[int, int]]:
    """Return the bonded pairs of atoms, with the lower index first."""
    near = contacts(atoms)
    return set(map(tuple, np.sort([near.centres, near.others], axis=0).T.tolist()))


def graph_of(atoms: Atoms, near: Neighbours) -> coo_array:
    """Return the adjacency matrix of the atoms, with an edge for each pair that is `near`."""
    return coo_array((np.ones(len(near)), (near.centres, near.others)), shape=(len(atoms),) * 2)


def is_separated(atoms: Atoms) -> bool:
    """Return whether the atoms form pieces that are too far apart to be a complex."""
    return bool(connected_components(graph_of(atoms, neighbours_of(atoms, UNBOUND)), directed=False)[0] > 1)


def changed_bonds(atoms: Atoms, positions: np.ndarray) -> tuple[list[list[int]], list[list[int]]]:
    """List the pairs that clearly break, and those that clearly form, as the atoms move to `positions`."""
    moved = Atoms(atoms.numbers, positions, cell=atoms.cell, pbc=atoms.pbc)

    def lost(before: Atoms, after: Atoms) -> list[list[int]]:
        near, moves = contacts(before), after.positions - before.positions
        pairs = np.column_stack([near.centres, near.others])
        lengths = np.linalg.norm(near.vectors + moves[near.others] - moves[near.centres], axis=1)
        apart = lengths > np.maximum(
            APART * covalent_radii[atoms.numbers[pairs]].sum(1), STRETCH * near.distances
        )
        return pairs[apart & (near.centres < near.others)].tolist()

    return lost(atoms, moved), lost(moved, atoms)

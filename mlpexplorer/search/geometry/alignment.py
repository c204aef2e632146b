"""Removing from a pair of end points the motion that is no part of the reaction."""

import numpy as np
from ase import Atoms
from ase.geometry import find_mic
from scipy.sparse import coo_array
from scipy.sparse.csgraph import breadth_first_order, connected_components

from mlpexplorer.descriptors.bonds import bond_set, graph_of, neighbours_of

VACUUM = 5.0  # Å to the nearest periodic image, beyond which atoms in a box are a molecule
TIE = 0.3  # Å; a hop of half a cell is as short either way, and then the given direction stands
HOP = 1.0  # Å; an atom that moves further is travelling, not relaxing


def as_molecule(atoms: Atoms) -> np.ndarray | None:
    """Positions in one piece if the atoms do not meet their periodic images, else None."""
    if not atoms.pbc.any():
        return atoms.positions
    near = neighbours_of(atoms, VACUUM)
    order, parents = breadth_first_order(graph_of(atoms, near), 0)
    if len(order) < len(atoms):
        return None
    steps = find_mic(atoms.positions - atoms.positions[parents.clip(0)], atoms.cell, atoms.pbc)[0]
    whole = atoms.positions.copy()
    for atom in order[1:]:
        whole[atom] = whole[parents[atom]] + steps[atom]
    closed = np.allclose(whole[near.others] - whole[near.centres], near.vectors, atol=1e-6)
    return whole if closed else None


def common_shift(initial: Atoms, final: Atoms, on: np.ndarray) -> np.ndarray:
    """The translation that the atoms `on` share, whichever of them were wrapped into the cell."""
    moves = (final.positions - initial.positions)[on]
    candidates = moves[np.unique(np.linspace(0, len(moves) - 1, 12).astype(int))]
    spreads = [find_mic(moves - move, initial.cell, initial.pbc)[1].sum() for move in candidates]
    return candidates[np.argmin(spreads)]


def unwrap(initial: Atoms, final: Atoms) -> np.ndarray:
    """The final positions, each in the periodic image that the shortest path reaches."""

    def shortest(moves: np.ndarray) -> np.ndarray:
        nearest, lengths = find_mic(moves, initial.cell, initial.pbc)
        # An atom may tie along one cell vector and be wrapped along another. Rounding must not choose.
        leaning = find_mic(0.999 * moves, initial.cell, initial.pbc)[0] + 0.001 * moves
        nearest = np.where(np.linalg.norm(leaning - nearest, axis=1, keepdims=True) > TIE, leaning, nearest)
        return np.where((lengths < np.linalg.norm(moves, axis=1) - TIE)[:, None], nearest, moves)

    given = final.positions - initial.positions
    moves = shortest(given)
    # A bonded group must travel one way, though its atoms fall on both sides of half a cell.
    hops = np.linalg.norm(moves, axis=1) > HOP
    kept = [bond for bond in bond_set(initial) & bond_set(final) if hops[list(bond)].all()]
    first, second = np.array(kept, int).reshape(-1, 2).T
    graph = coo_array((np.ones(len(kept)), (first, second)), shape=(len(initial),) * 2)
    groups = connected_components(graph, directed=False)[1]
    for group in np.unique(groups[first]):
        members = np.flatnonzero(groups == group)
        together = moves[members[0]] + shortest(moves[members] - moves[members[0]])
        mean = together.mean(0, keepdims=True)
        moves[members] = together + shortest(mean) - mean
    return initial.positions + moves

"""Which pieces a structure consists of, and whether two minima are the same state."""

import networkx as nx
import numpy as np
from ase import Atoms
from scipy.sparse.csgraph import connected_components

from mlpexplorer.descriptors.bonds import (
    NONMETALS,
    UNBOUND,
    bond_set,
    changed_bonds,
    contacts,
    graph_of,
    neighbours_of,
)
from mlpexplorer.search.geometry.alignment import as_molecule
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates

JOINED = 1.35  # in summed covalent radii: longer than a strained bond, and shorter than a hydrogen bond
SAME_SITE = 0.6  # Å; neighbouring adsorption sites are 0.7 Å or more apart
SAME_ENERGY = 0.05  # eV; a soft minimum that is relaxed to 0.05 eV/Å may have this much left


def is_molecule(atoms: Atoms) -> bool:
    """Whether it lies in one piece and meets no periodic image."""
    whole = atoms.positions if len(atoms) == 1 else as_molecule(atoms)
    return whole is not None and np.allclose(whole, atoms.positions)


def pieces(atoms: Atoms) -> list[np.ndarray]:
    """The atoms of each bonded piece, largest first."""
    count, labels = connected_components(graph_of(atoms, contacts(atoms, JOINED)), directed=False)
    return sorted((np.flatnonzero(labels == label) for label in range(count)), key=len, reverse=True)


def is_apart(atoms: Atoms, piece: np.ndarray, gap: float = UNBOUND) -> bool:
    """Whether there are other atoms, and none of them is within `gap` of the piece."""
    near = neighbours_of(atoms, gap)
    return len(piece) < len(atoms) and not (np.isin(near.centres, piece) > np.isin(near.others, piece)).any()


def same_bonds(first: Atoms, second: Atoms) -> bool:
    """A bond that is merely near the limit in one of them makes no difference."""
    return not any(changed_bonds(first, second.positions))


def is_state(found: Atoms, state: Atoms, other: Atoms, space: FreeCoordinates) -> bool:
    """Whether the minimum `found` is `state`, in a step between that and `other`.

    Bonds decide where they tell the two states apart, and geometry does otherwise.
    """
    if same_bonds(state, other):
        reach = min(SAME_SITE, space.distance(state.positions, other.positions) / 2)
        level = abs(found.get_potential_energy() - state.get_potential_energy()) < SAME_ENERGY
        return level and space.distance(found.positions, state.positions) < reach
    metals = ~np.isin(state.numbers, NONMETALS)
    if space.rotates and not metals.all():
        # Another of several like atoms may have moved, unless that is all that the step does.
        renumbered = _same_molecules(found, state) and not _same_molecules(state, other)
        return renumbered or (same_bonds(found, state) and not same_bonds(found, other))
    # Bonds to a metal are too soft to tell one site from the next.
    near = contacts(state)
    to_metal, anchored = metals[near.others], metals.copy()
    anchored[near.centres[to_metal]] = True
    moves = space.positions(
        space.superposed(*space.coordinates(np.array([found.positions, state.positions])))
    )
    moves -= state.positions
    moves -= space.unconstrained * moves.mean(0)
    return same_bonds(found, state) and np.linalg.norm(moves[anchored], axis=1).max(initial=0) < SAME_SITE


def _same_molecules(first: Atoms, second: Atoms) -> bool:
    graphs = [nx.Graph(sorted(bond_set(atoms))) for atoms in (first, second)]
    for graph in graphs:
        graph.add_nodes_from((index, {"element": number}) for index, number in enumerate(first.numbers))
    return bool(nx.vf2pp_is_isomorphic(*graphs, node_label="element"))

"""Like atoms that are numbered differently in the two end points."""

from collections.abc import Iterator

import numpy as np
from ase import Atoms
from ase.geometry import get_distances
from scipy.optimize import linear_sum_assignment

from mlpexplorer.descriptors.bonds import contacts, with_shifts
from mlpexplorer.search.alignment import unwrap

NEEDLESS = 0.45  # an atom has taken another's place if it lands within this part of its own move


def traded_places(initial: Atoms, final: Atoms) -> list[int]:
    """Atoms that only swap places, and must break bonds or invert a centre to do so.

    A methyl rotation swaps places too, but keeps its bonds. In an exchange or a relay, no ring closes.
    """
    moves = np.linalg.norm(final.positions - initial.positions, axis=1)
    far = np.flatnonzero(moves > 0.7)
    if len(far) < 2:
        return []
    gaps = get_distances(final.positions[far], initial.positions[far], initial.cell, initial.pbc)[1]
    unlike = initial.numbers[far, None] != initial.numbers[far]
    places = linear_sum_assignment(gaps**2 + 1e6 * unlike)[1]
    order = np.arange(len(initial))
    for ring in _rings(places):
        if (gaps[ring, places[ring]] < NEEDLESS * moves[far[ring]]).all():
            order[far[places[ring]]] = far[ring]
    swapped = np.flatnonzero(order != np.arange(len(initial))).tolist()
    if not swapped:
        return []
    renumbered = Atoms(final.numbers, final.positions[order], cell=final.cell, pbc=final.pbc)
    renumbered.positions = unwrap(initial, renumbered)
    return swapped if _changes(initial, renumbered) < _changes(initial, final) else []


def _rings(permutation: np.ndarray) -> Iterator[list[int]]:
    left = set(range(len(permutation)))
    while left:
        ring = [left.pop()]
        while (following := int(permutation[ring[-1]])) != ring[0]:
            left.remove(following)
            ring.append(following)
        yield ring


def _changes(initial: Atoms, final: Atoms) -> int:
    """Bonds made or broken, and tetrahedral centres turned inside out."""
    before, after = _handedness(initial), _handedness(final)
    inverted = sum(after.get(centre, hand) != hand for centre, hand in before.items())
    return len(_bonds(initial) ^ _bonds(final)) + inverted


def _bonds(atoms: Atoms) -> set[tuple[int, ...]]:
    """With their cell shifts, since in a small cell every atom touches some image of every other."""
    return set(map(tuple, with_shifts(atoms, contacts(atoms)).tolist()))


def _handedness(atoms: Atoms) -> dict[tuple[int, ...], bool]:
    near = contacts(atoms)
    hands = {}
    for centre in np.flatnonzero(np.bincount(near.centres) == 4):
        arms = near[near.centres == centre]
        arms = arms[np.argsort(arms.others)]
        units = arms.vectors / arms.distances[:, None]
        volume = np.linalg.det(units[1:] - units[0])  # ±3.08 for a regular tetrahedron, 0 for a square
        if abs(volume) > 2:
            hands[centre, *arms.others] = volume > 0
    return hands

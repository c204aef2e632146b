"""Like atoms that are numbered differently in the two end points."""

from collections.abc import Iterator

import numpy as np
from ase import Atoms
from ase.geometry import get_distances
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist, pdist, squareform
from scipy.spatial.transform import Rotation

from mlpexplorer.descriptors.bonds import contacts, with_shifts
from mlpexplorer.search.alignment import as_molecule, unwrap
from mlpexplorer.search.rigid import superpose

MOST_PROPOSED = 1000  # atoms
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


def proposal(initial: Atoms, final: Atoms) -> str:
    """A sentence with the numbering of `final` that changes the fewest bonds, then moves the atoms least."""
    if len(initial) > MOST_PROPOSED or (initial.pbc != final.pbc).any():
        return ""
    unlike = 1e6 * (initial.numbers[:, None] != final.numbers)
    start, end = as_molecule(initial), as_molecule(final)
    if start is None or end is None:
        gaps = get_distances(initial.positions, final.positions, initial.cell, initial.pbc)[1]
        order = linear_sum_assignment(gaps**2 + unlike)[1]
    else:
        first = Atoms(initial.numbers, start)

        def cost(order: tuple[int, ...]) -> tuple[int, float]:
            fitted = superpose(end[list(order)], start)
            return _changes(first, Atoms(initial.numbers, fitted)), float(((fitted - start) ** 2).sum())

        order = np.array(min(sorted(set(_orders(start, end, unlike))), key=cost))
    return f" The closest match is final = final[{order.tolist()}]." if (np.diff(order) != 1).any() else ""


def _orders(start: np.ndarray, end: np.ndarray, unlike: np.ndarray) -> Iterator[tuple[int, ...]]:
    """From many orientations: match by place, and then by neighbours, which a change of shape spares."""
    near = [np.exp(-2 * squareform(pdist(each))) - np.eye(len(each)) for each in (start, end)]
    for rotation in Rotation.create_group("I"):
        fitted = rotation.apply(end - end.mean(0)) + start.mean(0)
        for _ in range(3):
            order = linear_sum_assignment(cdist(start, fitted, "sqeuclidean") + unlike)[1]
            fitted[order] = superpose(fitted[order], start)
        for _ in range(3):
            yield tuple(order)
            order = linear_sum_assignment(unlike - near[0] @ near[1][order])[1]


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

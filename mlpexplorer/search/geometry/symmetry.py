"""A molecule's axes, its rotational symmetry number, and whether it differs from its mirror image."""

from collections.abc import Iterator
from itertools import product

import numpy as np
from ase import Atoms
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from mlpexplorer.descriptors.superposition import rotation_onto

STRAIGHT = 0.06  # Å off the axis; a linear molecule may be left this bent at an fmax of 0.05 eV/Å
TOLERANCE = 0.1  # Å for any atom; a saddle at an fmax of 0.05 eV/Å is about this far from its symmetry


def principal_axes(atoms: Atoms) -> np.ndarray:
    """As rows, the axes that a molecule can turn about: none for an atom, and two if it is linear."""
    atoms = Atoms(atoms.numbers, atoms.positions, masses=atoms.get_masses())  # ASE warns of a box
    axes = atoms.get_moments_of_inertia(vectors=True)[1]
    off_axis = np.linalg.norm(np.cross(atoms.positions - atoms.get_center_of_mass(), axes[0]), axis=1)
    return axes[3 if len(atoms) == 1 else int(off_axis.max() < STRAIGHT) :]


def symmetry_number(atoms: Atoms) -> int:
    """How many rotations, the identity among them, carry each atom to one of its element and mass."""
    if len(atoms) == 1:
        return 1
    found = sorted(_matchings(atoms, 1).items(), key=lambda each: each[1])
    orders = [order for order, _ in found]
    # Near the tolerance, some rotations of a group pass and others fail.
    while any(tuple(np.take(a, b)) not in orders for a in orders for b in orders):
        orders.pop()
    return len(orders)


def is_chiral(atoms: Atoms) -> bool:
    return len(atoms) > 3 and not _matchings(atoms, -1)


def _matchings(atoms: Atoms, hand: int) -> dict[tuple[int, ...], float]:
    """The permutations that a rotation brings about, with their misfits. A `hand` of −1 inverts first."""
    points = atoms.positions - atoms.positions.mean(0)
    masses = atoms.get_masses().round(2)
    alike = (atoms.numbers[:, None] == atoms.numbers) & (masses[:, None] == masses)
    found = {}
    for rotation in _candidates(points, alike, hand, linear=len(principal_axes(atoms)) < 3):
        order = linear_sum_assignment(np.where(alike, cdist(hand * points @ rotation, points), np.inf))[1]
        fitted = hand * points @ rotation_onto(hand * points, points[order])
        if (misfit := np.linalg.norm(fitted - points[order], axis=1).max()) < TOLERANCE:
            found[tuple(order.tolist())] = misfit
    return found


def _candidates(points: np.ndarray, alike: np.ndarray, hand: int, linear: bool) -> Iterator[np.ndarray]:
    """A rotation is fixed by where it takes two atoms that are not in line with the centre."""
    if linear:
        yield from (np.eye(3), -np.eye(3))
        return
    radii = np.linalg.norm(points, axis=1)
    first = radii.argmax()
    second = np.linalg.norm(np.cross(points, points[first]), axis=1).argmax()
    peers = alike & (np.abs(radii[:, None] - radii) < TOLERANCE)
    distances = cdist(points, points)
    for i, j in product(np.flatnonzero(peers[first]), np.flatnonzero(peers[second])):
        if i != j and abs(distances[i, j] - distances[first, second]) < 2 * TOLERANCE:
            arms, images = hand * points[[first, second]], points[[i, j]]
            yield rotation_onto(np.r_[arms, -arms], np.r_[images, -images])

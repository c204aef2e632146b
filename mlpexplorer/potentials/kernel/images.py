"""Undoes the wrapping of atoms into a cell, which would break the pairs of a fixed list."""

import numpy as np


def _moves(positions: np.ndarray, known: np.ndarray, lattice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The lattice shifts that bring `positions` near `known`, and each atom's distance after them.

    Both broadcast as (frames, atoms, 3). A translation of the whole frame does not count.
    """
    moves = positions - known
    moves -= moves[:, :1]
    shifts = np.rint(moves @ np.linalg.pinv(lattice)) @ lattice
    moves -= shifts
    return shifts, np.linalg.norm(moves - moves.mean(1, keepdims=True), axis=2)


def nearest_image(
    positions: np.ndarray, known: np.ndarray, lattice: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """One frame, unwrapped to match the nearest of the `known` frames, and how far each atom is from that."""
    shifts, distances = _moves(positions, known, lattice)
    nearest = (distances**2).sum(1).argmin()
    return positions - shifts[nearest], distances[nearest]


def gathered(positions: np.ndarray, lattice: np.ndarray) -> np.ndarray:
    """Frames unwrapped along their minimum spanning tree, so that a hop may cover half a cell or more."""
    if not lattice.any():
        return positions
    placed, gaps = positions.copy(), np.full(len(positions), np.inf)
    latest, left = 0, np.arange(1, len(positions))
    while len(left):
        shifts, distances = _moves(positions[left], placed[latest], lattice)
        closer = (squares := (distances**2).sum(1)) < gaps[left]
        placed[left[closer]], gaps[left[closer]] = positions[left[closer]] - shifts[closer], squares[closer]
        latest = left[gaps[left].argmin()]
        left = left[left != latest]
    return placed

"""Energies that do not lie on the surface of their neighbours, as when an SCF finds another spin state."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

# The allowed error of an energy difference. Larger values blame fewer sound calls, but miss smaller jumps.
NOISE = 0.05  # eV
ANHARMONIC = 50.0  # eV/Å³; the trapezoid rule errs by a twelfth of the third derivative


class Call(Protocol):
    """A single point, in eV and Å."""

    @property
    def positions(self) -> np.ndarray: ...
    @property
    def energy(self) -> float: ...
    @property
    def forces(self) -> np.ndarray: ...


def conflicts(calls: Sequence[Call]) -> np.ndarray:
    """Compare the energy differences between calls with the work of the forces, by the trapezoid rule.

    Entry [i, j] is how far call i lies above what call j implies, in eV, or 0 if one smooth surface could
    give both.
    """
    positions = np.array([(call.positions - calls[0].positions).ravel() for call in calls])
    forces = np.array([call.forces.ravel() for call in calls])
    energies = np.array([call.energy for call in calls])
    forces *= np.ptp(positions, axis=0) > 0  # those on fixed coordinates do no work
    along, gram, sizes = forces @ positions.T, positions @ positions.T, np.linalg.norm(forces, axis=1)
    work = (along.diagonal()[:, None] - along + along.T - along.diagonal()) / 2
    steps = np.sqrt(np.abs(gram.diagonal()[:, None] + gram.diagonal() - 2 * gram))
    excess = energies[:, None] - energies + work
    # Where two states cross between the calls, the force may turn right round on the way.
    return excess * (np.abs(excess) > NOISE + (sizes[:, None] + sizes) * steps + ANHARMONIC * steps**3)


def jumps_among[Point: Call](calls: Sequence[Point], trusted: int) -> dict[Point, float]:
    """Return the fewest calls that explain every conflict, with their jumps in eV.

    The first `trusted` calls are never blamed.
    """
    excess, jumps = conflicts(calls), {}
    excess[:trusted, :trusted] = 0
    while excess.any():
        # In a tie, the later call is blamed. The search's next call falls between the two, and decides.
        blame = (excess != 0).sum(1) + np.arange(len(calls)) / len(calls)
        worst = trusted + int(blame[trusted:].argmax())
        jumps[calls[worst]] = float(excess[worst][excess[worst] != 0].mean())
        excess[worst] = excess[:, worst] = 0
    return jumps

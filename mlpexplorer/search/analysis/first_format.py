"""What a journal of format 1 has paid for: central differences along x, y and z, and then two relaxations."""

from itertools import product, takewhile

import numpy as np

from mlpexplorer.calculators.true_calculator import SinglePoint, TrueCalculator
from mlpexplorer.search.analysis.vibrator import Modes, Vibrator
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates

DISPLACEMENT, DESCENT_FMAX = 0.01, 0.01  # Å and eV/Å, as that format had them


def stored_modes(true: TrueCalculator, centre: SinglePoint, vibrator: Vibrator) -> Modes | None:
    """None unless all the central differences are there."""
    motions = vibrator.motions(np.eye(vibrator.size))
    hessian = np.zeros((vibrator.size,) * 2)
    for atom, axis in product(np.flatnonzero(motions.any((0, 2))).tolist(), range(3)):
        ahead, behind = (true.finished(_moved(centre, atom, axis, sign)) for sign in (1, -1))
        if ahead is None or behind is None:
            return None
        row = vibrator.gradients(ahead.forces - behind.forces) / (2 * DISPLACEMENT)
        hessian += np.outer(motions[:, atom, axis], row)
    return vibrator.modes((hessian + hessian.T) / 2, 0 * hessian, np.eye(vibrator.size))


def stored_descents(
    true: TrueCalculator, saddle: SinglePoint, space: FreeCoordinates
) -> list[SinglePoint] | None:
    """The ends of both relaxations, if the journal begins with this saddle and has finished them."""
    differences = 6 * int(space.moving.sum())  # for each of the saddle and the initial state
    first = true.finished(_moved(saddle, int(space.moving.argmax()), 0, 1))
    old = takewhile(lambda record: record["record"] != "plan", true.journal.records)
    calls = true.calls[: sum(record["record"] == "call" for record in old)]
    ends = [call for call in calls[2 * differences :] if space.force_at(call) < DESCENT_FMAX]
    return ends if first in calls[:differences] and len(ends) == 2 else None


def _moved(centre: SinglePoint, atom: int, axis: int, sign: int) -> np.ndarray:
    positions = centre.positions.copy()
    positions[atom, axis] += sign * DISPLACEMENT
    return positions

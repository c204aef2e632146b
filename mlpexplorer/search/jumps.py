"""Energies that do not lie on the surface of their neighbours, as when an SCF finds another spin state."""

import numpy as np

from mlpexplorer.search.true_calculator import Call

NOISE = 0.05  # eV
ANHARMONIC = 10.0  # eV/Å³; the trapezoid rule errs by a twelfth of the third derivative


def conflicts(calls: list[Call]) -> np.ndarray:
    """[i, j]: how far i lies above what j and the work done between them imply, or 0 if that can be."""
    positions = np.array([(call.positions - calls[0].positions).ravel() for call in calls])
    forces, energies = (
        np.array([call.forces.ravel() for call in calls]),
        np.array([call.energy for call in calls]),
    )

    def apart(rows: np.ndarray) -> np.ndarray:
        gram = rows @ rows.T
        return np.sqrt(np.abs(gram.diagonal()[:, None] + gram.diagonal() - 2 * gram))

    along = forces @ positions.T
    work = (along.diagonal()[:, None] - along + along.T - along.diagonal()) / 2
    excess, steps = energies[:, None] - energies + work, apart(positions)
    return excess * (np.abs(excess) > NOISE + 0.5 * apart(forces) * steps + ANHARMONIC * steps**3)


def jumps_among(calls: list[Call], trusted: int) -> dict[Call, float]:
    """The fewest calls that explain every conflict, with their jumps in eV. The first `trusted` are kept."""
    excess, jumps = conflicts(calls), {}
    excess[:trusted, :trusted] = 0
    while excess.any():
        # One against one, the higher is taken for the excited state.
        blame = (excess != 0).sum(1) + 0.5 * (excess.sum(1) > 0)
        worst = trusted + int(blame[trusted:].argmax())
        jumps[calls[worst]] = float(excess[worst][excess[worst] != 0].mean())
        excess[worst] = excess[:, worst] = 0
    return jumps

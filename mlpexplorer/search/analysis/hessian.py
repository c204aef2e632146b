"""Normal modes from one true call for each, and two more for a mode that this leaves in doubt."""

from itertools import zip_longest

import numpy as np

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.search.analysis.rounds import Rounds, Task, name_of
from mlpexplorer.search.analysis.vibrator import STEP, Modes, Vibrator, scaled

DOUBT, DOUBT_TEMPERATURE = 0.003, 300.0  # eV and K: a mode that leaves more in the free energy is repeated
REPEAT_STEP = 0.02  # Å to each side; central differences can afford a longer step
MOST_REPEATED = 1 / 3  # of the modes, so that a noisy calculator costs less than central differences
STIFF = 1.0  # eV/Å²; the strain along a softer mode would be lost in the noise
MEDIAN_TO_SIGMA = 1.48  # for the sizes of normal errors


def measure_modes(
    rounds: Rounds, centre: SinglePoint, vibrators: list[Vibrator], expendable: bool = False
) -> Task[list[Modes]]:
    """Several `vibrators` must not feel each other. Each call then serves them all."""
    if not any(each.size for each in vibrators):
        return [_one_sided(each, centre, []) for each in vibrators]
    name = name_of(centre.positions, *(each.members for each in vibrators))

    def displaced(moves: list[np.ndarray]) -> list[np.ndarray]:
        return [centre.positions + sum(each) for each in zip_longest(*moves, fillvalue=0)]

    plan = rounds.planned(f"modes {name}", lambda: displaced([each.probes() for each in vibrators]))
    calls = yield from rounds.results(plan, expendable)
    rough = [_one_sided(each, centre, calls[: each.size]) for each in vibrators]
    plan = rounds.planned(f"repeats {name}", lambda: displaced(list(map(_repeats, rough))))
    calls = yield from rounds.results(plan, expendable)
    return [_mended(each, centre, modes, calls) for each, modes in zip(vibrators, rough, strict=True)]


def _one_sided(vibrator: Vibrator, centre: SinglePoint, calls: list[SinglePoint]) -> Modes:
    """Each entry off the diagonal is measured twice, and the two values show the noise."""
    if not calls:
        return Modes(np.zeros(0), np.zeros((0, *centre.positions.shape)), np.zeros(0))
    moves = vibrator.coordinates(np.array([call.positions for call in calls]) - centre.positions)
    lengths = np.linalg.norm(moves, axis=1, keepdims=True)
    axes = moves / lengths
    entries = vibrator.gradients(np.array([call.forces for call in calls]) - centre.forces) @ axes.T / lengths
    # For unit noise in the forces, light atoms and short steps give the least certain entries.
    spreads = (vibrator.motions(axes) ** 2).sum((1, 2)) / lengths**2
    gaps = (np.abs(entries - entries.T) / np.sqrt(spreads + spreads.T))[np.triu_indices(len(axes), 1)]
    noise = MEDIAN_TO_SIGMA * np.median(gaps) if len(gaps) else 0.0
    variances = 1 / (1 / spreads + 1 / spreads.T)
    hessian = (entries / spreads + entries.T / spreads.T) * variances
    return vibrator.modes(hessian, noise**2 * variances * (1 + np.eye(len(axes))), axes)


def _repeats(modes: Modes) -> np.ndarray:
    """Moves to both sides along the modes in most doubt."""
    doubts = modes.doubts(DOUBT_TEMPERATURE)
    worst = np.argsort(-doubts)[: int(np.ceil(MOST_REPEATED * len(doubts)))]
    chosen = [mode for mode in worst if doubts[mode] > DOUBT]
    moves = scaled(modes.motions[chosen], REPEAT_STEP)
    return np.stack([moves, -moves], axis=1).reshape(-1, *modes.motions.shape[1:])


def _mended(vibrator: Vibrator, centre: SinglePoint, modes: Modes, calls: list[SinglePoint]) -> Modes:
    """Central differences take the place of the rows that they have measured."""
    if not vibrator.size:
        return modes
    axes = vibrator.coordinates(modes.motions)
    hessian, errors = np.diag(modes.curvatures), modes.errors.copy()
    rows, stiff = {}, modes.curvatures > STIFF * (modes.motions**2).sum((1, 2))
    for ahead, behind in zip(calls[::2], calls[1::2], strict=True):
        move = axes @ vibrator.coordinates(ahead.positions - centre.positions)
        mode = np.abs(move).argmax()
        if step := move[mode]:  # or else the calls were for another vibrator
            rows[mode] = axes @ vibrator.gradients(ahead.forces - behind.forces) / (2 * step)
            # A straight step along a torsion stretches bonds, which would pass for the torsion's stiffness.
            strain = axes @ vibrator.gradients((ahead.forces + behind.forces) / 2 - centre.forces)
            rows[mode][mode] -= 2 * strain[stiff] ** 2 @ (1 / modes.curvatures[stiff]) / step**2
    for mode, row in rows.items():
        hessian[mode] = hessian[:, mode] = row
        errors[mode] *= STEP / (2 * REPEAT_STEP)
    for mode, row in rows.items():
        hessian[mode, list(rows)] = [(row[other] + rows[other][mode]) / 2 for other in rows]
    return vibrator.modes(hessian, np.diag(errors**2), axes)

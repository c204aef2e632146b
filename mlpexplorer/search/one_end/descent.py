"""Whether a saddle leads down to the structure that its search began from."""

from collections.abc import Callable

import numpy as np

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.potentials.gp.model import GPPosterior
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.surrogate.curvature import PROBE, modes_at
from mlpexplorer.search.surrogate.model import Preconditioner, trust_radius
from mlpexplorer.search.surrogate.options import ON_SURROGATE
from mlpexplorer.search.surrogate.stationary import LEFT, SAME_WELL

AT_REST = 0.1  # eV/Å; a start with more force than this and than fmax is a guess, and no minimum
SURE = 0.03  # eV; a descent known to this σ needs no call. More saves calls, and may hide a shallow well
STEP, MAX_STEPS = 0.05, 600  # Å; longer steps are faster, and may cross into another well
PUSHES = PROBE * 2.0 ** np.arange(5)  # Å off the saddle, until a descent has left it
SAME_POINT = 0.01  # Å; no call is made this near an earlier one


def way_back(
    surface: GPPosterior,
    space: FreeCoordinates,
    calls: list[SinglePoint],
    start: SinglePoint,
    saddle: SinglePoint,
    fmax: float,
) -> bool | np.ndarray:
    """Whether the saddle leads back, or else the point whose true call would tell most."""
    if space.force_at(start) > max(fmax, AT_REST) or saddle.energy <= start.energy:
        return False
    top = space.coordinates(saddle.positions)
    mode = modes_at(surface, space, top)[1][0]
    mode *= np.copysign(1, mode @ (space.superposed(space.coordinates(start.positions), top) - top))

    def is_home(point: np.ndarray, energy: float) -> bool:
        low = abs(energy - start.energy) < min(SAME_WELL[1], (saddle.energy - start.energy) / 2)
        return low and space.distance(space.positions(point), start.positions) < SAME_WELL[0]

    def down(way: np.ndarray) -> tuple[np.ndarray, bool]:
        for push in PUSHES:
            path, home = _steepest_descent(surface, top + push * way, fmax / ON_SURROGATE, is_home)
            if home or surface(path[-1:])[0][0] < saddle.energy - LEFT:
                break
        return path, home

    sides = [down(mode), down(-mode)]
    # The side that faces away from the start is paid for only if the surrogate has it curve back there.
    path, home = next((side for side in sides if side[1]), sides[0])
    sigmas = surface.sigmas(path)
    fresh = [
        min(space.distance(each, call.positions) for call in calls) > SAME_POINT
        for each in space.positions(path)
    ]
    if (sigmas * fresh).max() > SURE:
        return path[(sigmas * fresh).argmax()]
    if home:
        return True
    end = space.positions(path[-1])
    rests = any(
        space.force_at(call) < max(fmax, AT_REST) and space.distance(end, call.positions) < SAME_WELL[0] / 2
        for call in calls
        if call.energy < saddle.energy - LEFT
    )
    return False if rests or not fresh[-1] else path[-1]


def _steepest_descent(
    surface: GPPosterior, point: np.ndarray, tolerance: float, is_home: Callable[[np.ndarray, float], bool]
) -> tuple[np.ndarray, bool]:
    """The points down to a minimum, to home, or to the edge of the data, and whether they got home.

    The steps are short, since a quasi-Newton step could jump into another well.
    """
    path, radius, length = [point], trust_radius(surface, point[None]), STEP
    (energy,), (gradient,) = surface(point[None])
    for step in range(MAX_STEPS):
        if is_home(path[-1], energy):
            return np.array(path), True
        if np.abs(gradient).max() < tolerance or length < 1e-4 or surface.novelty(path[-1][None])[0] > radius:
            break
        if step % 20 == 0:
            preconditioner = Preconditioner(surface.pairs, path[-1][None])
        direction = -preconditioner.solve(gradient)
        trial = path[-1] + length * direction / np.linalg.norm(direction)
        (lower,), (slope,) = surface(trial[None])
        if lower < energy:
            path.append(trial)
            energy, gradient, length = lower, slope, min(1.3 * length, STEP)
        else:
            length /= 2
    return np.array(path), False

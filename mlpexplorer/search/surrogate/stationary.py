"""The way to a minimum or a saddle of the surrogate, as far as the surrogate can be trusted."""

from collections.abc import Callable

import numpy as np
from scipy.linalg import null_space
from scipy.optimize import minimize

from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.surrogate.curvature import PROBE, hessian_at
from mlpexplorer.search.surrogate.model import Surface, trust_radius

MAX_STEPS, CHECKED_POINTS = 200, 9  # of L-BFGS, and on each of its steps against the trust radius
CLIMBING_STEPS, HESSIAN_EVERY = 60, 8  # a fresh Hessian is surer than an updated one, and slower
DOWNWARD = -0.1  # eV/Å²; a mode under this is followed, wherever it points
SAME_MODE = 0.7  # the overlap with the last mode at which a weaker downward one is followed too
SAME_WELL = 0.3, 0.03  # Å and eV; a descent on the surrogate that ends so near a true minimum has found it
LEFT = 0.01  # eV; a descent that ends less far below its saddle is still on the plateau of a broken bond
LEANING = 10  # tolerances; in a well, a climb keeps its direction unless the slope against it is larger


def minimised(model: Surface, start: np.ndarray, tolerance: float, stride: float) -> np.ndarray:
    """L-BFGS until the gradient is under `tolerance`, or a coordinate has moved by `stride`."""
    radius, trusted, zero = trust_radius(model, start[None]), [start], model(start[None])[0][0]

    def energy(point: np.ndarray) -> tuple[float, np.ndarray]:
        energies, gradients = model(point[None])
        return energies[0] - zero, gradients[0]

    def check(point: np.ndarray) -> None:
        line = np.linspace(trusted[-1], point, CHECKED_POINTS)
        inside = (model.novelty(line) <= radius) & (np.abs(line - start).max(1) <= stride)
        trusted.append(point.copy() if inside.all() else line[max(inside.argmin() - 1, 1)])
        if not inside.all():
            raise StopIteration

    options = {"gtol": tolerance, "ftol": 0, "maxiter": MAX_STEPS}
    minimize(energy, start, jac=True, method="L-BFGS-B", callback=check, options=options)
    return trusted[-1]


def climbed(
    model: Surface,
    space: FreeCoordinates,
    point: np.ndarray,
    mode: np.ndarray,
    tolerance: float,
    too_far: Callable[[np.ndarray], bool],
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Rational-function steps up one mode and down the rest.

    Gives the last point and mode, and whether it came to a saddle or to the edge of where it may go.
    """
    radius, gradient = trust_radius(model, point[None]), model(point[None])[1][0]
    for count in range(CLIMBING_STEPS):
        if count % HESSIAN_EVERY == 0:
            hessian = hessian_at(model, space, point)
        curvatures, modes = _followed(hessian, mode)
        mode, slopes = modes[0], modes @ gradient
        if count and curvatures[0] < 0 and np.abs(gradient).max() < tolerance:
            return point, mode, True
        steps = -2 * slopes / (np.abs(curvatures) + np.sqrt(curvatures**2 + 4 * slopes**2) + 1e-12)
        # In a well, only a full step leads out.
        steps[0] = -steps[0] if curvatures[0] < 0 else PROBE * np.sign(slopes[0] + LEANING * tolerance)
        step = steps @ modes * min(1, PROBE / (np.linalg.norm(steps) + 1e-30))
        point = point + step
        before, gradient = gradient, model(point[None])[1][0]
        if model.novelty(point[None])[0] > radius or too_far(point):
            return point, mode, True
        hessian = hessian + _bofill(step, gradient - before - hessian @ step)
    return point, mode, False


def _followed(hessian: np.ndarray, last: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Curvatures and modes as rows, with the one to climb first.

    That is the lowest once it curves down, and until then `last`: the soft modes of a well lead anywhere.
    """
    curvatures, modes = np.linalg.eigh(hessian)
    if curvatures[0] < DOWNWARD or (curvatures[0] < 0 and abs(last @ modes[:, 0]) > SAME_MODE):
        return curvatures, modes.T * np.copysign(1, last @ modes)[:, None]
    across = null_space(last[None])
    curvatures, modes = np.linalg.eigh(across.T @ hessian @ across)
    return np.r_[last @ hessian @ last, curvatures], np.vstack([last, modes.T @ across.T])


def _bofill(step: np.ndarray, miss: np.ndarray) -> np.ndarray:
    """Bofill's Hessian update, which allows negative curvature."""
    along, length, size = miss @ step, step @ step + 1e-30, miss @ miss + 1e-30
    powell = (np.outer(miss, step) + np.outer(step, miss) - along * np.outer(step, step) / length) / length
    share = along**2 / (length * size)
    return along / (length * size) * np.outer(miss, miss) + (1 - share) * powell

"""The way down to a minimum of the surrogate, as far as the surrogate can be trusted."""

import numpy as np
from scipy.optimize import minimize

from mlpexplorer.search.surrogate.model import Model, trust_radius

MAX_STEPS, CHECKED_POINTS = 200, 9  # of L-BFGS, and on each of its steps against the trust radius


def minimised(model: Model, start: np.ndarray, tolerance: float, stride: float) -> np.ndarray:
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

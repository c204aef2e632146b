"""Searches from one structure: `ml_dimer` for a saddle, and `ml_minimize` for a minimum."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mlpexplorer.data.structures import Structure
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Record
from mlpexplorer.search.calculators import CalculatorSource
from mlpexplorer.search.driver import Driver
from mlpexplorer.search.end_points import Route, read_start
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.local_goals import MinimumGoal, SaddleGoal
from mlpexplorer.search.options import Options
from mlpexplorer.search.result import Search
from mlpexplorer.search.surrogate import Aids
from mlpexplorer.search.true_calculator import Call


def ml_minimize(
    atoms: Structure,
    calculator: CalculatorSource,
    *,
    fmax: float = 0.05,
    max_calls: int = 100,
    **options: Any,
) -> Search:
    """Relax to the nearest minimum, which is `search.minimum`. `atoms` is not changed.

    The other options are `ml_neb`'s folder, guide, surrogate, data, executor and log.
    """
    driver, route = Driver(calculator, Options(fmax, max_calls), **options), read_start(atoms)

    def goal(freedom: Freedom, start: Record, ends: list[Call], aids: Aids) -> MinimumGoal:
        return MinimumGoal(route.waypoints[0], freedom, ends[0], driver.options, aids)

    return driver.run("minimize", route, goal)


def ml_dimer(
    atoms: Structure,
    calculator: CalculatorSource,
    *,
    direction: ArrayLike | None = None,
    fmax: float = 0.05,
    max_calls: int = 100,
    **options: Any,
) -> Search:
    """Climb from a minimum or a guess to a first-order saddle. `search.barrier` counts from `atoms`.

    `direction`, shaped (atoms, 3), is the motion to start along. The other options are `ml_minimize`'s.
    """
    driver, route = Driver(calculator, Options(fmax, max_calls), **options), read_start(atoms)
    mode = None if direction is None else _free_direction(direction, route)

    def goal(freedom: Freedom, start: Record, ends: list[Call], aids: Aids) -> SaddleGoal:
        return SaddleGoal(route.waypoints[0], freedom, ends[0], driver.options, aids, mode)

    return driver.run("dimer", route, goal, direction=[] if mode is None else mode)


def _free_direction(direction: ArrayLike, route: Route) -> np.ndarray:
    vectors, freedom = np.asarray(direction, float), Freedom(route.waypoints[0], route.molecule)
    if vectors.shape != freedom.origin.shape or not np.isfinite(vectors).all():
        raise InputError(f"direction needs three numbers for each of the {len(freedom.origin)} atoms.")
    mode, rigid = freedom.components(vectors), freedom.rigid_motions(np.zeros((1, freedom.size)))[0]
    mode -= rigid.T @ (rigid @ mode)
    if np.linalg.norm(mode) <= 1e-6 * np.linalg.norm(vectors):
        raise InputError("direction moves nothing but fixed coordinates or the whole structure.")
    return mode / np.linalg.norm(mode)

"""The three searches: `ml_neb` between two minima, and `ml_dimer` and `ml_minimize` from one structure."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from mlpexplorer.calculators.electrons import checked_state
from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.data.structures import Elements, Frames, Structure, read_structure
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method
from mlpexplorer.search.band.goal import BandGoal
from mlpexplorer.search.driver import Driver
from mlpexplorer.search.geometry.end_points import Route, read_route, read_start
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.geometry.path import IMAGES
from mlpexplorer.search.loop import Log
from mlpexplorer.search.one_end.min_mode import SaddleGoal
from mlpexplorer.search.one_end.minimum import MinimumGoal
from mlpexplorer.search.options import SearchOptions
from mlpexplorer.search.prior_data import Data
from mlpexplorer.search.records import Start
from mlpexplorer.search.result import Search
from mlpexplorer.search.surrogate.options import SurrogateOptions

POOLED_IMAGES = 4  # in each round on an executor; more takes fewer rounds, and more calls


def ml_neb(
    initial: Structure | Frames,
    final: Structure | None = None,
    calculator: CalculatorSource = None,
    *,
    fmax: float = 0.05,
    folder: str | os.PathLike[str] | None = None,
    max_calls: int = 100,
    images: int = IMAGES,
    path: Frames | None = None,
    relax_ends: bool | str = "auto",
    reorder: bool | None = None,
    use_initial_cell: bool = False,
    charge: float | None = None,
    multiplicity: int | None = None,
    format: str | None = None,
    elements: Elements = None,
    verify: str = "saddle",
    evaluate: str | int | None = None,
    guide: CalculatorSource | str | None = "auto",
    surrogate: str | Method | None = None,
    data: Data | None = None,
    executor: Any = None,
    log: Log | None = None,
) -> Search:
    """Find the saddle between two minima in as few true calls as possible.

    Args:
        initial: The initial state, as `ase.Atoms` or a file. With no `final` it is a whole band: a list, one
            file, or a folder of images. It is not changed.
        final: The final state, as `ase.Atoms` or a file.
        calculator: An ASE calculator, or a function of no arguments that makes one.
        fmax: The largest true force on an atom at the saddle, in eV/Å.
        folder: Keeps every call on disk. Calling again with the same folder resumes.
        max_calls: The most true calls between the end points, those of earlier runs in `folder` included.
        images: The size of the returned band, end points included.
        path: Structures, or a file of them, that the first path passes through.
        relax_ends: "auto" relaxes an end whose true force is over `fmax`, True both, and False neither.
        reorder: True renumbers the final state to fit the initial one, and False trusts its order. By
            default, an order that looks like a mistake is refused.
        use_initial_cell: Whether to scale the final state into the initial state's cell.
        charge: The total charge in e, in place of what the end points say.
        multiplicity: 2S + 1, in place of what the end points say.
        format: The files' format, where they do not tell it.
        elements: The elements of atom types that the files only number, such as "Cu,Ag".
        verify: "saddle"; "steps" for every intermediate and every saddle between them; or "band" for a true
            NEB force under `fmax` on every image.
        evaluate: The images of each round: "one", "band" or a number. By default one, or four on an executor.
        guide: A cheap calculator or its name; the surrogate learns only the difference from it. "auto" takes
            one that suits the system if the calculator is far slower, and None takes none.
        surrogate: A method whose potential proposes the points, in place of the Gaussian process.
        data: Earlier results of the same calculator: structures, a Dataset, a search, or their files.
        executor: A `concurrent.futures.Executor` or a Dask client that makes the calls.
        log: Gets a line of text for each call and each note, as `print` would.

    Returns:
        The search. Its `barrier`, in eV, is None unless it has converged.

    Raises:
        InputError: If the input has a mistake, or `folder` holds another search.
        CalculatorError: If the calculator fails at an end point.
    """
    if evaluate is None:
        evaluate = "one" if executor is None else POOLED_IMAGES
    options = SearchOptions(fmax, max_calls, images, verify, evaluate, relax_ends)
    state = checked_state(charge, multiplicity)
    route = read_route(
        initial, final, path, reorder, use_initial_cell, state, format=format, elements=elements
    )
    atoms = route.waypoints[0]

    def goal(
        space: FreeCoordinates, start: Start, ends: list[SinglePoint], surrogate: SurrogateOptions
    ) -> BandGoal:
        assert start.path is not None
        return BandGoal(
            atoms, space, ends, start.path, options, surrogate.prior_data, len(route.waypoints) > 2
        )

    driver = Driver(calculator, options, folder, guide, surrogate, data, executor, log)
    return driver.run("neb", route, goal)


def ml_minimize(
    atoms: Structure,
    calculator: CalculatorSource,
    *,
    fmax: float = 0.05,
    max_calls: int = 100,
    **options: Any,
) -> Search:
    """Relax a structure to the nearest minimum in as few true calls as possible.

    Args:
        atoms: The start, as `ase.Atoms` or a file. It is not changed.
        calculator: An ASE calculator, or a function of no arguments that makes one.
        fmax: The largest true force on an atom at the minimum, in eV/Å.
        max_calls: The most true calls after the one at the start.
        **options: The `folder`, `guide`, `surrogate`, `data`, `executor`, `log`, `charge`, `multiplicity`,
            `format` and `elements` of `ml_neb`.

    Returns:
        The search. Its `minimum` is None unless it has converged.
    """
    driver, route = _set_up(atoms, calculator, SearchOptions(fmax, max_calls), **options)

    def goal(
        space: FreeCoordinates, start: Start, ends: list[SinglePoint], surrogate: SurrogateOptions
    ) -> MinimumGoal:
        return MinimumGoal(route.waypoints[0], space, ends[0], fmax)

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
    """Climb from a minimum or a guess to a first-order saddle.

    Args:
        atoms: The start, as `ase.Atoms` or a file. It is not changed.
        calculator: An ASE calculator, or a function of no arguments that makes one.
        direction: The motion to start along, shaped (atoms, 3). By default a soft motion.
        fmax: The largest true force on an atom at the saddle, in eV/Å.
        max_calls: The most true calls after the one at the start.
        **options: As for `ml_minimize`.

    Returns:
        The search. Its `barrier`, in eV, is None unless `atoms` is a minimum that the saddle leads back to.
    """
    driver, route = _set_up(atoms, calculator, SearchOptions(fmax, max_calls), **options)
    mode = None if direction is None else _free_direction(direction, route)

    def goal(
        space: FreeCoordinates, start: Start, ends: list[SinglePoint], surrogate: SurrogateOptions
    ) -> SaddleGoal:
        return SaddleGoal(route.waypoints[0], space, ends[0], fmax, mode)

    return driver.run("dimer", route, goal, direction=[] if mode is None else mode)


def _set_up(
    atoms: Structure,
    calculator: CalculatorSource,
    options: SearchOptions,
    *,
    charge: float | None = None,
    multiplicity: int | None = None,
    format: str | None = None,
    elements: Elements = None,
    **shared: Any,
) -> tuple[Driver, Route]:
    route = read_start(
        read_structure(atoms, format=format, elements=elements), checked_state(charge, multiplicity)
    )
    return Driver(calculator, options, **shared), route


def _free_direction(direction: ArrayLike, route: Route) -> np.ndarray:
    vectors, space = np.asarray(direction, float), FreeCoordinates(route.waypoints[0], route.molecule)
    if vectors.shape != space.origin.shape or not np.isfinite(vectors).all():
        raise InputError(f"direction needs three numbers for each of the {len(space.origin)} atoms.")
    mode, rigid = space.components(vectors), space.rigid_motions(np.zeros((1, space.size)))[0]
    mode -= rigid.T @ (rigid @ mode)
    if np.linalg.norm(mode) <= 1e-6 * np.linalg.norm(vectors):
        raise InputError("direction moves nothing but fixed coordinates or the whole structure.")
    return mode / np.linalg.norm(mode)

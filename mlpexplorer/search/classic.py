"""ASE's climbing-image NEB on the true calculator, to compare against."""

import os
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.mep import NEB
from ase.optimize import BFGS
from scipy.interpolate import make_interp_spline

from mlpexplorer.calculators.electrons import settle_state
from mlpexplorer.calculators.evaluators import evaluator_for
from mlpexplorer.calculators.identity import identity
from mlpexplorer.calculators.programs import check_settings
from mlpexplorer.calculators.source import CalculatorSource, resolve_calculator
from mlpexplorer.calculators.true_calculator import JournalledCalculator, SinglePoint, TrueCalculator
from mlpexplorer.data.structures import Frames, Structure, placed
from mlpexplorer.runs.journal import open_journal
from mlpexplorer.search.folder.checks import check_calculator, check_folder, header_for, repeated
from mlpexplorer.search.geometry.end_points import Route, read_route
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates, largest_force
from mlpexplorer.search.start import opening_path


class Classic(NamedTuple):
    """What `classic_neb` found.

    Attributes:
        converged: Whether every image's NEB force is under fmax.
        barrier: In eV. None unless converged.
        calls: True single points, end points excluded.
        forces: The largest NEB force after each step, in eV/Å.
        steps: The calls up to each step.
    """

    converged: bool
    barrier: float | None
    calls: int
    forces: list[float]
    steps: list[int]


class _OutOfCalls(Exception):
    """ASE's optimisers count steps, and some make several calls in one."""


def classic_neb(
    initial: Structure,
    final: Structure,
    calculator: CalculatorSource,
    *,
    fmax: float = 0.05,
    images: int = 7,
    max_calls: int = 1500,
    optimiser: Any = BFGS,
    start: str = "idpp",
    path: Frames | None = None,
    reorder: bool | None = None,
    folder: str | os.PathLike[str] | None = None,
    log: Callable[[str], object] | None = None,
    follow: Callable[[Classic], object] | None = None,
) -> Classic:
    """Run ASE's climbing-image NEB from the same checked end points as `ml_neb`, to count its calls.

    Args:
        initial: The initial state, as `ase.Atoms` or a file.
        final: The final state.
        calculator: An ASE calculator, or a function of no arguments that makes one.
        fmax: The largest NEB force on an atom, in eV/Å.
        images: The size of the band, end points included.
        max_calls: The most true calls, those of earlier runs in `folder` included.
        optimiser: One of ASE's optimiser classes.
        start: ASE's interpolation, "idpp" or "linear".
        path: As for `ml_neb`. The band then starts on the first path of that search, in place of `start`.
        reorder: As for `ml_neb`.
        folder: Keeps every call on disk. Calling again with the same folder resumes.
        log: Gets a line of text for each step, as `print` would.
        follow: Gets the unconverged result so far after each step.

    Returns:
        The barrier and the calls that it took.
    """
    route = read_route(initial, final, path, reorder)
    first, made = route.waypoints[0], resolve_calculator(calculator)
    check_settings(made)
    settle_state(first, made)
    header = header_for("classic", route.waypoints, identity(made), {})
    neb = _first_band(route, images, start)

    def report(so_far: Classic) -> None:
        if log:
            log(f"{so_far.calls:4} calls  force {so_far.forces[-1]:7.3f} eV/Å")
        if follow:
            follow(so_far)

    with open_journal(folder, header) as journal:
        check_folder(journal, header)
        true = TrueCalculator(evaluator_for(calculator, made, first, None, journal.folder), journal)
        if true.calls:
            stored, last = journal.header["calculator"], true.calls[-1]
            whose = f"{folder} holds a classic NEB with"
            check_calculator(
                stored, made, last, lambda: repeated(true.evaluator, last), whose, journal.folder
            )
        # The optimiser takes the same steps again, so a resumed run finds its earlier calls in the journal.
        return _relax(neb, optimiser(neb, logfile=None), true, fmax, max_calls, report)


def _first_band(route: Route, images: int, start: str) -> NEB:
    first, *between, last = route.waypoints
    band: list[Atoms] = [first.copy() for _ in range(images - 1)] + [last.copy()]
    if between:
        path = opening_path(route.waypoints, FreeCoordinates(first, route.molecule))
        along = make_interp_spline(np.linspace(0, images - 1, len(path)), path, k=1)
        band[1:-1] = [placed(first, along(place)) for place in range(1, images - 1)]
    free = not first.pbc.any() and not first.constraints
    neb = NEB(band, climb=True, method="improvedtangent", remove_rotation_and_translation=free)
    if not between:
        neb.interpolate(start, apply_constraint=True)
    return neb


def _relax(
    neb: NEB,
    relaxation: Any,
    true: TrueCalculator,
    fmax: float,
    max_calls: int,
    report: Callable[[Classic], None],
) -> Classic:
    band, forces, steps = neb.images, list[float](), list[int]()

    def spent() -> int:
        return sum(image.calc.calls for image in band[1:-1])

    def evaluate(positions: np.ndarray) -> SinglePoint:
        if spent() >= max_calls:
            raise _OutOfCalls
        return true(positions)

    def record() -> None:
        forces.append(largest_force(neb.get_forces()))
        steps.append(spent())
        report(Classic(False, None, spent(), [*forces], [*steps]))

    for image in band:
        image.calc = JournalledCalculator(evaluate)
    zero, _ = band[0].get_potential_energy(), band[-1].get_potential_energy()
    relaxation.attach(record)
    with suppress(_OutOfCalls):
        if relaxation.run(fmax=fmax, steps=max_calls):
            barrier = max(image.get_potential_energy() for image in band) - zero
            return Classic(True, barrier, spent(), forces, steps)
    return Classic(False, None, spent(), forces, steps)

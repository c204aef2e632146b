"""From checked structures to a search's start: the true calls at its ends, and the first path."""

from collections.abc import Callable
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator
from ase.optimize import BFGS

from mlpexplorer.data.structures import name_atoms
from mlpexplorer.runs.journal import Record
from mlpexplorer.search.end_points import Route, check_distinct
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.path import first_path, straight
from mlpexplorer.search.plane import Plane
from mlpexplorer.search.surrogate import pairs_along, threads_for
from mlpexplorer.search.true_calculator import Call, TrueCalculator

MAX_RELAXATION_STEPS = 200


class Journalled(BaseCalculator):
    """Lets ASE's own tools use the true calculator. A resumed one replays its steps from the journal."""

    implemented_properties = ("energy", "free_energy", "forces")  # type: ignore[assignment]

    def __init__(self, evaluate: Callable[[np.ndarray], Call]) -> None:
        super().__init__()
        self._evaluate, self.calls = evaluate, 0

    def calculate(self, atoms: Atoms, properties: Any, system_changes: Any) -> None:
        call, self.calls = self._evaluate(atoms.positions), self.calls + 1
        self.results = {"energy": call.energy, "free_energy": call.energy, "forces": call.forces.copy()}


def start_record(
    true: TrueCalculator,
    route: Route,
    freedom: Freedom,
    fmax: float,
    relax_ends: bool,
    log: Callable[[str], None],
) -> Record:
    waypoints, warnings, kind = route.waypoints, [], true.journal.header["kind"]
    states = dict(zip(("initial", "final"), waypoints[:: max(len(waypoints) - 1, 1)], strict=False))

    def report(which: str, call: Call) -> Call:
        log(f"{which:19}  true {call.energy:.4f} eV  force {freedom.force_at(call):.3f} eV/Å")
        return call

    for which, atoms in states.items() if relax_ends else ():
        atoms.calc = Journalled(lambda positions: report(f"relax {which}", true(positions)))  # noqa: B023
        BFGS(atoms, logfile=None).run(fmax=fmax, steps=MAX_RELAXATION_STEPS)
    ends = true.require([atoms.positions for atoms in states.values()])
    for which, end in zip(states, ends, strict=True):
        forces = np.linalg.norm(freedom.constrain(report(which, end).forces), axis=1)
        if forces.max() > fmax and kind != "minimize":
            if kind != "neb":
                advice = "For a barrier, subtract your minimum's energy from the saddle's"
            elif relax_ends:
                advice = "Relaxation did not converge"
            else:
                advice = "relax_ends (--relax-ends) relaxes it first"
            warnings.append(
                f"The {which} state is not a minimum: the force on "
                f"{name_atoms(waypoints[0], [forces.argmax()])} is {forces.max():.3f} eV/Å, and fmax is "
                f"{fmax:g}. Barriers count from it as it is. {advice}."
            )
    path = None
    if len(ends) == 2:
        check_distinct(waypoints[0], waypoints[-1], "relaxed end points")
        path = opening_path(waypoints, freedom)
    return {
        "record": "start",
        "ends": [true.calls.index(end) for end in ends],
        "calls": len(true.calls),
        "notes": route.notes,
        "warnings": warnings,
        "fmax": fmax,
        "path": path,
        "plane": vars(Plane.around(freedom, path)) if freedom.size == 2 and path is not None else None,
    }


def opening_path(waypoints: list[Atoms], freedom: Freedom) -> np.ndarray:
    """The positions of the first band."""
    points = freedom.coordinates(np.array([atoms.positions for atoms in waypoints]))
    with threads_for(freedom.size):
        rough = straight(points, 5) if len(points) == 2 else points
        return freedom.positions(first_path(pairs_along(waypoints[0], freedom, rough), points))

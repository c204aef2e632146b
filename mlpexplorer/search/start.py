"""From checked end points to a first path: the true calls at the two ends, and their relaxation."""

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
from mlpexplorer.search.iteration import largest_force
from mlpexplorer.search.loop import pairs_along
from mlpexplorer.search.path import first_path, straight
from mlpexplorer.search.plane import Plane
from mlpexplorer.search.surrogate import threads_for
from mlpexplorer.search.true_calculator import Call, TrueCalculator

MAX_RELAXATION_STEPS = 200


class Journalled(BaseCalculator):
    """Lets an ASE optimiser use the true calculator. A resumed one replays its steps from the journal."""

    implemented_properties = ("energy", "free_energy", "forces")  # type: ignore[assignment]

    def __init__(self, evaluate: Callable[[np.ndarray], Call]) -> None:
        super().__init__()
        self._evaluate, self.calls = evaluate, 0

    def calculate(self, atoms: Atoms, properties: Any, system_changes: Any) -> None:
        call, self.calls = self._evaluate(atoms.positions), self.calls + 1
        self.results = {"energy": call.energy, "free_energy": call.energy, "forces": call.forces}


def start_record(
    true: TrueCalculator,
    route: Route,
    freedom: Freedom,
    fmax: float,
    relax_ends: bool,
    log: Callable[[str], None],
) -> Record:
    ends, warnings, waypoints = [], [], route.waypoints
    for which, atoms in ("initial", waypoints[0]), ("final", waypoints[-1]):

        def evaluate(positions: np.ndarray, which: str = which) -> Call:
            known, call = true.finished(positions), true(positions)
            if not known:
                force = largest_force(freedom.constrain(call.forces))
                log(f"{which:19}  true {call.energy:.4f} eV  force {force:.3f} eV/Å")
            return call

        if relax_ends:
            atoms.calc = Journalled(evaluate)
            BFGS(atoms, logfile=None).run(fmax=fmax, steps=MAX_RELAXATION_STEPS)
        ends.append(evaluate(atoms.positions))
        forces = np.linalg.norm(freedom.constrain(ends[-1].forces), axis=1)
        if forces.max() > fmax:
            advice = (
                "Relaxation did not converge" if relax_ends else "relax_ends (--relax-ends) relaxes it first"
            )
            warnings.append(
                f"The {which} state is not a minimum: the force on {name_atoms(atoms, [forces.argmax()])} is "
                f"{forces.max():.3f} eV/Å, and fmax is {fmax:g}. Barriers count from it as it is. {advice}."
            )
    check_distinct(waypoints[0], waypoints[-1], "relaxed end points")
    path = opening_path(waypoints, freedom)
    return {
        "record": "start",
        "ends": [true.calls.index(end) for end in ends],
        "notes": route.notes,
        "warnings": warnings,
        "fmax": fmax,
        "path": path,
        "plane": vars(Plane.around(freedom, path)) if freedom.size == 2 else None,
    }


def opening_path(waypoints: list[Atoms], freedom: Freedom) -> np.ndarray:
    """The positions of the first band."""
    points = freedom.coordinates(np.array([atoms.positions for atoms in waypoints]))
    with threads_for(freedom.size):
        rough = straight(points, 5) if len(points) == 2 else points
        return freedom.positions(first_path(pairs_along(waypoints[0], freedom, rough), points))

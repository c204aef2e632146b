"""From checked structures to a search's start: its true ends, relaxed if need be, and a first path."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import SinglePoint, TrueCalculator, is_at, labelled
from mlpexplorer.data.structures import name_atoms, placed, write_frames
from mlpexplorer.descriptors.bonds import changed_bonds, is_separated
from mlpexplorer.errors import InputError
from mlpexplorer.runs.ranks import is_first_rank, on_first_rank
from mlpexplorer.search.geometry.end_points import Route
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.geometry.path import first_path, straight
from mlpexplorer.search.geometry.plane import Plane
from mlpexplorer.search.loop import END_NAMES, Loop, run_loops
from mlpexplorer.search.one_end.local_goal import LocalState
from mlpexplorer.search.one_end.minimum import MinimumGoal
from mlpexplorer.search.options import SearchOptions
from mlpexplorer.search.plan import SearchPlan
from mlpexplorer.search.records import History, Start, outcomes_of, record_for
from mlpexplorer.search.result import remove_outdated_files
from mlpexplorer.search.surrogate.gaussian_process import pairs_along, threads_for
from mlpexplorer.search.surrogate.guide import Guide
from mlpexplorer.search.surrogate.options import SurrogateOptions

RELAXATION_CALLS = 100  # for each end point, unless max_calls is more
SAME_MINIMUM = 0.25, 0.01  # Å and eV; two relaxations into one well end about this close


@dataclass(frozen=True)
class StartBuilder:
    """Writes a start record, unless the journal's last one holds under these options."""

    true: TrueCalculator
    route: Route
    space: FreeCoordinates
    options: SearchOptions
    log: Callable[[str], None]

    @property
    def given(self) -> list[np.ndarray]:
        """The positions of the one or two ends, as the user gave them."""
        waypoints = self.route.waypoints
        return [atoms.positions for atoms in waypoints[:: max(len(waypoints) - 1, 1)]]

    def build(self, guide: Callable[[], Guide | None]) -> Start:
        """If a relaxation stops short, the start is not `settled`, and a result that says why follows it.

        `guide` is asked for once the given ends have their results, since those may choose it.
        """
        journal, relax = self.true.journal, self.options.relax_ends
        last = History(journal.header, journal.records).start
        if last and self._holds(last):
            return last
        if last:
            on_first_rank(remove_outdated_files, journal)
        given = self.true.require(self.given)
        for name, call in zip(END_NAMES, given, strict=False):
            self.log(f"{name:19}  true {call.energy:.4f} eV  force {self.space.force_at(call):.3f} eV/Å")
        ends = [self.true.calls[index] for index in last.ends] if last and relax else given
        unsettled = last is not None and not last.settled
        loops = [
            self._relaxation(end, list(dict.fromkeys([given[end], call])), guide())
            for end, call in enumerate(ends)
            if relax is True
            or (relax and self.space.force_at(given[end] if unsettled else call) > self.options.fmax)
        ]
        ends, stopped = list(ends), []
        for loop, result in zip(loops, run_loops(loops, self.log), strict=True):
            if result.status == "converged" and result.snapshot:
                ends[loop.end or 0] = self.true(result.snapshot.positions[result.snapshot.image])
            else:
                cause = f"The {END_NAMES[loop.end or 0]} state could not be relaxed. {result.message}"
                stopped.append(replace(result, message=cause, snapshot=None))
        if loops and not stopped:
            self._check_distinct(*ends)
        start = on_first_rank(self._start, given, ends, not stopped)
        journal.append(record_for(start))
        if stopped:
            journal.append(record_for(stopped[0]))
        return start

    def _holds(self, start: Start) -> bool:
        ends, relax = [self.true.calls[index] for index in start.ends], self.options.relax_ends
        if not start.settled:
            return False
        if not relax:
            return all(map(is_at, ends, self.given))
        before = start.relax_ends
        if before is None:
            before = self.true.journal.header["choices"].get("relax_ends")
        return max(map(self.space.force_at, ends)) <= self.options.fmax and (
            relax == "auto" or before is True
        )

    def _relaxation(self, end: int, calls: list[SinglePoint], guide: Guide | None) -> Loop:
        options = replace(self.options, max_calls=max(self.options.max_calls, RELAXATION_CALLS))
        goal = _EndGoal(
            self.route.waypoints[0], self.space, calls[0], options.fmax, partial(self._check_bonds, end)
        )
        return Loop(self.true, calls, self.space, goal, options, SurrogateOptions(guide), end=end)

    def _check_bonds(self, end: int, best: SinglePoint) -> None:
        atoms, folder = placed(self.route.waypoints[0], self.given[end]), self.true.journal.folder
        changes = [
            f"the bond between {name_atoms(atoms, pair)} {verb}"
            for verb, pairs in zip(("breaks", "forms"), changed_bonds(atoms, best.positions), strict=True)
            for pair in pairs[:2]
        ]
        if not changes:
            return
        file = folder and folder / f"relaxed-{END_NAMES[end]}.traj"
        if file and is_first_rank():
            write_frames(file, labelled(atoms, best))
        raise InputError(
            f"Relaxing the {END_NAMES[end]} state changes its bonding: {', and '.join(changes)}. With this "
            "calculator it is no minimum, so there is no barrier to count from it. "
            f"{f'See where it went in {file}. ' * bool(file)}Start from another geometry, or pass "
            "relax_ends=False (--no-relax-ends) to keep it as it is."
        )

    def _check_distinct(self, initial: SinglePoint, final: SinglePoint) -> None:
        if self.space.distance(initial.positions, final.positions) < SAME_MINIMUM[0] and (
            abs(initial.energy - final.energy) < SAME_MINIMUM[1]
        ):
            raise InputError(
                "The relaxed end points are identical: both fall into the same minimum, so there is no "
                "barrier between them. Start from two stable structures."
            )

    def _start(self, given: list[SinglePoint], ends: list[SinglePoint], settled: bool) -> Start:
        atoms, journal, path = self.route.waypoints[0], self.true.journal, None
        notes = self.route.notes + [
            f"The {name} state was relaxed, by {call.energy - before.energy:z.3f} eV. No atom moved "
            f"more than {self.space.distance(before.positions, call.positions):.2f} Å."
            for name, before, call in zip(END_NAMES, given, ends, strict=False)
            if call is not before
        ]
        if len(ends) == 2:
            first, last = (placed(atoms, end.positions) for end in ends)
            path = opening_path([first, *self.route.waypoints[1:-1], last], self.space)
        history = History(journal.header, journal.records)
        return Start(
            ends=[self.true.calls.index(end) for end in ends],
            calls=history.attempts - len(outcomes_of(history.rounds())),
            notes=notes,
            fmax=self.options.fmax,
            relax_ends=self.options.relax_ends,
            settled=settled,
            path=path,
            plane=Plane.around(self.space, path) if self.space.size == 2 and path is not None else None,
        )


@dataclass(frozen=True)
class _EndGoal(MinimumGoal):
    """Passes each lowest point to `check`, so that a collapse is not paid for to its end."""

    check: Callable[[SinglePoint], None]

    @cached_property
    def thorough(self) -> bool:
        """Reactants that the user has set apart always have a way down, into their complex."""
        return not is_separated(placed(self.atoms, self.start.positions))

    def plan(
        self, calls: list[SinglePoint], state: LocalState | None, surrogate: SurrogateOptions
    ) -> SearchPlan:
        self.check(min(calls, key=lambda call: call.energy))
        return super().plan(calls, state, surrogate)._replace(shown=None)  # no page shows these steps


def opening_path(waypoints: list[Atoms], space: FreeCoordinates) -> np.ndarray:
    """The positions of the first band."""
    points = space.coordinates(np.array([atoms.positions for atoms in waypoints]))
    with threads_for(space.size):
        rough = straight(points, 5) if len(points) == 2 else points
        return space.positions(first_path(pairs_along(waypoints[0], space, rough), points))

"""The active-learning loop: plan on the surrogate, make the true calls, and plan again.

It knows nothing of what the goal looks for. All its state is in the journal, so it resumes from any record.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Protocol

import numpy as np

from mlpexplorer.calculators.true_calculator import (
    Failure,
    Geometry,
    Outcome,
    SinglePoint,
    TrueCalculator,
    is_at,
)
from mlpexplorer.data.checks.jumps import jumps_among
from mlpexplorer.runs.ranks import agreed, on_first_rank
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates, evaluated_images
from mlpexplorer.search.geometry.plane import Plane
from mlpexplorer.search.options import SearchOptions
from mlpexplorer.search.plan import Goal, SearchPlan, SearchVerdict, ShownPath, Waystations
from mlpexplorer.search.records import (
    History,
    PlannedStep,
    Result,
    Round,
    Snapshot,
    Stations,
    calls_of,
    decode,
    encode,
    outcomes_of,
    record_for,
)
from mlpexplorer.search.surrogate.gaussian_process import coordinates_of, threads_for
from mlpexplorer.search.surrogate.model import WIDENING
from mlpexplorer.search.surrogate.options import SurrogateOptions

# When to give up. Higher counts forgive more, and waste more calls on a calculator that needs mending.
STALLED_CALLS, STALLED_WITHIN = 10, 0.01  # calls within so many Å of each other, and still no verdict
FAILURES_IN_A_ROW, FAILURES_NEARBY, NEARBY = 4, 6, 0.1  # rounds, and calls within so many Å
LOWER = 0.01  # eV by which another start must end lower, to be taken
# An energy is odd if it is off by so many eV and so many σ. It is checked from so many Å away.
ODD_ENERGY, ODD_SIGMAS, BESIDE = 0.1, 5, 0.04
NEAR_PATH = 2.0  # eV/Å; a call with more force lies far from any path, where surprises are common
GUIDED_PLANS = 40, 10  # at most: before the first true call, and between two rounds of them
# Where a plan expects no force, the model of the guide must be right to fmax divided by this.
AT_REST, ON_GUIDE = ("top", "minimum", "descend"), 6
END_NAMES = "initial", "final"

Log = Callable[[str], object]


class Planner[Ending](Protocol):
    """What asks for rounds of true calls: a search's `Loop`, or active learning."""

    @property
    def true(self) -> TrueCalculator: ...

    def waiting(self) -> Sequence[Geometry]:
        """The geometries of the last plan that have no outcome yet."""

    def log_line(self, outcome: Outcome) -> str: ...

    def advance(self) -> Ending | None:
        """Journal the next plan, or else return how the run ended."""


def run_loops[Ending](loops: Sequence[Planner[Ending]], log: Log) -> list[Ending]:
    """Make calls until each loop has a verdict or a reason to stop.

    The loops share each round of calls, so that a cluster relaxes two end points at once.
    """
    results: dict[Planner[Ending], Ending] = {}
    while running := [loop for loop in loops if loop not in results]:
        asked = [(loop, geometry) for loop in running for geometry in loop.waiting()]
        for outcome in loops[0].true.attempt([geometry for _, geometry in asked]):
            log(next(loop for loop, geometry in asked if is_at(outcome, geometry)).log_line(outcome))
        for loop in running:
            if result := loop.advance():
                results[loop] = result
    return [results[loop] for loop in loops]


@dataclass(frozen=True, eq=False)
class Loop:
    true: TrueCalculator
    first_calls: list[SinglePoint]  # what the goal starts from; energies count from the first
    space: FreeCoordinates
    goal: Goal
    options: SearchOptions
    surrogate: SurrogateOptions
    plane: Plane | None = None
    end: int | None = None  # 0 or 1 if this relaxes that end point, whose calls tell nothing of the path

    def waiting(self) -> list[np.ndarray]:
        """The geometries of the last plan that have no outcome yet."""
        if not (rounds := self._rounds()) or rounds[-1].closed:
            return []
        snapshot, left = rounds[-1].step.snapshot, self.options.max_calls - len(outcomes_of(rounds))
        waiting = [index for index in snapshot.asked if index not in rounds[-1].outcomes]
        return list(snapshot.positions[waiting[: max(left, 0)]])

    def log_line(self, outcome: Outcome) -> str:
        rounds = self._rounds()
        snapshot, number = rounds[-1].step.snapshot, len(outcomes_of(rounds))
        line = f"call {number:3}  {snapshot.reason:9}"
        line = line if self.end is None else f"relax {END_NAMES[self.end]:7} {number:3}  "
        if isinstance(outcome, Failure):
            return f"{line}  {outcome.message}"
        index = next(index for index in snapshot.asked if is_at(outcome, snapshot.positions[index]))
        return (
            f"{line}  true {outcome.energy - self.first_calls[0].energy:8.4f} eV"
            f"  predicted {snapshot.energies[index]:8.4f} ± {snapshot.sigmas[index]:.4f}"
            f"  force {self.space.force_at(outcome):7.3f} eV/Å"
        ) + f"  in {outcome.folder}" * bool(outcome.folder)

    def advance(self) -> Result | None:
        """Journal the next step, or else return the result."""

        def next_record() -> PlannedStep | Result:
            with threads_for(self.space.size):
                return self._next_record()

        guide = self.surrogate.guide
        record = agreed(next_record()) if guide else on_first_rank(next_record)  # a guide may need every rank
        if guide and (
            self.end is None or isinstance(record, PlannedStep)
        ):  # no journal keeps an end's result
            count, results = guide.report()
            record = replace(record, guide_calls=count, guided=results)
        if isinstance(record, Result):
            return record
        self.true.journal.append(record_for(record))
        return None

    def _rounds(self) -> list[Round]:
        return History(self.true.journal.header, self.true.journal.records).rounds(self.end)

    def _plan(self, calls: list[SinglePoint], state: Any) -> tuple[SearchPlan, bool]:
        """With a guide, plans are made on a model of it. Also says whether the guide agrees with this one."""
        plan, guide = self.goal.plan(calls, state, self.surrogate), self.surrogate.guide
        for _ in range(GUIDED_PLANS[len(calls) > len(self.first_calls)]):
            tolerance = self.options.fmax / ON_GUIDE if plan.reason in AT_REST else np.inf
            if not (
                guide
                and plan.model.guide
                and guide.corrects(plan.model.guide, plan.points[0], plan.frames, tolerance)
            ):
                return plan, True
            plan = self.goal.plan(calls, plan.state, self.surrogate)
        return plan, False

    def _first_plan(self, calls: list[SinglePoint]) -> SearchPlan:
        """A guide makes it cheap to set out in several ways, and to take the one that stays lowest."""
        tried = [self._plan(calls, None)]
        if not tried[0][0].model.guide or not (others := self.goal.alternatives(tried[0][0])):
            return tried[0][0]
        tried += [self._plan(calls, state) for state in others]
        plans = [plan for plan, agrees in tried if agrees and plan.reason != "explore"] or [tried[0][0]]
        heights = np.array([plan.model(plan.frames)[0].max() for plan in plans])
        best = plans[(heights < heights.min() + LOWER).argmax()]
        return self._plan(calls, best.state)[0]  # on all that the guide has given since

    def _next_record(self) -> PlannedStep | Result:
        rounds, options = self._rounds(), self.options
        calls = self.first_calls + [call for call in calls_of(rounds) if call not in self.first_calls]
        jumps = jumps_among(calls, len(self.first_calls))
        calls = [call for call in calls if call not in jumps]
        # A plan from before the end points moved is no place to go on from.
        if rounds and not rounds[-1].outdated:
            plan = self._plan(calls, decode(self.goal.state_type, rounds[-1].step.state))[0]
        else:
            plan = self._first_plan(calls)

        plan = self._recheck(plan, calls, list(jumps)) or plan

        def is_useless(outcome: Outcome) -> bool:
            return isinstance(outcome, Failure) or any(is_at(jump, outcome.positions) for jump in jumps)

        # A run that is started again forgives earlier failures, whose cause may have been mended.
        recent = [each for each in rounds if not each.closed]
        useful = [not all(map(is_useless, each.outcomes.values())) for each in reversed(recent)]
        streak = [*useful, True].index(True)  # of the latest rounds that gave nothing
        wanted = self.space.positions(plan.points[0])
        if not plan.verdict and (streak or any(is_at(jump, wanted) for jump in jumps)):
            plan = self._retreat(plan, calls, 0.5 ** max(streak, 1))
        verdict = (
            plan.verdict
            or _too_many_failures(list(filter(is_useless, outcomes_of(recent))), streak)
            or self._no_progress(plan, calls, len(outcomes_of(rounds)))
        )
        if not verdict:
            snapshot = self._snapshot(plan, calls)
            return PlannedStep(snapshot=snapshot, state=encode(plan.state), fmax=options.fmax, end=self.end)
        return Result(
            status=verdict.status,
            message=verdict.message,
            notes=verdict.notes,
            leads_back=verdict.leads_back,
            stations=self._numbered(verdict.stations) if verdict.stations else None,
            snapshot=replace(self._snapshot(self.goal.final(plan), calls), asked=[], reason="final"),
            fmax=options.fmax,
            images=options.images,
            verify=options.verify,
            examined=True,
        )

    def _numbered(self, stations: Waystations) -> Stations:
        def places(calls: Sequence[SinglePoint | None]) -> list[int]:
            found = [call and self.true.finished(call.positions) for call in calls]
            return [self.true.calls.index(call) if call else -1 for call in found]

        return Stations(places(stations.minima), places(stations.saddles), stations.resolved)

    def _recheck(
        self, plan: SearchPlan, calls: list[SinglePoint], jumps: list[SinglePoint]
    ) -> SearchPlan | None:
        """A call beside an energy that does not fit the others, since only a neighbour can show a jump.

        If the two conflict, one more on its other side tells which is to blame.
        """
        own = [call for call in calls[len(self.first_calls) :] if self.space.force_at(call) < NEAR_PATH]
        if not own or len(calls) < len(self.first_calls) + 2:
            return None
        points = coordinates_of(self.space, own)
        errors, sigmas = plan.model.left_out_errors(points)
        worst = np.abs(errors / sigmas).argmax()
        if abs(errors[worst]) < max(ODD_ENERGY, ODD_SIGMAS * sigmas[worst]):
            return None
        others: list[Outcome] = [
            *calls,
            *jumps,
            *(each for each in outcomes_of(self._rounds()) if isinstance(each, Failure)),
        ]
        near = [
            each
            for each in others
            if each is not own[worst]
            and self.space.distance(each.positions, own[worst].positions) < 2 * BESIDE
        ]
        if len(near) > 1 or any(each in calls for each in near):
            return None
        way = coordinates_of(self.space, self.first_calls)[0] - points[worst]
        beside = points[worst] + (-1) ** len(near) * BESIDE * way / np.linalg.norm(way)
        return SearchPlan(
            plan.model, beside[None], "recheck", plan.state, plan.shown and _showing(plan.shown, beside)
        )

    def _retreat(self, plan: SearchPlan, calls: list[SinglePoint], share: float) -> SearchPlan:
        """Go only `share` of the way to the plan's first point, from the nearest geometry that worked."""
        wanted = plan.points[0]
        safe = np.array([self.space.superposed(each, wanted) for each in coordinates_of(self.space, calls)])
        nearest = safe[np.linalg.norm(safe - wanted, axis=1).argmin()]
        return plan._replace(points=(nearest + share * (wanted - nearest))[None], reason="retreat")

    def _no_progress(self, plan: SearchPlan, calls: list[SinglePoint], spent: int) -> SearchVerdict | None:
        if spent >= self.options.max_calls:
            return SearchVerdict(
                "out-of-calls",
                f"The search ran out of calls ({spent}) before it converged. "
                "Raise max_calls (--max-calls) to go on.",
            )
        positions = self.space.positions(plan.points[0])
        near = [call for call in calls if np.abs(call.positions - positions).max() < STALLED_WITHIN]
        repeated = [call for call in self.true.calls if is_at(call, positions)]
        if len(near) < STALLED_CALLS and not repeated:
            return None
        least = min(map(self.space.force_at, near + repeated))
        return SearchVerdict(
            "stalled",
            "The search keeps returning to one geometry, and cannot confirm it. The true force is "
            f"{least:.3g} eV/Å at best, and fmax is {self.options.fmax:g}. The forces may be noisier than "
            "that, disagree with the energies, or include an external field.",
        )

    def _snapshot(self, plan: SearchPlan, calls: list[SinglePoint]) -> Snapshot:
        space, zero, model = self.space, self.first_calls[0].energy, plan.model
        shown = plan.shown or ShownPath(plan.points, tuple(range(len(plan.points))))
        frames, places = shown.frames.copy(), list(shown.places[: len(plan.points)])
        frames[places] = plan.points  # which a retreat has moved
        (energies, gradients), sigmas = model(frames), WIDENING * model.sigmas(frames)
        forces, evaluated = -space.vectors(gradients).round(5), evaluated_images(space, calls, frames)
        for index, call in evaluated.items():
            energies[index], forces[index], sigmas[index] = call.energy, call.forces, 0
        grid = None
        if self.plane:
            grid = model(space.coordinates(self.plane.geometries(space.origin)))[0] - zero
            grid = grid.reshape(len(self.plane.y), -1).round(5)
        positions, (first, *others) = space.positions(frames), places
        others = [
            each for each in others if each not in evaluated and not self.true.finished(positions[each])
        ]
        return Snapshot(
            positions=positions,
            energies=energies - zero,
            sigmas=sigmas,
            forces=forces,
            true=list(evaluated),
            asked=[first, *others],
            image=first,
            reason=plan.reason,
            surface=grid,
        )


def _showing(shown: ShownPath, point: np.ndarray) -> ShownPath:
    """With the place of the inner frame that is nearest to `point`."""
    return shown._replace(places=(1 + int(np.linalg.norm(shown.frames[1:-1] - point, axis=1).argmin()),))


def _too_many_failures(useless: list[Outcome], streak: int) -> SearchVerdict | None:
    nearby = sum(np.abs(each.positions - useless[-1].positions).max() < NEARBY for each in useless)
    if streak < FAILURES_IN_A_ROW and not (streak and nearby >= FAILURES_NEARBY):
        return None
    last = useless[-1]
    cause = last.message if isinstance(last, Failure) else "Its energy jumps against its neighbours."
    return SearchVerdict(
        "failed",
        f"The calculator keeps failing, also after stepping back. {cause} "
        "The finished calls are kept, and the same search goes on from them.",
    )

"""One search from checked structures to its result, whatever its goal."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cache, partial
from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.electrons import settle_state
from mlpexplorer.calculators.identity import identity
from mlpexplorer.calculators.named import AUTO, NO_GUIDE, canonical
from mlpexplorer.calculators.programs import check_settings
from mlpexplorer.calculators.source import CalculatorSource, resolve_calculator
from mlpexplorer.calculators.true_calculator import SinglePoint, TrueCalculator
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method
from mlpexplorer.runs.ranks import is_first_rank, log_once, on_first_rank
from mlpexplorer.search.external import External, JobRequests
from mlpexplorer.search.folder.checks import check_folder, header_for
from mlpexplorer.search.folder.opening import check_same_calculator, true_calculator
from mlpexplorer.search.geometry.end_points import Route
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.loop import Log, Loop, run_loops
from mlpexplorer.search.options import SearchOptions
from mlpexplorer.search.plan import Goal
from mlpexplorer.search.prior_data import Data, read_prior_data, select_prior_data
from mlpexplorer.search.records import History, Result, Start, record_for
from mlpexplorer.search.result import Search, remove_outdated_files
from mlpexplorer.search.start import StartBuilder
from mlpexplorer.search.surrogate.guide import Guide
from mlpexplorer.search.surrogate.guide_choice import GuideMaker
from mlpexplorer.search.surrogate.memory import check_memory, out_of_memory_as_error
from mlpexplorer.search.surrogate.options import SurrogateOptions
from mlpexplorer.search.surrogate.potential import surrogate_method

GoalMaker = Callable[
    [FreeCoordinates, Start, list[SinglePoint], SurrogateOptions], Goal
]  # with the true ends


@dataclass(frozen=True)
class Driver:
    """Holds what all three searches take from the user. See `ml_neb` for the fields."""

    calculator: CalculatorSource
    options: SearchOptions
    folder: str | os.PathLike[str] | None = None
    guide: CalculatorSource | str | None = AUTO
    surrogate: str | Method | None = None
    data: Data | None = None
    executor: Any = None
    log: Log | None = None

    def run(self, kind: str, route: Route, make_goal: GoalMaker, **choices: Any) -> Search:
        """`choices` are further options that a run folder's calls rest on."""
        atoms, calculator = route.waypoints[0], resolve_calculator(self.calculator)
        check_settings(calculator)
        if isinstance(calculator, External):
            calculator.read_template(atoms)
            self._announce(calculator.writer.notes, [], set())
        state = settle_state(atoms, calculator)
        header = header_for(kind, route.waypoints, identity(calculator), choices)
        space = FreeCoordinates(atoms, route.molecule)
        on_first_rank(check_memory, atoms, space)
        guides = GuideMaker(atoms, space, route.molecule, state)
        surrogate = self._surrogate_options(route, space, guides)

        opened = true_calculator(
            self.calculator, calculator, atoms, self.executor, self.folder, header, check_folder
        )
        with out_of_memory_as_error(), opened as true:
            journal = true.journal
            self._log(state.announcement())
            check_same_calculator(true, calculator, self._log)
            builder = StartBuilder(true, route, space, self.options, self._log)
            guide = cache(partial(self._guide, surrogate.guide, guides, true, builder.given))
            start = builder.build(guide)
            begun, announced = Search(journal.header, journal.records), set[str]()
            self._announce(start.notes, begun.end_point_warnings, announced)
            if start.settled and not self._stands(begun, History(journal.header, journal.records).result):
                self._search(true, start, atoms, space, replace(surrogate, guide=guide()), make_goal)
            search = Search(journal.header, journal.records, journal.folder)
            if journal.folder:
                on_first_rank(search.write, journal.folder)
        self._announce(search.notes, search.warnings, announced)
        return search

    def _search(
        self,
        true: TrueCalculator,
        start: Start,
        atoms: Atoms,
        space: FreeCoordinates,
        surrogate: SurrogateOptions,
        make_goal: GoalMaker,
    ) -> None:
        ends = [true.calls[index] for index in start.ends]
        if surrogate.prior_data:
            path = atoms.positions[None] if start.path is None else start.path
            nearest = select_prior_data(
                list(surrogate.prior_data), ends, path, atoms, space, self.options.fmax
            )
            surrogate = replace(surrogate, prior_data=tuple(nearest))
        on_first_rank(remove_outdated_files, true.journal)
        goal = make_goal(space, start, ends, surrogate)
        (result,) = run_loops(
            [Loop(true, ends, space, goal, self.options, surrogate, start.plane)], self._log
        )
        true.journal.append(record_for(result))

    def _guide(
        self, guide: Guide | None, maker: GuideMaker, true: TrueCalculator, ends: list[np.ndarray]
    ) -> Guide | None:
        """The user's `guide` or the automatic one, with its earlier calls."""
        journal = true.journal
        history = History(journal.header, journal.records)
        lost = ""
        if self._is_automatic and not history.automatic:
            given = true.require(ends)
            submitted = isinstance(true.evaluator, JobRequests)
            guide = maker.choose(given, np.inf if submitted else min(call.seconds for call in given))
            journal.append({"record": "guide", "name": guide.name if guide else None})
        elif self._is_automatic and (name := history.automatic[-1]):
            try:
                guide = maker.make(name)
            except InputError as error:
                lost = str(error)
        if guide and not guide.calls:
            lost = guide.failures[0].message
        if lost:
            self._announce([], [f"The search goes on without its guide. {lost}"], set())
            return None
        if guide:
            self._log(f"Guided by {guide.name}.")
            guide.recall(history.guided)
        return guide

    @property
    def _is_automatic(self) -> bool:
        return isinstance(self.guide, str) and canonical(self.guide) == AUTO

    def _surrogate_options(
        self, route: Route, space: FreeCoordinates, guides: GuideMaker
    ) -> SurrogateOptions:
        atoms = route.waypoints[0]
        unguided = self.guide is None or (isinstance(self.guide, str) and canonical(self.guide) == NO_GUIDE)
        return SurrogateOptions(
            None if unguided or self._is_automatic else guides.make(self.guide),
            None if self.surrogate is None else surrogate_method(self.surrogate, atoms),
            () if self.data is None else tuple(read_prior_data(self.data, route, space)),
        )

    def _stands(self, search: Search, result: Result | None) -> bool:
        """Whether the journal ends on a result that this run could not improve."""
        options = self.options
        if not result or (result.fmax, result.images, result.verify) != (
            options.fmax,
            options.images,
            options.verify,
        ):
            return False
        if search.converged:
            return search.kind == "neb" or result.examined
        return search.status == "out-of-calls" and search.calls >= options.max_calls

    def _log(self, line: str) -> None:
        log_once(self.log, line)

    def _announce(self, notes: list[str], alarms: list[str], announced: set[str]) -> None:
        for text in (text for text in notes + alarms if text not in announced):
            self._log(f"{'Warning' if text in alarms else 'Note'}: {text}")
            if text in alarms and not self.log and is_first_rank():
                warnings.warn(text, stacklevel=4)
        announced |= {*notes, *alarms}

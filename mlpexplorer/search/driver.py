"""One search from checked structures to its result, whatever its goal."""

import os
import warnings
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method
from mlpexplorer.runs.journal import Journal, Record, open_journal
from mlpexplorer.search.calculators import CalculatorSource, calculator_for
from mlpexplorer.search.end_points import Route
from mlpexplorer.search.evaluators import InProcess, Pooled
from mlpexplorer.search.external import External, Requests
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.given import Data, read_given, select_given
from mlpexplorer.search.guide import Guide, GuideFailed
from mlpexplorer.search.identity import check_folder, header_for
from mlpexplorer.search.learned import surrogate_method
from mlpexplorer.search.loop import Loop
from mlpexplorer.search.options import Options
from mlpexplorer.search.plan import Goal
from mlpexplorer.search.result import FILES, Search
from mlpexplorer.search.start import start_record
from mlpexplorer.search.surrogate import Aids
from mlpexplorer.search.true_calculator import Call, Evaluator, TrueCalculator

Log = Callable[[str], None]
GoalMaker = Callable[[Freedom, Record, list[Call], Aids], Goal]  # from the start record and the true ends


@dataclass(frozen=True)
class Driver:
    calculator: CalculatorSource
    options: Options
    folder: str | os.PathLike[str] | None = None
    guide: CalculatorSource | None = None
    surrogate: str | Method | None = None
    data: Data | None = None
    executor: Any = None
    log: Log | None = None

    def run(self, kind: str, route: Route, make_goal: GoalMaker, **choices: Any) -> Search:
        atoms, options, say = route.waypoints[0], self.options, self.log or (lambda line: None)
        calculator = calculator_for(self.calculator, atoms)
        header = header_for(kind, route.waypoints, calculator, choices)
        freedom = Freedom(atoms, route.molecule)
        aids = self._aids(route, freedom)

        with open_journal(self.folder, header) as journal:
            check_folder(journal, header)
            true = TrueCalculator(self._evaluator(calculator, route, journal), journal)
            if true.calls:
                say(f"Resuming from {len(true.calls)} finished single points in {self.folder}.")
            start = next((record for record in journal.records if record["record"] == "start"), None)
            if start is None:
                start = start_record(
                    true, route, freedom, options.fmax, choices.get("relax_ends", False), say
                )
                journal.append(start)
            self._tell(start["notes"], start["warnings"])

            if not self._stands(journal):
                ends = [true.calls[index] for index in start["ends"]]
                if aids.given:
                    path = atoms.positions[None] if start["path"] is None else start["path"]
                    aids.given = select_given(aids.given, ends, path, atoms, freedom)
                for name in FILES if journal.folder else ():  # of an earlier result, which the journal keeps
                    Path(str(journal.folder), name).unlink(missing_ok=True)
                goal = make_goal(freedom, start, ends, aids)
                journal.append(Loop(true, start, freedom, goal, options, aids).run(say))
            search = Search(journal.header, journal.records, journal.folder)
            if journal.folder:
                search.write(journal.folder)
        self._tell(search.notes[len(start["notes"]) :], search.warnings[len(start["warnings"]) :])
        return search

    def _aids(self, route: Route, freedom: Freedom) -> Aids:
        aids, atoms = Aids(), route.waypoints[0].copy()
        if self.guide is not None:
            aids.guide = Guide(calculator_for(self.guide, atoms), atoms, freedom)
            try:
                aids.guide(freedom.coordinates(atoms.positions)[None])
            except GuideFailed as error:
                raise InputError(f"The guide cannot take the initial state. {error}") from error
        if self.surrogate is not None:
            aids.method = surrogate_method(self.surrogate, atoms)
        if self.data is not None:
            aids.given = read_given(self.data, route, freedom)
        return aids

    def _evaluator(self, calculator: Any, route: Route, journal: Journal) -> Evaluator:
        if isinstance(calculator, External):
            return Requests(calculator, route.waypoints[0], journal)
        if self.executor is None:
            return InProcess(calculator, route.waypoints[0])
        return Pooled(self.calculator, route.waypoints[0], self.executor, journal.folder)

    def _stands(self, journal: Journal) -> bool:
        """Whether the journal ends on a result that this run could not improve."""
        last, search = journal.records[-1], Search(journal.header, journal.records)
        spent = search.status == "out-of-calls" and search.calls >= self.options.max_calls
        return (search.converged or spent) and all(
            last[key] == value for key, value in self.options.aim.items()
        )

    def _tell(self, notes: list[str], alarms: list[str]) -> None:
        if self.log:
            for line in [f"Note: {text}" for text in notes] + [f"Warning: {text}" for text in alarms]:
                self.log(line)
        else:
            for text in alarms:
                warnings.warn(text, stacklevel=4)

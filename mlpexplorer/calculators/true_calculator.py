"""The expensive calculator. Every call is counted, written to the journal and never made twice."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, Protocol

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator
from ase.calculators.singlepoint import SinglePointCalculator

from mlpexplorer.data.structures import placed
from mlpexplorer.errors import CalculatorError
from mlpexplorer.runs.journal import Journal, Record
from mlpexplorer.runs.ranks import agreed

SAME_GEOMETRY = 1e-6  # Å in every coordinate; a closer geometry takes the stored result
_OPTIONAL = ("folder", "seconds")


@dataclass(frozen=True, eq=False)
class SinglePoint:
    """The result of one call of the true calculator."""

    positions: np.ndarray  # (atoms, 3), Å
    energy: float  # eV; the free energy where the calculator has one, since the forces belong to that
    forces: np.ndarray  # (atoms, 3), eV/Å, with no constraint applied
    folder: str = ""  # of the calculator's own files, if it wrote any
    seconds: float = 0.0  # that it took, if that is known


@dataclass(frozen=True, eq=False)
class Failure:
    """A single point that gave no result."""

    positions: np.ndarray
    message: str


Outcome = SinglePoint | Failure


class Evaluator(Protocol):
    def __call__(self, geometries: list[np.ndarray]) -> Iterator[Outcome]:
        """Yield each outcome as soon as it is known, in any order."""


def labelled(template: Atoms, call: SinglePoint) -> Atoms:
    """Return a copy of the template with the call's positions, energy and forces."""
    atoms, energy = placed(template, call.positions), float(call.energy)
    atoms.calc = SinglePointCalculator(atoms, energy=energy, free_energy=energy, forces=call.forces)
    return atoms


def outcome_of(record: Record) -> Outcome:
    if record["record"] == "failure":
        return Failure(record["positions"], record["message"])
    optional = {name: record[name] for name in _OPTIONAL if name in record}
    return SinglePoint(record["positions"], record["energy"], record["forces"], **optional)


def calls_in(records: list[Record]) -> list[SinglePoint]:
    """List the finished calls in a journal. A corrected result takes the place of the one it replaces."""
    calls: dict[int, Any] = {}
    for record in records:
        if record["record"] == "call":
            calls[record.get("replaces", len(calls))] = outcome_of(record)
    return list(calls.values())


def record_of(outcome: Outcome) -> Record:
    fields = {name: value for name, value in vars(outcome).items() if name not in _OPTIONAL or value}
    return {"record": "call" if isinstance(outcome, SinglePoint) else "failure", **fields}


def is_at(outcome: Outcome, positions: np.ndarray) -> bool:
    return bool(np.abs(outcome.positions - positions).max() < SAME_GEOMETRY)


class TrueCalculator:
    """Makes calls through an evaluator, unless the journal already has their results."""

    def __init__(self, evaluator: Evaluator, journal: Journal) -> None:
        self.journal, self.calls, self.evaluator = journal, calls_in(journal.records), evaluator

    def finished(self, positions: np.ndarray) -> SinglePoint | None:
        return next((call for call in self.calls if is_at(call, positions)), None)

    def attempt(self, geometries: list[np.ndarray]) -> Iterator[Outcome]:
        """Yield the outcomes at the geometries that have no result yet, each once it is on disk."""
        if new := agreed([positions.copy() for positions in geometries if not self.finished(positions)]):
            for outcome in self.evaluator(new):
                self.journal.append(record_of(outcome))
                outcome = outcome_of(self.journal.records[-1])  # the same on every MPI rank
                if isinstance(outcome, SinglePoint):
                    self.calls.append(outcome)
                yield outcome

    def require(self, geometries: list[np.ndarray]) -> list[SinglePoint]:
        """Return a result at every geometry, or raise CalculatorError, as is needed for an end point."""
        if failures := [outcome for outcome in self.attempt(geometries) if isinstance(outcome, Failure)]:
            kept = f" The finished calls are kept in {self.journal.folder}."
            raise CalculatorError(failures[0].message + kept * bool(self.journal.folder and self.calls))
        return [call for positions in geometries if (call := self.finished(positions))]

    def __call__(self, positions: np.ndarray) -> SinglePoint:
        return self.require([positions])[0]


class JournalledCalculator(BaseCalculator):
    """Lets ASE's own tools use the true calculator. A resumed run replays its steps from the journal."""

    implemented_properties = ("energy", "free_energy", "forces")  # type: ignore[assignment]

    def __init__(self, evaluate: Callable[[np.ndarray], SinglePoint]) -> None:
        super().__init__()
        self._evaluate, self.calls = evaluate, 0

    def calculate(self, atoms: Atoms, properties: Any, system_changes: Any) -> None:
        call, self.calls = self._evaluate(atoms.positions), self.calls + 1
        self.results = {"energy": call.energy, "free_energy": call.energy, "forces": call.forces.copy()}

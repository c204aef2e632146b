"""The expensive calculator: every call is counted, journalled and never made twice."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Protocol

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from mlpexplorer.data.structures import placed
from mlpexplorer.errors import CalculatorError
from mlpexplorer.runs.journal import Journal, Record


@dataclass(frozen=True, eq=False)
class Call:
    """One true single point."""

    positions: np.ndarray  # (atoms, 3)
    energy: float  # eV; the free energy where the calculator has one, since the forces belong to that
    forces: np.ndarray  # (atoms, 3), with no constraint applied


@dataclass(frozen=True, eq=False)
class Failure:
    """A single point that gave no result."""

    positions: np.ndarray
    message: str


Outcome = Call | Failure


class Evaluator(Protocol):
    def __call__(self, geometries: list[np.ndarray]) -> Iterator[Outcome]:
        """Each outcome as soon as it is known, in any order."""


def labelled(template: Atoms, call: Call) -> Atoms:
    atoms, energy = placed(template, call.positions), float(call.energy)
    atoms.calc = SinglePointCalculator(atoms, energy=energy, free_energy=energy, forces=call.forces)
    return atoms


def outcomes_in(records: list[Record]) -> list[Outcome]:
    return [
        Call(r["positions"], r["energy"], r["forces"])
        if r["record"] == "call"
        else Failure(r["positions"], r["message"])
        for r in records
        if r["record"] in ("call", "failure")
    ]


def calls_in(records: list[Record]) -> list[Call]:
    return [outcome for outcome in outcomes_in(records) if isinstance(outcome, Call)]


def record_of(outcome: Outcome) -> Record:
    return {"record": "call" if isinstance(outcome, Call) else "failure", **vars(outcome)}


def is_at(outcome: Outcome, positions: np.ndarray) -> bool:
    return bool(np.abs(outcome.positions - positions).max() < 1e-6)


class TrueCalculator:
    def __init__(self, evaluator: Evaluator, journal: Journal) -> None:
        self.journal, self.calls, self._evaluator = journal, calls_in(journal.records), evaluator

    def finished(self, positions: np.ndarray) -> Call | None:
        return next((call for call in self.calls if is_at(call, positions)), None)

    def attempt(self, geometries: list[np.ndarray]) -> Iterator[Outcome]:
        """The outcomes at those geometries that have no result yet, each on disk before it is given."""
        if new := [positions.copy() for positions in geometries if not self.finished(positions)]:
            for outcome in self._evaluator(new):
                self.journal.append(record_of(outcome))
                if isinstance(outcome, Call):
                    self.calls.append(outcome)
                yield outcome

    def require(self, geometries: list[np.ndarray]) -> list[Call]:
        """For results that there is no stepping back from, such as an end point's."""
        if failures := [outcome for outcome in self.attempt(geometries) if isinstance(outcome, Failure)]:
            kept = f" The finished calls are kept in {self.journal.folder}."
            raise CalculatorError(failures[0].message + kept * bool(self.journal.folder and self.calls))
        return [call for positions in geometries if (call := self.finished(positions))]

    def __call__(self, positions: np.ndarray) -> Call:
        return self.require([positions])[0]

"""The expensive calculator. Every call is counted, written to the journal and never made twice."""

from collections.abc import Callable, Iterator, Sequence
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
_OPTIONAL = ("folder", "seconds", "structure", "stress")

# Where to make a call: positions for a run's one template, or a whole structure if its atoms or cells vary.
type Geometry = np.ndarray | Atoms


@dataclass(frozen=True, eq=False)
class SinglePoint:
    """The result of one call of the true calculator."""

    positions: np.ndarray  # (atoms, 3), Å
    energy: float  # eV; the free energy where the calculator has one, since the forces belong to that
    forces: np.ndarray  # (atoms, 3), eV/Å, with no constraint applied
    folder: str = ""  # of the calculator's own files, if it wrote any
    seconds: float = 0.0  # that it took, if that is known
    structure: Atoms | None = None  # if the geometry was given as one
    stress: np.ndarray | None = None  # (6,), eV/Å³; only kept with a structure


@dataclass(frozen=True, eq=False)
class Failure:
    """A single point that gave no result."""

    positions: np.ndarray
    message: str
    structure: Atoms | None = None


Outcome = SinglePoint | Failure


class Evaluator(Protocol):
    def __call__(self, geometries: Sequence[Geometry]) -> Iterator[Outcome]:
        """Yield each outcome as soon as it is known, in any order."""


def structure_at(template: Atoms, geometry: Geometry) -> Atoms:
    return geometry.copy() if isinstance(geometry, Atoms) else placed(template, geometry)


def fields_at(geometry: Geometry) -> dict[str, Any]:
    """Return the fields by which an outcome or a record says where it is."""
    if isinstance(geometry, Atoms):
        return {"positions": geometry.positions.copy(), "structure": geometry.copy()}
    return {"positions": geometry.copy()}


def geometry_of(found: Outcome | Record) -> Geometry:
    fields = found if isinstance(found, dict) else vars(found)
    return fields.get("structure") or fields["positions"]


def labelled(template: Atoms, call: SinglePoint) -> Atoms:
    """Return the call's structure, or else the template at its positions, with its results."""
    atoms, energy = structure_at(template, geometry_of(call)), float(call.energy)
    atoms.calc = SinglePointCalculator(
        atoms, energy=energy, free_energy=energy, forces=call.forces, stress=call.stress
    )
    return atoms


def outcome_of(record: Record) -> Outcome:
    if record["record"] == "failure":
        return Failure(record["positions"], record["message"], record.get("structure"))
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
    fields = {
        name: value
        for name, value in vars(outcome).items()
        if name not in _OPTIONAL or isinstance(value, np.ndarray) or value
    }
    return {"record": "call" if isinstance(outcome, SinglePoint) else "failure", **fields}


def same_system(first: Geometry, second: Geometry) -> bool:
    """Whether two geometries have the same atoms in the same cell."""
    if not (isinstance(first, Atoms) and isinstance(second, Atoms)):
        return True
    strain = np.abs(first.cell.array - second.cell.array).max()
    return np.array_equal(first.numbers, second.numbers) and bool(strain < SAME_GEOMETRY)


def same_geometry(first: Geometry, second: Geometry) -> bool:
    one, other = (each.positions if isinstance(each, Atoms) else each for each in (first, second))
    return same_system(first, second) and bool(np.abs(one - other).max() < SAME_GEOMETRY)


def is_at(outcome: Outcome, geometry: Geometry) -> bool:
    return same_geometry(geometry_of(outcome), geometry)


class TrueCalculator:
    """Makes calls through an evaluator, unless the journal already has their results."""

    def __init__(self, evaluator: Evaluator, journal: Journal) -> None:
        self.journal, self.calls, self.evaluator = journal, calls_in(journal.records), evaluator

    def finished(self, geometry: Geometry) -> SinglePoint | None:
        return next((call for call in self.calls if is_at(call, geometry)), None)

    def attempt(self, geometries: Sequence[Geometry]) -> Iterator[Outcome]:
        """Yield the outcomes at the geometries that have no result yet, each once it is on disk."""
        if new := agreed([geometry.copy() for geometry in geometries if not self.finished(geometry)]):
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

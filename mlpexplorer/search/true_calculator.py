"""The expensive calculator: every call is counted, journalled and never made twice."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.errors import CalculatorError
from mlpexplorer.runs.journal import Journal, Record


@dataclass(frozen=True, eq=False)
class Call:
    """One true single point."""

    positions: np.ndarray  # (atoms, 3)
    energy: float  # eV; the free energy where the calculator has one, since the forces belong to that
    forces: np.ndarray  # (atoms, 3), with no constraint applied


def calls_in(records: list[Record]) -> list[Call]:
    return [Call(r["positions"], r["energy"], r["forces"]) for r in records if r["record"] == "call"]


class TrueCalculator:
    def __init__(self, calculator: Any, template: Atoms, journal: Journal) -> None:
        self.journal = journal
        self.calls = calls_in(journal.records)
        self._atoms = template.copy()  # one object throughout, so that a DFT code can reuse its density
        self._atoms.calc = calculator

    def __call__(self, positions: np.ndarray, **context: Any) -> Call:
        """The result at `positions`. `context` goes into the same record, so that no kill can part them."""
        call = self.finished(positions)
        if call is None:
            call = self._calculate(positions)
            self.journal.append({"record": "call", **vars(call), **context})
            self.calls.append(call)
        return call

    def finished(self, positions: np.ndarray) -> Call | None:
        return next((call for call in self.calls if np.abs(call.positions - positions).max() < 1e-6), None)

    def _calculate(self, positions: np.ndarray) -> Call:
        atoms = self._atoms
        atoms.positions = positions
        kept = f" The calls before it are kept in {self.journal.folder}." * bool(
            self.journal.folder and self.calls
        )
        failed = f"{type(atoms.calc).__name__} failed on single point {len(self.calls) + 1}"
        try:
            forces = np.array(atoms.get_forces(apply_constraint=False), float)
            energy = atoms.get_potential_energy(apply_constraint=False)
        except Exception as error:
            raise CalculatorError(
                f"{failed}: {type(error).__name__}: {str(error).rstrip('. ')}.{kept}"
            ) from error
        # Asking for a free energy that is not there would make some calculators run again.
        energy = float(getattr(atoms.calc, "results", {}).get("free_energy", energy))
        if not np.isfinite([energy, forces.sum()]).all():
            raise CalculatorError(f"{failed}: its energy or forces are not finite numbers.{kept}")
        return Call(positions.copy(), energy, forces)

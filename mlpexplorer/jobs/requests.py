"""What every run with true calls is asked for, and how its folder keeps that and its ending."""

import json
import os
from dataclasses import asdict, dataclass, replace
from operator import itemgetter
from pathlib import Path
from typing import Any, ClassVar, Self

from ase import Atoms

from mlpexplorer.calculators.electrons import checked_state, settle_state, with_state
from mlpexplorer.calculators.named import CALCULATORS, named_calculator
from mlpexplorer.calculators.source import CalculatorSource, resolve_calculator
from mlpexplorer.data.files import replacing
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.snippets import call

_REQUEST, _ENDING = "request.json", "ending.json"


@dataclass(frozen=True, kw_only=True)
class RunRequest:
    """`calculator` is a name in `CALCULATORS`, or that of a user's own, which `shadows` any such name."""

    RESUMED_WITH: ClassVar[tuple[str, ...]]  # the options that may change within a run folder

    calculator: str = "emt"
    charge: int | None = None
    multiplicity: int | None = None
    shadows: bool = False
    resumed: bool = False  # with other options than it began with

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        file = folder / _REQUEST
        return cls(**json.loads(file.read_bytes())) if file.exists() else None

    def save(self, folder: Path) -> None:
        write_json(folder / _REQUEST, asdict(self))
        (folder / _ENDING).unlink(missing_ok=True)

    @property
    def state(self) -> dict[str, Any]:
        return {"charge": self.charge, "multiplicity": self.multiplicity}

    @property
    def is_named(self) -> bool:
        """Whether the calculator is one of the table, and not a user's own."""
        return self.calculator in CALCULATORS and not self.shadows

    def continues(self, other: Self) -> bool:
        """Whether it can resume the other's folder, because its calls would be of the same kind."""
        kept = {name: getattr(other, name) for name in (*self.RESUMED_WITH, "resumed")}
        return replace(self, **kept) == other

    def make_calculator(self, own: CalculatorSource) -> Any:
        if self.is_named:
            return named_calculator(self.calculator, checked_state(**self.state))
        return resolve_calculator(own)

    def calculator_code(self) -> str:
        """Makes the variable `calculator`. A user's own is left for them to make."""
        if not self.is_named:
            return f"# calculator is your own, {self.calculator!r}"
        if self.calculator == "emt":
            return "from ase.calculators.emt import EMT\ncalculator = EMT()"
        if self.calculator == "xtb":
            return "from tblite.ase import TBLite\n" + call("calculator = TBLite", **self.state, verbosity=0)
        made = call("calculator = named_calculator", self.calculator)
        return f"from mlpexplorer.calculators.named import named_calculator\n{made}"

    def check_calculator(self, atoms: Atoms) -> None:
        """Refuses atoms that a calculator of the table cannot take, as far as a quick look shows."""
        if self.is_named:
            entry = CALCULATORS[self.calculator]
            if unknown := entry.lacks(atoms.symbols.species()):
                raise InputError(
                    f"{entry.title} does not know {', '.join(unknown)}. Choose another calculator."
                )
            if not entry.weights:
                settle_state(with_state(atoms, checked_state(**self.state)), self.make_calculator(None))


def write_json(file: Path, content: dict[str, Any]) -> None:
    with replacing(file) as draft:
        draft.write_text(json.dumps(content), encoding="utf-8")


def calculator_in(folder: Path, request: RunRequest, own: CalculatorSource) -> Any:
    """Make the calculator and move into `folder`, since two runs of a code must not share their files."""
    calculator = request.make_calculator(own)
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    return calculator


def keep_ending(folder: Path, state: str, error: str) -> None:
    """Note that a run was "stopped" or has "failed", which its journal cannot tell. A new start clears it."""
    write_json(folder / _ENDING, {"state": state, "error": error})


def ending_in(folder: Path) -> tuple[str, str] | None:
    file = folder / _ENDING
    return itemgetter("state", "error")(json.loads(file.read_bytes())) if file.exists() else None

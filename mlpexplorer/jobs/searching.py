"""A search as a form describes it, and the jobs that check it, run it and compare it."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, Self

from ase import Atoms
from ase.calculators.emt import EMT
from ase.io.formats import get_compression

from mlpexplorer.data.examples import example, xtb
from mlpexplorer.data.files import replacing
from mlpexplorer.data.structures import read_frames
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Report
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.uploads import check_format
from mlpexplorer.search.calculators import CalculatorSource, resolve_calculator

BUILT_IN = {"emt": "EMT", "xtb": "GFN2-xTB"}
_REQUEST, _CLASSIC = "request.json", "classic.json"


@dataclass(frozen=True)
class SearchRequest:
    """An example, or else uploaded files. `calculator` is one of BUILT_IN, or the name of a user's own."""

    example: str = ""
    initial: str = ""
    final: str = ""
    path: str = ""
    calculator: str = "emt"
    charge: int | None = None
    multiplicity: int | None = None
    relax_ends: bool = False
    fmax: float = 0.05
    max_calls: int = 100

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        file = folder / _REQUEST
        return cls(**json.loads(file.read_bytes())) if file.exists() else None

    def save(self, folder: Path) -> None:
        _write_json(folder / _REQUEST, asdict(self))

    @property
    def ends(self) -> "SearchRequest":
        """All that the first path depends on."""
        return SearchRequest(self.example, self.initial, self.final, self.path)

    @property
    def complete(self) -> bool:
        return bool(self.example or (self.initial and self.final))

    @property
    def title(self) -> str:
        return self.example or f"{Path(self.initial).stem} to {Path(self.final).stem}"

    def continues(self, other: "SearchRequest") -> bool:
        return replace(self, fmax=other.fmax, max_calls=other.max_calls) == other

    def structures(self) -> tuple[Atoms, Atoms, list[Atoms] | None]:
        if self.example:
            return *example(self.example)[:2], None
        return _read(self.initial)[-1], _read(self.final)[-1], _read(self.path) if self.path else None

    def make_calculator(self, own: CalculatorSource) -> Any:
        if self.calculator == "xtb":
            return xtb(**{key: value for key, value in self._state.items() if value is not None})
        return EMT() if self.calculator == "emt" else resolve_calculator(own)

    @property
    def _state(self) -> dict[str, int | None]:
        return {"charge": self.charge, "multiplicity": self.multiplicity}

    def _python_ends(self) -> str:
        if self.example:
            return f"initial, final, _ = mx.example({self.example!r})"
        names = Path(self.initial).name, Path(self.final).name
        return f"from ase.io import read\ninitial, final = read({names[0]!r}), read({names[1]!r})"

    def python_preview(self) -> str:
        path = Path(self.path).name or None
        shown = call("images, notes = preview", Code("initial, final"), path=path)
        return script("from mlpexplorer.search.preview import preview", self._python_ends(), shown)

    def python(self) -> str:
        calculators = {
            "emt": "from ase.calculators.emt import EMT\ncalculator = EMT()",
            "xtb": "from tblite.ase import TBLite\n"
            + call("calculator = TBLite", **self._state, verbosity=0),
        }
        own = f"# calculator is your own, {self.calculator!r}"
        options = {"fmax": self.fmax, "max_calls": self.max_calls, "relax_ends": self.relax_ends or None}
        path = Path(self.path).name or None
        run = call("search = mx.ml_neb", Code("initial, final, calculator"), **options, path=path)
        return script(self._python_ends(), calculators.get(self.calculator, own), run)


def _read(file: str) -> list[Atoms]:
    if get_compression(file)[1]:  # its size would have no bound
        raise InputError(f"{file} is compressed. Unpack it, and upload it again.")
    check_format(Path(file))
    return read_frames(file)


def _write_json(file: Path, content: dict[str, Any]) -> None:
    with replacing(file) as draft:
        draft.write_text(json.dumps(content), encoding="utf-8")


def _calculator_in(folder: Path, request: SearchRequest, own: CalculatorSource) -> Any:
    """Two runs of a code that works through files must not share a working directory."""
    calculator = request.make_calculator(own)
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    return calculator


def check_ends(report: Report, request: SearchRequest) -> tuple[list[Atoms], list[str]]:
    """Reports each element."""
    structures = request.structures()
    for element in structures[0].symbols.species():
        report(element)
    from mlpexplorer.search.preview import preview  # loads torch, which a bad file need not wait for

    found = preview(*structures)
    return found.images, found.notes


def run_search(report: Report, request: SearchRequest, own: CalculatorSource, folder: Path) -> None:
    from mlpexplorer.search.neb import ml_neb

    initial, final, path = request.structures()
    calculator = _calculator_in(folder / "scratch", request, own)
    options: dict[str, Any] = {name: getattr(request, name) for name in ("fmax", "max_calls", "relax_ends")}
    ml_neb(initial, final, calculator, path=path, folder=folder, log=report, **options)  # type: ignore[arg-type]


def run_classic(
    report: Report, request: SearchRequest, own: CalculatorSource, ends: list[Atoms], calls: int, folder: Path
) -> None:
    from mlpexplorer.search.classic import classic_neb

    calculator = _calculator_in(folder / "scratch-classic", request, own)
    found = classic_neb(*ends, calculator, fmax=request.fmax, max_calls=calls, log=report)  # type: ignore[arg-type,misc]
    record = found._asdict() | {"fmax": request.fmax, "max_calls": calls}
    _write_json(folder / _CLASSIC, record)


def classic_in(folder: Path) -> dict[str, Any] | None:
    """The fields of `classic_neb`'s result, and its fmax and max_calls."""
    file = folder / _CLASSIC
    return json.loads(file.read_bytes()) if file.exists() else None

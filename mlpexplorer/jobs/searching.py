"""A search as a form describes it, and the jobs that check it, run it and compare it."""

import json
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple, Self

from ase import Atoms
from ase.io.formats import get_compression

from mlpexplorer.calculators.electrons import checked_state
from mlpexplorer.calculators.named import AUTO, CALCULATORS, check_elements, named_calculator
from mlpexplorer.calculators.source import CalculatorSource, resolve_calculator
from mlpexplorer.data.examples import example
from mlpexplorer.data.files import replacing
from mlpexplorer.data.structures import read_band, read_structure
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Report
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.uploads import check_format
from mlpexplorer.search.geometry.end_points import EndPointMismatch

BUILT_IN = ("emt", "xtb")  # the examples' calculators, which are always offered
_REQUEST, _CLASSIC = "request.json", "classic.json"
_RESUMED_WITH = ("fmax", "max_calls", "verify", "guide")  # the options that may change within a run folder


def offered_calculators() -> dict[str, str]:
    """The names of the installed calculators by title, each once."""
    offered: dict[str, str] = {}
    for name, entry in CALCULATORS.items():
        if name in BUILT_IN or (entry.installed and not entry.needs_keywords):
            offered.setdefault(entry.title, name)
    return offered


@dataclass(frozen=True)
class SearchRequest:
    """A search between the end points of an example, or of uploaded files. A `path` alone is a whole band.

    `calculator` is a name in `CALCULATORS`, or that of a user's own, which `shadows` the table if it is both.
    """

    example: str = ""
    initial: str = ""
    final: str = ""
    path: str = ""
    calculator: str = "emt"
    charge: int | None = None
    multiplicity: int | None = None
    relax_ends: bool | str = "auto"
    fmax: float = 0.05
    max_calls: int = 100
    reorder: bool | None = None
    use_initial_cell: bool = False
    guide: str | None = AUTO
    verify: str = "saddle"
    shadows: bool = False

    @classmethod
    def load(cls, folder: Path) -> Self | None:
        file = folder / _REQUEST
        return cls(**json.loads(file.read_bytes())) if file.exists() else None

    def save(self, folder: Path) -> None:
        write_json(folder / _REQUEST, asdict(self))

    @property
    def ends(self) -> "SearchRequest":
        """The part of the request that the first path depends on."""
        return SearchRequest(self.example, self.initial, self.final, self.path, **self.remedies)

    @property
    def remedies(self) -> dict[str, Any]:
        """What the user chose to do about end points that did not match."""
        return {"reorder": self.reorder, "use_initial_cell": self.use_initial_cell}

    @property
    def options(self) -> dict[str, Any]:
        """The keywords for `ml_neb`."""
        chosen = {name: getattr(self, name) for name in (*_RESUMED_WITH, "relax_ends")}
        return chosen | self._charge_and_spin | self.remedies

    @property
    def is_named(self) -> bool:
        """Whether the calculator is one of the table, and not a user's own."""
        return self.calculator in CALCULATORS and not self.shadows

    @property
    def complete(self) -> bool:
        return bool(self.example or (self.initial and self.final) or self._is_band)

    @property
    def _is_band(self) -> bool:
        return bool(self.path and not (self.initial or self.final))

    @property
    def title(self) -> str:
        if self._is_band:
            return Path(self.path).stem
        return self.example or f"{Path(self.initial).stem} to {Path(self.final).stem}"

    def continues(self, other: "SearchRequest") -> bool:
        """Whether it can resume the other's folder, because its calls would be of the same kind."""
        return replace(self, **{name: getattr(other, name) for name in _RESUMED_WITH}) == other

    def structures(self) -> tuple[Atoms, Atoms, list[Atoms] | None]:
        if self.example:
            return *example(self.example)[:2], None
        if not self._is_band:
            path = read_band(_checked(self.path)) if self.path else None
            return read_structure(_checked(self.initial)), read_structure(_checked(self.final)), path
        if len(band := read_band(_checked(self.path))) < 2:
            raise InputError(f"{Path(self.path).name} holds one structure. Upload both end points as well.")
        return band[0], band[-1], band[1:-1] or None

    def make_calculator(self, own: CalculatorSource) -> Any:
        if self.is_named:
            return named_calculator(self.calculator, checked_state(self.charge, self.multiplicity))
        return resolve_calculator(own)

    @property
    def _charge_and_spin(self) -> dict[str, int | None]:
        return {"charge": self.charge, "multiplicity": self.multiplicity}

    def _python_call(self, function: str, **options: Any) -> str:
        """Python that names the end points and calls `function`. Most default options are left out."""
        if self.example:
            ends = f"initial, final, _ = mx.example({self.example!r})"
        elif self._is_band:
            ends = f"band = {Path(self.path).name!r}"
        else:
            ends = f"initial, final = {Path(self.initial).name!r}, {Path(self.final).name!r}"
        given = {
            name: Code("None") if value is None else value  # which `call` would leave out
            for name, value in options.items()
            if name in ("fmax", "max_calls") or value != getattr(SearchRequest(), name)
        }
        path = None if self._is_band else Path(self.path).name or None
        arguments = "band" if self._is_band else "initial, final"
        if "fmax" in options:
            arguments += ", calculator=calculator" if self._is_band else ", calculator"
        return f"{ends}\n{call(function, Code(arguments), **given, path=path)}"

    def python_preview(self) -> str:
        shown = self._python_call("images, notes = preview", **self.remedies)
        return script("from mlpexplorer.search.preview import preview", shown)

    def python(self) -> str:
        calculators = {
            "emt": "from ase.calculators.emt import EMT\ncalculator = EMT()",
            "xtb": "from tblite.ase import TBLite\n"
            + call("calculator = TBLite", **self._charge_and_spin, verbosity=0),
        }
        named = "from mlpexplorer.calculators.named import named_calculator\n"
        named += call("calculator = named_calculator", self.calculator)
        own = f"# calculator is your own, {self.calculator!r}"
        made = calculators.get(self.calculator, named) if self.is_named else own
        return script(made, self._python_call("search = mx.ml_neb", **self.options))


class Checked(NamedTuple):
    """The first path and its notes, or else why the end points do not match."""

    images: list[Atoms]
    notes: list[str]
    mismatch: EndPointMismatch | None = None


def _checked(file: str) -> str:
    """The uploaded file, if it is safe to read."""
    if get_compression(file)[1]:  # its size would have no bound
        raise InputError(f"{file} is compressed. Unpack it, and upload it again.")
    check_format(Path(file))
    return file


def write_json(file: Path, content: dict[str, Any]) -> None:
    with replacing(file) as draft:
        draft.write_text(json.dumps(content), encoding="utf-8")


def calculator_in(folder: Path, request: SearchRequest, own: CalculatorSource) -> Any:
    """Make the calculator and move into `folder`, since two runs of a code must not share their files."""
    calculator = request.make_calculator(own)
    folder.mkdir(exist_ok=True)
    os.chdir(folder)
    return calculator


def check_ends(report: Report, request: SearchRequest) -> Checked:
    """Check the end points and build the first path. Each element is reported as soon as it is known."""
    structures = request.structures()
    for element in structures[0].symbols.species():
        report(element)
    from mlpexplorer.search.preview import preview  # loads torch, which a bad file need not wait for

    try:
        return Checked(*preview(*structures, **request.remedies))
    except EndPointMismatch as mismatch:
        return Checked([], [], mismatch)


def run_search(report: Report, request: SearchRequest, own: CalculatorSource, folder: Path) -> None:
    from mlpexplorer.search.api import ml_neb

    initial, final, path = request.structures()
    if request.is_named:
        check_elements(request.calculator, initial.symbols.species())
    calculator = calculator_in(folder / "scratch", request, own)
    ml_neb(initial, final, calculator, path=path, folder=folder, log=report, **request.options)


def run_classic(
    report: Report, request: SearchRequest, own: CalculatorSource, ends: list[Atoms], calls: int, folder: Path
) -> None:
    from mlpexplorer.search.classic import classic_neb

    calculator = calculator_in(folder / "scratch-classic", request, own)
    initial, final = ends  # the search's own, so their order is settled
    found = classic_neb(
        initial, final, calculator, fmax=request.fmax, max_calls=calls, reorder=False, log=report
    )
    record = found._asdict() | {"fmax": request.fmax, "max_calls": calls}
    write_json(folder / _CLASSIC, record)


def classic_in(folder: Path) -> dict[str, Any] | None:
    """The result that `run_classic` stored in a folder, with its `fmax` and `max_calls`, or None."""
    file = folder / _CLASSIC
    return json.loads(file.read_bytes()) if file.exists() else None

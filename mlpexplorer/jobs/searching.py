"""A search as a form describes it, and the jobs that check it, run it and compare it."""

import json
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from operator import itemgetter
from pathlib import Path
from typing import Any, NamedTuple

from ase import Atoms

from mlpexplorer.calculators.named import AUTO, CALCULATORS
from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.data.examples import example
from mlpexplorer.data.structures import read_structure
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Report
from mlpexplorer.jobs.requests import RunRequest, calculator_in, write_json
from mlpexplorer.jobs.uploads import checked_structure_file
from mlpexplorer.search.geometry.end_points import EndPointMismatch, read_path
from mlpexplorer.search.result import Search

BUILT_IN = ("emt", "xtb")  # the examples' calculators, which are always offered
FILE_FIELDS = {"initial": "Initial state", "final": "Final state", "path": "A path, or alone a whole band"}


def offered_calculators() -> dict[str, str]:
    """The names of the installed calculators by title, each once."""
    offered: dict[str, str] = {}
    for name, entry in CALCULATORS.items():
        if name in BUILT_IN or (entry.installed and not entry.needs_keywords):
            offered.setdefault(entry.title, name)
    return offered


@dataclass(frozen=True)
class SearchRequest(RunRequest):
    """A search between the end points of an example, or of uploaded files. A `path` alone is a whole band."""

    RESUMED_WITH = ("fmax", "max_calls", "verify", "guide")

    example: str = ""
    initial: str = ""
    final: str = ""
    path: str = ""
    relax_ends: bool | str = "auto"
    fmax: float = 0.05
    max_calls: int = 100
    reorder: bool | None = None
    use_initial_cell: bool = False
    guide: str | None = AUTO
    verify: str = "saddle"

    @property
    def ends(self) -> "SearchRequest":
        """The part of the request that the first path depends on."""
        return SearchRequest(self.example, self.initial, self.final, self.path, **self.state | self.remedies)

    @property
    def remedies(self) -> dict[str, Any]:
        """What the user chose to do about end points that did not match."""
        return {"reorder": self.reorder, "use_initial_cell": self.use_initial_cell}

    @property
    def options(self) -> dict[str, Any]:
        """The keywords for `ml_neb`."""
        chosen = {name: getattr(self, name) for name in (*self.RESUMED_WITH, "relax_ends")}
        return chosen | self.state | self.remedies

    @property
    def complete(self) -> bool:
        return bool(self.example or (self.initial and self.final) or self.is_band)

    @property
    def is_band(self) -> bool:
        return bool(self.path and not (self.initial or self.final))

    @property
    def title(self) -> str:
        if self.is_band:
            return Path(self.path).stem
        return self.example or f"{Path(self.initial).stem} to {Path(self.final).stem}"

    def structures(self) -> tuple[Atoms, Atoms, list[Atoms] | None]:
        if self.example:
            return *example(self.example)[:2], None
        if not self.is_band:
            path = self._read("path", read_path) if self.path else None
            return self._read("initial", read_structure), self._read("final", read_structure), path
        if len(band := self._read("path", read_path)) < 2:
            raise InputError(f"{Path(self.path).name} holds one structure. Upload both end points as well.")
        return band[0], band[-1], band[1:-1] or None

    def _read(self, field: str, read: Callable[[str], Any]) -> Any:
        try:
            return read(checked_structure_file(getattr(self, field)))
        except InputError as error:  # both ends may be called CONTCAR
            raise InputError(f"“{FILE_FIELDS[field]}”: {error}") from error


class Checked(NamedTuple):
    """The first path and its notes, or else why the end points do not match."""

    images: list[Atoms]
    notes: list[str]
    mismatch: EndPointMismatch | None = None


def check_ends(report: Report, request: SearchRequest) -> Checked:
    """Check the end points and build the first path."""
    structures = request.structures()
    from mlpexplorer.search.preview import preview  # loads torch, which a bad file need not wait for

    try:
        return Checked(*preview(*structures, **request.state | request.remedies))
    except EndPointMismatch as mismatch:
        return Checked([], [], mismatch)


def run_search(report: Report, request: SearchRequest, own: CalculatorSource, folder: Path) -> None:
    from mlpexplorer.search.api import ml_neb

    initial, final, path = request.structures()
    request.check_calculator(initial)
    calculator = calculator_in(folder / "scratch", request, own)
    ml_neb(initial, final, calculator, path=path, folder=folder, log=report, **request.options)


def run_classic(
    report: Report, request: SearchRequest, own: CalculatorSource, search: Search, calls: int, folder: Path
) -> None:
    """Run or resume a classic NEB beside the search, and keep its result for this fmax at every step."""
    from mlpexplorer.search.classic import Classic, classic_neb

    initial, final, file = search.initial, search.final, folder / f"classic-{search.fmax:g}.json"
    assert final is not None
    earlier = json.loads(file.read_bytes())["calls"] if file.exists() else 0

    def keep(found: Classic) -> None:
        if found.converged or found.calls >= earlier:  # a resumed run first goes over its earlier steps
            write_json(file, found._asdict() | {"fmax": search.fmax, "max_calls": calls})

    calculator = calculator_in(folder / "scratch-classic", request, own)
    # A smaller fmax may relax the ends further, and no call of a band between other ends is of use.
    journal = folder / f"classic-{zlib.crc32(initial.positions.tobytes() + final.positions.tobytes()):08x}"
    options: dict[str, Any] = {
        "fmax": search.fmax,
        "max_calls": calls,
        "path": search.path,
        "folder": journal,
    }
    # The search has settled the order of the atoms.
    keep(classic_neb(initial, final, calculator, reorder=False, log=report, follow=keep, **options))


def classics_in(folder: Path) -> list[dict[str, Any]]:
    """The results that `run_classic` has kept, each with its `fmax` and `max_calls`. The tightest is last."""
    found = sorted(
        (json.loads(file.read_bytes()) for file in folder.glob("classic*.json")),
        key=itemgetter("converged", "calls"),
    )
    return sorted({each["fmax"]: each for each in found}.values(), key=lambda each: -each["fmax"])

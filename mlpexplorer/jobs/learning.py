"""Active learning as a form describes it, the job that runs it, and its Python."""

import shutil
from dataclasses import dataclass, field
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NamedTuple

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.data.structures import read_frames, read_structure
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Report
from mlpexplorer.jobs.requests import RunRequest, calculator_in
from mlpexplorer.jobs.snippets import Code, call
from mlpexplorer.jobs.uploads import checked_structure_file
from mlpexplorer.learning.options import LearningOptions
from mlpexplorer.runs.journal import NAME
from mlpexplorer.search.result import Search

_SEED = "seed"  # the run folder's copy of the search that it starts from, which may be renamed or go on


class Example(NamedTuple):
    """A structure that one call of ASE builds, and the form's settings for a first look at it."""

    title: str
    builder: str
    keywords: dict[str, Any]
    settings: dict[str, Any]


_QUICK = {"method": "ace", "max_calls": 40, "target": 0.05, "steps": 150}
EXAMPLES = {
    "copper-cluster": Example(
        "A cluster of 13 copper atoms",
        "ase.cluster:Icosahedron",
        {"symbol": "Cu", "noshells": 2},
        _QUICK | {"calculator": "emt"},
    ),
    "ethanol": Example("Ethanol", "ase.build:molecule", {"name": "CH3CH2OH"}, _QUICK | {"calculator": "xtb"}),
}


@dataclass(frozen=True, kw_only=True)
class LearningRequest(RunRequest):
    """A run from an example, from uploaded `files`, from a `path` on this machine, or from a `search`."""

    RESUMED_WITH = ("max_calls", "target", "steps")

    example: str = ""
    files: list[str] = field(default_factory=list)
    path: str = ""
    search: str = ""
    every_frame: bool = False  # of each file, and not only its last
    temperature: float = LearningOptions.temperature[0]
    highest: float | None = None  # of a range of temperatures
    pressure: float | None = None
    max_calls: int = LearningOptions.max_calls
    target: float = LearningOptions.target
    steps: int | None = None
    method: str = "auto"
    baseline: str | None = None

    @property
    def title(self) -> str:
        return self.example or Path(self.search).name or Path(self.path or "".join(self.files[:1])).stem

    @property
    def options(self) -> dict[str, Any]:
        """The keywords for `active_learn`."""
        temperature = self.temperature if self.highest is None else (self.temperature, self.highest)
        names = "pressure", *self.RESUMED_WITH, "method", "baseline"
        return {"temperature": temperature} | {name: getattr(self, name) for name in names} | self.state

    def check(self) -> None:
        """Raises what is missing, as far as that shows without reading a file."""
        if not (self.example or self.files or self.path or self.search):
            raise InputError("Give the structures to start from.")
        if self.path and not Path(self.path).exists():
            raise InputError(f"There is no file or folder {self.path}.")
        if not self.calculator:
            raise InputError("Choose a calculator.")
        if self.highest is not None and self.highest < self.temperature:
            raise InputError("The highest temperature is below the lowest.")

    def sources(self, folder: Path) -> list[Any]:
        """The structures or the search, for a run in this folder."""
        if self.example:
            return [resolve_name(EXAMPLES[self.example].builder)(**EXAMPLES[self.example].keywords)]
        if self.search:
            if not (folder / NAME).exists():
                (folder / _SEED).mkdir(exist_ok=True)
                shutil.copy(Path(self.search, NAME), folder / _SEED)
            return [Search.load(folder / _SEED)]
        files = [self.path] if self.path else list(map(checked_structure_file, self.files))
        if self.every_frame:
            return [atoms for file in files for atoms in read_frames(file)]
        return list(map(read_structure, files))

    def code(self, folder: Path | None = None) -> str:
        """Makes the variable `run` as the job in `folder` does. It keeps no folder, so overwrites nothing."""
        if self.example:
            module, name = EXAMPLES[self.example].builder.split(":")
            start = f"from {module} import {name}\n" + call(
                f"start = {name}", **EXAMPLES[self.example].keywords
            )
        elif self.search:
            start = call("start = mx.load", str(folder / _SEED) if folder else self.search)
        else:
            start = f"start = {self.files or [self.path]!r}"
            if self.every_frame:
                start += "\nfrom mlpexplorer.data.structures import read_frames"
                start += "\nstart = [atoms for file in start for atoms in read_frames(file)]"
        learning = call("run = mx.active_learn", Code("start, calculator"), **self.options)
        return "\n".join([self.calculator_code(), start, learning])


def run_learning(report: Report, request: LearningRequest, own: CalculatorSource, folder: Path) -> None:
    sources = request.sources(folder)
    for each in sources:
        request.check_calculator(each.initial if isinstance(each, Search) else each)
    from mlpexplorer.learning.api import active_learn  # loads torch, which a bad file need not wait for

    calculator = calculator_in(folder / "scratch", request, own)
    active_learn(sources, calculator, folder=folder, log=report, **request.options)

"""The job that analyses a saddle, and what it leaves for a page to show."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Report
from mlpexplorer.jobs.requests import calculator_in, write_json
from mlpexplorer.jobs.searching import SearchRequest
from mlpexplorer.search.result import Search

_RESULT = "analysis.json"


def parse_indices(text: str, atoms: int) -> list[int] | None:
    """The atoms in a text such as "0 3 5-8". None if it is empty, which stands for all."""
    indices: set[int] = set()
    for word in re.findall(r"[^\s,]+", text):
        span = re.fullmatch(r"([0-9]{1,9})(?:[-–]([0-9]{1,9}))?", word)
        if not span or not (first := int(span[1])) <= (last := int(span[2] or first)) < atoms:
            raise InputError(f"Give atoms from 0 to {atoms - 1}, as in 0 3 5-8, and not {word!r}.")
        indices.update(range(first, last + 1))
    return sorted(indices) or None


def run_analysis(
    report: Report,
    search: Search,
    request: SearchRequest,
    own: CalculatorSource,
    options: dict[str, Any],
    saddle: str | None,
    folder: Path,
) -> None:
    """Run `analyse` with these `options`, and keep what a page shows of it in `folder`.

    `saddle` names one of the search's levels. None stands for the one that sets the rate.
    """
    from mlpexplorer.search.analysis import analyse  # loads torch, which a page does not need
    from mlpexplorer.search.analysis.passage import saddles_by_step
    from mlpexplorer.search.analysis.result import ROW_UNITS

    names = {step: search.levels[place].name for step, place in saddles_by_step(search.levels).items()}
    if saddle:
        options = options | {"step": next(step for step, name in names.items() if name == saddle)}
    calculator = calculator_in(folder / "scratch-analysis", request, own)
    analysis = analyse(search, calculator, log=report, **options)  # type: ignore[arg-type]
    mode = [frame.positions.round(4).tolist() for frame in analysis.animation]
    shown = {
        "rows": {unit: analysis.rows(unit) for unit in ROW_UNITS},
        "notes": analysis.notes,
        "mode": mode,
        "options": options,
    }
    write_json(folder / _RESULT, shown | {"saddle": names[analysis.step], "of": _mark(search)})


def analysis_in(folder: Path, search: Search) -> dict[str, Any] | None:
    """What `run_analysis` kept, with its "rows" by unit. None if the search has a new result since."""
    file = folder / _RESULT
    stored = json.loads(file.read_bytes()) if file.exists() else None
    if stored and "eV" not in stored["rows"]:  # earlier releases kept them in eV alone, and they say so
        stored["rows"] = defaultdict(stored["rows"].copy)
    return stored if stored and stored["of"] == _mark(search) else None


def _mark(search: Search) -> list[float]:
    return [round(level.energy, 8) for level in search.levels]

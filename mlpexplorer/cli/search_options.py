"""What the commands that run a search share: their options, and how they report."""

import argparse
import json
import os
import shlex
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ase import Atoms

from mlpexplorer.cli.calculator_options import chatter_to_stderr, make_calculator, make_guide
from mlpexplorer.errors import InputError

if TYPE_CHECKING:
    from mlpexplorer.search.analysis import Analysis
    from mlpexplorer.search.result import Search


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--out", metavar="DIR", help="the run folder; the same command resumes it (default: under runs/)")
    add("--fmax", type=float, default=0.05, help="largest true force on an atom, eV/Å (default: 0.05)")
    add("--max-calls", type=int, default=100, metavar="N", help="stop after N true calls (default: 100)")
    add("--json", action="store_true", help="print the result as one JSON object")
    add("--guide", metavar="NAME", help="a cheap calculator, named as for --calculator, or a model file")
    add("--guide-param", action="append", default=[], metavar="KEY=VALUE", help="a keyword for the guide")
    add("--surrogate", metavar="METHOD", help="a potential that proposes the points, such as bpnn")
    add("--data", action="append", metavar="FILE", help="earlier results, or a run folder; repeatable")


def add_run_arguments(parser: argparse.ArgumentParser, saddle: bool = True) -> None:
    add = parser.add_argument
    add("--scheduler", metavar="ADDRESS", help="make the true calls on this Dask cluster")
    if saddle:
        add("--analyse", action="store_true", help="then get frequencies, both descents and a rate")
        add("--temperature", type=float, default=298.15, metavar="K", help="of the rate (default: 298.15)")


def shared_options(arguments: argparse.Namespace, name: str, structures: list[Atoms]) -> dict[str, Any]:
    return {
        "folder": arguments.out or Path("runs", name),
        "guide": make_guide(arguments, structures),
        "log": partial(print, flush=True),
        **{key: getattr(arguments, key) for key in ("fmax", "max_calls", "surrogate", "data")},
    }


def run_search(
    arguments: argparse.Namespace, name: str, structures: list[Atoms], search: Callable[..., Any]
) -> int:
    """`search` takes the structures, a calculator and the shared options."""
    analysis = None
    with ExitStack() as stack:
        if arguments.json:
            stack.enter_context(chatter_to_stderr())
        calculator, options = (
            make_calculator(arguments, structures),
            shared_options(arguments, name, structures),
        )
        executor = stack.enter_context(_connect(arguments.scheduler)) if arguments.scheduler else None
        if wanted := getattr(arguments, "analyse", False):
            from mlpexplorer.search.analysis import analyse, check_temperature

            check_temperature(arguments.temperature)
        found = search(*structures, calculator, executor=executor, **options)
        if wanted and found.converged:
            analysis = analyse(
                found, calculator, temperature=arguments.temperature, executor=executor, log=print
            )
    return report(found, arguments.json, analysis)


def _connect(address: str) -> Any:
    if not find_spec("distributed"):
        raise InputError('--scheduler needs Dask. Install it with: pip install "dask[distributed]"')
    from mlpexplorer.benchmark.cluster import connect

    return connect(address)


def command(*words: object) -> str:
    """As the user would type it."""
    return shlex.join([os.environ.get("MLPEXPLORER_COMMAND", "mlpexplorer"), *map(str, words)])


def report(search: "Search", as_json: bool, analysis: "Analysis | None" = None) -> int:
    """Prints the result, and returns the exit code."""
    files = {Path(name).stem: str(Path(str(search.folder), name)) for name in search.structures()}
    if as_json:
        more = {"analysis": analysis.summary()} if analysis else {}
        print(json.dumps(search.summary() | {"folder": str(search.folder), "saddle": None} | files | more))
        return int(not search.converged)
    rows = {label: f"{value:z.4f} eV" for label, value in search.energies().items() if value is not None}
    rows["True calls"] = (
        f"{search.calls}, and {search.end_point_calls} for the {'end points' if search.final else 'start'}"
    )
    if search.guide_calls:
        rows["Guide calls"] = str(search.guide_calls)
    rows |= {name.title(): path for name, path in files.items()}
    if "band" in files:
        rows["Band"] += (
            f" ({sum(image.info['predicted'] for image in search.images)} of its images are predicted)"
        )
    rows |= _analysis_rows(analysis, search) if analysis else {}
    rows["View it with"] = command("dashboard", search.folder)
    verdict = "Converged." if search.converged else "Not converged, so there is no result to report."
    print(f"\n{verdict} {search.message}", *(f"  {key:22} {value}" for key, value in rows.items()), sep="\n")
    for note in analysis.notes if analysis else ():
        print(f"Warning: {note}")
    return int(not search.converged)


def _analysis_rows(analysis: "Analysis", search: "Search") -> dict[str, str]:
    from mlpexplorer.search.analysis import FOLDER, MODE_FILE

    imaginary = ", ".join(f"{-value:.0f}i" for value in analysis.frequencies if value < 0)
    rows = {
        "Imaginary modes": f"{imaginary} 1/cm, in {Path(str(search.folder), FOLDER, MODE_FILE)}"
        if imaginary
        else "none",
        "Leads down to the ends": "yes" if analysis.connects else "no",
        "Calls for the analysis": str(analysis.calls),
    }
    if analysis.rate is not None:
        rows["With zero-point energy"] = f"{analysis.zero_point_barrier:.4f} eV"
        rows["Harmonic rate"] = f"{analysis.rate:.3g} 1/s at {analysis.temperature:g} K"
    return rows

"""The options of the commands that run a search, and running it with them."""

import argparse
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

from ase import Atoms

from mlpexplorer.cli.calculators import calculator_source, make_guide
from mlpexplorer.cli.options import add_structure_arguments, executor_at, options_named
from mlpexplorer.cli.output import stdout_to_stderr
from mlpexplorer.cli.search.analysis import add_analysis_arguments, analysis_options, run_analysis
from mlpexplorer.cli.search.outcome import print_result


def add_search_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the options of every search, whoever runs its single points."""
    add = parser.add_argument
    add("--out", metavar="DIR", help="the run folder; the same command resumes it (default: under runs/)")
    add("--fmax", type=float, default=0.05, help="largest true force on an atom, eV/Å (default: 0.05)")
    add("--max-calls", type=int, default=100, metavar="N", help="stop after N true calls (default: 100)")
    add("--json", action="store_true", help="print the result as one JSON object")
    add(
        "--guide",
        default="auto",
        metavar="NAME",
        help="a cheap calculator, named as for --calculator; none; or auto, which takes "
        "one that suits the system if the true calculator is slow (default: auto)",
    )
    add("--guide-param", action="append", default=[], metavar="KEY=VALUE", help="a keyword for the guide")
    add("--surrogate", metavar="METHOD", help="a potential that proposes the points, such as bpnn")
    add(
        "--data",
        action="append",
        metavar="FILE",
        help="earlier results: a file, a pattern in quotes, or a folder of jobs or of a run; repeatable",
    )
    add_structure_arguments(parser)


def add_run_arguments(parser: argparse.ArgumentParser, saddle: bool = True) -> None:
    """Adds the options of a search that calls the calculator itself."""
    add = parser.add_argument
    add("--scheduler", metavar="ADDRESS", help="make the true calls on this Dask cluster")
    if saddle:
        add_analysis_arguments(parser)


def search_options(arguments: argparse.Namespace, name: str, structures: list[Atoms]) -> dict[str, Any]:
    """The keyword arguments that all searches take. `name` names the default run folder."""
    return {
        "folder": arguments.out or Path("runs", name),
        "guide": make_guide(arguments, structures),
        "log": partial(print, flush=True),
        **options_named(arguments, "fmax", "max_calls", "surrogate", "data", "charge", "multiplicity"),
    }


def run_search(
    arguments: argparse.Namespace, name: str, structures: list[Atoms], search: Callable[..., Any]
) -> int:
    """Runs `search(*structures, calculator, **options)`, prints its result and returns the exit code."""
    with ExitStack() as stack:
        if arguments.json:
            stack.enter_context(stdout_to_stderr())
        calculator = calculator_source(arguments, structures)
        options = search_options(arguments, name, structures)
        executor = stack.enter_context(executor_at(arguments.scheduler))
        wanted = analysis_options(arguments, structures[0])
        found = search(*structures, calculator, executor=executor, **options)
        analysis = run_analysis(found, calculator, wanted, executor)
    return print_result(found, arguments.json, analysis)

"""`mlpexplorer learn`: let a potential collect its own training data."""

import argparse
import json
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from ase import Atoms

from mlpexplorer.calculators.named import CALCULATORS
from mlpexplorer.cli.calculators import add_calculator_arguments, calculator_source
from mlpexplorer.cli.options import (
    add_data_files,
    add_settings_arguments,
    add_structure_arguments,
    executor_at,
    options_named,
    read_settings,
    start_structure,
    structure_options,
)
from mlpexplorer.cli.output import print_table, stdout_to_stderr
from mlpexplorer.cli.search.outcome import command_line
from mlpexplorer.learning.options import LearningOptions
from mlpexplorer.learning.result import DATA_FILE, MODEL_FILE, LearningRun
from mlpexplorer.runs.journal import NAME
from mlpexplorer.search.result import Search
from mlpexplorer.user_code import parse_keywords


def add_learning_arguments(parser: argparse.ArgumentParser) -> None:
    """Adds the options of a run, whoever makes its single points."""
    add = parser.add_argument
    add(
        "structures",
        nargs="+",
        metavar="START",
        help="a file, whose last frame is used; a search's folder; or a G2 molecule such as CH3CH2OH",
    )
    add("--out", metavar="DIR", help="the run folder; the same command resumes it (default: under runs/)")
    add_settings_arguments(parser, LearningOptions)
    add("--method", default="auto", help="the potential (default: auto)")
    add("--setting", action="append", default=[], metavar="KEY=VALUE", help="of the method; repeatable")
    add("--baseline", metavar="NAME", help=f"what to learn on top of: {', '.join(CALCULATORS)}")
    add_data_files(parser, "--data", "earlier results of the same calculator")
    add("--json", action="store_true", help="print the result as one JSON object")
    add_structure_arguments(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_learning_arguments(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="make the true calls on this Dask cluster")
    add_calculator_arguments(parser)


def run_folder(arguments: argparse.Namespace) -> Path:
    first = Path(arguments.structures[0])
    return Path(arguments.out or Path("runs", f"{first.stem or first.resolve().name}-learn"))


def learn(arguments: argparse.Namespace, make_calculator: Callable[[list[Atoms]], Any]) -> LearningRun:
    options = read_settings(LearningOptions, arguments)
    sources = [
        Search.load(name) if Path(name, NAME).exists() else start_structure(name, arguments)
        for name in arguments.structures
    ]
    from mlpexplorer.learning.api import active_learn  # it loads torch, which a mistake need not wait for
    from mlpexplorer.potentials.registry import make_method

    with ExitStack() as stack:
        if arguments.json:
            stack.enter_context(stdout_to_stderr())
        return active_learn(
            sources,
            make_calculator([each.initial if isinstance(each, Search) else each for each in sources]),
            folder=run_folder(arguments),
            method=make_method(
                arguments.method, **{"seed": options.seed} | parse_keywords(arguments.setting)
            ),
            executor=stack.enter_context(executor_at(getattr(arguments, "scheduler", None))),
            log=partial(print, flush=True),
            **options_named(arguments, "baseline", "data", "charge", "multiplicity"),
            **asdict(options) | structure_options(arguments),
        )


def run(arguments: argparse.Namespace) -> int:
    make_calculator = partial(calculator_source, arguments, one_system=False)
    return print_run(learn(arguments, make_calculator), arguments.json)


def print_run(run: LearningRun, as_json: bool, **more: Any) -> int:
    """Prints the result, and returns the exit code, which is 1 if it fell short of what was asked."""
    files = {"model": str(Path(str(run.folder), MODEL_FILE)), "data": str(Path(str(run.folder), DATA_FILE))}
    if as_json:
        print(json.dumps(run.summary() | {"folder": str(run.folder)} | files | more))
        return int(run.fell_short)
    print(f"\n{run.message}")
    if rows := [
        [each.frames, each.tests, f"{each.force_rmse:.4f}", f"{1e3 * each.energy_rmse:.2f}", each.restarts]
        for each in run.curve
    ]:
        print_table(["Frames", "Tests", "Force RMSE (eV/Å)", "Energy RMSE (meV/atom)", "Restarts"], rows)
    lines = {"True calls": run.calls, **{name.title(): path for name, path in files.items()}}
    lines["View it with"] = command_line("dashboard", run.folder)
    print("", *(f"  {key:14} {value}" for key, value in lines.items()), sep="\n")
    return int(run.fell_short)

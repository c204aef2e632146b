"""`mlpexplorer ask`: a run on jobs that you submit. It writes the next geometries, or gives the result."""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import mlpexplorer as mx
from mlpexplorer.cli.calculators import add_state_arguments
from mlpexplorer.cli.output import stdout_to_stderr
from mlpexplorer.cli.search.analysis import add_analysis_arguments, analysis_options, run_analysis
from mlpexplorer.cli.search.learn import add_learning_arguments, learn, print_run, run_folder
from mlpexplorer.cli.search.neb import add_band_arguments, read_reaction
from mlpexplorer.cli.search.options import search_options
from mlpexplorer.cli.search.outcome import command_line, finished_jobs, print_jobs, print_result
from mlpexplorer.errors import InputError
from mlpexplorer.learning.result import LearningRun
from mlpexplorer.search.external import ANALYSIS, External, Waiting

WAITING = 3  # the exit code while jobs are open


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_band_arguments(parser)
    add_analysis_arguments(parser)
    _add_job_arguments(parser)
    parser.add_argument(
        "--learn",
        nargs=argparse.REMAINDER,
        metavar="START",
        help="active learning in place of ML-NEB. It comes first; see mlpexplorer ask --learn --help",
    )


def _add_job_arguments(parser: argparse.ArgumentParser) -> None:
    add_state_arguments(parser)
    parser.add_argument(
        "--write",
        default="geometry.xyz",
        metavar="TEMPLATE",
        help="your input for pw.x, ORCA, Gaussian or CP2K, or a folder of VASP's; or only a name for each "
        "job's file, such as POSCAR (default: geometry.xyz)",
    )


def run(arguments: argparse.Namespace) -> int:
    if arguments.learn is not None:
        if vars(arguments) | {"learn": None} != _defaults() | {"run": run}:
            raise InputError("Put --learn straight after ask, with the structures and options behind it.")
        return _ask_to_learn(arguments.learn)
    name, ends, band = read_reaction(arguments)
    external, wanted, search = (
        _external(arguments, arguments.initial),
        analysis_options(arguments, ends[0]),
        None,
    )
    try:
        with stdout_to_stderr() if arguments.json else nullcontext():
            options = search_options(arguments, name, ends) | band
            search = mx.ml_neb(*ends, external, **options)
            analysis = run_analysis(search, external, wanted)
    except Waiting as waiting:
        finished = finished_jobs(Path(options["folder"], ANALYSIS) if search else options["folder"])
        if arguments.json:
            known = search.summary() | {"analysis": None} if search else {"converged": False, "barrier": None}
            print(json.dumps(known | {"jobs": list(map(str, waiting.files)), "finished": finished}))
        else:
            print_jobs([job for job in finished if not search or "failure" in job])
            if search:
                print("The search has converged. These jobs are for its analysis.")
            _print_requests(waiting, options["folder"])
        return WAITING
    finished = finished_jobs(options["folder"])
    if not arguments.json:
        print_jobs(finished)
    return print_result(search, arguments.json, analysis, finished=finished)


def _defaults() -> dict[str, Any]:
    add_arguments(parser := argparse.ArgumentParser())
    return vars(parser.parse_args([]))


def _ask_to_learn(words: list[str]) -> int:
    parser = argparse.ArgumentParser(prog="mlpexplorer ask --learn")
    add_learning_arguments(parser)
    _add_job_arguments(parser)
    arguments = parser.parse_args(words)
    try:
        found = learn(arguments, lambda _: _external(arguments, arguments.structures[0]))
    except Waiting as waiting:
        if arguments.json:
            known = LearningRun.load(run_folder(arguments)).summary()
            print(json.dumps(known | {"jobs": list(map(str, waiting.files))}))
        else:
            _print_requests(waiting, run_folder(arguments))
        return WAITING
    return print_run(found, arguments.json)


def _external(arguments: argparse.Namespace, first: str | None) -> External:
    return External(arguments.write, Path(first) if first and Path(first).is_file() else None)


def _print_requests(waiting: Waiting, folder: Path) -> None:
    if waiting.reason:
        print(waiting.reason)
    print("Run a single point with forces on each of:", *waiting.files, sep="\n  ")
    print(f"Then run `{command_line('tell', folder)} OUTPUT...`, and this command again.")

"""`mlpexplorer ask`: ML-NEB on jobs that you submit. It writes the next geometries, or gives the result."""

import argparse
import json
from contextlib import nullcontext
from pathlib import Path

import mlpexplorer as mx
from mlpexplorer.cli.calculators import add_state_arguments
from mlpexplorer.cli.output import stdout_to_stderr
from mlpexplorer.cli.search.analysis import add_analysis_arguments, analysis_options, run_analysis
from mlpexplorer.cli.search.neb import add_band_arguments, read_reaction
from mlpexplorer.cli.search.options import search_options
from mlpexplorer.cli.search.outcome import command_line, finished_jobs, print_jobs, print_result
from mlpexplorer.search.external import ANALYSIS, External, Waiting

WAITING = 3  # the exit code while jobs are open


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_band_arguments(parser)
    add_analysis_arguments(parser)
    add_job_arguments(parser)
    parser.epilog = "For active learning on your own jobs, see mlpexplorer ask --learn --help."


def add_job_arguments(parser: argparse.ArgumentParser) -> None:
    add_state_arguments(parser)
    parser.add_argument(
        "--write",
        default="geometry.xyz",
        metavar="TEMPLATE",
        help="your input for pw.x, ORCA, Gaussian or CP2K, or a folder of VASP's; or only a name for each "
        "job's file, such as POSCAR (default: geometry.xyz)",
    )


def run(arguments: argparse.Namespace) -> int:
    name, ends, band = read_reaction(arguments)
    external = own_jobs(arguments, arguments.initial)
    wanted, search = analysis_options(arguments, ends[0]), None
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
            print_requests(waiting, options["folder"])
        return WAITING
    finished = finished_jobs(options["folder"])
    if not arguments.json:
        print_jobs(finished)
    return print_result(search, arguments.json, analysis, finished=finished)


def own_jobs(arguments: argparse.Namespace, first: str | None) -> External:
    return External(arguments.write, Path(first) if first and Path(first).is_file() else None)


def print_requests(waiting: Waiting, folder: Path) -> None:
    if waiting.reason:
        print(waiting.reason)
    print("Run a single point with forces on each of:", *waiting.files, sep="\n  ")
    print(f"Then run `{command_line('tell', folder)} OUTPUT...`, and this command again.")

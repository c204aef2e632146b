"""`mlpexplorer ask`: ML-NEB on jobs that you submit. It writes the next geometries, or gives the result."""

import argparse
import json
from contextlib import nullcontext

import mlpexplorer as mx
from mlpexplorer.cli.calculator_options import add_state_arguments, state_of
from mlpexplorer.cli.neb import add_band_arguments, band_options, end_points
from mlpexplorer.cli.output import chatter_to_stderr
from mlpexplorer.cli.search_options import shared_options
from mlpexplorer.cli.search_outcome import command, report
from mlpexplorer.search.calculators import set_state
from mlpexplorer.search.external import External, Waiting

WAITING = 3  # the exit code


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_band_arguments(parser)
    add_state_arguments(parser)
    parser.add_argument(
        "--write",
        default="geometry.xyz",
        metavar="NAME",
        help="each job's file, such as POSCAR (default: geometry.xyz)",
    )


def run(arguments: argparse.Namespace) -> int:
    name, ends = end_points(arguments)
    for atoms in ends:
        set_state(atoms, **state_of(arguments))
    try:
        with chatter_to_stderr() if arguments.json else nullcontext():
            options = shared_options(arguments, name, ends) | band_options(arguments)
            search = mx.ml_neb(*ends, External(arguments.write), **options)
    except Waiting as waiting:
        if arguments.json:
            print(json.dumps({"converged": False, "barrier": None, "jobs": list(map(str, waiting.files))}))
        else:
            print("Run a single point with forces on each of:", *waiting.files, sep="\n  ")
            print(f"Then run `{command('tell', options['folder'])} OUTPUT...`, and this command again.")
        return WAITING
    return report(search, arguments.json)

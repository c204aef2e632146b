"""`mlpexplorer neb`: find a barrier, and say how to look at it."""

import argparse
from pathlib import Path
from typing import Any

from ase import Atoms

import mlpexplorer as mx
from mlpexplorer.cli.calculators import add_calculator_arguments
from mlpexplorer.cli.options import options_named, structure_options
from mlpexplorer.cli.search.options import add_run_arguments, add_search_arguments, run_search
from mlpexplorer.data.examples import EXAMPLES, example
from mlpexplorer.errors import InputError
from mlpexplorer.search.geometry.end_points import read_ends


def add_band_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "initial",
        nargs="?",
        metavar="INITIAL",
        help="a file, whose last frame is used; or, alone, a whole band: one file or an NEB folder",
    )
    add("final", nargs="?", metavar="FINAL")
    add("--example", choices=EXAMPLES, help="a bundled reaction, in place of files and a calculator")
    add("--images", type=int, default=15, metavar="N", help="images in the written band (default: 15)")
    add("--path", metavar="FILE", help="structures that the first path passes through")
    add(
        "--relax-ends",
        action=argparse.BooleanOptionalAction,
        help="relax both end points first, or neither (default: those whose force is over fmax)",
    )
    add(
        "--reorder",
        action=argparse.BooleanOptionalAction,
        help="renumber the final state to fit, or trust its order (default: refuse a mistake)",
    )
    add("--use-initial-cell", action="store_true", help="scale the final state into the initial state's cell")
    add(
        "--verify",
        choices=["saddle", "steps", "band"],
        default="saddle",
        help="what must meet fmax: the saddle, every saddle and intermediate, or every image",
    )
    add(
        "--evaluate",
        type=lambda text: int(text) if text.isdecimal() else text,
        metavar="one|band|N",
        help="the images of each iteration (default: one, or 4 with --scheduler)",
    )
    add_search_arguments(parser)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_band_arguments(parser)
    add_run_arguments(parser)
    add_calculator_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    name, ends, options = read_reaction(arguments)
    if arguments.example:
        arguments.calculator = arguments.calculator or EXAMPLES[name].calculator
    # mx.ml_neb loads torch, which a mistake in the options need not wait for.
    return run_search(arguments, name, ends, lambda *given, **more: mx.ml_neb(*given, **more, **options))


def read_reaction(arguments: argparse.Namespace) -> tuple[str, list[Atoms], dict[str, Any]]:
    """A name for the run, the end points, and the options of `ml_neb` that concern the band."""
    if bool(arguments.example) == bool(arguments.initial):
        raise InputError("Give two end points, INITIAL and FINAL, or one band, or one --example.")
    given = example(arguments.example)[:2] if arguments.example else (arguments.initial, arguments.final)
    initial, final, path = read_ends(given[0], given[1], arguments.path, **structure_options(arguments))
    names = [
        Path(file).stem or Path(file).resolve().name for file in (arguments.initial, arguments.final) if file
    ]
    options = options_named(arguments, "images", "verify", "evaluate", "reorder", "use_initial_cell")
    options |= {"path": path, "relax_ends": "auto" if arguments.relax_ends is None else arguments.relax_ends}
    return arguments.example or "-to-".join(names), [initial, final], options

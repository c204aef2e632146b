"""`mlpexplorer neb`: find a barrier, and say how to look at it."""

import argparse
from pathlib import Path
from typing import Any

from ase import Atoms

import mlpexplorer as mx
from mlpexplorer.cli.calculator_options import add_calculator_arguments
from mlpexplorer.cli.search_options import add_run_arguments, add_search_arguments, run_search
from mlpexplorer.data.examples import EXAMPLES, example
from mlpexplorer.data.structures import read_structure
from mlpexplorer.errors import InputError


def add_band_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("initial", nargs="?", metavar="INITIAL", help="a file that ASE reads; its last frame is used")
    add("final", nargs="?", metavar="FINAL")
    add("--example", choices=EXAMPLES, help="a bundled reaction, in place of files and a calculator")
    add("--images", type=int, default=15, metavar="N", help="images in the written band (default: 15)")
    add("--path", metavar="FILE", help="structures that the first path passes through")
    add("--relax-ends", action="store_true", help="minimise both end points first")
    add("--verify", choices=["saddle", "band"], default="saddle", help="where the true force must meet fmax")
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
    name, ends = end_points(arguments)
    if arguments.example:
        arguments.calculator = arguments.calculator or EXAMPLES[name].calculator
    # mx.ml_neb loads torch, which a mistake in the options need not wait for.
    return run_search(
        arguments, name, ends, lambda *given, **more: mx.ml_neb(*given, **more, **band_options(arguments))
    )


def band_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return {key: getattr(arguments, key) for key in ("images", "path", "relax_ends", "verify", "evaluate")}


def end_points(arguments: argparse.Namespace) -> tuple[str, list[Atoms]]:
    """With a name for their run."""
    if bool(arguments.example) == bool(arguments.initial) or bool(arguments.initial) != bool(arguments.final):
        raise InputError("Give two end points, INITIAL and FINAL, or one --example.")
    if arguments.example:
        return arguments.example, list(example(arguments.example)[:2])
    name = f"{Path(arguments.initial).stem}-to-{Path(arguments.final).stem}"
    return name, [read_structure(arguments.initial), read_structure(arguments.final)]

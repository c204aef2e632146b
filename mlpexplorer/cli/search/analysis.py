"""The options that ask for an analysis after a search, and running it with them."""

import argparse
from functools import partial
from typing import TYPE_CHECKING, Any

from ase import Atoms

from mlpexplorer.errors import InputError
from mlpexplorer.jobs.analysing import parse_indices

if TYPE_CHECKING:
    from mlpexplorer.search.analysis import Analysis
    from mlpexplorer.search.result import Search

TEMPERATURE = 298.15  # K


def add_analysis_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--analyse", action="store_true", help="then get frequencies, both descents, ΔG‡ and a rate")
    add("--temperature", type=float, metavar="K", help=f"of the analysis (default: {TEMPERATURE})")
    add("--indices", metavar="LIST", help="only these atoms vibrate, counted from 0, such as 3,8-11")
    add(
        "--step", type=int, metavar="N", help="analyse this step alone, counted from 0 (default: the slowest)"
    )


def analysis_options(arguments: argparse.Namespace, atoms: Atoms) -> dict[str, Any] | None:
    """None if no analysis is wanted. They are checked now, before a search spends any call."""
    if not getattr(arguments, "analyse", False):
        for name in "temperature", "indices", "step":
            if getattr(arguments, name, None) is not None:
                raise InputError(f"--{name} is an option of the analysis. Add --analyse.")
        return None
    from mlpexplorer.search.analysis.api import check_temperature, vibrating_atoms

    temperature = TEMPERATURE if arguments.temperature is None else arguments.temperature
    indices = parse_indices(arguments.indices or "", len(atoms))
    check_temperature(temperature)
    vibrating_atoms(atoms, indices)
    return {"temperature": temperature, "indices": indices, "step": arguments.step}


def run_analysis(
    search: "Search", calculator: Any, options: dict[str, Any] | None, executor: Any = None
) -> "Analysis | None":
    """`calculator` has just run the search, so it needs no check."""
    if options is None or not search.converged:
        return None
    from mlpexplorer.search.analysis import analysis_of

    return analysis_of(
        search, calculator, **options, executor=executor, log=partial(print, flush=True), check=False
    )

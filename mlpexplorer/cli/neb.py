"""`mlpexplorer neb`: find a barrier, and say how to look at it."""

import argparse
import json
import os
import shlex
from contextlib import nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ase import Atoms

from mlpexplorer.cli.calculator_options import add_calculator_arguments, chatter_to_stderr, make_calculator
from mlpexplorer.data.examples import EXAMPLES, example
from mlpexplorer.data.structures import read_structure
from mlpexplorer.errors import InputError

if TYPE_CHECKING:
    from mlpexplorer.search.result import Search


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("initial", nargs="?", metavar="INITIAL", help="a file that ASE reads; its last frame is used")
    add("final", nargs="?", metavar="FINAL")
    add("--example", choices=EXAMPLES, help="a bundled reaction, in place of files and a calculator")
    add("--out", metavar="DIR", help="the run folder; the same command resumes it (default: under runs/)")
    add("--fmax", type=float, default=0.05, help="largest true force at the saddle, eV/Å (default: 0.05)")
    add("--max-calls", type=int, default=100, metavar="N", help="stop after N true calls (default: 100)")
    add("--images", type=int, default=15, metavar="N", help="images in the written band (default: 15)")
    add("--path", metavar="FILE", help="structures that the first path passes through")
    add("--relax-ends", action="store_true", help="minimise both end points first")
    add("--json", action="store_true", help="print the result as one JSON object")
    add_calculator_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    with chatter_to_stderr() if arguments.json else nullcontext():
        name, ends, calculator = _inputs(arguments)
        from mlpexplorer.search.neb import ml_neb  # loads torch, which a mistake above need not wait for

        search = ml_neb(
            *ends,
            calculator,
            folder=arguments.out or Path("runs", name),
            log=partial(print, flush=True),
            **{key: getattr(arguments, key) for key in ("fmax", "max_calls", "images", "path", "relax_ends")},
        )
    print(json.dumps(search.summary() | _files(search)) if arguments.json else _report(search))
    return 0 if search.converged else 1


def _inputs(arguments: argparse.Namespace) -> tuple[str, tuple[Atoms, Atoms], Any]:
    if bool(arguments.example) == bool(arguments.initial) or bool(arguments.initial) != bool(arguments.final):
        raise InputError("Give two end points, INITIAL and FINAL, or one --example.")
    if arguments.example:
        name, (initial, final, _) = arguments.example, example(arguments.example)
        arguments.calculator = arguments.calculator or EXAMPLES[name].calculator
    else:
        name = f"{Path(arguments.initial).stem}-to-{Path(arguments.final).stem}"
        initial, final = read_structure(arguments.initial), read_structure(arguments.final)
    return name, (initial, final), make_calculator(arguments, [initial, final])


def _files(search: "Search") -> dict[str, str | None]:
    from mlpexplorer.search.result import BAND_FILE, SADDLE_FILE

    folder = Path(str(search.folder))
    saddle = str(folder / SADDLE_FILE) if search.converged else None
    return {"folder": str(folder), "band": str(folder / BAND_FILE), "saddle": saddle}


def _report(search: "Search") -> str:
    files = _files(search)
    rows = {label: f"{value:z.4f} eV" for label, value in search.energies().items() if value is not None}
    rows["True calls"] = f"{search.calls}, and {search.end_point_calls} for the end points"
    if files["saddle"]:
        rows["Saddle"] = files["saddle"]
    rows["Band"] = f"{files['band']} (predicted, apart from the ends{' and the saddle' * search.converged})"
    command = os.environ.get("MLPEXPLORER_COMMAND", "mlpexplorer")
    rows["View it with"] = shlex.join([command, "dashboard", str(files["folder"])])
    verdict = "Converged." if search.converged else "Not converged, so there is no barrier to report."
    return "\n".join(
        ["", f"{verdict} {search.message}", *(f"  {key:16} {value}" for key, value in rows.items())]
    )

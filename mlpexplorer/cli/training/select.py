"""`mlpexplorer select`: choose which of some unlabelled frames to compute next."""

import argparse
import json
from pathlib import Path

from mlpexplorer.cli.options import add_data_arguments, add_data_files, read_data
from mlpexplorer.cli.output import check_overwrite, stdout_to_stderr
from mlpexplorer.data.files import check_folder
from mlpexplorer.data.gathering.names import data_name
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.errors import InputError
from mlpexplorer.learning.selection import select
from mlpexplorer.potentials.loading import load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, metavar="MODEL", help="a model file")
    add_data_files(parser, "pool", "structures to choose from", "POOL")
    add("--frames", type=int, required=True, metavar="N", help="how many to choose")
    add("--out", type=Path, metavar="FILE", help="an .xyz or .npz file (default: POOL-selected.xyz)")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--json", action="store_true", help="print one JSON object")
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    out = arguments.out or Path(f"{data_name(arguments.pool)}-selected.xyz")
    if out.resolve() in [Path(name).resolve() for name in [arguments.model, *arguments.pool]]:
        raise InputError(f"{out} is the model or the pool itself. Name another file with --out.")
    check_overwrite(out, arguments)
    check_folder(out)
    model, unlabelled = (
        load_model(arguments.model),
        dict.fromkeys(("energy_key", "forces_key", "stress_key"), "none"),
    )
    pool = read_data(arguments.pool, arguments, **unlabelled)
    with stdout_to_stderr():
        chosen = select(model, pool, arguments.frames)
    write_dataset(pool[chosen], out, description="")
    if arguments.json:
        print(json.dumps({"frames": chosen, "out": str(out)}))
    else:
        print(f"Chose {pool.place(chosen)}.\nWrote {len(chosen)} frames to {out}, the most wanted first.")
    return 0

"""`mlpexplorer export`: write an `ace` model for LAMMPS."""

import argparse
import json
from pathlib import Path

from mlpexplorer.errors import InputError
from mlpexplorer.potentials.loading import load_model


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="an ace model from train or distil")
    add("out", type=Path, metavar="OUT.yace", help="the file for LAMMPS's pair_style pace")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--json", action="store_true", help="print one JSON object")


def run(arguments: argparse.Namespace) -> int:
    if arguments.out.exists() and not arguments.overwrite:
        raise InputError(f"{arguments.out} exists already. Choose another name, or pass --overwrite.")
    lines = load_model(arguments.model).export(arguments.out)
    if arguments.json:
        print(json.dumps({"out": str(arguments.out), "lammps": lines.splitlines()}))
    else:
        print(f"Wrote {arguments.out}. In LAMMPS, with units metal and newton on:\n\n{lines}\n")
        print(
            "The elements stand for the atom types 1, 2, … in turn. Put them in the order of your data file."
        )
    return 0

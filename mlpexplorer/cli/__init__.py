"""The `mlpexplorer` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence
from importlib import import_module

from mlpexplorer.errors import CalculatorError, InputError

COMMANDS = {
    "neb": "find a reaction barrier with ML-NEB",
    "dashboard": "step through a search in the browser",
    "inspect": "show what a data set holds",
    "train": "train a potential on a data set",
    "predict": "predict energies and forces with a trained potential",
    "sample": "make a data set by molecular dynamics",
}


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    parser = argparse.ArgumentParser(prog="mlpexplorer", description="A lab for machine-learning potentials.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # import only the command that was asked for
            command = import_module(f"{__name__}.{name}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(words)
    try:
        return int(arguments.run(arguments))
    except (InputError, CalculatorError) as error:
        print(f"mlpexplorer: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("mlpexplorer: interrupted", file=sys.stderr)
        return 130

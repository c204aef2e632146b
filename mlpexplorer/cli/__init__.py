"""The `mlpexplorer` command. Each subcommand is a module with `add_arguments` and `run`."""

import argparse
import sys
from collections.abc import Sequence
from contextlib import nullcontext, redirect_stdout
from importlib import import_module
from io import StringIO

from mlpexplorer.errors import CalculatorError, InputError

# Each command's module, and its line in `mlpexplorer --help`.
COMMANDS = {
    "neb": ("search.neb", "find a reaction barrier with ML-NEB"),
    "dimer": ("search.dimer", "find a saddle from one structure"),
    "minimize": ("search.minimize", "relax a structure in few true calls"),
    "learn": ("search.learn", "let a potential collect its own training data"),
    "ask": ("search.ask", "ML-NEB on your own jobs: write the next geometries"),
    "ask --learn": ("search.ask_to_learn", "active learning on your own jobs: write the next geometries"),
    "tell": ("search.tell", "read the finished outputs of the jobs that ask wrote"),
    "dashboard": ("dashboard", "find barriers, train potentials and compare them in the browser"),
    "lab": ("lab", "open the tutorial notebooks in JupyterLab"),
    "report": ("report", "write a run folder as one offline HTML file, or a figure for a paper"),
    "inspect": ("training.inspect", "show what a data set holds"),
    "train": ("training.train", "train a potential on a data set"),
    "predict": ("training.predict", "predict energies and forces with a trained potential"),
    "select": ("training.select", "choose the frames whose labels would teach a potential most"),
    "distil": ("training.distil", "fit the fast potential ace to another model's labels"),
    "export": ("training.export", "write an ace model for LAMMPS"),
    "sample": ("training.sample", "make a data set by molecular dynamics"),
    "curves": ("studies.curves", "compare potentials by their learning curves"),
    "advise": ("studies.advise", "say which potentials to try, or how many frames a study says they need"),
    "conformers": ("studies.conformers", "show a molecule's conformers, and a study's errors between them"),
    "probe": ("training.probe", "check a trained potential in molecular dynamics and along its bonds"),
}


def main(argv: Sequence[str] | None = None) -> int:
    """Runs a command. The exit code is 2 for a mistake in the input, and 1 for a calculator that failed."""
    words = list(sys.argv[1:] if argv is None else argv)
    if words[:1] == ["ask"] and "--learn" in words:  # which has other options than a band
        words[0] = "ask --learn"
    parser = argparse.ArgumentParser(prog="mlpexplorer", description="A lab for machine-learning potentials.")
    subparsers = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, (module, summary) in COMMANDS.items():
        subparser = subparsers.add_parser(name, help=summary, description=summary)
        if words[:1] == [name]:  # import only the command that was asked for
            command = import_module(f"{__name__}.{module}")
            command.add_arguments(subparser)
            subparser.set_defaults(run=command.run)
    arguments = parser.parse_args(words)
    # Under `gpaw python` with MPI, every rank runs the command, and only the first one prints.
    silent = "gpaw" in sys.modules and not import_module("mlpexplorer.runs.ranks").is_first_rank()
    try:
        with redirect_stdout(StringIO()) if silent else nullcontext():
            return int(arguments.run(arguments))
    except (InputError, CalculatorError) as error:
        if not silent:
            print(f"mlpexplorer: {error}", file=sys.stderr)
        return 2 if isinstance(error, InputError) else 1
    except KeyboardInterrupt:
        print("mlpexplorer: interrupted", file=sys.stderr)
        return 130

"""`mlpexplorer tell`: read the outputs of the jobs that `ask` wrote."""

import argparse

from mlpexplorer.search.external import tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="the run folder")
    add("outputs", nargs="*", metavar="OUTPUT", help="files from which ASE reads an energy and forces")
    add("--failed", type=int, action="append", metavar="N", help="job N gave no result; repeatable")


def run(arguments: argparse.Namespace) -> int:
    waiting = tell(arguments.folder, arguments.outputs, arguments.failed)
    print(
        f"Still open: job {', '.join(map(str, waiting))}." if waiting else "No job is open. Run `ask` again."
    )
    return 0

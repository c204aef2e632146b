"""`mlpexplorer tell`: read the outputs of the jobs that `ask` wrote."""

import argparse

from mlpexplorer.cli.search.outcome import finished_jobs, print_jobs
from mlpexplorer.search.external import tell


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("folder", metavar="DIR", help="the run folder")
    add("outputs", nargs="*", metavar="OUTPUT", help="the files with the energy and forces")
    add("--failed", type=int, action="append", metavar="N", help="job N gave no result; repeatable")
    add("--format", metavar="NAME", help="the outputs' format, such as vasp-out, if they do not tell it")


def run(arguments: argparse.Namespace) -> int:
    told = tell(arguments.folder, arguments.outputs, arguments.failed, arguments.format)
    print_jobs([job for job in finished_jobs(told.folder) if job["job"] in told.changed])
    for number in told.corrected:
        print(f"This replaces the earlier outcome of job {number}.")
    if not told.changed:
        print("Nothing is new.")
    still = ", ".join(map(str, told.open))
    print(f"Still open: job {still}." if still else "No job is open. Run `ask` again.")
    return 0

"""`mlpexplorer ask --learn`: active learning on jobs that you submit."""

import argparse
import json

from mlpexplorer.cli.search.ask import WAITING, add_job_arguments, own_jobs, print_requests
from mlpexplorer.cli.search.learn import add_learning_arguments, learn, print_run, run_folder
from mlpexplorer.cli.search.outcome import finished_jobs
from mlpexplorer.learning.result import LearningRun
from mlpexplorer.search.external import Waiting


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--learn", action="store_true", help=argparse.SUPPRESS)  # it chose this command
    add_learning_arguments(parser)
    add_job_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    folder = run_folder(arguments)
    try:
        found = learn(arguments, lambda _: own_jobs(arguments, arguments.structures[0]))
    except Waiting as waiting:
        if arguments.json:
            jobs = {"jobs": list(map(str, waiting.files)), "finished": finished_jobs(folder)}
            print(json.dumps(LearningRun.load(folder).summary() | jobs))
        else:
            print_requests(waiting, folder)
        return WAITING
    return print_run(found, arguments.json, finished=finished_jobs(folder))

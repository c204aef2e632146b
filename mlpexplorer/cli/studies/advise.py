"""`mlpexplorer advise`: which methods to try on a data set, or what a finished study says."""

import argparse
import json
from typing import Any

from mlpexplorer.advice import PRETRAINED
from mlpexplorer.advice.flowchart import advise
from mlpexplorer.advice.from_study import QUANTITIES, best_within, forces_payoff, frames_needed
from mlpexplorer.cli.options import add_data_arguments, add_data_files, flag, read_data
from mlpexplorer.cli.output import add_output_arguments, as_records, print_table
from mlpexplorer.cli.studies.options import find_study
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.data.gathering.names import describe
from mlpexplorer.errors import InputError
from mlpexplorer.plots.advice import Advice
from mlpexplorer.plots.units import (
    CHEMICAL_ACCURACY,
    CUSTOMARY,
    added_time,
    choice_words,
    error_scale,
    estimated_memory,
    estimated_time,
)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_data_files(parser, "source", "the folder of a study, or a data set", "DATA|STUDY")
    add_output_arguments(parser)
    before = parser.add_argument_group("for a data set")
    before.add_argument("--size", type=int, metavar="N", help="plan for this many frames (default: all)")
    before.add_argument("--no-forces", action="store_true", help="plan to train on energies only")
    after = parser.add_argument_group("for a study")
    after.add_argument(
        "--target", type=float, help="RMSE to reach, in --unit or GPa (default: 1 kcal/mol, or per Å)"
    )
    after.add_argument("--quantity", choices=QUANTITIES, default="energy", help="the error that counts")
    after.add_argument("--budget", type=float, metavar="S", help="seconds that a fit may take")
    after.add_argument(
        "--label-seconds",
        nargs=2,
        type=float,
        metavar=("ENERGY", "FORCES"),
        help="the time to label a frame with its energy, and with its energy and forces",
    )
    after.add_argument("--dataset", metavar="NAME", help="one data set of the study (default: each)")
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    curves = find_study(arguments.source)
    others = ["size", "no_forces"] if curves else ["target", "budget", "label_seconds", "dataset"]
    if given := [name for name in others if getattr(arguments, name) not in (None, False)]:
        kinds = ("a data set", "a study") if curves else ("a study from `mlpexplorer curves`", "none")
        raise InputError(
            f"{flag(given[0])} is for {kinds[0]}, and {describe(arguments.source)} is {kinds[1]}."
        )
    if curves is None:
        _advise_on_data(arguments)
        return 0
    names = [curves.choose(arguments.dataset)] if arguments.dataset else curves.datasets
    if arguments.json:
        reports = {name: _study_json(curves, name, arguments) for name in names}
        print(json.dumps({"datasets": reports}, default=as_records))
    else:
        for name in names:
            _print_study(Advice(curves, name, arguments.quantity, arguments.unit), arguments)
    return 0


def _advise_on_data(arguments: argparse.Namespace) -> None:
    data = read_data(arguments.source, arguments)
    table = advise(data, arguments.size, not arguments.no_forces)
    if arguments.json:
        print(json.dumps({"methods": as_records(table)}))
        return
    labels = "energies only" if arguments.no_forces or data.forces is None else "energies and forces"
    print(f"For {arguments.size or len(data.labelled()):,} frames, trained on {labels}:")
    rows = [
        [
            row.advice,
            choice_words(row),
            estimated_time(row),
            estimated_memory(row),
            added_time(row),
            row.reason,
        ]
        for row in table[table.advice != "no"].itertuples()
    ]
    print_table(["", "method", "time on one core", "least memory", "added to a prediction", "why"], rows)
    for reason in table[table.advice == "no"].reason:
        print(f"  no        {reason}")
    print("The choice follows Pinheiro et al. (2021), who compared small molecules; the costs are estimates.")
    print("`mlpexplorer curves` measures both on your data.")
    usable = table[table.baseline.notna() & (table.advice != "no")]
    for row in usable.itertuples():
        option = (
            f"--references {row.baseline}"
            if row.method == PRETRAINED
            else f"--methods {row.method}:baseline={row.baseline}"
        )
        print(f"  For {choice_words(row)}, give it {option}")


def _target(arguments: argparse.Namespace) -> float:
    if arguments.target is not None:
        return float(arguments.target / error_scale(arguments.quantity, arguments.unit))
    if arguments.quantity not in CUSTOMARY:
        raise InputError(f"Give a --target for the {arguments.quantity.replace('_', ' ')}.")
    return CHEMICAL_ACCURACY


def _asks_for_frames(arguments: argparse.Namespace) -> bool:
    return arguments.budget is None or arguments.target is not None


def _study_json(curves: LearningCurves, dataset: str, arguments: argparse.Namespace) -> dict[str, Any]:
    quantity = arguments.quantity
    has_target = quantity in CUSTOMARY or _asks_for_frames(arguments) or arguments.label_seconds
    report: dict[str, Any] = {"quantity": quantity, "target": _target(arguments) if has_target else None}
    target = report["target"]
    if _asks_for_frames(arguments):
        report["frames_needed"] = frames_needed(curves, target, quantity, dataset)
    if arguments.budget is not None:
        report["best_within"] = best_within(curves, arguments.budget, quantity, dataset)
    if arguments.label_seconds:
        energy_seconds, forces_seconds = arguments.label_seconds
        payoff = forces_payoff(curves, target, energy_seconds, forces_seconds, quantity, dataset)
        report |= {"verdict": payoff.verdict, "routes": payoff.routes}
    return report


def _print_study(advice: Advice, arguments: argparse.Namespace) -> None:
    tables = [advice.frames(_target(arguments))] if _asks_for_frames(arguments) else []
    tables += [] if arguments.budget is None else [advice.budget(arguments.budget)]
    tables += [advice.payoff(_target(arguments), *arguments.label_seconds)] if arguments.label_seconds else []
    for table in tables:
        print(f"{table.heading}:")
        if table.rows:
            print_table(table.titles, table.rows)
        if table.verdict:
            print(table.verdict)

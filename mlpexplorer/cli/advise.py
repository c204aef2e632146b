"""`mlpexplorer advise`: which methods to try on a data set, or what a finished study says."""

import argparse
import json
from typing import Any

import pandas as pd

from mlpexplorer.benchmark.advice import QUANTITIES, best_within, forces_payoff, frames_needed
from mlpexplorer.benchmark.curves import LearningCurves
from mlpexplorer.benchmark.flowchart import advise
from mlpexplorer.benchmark.power_law import CONFIDENCE
from mlpexplorer.cli.data_options import add_data_arguments, read_data
from mlpexplorer.cli.studies import add_study_output, as_records, find_study, print_table
from mlpexplorer.data.units import ENERGY
from mlpexplorer.errors import InputError
from mlpexplorer.plots.wording import VERDICTS, duration, estimated_time, frames_words, series_words, span


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("source", metavar="DATA|STUDY", help="a data set, or the folder of a study")
    add_study_output(parser)
    before = parser.add_argument_group("for a data set")
    before.add_argument("--size", type=int, metavar="N", help="plan for this many frames (default: all)")
    before.add_argument("--no-forces", action="store_true", help="plan to train on energies only")
    after = parser.add_argument_group("for a study")
    after.add_argument(
        "--target", type=float, help="RMSE to reach, in --unit (default: 1 kcal/mol, or per Å)"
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
            f"--{given[0].replace('_', '-')} is for {kinds[0]}, and {arguments.source} is {kinds[1]}."
        )
    if curves is None:
        data = read_data(arguments.source, arguments)
        table = advise(data, arguments.size, not arguments.no_forces)
        if arguments.json:
            print(json.dumps({"methods": as_records(table)}))
        else:
            labels = "energies only" if arguments.no_forces or data.forces is None else "energies and forces"
            print(f"For {arguments.size or len(data.labelled()):,} frames, trained on {labels}:")
            _show_flowchart(table)
        return 0
    names = [curves.choose(arguments.dataset)] if arguments.dataset else curves.datasets
    reports = {name: _report(curves, name, arguments) for name in names}
    if arguments.json:
        print(json.dumps({"datasets": reports}, default=as_records))
    else:
        for name, report in reports.items():
            _show_report(name, report, curves.subjects[name]["whole"], arguments)
    return 0


def _show_flowchart(table: pd.DataFrame) -> None:
    rows = []
    for row in table[table.advice != "no"].itertuples():
        time = estimated_time(row)
        rows.append([row.advice, row.method, time, f"{row.memory_gb:.2g} GB", row.reason])
    print_table(["", "method", "time on one core", "least memory", "why"], rows)
    for reason in table[table.advice == "no"].reason:
        print(f"  no        {reason}")
    print("The choice follows Pinheiro et al. (2021), who compared small molecules; the costs are estimates.")
    print("`mlpexplorer curves` measures both on your data.")


def _report(curves: LearningCurves, dataset: str, arguments: argparse.Namespace) -> dict[str, Any]:
    quantity = arguments.quantity
    if arguments.target is None and quantity == "energy_per_atom":
        raise InputError("Give a --target for the energy per atom.")
    target = ENERGY["kcal/mol"] if arguments.target is None else arguments.target * ENERGY[arguments.unit]
    report: dict[str, Any] = {"quantity": quantity, "target": target}
    if arguments.budget is None or arguments.target is not None:
        report["frames_needed"] = frames_needed(curves, target, quantity, dataset)
    if arguments.budget is not None:
        report["best_within"] = best_within(curves, arguments.budget, quantity, dataset)
    if arguments.label_seconds:
        energy_seconds, forces_seconds = arguments.label_seconds
        payoff = forces_payoff(curves, target, energy_seconds, forces_seconds, quantity, dataset)
        report |= {"verdict": payoff.verdict, "routes": payoff.routes}
    return report


def _show_report(name: str, report: dict[str, Any], whole: str, arguments: argparse.Namespace) -> None:
    scale, quantity = ENERGY[arguments.unit], arguments.quantity
    unit = (
        arguments.unit + {"energy": f" per {whole}", "energy_per_atom": " per atom", "force": "/Å"}[quantity]
    )
    error = "force RMSE" if quantity == "force" else "energy RMSE"
    interval = f"{CONFIDENCE:.0%} interval"
    if "frames_needed" in report:
        print(f"{name}: frames to bring the {error} down to {report['target'] / scale:.3g} {unit}")
        rows = [
            [*series_words(row), *frames_words(row), duration(row.train_seconds), f"{row.slope:.2f}"]
            for row in report["frames_needed"].itertuples()
        ]
        print_table(["method", "trained on", "frames", interval, "training", "slope"], rows)
    if "best_within" in report:
        print(f"{name}: the lowest {error} measured within {duration(arguments.budget)} of training")
        rows = [
            [*series_words(row), row.size, f"{row.error / scale:.3g}", duration(row.train_seconds)]
            for row in report["best_within"].itertuples()
        ]
        print_table(["method", "trained on", "frames", unit, "training"], rows or [["none", *[""] * 4]])
    if "verdict" in report:
        print(f"{name}: the time to label and to train for {report['target'] / scale:.3g} {unit}")
        rows = [
            [
                *series_words(row),
                frames_words(row)[0],
                duration(row.cost),
                span(row.cost_low, row.cost_high, duration),
            ]
            for row in report["routes"].itertuples()
        ]
        print_table(["method", "trained on", "frames", "time", interval], rows)
        print(VERDICTS[report["verdict"]])

"""`mlpexplorer curves`: learning curves of several methods, with their tables and plots."""

import argparse
import json
import sys
from pathlib import Path
from typing import Any

from tqdm import tqdm

from mlpexplorer.cli.calculators import (
    add_calculator_arguments,
    electronic_state,
    level_of_theory,
    reference_calculator,
)
from mlpexplorer.cli.options import add_data_arguments, add_data_files, executor_at, options_named, read_data
from mlpexplorer.cli.output import add_output_arguments, as_records, print_table, save_plots, stdout_to_stderr
from mlpexplorer.cli.studies.options import find_study
from mlpexplorer.curves.execution.progress import Status
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.curves.selection import SAMPLINGS
from mlpexplorer.curves.study import learning_curves
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.gathering.names import data_name
from mlpexplorer.data.units import ENERGY
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.registry import METHODS


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add_data_files(
        parser, "data", "a study's folder, to show it without fitting; or a data set for each word"
    )
    add("--join", action="store_true", help="make one data set of all DATA, such as jobs/*/OUTCAR")
    add(
        "--methods",
        nargs="+",
        metavar="METHOD",
        help=f"of {', '.join(METHODS)}; with settings as in ani:epochs=50,batch_size=8; or file.py:Class",
    )
    add("--sizes", nargs="+", type=int, metavar="N", help="training frames, validation included")
    add("--repeats", type=int, default=3, help="training sets for each size (default: 3)")
    add("--forces", choices=["yes", "no", "both"], default="yes", help="train on forces where there are any")
    add("--sampling", nargs="+", choices=SAMPLINGS, default=["random"], help="of training frames")
    add("--seed", type=int, default=0, help="of the splits and the fits")
    add("--test-size", type=int, metavar="N", help="test frames (default: a fifth, up to 20,000)")
    add("--gap", type=int, metavar="N", help="frames left out beside test blocks (default: measured)")
    add("--out", type=Path, metavar="DIR", help="the study's folder (default: runs/DATA-curves)")
    add("--plots", nargs="*", choices=["png", "svg"], default=["png"], help="formats; may be none")
    add(
        "--predictions",
        nargs="+",
        default=[],
        metavar="FILE",
        help="files of predictions, as reference lines",
    )
    add_output_arguments(parser)
    group = parser.add_argument_group("running the fits")
    group.add_argument("--max-seconds", type=float, metavar="S", help="time budget of each fit")
    group.add_argument("--max-memory", type=float, metavar="GB", help="memory budget of each fit")
    group.add_argument("--threads", type=int, default=1, help="cores for each fit (default: 1)")
    group.add_argument("--retry", action="store_true", help="run failed fits again")
    group.add_argument("--scheduler", metavar="ADDRESS", help="of a Dask cluster, such as tcp://node:8786")
    add_calculator_arguments(parser)
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    curves = find_study(arguments.data)
    if curves and (arguments.methods or arguments.sizes):
        raise InputError(f"To add to a study, name its data and pass --out {arguments.data[0]}.")
    out = arguments.out
    if curves is None:
        out = out or Path(
            "runs", f"{data_name(arguments.data if arguments.join else arguments.data[0])}-curves"
        )
        with stdout_to_stderr():
            curves = _run_study(arguments, out)
    if arguments.json:
        tables = {"table": as_records(curves.table), "references": as_records(curves.references)}
        print(json.dumps({"folder": str(curves.folder), "warnings": curves.warnings} | tables))
    else:
        _print_study(curves, arguments.unit)
    if out:
        from mlpexplorer.plots.gallery import gallery  # HoloViews is slow to import

        curves.export(out)
        charts = gallery(curves, arguments.unit) if arguments.plots else []
        save_plots(((name, chart.overlay()) for name, chart in charts), out / "plots", arguments.plots)
        print(
            f"Wrote curves.csv, reproduce.py{' and plots/' * bool(arguments.plots)} in {out}", file=sys.stderr
        )
    return 0 if len(curves.succeeded()) else 1


def _run_study(arguments: argparse.Namespace, out: Path) -> LearningCurves:
    datasets = _read_datasets(arguments)
    if not arguments.methods or not arguments.sizes:
        raise InputError(
            "Name the methods and sizes, as in --methods kreg sgdml --sizes 50 100 200. "
            "`mlpexplorer advise` suggests methods."
        )
    names = ("sampling", "seed", "test_size", "gap", "max_seconds", "max_memory", "threads", "retry")
    with executor_at(arguments.scheduler) as executor:
        return learning_curves(
            datasets,
            arguments.methods,
            arguments.sizes,
            arguments.repeats,
            forces={"yes": True, "no": False}.get(arguments.forces, arguments.forces),
            folder=out,
            references=_references(arguments, datasets),
            executor=executor,
            progress=None if sys.stderr.isatty() else _log_line,
            **options_named(arguments, *names),
        )


def _read_datasets(arguments: argparse.Namespace) -> list[Dataset]:
    if arguments.join or len(arguments.data) == 1:
        return [read_data(arguments.data, arguments)]
    datasets = []
    for path in arguments.data:
        datasets.append(read_data(path, arguments))
        if (frames := len(datasets[-1])) <= max(arguments.sizes or [0]):
            raise InputError(
                f"{path} is a data set of its own here, with too few frames for these sizes: {frames}. "
                f"Pass --join to make one data set of all {len(arguments.data):,}."
            )
    return datasets


def _references(arguments: argparse.Namespace, datasets: list[Dataset]) -> dict[str, Any]:
    references: dict[str, Any] = {path: read_data(path, arguments) for path in arguments.predictions}
    calculator = reference_calculator(arguments, datasets)
    if calculator is not None:
        references[" ".join(level_of_theory(arguments, electronic_state(arguments, [])))] = calculator
    return references


def _log_line(status: Status) -> None:
    row, seconds = status.row, status.seconds_left
    left = f"; about {tqdm.format_interval(seconds)} left" if seconds else ""
    print(
        f"{status.done}/{status.total} {row['method']}, {row['size']} frames: {row['status']}{left}",
        file=sys.stderr,
    )


def _print_study(curves: LearningCurves, unit: str) -> None:
    def spread(values: Any) -> str:
        mean, std = values.mean() / ENERGY[unit], values.std() / ENERGY[unit]
        return "" if values.isna().all() else f"{mean:.3g}" + f" ± {std:.2g}" * (len(values) > 1)

    for name, dataset in curves.subjects.items():
        facts = [f"{dataset['counts']['test']} test frames"]
        facts += [f"in blocks, {dataset['gap']} frames from any training frame"] * bool(dataset["gap"])
        facts += [f"{dataset['duplicates']} duplicates left out"] * bool(dataset["duplicates"])
        print(f"{name}: {', '.join(facts)}. RMSE ± its standard deviation over the repeats.")
        rows, table = curves.table[curves.table.dataset == name], []
        for (method, forces, sampling, size), fits in rows.groupby(
            ["method", "forces", "sampling", "size"], sort=False
        ):
            good = fits[fits.status == "ok"]
            kind = ("forces" if forces else "energies") + f", {sampling}" * (rows.sampling.nunique() > 1)
            seconds = f"{good[curves.timing('train')].mean():.3g}" if len(good) else fits.status.iloc[0]
            errors = spread(good.energy_rmse), spread(good.force_rmse)
            table.append([method, kind, size, *errors, seconds, f"{len(good)}/{len(fits)}"])
        for _, row in curves.references[curves.references.dataset == name].groupby("reference", sort=False):
            kind = "fixed" + ", zero shifted" * bool(row.shifted.eq(True).any())
            table.append(
                [row.reference.iloc[0], kind, "", spread(row.energy_rmse), spread(row.force_rmse), "", ""]
            )
        errors = f"energy, {unit} per {dataset['whole']}", f"force, {unit}/Å"
        print_table(["method", "trained on", "size", *errors, "training, s", "fits"], table)

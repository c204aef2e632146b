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
from mlpexplorer.cli.options import (
    add_data_arguments,
    add_data_files,
    executor_at,
    flag,
    options_named,
    read_data,
)
from mlpexplorer.cli.output import add_output_arguments, as_records, print_table, save_plots, stdout_to_stderr
from mlpexplorer.cli.studies.options import find_study
from mlpexplorer.curves.execution.progress import Status
from mlpexplorer.curves.references import resolve_references
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.curves.selection import SAMPLINGS
from mlpexplorer.curves.study import learning_curves
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.gathering.names import data_name
from mlpexplorer.diagnostics.stability import Conditions
from mlpexplorer.errors import InputError
from mlpexplorer.plots.units import call_time, error_scale, error_unit, stable_time
from mlpexplorer.potentials.registry import METHODS
from mlpexplorer.settings import settings_of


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
        help=f"of {', '.join(METHODS)}; with settings as in ani:epochs=50,batch_size=8 or auto:baseline=xtb; "
        "or file.py:Class",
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
    add(
        "--references",
        nargs="+",
        default=[],
        metavar="NAME",
        help="calculators as reference lines, such as sevennet",
    )
    add_output_arguments(parser)
    group = parser.add_argument_group("stable simulation time")
    group.add_argument(
        "--stability", action="store_true", help="run dynamics with each model, and time it until it fails"
    )
    for name, each in settings_of(Conditions).items():
        group.add_argument(flag(name), type=float, help=f"{each.help} (default: {each.default:g})")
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
    if curves and (arguments.methods or arguments.sizes or arguments.references or _stability(arguments)):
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
            stability=_stability(arguments),
            executor=executor,
            progress=None if sys.stderr.isatty() else _log_line,
            **options_named(arguments, *names),
        )


def _stability(arguments: argparse.Namespace) -> bool | dict[str, float]:
    given = {k: v for k, v in options_named(arguments, *settings_of(Conditions)).items() if v is not None}
    if given and not arguments.stability:
        raise InputError(f"{flag(next(iter(given)))} needs --stability.")
    return given or arguments.stability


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
    references |= resolve_references(arguments.references)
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
    for name, dataset in curves.subjects.items():
        facts = [f"{dataset['counts']['test']} test frames"]
        facts += [f"in blocks, {dataset['gap']} frames from any training frame"] * bool(dataset["gap"])
        facts += [f"{dataset['duplicates']} duplicates left out"] * bool(dataset["duplicates"])
        print(f"{name}: {', '.join(facts)}. RMSE ± its standard deviation over the repeats.")
        _print_dataset(curves, name, unit)
    if curves.stability:
        print(f"The stable time is the mean over runs of {curves.stability}.")
        print('It says "at least" where a run was stable to its end, so that the time is only a lower bound.')


def _print_dataset(curves: LearningCurves, name: str, unit: str) -> None:
    rows, fixed = (each[each.dataset == name] for each in (curves.table, curves.references))
    quantities = ["energy", "force"] + ["stress"] * bool(rows.stress_rmse.notna().any())

    def errors(fits: Any) -> list[str]:
        cells = []
        for values in (error_scale(each, unit) * fits[f"{each}_rmse"].dropna() for each in quantities):
            cells.append(
                f"{values.mean():.3g}" * (len(values) > 0) + f" ± {values.std():.2g}" * (len(values) > 1)
            )
        return cells

    def predicting(fits: Any) -> str:
        seconds = (fits[curves.timing("predict")] / fits.test_frames).dropna()
        return call_time(seconds.mean()) if len(seconds) else ""

    def stable(fits: Any) -> list[str]:
        if not curves.stability:
            return []
        runs = fits.dropna(subset="stable_femtoseconds")
        return [stable_time(runs.stable_femtoseconds.mean(), runs.stable_to_end.any()) if len(runs) else ""]

    table = []
    for (method, forces, sampling, size), fits in rows.groupby(
        ["method", "forces", "sampling", "size"], sort=False
    ):
        good = fits[fits.status == "ok"]
        kind = ("forces" if forces else "energies") + f", {sampling}" * (rows.sampling.nunique() > 1)
        seconds = f"{good[curves.timing('train')].mean():.3g}" if len(good) else fits.status.iloc[0]
        table.append(
            [method, kind, size, *errors(good), seconds, predicting(good), f"{len(good)}/{len(fits)}"]
        )
        table[-1] += stable(good)
    for reference, row in fixed.groupby("reference", sort=False):
        kind = "fixed" + ", zero shifted" * bool(row.shifted.eq(True).any())
        table.append(
            [reference, kind, "", *errors(row), "", predicting(row), ""] + [""] * bool(curves.stability)
        )
    units = [f"{each}, {error_unit(each, unit, curves.subjects[name]['whole'])}" for each in quantities]
    titles = ["method", "trained on", "size", *units, "training, s", "a prediction", "fits"]
    print_table(titles + ["stable, fs"] * bool(curves.stability), table)

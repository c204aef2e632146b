"""`mlpexplorer train`: fit a potential, save it, and test it on frames that it has not seen."""

import argparse
import json
import signal
import time
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from pathlib import Path

import numpy as np
from tqdm.auto import tqdm

from mlpexplorer.cli.options import (
    add_data_arguments,
    add_data_files,
    add_settings_arguments,
    read_data,
    read_settings,
)
from mlpexplorer.cli.output import add_output_arguments, check_overwrite
from mlpexplorer.cli.training.accuracy import as_json, as_text
from mlpexplorer.curves.splits import HoldOut, TooFewFramesError, hold_out
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import duplicate_groups
from mlpexplorer.data.files import check_folder
from mlpexplorer.data.gathering.names import data_name, describe
from mlpexplorer.data.units import ENERGY
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.base import Method, Potential, Step
from mlpexplorer.potentials.loading import load_model
from mlpexplorer.potentials.registry import METHODS, method_class, train


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # The options depend on the method, and only the chosen one is worth importing.
    parser.add_argument("method", metavar="METHOD", help=", ".join(METHODS))
    parser.add_argument(
        "rest",
        nargs=argparse.REMAINDER,
        metavar="DATA... [OPTIONS]",
        help="see mlpexplorer train METHOD --help",
    )


def _parser(method: type[Method]) -> argparse.ArgumentParser:
    summary = (method.__doc__ or "").partition("\n")[0]
    parser = argparse.ArgumentParser(prog=f"mlpexplorer train {method.name}", description=summary)
    add = parser.add_argument
    add_data_files(parser, "data", "labelled frames")
    add("--out", type=Path, metavar="FILE", help=f"model file (default: DATA-{method.name}.mlp)")
    add("--overwrite", action="store_true", help="replace the model file if it exists")
    add("--start", type=Path, metavar="MODEL", help="an earlier model to go on from; DATA has its frames too")
    add("--frames", type=int, metavar="N", help="frames to train on (default: all that are not held out)")
    add("--in-order", action="store_true", help="train on the first frames, not on random ones")
    add_data_files(parser, "--test", "frames to test on, so that none are held out")
    add_output_arguments(parser, ENERGY)
    add_settings_arguments(parser.add_argument_group(f"settings of {method.name}"), method)
    add_data_arguments(parser)
    return parser


def run(command: argparse.Namespace) -> int:
    kind = method_class(command.method)
    arguments = _parser(kind).parse_args(command.rest)
    method = read_settings(kind, arguments)
    out = arguments.out or Path(f"{data_name(arguments.data)}-{method.name}.mlp")
    check_target(out, arguments)
    earlier = load_model(arguments.start, method.device) if arguments.start else None
    data = read_data(arguments.data, arguments)
    split = _split(data, arguments)
    if not method.local:  # a global model has no use for isolated atoms
        split = split._replace(isolated=split.isolated[:0])
    trained, notes = split.train(arguments.frames or len(split.pool)), [split.caveat]
    test = data[split.test]
    if arguments.test:
        given = method.usable(read_data(arguments.test, arguments))
        test = _unseen(given, method.usable(data[trained]))
        if repeated := len(given) - len(test):
            notes.append(f"{repeated} of the test frames repeat training frames, and are left out.")
    start = time.perf_counter()
    potential, stopped = _fit(method, data[trained], earlier, arguments.unit)
    seconds = time.perf_counter() - start
    potential.save(out)
    try:
        accuracy = Accuracy.of(potential.predict(test, relative=True), test) if len(test) else None
    except InputError as error:
        raise InputError(
            f"The model is saved in {out}, but the test frames cannot test it. {error}"
        ) from error
    settings, notes = asdict(potential.method), list(filter(None, notes))
    if arguments.json:
        report = {"method": method.name, "model": str(out), "settings": settings, "train_seconds": seconds}
        frames = {"train_frames": trained.tolist(), "test_frames": split.test.tolist()}
        print(json.dumps(report | {"stopped": stopped, "warnings": notes} | as_json(accuracy) | frames))
        return 0
    labels = "energies and forces" if potential.method.forces else "energies"
    early = ", stopped early" if stopped else ""
    print(f"Trained {method.name} on the {labels} of {len(trained)} frames in {seconds:.1f} s{early}.")
    if not arguments.frames and (unused := len(data.labelled()) - len(trained) - len(split.test)):
        print(f"Left out {unused} frames: copies, neighbours in time of test frames, or isolated atoms.")
    print("Settings:", ", ".join(f"{name}={value}" for name, value in settings.items()))
    if accuracy:
        origin = f"frames of {describe(arguments.test)}" if arguments.test else "held-out frames"
        print(f"Errors on {accuracy.frames} {origin}:\n{as_text(accuracy, test, arguments.unit)}")
    else:
        print("No labelled frames were left to test on, so its errors are unknown.")
    print(*notes, f"Saved {out}", sep="\n")
    return 0


def check_target(out: Path, arguments: argparse.Namespace) -> None:
    """Refuses a model file that cannot be written before the fit, so that no result is lost."""
    inputs = [Path(name).resolve() for name in [*arguments.data, *(arguments.test or [])]]
    if out.is_dir() or out.resolve() in inputs:
        raise InputError(f"{out} is a folder or the data itself. Name a model file with --out.")
    check_overwrite(out, arguments)
    check_folder(out)


def _split(data: Dataset, arguments: argparse.Namespace) -> HoldOut:
    """The split of the trainer and the studies. Where that leaves nothing to test, all frames train."""
    divide = partial(hold_out, data, arguments.frames, seed=arguments.seed, in_order=arguments.in_order)
    with suppress(TooFewFramesError):
        if not (arguments.test or arguments.start):  # an earlier model may have seen any of the frames
            return divide()
    return divide(test_size=0)


def _unseen(test: Dataset, trained: Dataset) -> Dataset:
    """Leave out the test frames that repeat a training frame."""
    firsts = duplicate_groups(Dataset.concatenate([trained, test]))[len(trained) :]
    return test[np.flatnonzero(firsts >= len(trained))]


def _fit(method: Method, data: Dataset, earlier: Potential | None, unit: str) -> tuple[Potential, bool]:
    """The first Ctrl-C stops the fit and keeps its best so far. A second one abandons it."""
    stopped = False

    def interrupt(*_: object) -> None:
        nonlocal stopped
        stopped = True
        signal.signal(signal.SIGINT, previous)

    def progress(step: Step) -> bool:
        errors = [("energy", step.energy_rmse, f"{unit} per frame"), ("force", step.force_rmse, f"{unit}/Å")]
        shown = [f"{name} RMSE {value / ENERGY[unit]:.3g} {per}" for name, value, per in errors if value]
        bar.set_description_str(", ".join([f"{step.stage} {step.number}", *shown]), refresh=False)
        bar.update()
        return stopped

    previous = signal.signal(signal.SIGINT, interrupt)
    try:
        with tqdm(bar_format="[{elapsed}] {desc}", desc="preparing", leave=False, disable=None) as bar:
            return train(method, data, progress=progress, start=earlier), stopped
    finally:
        signal.signal(signal.SIGINT, previous)

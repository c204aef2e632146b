"""`mlpexplorer distil`: fit `ace` to another model's labels."""

import argparse
import json
from dataclasses import asdict, replace
from pathlib import Path

import numpy as np

from mlpexplorer.calculators.named import CALCULATORS, canonical
from mlpexplorer.cli.options import (
    add_data_arguments,
    add_data_files,
    add_settings_arguments,
    read_data,
    read_settings,
)
from mlpexplorer.cli.output import add_output_arguments, stdout_to_stderr
from mlpexplorer.cli.training.accuracy import as_json, as_text
from mlpexplorer.cli.training.train import check_target
from mlpexplorer.data.gathering.names import data_name
from mlpexplorer.data.units import ENERGY
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.linear.distilling import Distortions, distil
from mlpexplorer.potentials.linear.method import Ace
from mlpexplorer.potentials.loading import load_model

_TESTS = 30  # fresh copies on which the two models are compared


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("teacher", help=f"a model file, or one of {', '.join(CALCULATORS)}")
    add_data_files(parser, "data", "structures like those that the new model will meet")
    add("--out", type=Path, metavar="FILE", help="model file (default: DATA-ace.mlp)")
    add("--overwrite", action="store_true", help="replace the model file if it exists")
    add_settings_arguments(parser, Distortions)
    add_output_arguments(parser, ENERGY)
    add_settings_arguments(parser.add_argument_group("settings of ace"), Ace)
    add_data_arguments(parser)
    parser.set_defaults(test=None)


def run(arguments: argparse.Namespace) -> int:
    method, distortions = read_settings(Ace, arguments), read_settings(Distortions, arguments)
    out, teacher = arguments.out or Path(f"{data_name(arguments.data)}-ace.mlp"), arguments.teacher
    if out.resolve() == Path(teacher).resolve():
        raise InputError(f"{out} is the teacher itself. Name another model file with --out.")
    check_target(out, arguments)
    if canonical(teacher) not in CALCULATORS:
        teacher = load_model(Path(teacher), method.device)
    frames = read_data(arguments.data, arguments)
    with stdout_to_stderr():
        model = distil(teacher, frames, **asdict(method), **asdict(distortions))
        model.save(out)
        sample = frames[np.linspace(0, len(frames) - 1, _TESTS).astype(int)]
        test = replace(distortions, copies=1).labelled_by(teacher, sample, method.seed + 1)[1]
    accuracy = Accuracy.of(model.predict(test, relative=True), test) if len(test) else None
    assert model.trained_on
    if arguments.json:
        print(json.dumps({"model": str(out), "frames": len(model.trained_on)} | as_json(accuracy)))
        return 0
    print(f"Trained ace on the teacher's labels of {len(model.trained_on)} frames.")
    if accuracy:
        print(f"Differences from the teacher, whose own errors come on top, on {len(test)} new copies:")
        print(as_text(accuracy, test, arguments.unit))
    print(f"Saved {out}")
    return 0

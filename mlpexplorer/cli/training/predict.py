"""`mlpexplorer predict`: a model's energies and forces, and its errors where the data has labels."""

import argparse
import json
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from mlpexplorer.cli.options import add_data_arguments, add_data_files, read_data
from mlpexplorer.cli.output import add_output_arguments
from mlpexplorer.cli.training.accuracy import as_json, as_text
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.units import ENERGY
from mlpexplorer.data.writing import check_new_file, write_dataset
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.base import Prediction
from mlpexplorer.potentials.loading import load_model

_LISTED = 10  # frames that are printed; --out and --json give all


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("model", type=Path, help="a model file from train, or one of the sgdml package")
    add_data_files(parser, "data", "structures, with or without labels")
    add("--out", type=Path, metavar="FILE", help="a new .xyz or .npz file for the predictions")
    add("--relative", action="store_true", help="take compositions whose total energy the model cannot know")
    add("--device", default="cpu", help="torch device, such as cpu or cuda")
    add("--model-energy-unit", metavar="UNIT", help="for an sgdml model that does not name it")
    add_output_arguments(parser, ENERGY)
    add_data_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    potential = load_model(arguments.model, arguments.device, arguments.model_energy_unit)
    data, name, unit = read_data(arguments.data, arguments), potential.method.name, arguments.unit
    if arguments.out:
        check_new_file(replace(data, energies=None, flat_forces=None), arguments.out)
    prediction = potential.predict(data, relative=arguments.relative)
    accuracy, outside = Accuracy.of(prediction, data), potential.out_of_range(data, prediction)
    if arguments.out:
        _write(data, prediction, arguments.out, f"predicted by {name}, {arguments.model.name}")
    if arguments.json:
        report = {"method": name, "frames": len(data), "energies": prediction.energies.tolist()}
        report |= {
            name: _listed(getattr(prediction, name)) for name in ("forces", "stresses", "force_sigmas")
        }
        report["energy_sigmas"] = _listed(prediction.sigmas)
        report["out_of_range"] = list(outside)
        print(json.dumps(report | as_json(accuracy)))
        return 0
    print(f"Predicted {len(data)} frames with {name}.")
    if outside:
        first, reason = next(iter(outside.items()))
        print(f"Outside the model's training range, and perhaps far off: {data.place(list(outside))}.")
        print(f"In {data.place(first)}, {reason}.")
    if accuracy:
        print(
            f"Errors on the {accuracy.frames} labelled frames, including any that the model was trained on:"
        )
        print(as_text(accuracy, data, unit))
    if arguments.out:
        print(f"Wrote {arguments.out}")
    elif not accuracy or len(data) <= _LISTED:
        _print_frames(prediction, unit)
        if len(data) > _LISTED:
            print("  ... --out or --json gives every frame.")
    return 0


def _write(data: Dataset, prediction: Prediction, out: Path, description: str) -> None:
    """Write the frames with the predicted labels alone."""
    labels = {name: getattr(prediction, name) for name in ("energies", "flat_forces", "stresses")}
    write_dataset(
        replace(data, **labels),
        out,
        description=description,
        sigmas=prediction.sigmas,
        force_sigmas=prediction.flat_force_sigmas,
    )


def _listed(rows: Any) -> list[Any] | None:
    """Give each frame's values to JSON, which has no NaN or infinity."""
    return None if rows is None else [row.tolist() if np.isfinite(row).all() else None for row in rows]


def _print_frames(prediction: Prediction, unit: str) -> None:
    largest = [np.linalg.norm(forces, axis=1).max() for forces in prediction.forces[:_LISTED]]
    columns = {f"energy, {unit}": prediction.energies[:_LISTED], f"largest force, {unit}/Å": largest}
    if prediction.sigmas is not None:
        columns[f"σ of the energy, {unit}"] = prediction.sigmas[:_LISTED]
    print("  frame", *(f"{title:>26}" for title in columns))
    for frame, row in enumerate(zip(*columns.values(), strict=True)):
        print(f"  {frame:5}", *(f"{value / ENERGY[unit]:26.5f}" for value in row))

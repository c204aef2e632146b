"""The model file: a NumPy .npz archive of plain arrays with a JSON header, and no pickle."""

import json
import zlib
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlpexplorer.data.files import replacing
from mlpexplorer.data.limits import LARGEST
from mlpexplorer.data.parsing.packed import Archive
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.domain import Domain
from mlpexplorer.potentials.pairwise.core import RepulsiveCore
from mlpexplorer.potentials.training_range import TrainingRange

FORMAT = "mlpexplorer-model"
VERSION = 2

Arrays = dict[str, np.ndarray]


class StoredModel(NamedTuple):
    """The contents of a model file. It names its method, and never any code to import."""

    method: str
    settings: dict[str, Any]
    domain: Domain
    arrays: Arrays
    training_range: TrainingRange | None  # version 1 has none
    core: RepulsiveCore | None  # nor has it a core
    baseline: Arrays  # empty without one; its name and share are settings


def write_model(path: Path, model: StoredModel, foreign_arrays: Arrays) -> None:
    """Replace the file completely or not at all. The checksum leaves the foreign arrays out."""
    header = {"format": FORMAT, "version": VERSION, "method": model.method, "settings": model.settings}
    arrays = {"header": np.array(json.dumps(header))}
    for name, part in ("domain", model.domain), ("range", model.training_range), ("core", model.core):
        arrays |= {f"{name}/{k}": v for k, v in (asdict(part) if part else {}).items() if v is not None}
    arrays |= {f"baseline/{k}": v for k, v in model.baseline.items()}
    arrays |= {f"model/{k}": np.asarray(v) for k, v in model.arrays.items()}
    arrays |= {"checksum": np.array(_checksum(arrays))} | foreign_arrays
    with replacing(path) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)


def read_model(archive: Archive) -> StoredModel:
    """Read and verify an open model file. The earliest files have no checksum."""
    own = "header", "domain/", "range/", "core/", "baseline/", "model/"
    arrays = {name: archive[name] for name in archive if name.startswith(own)}
    header = json.loads(str(arrays["header"]))
    if header["format"] != FORMAT:
        raise InputError("It is not a model file.")
    if header["version"] > VERSION:
        raise InputError(
            f"A newer mlpexplorer wrote it (file version {header['version']}, and this one reads up to "
            f"{VERSION}). Upgrade mlpexplorer."
        )
    if "checksum" not in archive:
        _check_numbers({name: array for name, array in arrays.items() if name != "header"})
    elif archive["checksum"].tolist() != _checksum(arrays):
        raise InputError("It is damaged: its arrays or settings have changed since it was saved.")
    seen, core = section(arrays, "range/"), section(arrays, "core/")
    return StoredModel(
        header["method"],
        header["settings"],
        Domain(**section(arrays, "domain/")),
        section(arrays, "model/"),
        TrainingRange(**seen) if seen else None,
        RepulsiveCore(**core) if core else None,
        section(arrays, "baseline/"),
    )


def section(arrays: Arrays, prefix: str) -> Arrays:
    """Return the arrays whose names start with `prefix`, under the rest of their names."""
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _checksum(arrays: Arrays) -> int:
    """The zip's own checksums cannot tell that an array was replaced, reshaped or left out."""
    checksum = 0
    for name, array in sorted(arrays.items()):
        checksum = zlib.crc32(f"{name} {array.dtype.str} {array.shape}".encode(), checksum)
        checksum = zlib.crc32(np.ascontiguousarray(array).data, checksum)
    return checksum


def _check_numbers(arrays: Arrays) -> None:
    for name, array in arrays.items():
        if array.dtype.kind not in "biuf" or not float(np.abs(array).max(initial=0)) < LARGEST:
            raise InputError(f"It is damaged: {name} holds something other than finite numbers.")

"""The model file: a NumPy .npz archive of plain arrays with a JSON header, and no pickle."""

import json
import os
import zlib
from dataclasses import asdict
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from mlpexplorer.data.files import replacing
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Arrays, Potential
from mlpexplorer.potentials.domain import Domain
from mlpexplorer.potentials.kernel import sgdml_file
from mlpexplorer.potentials.registry import make_method
from mlpexplorer.potentials.resources import check_device

FORMAT = "mlpexplorer-model"
VERSION = 1


def save_model(potential: Potential, path: str | os.PathLike[str]) -> None:
    method = potential.method
    settings = {name: value for name, value in asdict(method).items() if name != "device"}
    header = {"format": FORMAT, "version": VERSION, "method": method.name, "settings": settings}
    arrays = {"header": np.array(json.dumps(header))} | potential.foreign_arrays()
    arrays |= {f"domain/{k}": v for k, v in asdict(potential.domain).items() if v is not None}
    arrays |= {f"model/{k}": v for k, v in potential.arrays().items()}
    with replacing(Path(path).expanduser()) as draft, draft.open("wb") as file:
        np.savez(file, **arrays)  # type: ignore[arg-type]


def load_model(
    path: str | os.PathLike[str], device: str = "cpu", energy_unit: str | None = None
) -> Potential:
    """Read a model file onto `device`, wherever it was trained.

    A model from the sgdml package is read too. `energy_unit` is for those that do not name theirs.
    """
    check_device(device)
    try:
        with Path(path).expanduser().open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            if "header" in archive:
                return _restore(dict(archive), device)  # the zip format's checksums catch damage
            if sgdml_file.MARK in archive:
                return sgdml_file.from_sgdml(archive, device, energy_unit)
            raise InputError("It is not a model file.")
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from error
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror or error}.") from error
    except (BadZipFile, zlib.error, EOFError, LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is damaged, or is not a model file ({error}).") from error


def _section(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def _restore(arrays: Arrays, device: str) -> Potential:
    header = json.loads(str(arrays["header"]))
    if header["format"] != FORMAT:
        raise InputError("It is not a model file.")
    if header["version"] > VERSION:
        raise InputError(
            f"A newer mlpexplorer wrote it (file version {header['version']}, and this one reads up to "
            f"{VERSION}). Upgrade mlpexplorer."
        )
    method = make_method(header["method"], **header["settings"], device=device)
    potential = method.restore(_section(arrays, "model/"))
    potential.domain = Domain(**_section(arrays, "domain/"))
    return potential

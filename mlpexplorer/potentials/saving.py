"""The model file: a NumPy .npz archive of plain arrays with a JSON header, and no pickle."""

import json
import os
import zlib
from collections.abc import Mapping
from dataclasses import asdict
from pathlib import Path
from uuid import uuid4
from zipfile import BadZipFile

import numpy as np
from numpy.lib.npyio import NpzFile

from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Arrays, Potential
from mlpexplorer.potentials.domain import Domain
from mlpexplorer.potentials.registry import make_method
from mlpexplorer.potentials.resources import check_device

FORMAT = "mlpexplorer-model"
VERSION = 1


def write_archive(path: str | os.PathLike[str], arrays: Mapping[str, np.ndarray]) -> None:
    """Write beside the target and rename, so that a failure leaves an earlier file whole."""
    target = Path(path)
    draft = target.parent / f".{uuid4().hex}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                np.savez(file, **arrays)  # type: ignore[arg-type]
                file.flush()
                os.fsync(file.fileno())
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror}.") from error


def read_archive(path: str | os.PathLike[str]) -> Arrays:
    """Every plain array of an .npz file. The zip format's checksums catch damage."""
    try:
        with Path(path).open("rb") as file, NpzFile(file, allow_pickle=False) as archive:
            return dict(archive)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (BadZipFile, ValueError, EOFError, RuntimeError, zlib.error) as error:
        raise InputError(f"{path} is damaged, or is not a model file ({error}).") from error


def save_model(potential: Potential, path: str | os.PathLike[str]) -> None:
    method = potential.method
    settings = {name: value for name, value in asdict(method).items() if name != "device"}
    header = {"format": FORMAT, "version": VERSION, "method": method.name, "settings": settings}
    arrays = {"header": np.array(json.dumps(header))}
    arrays |= {f"domain/{k}": v for k, v in asdict(potential.domain).items() if v is not None}
    arrays |= {f"model/{k}": v for k, v in potential.arrays().items()}
    write_archive(path, arrays)


def _section(arrays: Arrays, prefix: str) -> Arrays:
    return {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}


def load_model(path: str | os.PathLike[str], device: str = "cpu") -> Potential:
    """Read a model file onto `device`, wherever it was trained."""
    check_device(device)
    arrays = read_archive(path)
    if "header" not in arrays:
        raise InputError(f"{path} is not a model file.")
    try:
        return _restore(arrays, device)
    except InputError as error:
        raise InputError(f"Cannot load {path}: {error}") from error
    except (LookupError, TypeError, ValueError, RuntimeError) as error:
        raise InputError(f"{path} is a damaged model file ({error!r}).") from error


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

"""Single structures: reading one, and naming its atoms."""

import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms

from mlpexplorer.errors import InputError

Structure = Atoms | str | os.PathLike[str]
Frames = Sequence[Structure] | str | os.PathLike[str]


def read_structure(source: Structure) -> Atoms:
    """The Atoms themselves, or the last frame of a file: a relaxation ends on its minimum."""
    if isinstance(source, Atoms):
        return source
    if not isinstance(source, str | os.PathLike):
        raise InputError(f"A structure is an ase.Atoms or a file name, not a {type(source).__name__}.")
    return read_frames(source)[-1]


def read_frames(path: str | os.PathLike[str]) -> list[Atoms]:
    if not Path(path).exists():
        raise InputError(f"There is no file {path}.")
    try:
        frames: Any = ase.io.read(os.fspath(path), ":", do_not_split_by_at_sign=True)
    except Exception as error:  # each of ASE's readers fails in its own way
        raise InputError(f"ASE cannot read {path}: {type(error).__name__}: {error}") from error
    if not frames or not len(frames[-1]):
        raise InputError(f"{path} holds no atoms.")
    return list(frames)


def placed(template: Atoms, positions: np.ndarray) -> Atoms:
    """A copy at other positions, whatever its constraints."""
    atoms = template.copy()
    atoms.positions = positions
    return atoms


def name_atoms(atoms: Atoms, indices: Iterable[int] | np.ndarray, most: int = 8) -> str:
    """Such as 'atoms 0 (C), 3 (H)', counted from zero as in ASE."""
    names = [f"{index} ({atoms.symbols[index]})" for index in indices]
    more = f" and {len(names) - most} more" if len(names) > most else ""
    return f"atom{'s' * (len(names) != 1)} {', '.join(names[:most])}{more}"

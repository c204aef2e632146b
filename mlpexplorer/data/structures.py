"""Single structures: reading one, and naming its atoms."""

import os
from collections.abc import Iterable, Sequence
from io import StringIO
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms

from mlpexplorer.data.formats.contents import open_text
from mlpexplorer.data.formats.xyz_frames import text_frames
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
        if Path(path).suffix.lower() in (".xyz", ".extxyz"):
            frames: Any = _read_xyz(Path(path))
        else:
            frames = ase.io.read(os.fspath(path), ":", do_not_split_by_at_sign=True)
    except InputError as error:
        raise InputError(f"Cannot read {path}: {error}") from error
    except Exception as error:  # each of ASE's readers fails in its own way
        raise InputError(f"ASE cannot read {path}: {type(error).__name__}: {error}") from error
    if not frames or not len(frames[-1]):
        raise InputError(f"{path} holds no atoms.")
    return list(frames)


def _read_xyz(path: Path) -> Any:
    """Frame by frame, since ASE would stop at a blank line, and take an earlier frame for the last."""
    with open_text(path) as file:
        frames = text_frames(f"{line.rstrip()}\n" for line in file)
        lines = [
            line
            for frame in frames
            for line in (
                f"{len(frame.rows)}\n",
                frame.comment,
                *frame.rows,
                *map("{}\n".format, frame.vectors),
            )
        ]
    return ase.io.read(StringIO("".join(lines)), ":", "extxyz")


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

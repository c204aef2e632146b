"""Everything else that ASE reads. Labels may sit in the calculator, `info`, `arrays` or a database row."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import ase.db
import numpy as np
from ase import Atoms
from ase.io import iread

from mlpexplorer.data import limits
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.formats.contents import Contents, as_written, element_numbers, note_units, open_text
from mlpexplorer.data.options import Options
from mlpexplorer.data.units import ASE_UNITS
from mlpexplorer.errors import InputError

_Record = tuple[Atoms, dict[str, Any]]


def read_with_ase(path: Path, format: str, options: Options) -> Contents:
    structures: list[Atoms] = []
    found: dict[tuple[str, str], dict[int, np.ndarray]] = defaultdict(dict)
    keys: dict[str, None] = {}
    stated: dict[str, str] = {}
    total, cut_short = 0, ""
    try:
        for atoms, values in _database(path, stated) if format in ("db", "json") else _frames(path, format):
            limits.check_atoms(total := total + len(atoms))
            if not len(atoms):
                raise InputError(f"Frame {len(structures)} (counting from 0) has no atoms.")
            if (element_numbers(atoms.numbers) < 0).any():
                raise InputError(f"Frame {len(structures)} (counting from 0) has an atom of no element.")
            keys.update(dict.fromkeys(values))
            for key, value in values.items():
                note_units(stated, key, value)
                if (
                    value is not None
                    and (kind := options.kind(key))
                    and (label := _label(value, kind, len(atoms))) is not None
                ):
                    found[kind, key][len(structures)] = label
            structures.append(Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc))
    except InputError:
        raise
    except Exception as error:  # ASE's readers raise anything on a bad file
        cut_short = f"ASE's {format} reader raised {type(error).__name__}: {str(error)[:200]}".rstrip(": .")
    if not structures:
        raise InputError(
            f"Frame 0 cannot be read: {cut_short or f'ASE finds no structure in it as {format}'}."
        )

    geometry = Dataset.from_structures(structures)
    contents = Contents(
        geometry, keys=list(keys), stated=stated, convention=ASE_UNITS, format=f"ASE {format}"
    )
    contents.cut_short = cut_short or _unfinished_vasp_step(path, format, len(structures))
    for (role, key), labels in found.items():
        shapes = [(size, 3) if role == "forces" else (1,) for size in geometry.sizes]
        column = [labels[at] if at in labels else np.full(shape, np.nan) for at, shape in enumerate(shapes)]
        (contents.forces if role == "forces" else contents.energies)[key] = np.concatenate(column)
    return contents


def _frames(path: Path, format: str) -> Iterator[_Record]:
    for atoms in iread(path, ":", format=format, do_not_split_by_at_sign=True):
        yield atoms, _values(atoms, atoms.info)


def _database(path: Path, stated: dict[str, str]) -> Iterator[_Record]:
    with path.open("rb") as file:
        kind = (
            "db" if file.read(6) == b"SQLite" else "json" if path.suffix == ".json" else "extract_from_name"
        )
    database = ase.db.connect(path, type=kind, use_lock_file=False)
    # SchNetPack keeps its labels in row.data and its units here.
    stated.update(database.metadata.get("_property_unit_dict", {}))
    for key, value in database.metadata.items():
        note_units(stated, key, value)
    for row in database.select():
        atoms = row.toatoms()
        yield atoms, _values(atoms, {**row.key_value_pairs, **row.data})


def _values(atoms: Atoms, info: dict[str, Any]) -> dict[str, Any]:
    """Raw results, because `get_forces` would zero the forces on fixed atoms."""
    values = {key: value for key, value in getattr(atoms.calc, "results", {}).items() if key != "energies"}
    arrays = {key: value for key, value in atoms.arrays.items() if key not in ("numbers", "positions")}
    for place, others in [("info", info), ("arrays", arrays)]:
        values |= {f"{place}.{key}" if key in values else str(key): value for key, value in others.items()}
    return values


def _label(value: Any, kind: str, atoms: int) -> np.ndarray | None:
    try:
        array = np.asarray(value, float)
        return array.reshape(atoms, 3) if kind == "forces" else as_written(array.reshape(1))
    except (TypeError, ValueError):
        return None


def _unfinished_vasp_step(path: Path, format: str, frames: int) -> str:
    """ASE returns the finished steps of a VASP run that was cut off, and says nothing."""
    if format == "vasp-out" and _count_lines(path, r"-+ Iteration +\d+\( +1\)") > frames:
        return "VASP began this step and did not finish it"
    if format == "vasp-xml" and not _count_lines(path, r"\s*</modeling>"):
        return "the file ends before the run does"
    return ""


def _count_lines(path: Path, pattern: str) -> int:
    with open_text(path) as file:
        return sum(map(bool, map(re.compile(pattern).match, file)))

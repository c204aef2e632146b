"""What a run folder belongs to, and the refusal of a folder that belongs to something else."""

from contextlib import suppress
from typing import Any

import numpy as np
from ase import Atoms
from ase.io import jsonio

from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Journal, Record
from mlpexplorer.search.calculators import describe, identity
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.result import FILES


def header_for(kind: str, waypoints: list[Atoms], calculator: Any, choices: Record) -> Record:
    initial = waypoints[0].copy()
    initial.info = {}
    for key, value in waypoints[0].info.items():
        with suppress(TypeError):  # `info` may hold any object, and a file cannot
            initial.info |= jsonio.decode(jsonio.encode({key: value}), always_array=False)
    return {
        "kind": kind,
        "initial": initial,
        "waypoints": np.array([atoms.positions for atoms in waypoints]),
        "choices": choices,  # the options that the calls so far rest on
        "calculator": identity(calculator),
    }


def check_folder(journal: Journal, header: Record) -> None:
    if journal.resumed:
        problem = _difference(journal.header, header)
    else:
        taken = [name for name in FILES if journal.folder and (journal.folder / name).exists()]
        problem = f"a {taken[0]} that this search would overwrite" if taken else None
    if problem:
        raise InputError(f"{journal.folder} holds {problem}. Nothing in it was changed; use another folder.")


def _difference(stored: Record, header: Record) -> str | None:
    if stored.get("kind") != header["kind"]:
        return "another kind of run"
    old, new = _facts(stored), _facts(header)
    for name, value in new.items():
        if not _same(value, old[name]):
            return f"a search with other end points (they differ in {name})"
    if stored["calculator"] != header["calculator"]:
        theirs, ours = describe(stored["calculator"]), describe(header["calculator"])
        return f"a search with another calculator, {theirs}, not {ours}"
    for name, value in header["choices"].items():
        if not _same(value, stored["choices"][name]):
            return f"a search with another choice of {name}"
    return None


def _same(left: Any, right: Any) -> bool:
    return np.shape(left) == np.shape(right) and np.allclose(left, right, rtol=0, atol=1e-6)


def _facts(header: Record) -> dict[str, Any]:
    atoms = header["initial"]
    return {
        "atoms": atoms.numbers,
        "cell": np.column_stack([atoms.cell, atoms.pbc]),
        "constraints": Freedom(atoms).projectors(),
        "positions": header["waypoints"][[0, -1]],
        "the first path": header["waypoints"],
        "charge": np.r_[atoms.get_initial_charges(), _number(atoms.info.get("charge", 0))],
        "magnetic moments": atoms.get_initial_magnetic_moments(),
        "spin": [_number(atoms.info.get(key, 0)) for key in ("multiplicity", "spin")],
        "tags": atoms.get_tags(),
    }


def _number(value: object) -> float:
    return float(value) if isinstance(value, int | float) else 0.0

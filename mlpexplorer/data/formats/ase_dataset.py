"""Data sets from frames that are read as ase.Atoms. Labels may sit in the calculator, `info` or `arrays`."""

from collections import defaultdict
from numbers import Real
from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.data import limits
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.files import in_words
from mlpexplorer.data.formats.ase_io import DATABASES, open_database, read_atoms
from mlpexplorer.data.parsing.contents import Contents, element_numbers, nan_to_inf, note_units
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.data.parsing.request import UNCONVERGED, Request
from mlpexplorer.data.parsing.states import note_states, state_role
from mlpexplorer.data.parsing.stresses import column, tensor
from mlpexplorer.data.units import ASE_UNITS
from mlpexplorer.errors import InputError


def read_ase_dataset(request: Request, options: ReadOptions) -> Contents:
    format = request.format
    structures: list[Atoms] = []
    found: dict[tuple[str, str], dict[int, np.ndarray]] = defaultdict(dict)
    stresses: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
    states: dict[str, dict[int, float]] = defaultdict(dict)
    keys: dict[str, None] = {}
    stated: dict[str, str] = {}
    unconverged: dict[int, str] = {}
    total, cut_short = 0, ""
    try:
        for atoms in read_atoms(request):
            if not structures:
                stated = _stated_units(request)
            if reason := atoms.info.pop(UNCONVERGED, None):
                unconverged[len(structures)] = str(reason)
            limits.check_atoms(total := total + len(atoms))
            if not len(atoms):
                raise InputError(f"Frame {len(structures)} (counting from 0) has no atoms.")
            if (element_numbers(atoms.numbers) < 0).any():
                raise InputError(f"Frame {len(structures)} (counting from 0) has an atom of no element.")
            keys.update(dict.fromkeys(values := _values(atoms)))
            for key, value in values.items():
                note_units(stated, key, value)
                if (kind := options.kind(key)) and (label := _label(value, kind, len(atoms))) is not None:
                    found[kind, key][len(structures)] = label
                elif options.is_stress(key) and (row := tensor(value)) is not None:
                    stresses[key][len(structures)] = row
                elif state_role(key) and isinstance(value, Real):
                    states[state_role(key)][len(structures)] = float(value)
            structures.append(Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc))
    except InputError:
        raise
    except Exception as error:  # ASE's readers raise anything on a bad file
        cut_short = f"the {format} reader fails ({in_words(error)})"
    if not structures:
        raise InputError(
            f"Frame 0 cannot be read: {cut_short or f'ASE finds no structure in it as {format}'}."
        )

    geometry = Dataset.from_structures(structures)
    contents = Contents(geometry, keys=list(keys), stated=stated, unconverged=unconverged)
    contents.format, contents.convention = f"ASE {format}", ASE_UNITS
    contents.cut_short, contents.warnings = cut_short, request.notes
    for (role, key), labels in found.items():
        shapes = [(size, 3) if role == "forces" else (1,) for size in geometry.sizes]
        rows = [labels[at] if at in labels else np.full(shape, np.nan) for at, shape in enumerate(shapes)]
        (contents.forces if role == "forces" else contents.energies)[key] = np.concatenate(rows)
    contents.stresses = {key: column(rows, len(geometry)) for key, rows in stresses.items()}
    note_states(contents, states)
    return contents


def _stated_units(request: Request) -> dict[str, str]:
    """Read the units in a database's metadata, where SchNetPack keeps them."""
    metadata = open_database(request).metadata if request.format in DATABASES else {}
    stated = dict(metadata.get("_property_unit_dict", {}))
    for key, value in metadata.items():
        note_units(stated, key, value)
    return stated


def _values(atoms: Atoms) -> dict[str, Any]:
    """Gather the raw results, `info` and `arrays`. `get_forces` would zero the forces on fixed atoms."""
    results = getattr(atoms.calc, "results", {})
    values = {key: value for key, value in results.items() if key not in ("energies", "stresses")}  # by atom
    arrays = {key: value for key, value in atoms.arrays.items() if key not in ("numbers", "positions")}
    for place, others in [("info", atoms.info), ("arrays", arrays)]:
        values |= {f"{place}.{key}" if key in values else str(key): value for key, value in others.items()}
    return values


def _label(value: Any, kind: str, atoms: int) -> np.ndarray | None:
    if value is None:
        return None
    try:
        array = np.asarray(value, float)
        return array.reshape(atoms, 3) if kind == "forces" else nan_to_inf(array.reshape(1))
    except (TypeError, ValueError):
        return None

"""HDF5 files with a group of arrays for each molecule, as ANI's are, or for each frame, as QM7-X's are."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from math import prod
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from mlpexplorer.data import limits
from mlpexplorer.data.formats.arrays import from_arrays, key_for
from mlpexplorer.data.parsing.contents import Contents, concatenate, element_numbers, note_units
from mlpexplorer.data.parsing.options import NONE, ReadOptions
from mlpexplorer.data.parsing.steps import Step, collect_steps
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

# QM7-X's total energies, in eV, each with its forces. The first is the data set's own level of theory.
_QM7X = {"ePBE0+MBD": "totFOR", "ePBE0": "pbe0FOR", "eMBD": "vdwFOR"}
Load = Callable[[dict[str, h5py.Dataset], str], np.ndarray]


def read_hdf5(path: Path, options: ReadOptions) -> Contents:
    loaded, size = 0, path.stat().st_size

    def load(arrays: dict[str, h5py.Dataset], key: str) -> np.ndarray:
        nonlocal loaded
        array = arrays[key]
        if array.external or array.is_virtual:
            raise InputError(f"Its {key} is stored in another file. Copy it into this one.")
        loaded += array.nbytes
        # A chunk is unpacked whole, and may be far larger than its array.
        needed = loaded + (prod(array.chunks) * array.dtype.itemsize if array.chunks else 0)
        limits.check_bytes(needed)
        limits.check_ratio(needed, size)
        return np.asarray(array.asstr()[()], str) if h5py.check_string_dtype(array.dtype) else array[()]

    with h5py.File(path, "r") as file:
        if (first := next(_conformers(file), None)) is not None and "atXYZ" in first:
            return _read_qm7x(file, list(first), load, options)
        molecules = _molecules(file)
        if not molecules:
            raise InputError("None of its HDF5 groups has an array of coordinates.")
        limits.check_atoms(sum(arrays[positions].size // 3 for positions, arrays in molecules.values()))
        parts = []
        for name, (positions, arrays) in molecules.items():
            try:
                part = from_arrays(arrays, partial(load, arrays), options)
            except InputError as error:
                raise InputError(f"In group {name}: {error}") from None
            for key in [positions, *part.energies, *part.forces]:
                if unit := _text(arrays[key].attrs.get("units", arrays[key].attrs.get("unit"))):
                    part.stated["length" if key == positions else key] = unit
            if "coordinatesHE" in arrays and arrays["coordinatesHE"].size:
                part.warnings.append("Its high-energy conformers (coordinatesHE) are not read.")
            parts.append(part)
        contents = concatenate(parts)
        for key, value in file.attrs.items():
            note_units(contents.stated, key, _text(value))
    ani = all(positions == "coordinates" for positions, _ in molecules.values())
    contents.format = "ANI HDF5" if ani else "HDF5"
    contents.convention = Units("Hartree", "Angstrom") if ani else Units()
    return contents


def _members(group: h5py.Group, kind: type, names: Iterable[str]) -> Iterator[tuple[str, Any]]:
    """Yield those of these members that are of this kind. Links to other files are not followed."""
    for name in names:
        if isinstance(group.get(name, getlink=True), h5py.HardLink) and isinstance(item := group[name], kind):
            yield name, item


def _conformers(file: h5py.File) -> Iterator[h5py.Group]:
    for _, molecule in _members(file, h5py.Group, file):
        yield from (group for _, group in _members(molecule, h5py.Group, molecule))


def _read_qm7x(file: h5py.File, keys: list[str], load: Load, options: ReadOptions) -> Contents:
    """Open four of each frame's forty arrays. The files of the Aquamarine set have the same layout."""
    spelt = {key.lower(): key for key in keys}
    energy = options.energy_key or next((key for key in _QM7X if key in keys), NONE)
    energy = spelt.get(energy.lower(), energy)
    forces = NONE if energy == NONE else options.forces_key or _QM7X.get(energy, NONE)
    forces = spelt.get(forces.lower(), forces)

    def steps() -> Iterator[Step]:
        for group in _conformers(file):
            arrays = dict(_members(group, h5py.Dataset, ("atNUM", "atXYZ", energy, forces)))
            values = {key: load(arrays, key) for key in arrays}
            numbers = element_numbers(values.get("atNUM", np.zeros(1)))
            shapes = {"atNUM": (numbers.size,), "atXYZ": (numbers.size, 3), forces: (numbers.size, 3)}
            fits = all(
                array.dtype.kind in "iuf"
                and (array.shape == shapes[key] if key in shapes else array.size == 1)
                for key, array in values.items()
            )
            if not fits or "atXYZ" not in values or not numbers.size or numbers.min() < 1:
                raise InputError(f"In group {group.name}, {', '.join(values)} do not describe one molecule.")
            step = Step(numbers, values["atXYZ"].astype(float))
            step.energies = {energy: float(values[energy].item())} if energy in values else {}
            step.forces = values[forces].astype(float) if forces in values else None
            yield step

    contents = collect_steps(steps(), replace(options, energy_key=energy, forces_key=None))
    contents.forces = {forces: contents.forces["forces"]} if contents.forces else {}
    contents.format, contents.keys = "QM7-X HDF5", [key for key in keys if key not in ("atNUM", "atXYZ")]
    return contents


def _molecules(file: h5py.File) -> dict[str, tuple[str, dict[str, h5py.Dataset]]]:
    """Return each group's key of the positions, and its arrays. Links to other files are not followed."""
    groups: dict[str, dict[str, h5py.Dataset]] = {}

    def visit(name: str, item: object) -> None:
        if isinstance(item, h5py.Dataset):
            group, _, key = name.rpartition("/")
            groups.setdefault(f"/{group}", {})[key] = item

    file.visititems(visit)
    return {
        name: (positions, arrays)
        for name, arrays in groups.items()
        if (positions := key_for("positions", arrays)) and arrays[positions].size
    }


def _text(attribute: object) -> str:
    if isinstance(attribute, bytes):
        return attribute.decode()
    return attribute if isinstance(attribute, str) else ""

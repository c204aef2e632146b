"""DeePMD systems: a folder with type.raw and either set.*/ or .raw arrays, or a tree of such folders."""

from pathlib import Path

import numpy as np
from ase.data import chemical_symbols

from mlpexplorer.data import limits
from mlpexplorer.data.formats.arrays import from_arrays
from mlpexplorer.data.parsing.contents import Contents, concatenate, element_numbers, open_text
from mlpexplorer.data.parsing.options import ReadOptions, spell
from mlpexplorer.data.parsing.packed import read_array
from mlpexplorer.data.parsing.tables import read_table
from mlpexplorer.data.units import ASE_UNITS
from mlpexplorer.errors import InputError

_NOT_LABELS = {"type", "type_map", "atom_ener", "atom_virial", "drdq", "spin"}


def deepmd_systems(folder: Path) -> list[Path]:
    return sorted(file.parent for file in folder.rglob("type.raw"))


def read_deepmd(folder: Path, options: ReadOptions) -> Contents:
    systems = deepmd_systems(folder)
    files = (file for system in systems for glob in ("*.raw", "set.*/*.npy") for file in system.glob(glob))
    limits.check_bytes(sum(file.stat().st_size for file in files))
    parts = [_read_system(system, folder, options) for system in systems]
    limits.check_atoms(sum(len(part.geometry.numbers) for part in parts))
    contents = concatenate(parts)
    contents.format, contents.convention = "DeePMD", ASE_UNITS
    return contents


def _read_system(system: Path, top: Path, options: ReadOptions) -> Contents:
    types = np.array(_words(system / "type.raw"), float).astype(int)
    elements, warnings = _elements(system, types, options)

    def read(folder: Path, suffix: str) -> Contents:
        found = sorted(folder.glob(f"*{suffix}"))
        files = {file.stem: file for file in found if file.stem not in _NOT_LABELS}
        if (system / "nopbc").exists():
            files.pop("box", None)
        elif "box" not in files and "coord" in files:
            raise InputError(f"{folder.relative_to(top.parent)} has no box{suffix}, and no file named nopbc.")

        def load(key: str) -> np.ndarray:
            if key != "numbers":
                return _read_npy(files[key]) if suffix == ".npy" else read_table(files[key])
            # In a mixed system, each frame has its own types, and -1 pads it.
            own = load("real_atom_types").astype(int) if "real_atom_types" in files else types
            if own.max() >= len(elements):
                raise InputError(f"It has atoms of type {own.max()}, but only {len(elements)} elements.")
            return np.where(own < 0, 0, elements[own])

        try:
            return from_arrays([*files, "numbers"], load, options)
        except InputError as error:
            raise InputError(f"In {folder.relative_to(top.parent)}: {error}") from None

    sets = [read(folder, ".npy") for folder in sorted(system.glob("set.*")) if folder.is_dir()]
    contents = concatenate(sets) if sets else read(system, ".raw")
    # DeePMD trains on the sets. They are often single-precision copies of the .raw files beside them.
    if sets and (system / "coord.raw").exists() and _same_frames(raw := read(system, ".raw"), contents):
        contents = raw
    contents.warnings += warnings
    return contents


def _elements(system: Path, types: np.ndarray, options: ReadOptions) -> tuple[np.ndarray, list[str]]:
    """Return the atomic number of each type, and any warning."""
    type_map = system / "type_map.raw"
    symbols = options.elements or (_words(type_map) if type_map.exists() else ())
    fix = f"Name the elements in type order with {spell(elements='A,B')}."
    if symbols:
        numbers = element_numbers(np.array(symbols))
        if (numbers < 1).any():
            raise InputError(f"Its type {symbols[numbers.argmin()]!r} is not an element. {fix}")
        return numbers, []
    # Types are enough to train on. The heaviest elements stand in, as no real data set has them.
    numbers = 118 - np.arange(min(types.max() + 1, 20))
    stand_ins = ", ".join(chemical_symbols[number] for number in numbers)
    return numbers, [f"It has no type_map.raw, so {stand_ins} stand in for its unknown elements. {fix}"]


def _same_frames(raw: Contents, sets: Contents) -> bool:
    """Return whether the .raw files hold all that the sets do, to single precision."""

    def arrays(contents: Contents) -> dict[str, np.ndarray]:
        labels = contents.energies | contents.forces | contents.stresses
        return {"coord": contents.geometry.positions, **labels}

    precise = arrays(raw)
    return all(
        key in precise
        and precise[key].shape == values.shape
        and np.allclose(precise[key], values, 1e-6, 1e-6)
        for key, values in arrays(sets).items()
    )


def _read_npy(path: Path) -> np.ndarray:
    with path.open("rb") as file:
        return read_array(file, path.stat().st_size, path.name)


def _words(path: Path) -> list[str]:
    with open_text(path) as file:
        return file.read().split()

"""Writing a data set as extended XYZ in eV, or as sGDML's .npz in its customary kcal/mol."""

import hashlib
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
from ase.data import chemical_symbols
from ase.io.extxyz import escape
from ase.stress import voigt_6_to_full_3x3_stress

from mlpexplorer.data.dataset import Dataset, split_frames, state_info
from mlpexplorer.data.files import check_folder, replacing
from mlpexplorer.data.units import ENERGY
from mlpexplorer.errors import InputError


def write_dataset(
    dataset: Dataset,
    path: str | PathLike[str],
    *,
    description: str | None = None,
    compact: bool = False,
    sigmas: np.ndarray | None = None,
    force_sigmas: np.ndarray | None = None,
) -> None:
    """Write a data set to a file, completely or not at all. An existing file is replaced.

    Stresses, charges and multiplicities are written under the keys `stress`, `charge` and `multiplicity`.

    Args:
        dataset: The frames to write.
        path: The file. A name in .xyz or .extxyz gives extended XYZ in eV and Å. A name in .npz gives
            sGDML's layout in kcal/mol and Å, which holds one molecule, or one fixed periodic cell.
        description: How the labels were made. The default is what the data set's own file said.
        compact: Whether to keep positions and forces in single precision. Energies keep double precision.
        sigmas: Each energy's uncertainty in eV, to write as `energy_sigma`, or as `E_sigma` in an .npz file.
        force_sigmas: That of each atom's force in eV/Å, to write as `force_sigma` or `F_sigma`.

    Raises:
        InputError: The format cannot hold these frames, or the file cannot be written.
    """
    target = Path(path).expanduser()
    _check_format(dataset, target)
    if description is None:
        description = dataset.source.description if dataset.source else ""
    write = _write_npz if target.suffix.lower() == ".npz" else _write_extxyz
    with replacing(target) as draft:
        write(dataset, draft, description, np.float32 if compact else np.float64, sigmas, force_sigmas)


def check_new_file(dataset: Dataset, target: Path) -> None:
    """Check, before the frames are made, that such frames can be written there and replace no file."""
    _check_format(dataset, target)
    check_folder(target)
    if target.exists():
        raise InputError(f"{target} exists already. Choose another name, or delete it.")


def _check_format(dataset: Dataset, target: Path) -> None:
    if target.suffix.lower() not in (".npz", ".xyz", ".extxyz"):
        raise InputError(f"Cannot write {target}: the name must end in .xyz, .extxyz or .npz.")
    if not len(dataset):
        raise InputError(f"Cannot write {target}: there are no frames.")
    if target.suffix.lower() != ".npz":
        return
    numbers = split_frames(dataset.numbers, dataset.sizes)
    one_system = isinstance(numbers, np.ndarray) and (numbers == numbers[0]).all()
    one_cell = dataset.pbc.all() and (dataset.cells == dataset.cells[0]).all()
    if len(dataset.labelled()) < len(dataset):
        raise InputError(f"Cannot write {target}: some frames have no labels. Write .xyz instead.")
    if not one_system or (dataset.pbc.any() and not one_cell):
        raise InputError(
            f"Cannot write {target}: sGDML's .npz holds the same atoms in the same order, as a molecule or "
            "in one fully periodic cell. Write .xyz instead."
        )


def _write_extxyz(
    dataset: Dataset, target: Path, description: str, precision: type, sigmas: Any, force_sigmas: Any
) -> None:
    number = " %15.8g" if precision is np.float32 else " %r"
    theory = [f"theory={escape(' '.join(description.split()))}"] if description else []
    energies = np.full(len(dataset), np.nan) if dataset.energies is None else dataset.energies
    states = dataset.charges, dataset.multiplicities
    with target.open("w", encoding="utf-8", newline="\n") as file:
        frames = zip(dataset.starts, dataset.sizes, dataset.cells, dataset.pbc, energies, strict=True)
        for index, (start, size, cell, pbc, energy) in enumerate(frames):
            rows = slice(start, start + size)
            table, properties, labels = dataset.positions[rows], "species:S:1:pos:R:3", []
            if not np.isnan(energy):
                labels = [f"energy={energy}", "energy_unit=eV"]
                if dataset.flat_forces is not None:
                    table = np.hstack([table, dataset.flat_forces[rows]])
                    properties += ":forces:R:3"
                if dataset.stresses is not None and not np.isnan(stress := dataset.stresses[index]).any():
                    labels.append(
                        f'stress="{" ".join(map(str, voigt_6_to_full_3x3_stress(stress).ravel()))}"'
                    )
            if sigmas is not None:
                labels.append(f"energy_sigma={sigmas[index]}")
            if force_sigmas is not None:
                table, properties = (
                    np.column_stack([table, force_sigmas[rows]]),
                    f"{properties}:force_sigma:R:1",
                )
            state = state_info(*(None if n is None else n[index] for n in states))
            labels += [f"{key}={value}" for key, value in state.items()]
            lattice = [f'Lattice="{" ".join(map(str, cell.ravel()))}"'] if cell.any() else []
            flags = " ".join("T" if periodic else "F" for periodic in pbc)
            print(size, file=file)
            print(*lattice, f"Properties={properties}", *labels, *theory, f'pbc="{flags}"', file=file)
            row = "%-2s" + number * table.shape[1] + "\n"
            for element, values in zip(dataset.numbers[rows], table.tolist(), strict=True):
                file.write(row % (chemical_symbols[element], *values))


def _write_npz(
    dataset: Dataset, target: Path, description: str, precision: type, sigmas: Any, force_sigmas: Any
) -> None:
    arrays = {
        "z": dataset.numbers[: dataset.sizes[0]],
        "R": split_frames(dataset.positions, dataset.sizes).astype(precision),
    }
    # sGDML's own ASE calculator takes a model to be in kcal/mol, whatever its data said.
    if dataset.energies is not None:
        arrays["E"] = dataset.energies / ENERGY["kcal/mol"]
    if dataset.forces is not None:
        arrays["F"] = (dataset.forces / ENERGY["kcal/mol"]).astype(precision)
    digests = b"".join(hashlib.md5(array.tobytes()).digest() for array in arrays.values())
    about: dict[str, Any] = {
        "type": "d",
        "name": target.stem,
        "theory": description or "unknown",
        "r_unit": "Ang",
        "e_unit": "kcal/mol",
        "md5": hashlib.md5(digests).hexdigest().encode(),
    }
    for key in sorted(arrays.keys() & {"E", "F"}):
        about |= {f"{key}_{name}": getattr(arrays[key], name)() for name in ("min", "max", "mean", "var")}
    if dataset.energies is not None and dataset.stresses is not None:
        about["stress"] = np.nan_to_num(dataset.stresses) / ENERGY["kcal/mol"]  # zeros stand for none
    if sigmas is not None:
        about["E_sigma"] = sigmas / ENERGY["kcal/mol"]
    if force_sigmas is not None:
        about["F_sigma"] = split_frames(force_sigmas, dataset.sizes) / ENERGY["kcal/mol"]
    states = {"charge": dataset.charges, "multiplicity": dataset.multiplicities}
    about |= {key: values for key, values in states.items() if values is not None}
    if dataset.pbc.any():
        about["lattice"] = dataset.cells[0].T  # sGDML keeps the vectors in columns
    with target.open("wb") as file:
        np.savez_compressed(file, **arrays, **about)

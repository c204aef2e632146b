"""Inputs of any size for the timings: frames, a file in each format, a slab's end points and long runs."""

import gzip
import shutil
from collections.abc import Callable
from dataclasses import replace
from itertools import cycle, islice
from pathlib import Path
from typing import Any, NamedTuple

import ase.io
import numpy as np
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc100
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.io.jsonio import encode
from ase.units import Bohr, Hartree

import mlpexplorer as mx
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.runs import journal


def ethanol(frames: int) -> Dataset:
    """The bundled frames over and over, moved a little so that none repeats another or compresses well."""
    data = mx.read_dataset("ethanol-xtb")
    data = data[np.arange(frames) % len(data)]
    shifts = np.random.default_rng(0).normal(0, 0.003, data.positions.shape)
    energies = data.energies - (data.flat_forces * shifts).reshape(frames, -1).sum(1)
    return replace(
        data, positions=data.positions + shifts, energies=energies, flat_forces=data.flat_forces - shifts
    )


def copper(cells: tuple[int, int, int], seed: int = 0) -> Atoms:
    atoms = bulk("Cu", cubic=True).repeat(cells)
    atoms.rattle(0.08, seed)
    atoms.calc = EMT()
    return atoms


def hop(width: int, length: int, layers: int) -> tuple[Atoms, Atoms]:
    """A gold atom on Al(100), before and after it hops. The top layer is free."""
    initial = fcc100("Al", size=(width, length, layers), vacuum=6)
    initial.set_constraint(FixAtoms(mask=initial.get_tags() > 1))
    add_adsorbate(initial, "Au", 1.7, "hollow")
    del initial.info["adsorbate_info"]  # a file cannot hold it
    final = initial.copy()
    final.positions[-1, 0] += initial.cell[0, 0] / width
    return initial, final


def long_search(source: Path, folder: Path, calls: int) -> None:
    """Repeats the calls of a real search, since making so many would take longer than all the timings."""
    records = journal.read_journal(source)
    first = next(place for place, record in enumerate(records) if record.get("record") == "step")
    rounds = [record for record in records[first:] if record["record"] in ("step", "call")]
    _write_journal(folder, [*records[:first], *islice(cycle(rounds), 2 * calls), records[-1]])


def long_study(folder: Path, copies: int) -> None:
    """The bundled study, with each fit `copies` times as further repeats."""
    source = mx.load("ethanol-study")
    shutil.copytree(source.folder, folder)
    repeats = int(source.table.repeat.max()) + 1
    more = [fit | {"repeat": fit["repeat"] + repeats * n} for n in range(1, copies) for fit in source.fits]
    _write_journal(folder, journal.read_journal(folder) + more)


def _write_journal(folder: Path, records: list[journal.Record]) -> None:
    folder.mkdir(exist_ok=True)
    (folder / journal.NAME).write_text("".join(encode(record) + "\n" for record in records))


def _positions(data: Dataset) -> np.ndarray:
    return data.positions.reshape(len(data), -1, 3)


def _npz(data: Dataset, path: Path) -> None:
    labels = {"E": data.energies, "F": data.forces, "e_unit": "eV", "r_unit": "Angstrom"}
    np.savez(path, z=data[0].numbers, R=_positions(data), **labels)


def _gzip(data: Dataset, path: Path) -> None:
    write_dataset(data, path.with_suffix(""), compact=True)
    path.write_bytes(gzip.compress(path.with_suffix("").read_bytes(), 1))


def _hdf5(data: Dataset, path: Path) -> None:
    import h5py

    with h5py.File(path, "w") as file:
        group = file.create_group("ethanol")
        group["species"], group["coordinates"] = data[0].numbers, _positions(data)
        group["energies"], group["forces"] = data.energies / Hartree, data.forces / Hartree


def _deepmd(data: Dataset, path: Path) -> None:
    (path / "set.000").mkdir(parents=True)
    (path / "nopbc").touch()
    symbols, types = np.unique(data[0].get_chemical_symbols(), return_inverse=True)
    np.savetxt(path / "type_map.raw", symbols, "%s")
    np.savetxt(path / "type.raw", types, "%d")
    for name, values in {"coord": data.positions, "energy": data.energies, "force": data.forces}.items():
        np.save(path / "set.000" / name, values.reshape(len(data), -1))


def _write_frames(path: Path, template: str, rows: np.ndarray) -> None:
    np.savetxt(path, rows.reshape(len(rows), -1), template.replace("#", "%.8f"))


def _mlatom(data: Dataset, path: Path) -> None:
    path.mkdir()
    symbols = data[0].get_chemical_symbols()
    head = f"{len(symbols)}\n"
    _write_frames(path / "xyz.dat", head + "".join(f"\n{each} # # #" for each in symbols), _positions(data))
    _write_frames(path / "grad.dat", head + "\n# # #" * len(symbols), -data.forces)
    _write_frames(path / "en.dat", "#", data.energies)


def _n2p2(data: Dataset, path: Path) -> None:
    atoms = "".join(f"atom # # # {symbol} 0 0 # # #\n" for symbol in data[0].symbols)
    vectors = np.dstack([_positions(data) / Bohr, data.forces * Bohr / Hartree]).reshape(len(data), -1)
    _write_frames(path, f"begin\n{atoms}energy #\nend", np.column_stack([vectors, data.energies / Hartree]))


def _ase(data: Dataset, path: Path) -> None:
    ase.io.write(path, list(data))


class Format(NamedTuple):
    name: str  # of the file or folder
    frames: int  # the small size
    write: Callable[[Dataset, Path], None]
    options: dict[str, Any] = {}  # noqa: RUF012 (a tuple's default)


FORMATS = {
    ".npz": Format("plain.npz", 50_000, _npz),
    ".npz, compressed": Format("compressed.npz", 50_000, write_dataset),
    "ANI HDF5": Format("ani.h5", 50_000, _hdf5),
    "DeePMD": Format("deepmd", 50_000, _deepmd),
    "extended XYZ": Format("text.xyz", 5000, lambda data, path: write_dataset(data, path, compact=True)),
    "extended XYZ, gzip": Format("packed.xyz.gz", 5000, _gzip),
    "MLatom": Format("mlatom", 5000, _mlatom, {"energy_unit": "eV", "length_unit": "Angstrom"}),
    "n2p2": Format("input.data", 5000, _n2p2),
    "ASE trajectory": Format("ase.traj", 500, _ase),
    "ASE database": Format("ase.db", 500, _ase),
}

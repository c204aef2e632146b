"""A small sound file of each data format. Each writer takes an empty folder, and returns what to read."""

import bz2
import gzip
import lzma
from functools import cache, partial

import ase.io
import h5py
import numpy as np
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.units import Bohr, Hartree

from mlpexplorer import Dataset, read_dataset
from mlpexplorer.data.writing import write_dataset

from .programs import PROGRAMS, alloy


@cache
def ethanol():
    return read_dataset("ethanol-xtb")[:24]


@cache
def copper():
    frames = [bulk("Cu", cubic=True) for _ in range(6)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.05, seed=seed)
        atoms.calc = EMT()
        atoms.get_forces()
    return Dataset.from_labelled(frames)


def _written(data, name, folder):
    write_dataset(data(), folder / name)
    return folder / name


def _compressed(module, suffix, folder):
    plain = _written(copper, "a.xyz", folder)
    (path := folder / f"a.xyz.{suffix}").write_bytes(module.compress(plain.read_bytes()))
    plain.unlink()
    return path


def _with_ase(name, folder):
    ase.io.write(folder / name, list(copper()))
    return folder / name


def _rows(*columns):
    return "".join(" ".join(map(str, row)) + "\n" for row in np.column_stack(columns))


def _bare_xyz(folder):
    frames = [
        f"9\n{atoms.get_potential_energy()} eV\n"
        + _rows(list(atoms.symbols), atoms.positions, atoms.get_forces())
        for atoms in ethanol()
    ]
    (folder / "a.xyz").write_text("".join(frames))
    return folder / "a.xyz"


def _concatenated(folder):
    data = Dataset.concatenate([ethanol(), copper()])
    arrays = {"N": data.sizes, "Z": data.numbers, "R": data.positions, "cell": data.cells, "pbc": data.pbc}
    np.savez(folder / "a.npz", **arrays, e_unit="eV", E=data.energies, F=data.flat_forces)
    return folder / "a.npz"


def _hdf5(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        for name, part in {"a": ethanol()[:12], "b": ethanol()[12:]}.items():
            file[f"{name}/species"] = np.array(list(part[0].symbols), "S1")
            file.create_dataset(
                f"{name}/coordinates", data=part.positions.reshape(-1, 9, 3), compression="gzip"
            )
            file[f"{name}/energies"], file[f"{name}/forces"] = part.energies / Hartree, part.forces / Hartree
    return folder / "a.h5"


def _deepmd(raw, folder):
    data = copper()
    (folder / "type.raw").write_text("0 0 0 0\n")
    (folder / "type_map.raw").write_text("Cu\n")
    columns = {"coord": data.positions, "box": data.cells, "energy": data.energies, "force": data.forces}
    for key, values in columns.items():
        if raw:
            np.savetxt(folder / f"{key}.raw", values.reshape(len(data), -1))
        else:
            (folder / "set.000").mkdir(exist_ok=True)
            np.save(folder / "set.000" / key, values.reshape(len(data), -1))
    return folder


def _mlatom(folder):
    data = ethanol()
    (folder / "xyz.dat").write_text("".join("9\n\n" + _rows(list(a.symbols), a.positions) for a in data))
    (folder / "grad.dat").write_text("".join("9\n\n" + _rows(-forces) for forces in data.forces))
    np.savetxt(folder / "y.dat", data.energies)
    return folder


def _n2p2(folder):
    frames = [
        "begin\n"
        + _rows(["lattice"] * 3, atoms.cell.array / Bohr)
        + _rows(["atom"] * 4, atoms.positions / Bohr, ["Cu 0 0"] * 4, atoms.get_forces() * Bohr / Hartree)
        + f"energy {atoms.get_potential_energy() / Hartree}\nend\n"
        for atoms in copper()
    ]
    (folder / "input.data").write_text("".join(frames))
    return folder / "input.data"


DATA = {
    "extended xyz": partial(_written, copper, "a.xyz"),
    "bare xyz": _bare_xyz,
    "gz": partial(_compressed, gzip, "gz"),
    "bz2": partial(_compressed, bz2, "bz2"),
    "xz": partial(_compressed, lzma, "xz"),
    "stacked npz": partial(_written, ethanol, "a.npz"),
    "concatenated npz": _concatenated,
    "hdf5": _hdf5,
    "deepmd sets": partial(_deepmd, False),
    "deepmd raw": partial(_deepmd, True),
    "mlatom": _mlatom,
    "n2p2": _n2p2,
    "ase json": partial(_with_ase, "a.json"),
    "ase traj": partial(_with_ase, "a.traj"),
    "ase db": partial(_with_ase, "a.db"),
    "xyz with stresses": partial(_written, alloy, "a.xyz"),
    **PROGRAMS,
}

"""Which reader a file or folder needs."""

from pathlib import Path

from ase.io.formats import UnknownFileTypeError, filetype, ioformats

from mlpexplorer.data import limits
from mlpexplorer.data.compression import CUT_SHORT, unpacked
from mlpexplorer.data.files import check_regular, parsing
from mlpexplorer.data.formats.ase_io import read_with_ase
from mlpexplorer.data.formats.contents import Contents, open_text
from mlpexplorer.data.formats.deepmd import deepmd_systems, read_deepmd
from mlpexplorer.data.formats.mlatom import mlatom_files, read_mlatom
from mlpexplorer.data.formats.n2p2 import read_n2p2
from mlpexplorer.data.formats.npz import read_npz
from mlpexplorer.data.formats.xyz import read_xyz
from mlpexplorer.data.options import Options
from mlpexplorer.errors import InputError

_SUPPORTED = (
    "Readable are .xyz, .npz, ANI HDF5, DeePMD and MLatom folders, n2p2's input.data, and ASE's formats. "
    "Text must be UTF-8."
)


def read_contents(path: Path, options: Options) -> Contents:
    with parsing():
        if path.is_dir():
            return _read_folder(path, options)
        check_regular(path)
        with unpacked(path) as (file, whole):
            contents = _read_file(file, options)
    contents.cut_short = contents.cut_short or ("" if whole else CUT_SHORT)
    return contents


def _read_folder(folder: Path, options: Options) -> Contents:
    if deepmd_systems(folder):
        return read_deepmd(folder, options)
    if (folder / "metadata.json").exists() and (folder / "frames").exists():
        return read_with_ase(folder, "bundletrajectory", options)
    geometries = mlatom_files(folder)["geometry"]
    if len(geometries) == 1:
        limits.check_bytes(geometries[0].stat().st_size)
        return read_mlatom(geometries[0], options)
    names = [file.name for file in geometries or sorted(folder.iterdir())[:20]]
    raise InputError(
        "This folder is neither DeePMD's, with a type.raw, nor MLatom's, with one file of geometries. "
        + (f"Name a file in it: {', '.join(names)}." if names else "It is empty.")
    )


def _read_file(path: Path, options: Options) -> Contents:
    check_regular(path)
    with path.open("rb") as file:
        signature = file.read(4)
    if signature == b"\x89HDF" or path.suffix.lower() in (".h5", ".hdf5"):
        from mlpexplorer.data.formats.hdf5 import read_hdf5  # h5py is slow to import

        return read_hdf5(path, options)
    limits.check_bytes(path.stat().st_size)
    if signature == b"PK\x03\x04":
        return read_npz(path, options)
    if path.suffix.lower() in (".npz", ".npy", ".pkl", ".pickle", ".pt"):
        raise InputError(
            f"It is not an .npz archive of named arrays, and pickles are never loaded. {_SUPPORTED}"
        )
    return _read_other(path, options)


def _read_other(path: Path, options: Options) -> Contents:
    with open_text(path) as file:
        start = file.read(10_000)
    lines = [words for line in start.splitlines() if (words := line.partition("#")[0].split())] or [[""]]
    if lines[0][0] == "begin":
        return read_n2p2(path, options)
    try:
        format = filetype(str(path))
    except UnknownFileTypeError:
        format = ""
    if format not in ioformats and len(lines[0]) == 1 and lines[0][0].isdecimal():
        format = "xyz"
    if path.suffix.lower() == ".dat":
        files = mlatom_files(path.parent)
        if path in files["geometry"]:
            return read_mlatom(path, options)
        if files["geometry"] and path in files["energy"] + files["forces"]:
            raise InputError(f"It holds labels alone. Name their geometries, {files['geometry'][0].name}.")
    if format in ("xyz", "extxyz"):
        if "\0" in start:
            raise InputError("It is not UTF-8 text. If it is UTF-16, save it again as UTF-8.")
        beside = options.energy_key and (path.parent / options.energy_key).is_file()
        return (read_mlatom if beside else read_xyz)(path, options)
    if format not in ioformats or not ioformats[format].can_read:
        raise InputError(f"Its format is not recognised. {_SUPPORTED}")
    return read_with_ase(path, format, options)

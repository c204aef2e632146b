"""Running the reader that a file's format calls for."""

from pathlib import Path

from mlpexplorer.data import limits
from mlpexplorer.data.files import check_regular
from mlpexplorer.data.formats.ase_dataset import read_ase_dataset
from mlpexplorer.data.formats.deepmd import read_deepmd
from mlpexplorer.data.formats.detection import file_format, unrecognised
from mlpexplorer.data.formats.mlatom import mlatom_files, read_mlatom
from mlpexplorer.data.formats.n2p2 import read_n2p2
from mlpexplorer.data.formats.npz import read_npz
from mlpexplorer.data.formats.xyz import read_xyz
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.options import NONE, ReadOptions
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.errors import InputError

_READERS = {"deepmd": read_deepmd, "mlatom": read_mlatom, "n2p2": read_n2p2, "npz": read_npz, "xyz": read_xyz}


def read_contents(path: Path, folder: Path, options: ReadOptions) -> Contents:
    """Run the reader for the format. `path` is unpacked, and `folder` holds the original file."""
    if not path.is_dir():
        check_regular(path)
    format = file_format(path, options.format)
    if format == "hdf5":
        from mlpexplorer.data.formats.hdf5 import read_hdf5  # h5py is slow to import

        return read_hdf5(path, options)
    if path.is_dir() and format in ("", "mlatom"):
        path, format = _mlatom_geometries(path), "mlatom"
    limits.check_bytes(path.stat().st_size)
    if not options.format and _is_mlatom(path, format, options):
        format = "mlatom"
    if format in _READERS:
        return _READERS[format](path, options)
    if not format:
        raise unrecognised()
    needs_forces = NONE not in (options.energy_key, options.forces_key)
    request = Request(path, format, folder, options.elements, needs_forces=needs_forces)
    return read_ase_dataset(request, options)


def _mlatom_geometries(folder: Path) -> Path:
    geometries = mlatom_files(folder)["geometry"]
    if len(geometries) == 1:
        return geometries[0]
    names = [file.name for file in geometries or sorted(folder.iterdir())[:20]]
    raise InputError(
        "This folder is neither DeePMD's, with a type.raw, nor MLatom's, with one file of geometries. "
        + (f"Name a file in it: {', '.join(names)}." if names else "It is empty.")
    )


def _is_mlatom(path: Path, format: str, options: ReadOptions) -> bool:
    """Return whether the labels of these geometries are in the files beside them."""
    if path.suffix.lower() == ".dat":
        files = mlatom_files(path.parent)
        if path in files["geometry"]:
            return True
        if files["geometry"] and path in files["energy"] + files["forces"]:
            raise InputError(f"It holds labels alone. Name their geometries, {files['geometry'][0].name}.")
    return format == "xyz" and bool(options.energy_key) and (path.parent / str(options.energy_key)).is_file()

"""Running the reader that a file's format calls for, and telling which files hold data."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np

from mlpexplorer.data import limits
from mlpexplorer.data.files import check_regular, parsing
from mlpexplorer.data.formats.ase_dataset import read_ase_dataset
from mlpexplorer.data.formats.ase_io import STEP_READERS
from mlpexplorer.data.formats.cp2k_md import holds_positions, read_cp2k_md, trajectory_of
from mlpexplorer.data.formats.deepmd import read_deepmd
from mlpexplorer.data.formats.detection import file_format, unrecognised
from mlpexplorer.data.formats.mlatom import mlatom_files, read_mlatom
from mlpexplorer.data.formats.n2p2 import read_n2p2
from mlpexplorer.data.formats.npz import read_npz
from mlpexplorer.data.formats.xyz import read_xyz
from mlpexplorer.data.formats.xyz_parser import BARE, parse_comment, text_frames
from mlpexplorer.data.parsing.contents import Contents, open_text
from mlpexplorer.data.parsing.options import NONE, ReadOptions, label_kind, spell
from mlpexplorer.data.parsing.packed import unpacked
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.steps import collect_steps
from mlpexplorer.errors import InputError

_READERS = {"deepmd": read_deepmd, "mlatom": read_mlatom, "n2p2": read_n2p2, "npz": read_npz, "xyz": read_xyz}

# The formats that may hold labelled frames.
LABELLED = {
    *_READERS, *STEP_READERS, "aims-output", "castep-castep", "cp2k-md", "db", "gaussian-out", "gpaw-out",
    "hdf5", "json", "traj",
}  # fmt: skip
# Those in which the program itself fixes the units. LAMMPS and MLIP take any.
_IN_EV = {*STEP_READERS, "gaussian-out", "gpaw-out"} - {"lammps-dump-text", "mtp-cfg"}
# Files that are not worth opening: a job's inputs, its large arrays, and its copies of other outputs.
_NO_DATA = re.compile(
    r"(?:INCAR|KPOINTS|POTCAR|POSCAR|CONTCAR|XDATCAR|OSZICAR|IBZKPT|EIGENVAL|DOSCAR|PROCAR|PCDAT|REPORT|CHG"
    r"|CHGCAR|AECCAR\d|LOCPOT|ELFCAR|WAVECAR|WAVEDER|vaspout|vaspwave|ML_FFN?)(?:\W.*)?"
    r"|.*\.(?i:upf|wfn|gbw|chk|cube|gpw|png|pdf|py|sh|mlp)(?:\.\w+)?"
)


def data_format(path: Path) -> str:
    """Return the file's format if it may hold labelled frames, or else "". It may be compressed."""
    if _NO_DATA.fullmatch(path.name):
        return ""
    try:
        with parsing(), unpacked(path) as (plain, _):
            check_regular(plain)
            format = file_format(plain)
            if format == "xyz" and not _has_energy(plain):
                return ""
            if format == "cp2k-md" and not holds_positions(plain):
                return ""
            if format == "cp2k-out" and trajectory_of(plain, path.parent):
                return ""
    except InputError:
        return ""
    return format if format in LABELLED else ""


def _has_energy(xyz: Path) -> bool:
    with open_text(xyz) as file:
        pairs = parse_comment(next(text_frames(file)).comment)[0]
    return any(
        label_kind(key) == "energy" or (key == BARE and not value.isdecimal()) for key, value in pairs.items()
    )


def read_contents(path: Path, folder: Path, options: ReadOptions) -> Contents:
    """Run the reader for the format. `path` is unpacked, and `folder` holds the original file."""
    if not (is_folder := path.is_dir()):
        check_regular(path)
    format = file_format(path, options.format)
    if format == "hdf5":
        from mlpexplorer.data.formats.hdf5 import read_hdf5  # h5py is slow to import

        return read_hdf5(path, options)
    if is_folder and format in ("", "mlatom"):
        path, format = _mlatom_geometries(path), "mlatom"
    limits.check_bytes(path.stat().st_size)
    if not options.format and _is_mlatom(path, format, options):
        format = "mlatom"
    if format in _READERS:
        return _READERS[format](path, options)
    if not format:
        raise unrecognised()
    if format == "cp2k-md":
        return read_cp2k_md(path, folder, options)
    if format == "cp2k-out" and (trajectory := trajectory_of(path, folder)):
        with unpacked(trajectory) as (plain, _):
            return read_contents(plain, folder, replace(options, format="cp2k-md"))
    needs_forces = NONE not in (options.energy_key, options.forces_key)
    request = Request(path, format, folder, options.elements, needs_forces=needs_forces, for_training=True)
    contents = (_read_steps if format in STEP_READERS else read_ase_dataset)(request, options)
    if format in _IN_EV:
        contents.stated |= {"energy": "eV", "stress": "eV/Angstrom^3"}
    return contents


def _read_steps(request: Request, options: ReadOptions) -> Contents:
    with np.errstate(all="ignore"):  # what is not finite is named later
        contents = collect_steps(STEP_READERS[request.format](request), options)
    contents.format, contents.warnings = request.format, request.notes
    if request.format == "lammps-dump-text" and contents.forces and not contents.energies:
        contents.forces.clear()
        contents.warnings.append(
            "It has no energies, so its forces are left out too. Dump a compute pe/atom as c_pe, "
            f"or name that column with {spell(energy_key='KEY')}."
        )
    return contents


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

"""Detecting a file's format from its contents, or else from its name."""

import re
from contextlib import suppress
from difflib import get_close_matches
from pathlib import Path

from ase.io.formats import UnknownFileTypeError, extension2format, ioformats, match_magic

from mlpexplorer.data.formats.cp2k_md import is_trajectory
from mlpexplorer.data.formats.deepmd import deepmd_systems
from mlpexplorer.data.formats.mlatom import mlatom_files
from mlpexplorer.data.inputs import PROGRAMS, input_format
from mlpexplorer.data.inputs.text import NUMBER
from mlpexplorer.data.parsing.options import spell
from mlpexplorer.errors import InputError

DATA_SETS = ("cp2k-md", "deepmd", "hdf5", "mlatom", "n2p2", "npz")  # read as nothing but data sets
_OURS = (*DATA_SETS, *PROGRAMS, "aenet-xsf", "cp2k-out", "mtp-cfg", "orca-engrad", "vasp-ml-ab", "xyz")
_ALIASES = {"extxyz": "xyz", "runnerdata": "n2p2", "poscar": "vasp", "outcar": "vasp-out"}
_SERVERS = ("mysql", "postgresql")
_VAGUE = ("dat", "data", "in", "log", "out")  # suffixes that ASE gives to one program, and that many use

_SIGNATURES = {b"\x89HDF": "hdf5", b"PK\x03\x04": "npz", b"SQLite format": "db"}
_HEAD, _SAMPLE = 3000, 200_000  # bytes that are searched; more find a signature after a longer preamble
_NUMBER = rf"(?:−(?![-+]))?{NUMBER}"
_THREE = rf"[ \t]*+{_NUMBER}[ \t]++{_NUMBER}[ \t]++{_NUMBER}"
_REST = r"[ \t]*+(?:[^-+.\d\s].*+)?\n"  # of a line that has no more numbers
_POSCAR = rf"\A.*+\n[ \t]*+{_NUMBER}.*+\n(?:{_THREE}{_REST}){{3}}(?:[ \t]*+[A-Za-z].*+\n)?[\d \t]++{_REST}"
_COUNT = r"\A(?:[ \t]*+(?:#.*+)?\n)*+[ \t]*+\d++[ \t]*+(?:#.*+)?\n"
# The order matters, since a title may name any program, and an output may repeat its input.
_LAYOUTS = {
    "vasp-xdatcar": _POSCAR + r"[ \t]*+Direct configuration",
    "vasp": _POSCAR + r"[ \t]*+[SsDdCcKk]",
    "orca-engrad": r"\A[#\s]*+Number of atoms[#\s]++\d++[#\s]++The current total energy",
    "xyz": _COUNT + rf"(?:.*Properties=|.*+\n[ \t]*+\w++[ \t]{_THREE})",
    "n2p2": r"\A(?:[ \t]*+(?:(?:#|comment).*+)?\n)*+[ \t]*+begin(?!\S)(?![\s\S]*(?i:BEGIN_PATH_INPUT))",
    "vasp-ml-ab": r"\A\s*+[\d.]++ ++Version\s++\*++\s++The number of configurations",
    "mtp-cfg": r"\A(?:[ \t]*+(?:#.*+)?\n)*+[ \t]*+BEGIN_CFG",
    "aenet-xsf": r"(?i)\A(?:[ \t]*+(?:#.*+)?\n)*?[ \t]*+#[ \t]*+total energy[ \t]*+=.*+\n"
    r"(?:[ \t]*+(?:#.*+)?\n)*+[ \t]*+(?:CRYSTAL|ATOMS|SLAB|POLYMER|MOLECULE|PRIMVEC)",
    "vasp-xml": r"\A\s*+(?:<\?xml.*+\s*+)?<modeling>",
    "vasp-out": r"\A vasp\.\d",
    "espresso-out": r"Program PWSCF",
    "cp2k-out": r"CP2K\| version string",
    "gaussian-out": r"Entering (?:Gaussian System|Link 1 =)",
    "orca-output": r"\* O   R   C   A \*",
    "gpaw-out": r"  ___ ___ ___ _ _ _|\|__\|\|  \| \|\|/\\\|",
    "outcar": r"\n (?:vasp\.\d|POTCAR: )",  # below a job's own lines, or without the first
    "lammps-dump-text": r"(?m)^ITEM: TIMESTEP",
    "lammps-data": r"(?m)^[ \t]*+\d++[ \t]++atom types",
    "eon": r"(?i)\A(?:.*+\n){10}[ \t]*+Coordinates of component",
}
# These are less distinct, so they count only if the name says nothing.
_HINTS = {
    "aims": rf"(?m)^[ \t]*+atom(?:_frac)?[ \t]{_THREE}[ \t]++[A-Z]",
    "cif": r"(?m)^[ \t]*+_atom_site[_.]",
    "proteindatabank": r"(?m)^(?:ATOM  |HETATM)[ \d]{5} ",
    "gen": r"\A\s*+\d++[ \t]++[CSFcsf][ \t]*+\n",
    "mol": r"\A(?:.*+\n){3}.*V2000",
    "xsf": r"(?m)^[ \t]*+PRIMCOORD",
    "cfg": r"\ANumber of particles",
    "json": r'\A\s*+\{\s*+"1"\s*+:',
    "xyz": _COUNT,
}


def file_format(path: Path, given: str | None = None) -> str:
    """Return the format of a folder or an uncompressed file, by ASE's name if it has one, or ""."""
    if given:
        return _named(given)
    if path.is_dir():
        return _of_folder(path)
    with path.open("rb", buffering=0) as file:
        raw = file.read(_HEAD)
        if found := next((name for start, name in _SIGNATURES.items() if raw.startswith(start)), None):
            return found
        start = _text(raw)
        # The first lines settle most files. A longer preamble may hide an output's signature.
        if not (found := _first(_LAYOUTS, start)) or found in ("lammps-data", "n2p2"):
            found = _first(_LAYOUTS, start := _text(raw + file.read(_SAMPLE - _HEAD)))
    if found == "xyz" and is_trajectory(path, start):
        return "cp2k-md"
    found = found or input_format(start) or _by_magic(start) or _by_name(path)
    return _ALIASES.get(found, found) or _first(_HINTS, start)


def _text(raw: bytes) -> str:
    return raw.decode("utf-8-sig", "replace").replace("\r\n", "\n").replace("\r", "\n").replace("\xa0", " ")


def unrecognised() -> InputError:
    return InputError(
        "Its format is not recognised. Readable are .xyz, .npz, HDF5, outputs of DFT programs and LAMMPS, "
        "the training sets of DeePMD, MLatom, n2p2, MLIP, aenet and VASP, and ASE's formats. "
        f"Text must be UTF-8. Name the format as in {spell(format='vasp')}."
    )


def _named(given: str) -> str:
    name = _ALIASES.get(str(given).lower(), str(given).lower())
    if name in _OURS or _readable(name):
        return name
    others = ", ".join(sorted(set(_OURS) - set(ioformats)))
    close = get_close_matches(name, sorted({*_OURS, *filter(_readable, ioformats)}), 4, 0.5)
    raise InputError(
        f"{spell(format=given)} names no format that can be read. "
        + (f"Close to it are {', '.join(close)}. " if close else "")
        + f"`ase info --formats` lists ASE's, and the others are {others}."
    )


def _readable(name: str) -> bool:
    return name in ioformats and name not in _SERVERS and ioformats[name].can_read


def _of_folder(folder: Path) -> str:
    if deepmd_systems(folder):
        return "deepmd"
    if (folder / "metadata.json").exists() and (folder / "frames").exists():
        return "bundletrajectory"
    return "mlatom" if len(mlatom_files(folder)["geometry"]) == 1 else ""


def _first(patterns: dict[str, str], text: str) -> str:
    return next((name for name, pattern in patterns.items() if re.search(pattern, text)), "")


def _by_magic(start: str) -> str:
    with suppress(UnknownFileTypeError):
        return match_magic(start.encode()).name
    return ""


def _by_name(path: Path) -> str:
    """Try the suffix before the rest of the name, since POSCAR.cif is no POSCAR."""
    suffix = path.suffix[1:].lower()
    if suffix in ("h5", "hdf5"):
        return "hdf5"
    if suffix in ("npz", "npy", "pkl", "pickle", "pt"):
        raise InputError("It is not an .npz archive of named arrays, and pickles are never loaded.")
    names = [name for name, format in ioformats.items() if format.match_name(path.name)]
    if suffix not in _VAGUE:
        names.insert(0, extension2format[suffix].name if suffix in extension2format else suffix)
    return next(filter(_readable, ["db"] if suffix == "aselmdb" else names), "")

"""Choosing the files that hold a data set's frames, among inputs, logs and scripts."""

import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from mlpexplorer.data.files import check_regular, parsing
from mlpexplorer.data.formats.detection import file_format
from mlpexplorer.data.formats.mlatom import mlatom_files
from mlpexplorer.data.formats.readers import data_format
from mlpexplorer.data.gathering.archives import ARCHIVE_NAME, is_archive
from mlpexplorer.data.gathering.walking import Entry
from mlpexplorer.data.parsing.packed import first_bytes, unpacked
from mlpexplorer.errors import InputError

# Formats of bare structures whose readers open no other file and start no program. Some of ASE's do.
STRUCTURES = {
    "aims", "cfg", "cif", "eon", "gen", "lammps-data", "mol", "proteindatabank", "sdf", "turbomole", "vasp",
    "vasp-xdatcar", "xsf", "xyz",
}  # fmt: skip
# Workflow tools leave JSON and SQLite files of their own in job folders. These marks show ASE's.
_ASE_MARKS = {"json": rb'\A\s*\{\s*"\d+"\s*:', "db": rb"CREATE TABLE \W?systems|\A(?!SQLite)"}
_MARK_WITHIN = 2**16  # bytes
_VASP_LOG = re.compile(r"slurm.*|.*\.(?:[oe]\d+|err)|(?:vasp\.|std)(?:out|err|log)")  # slow to rule out
_CP2K_PART = re.compile(r"frc|\.(cell|stress|ener)\b")  # read along with the positions


def choose(entries: list[Entry], format: str) -> tuple[list[Entry], list[str]]:
    """Return the entries to read, and the names of the others that the user should hear of.

    A `format` selects the files that have it, or else says what all the files are.
    """
    folders: dict[str, list[Entry]] = defaultdict(list)
    for entry in entries:
        folders[entry.folder].append(entry)
    chosen, companions = dict[str, Entry](), set()
    for files in folders.values():
        data, more = _data_in(files)
        chosen |= {each.name: each for each in data if each.named or format in ("", each.format)}
        companions |= more
    if not chosen:  # a prediction needs no labels
        chosen = {each.name: each for each in entries if _is_structure(each.path, format)}
    if not chosen and format:
        chosen = {each.name: each for each in entries}
    data = [chosen[each.name] for each in entries if each.name in chosen]
    if all(each.format == "deepmd" and not each.named for each in data):
        data.sort(key=lambda each: each.path)  # the order that the fingerprints of stored studies have
    unused = [each for each in entries if each.name not in chosen and each.name not in companions]
    return data, _worth_naming(unused, data)


def _data_in(files: list[Entry]) -> tuple[list[Entry], set[str]]:
    """Return those of one folder's files that hold frames, and the names of those that are read with them."""
    vasp = any(each.path.name == "OUTCAR" for each in files)
    data, others = [], []
    for each in files:
        if vasp and _VASP_LOG.fullmatch(each.path.name):
            continue
        if format := each.format or _labelled_format(each.path):
            data.append(replace(each, format=format))
        else:
            others.append(each)
    if not others or any(each.is_output for each in data):
        cp2k = any(each.format == "cp2k-md" for each in data)
        return data, {each.name for each in others if cp2k and _CP2K_PART.search(each.name)}
    kinds = {kind: set(paths) for kind, paths in mlatom_files(others[0].path.parent).items()}
    geometries, energies, forces = (
        [e for e in others if e.path in kinds[kind]] for kind in ("geometry", "energy", "forces")
    )
    if not (geometries and energies):
        return data + [each for each in others if each.named], set()
    return data + [replace(each, format="mlatom") for each in geometries], {e.name for e in energies + forces}


def _labelled_format(path: Path) -> str:
    format = "" if ARCHIVE_NAME.search(path.name) else data_format(path)
    if format in _ASE_MARKS and not re.search(_ASE_MARKS[format], first_bytes(path, _MARK_WITHIN)):
        return ""
    return "" if format == "npz" and is_archive(path) else format


def _is_structure(path: Path, format: str) -> bool:
    with suppress(InputError), parsing(), unpacked(path) as (plain, _):
        check_regular(plain)
        return file_format(plain) in ([format] if format else STRUCTURES)
    return False


def _worth_naming(unused: list[Entry], data: list[Entry]) -> list[str]:
    """Leave out what lies beside a job's output, and name a folder without any data in place of its files."""
    jobs = {each.folder for each in data if each.is_output}
    unused = [each for each in unused if each.folder not in jobs or _is_notable(each)]
    homes = {Path(folder) for folder in {each.folder for each in data if unused}}
    above = {parent for home in homes for parent in home.parents}
    names, known = [], homes | above
    for entry in unused:
        depth, nearest = next(((d, up) for d, up in enumerate(entry.path.parents) if up in known), (0, None))
        if _is_notable(entry):
            names.append(entry.name)
        elif str(nearest) not in jobs or nearest in above:  # else it is in a folder of a job's, as pw.save is
            names.append(_folder_of(entry, depth))
    return list(dict.fromkeys(names))


def _is_notable(entry: Entry) -> bool:
    return entry.named or bool(ARCHIVE_NAME.search(entry.name))


def _folder_of(entry: Entry, depth: int) -> str:
    """Name the folder that lies `depth` levels above the file, as far as the user's own path goes."""
    folders = [f"{folder}/" for folder in Path(entry.name).parents if folder.name]
    return [entry.name, *folders][min(depth, len(folders))]

"""Writing the input of one job: the user's own input with a new geometry, or else the geometry alone."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import ase.io
import numpy as np
from ase import Atoms
from ase.io.formats import UnknownFileTypeError, filetype, get_ioformat

from mlpexplorer.data.files import parsing, replacing
from mlpexplorer.data.inputs import PROGRAMS, cp2k, gaussian, input_format, orca, vasp
from mlpexplorer.data.inputs.geometry import Geometry, frozen_in
from mlpexplorer.data.inputs.text import edited, read_text
from mlpexplorer.errors import InputError

SAME_CELL = 1e-4  # Å; it allows for files that round their cell
MIN_VACUUM = 3.0  # Å; with less between its images, a structure is no molecule in a box
_NEUTRAL = {"charge": 0, "multiplicity": 1}
_SUGGESTS = {
    **dict.fromkeys([".in", ".pwi"], ("espresso-in",)),
    **dict.fromkeys([".gjf", ".com", ".gau"], ("gaussian-in",)),
    ".inp": ("orca-in", "cp2k-in"),
}


@dataclass
class JobWriter:
    """Writes each job's input. This base class writes the geometry alone, in the format of its name."""

    name: str  # of the job's main file
    notes: list[str] = field(default_factory=list)  # for the user
    state: dict[str, Any] = field(default_factory=dict)  # the charge and multiplicity that a template states
    settings: str = ""  # a template without its geometry

    def write(self, folder: Path, atoms: Atoms) -> Path:
        """Write the job completely or not at all, and return its main file."""
        with replacing(folder / self.name) as draft:
            self._fill(draft, folder, atoms)
        return folder / self.name

    def _fill(self, draft: Path, folder: Path, atoms: Atoms) -> None:
        charge = atoms.info.get("charge", round(atoms.get_initial_charges().sum()))
        unpaired = abs(round(atoms.get_initial_magnetic_moments().sum()))
        multiplicity = atoms.info.get("multiplicity", unpaired + 1)
        if (format := _plain_format(self.name)) == "orca-in":
            draft.write_text(f"{orca.xyz_block(atoms, charge, multiplicity)}\n")
            return
        state = {"charge": charge, "mult": multiplicity} if format == "gaussian-in" else {}
        with parsing(f"ASE cannot write these atoms as {self.name}"):
            ase.io.write(draft, atoms, format, parallel=False, **state)


@dataclass(kw_only=True)
class _Template(JobWriter):
    """Writes the user's own input with a new geometry."""

    text: str
    geometry: Geometry
    newline: str
    remedies: dict[str, str]  # how the program is told a charge and a multiplicity
    copied: list[Path] = field(default_factory=list)  # files that each job gets a copy of

    def checked(self, info: dict[str, Any]) -> "_Template":
        """Refuse a charge or a multiplicity that the jobs would not have."""
        for key, neutral in _NEUTRAL.items():
            if key in info and info[key] != self.state.get(key, neutral):
                remedy = self.remedies.get(key, "the same").format(value=info[key], unpaired=info[key] - 1)
                raise InputError(
                    f"The run has {key} {info[key]}, but the template "
                    f"{f'has {self.state[key]}' if key in self.state else 'states none'}. Set {remedy} in it."
                )
        return self

    def _fill(self, draft: Path, folder: Path, atoms: Atoms) -> None:
        self.checked(atoms.info)
        for file in self.copied:
            with replacing(folder / file.name) as copy:
                shutil.copyfile(file, copy)
        text = self.geometry.moved(self.text, atoms.positions)
        draft.write_text(text, "utf-8", "surrogateescape", self.newline)


def job_writer(write: str | os.PathLike[str], atoms: Atoms, initial_file: Path | None = None) -> JobWriter:
    """Choose how jobs are written. `write` is a template or a bare file name, and `atoms` the initial state.

    With a bare name, `initial_file` is the template if it is an input of the program that the name suggests.
    """
    path = Path(write)
    folder = path if path.is_dir() else path.parent
    if path.is_dir() or (path.name in ("INCAR", "POSCAR") and path.exists() and (folder / "INCAR").exists()):
        with _as_template(path):
            return _vasp_template(folder, atoms)
    suggested = _suggested(path)
    if path.exists():
        with _as_template(path):
            if format := _format_of(path):
                return _template(path, path.name, format, atoms, convert=False)
            if suggested:
                raise InputError("It is not a complete input of pw.x, ORCA, Gaussian or CP2K.")
    elif str(write) != path.name:
        raise InputError(
            f"There is no template {write}. Give an input that exists, or a name such as POSCAR."
        )
    elif suggested and initial_file:
        with _as_template(initial_file):
            if (format := _format_of(initial_file)) and format in suggested:
                return _template(initial_file, path.name, format, atoms, convert=True)
    if "espresso-in" in suggested:
        raise InputError(
            f"A pw.x job needs your pseudopotentials, cutoffs and k-points, and there is no file {write} to "
            "take them from. Give a pw.x input of the same atoms as the template, with calculation='scf'."
        )
    return _plain(str(write), atoms)


@contextmanager
def _as_template(path: Path) -> Iterator[None]:
    try:
        with parsing():
            yield
    except InputError as error:
        raise InputError(f"Cannot use {path} as the jobs' template: {error}") from error


def _suggested(path: Path) -> tuple[str, ...]:
    return () if path.name == "geometry.in" else _SUGGESTS.get(path.suffix.lower(), ())


def _format_of(path: Path) -> str | None:
    return input_format(read_text(path)) if path.is_file() and path.stat().st_size else None


def _plain_format(name: str) -> str:
    if suggested := _suggested(Path(name)):
        return suggested[0]
    try:
        if name == Path(name).name and get_ioformat(format := filetype(name, read=False)).can_write:
            return format
    except UnknownFileTypeError:
        pass
    raise InputError(f"{name!r} is not the name of a file that ASE can write, such as POSCAR or in.xyz.")


def _plain(name: str, atoms: Atoms) -> JobWriter:
    writer, format = JobWriter(name), _plain_format(name)
    if format == "orca-in" and atoms.pbc.any():
        raise InputError(f"There is no file {name}. For periodic jobs, give a CP2K input as the template.")
    state = [
        f"{key} {atoms.info[key]}" for key, none in _NEUTRAL.items() if atoms.info.get(key, none) != none
    ]
    if format in PROGRAMS:
        writer.notes.append(
            f"{name} names no method. Add yours and the forces to each job, or give an input as the template."
        )
    elif state and format not in ("extxyz", "traj", "json", "db"):
        writer.notes.append(f"{name} cannot hold {' and '.join(state)}: set that in each job yourself.")
    return writer


def _template(path: Path, name: str, format: str, atoms: Atoms, convert: bool) -> JobWriter:
    program = PROGRAMS[format]
    notes = [f"The jobs take their settings from {path}."] if convert else []
    text = program.single_point(read_text(path), path.parent, convert, notes)
    geometry = program.locate(text, None)
    _check_structure(geometry.frames[0], atoms)
    if len(loose := np.flatnonzero((frozen_in(geometry.frames[0]) & ~frozen_in(atoms)).any(1))):
        fault = f"freezes atom {loose[0]} (counted from 0), which the given structure leaves free"
        if program in (cp2k, gaussian):
            raise InputError(
                f"It {fault}, so its force may be printed as zero. Freeze the same atoms in both."
            )
        notes.append(f"The template {fault}. The run follows that structure.")
    settings = _settings(text, geometry)  # before paths are made absolute, so that a project can be moved
    text = program.relocate(text, path.parent, notes)
    geometry = program.locate(text, None)
    state, newline = geometry.frames[0].info, _newline(path)
    return _Template(
        name, notes, state, settings, text=text, geometry=geometry, newline=newline, remedies=program.STATE
    ).checked(atoms.info | state)


def _vasp_template(folder: Path, atoms: Atoms) -> JobWriter:
    if not (folder / "INCAR").exists():
        raise InputError("A folder is a template for VASP, and needs an INCAR.")
    notes: list[str] = []
    text, geometry, others = vasp.template(folder, atoms, notes)
    _check_structure(geometry.frames[0], atoms)
    return _Template(
        "POSCAR",
        notes,
        geometry.frames[0].info,
        _settings(text + others, geometry),
        text=text,
        geometry=geometry,
        newline=_newline(folder / "POSCAR"),
        remedies=vasp.STATE,
        copied=[folder / name for name in vasp.COPIED if (folder / name).exists()],
    ).checked(atoms.info | geometry.frames[0].info)


def _newline(path: Path) -> str:
    return "\r\n" if path.exists() and b"\r\n" in path.read_bytes() else "\n"


def _settings(text: str, geometry: Geometry) -> str:
    """Return the text without coordinates and layout. It identifies the calculation to a run folder."""
    bare = edited(text, [(word.span, "") for word in geometry.coordinates])
    return " ".join(bare.encode(errors="replace").decode().split())


def _check_structure(own: Atoms, atoms: Atoms) -> None:
    if not np.array_equal(own.numbers, atoms.numbers):
        raise InputError(
            f"Its atoms are {own.symbols}, but the given structure's are {atoms.symbols}. "
            "It needs the same elements in the same order."
        )
    if (atoms.pbc & ~own.pbc).any():
        raise InputError("The given structure is periodic in a direction in which it is not.")
    gaps = np.abs(own.cell.array - atoms.cell.array).max(1)
    if (gap := gaps[atoms.pbc].max(initial=0)) > SAME_CELL:
        raise InputError(f"Its cell differs from the given structure's by {gap:.2g} Å. Give it that cell.")
    if (boxed := own.pbc & (gaps > SAME_CELL)).any():
        heights = 1 / own.cell.reciprocal().lengths()
        vacuum = (1 - np.ptp(own.cell.scaled_positions(atoms.positions), axis=0)) * heights
        if vacuum[boxed].min() < MIN_VACUUM:
            raise InputError(
                "It is periodic, and the given structure fills its cell but lacks it. Give that the cell."
            )

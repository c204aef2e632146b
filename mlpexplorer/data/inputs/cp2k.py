"""CP2K's inputs. `cp2k_syntax` parses them."""

import re
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from ase.geometry import cellpar_to_cell
from ase.units import Bohr

from mlpexplorer.data.inputs.cp2k_syntax import COMMENT, Section, expanded, is_on, parse
from mlpexplorer.data.inputs.geometry import (
    Geometry,
    atom_range,
    build_atoms,
    freeze,
    from_xyz,
    set_isotope,
    unsupported,
    vectors_of,
    xyz_rows,
)
from mlpexplorer.data.inputs.single_point import MOVES
from mlpexplorer.data.inputs.text import (
    Span,
    absolute_path,
    blanked,
    edited,
    job_local_path,
    named_file,
    number,
)
from mlpexplorer.errors import InputError

NAME = "CP2K"
STATE = {"charge": "CHARGE {value}", "multiplicity": "UKS and MULTIPLICITY {value}"}

_UNITS = {"ANGSTROM": 1.0, "BOHR": Bohr, "NM": 10.0, "PM": 0.01, "DEG": 1.0, "RAD": 180 / np.pi}


def matches(text: str) -> bool:
    is_output = re.search(r"(?m)^ (?:DBCSR|CP2K|GLOBAL)\| |PROGRAM STARTED AT", text)
    return bool(re.search(r"(?im)^[ \t]*+&(?:FORCE_EVAL|GLOBAL)\b", text)) and not is_output


def locate(text: str, folder: Path | None) -> Geometry:
    root = parse(expanded(text, folder))
    if len(root.all("FORCE_EVAL")) != 1:
        raise InputError("It must have one &FORCE_EVAL section.")
    if (root / "EXT_RESTART").name:
        raise InputError("&EXT_RESTART replaces its geometry. Remove that, or give the restart file itself.")
    subsys, dft = root / "FORCE_EVAL" / "SUBSYS", root / "FORCE_EVAL" / "DFT"
    cell, coord = _cell(subsys), subsys / "COORD"
    rows = [row for row in coord.rows if row[0].text.upper() not in ("UNIT", "SCALED")]
    if short := [row for row in rows if len(row) < 4]:
        raise InputError(f"The row of {short[0][0].text} in &COORD needs three coordinates.")
    coordinates = [word for row in rows for word in row[1:4]]
    axes = cell if coord.flag("SCALED") else np.eye(3) * _unit(coord.word("UNIT") or "ANGSTROM")
    # &COORD overrides a coordinate file, as in every restart file.
    labels, positions = [row[0].text for row in rows], vectors_of(coordinates) @ axes
    if not rows:
        labels, positions = _coordinate_file(subsys, folder)
    kinds = {kind.parameter.upper(): kind for kind in subsys.all("KIND")}
    kind_of = [kinds.get(label.upper(), Section()) for label in labels]
    atoms = build_atoms(
        [_element(label, kind) for label, kind in zip(labels, kind_of, strict=True)],
        positions,
        charge=number(dft.word("CHARGE")) if dft.row("CHARGE") else None,
        multiplicity=number(dft.word("MULTIPLICITY", "MULTIP") or "0") or None,  # 0 leaves it to CP2K
    )
    atoms.cell, atoms.pbc = cell, [axis in ((subsys / "CELL").word("PERIODIC") or "XYZ") for axis in "XYZ"]
    if any(moments := [number(kind.word("MAGNETIZATION") or "0") for kind in kind_of]):
        atoms.set_initial_magnetic_moments(moments)
    for index, kind in enumerate(kind_of):
        if kind.row("MASS"):
            set_isotope(atoms, index, number(kind.get("MASS")[-1]))
    _constrain(atoms, root / "MOTION" / "CONSTRAINT")
    return Geometry([atoms], coordinates, axes)


def single_point(text: str, folder: Path, convert: bool, notes: list[str]) -> str:
    if (flat := expanded(text, folder)) != text:
        notes.append("The jobs have @SET, @IF and @INCLUDE carried out.")
    root = parse(text := flat)
    edits: list[tuple[Span, str]] = []
    if (run := (root / "GLOBAL").word("RUN_TYPE")) not in ("", "ENERGY_FORCE"):  # which is the default
        if not convert and run not in ("ENERGY", "WFN_OPT", "WAVEFUNCTION_OPTIMIZATION"):
            raise InputError(f"RUN_TYPE {run} {MOVES}. Set RUN_TYPE ENERGY_FORCE.")
        edits.append(((root / "GLOBAL").row("RUN_TYPE")[1].span, "ENERGY_FORCE"))
        notes.append(f"The jobs have RUN_TYPE ENERGY_FORCE in place of {run}.")
    geometry, force_eval = locate(text, folder), root / "FORCE_EVAL"
    printing, subsys = force_eval / "PRINT", force_eval / "SUBSYS"
    forces, topology = printing / "FORCES", subsys / "TOPOLOGY"
    switched_on = forces.name and forces.parameter.upper() in ("", "ON", "SILENT")
    if not switched_on or forces.row("FILENAME", "FORCE_UNIT"):
        new = "    &FORCES ON\n    &END FORCES"
        if forces.name:
            edits.append((_span_of(forces), new))
        elif printing.name:
            edits.append(_append_to(printing, new))
        else:
            edits.append(_append_to(force_eval, f"  &PRINT\n{new}\n  &END PRINT"))
        notes.append("The jobs have &PRINT &FORCES added, so that the output holds the forces.")
    if (centre := topology / "CENTER_COORDINATES").name and is_on(centre.parameter):
        if geometry.frames[0].pbc.all():  # the shift changes no energy, but the output would match no job
            edits.append((_span_of(centre), ""))
            notes.append("The jobs leave out &CENTER_COORDINATES, which would shift the atoms.")
        elif geometry.frames[0].pbc.any():
            raise InputError("&CENTER_COORDINATES shifts the atoms. Remove it, and centre the structures.")
    if not geometry.coordinates:
        block = f"    &COORD\n{xyz_rows(*_coordinate_file(subsys, folder))}\n    &END COORD"
        edits.append((_span_of(old), block) if (old := subsys / "COORD").name else _append_to(subsys, block))
        notes.append("The jobs hold their coordinates in &COORD, in place of COORD_FILE_NAME.")
    for row in (topology.row("COORD_FILE_NAME"), topology.row("COORD_FILE_FORMAT", "COORDINATE")):
        edits += [((row[0].start, row[-1].end), "")] if row else []
    return edited(text, edits)


def relocate(text: str, folder: Path, notes: list[str]) -> str:
    edits = []
    paths = r"""(?im)^[ \t]*(\w*FILE_NAME|PROJECT(?:_NAME)?)[ \t]+("[^"\n]+"|'[^'\n]+'|\S+)"""
    for found in re.finditer(paths, blanked(text, COMMENT)):
        old = found[2].strip("\"'")
        is_written = found[1].upper().startswith(("PROJECT", "OUTPUT"))
        if (new := job_local_path(old, notes) if is_written else absolute_path(old, folder, notes)) != old:
            edits.append((found.span(2), f'"{new}"' if " " in new else new))
    return edited(text, edits)


def _span_of(section: Section) -> Span:
    return section.header.start, section.footer.end


def _append_to(section: Section, text: str) -> tuple[Span, str]:
    return (section.footer.start, section.footer.start), f"{text}\n"


def _unit(name: str) -> float:
    if name.upper() not in _UNITS:
        raise InputError(f"The unit {name} is not read. Use angstrom or bohr.")
    return _UNITS[name.upper()]


def _cell(subsys: Section) -> np.ndarray:
    cell = subsys / "CELL"

    def triple(*names: str) -> list[float]:
        found, unit = [], 1.0
        for word in cell.get(*names):  # a unit in brackets holds for the numbers after it
            if word.startswith("["):
                unit = _unit(word.strip("[]"))
            else:
                found.append(number(word) * unit)
        return found

    if {*cell.get("MULTIPLE_UNIT_CELL"), *(subsys / "TOPOLOGY").get("MULTIPLE_UNIT_CELL")} - {"1"}:
        raise InputError("MULTIPLE_UNIT_CELL repeats the atoms. List all the atoms, and the whole cell.")
    vectors = [triple(name) for name in "ABC"]
    if cell.row("CELL_FILE_NAME") or (len(triple("ABC")) == 3) == all(len(each) == 3 for each in vectors):
        raise InputError("&CELL must give either ABC, or A, B and C. CELL_FILE_NAME is not read.")
    if cell.row("ABC"):
        return cellpar_to_cell(triple("ABC") + (triple("ALPHA_BETA_GAMMA", "ANGLES") or [90] * 3))
    return np.array(vectors)


def _coordinate_file(subsys: Section, folder: Path | None) -> tuple[list[str], np.ndarray]:
    topology = subsys / "TOPOLOGY"
    if not topology.get("COORD_FILE_NAME") or topology.word("COORD_FILE_FORMAT", "COORDINATE") != "XYZ":
        raise InputError("It needs &COORD, or COORD_FILE_NAME with COORD_FILE_FORMAT XYZ.")
    return from_xyz(named_file(" ".join(topology.get("COORD_FILE_NAME")), folder))


def _element(label: str, kind: Section) -> str:
    if kind.flag("GHOST"):
        return f"{label} (ghost)"
    two = label[:2].capitalize()
    guess = two if two in atomic_numbers or two.isdecimal() else label[0]
    return kind.word("ELEMENT", "ELEMENT_SYMBOL") or guess


def _constrain(atoms: Atoms, constraint: Section) -> None:
    frozen = np.zeros((len(atoms), 3), bool)
    for section in constraint.sections:
        if section.name in ("CONSTRAINT_INFO", "LAGRANGE_MULTIPLIERS"):  # these only print
            continue
        keys = [row[0].text for row in section.rows]
        others = [key for key in keys if key.upper() not in ("LIST", "COMPONENTS_TO_FIX")]
        if section.name != "FIXED_ATOMS" or others or section.sections:
            inner = [f"&{each.name}" for each in section.sections]
            raise unsupported(" ".join([f"&{section.name}", *others[:1], *inner]))
        mask = [axis in (section.word("COMPONENTS_TO_FIX") or "XYZ") for axis in "XYZ"]
        for word in (word for row in section.rows if row[0].text.upper() == "LIST" for word in row[1:]):
            first, _, last = word.text.partition("..")
            frozen[atom_range(first, last, len(atoms), 1)] |= mask
    freeze(atoms, frozen)

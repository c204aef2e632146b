"""A folder of VASP's inputs, as a template."""

import re
from io import StringIO
from itertools import groupby, islice
from pathlib import Path

import numpy as np
from ase import Atoms

from mlpexplorer.data.inputs.geometry import Geometry, build_atoms, check_count, vectors_of
from mlpexplorer.data.inputs.single_point import vasp_fault
from mlpexplorer.data.inputs.text import NUMBER, Token, blanked, number, read_text
from mlpexplorer.errors import InputError

STATE = {"charge": "NELECT (with a POTCAR beside it)", "multiplicity": "ISPIN = 2 and NUPDOWN = {unpaired}"}
COPIED = ("INCAR", "KPOINTS", "KPOINTS_OPT", "POTCAR", "vdw_kernel.bindat")


def template(folder: Path, atoms: Atoms, notes: list[str]) -> tuple[str, Geometry, str]:
    """Return POSCAR's text, its geometry with the state that INCAR sets, and the other files' settings."""
    incar = read_text(folder / "INCAR")
    pairs = re.findall(r"\b(\w++)[ \t]*+=[ \t]*+([^;\n]*)", blanked(incar, r"[!#][^\n]*"))
    tags = {tag.lower(): value for tag, value in reversed(pairs)}
    # A tag that is set twice must be harmless both times.
    if fault := vasp_fault(tags) or vasp_fault({tag.lower(): value for tag, value in pairs}):
        raise InputError(fault)
    potcar = read_text(folder / "POTCAR") if (folder / "POTCAR").exists() else ""
    titles = re.findall(r"TITEL *= *(.*\S)", potcar) or re.findall(r"(?m)^ *((?:PAW\w*|US) +[A-Z].*)", potcar)
    potentials = [_element(title.split()[:2][-1]) for title in titles]
    if not potcar:
        notes.append(f"{folder} has no POTCAR, so put one in each job's folder.")
    text = read_text(folder / "POSCAR") if (folder / "POSCAR").exists() else _poscar(atoms)
    geometry, species, counts = _locate(text, potentials or [symbol for symbol, _ in groupby(atoms.symbols)])
    if potcar and species != potentials:
        raise InputError(
            f"The atoms come in the blocks {' '.join(species)}, but POTCAR has "
            f"{' '.join(potentials) or 'none'}. Give POTCAR one potential for each block, or put the end "
            "points' atoms in its order."
        )
    state = geometry.frames[0].info
    given = {tag: number(tags[tag].split()[0]) for tag in ("nelect", "nupdown", "ispin") if tags.get(tag)}
    valences = [float(each) for each in re.findall(rf"ZVAL *= *({NUMBER})", potcar)]
    if "nelect" in given and len(valences) == len(counts):
        charge = round(float(np.dot(valences, counts)) - given["nelect"], 6)
        state["charge"] = int(charge) if charge.is_integer() else charge
    if given.get("ispin") == 2 and (unpaired := given.get("nupdown", -1.0)) >= 0 and unpaired.is_integer():
        state["multiplicity"] = int(unpaired) + 1
    kpoints = read_text(folder / "KPOINTS") if (folder / "KPOINTS").exists() else ""
    return text, geometry, "\n".join([incar, kpoints, *titles])


def _element(label: str) -> str:
    """Reduce Fe_pv, H1.25 or Fe_pv/1a2b to the element."""
    return re.split("[^A-Za-z]", label)[0].capitalize()


def _poscar(atoms: Atoms) -> str:
    if atoms.cell.rank < 3:
        raise InputError("VASP needs a cell, and the structure has none. Put a POSCAR beside the INCAR.")
    atoms.write(text := StringIO(), format="vasp")
    return text.getvalue()


def _locate(text: str, unnamed: list[str]) -> tuple[Geometry, list[str], list[int]]:
    """Return the geometry, and each block's element and size. `unnamed` gives VASP 4's elements."""
    rows = (line.words() for line in islice(Token(blanked(text, r"[!#][^\n]*"), 0).find(r"(?m)^.*"), 1, None))
    scale = np.array([number(word.text) for word in next(rows)[:3] if re.fullmatch(NUMBER, word.text)])
    cell = vectors_of([word for row in islice(rows, 3) for word in row[:3]])
    if scale[0] < 0:  # the volume
        scale = np.cbrt(-scale[0] / abs(np.linalg.det(cell)))
    row, species = next(rows), unnamed
    if not row[0].text.isdecimal():
        species, row = [_element(word.text) for word in row], next(rows)
    counts = [int(word.text) for word in row if word.text.isdecimal()]
    check_count(sum(counts))
    if len(species) != len(counts):
        raise InputError(f"POSCAR has {len(counts)} blocks of atoms, for the elements {' '.join(species)}.")
    if (mode := next(rows)[0].text[0].upper()) == "S":
        mode = next(rows)[0].text[0].upper()
    axes = (np.eye(3) if mode in "CK" else cell) * scale
    coordinates = [word for row in islice(rows, sum(counts)) for word in row[:3]]
    atoms = build_atoms(list(np.repeat(species, counts)), vectors_of(coordinates) @ axes)
    atoms.cell, atoms.pbc = cell * scale, True
    return Geometry([atoms], coordinates, axes), species, counts

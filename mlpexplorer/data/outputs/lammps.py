"""LAMMPS's data files and text dumps. ASE would make hydrogen of type 1, and helium of type 2."""

import re
from collections.abc import Iterator
from io import StringIO

import numpy as np
from ase import Atoms
from ase.calculators.lammps import convert
from ase.data import atomic_numbers, chemical_symbols
from ase.io.lammpsdata import read_lammps_data

from mlpexplorer.data.outputs.atom_types import (
    ask_for_elements,
    drop_standard_masses,
    element_number,
    numbers_of_types,
    symbol_of_mass,
    type_symbols,
)
from mlpexplorer.data.parsing.atom_counts import check_count
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.steps import Step
from mlpexplorer.data.parsing.tables import (
    CutShortError,
    ends_mid_number,
    in_frame,
    named_columns,
    numbers_in,
    quoted,
)
from mlpexplorer.errors import InputError

_STYLES = ("metal", "real", "si", "cgs", "electron", "micro", "nano")  # of units; "lj" has no scale
_POSITIONS = (b"", b"u", b"s", b"su")  # the endings of x, y and z: unwrapped, scaled, or both


def read_data_file(request: Request) -> list[Atoms]:
    text = request.text()
    types = int(found[1]) if (found := re.search(r"\n[ \t]*(\d+)[ \t]+atom +types", text)) else 1
    symbols = _stated_symbols(text, types)
    # The same elements in another order are meant for the other end point, whose file does not name them.
    if request.elements and {name.capitalize() for name in request.elements} != set(symbols):
        symbols = type_symbols(request.elements, types)
    if "" in symbols:
        kind = symbols.index("") + 1
        raise ask_for_elements(types, f"Neither a label nor a mass gives the element of type {kind}")
    numbers = {kind: atomic_numbers[symbol] for kind, symbol in enumerate(symbols, 1)}
    units = found[1] if (found := re.match(r".*units = (\w+)", text)) else "metal"  # as write_data notes them
    return [drop_standard_masses(read_lammps_data(StringIO(text), Z_of_type=numbers, units=units))]


def _stated_symbols(text: str, types: int) -> list[str]:
    """Return each type's element, or "" if it has neither a label nor the mass of an element."""
    labels, masses = _section(text, "Atom Type Labels"), _section(text, "Masses")
    symbols = []
    for kind in map(str, range(1, types + 1)):
        mass, *comment = masses.get(kind, ["0"])
        # A label must be spelt as a symbol: a force field's CA is a carbon.
        named = [word for word in labels.get(kind, [])[:1] + comment[:1] if word in atomic_numbers]
        symbols.append(named[0] if named else symbol_of_mass(float(mass)))
    return symbols


def _section(text: str, name: str) -> dict[str, list[str]]:
    """Return the words of each row, with those of its comment, keyed by the first word."""
    found = re.search(rf"\n[ \t]*{name}\b.*\n((?:[ \t]*(?:[\d#].*)?\n)*)", text + "\n")
    lines = found[1].splitlines() if found else []
    rows = (line.replace("#", " ").split() for line in lines if line.strip()[:1].isdecimal())
    return {row[0]: row[1:] for row in rows}


def read_dump(request: Request) -> Iterator[Step]:
    """Read a text dump. It has no energy, except as a column of each atom's share, which is summed."""
    text = request.data()
    style = found[1].decode() if (found := re.match(rb"\s*+ITEM: UNITS\s+(\w+)", text)) else "metal"
    if style not in _STYLES:
        raise InputError(f"Its units are {quoted(style)}, which have no size in eV and Å.")
    length, force, energy = (convert(1.0, name, style, "ASE") for name in ("distance", "force", "energy"))
    blocks = text.split(b"ITEM: TIMESTEP")[1:]
    for at, block in enumerate(blocks):
        items = {item[:4]: item for item in block.split(b"ITEM: ")[1:]}
        heading, _, rows = items.get(b"ATOM", b"").partition(b"\n")
        names, words = heading.split()[1:], rows.split()
        count = items.get(b"NUMB", b"").partition(b"\n")[2].strip()
        size = int(count) if count.isdigit() and len(count) < 15 else 0
        short = not words or len(words) < size * len(names)
        if at + 1 == len(blocks):
            lines = rows.decode(errors="replace").splitlines(keepends=True)
            if short or ends_mid_number(lines):
                whole = rows.count(b"\n")
                raise CutShortError(f"it gives {size:,} atoms, but has only {whole:,} whole rows")
        with in_frame(at):
            check_count(request, size, len(block))
            if not names or len(words) != size * len(names):
                raise InputError(f"It should have {size:,} rows of {len(names)} columns.")
            step = _dumped(words, names, items.get(b"BOX ", b""))
        step.numbers = _dump_numbers(request, words, names)
        ids = named_columns(words, names, [b"id"])
        order = np.arange(size) if ids is None else np.argsort(ids[:, 0], kind="stable")
        step.numbers, step.positions = step.numbers[order], step.positions[order] * length
        step.cell = None if step.cell is None else step.cell * length
        step.forces = None if step.forces is None else step.forces[order] * force
        step.energies = {key: total * energy for key, total in step.energies.items()}
        yield step


def _dumped(words: list[bytes], names: list[bytes], box: bytes) -> Step:
    """Read one frame in the file's units and order of atoms, without the elements."""
    cell, origin, pbc = _box(box)
    for ending in _POSITIONS:
        if (
            positions := named_columns(words, names, [axis + ending for axis in (b"x", b"y", b"z")])
        ) is not None:
            break
    else:
        raise InputError("It has no columns x, y and z.")
    step = Step(np.empty(0), origin + positions @ cell if b"s" in ending else positions, cell, pbc)
    step.forces = named_columns(words, names, [b"fx", b"fy", b"fz"])
    for name in names:  # those of computes, variables and fixes
        if (
            name[:2] in (b"c_", b"v_", b"f_", b"d_")
            and (shares := named_columns(words, names, [name])) is not None
        ):
            step.energies[name.decode(errors="replace")] = float(shares.sum())
    return step


def _box(item: bytes) -> tuple[np.ndarray, np.ndarray, tuple[bool, ...]]:
    """Return the cell, its origin and the periodic directions."""
    heading, _, rows = item.partition(b"\n")
    flags = re.findall(rb"\b[pfsm]{2}\b", heading)
    pbc = tuple(flag == b"pp" for flag in flags) if len(flags) == 3 else (True,) * 3
    width = 4 if b"abc" in heading else 3 if b"xy" in heading else 2
    table = numbers_in(rows, 3 * width, "box").reshape(3, width)
    if width == 4:  # a general triclinic box
        return table[:, :3], table[:, 3], pbc
    # The bounds are those of the upright box that holds the tilted one.
    xy, xz, yz = table[:, 2] if width == 3 else np.zeros(3)
    low = table[:, 0] - [min(0, xy, xz, xy + xz), min(0, yz), 0]
    x, y, z = table[:, 1] - [max(0, xy, xz, xy + xz), max(0, yz), 0] - low
    return np.array([[x, 0, 0], [xy, y, 0], [xz, yz, z]]), low, pbc


def _dump_numbers(request: Request, words: list[bytes], names: list[bytes]) -> np.ndarray:
    def column(name: bytes) -> list[bytes]:
        return words[names.index(name) :: len(names)] if name in names else []

    types, elements = column(b"type"), column(b"element")
    # Unless dump_modify names the elements, LAMMPS calls every atom C.
    if set(elements) == {b"C"} and types and (request.elements or len(set(types)) > 1):
        elements = []
    for labels in elements, column(b"typelabel"), types:  # a force field's CA is no calcium
        if labels and all(label.decode(errors="replace") in chemical_symbols[1:] for label in set(labels)):
            return np.array([element_number(label.decode()) for label in labels])
    if (masses := named_columns(words, names, [b"mass"])) is not None:
        distinct, which = np.unique(masses[:, 0], return_inverse=True)
        if np.isfinite(distinct).all() and all(symbols := [symbol_of_mass(mass) for mass in distinct]):
            return np.array([atomic_numbers[symbol] for symbol in symbols])[which]
    if not types:
        raise InputError("It has no column of types, of elements, or of masses that are those of elements.")
    numbered = numbers_in(b" ".join(types), len(types), "column type") - 1
    return numbers_of_types(request, numbered, "It has no column of elements")

"""XYZ files: extended, sGDML-style and plain.

ASE's reader stops at a blank line, drops sGDML-style labels and makes an object for each frame. This one
parses the atoms of many frames in one call.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.formats import xyz_parser
from mlpexplorer.data.formats.xyz_parser import TextFrame, parse_atoms, text_frames
from mlpexplorer.data.parsing.contents import (
    UNIT_KEYS,
    Contents,
    concatenate,
    nan_to_inf,
    note_units,
    open_text,
    state_unit,
)
from mlpexplorer.data.parsing.options import NONE, ReadOptions
from mlpexplorer.data.parsing.states import MAY_STATE, note_states, state_role, stated_state
from mlpexplorer.data.parsing.stresses import column, tensor
from mlpexplorer.data.parsing.tables import CutShortError, parse_rows, plain_numbers, quoted
from mlpexplorer.data.units import ASE_UNITS, Units
from mlpexplorer.errors import InputError

_BATCH = 100_000  # atoms that are parsed in one call; more keep more text in memory
_PLAIN = "species:S:1:pos:R:3"
_NO_CELL: tuple[float, ...] = (0.0,) * 9
_STRUCTURE = {"properties", "lattice", "pbc"}


def read_xyz(path: Path, options: ReadOptions) -> Contents:
    parts, cut_short = [], ""
    with open_text(path) as file:
        try:
            for batch in _batches(text_frames(file), options):
                parts.append(batch.contents())
        except CutShortError as error:
            cut_short = str(error)
    if not parts:
        raise InputError(f"Frame 0 is cut short: {cut_short}." if cut_short else "It holds no frames.")
    contents = concatenate(parts)
    contents.cut_short = cut_short
    ase_style = all(part.convention == ASE_UNITS for part in parts)
    contents.convention = ASE_UNITS if ase_style else Units()
    contents.format = "extended xyz" if ase_style and contents.keys else "xyz"
    return contents


def _batches(frames: Iterable[TextFrame], options: ReadOptions) -> Iterator["FrameBatch"]:
    """Yield batches, also of the frames before a fault, since a wrong atom count shows first in them."""
    batch = FrameBatch(options)
    try:
        for frame in frames:
            if batch.atoms >= _BATCH:
                yield batch
                batch = FrameBatch(options)
            batch.add(frame)
    except InputError:
        if batch.frames:
            yield batch
        raise
    if batch.frames:
        yield batch


def _cell_from_vectors(frame: TextFrame) -> tuple[tuple[float, ...], tuple[bool, ...]]:
    row = [("name", "U4", (1,)), ("vector", "f8", (3,))]
    vectors = parse_rows(frame.vectors[:3], row, lambda at: frame.place(len(frame.rows) + at))["vector"]
    return (*vectors.ravel(), *_NO_CELL)[:9], tuple(axis < len(vectors) for axis in range(3))


class FrameBatch:
    """Consecutive frames. Their comments are parsed one by one, and their atoms together."""

    def __init__(self, options: ReadOptions) -> None:
        self.options = options
        self.atoms = 0
        self.frames: list[TextFrame] = []
        self.cells: list[tuple[float, ...]] = []
        self.pbc: list[tuple[bool, ...]] = []
        self.layouts: dict[tuple[str, int], list[int]] = defaultdict(list)  # frames by Properties and width
        self.energies: dict[str, dict[int, float]] = defaultdict(dict)
        self.stresses: dict[str, dict[int, np.ndarray]] = defaultdict(dict)
        self.states: dict[str, dict[int, float]] = defaultdict(dict)  # by role
        self.remarks: list[int] = []  # the frames whose free-form comment may state a charge or a spin
        self.roles: dict[str, str] = {}
        self.stated: dict[str, str] = {}
        self.description = ""
        self.ase_style = True

    def add(self, frame: TextFrame) -> None:
        pairs, extended = xyz_parser.parse_comment(frame.comment)
        columns = len(frame.rows[0].partition("#")[0].split())
        if pairs.get(xyz_parser.BARE, "").isdecimal() and columns < 7:
            pairs = {}  # a frame number
        index, properties, cell, pbc, labelled = len(self.frames), "", _NO_CELL, None, False
        for key, value in pairs.items():
            role = self.roles.get(key) or self.roles.setdefault(key, self._role(key))
            try:
                if role == "energy" and (quantity := xyz_parser.parse_quantity(value)):
                    self.energies[key][index], labelled = quantity[0], True
                    self.ase_style &= extended or (key == "energy" and "energy=" in frame.comment)
                    if quantity[1]:
                        state_unit(self.stated, key, quantity[1])
                elif role == "properties":
                    properties = value
                elif role == "lattice":
                    cell = xyz_parser.parse_lattice(value)
                elif role == "pbc":
                    pbc = xyz_parser.parse_pbc(value)
                elif role == "stress" and (row := tensor(value)) is not None:
                    self.stresses[key][index] = row
                elif role == "state" and extended and xyz_parser.is_number(value) and "," not in value:
                    self.states[state_role(key)][index] = float(plain_numbers(value))
                elif role == "unit":
                    note_units(self.stated, key, value)
                elif role == "theory":
                    self.description = value.replace('\\"', '"')
            except ValueError as error:
                raise InputError(f"{frame.place(-1)} has {key}={quoted(value)}. {error}") from None
        if not extended and MAY_STATE.search(frame.comment):
            self.remarks.append(index)
        if frame.vectors:
            cell, pbc = _cell_from_vectors(frame)
        # Beside an energy, three more columns are sGDML's forces. Without one, they may be anything.
        properties = properties or _PLAIN + ":forces:R:3" * (labelled and columns == 7)
        self.layouts[properties, columns].append(index)
        self.frames.append(frame)
        self.cells.append(cell)
        self.pbc.append(pbc or (cell is not _NO_CELL,) * 3)
        self.atoms += len(frame.rows)

    def _role(self, key: str) -> str:
        if key.lower() in (*_STRUCTURE, "theory"):
            return key.lower()
        if key.lower() in UNIT_KEYS:
            return "unit"
        bare = key == xyz_parser.BARE and self.options.energy_key != NONE
        if bare or self.options.kind(key) == "energy":
            return "energy"
        return "stress" if self.options.is_stress(key) else "state" if state_role(key) else "other"

    def contents(self) -> Contents:
        sizes = np.array([len(frame.rows) for frame in self.frames])
        numbers, positions = np.empty(self.atoms, int), np.empty((self.atoms, 3))
        forces: dict[str, np.ndarray] = defaultdict(lambda: np.full((self.atoms, 3), np.nan))
        keys = [key for key, role in self.roles.items() if role not in _STRUCTURE]
        for (properties, columns), members in self.layouts.items():
            rows = np.repeat(np.isin(np.arange(len(sizes)), members), sizes)
            frames = [self.frames[member] for member in members]
            numbers[rows], positions[rows], vectors, names = parse_atoms(
                frames, properties, columns, self.options
            )
            keys += [name for name in names if name not in keys]
            for key, values in vectors.items():
                forces[key][rows] = values
        energies = {key: np.full(len(sizes), np.nan) for key in self.energies}
        for key, found in self.energies.items():
            energies[key][list(found)] = nan_to_inf(list(found.values()))
        geometry = Dataset(sizes, numbers, positions, np.reshape(self.cells, (-1, 3, 3)), np.array(self.pbc))
        contents = Contents(geometry, energies, dict(forces), keys, self.stated, description=self.description)
        contents.stresses = {key: column(found, len(sizes)) for key, found in self.stresses.items()}
        protons = np.add.reduceat(numbers, geometry.starts) if self.remarks else numbers
        for index in self.remarks:
            with suppress(InputError):  # an unclear remark matters only where a calculator has to be set
                for role, value in stated_state(self.frames[index].comment, int(protons[index])).items():
                    self.states[role][index] = value
        note_states(contents, self.states)
        if self.ase_style:
            contents.convention = ASE_UNITS
        return contents

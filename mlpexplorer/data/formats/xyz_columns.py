"""The atom lines of XYZ frames that share a layout."""

import re
from collections.abc import Callable, Sequence
from itertools import chain

import numpy as np

from mlpexplorer.data.formats.contents import element_numbers
from mlpexplorer.data.formats.tables import Row, parse_rows, shown
from mlpexplorer.data.formats.xyz_frames import TextFrame
from mlpexplorer.data.options import Options
from mlpexplorer.errors import InputError


def parse_atoms(
    frames: Sequence[TextFrame], properties: str, columns: int, options: Options
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray], list[str]]:
    """Atomic numbers, positions, candidate forces, and the names of all further columns."""
    widths = _widths(properties, frames[0])
    named = {name.lower(): name for name in widths}
    species = next((named[name] for name in ("z", "species", "symbols", "numbers") if name in named), "")
    positions = next((named[name] for name in ("pos", "positions") if name in named), "")
    if widths.get(species) != 1 or widths.get(positions) != 3:
        raise InputError(f"{frames[0].place(-1)} has Properties without species:S:1 and pos:R:3.")
    forces = [name for name, width in widths.items() if width == 3 and options.kind(name) == "forces"]
    # The other columns are only counted.
    types = {species: "U8", positions: "f8", **dict.fromkeys(forces, "f8")}
    row = [(name, types.get(name, "U1"), (width,)) for name, width in widths.items()]
    if (unnamed := columns - sum(widths.values())) > 0:
        row.append((":", "U1", (unnamed,)))
    table, place = parse_frames(frames, row)
    numbers = element_numbers(table[species][:, 0])
    if (numbers < 0).any():
        raise InputError(
            f"{place(int(numbers.argmin()))} has {shown(table[species][numbers.argmin(), 0])} for an element."
        )
    others = [name for name in widths if name not in (species, positions)]
    return numbers, table[positions], {name: table[name] for name in forces}, others


def parse_frames(frames: Sequence[TextFrame], row: Row) -> tuple[np.ndarray, Callable[[int], str]]:
    """A record for each atom of the frames, and a function that names an atom's line."""

    def place(atom: int) -> str:
        for frame in frames:
            if atom < len(frame.rows):
                break
            atom -= len(frame.rows)
        return frame.place(atom)

    return parse_rows(list(chain.from_iterable(frame.rows for frame in frames)), row, place), place


def _widths(properties: str, frame: TextFrame) -> dict[str, int]:
    if not re.fullmatch(r"([^:]+:[SRIL]:[1-9]\d{0,3}(:|$))+", properties, re.IGNORECASE):
        raise InputError(
            f"{frame.place(-1)} has Properties={shown(properties)}, not a series of name:type:columns."
        )
    fields = properties.split(":")
    return dict(zip(fields[::3], map(int, fields[2::3]), strict=False))

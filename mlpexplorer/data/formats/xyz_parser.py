"""The syntax of XYZ files: frames, comment lines and the columns of atom lines."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice

import numpy as np

from mlpexplorer.data import limits
from mlpexplorer.data.parsing.contents import element_numbers
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.data.parsing.tables import (
    CutShortError,
    Row,
    ends_mid_number,
    parse_rows,
    plain_numbers,
    quoted,
)
from mlpexplorer.data.units import energy_name
from mlpexplorer.errors import InputError

BARE = "comment"  # the key of an energy that stands alone on the line

_VALUE = r"""\s*("(?:[^"\\]|\\.)*"|'[^']*'|\{[^{}]*\}|\[(?:[^\[\]]|\[[^\[\]]*\])*\]|\S*)"""
PAIR = re.compile(r"""(?<!\S)("[^"]*"|[^\s="]+)\s*=""" + _VALUE)
_NUMBER = r"[-+−]?(?:\d[\d,]*(?:\.\d*)?|\.\d+)(?:[eEdD][-+]?\d+)?|[-+]?(?:nan|inf(?:inity)?)"
_UNIT = r"(?:\s*[(\[]?([a-z][a-z./]*))?"
_WITH_UNIT = re.compile(rf"\s*({_NUMBER}){_UNIT}[)\]]?\s*", re.IGNORECASE)
# As in "energy: -11.4 gnorm: 0.001" from xtb, "i = 3, E = -17.2" from CP2K and "job E -154.1" from ORCA.
_FREE_TEXT = re.compile(
    rf"(?<![^\s,;#])([a-z][\w./()\[\]]*)\s*(?:[=:]\s*|\s(?=\s*[-+−]?\d*\.))\s*({_NUMBER})(?![\d.])"
    rf"(?=(?:\s*[(\[]?([a-z][a-z./]*)(?![\w./]|\s*[=:]))?)",
    re.IGNORECASE,
)
# The columns that Properties may name, and the NumPy type for each of its type letters.
_SPECIES = ("z", "species", "symbols", "numbers")
_POSITIONS = ("pos", "positions")
_TYPES = {"R": "f8", "I": "i8", "L": "U8", "S": "O"}


@dataclass(slots=True)
class TextFrame:
    """The unparsed lines of one frame."""

    index: int
    line: int  # of the atom count, from 1
    comment: str
    rows: list[str]
    vectors: list[str]  # the VEC1 to VEC3 lines of ADF's dialect

    def place(self, row: int) -> str:
        """Name an atom's line for a message, or the comment's for row -1."""
        return f"Line {self.line + 2 + row}, in frame {self.index} (counting from 0),"


def text_frames(file: Iterable[str], largest: int = limits.MAX_ATOMS) -> Iterator[TextFrame]:
    """Split the text into frames of at most `largest` atoms.

    Blank lines, # comments and ORCA's > may stand between frames.
    """
    lines = iter(file)
    number = atoms = 0
    frame = None
    recent: list[str] = []
    for line in lines:
        number += 1
        if not (count := line.strip()).isdecimal():
            if (count := count.partition("#")[0].strip()) in ("", ">"):
                continue
            if frame and count.startswith("VEC"):
                frame.vectors.append(count)
                continue
        if frame:
            yield frame  # first, because a wrong atom count shows in this frame's own lines
            recent = frame.rows
        if not count.isdecimal() or len(count) > 18 or int(count) == 0:
            if "\0" in line:
                raise InputError("It is not UTF-8 text. If it is UTF-16, save it again as UTF-8.")
            where = "first"
            if frame:
                where = f"after the {len(frame.rows)} atoms of frame {frame.index} (counting from 0)"
            raise InputError(f"Line {number}, {where}, should be a number of atoms, but is {quoted(line)}.")
        size = int(count)
        limits.check_atoms(atoms := atoms + size)
        if size > largest:
            raise InputError(f"Line {number} gives {size:,} atoms, over the limit of {largest:,}.")
        index = frame.index + 1 if frame else 0
        frame = TextFrame(index, number, next(lines, ""), list(islice(lines, size)), [])
        number += 1 + size
        if len(frame.rows) < size or not frame.rows[-1].strip():
            if any(map(str.strip, lines)):
                raise InputError(f"{frame.place(size - 1)} should be atom {size} of {size}, but is blank.")
            present = sum(bool(row.strip()) for row in frame.rows)
            raise CutShortError(f"the file ends after {present} of its {size} atoms")
        if frame.rows[-1][-1] != "\n":
            rows = recent + frame.rows
            if len(rows[-1].split()) < len(frame.rows[0].split()) or ends_mid_number(rows):
                raise CutShortError("the file ends in the middle of its last line")
    if frame:
        yield frame


def parse_comment(comment: str) -> tuple[dict[str, str], bool]:
    """Return the values by key, and whether the line is extended XYZ."""
    if "=" in comment:
        pairs = {
            key.strip('"'): value[1:-1] if value[:1] in "\"'" else value
            for key, value in PAIR.findall(comment)
        }
        if "Properties" in pairs or any(key.lower() in ("properties", "lattice", "pbc") for key in pairs):
            return pairs, True
    elif _WITH_UNIT.fullmatch(comment):
        return {BARE: comment.strip()}, False
    else:
        pairs = {}
    for key, number, unit in _FREE_TEXT.findall(" ".join(comment.split())):  # long gaps would be slow
        pairs[key] = f"{number.rstrip(',')} {unit if energy_name(unit) else ''}".strip()
    return pairs, False


def parse_quantity(text: str) -> tuple[float, str] | None:
    """Return a number and any unit, or None for other text. A malformed number raises ValueError."""
    try:
        return float(text), ""
    except ValueError:
        if (match := _WITH_UNIT.fullmatch(text)) and "," not in text:
            return float(plain_numbers(match[1])), match[2] or ""
        if match or re.fullmatch(r"[-+−]?[\d*][\d*,.'eE+-]*", text):
            raise ValueError("It should be one number, with a decimal point and no commas.") from None
        return None


@lru_cache(maxsize=64)
def parse_lattice(text: str) -> tuple[float, ...]:
    words = re.findall(r"[^\s,\[\]{}]+", plain_numbers(text))
    if len(words) != 9 or not all(map(is_number, words)):
        raise ValueError("It should be nine numbers.")
    return tuple(map(float, words))


@lru_cache(maxsize=64)
def parse_pbc(text: str) -> tuple[bool, ...]:
    words = re.findall(r"\w+", text.lower())
    if len(words) not in (1, 3) or not set(words) <= {"t", "f", "true", "false", "1", "0"}:
        raise ValueError("It should be three of T and F.")
    return tuple(word[0] in "t1" for word in words) * (3 // len(words))


def is_number(text: str) -> bool:
    return bool(re.fullmatch(_NUMBER, text, re.IGNORECASE))


def parse_atoms(
    frames: Sequence[TextFrame], properties: str, columns: int, options: ReadOptions
) -> tuple[np.ndarray, np.ndarray, dict[str, np.ndarray], list[str]]:
    """Return the atomic numbers, positions, candidate forces, and the names of all further columns."""
    widths = _widths(properties, frames[0])
    named = {name.lower(): name for name in widths}
    species = next((named[name] for name in _SPECIES if name in named), "")
    positions = next((named[name] for name in _POSITIONS if name in named), "")
    if widths.get(species) != 1 or widths.get(positions) != 3:
        raise InputError(f"{frames[0].place(-1)} has Properties without species:S:1 and pos:R:3.")
    forces = [name for name, width in widths.items() if width == 3 and options.kind(name) == "forces"]
    types = {species: "U8", positions: "f8", **dict.fromkeys(forces, "f8")}
    table, place = parse_frames(frames, _row(widths, types, columns))
    numbers = element_numbers(table[species][:, 0])
    if (numbers < 0).any():
        atom = int(numbers.argmin())
        raise InputError(f"{place(atom)} has {quoted(table[species][atom, 0])} for an element.")
    others = [name for name in widths if name not in (species, positions)]
    return numbers, table[positions], {name: table[name] for name in forces}, others


def further_columns(frame: TextFrame, properties: str, columns: int) -> dict[str, np.ndarray]:
    """Parse the columns that Properties names besides the elements and positions, each in its own type."""
    widths = _widths(properties, frame)
    kinds = dict(zip(widths, properties.upper().split(":")[1::3], strict=False))
    wanted = [name for name in widths if name.lower() not in (*_SPECIES, *_POSITIONS)]
    if not wanted:
        return {}
    table, _ = parse_frames([frame], _row(widths, {name: _TYPES[kinds[name]] for name in wanted}, columns))
    arrays = {}
    for name in wanted:
        values = table[name][:, 0] if widths[name] == 1 else table[name]
        if kinds[name] == "L":
            if not np.isin(values := np.char.upper(values), ["T", "TRUE", "1", "F", "FALSE", "0"]).all():
                raise InputError(f"{frame.place(-1)} names the column {name}, which should hold T and F.")
            values = np.isin(values, ["T", "TRUE", "1"])
        arrays[name] = values.astype(str) if kinds[name] == "S" else values.copy()
    return arrays


def _row(widths: dict[str, int], types: dict[str, str], columns: int) -> Row:
    """Describe the columns of an atom's line. Those without a type are only counted."""
    row = [(name, types.get(name, "U1"), (width,)) for name, width in widths.items()]
    if (unnamed := columns - sum(widths.values())) > 0:
        row.append((":", "U1", (unnamed,)))
    return row


def parse_frames(frames: Sequence[TextFrame], row: Row) -> tuple[np.ndarray, Callable[[int], str]]:
    """Return a record for each atom of the frames, and a function that names an atom's line."""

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
            f"{frame.place(-1)} has Properties={quoted(properties)}, not a series of name:type:columns."
        )
    fields = properties.split(":")
    return dict(zip(fields[::3], map(int, fields[2::3]), strict=False))

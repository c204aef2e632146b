"""The input.data of n2p2 and RuNNer, in Hartree and Bohr by convention.

The lines are only sorted by their keyword. The numbers of many frames are then parsed in one call.
"""

import re
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import islice
from pathlib import Path

import numpy as np

from mlpexplorer.data import limits
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.parsing.contents import Contents, concatenate, element_numbers, nan_to_inf, open_text
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.data.parsing.states import note_states
from mlpexplorer.data.parsing.tables import Row, parse_rows, quoted
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

_BATCH = 100_000  # atoms that are parsed in one call
_KEYWORDS = ("atom", "lattice", "energy", "charge")
_SKIPPED = ("keyword", "U1", (1,))


@dataclass
class _Batch:
    """Consecutive frames whose atoms have the same columns."""

    path: Path
    layout: str
    first: int  # the index of the first frame
    starts: list[int] = field(default_factory=list)  # the number of each frame's begin line
    lines: dict[str, list[str]] = field(default_factory=lambda: {keyword: [] for keyword in _KEYWORDS})
    ends: list[tuple[int, ...]] = field(default_factory=list)  # how many of each there are after each frame

    def table(self, keyword: str, row: Row) -> np.ndarray:
        ends = [end[_KEYWORDS.index(keyword)] for end in self.ends]

        def place(index: int) -> str:
            frame = int(np.searchsorted(ends, index, "right"))
            with open_text(self.path) as file:
                numbered = islice(enumerate(file, 1), self.starts[frame], None)
                number = next(number for number, line in numbered if line == self.lines[keyword][index])
            return f"Line {number}, in frame {self.first + frame} (counting from 0),"

        lines = self.lines[keyword][: ends[-1]]
        return parse_rows(lines, [_SKIPPED, *row], place) if lines else np.empty(0, row)

    def contents(self) -> Contents:
        atoms = self.table("atom", _columns(self.layout))
        numbers = element_numbers(atoms["element"][:, 0])
        sizes, vectors, energies, charges = np.diff(self.ends, axis=0, prepend=0).T
        bad = (sizes == 0) | ~np.isin(vectors, (0, 3)) | (energies > 1) | (charges > 1)
        bad[np.repeat(np.arange(len(sizes)), sizes)[numbers < 0]] = True
        if bad.any():
            raise InputError(
                f"Frame {self.first + bad.argmax()} (counting from 0) needs atoms of known elements, three "
                "lattice lines or none, and at most one energy and one charge."
            )
        cells = np.zeros((len(sizes), 3, 3))
        cells[vectors > 0] = self.table("lattice", [("vector", "f8", (3,))])["vector"].reshape(-1, 3, 3)
        contents = Contents(Dataset(sizes, numbers, atoms["position"].copy(), cells, cells.any(2)))
        totals = np.full((2, len(sizes)), np.nan)
        for total, keyword, given in zip(totals, ("energy", "charge"), (energies, charges), strict=True):
            total[given > 0] = nan_to_inf(self.table(keyword, [("value", "f8", (1,))])["value"][:, 0])
        contents.energies["energy"] = totals[0]
        if "forces" in (atoms.dtype.names or ()):
            contents.forces["forces"] = atoms["forces"].copy()
        note_states(contents, {"charge": totals[1]})
        return contents


def read_n2p2(path: Path, options: ReadOptions) -> Contents:
    parts: list[Contents] = []
    batch, inside, atoms = _Batch(path, "", 0), False, 0
    rows = batch.lines["atom"]
    with open_text(path) as file:
        for number, line in enumerate(file, 1):
            if inside and line.startswith("atom "):
                rows.append(line)
                continue
            keyword = (line.split(None, 1) or ["comment"])[0].partition("#")[0] or "comment"
            if keyword == "comment":
                continue
            if (keyword == "begin") == inside:
                raise InputError(
                    f"Line {number}, in frame {batch.first + len(batch.ends)} (counting from 0), should be "
                    f"'{'end' if inside else 'begin'}', but is {quoted(line)}."
                )
            if keyword == "begin":
                # RuNNer 2 lists the columns on this line; n2p2 may put "set=train" there.
                layout = line.partition("#")[0] if "(3)" in line else ""
                if layout != batch.layout or len(rows) >= _BATCH:
                    limits.check_atoms(atoms := atoms + len(rows))
                    parts += [batch.contents()] if batch.ends else []
                    batch = _Batch(path, layout, batch.first + len(batch.ends))
                    rows = batch.lines["atom"]
                batch.starts.append(number)
                inside = True
            elif keyword == "end":
                batch.ends.append(tuple(map(len, batch.lines.values())))
                inside = False
            elif keyword in batch.lines:
                batch.lines[keyword].append(line)
    if not (parts := parts + ([batch.contents()] if batch.ends else [])):
        raise InputError("Frame 0 is cut short: it has no 'end' line.")
    contents = concatenate(parts)
    contents.format, contents.convention = "n2p2", Units("Hartree", "Bohr")
    contents.cut_short = "it has no 'end' line" if inside else ""
    # The format has no way to leave labels out, so writers put zeros.
    for labels in contents.energies, contents.forces:
        if not any(np.nan_to_num(values).any() for values in labels.values()):
            labels.clear()
    return contents


@lru_cache(maxsize=16)
def _columns(layout: str) -> Row:
    """Describe an atom's line. Columns that are not needed are only counted."""
    named = re.findall(r"([\w-]+)(?:\((\d{1,3})\))?", layout)[3:]
    row: Row = [("position", "f8", (3,)), ("element", "U8", (1,))]
    for at, (name, width) in enumerate(
        named if layout else [("charge", ""), ("energy", ""), ("forces", "3")]
    ):
        wanted = name in ("force", "forces") and width == "3"
        row.append(("forces", "f8", (3,)) if wanted else (str(at), "U1", (int(width or 1),)))
    return row

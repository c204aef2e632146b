"""A file that is to be read as ase.Atoms, and what the caller wants of it."""

import mmap
import re
from codecs import BOM_UTF8
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ase import Atoms

from mlpexplorer.data import limits
from mlpexplorer.data.parsing.contents import open_text

UNCONVERGED = "unconverged"  # the key in `info` that says why a frame has no labels


@dataclass(frozen=True)
class Request:
    path: Path  # an uncompressed copy, if the original is compressed
    format: str
    folder: Path  # holds the original, and its neighbours such as POTCAR
    elements: tuple[str, ...] | None = None
    last: bool = False  # whether the last frame is enough
    needs_forces: bool = True  # if not, forces that cannot be trusted are left out instead of refused
    largest: int = limits.MAX_ATOMS  # the most atoms that one frame may have
    for_training: bool = False  # if so, what only an end point needs is skipped
    notes: list[str] = field(default_factory=list)  # the reader's warnings

    @property
    def index(self) -> slice:
        return slice(-1 if self.last else None, None)

    def text(self) -> str:
        with open_text(self.path) as file:
            return file.read()

    def data(self) -> bytes:
        """Return the text undecoded, which is faster to search, with plain ends of lines."""
        data = self.path.read_bytes().removeprefix(BOM_UTF8)
        data = data if data.isascii() else data.replace("\xa0".encode(), b" ")  # from a web page
        return data.replace(b"\r\n", b"\n").replace(b"\r", b"\n") if b"\r" in data else data


def mark_unconverged(atoms: Atoms, failure: str) -> Atoms:
    """Remove the labels and record the reason, if `failure` says why the SCF failed."""
    if failure:
        atoms.calc = None
        atoms.info[UNCONVERGED] = failure
    return atoms


def find_all(path: Path, pattern: bytes, most: int | None = None) -> list[tuple[bytes, ...]]:
    """Return the groups of each match, without loading the file. A group that took no part is empty."""
    if not path.stat().st_size:
        return []
    with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        return [match.groups(b"") for match in islice(re.finditer(pattern, data), most)]

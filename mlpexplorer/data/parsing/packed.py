"""Compressed files and NumPy archives, checked against the limits before any memory is taken. No pickles."""

import bz2
import gzip
import lzma
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from math import prod
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

import numpy as np
from numpy.lib import format as npy

from mlpexplorer.data import limits
from mlpexplorer.data.files import writing_to
from mlpexplorer.errors import InputError

SUFFIXES = (".gz", ".bz2", ".xz")
_MODULES = [gzip, bz2, lzma]
_FIRST_BYTES = re.compile(rb"(\x1f\x8b)|(BZh\d(?:1AY|\x17rE))|(\xfd7zXZ)")  # of each
CUT_SHORT = "the compressed file ends early"


@contextmanager
def unpacked(path: Path) -> Iterator[tuple[Path, bool]]:
    """Yield an uncompressed file with the same contents, and whether those are complete."""
    if not _module(path):
        yield path, True
        return
    with TemporaryDirectory() as folder:
        (plain := Path(folder, path.stem if path.suffix.lower() in SUFFIXES else path.name)).touch()
        try:
            for block in _blocks(path):
                with writing_to(f"{gettempdir()}, where it is unpacked"), plain.open("ab") as file:
                    file.write(block)
            whole = True
        except EOFError:
            whole = False
        if _module(plain):
            raise InputError("It is compressed twice. Unpack it once.")
        yield plain, whole


def first_bytes(path: Path, count: int) -> bytes:
    """Return the start of a regular file as it is when unpacked, without unpacking the rest."""
    module = _module(path)
    with suppress(EOFError), module.open(path) if module else path.open("rb") as file:
        return file.read(count)
    return b""


def _module(path: Path) -> Any:
    if not path.is_file():
        return None
    with path.open("rb", buffering=0) as file:
        found = _FIRST_BYTES.match(file.read(8))
    return found and _MODULES[(found.lastindex or 0) - 1]


def _blocks(path: Path) -> Iterator[bytes]:
    with path.open("rb") as packed, _module(path).open(packed) as file:
        while block := file.read1(2**22):
            yield block
            limits.check_bytes(file.tell())
            limits.check_ratio(file.tell(), packed.tell())  # checked as it grows, to stop a bomb early


def read_array(file: IO[bytes], size: int, name: str) -> np.ndarray:
    """Read a .npy file of `size` bytes. It is read to its very end, so that a zip tests its checksum."""
    read_header = npy.read_array_header_1_0 if npy.read_magic(file) == (1, 0) else npy.read_array_header_2_0
    shape, _, kind = read_header(file)
    if kind.hasobject:
        raise InputError(
            f"Its {name} is an array of Python objects, and loading that could run code. "
            "Save it as a numeric array, padded with element 0 if the frames differ in size."
        )
    if prod(shape) * max(kind.itemsize, 1) != size - file.tell():
        raise ValueError(f"{name} has {size - file.tell()} bytes for the shape {shape} of {kind}")
    file.seek(0)
    return npy.read_array(file, allow_pickle=False)


class Archive(Mapping[str, np.ndarray]):
    """The arrays of an .npz file, each read when it is asked for."""

    def __init__(self, file: ZipFile) -> None:
        self._file = file
        self._entries = {entry.filename.removesuffix(".npy"): entry for entry in file.infolist()}
        self.unpacked = sum(entry.file_size for entry in file.infolist())

    def check_index(self) -> None:
        """Check the zip's index, which no checksum covers, and where damage would make an array vanish."""
        for entry in self._file.infolist():
            if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # Python unpacks the others unbounded
                raise InputError("It is packed in a way that NumPy does not use. Save it with numpy.savez.")
            if entry.comment:  # a wrong length here swallows the entries that follow
                raise ValueError(f"the index is wrong after {entry.filename}")
            self._file.open(entry).close()  # compares the name with its second copy

    def __getitem__(self, name: str) -> np.ndarray:
        with self._file.open(entry := self._entries[name]) as file:
            return read_array(file, entry.file_size, name)

    def __contains__(self, name: object) -> bool:
        return name in self._entries

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries)

    def __len__(self) -> int:
        return len(self._entries)


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    with ZipFile(path) as file:
        archive = Archive(file)
        limits.check_ratio(archive.unpacked, path.stat().st_size)
        archive.check_index()
        yield archive

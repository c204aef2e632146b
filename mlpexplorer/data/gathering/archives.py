"""Zip and tar archives, unpacked within the limits. Only regular files come out, and only into one folder."""

import os
import re
import shutil
import tarfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path
from tempfile import gettempdir
from typing import IO, Any
from zipfile import ZIP_DEFLATED, ZIP_STORED, ZipFile

from mlpexplorer.data import limits
from mlpexplorer.data.files import parsing, writing_to
from mlpexplorer.data.gathering.names import distinct_names
from mlpexplorer.data.parsing.packed import CUT_SHORT, first_bytes, unpacked
from mlpexplorer.errors import InputError

ARCHIVE_NAME = re.compile(r"(?i)\.(zip|tar(\.\w+)?|tgz|tbz2?|txz)$")

_TAR_MARK = slice(257, 262)  # of a header, where "ustar" stands
_LINK = 0o12  # the file type of a symbolic link, in the top bits of a zip entry's attributes

_Member = tuple[str, int, Callable[[], IO[bytes]]]  # its name, its size, and how to open it


def is_archive(path: Path) -> bool:
    """Tell by the contents. An .npz is a zip too, but of nothing else than arrays."""
    if not path.is_file():
        return False
    by_name = bool(ARCHIVE_NAME.search(path.name))  # counts if damage hides the contents
    with suppress(InputError), parsing():  # the reader says what is wrong with a file
        start = first_bytes(path, _TAR_MARK.stop)
        if not start.startswith(b"PK\x03\x04"):
            return start[_TAR_MARK] == b"ustar" or (len(start) < _TAR_MARK.stop and by_name)
        with ZipFile(path) as file:
            return path.suffix.lower() != ".npz" and not all(
                name.endswith(".npy") for name in file.namelist()
            )
    return by_name


def unpack(archive: Path, folder: Path) -> None:
    """Write the archive's files into an empty folder. Its index is checked before anything is written."""
    with parsing(), unpacked(archive) as (plain, whole):
        if not whole:
            raise InputError(f"It is cut short: {CUT_SHORT}.")
        zipped = first_bytes(plain, _TAR_MARK.stop)[_TAR_MARK] != b"ustar"
        with ZipFile(plain) if zipped else tarfile.open(plain, "r:") as file:
            members, total = [], 0
            for member in _zip_members(file) if isinstance(file, ZipFile) else _tar_members(file):
                members.append(member)
                limits.check_bytes(total := total + member[1])
                limits.check_ratio(total, archive.stat().st_size)
            for name, (_, _, read) in zip(distinct_names(map(_inside, members)), members, strict=True):
                with read() as source, writing_to(f"{gettempdir()}, where it is unpacked"):
                    (folder / name).parent.mkdir(parents=True, exist_ok=True)
                    with (folder / name).open("xb") as target:
                        shutil.copyfileobj(source, target)


def _inside(member: _Member) -> str:
    """Return a path that cannot leave the folder. A leading / or .. is dropped, as tar and unzip do."""
    parts = re.split(r"[/\\]", member[0].replace(":", "_") if os.name == "nt" else member[0])
    return "/".join(part for part in parts if part.strip(".")) or "file"


def _zip_members(file: ZipFile) -> Iterator[_Member]:
    limits.check_files(len(file.infolist()))
    for entry in file.infolist():
        if entry.flag_bits & 1:
            raise InputError("It needs a password. Unpack it first.")
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):  # Python unpacks the others unbounded
            raise InputError("It is packed by another method than zip's usual one. Unpack it first.")
        if not entry.is_dir() and entry.external_attr >> 28 != _LINK:
            yield entry.filename, entry.file_size, partial(file.open, entry)


def _tar_members(file: Any) -> Iterator[_Member]:
    for number, entry in enumerate(file, 1):
        limits.check_files(number)
        if entry.isreg():
            yield entry.name, entry.size, partial(file.extractfile, entry)
    # tarfile takes a cut between two members for the end, which a whole archive marks with zeros.
    file.fileobj.seek(file.offset)
    if file.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise InputError("It is cut short or damaged: the archive ends early.")

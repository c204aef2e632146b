"""Files from a browser. They are limited in size and format, and stay in their owner's folder."""

import shutil
import weakref
from pathlib import Path
from typing import Any

from ase.io.formats import get_compression

from mlpexplorer.data.files import parsing
from mlpexplorer.data.formats.detection import DATA_SETS, file_format
from mlpexplorer.data.formats.readers import LABELLED
from mlpexplorer.data.gathering.choosing import STRUCTURES
from mlpexplorer.data.gathering.names import distinct_names
from mlpexplorer.data.inputs import PROGRAMS, read_input
from mlpexplorer.data.parsing.packed import unpacked
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.workspace import Workspace

MOST_FILES = 2000  # in one upload
_LONGEST_NAME = 200  # bytes; file systems allow 255

# Some of ASE's other readers open files that their input names, or start a program.
_FORMATS = {*STRUCTURES, *DATA_SETS, *LABELLED}


def is_plain_name(name: object) -> bool:
    """Whether it is the name of a file with no folder in it, so that it cannot lead out of an upload."""
    return (
        isinstance(name, str)
        and name.isprintable()
        and name.strip(".") != ""
        and len(name.encode()) <= _LONGEST_NAME
        and not set(name) & set("/\\")
    )


def check_format(file: Path) -> None:
    """Refuse an uploaded file whose reader could open other files or start a program."""
    found = ""
    try:
        with parsing(), unpacked(file) as (plain, _):
            if (found := file_format(plain)) in PROGRAMS:
                read_input(plain, found, follow=False)  # refuses an input that names a file of atoms
    except InputError as error:
        if found:  # else the reader says what is wrong with it
            raise InputError(f"Cannot read {file.name}: {error}") from error
    if found and found not in _FORMATS and found not in PROGRAMS:
        raise InputError(
            f"{file.name} is in the format {found}, which is not read from an upload. Convert it to extended "
            "XYZ with `ase convert`."
        )


def checked_structure_file(file: str) -> str:
    """The uploaded file, if it is safe to read."""
    if get_compression(file)[1]:  # its size would have no bound
        raise InputError(f"{file} is compressed. Unpack it, and upload it again.")
    check_format(Path(file))
    return file


class Transfer:
    """Takes the bytes of some files, one file after another. An unfinished transfer leaves nothing."""

    def __init__(self, workspace: Workspace, announced: list[Any], limit: int) -> None:
        if not 0 < len(announced) <= MOST_FILES:
            raise InputError(f"Choose 1 to {MOST_FILES:,} files, or an archive of more.")
        for name, size in announced:
            if not is_plain_name(name):
                raise InputError(f"{str(name)[:80]!r} cannot be the name of an upload. Rename the file.")
            if not isinstance(size, int) or size < 0:
                raise InputError(f"{name} has no size.")
        if not any(size for _, size in announced):
            raise InputError(f"{announced[0][0]} is empty.")
        names = distinct_names(name for name, _ in announced)  # each job's output is called OUTCAR
        self._missing = {name: size for name, (_, size) in zip(names, announced, strict=True) if size}
        if (total := sum(self._missing.values())) > limit:
            raise InputError(f"That is {total / 1e6:,.1f} MB, and an upload may have {limit / 1e6:g} MB.")
        self._folder = workspace.new_folder("uploads", "upload", total)
        self.files = [self._folder / name for name in names]
        for name in set(names) - set(self._missing):  # a job leaves empty files, of which no piece will come
            (self._folder / name).touch()
        self._discard = weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)

    def add(self, data: bytes) -> bool:
        """Append the next piece. Returns whether all files are now complete."""
        name = next(iter(self._missing))
        if len(data) > self._missing[name]:
            raise InputError(f"{name} changed while it was being sent.")
        try:
            with (self._folder / name).open("ab") as file:
                file.write(data)
        except OSError as error:
            raise InputError(f"Cannot keep {name}: {error.strerror}.") from error
        self._missing[name] -= len(data)
        if not self._missing[name]:
            del self._missing[name]
        if not self._missing:
            self._discard.detach()
        return not self._missing

"""An append-only file of JSON lines: a header, then one record for each finished piece of work."""

import os
from collections.abc import Callable, Generator, Iterator
from contextlib import AbstractContextManager, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import NamedTuple

from filelock import BaseFileLock, FileLock, Timeout

from mlpexplorer.data import files, limits
from mlpexplorer.errors import InputError
from mlpexplorer.runs import lines, search_records, study_records
from mlpexplorer.runs.lines import Record as Record
from mlpexplorer.runs.ranks import on_first_rank

FORMAT = "mlpexplorer-run"
NAME = "journal.jsonl"
# The format version that each kind of run is written in. All earlier ones are read.
VERSIONS = dict.fromkeys(search_records.KINDS, 3)
VERSIONS["analysis"] = 2
_OPENING = f'{{"format": "{FORMAT}"'.encode()
_CHECKS: dict[str, Callable[[Record], Callable[[Record], None]]] = {
    **dict.fromkeys(search_records.KINDS, search_records.SearchRecords),
    **dict.fromkeys(study_records.KINDS, study_records.StudyRecords),
    "analysis": lambda header: search_records.check_analysis,
}


class _Line(NamedTuple):
    record: Record
    end: int  # in the file
    checksum: int


def read_journal(folder: str | os.PathLike[str]) -> list[Record]:
    """The header and the records. Safe while a run is writing: a line counts once it has its newline."""
    return [line.record for line in _checked_lines(Path(folder))]


def read_header(folder: str | os.PathLike[str]) -> Record:
    """Empty if the journal is."""
    with closing(_lines(Path(folder))) as found:
        return next((line.record for line in found), {})


def _lines(folder: Path) -> Generator[_Line]:
    path, checksum, end = folder / NAME, None, 0
    if not path.is_file():
        raise InputError(f"{folder} is not a run folder: it has no {NAME}.")
    with files.parsing(f"Cannot read {path}"), path.open("rb") as file:
        if not _OPENING.startswith(file.peek()[: len(_OPENING)]):
            raise InputError(f"{path} was not written by mlpexplorer.")
        for number, text in enumerate(iter(partial(file.readline, limits.SAFE_BYTES), b""), 1):
            if len(text) == limits.SAFE_BYTES:
                raise InputError(f"Line {number} of {path} is over the limit of {len(text) / 1e6:g} MB.")
            if not text.endswith(b"\n"):
                return
            with _damage(path, number):
                record, checksum = lines.decode(text, checksum)
            if number == 1 and record.get("version") not in range(1, _version_of(record) + 1):
                raise InputError(
                    f"{path} has format version {record.get('version')}, and this release reads up to "
                    f"version {_version_of(record)}. Upgrade mlpexplorer."
                )
            yield _Line(record, end := end + len(text), checksum or 0)


def _version_of(header: Record) -> int:
    return VERSIONS.get(str(header.get("kind")), 1)


def _checked_lines(folder: Path) -> Iterator[_Line]:
    for number, line in enumerate(_lines(folder), 1):
        with _damage(folder / NAME, number):
            if number == 1:
                check = _CHECKS[line.record["kind"]](line.record)
            else:
                check(line.record)
        yield line


def _damage(path: Path, number: int) -> AbstractContextManager[None]:
    return files.parsing(f"Line {number} of {path} is damaged")


def find_runs(folder: str | os.PathLike[str]) -> list[Path]:
    """The folder itself if it is a run, or else the runs directly inside it, newest first."""
    journals = list(Path(folder).glob(NAME)) or list(Path(folder).glob(f"*/{NAME}"))
    return [path.parent for path in sorted(journals, key=lambda path: -path.stat().st_mtime)]


class Journal:
    """The records of one run. With a folder, each is on disk when `append` returns."""

    def __init__(self, header: Record, folder: Path | None = None) -> None:
        self.folder, stored = folder, []
        if folder and (folder / NAME).exists():
            # Another kind of run is for the caller to refuse, whatever state it is in.
            same_kind = read_header(folder).get("kind") == header["kind"]
            stored = list(_checked_lines(folder) if same_kind else _lines(folder))
        # A header alone stands for no work, so a run that failed at once leaves the folder free.
        self.resumed = len(stored) > 1
        opening = {"format": FORMAT, "version": _version_of(header)}
        self.header: Record = stored[0].record if self.resumed else opening | header
        self.records = [line.record for line in stored[1:]]
        # Writing from here cuts off a line that a kill or a full disk left unfinished.
        self._end, self._checksum = stored[-1][1:] if self.resumed else (0, 0)

    def append(self, record: Record) -> None:
        """Under MPI, every rank gets the first one's record."""
        self.records.append(on_first_rank(self._write, record))

    def _write(self, record: Record) -> Record:
        if self.folder:
            text, checksum = b"", self._checksum
            for entry in [record] if self.records else [self.header, record]:
                line, checksum = lines.encode(entry, checksum)
                text += line
            files.append(self.folder / NAME, text, at=self._end)
            self._end, self._checksum = self._end + len(text), checksum
        return record


@contextmanager
def open_journal(folder: str | os.PathLike[str] | None, header: Record) -> Iterator[Journal]:
    """Hold the folder as its only writer. The system drops the lock when the process dies."""
    if folder is None:
        yield Journal(header)
        return
    path = Path(folder)
    lock = FileLock(path / ".lock", blocking=False)
    on_first_rank(_acquire, lock, path)
    try:
        yield on_first_rank(Journal, header, path)
    finally:
        lock.release()


def _acquire(lock: BaseFileLock, folder: Path) -> None:
    with files.writing_to(f"to the run folder {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or use another folder."
            ) from None

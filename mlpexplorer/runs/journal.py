"""An append-only file of JSON lines: a header, then one record for each finished piece of work."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from pathlib import Path

from filelock import BaseFileLock, FileLock, Timeout

from mlpexplorer.data import files
from mlpexplorer.data.parsing.journal_lines import (
    FORMAT,
    LEARNING,
    SEARCHES,
    Line,
    damage_to,
    encode,
    read_lines,
    version_of,
)
from mlpexplorer.data.parsing.journal_lines import NAME as NAME
from mlpexplorer.data.parsing.journal_lines import Record as Record
from mlpexplorer.errors import InputError
from mlpexplorer.runs import learning_records, search_records, study_records
from mlpexplorer.runs.ranks import on_first_rank

_LOCK = ".lock"
_CHECKS: dict[str, Callable[[Record], Callable[[Record], None]]] = {
    **dict.fromkeys(SEARCHES, search_records.SearchRecords),
    **dict.fromkeys(study_records.KINDS, study_records.StudyRecords),
    LEARNING: learning_records.LearningRecords,
    **dict.fromkeys(("analysis", "classic"), lambda header: search_records.check_calls),
}


def read_journal(folder: str | os.PathLike[str]) -> list[Record]:
    """The header and the records. Safe while a run is writing: a line counts once it has its newline."""
    return [line.record for line in _checked_lines(Path(folder))]


def read_header(folder: str | os.PathLike[str]) -> Record:
    """Empty if the journal is."""
    with closing(read_lines(Path(folder))) as found:
        return next((line.record for line in found), {})


def _checked_lines(folder: Path) -> Iterator[Line]:
    for number, line in enumerate(read_lines(folder), 1):
        with damage_to(folder / NAME, number):
            if number == 1:
                check = _CHECKS[line.record["kind"]](line.record)
            else:
                check(line.record)
        yield line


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
            stored = list(_checked_lines(folder) if same_kind else read_lines(folder))
        # A header alone stands for no work, so a run that failed at once leaves the folder free.
        self.resumed = len(stored) > 1
        opening = {"format": FORMAT, "version": version_of(header)}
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
                line, checksum = encode(entry, checksum)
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
    lock = FileLock(path / _LOCK, blocking=False)
    on_first_rank(_acquire, lock, path)
    try:
        yield on_first_rank(Journal, header, path)
    finally:
        lock.release()


def is_being_written(folder: Path) -> bool:
    """Whether some process holds the folder with `open_journal`."""
    try:
        with FileLock(folder / _LOCK, blocking=False) if (folder / _LOCK).exists() else nullcontext():
            return False
    except Timeout:
        return True


def _acquire(lock: BaseFileLock, folder: Path) -> None:
    with files.writing_to(f"to the run folder {folder}"):
        folder.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is writing to {folder}. Wait for it, or use another folder."
            ) from None

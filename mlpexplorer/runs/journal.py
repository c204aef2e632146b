"""An append-only file of JSON lines: a header, then one record for each finished piece of work."""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ase.io import jsonio
from filelock import FileLock, Timeout

from mlpexplorer.errors import InputError

FORMAT = "mlpexplorer-run"
VERSION = 1
NAME = "journal.jsonl"
_OPENING = f'{{"format": "{FORMAT}"'.encode()

Record = dict[str, Any]


def read_journal(folder: str | os.PathLike[str]) -> list[Record]:
    """The header and the records. Safe while a run is writing: a line counts once it has its newline."""
    path = Path(folder, NAME)
    try:
        text = path.read_bytes()
    except OSError as error:
        raise InputError(f"{folder} is not a run folder: cannot read {NAME} ({error.strerror}).") from error
    if not _OPENING.startswith(text[: len(_OPENING)]):
        raise InputError(f"{path} was not written by mlpexplorer.")
    records = []
    for number, line in enumerate(text.split(b"\n")[:-1], 1):
        try:
            records.append(dict(json.loads(line, object_hook=jsonio.object_hook)))
        except (ValueError, TypeError, KeyError) as error:
            raise InputError(f"Line {number} of {path} is damaged: {error}") from error
        if records[0].get("version") != VERSION:
            raise InputError(
                f"{path} has format version {records[0].get('version')}, and this release reads version "
                f"{VERSION}. Upgrade mlpexplorer."
            )
    return records


def find_runs(folder: str | os.PathLike[str]) -> list[Path]:
    """The folder itself if it is a run, or else the runs directly inside it, newest first."""
    journals = list(Path(folder).glob(NAME)) or list(Path(folder).glob(f"*/{NAME}"))
    return [path.parent for path in sorted(journals, key=lambda path: -path.stat().st_mtime)]


class Journal:
    """The records of one run. With a folder, each is on disk when `append` returns."""

    def __init__(self, header: Record, folder: Path | None = None) -> None:
        self.folder = folder
        stored = read_journal(folder) if folder and (folder / NAME).exists() else []
        # A header alone stands for no work, so a run that failed at once leaves the folder free.
        self.resumed = len(stored) > 1
        self.header = stored[0] if self.resumed else {"format": FORMAT, "version": VERSION, **header}
        self.records = stored[1:]
        # Cuts off a line that a kill or a full disk left unfinished.
        self._end = (folder / NAME).read_bytes().rfind(b"\n") + 1 if folder and self.resumed else 0

    def append(self, record: Record) -> None:
        if self.folder:
            entries = [record] if self.records else [self.header, record]
            text = "".join(jsonio.encode(entry) + "\n" for entry in entries).encode()
            with _explained(self.folder), (self.folder / NAME).open("ab") as file:
                file.truncate(self._end)
                file.write(text)
                file.flush()
                os.fsync(file.fileno())
            self._end += len(text)
        self.records.append(record)


@contextmanager
def open_journal(folder: str | os.PathLike[str] | None, header: Record) -> Iterator[Journal]:
    """Hold the folder as its only writer. The system drops the lock when the process dies."""
    if folder is None:
        yield Journal(header)
        return
    path = Path(folder)
    lock = FileLock(path / ".lock", blocking=False)
    with _explained(path):
        path.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire()
        except Timeout:
            raise InputError(
                f"Another run is writing to {path}. Wait for it, or use another folder."
            ) from None
    try:
        yield Journal(header, path)
    finally:
        lock.release()


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write to the run folder {folder}: {error.strerror}.") from error

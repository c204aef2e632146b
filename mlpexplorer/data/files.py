"""Writing a file completely or not at all, and turning errors of reading or writing into InputError."""

import os
import shutil
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from glob import escape
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from mlpexplorer.errors import InputError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yield a path to write to, which takes the target's place if the block succeeds."""
    with _draft(target) as draft:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)


def append(path: Path, data: bytes, at: int | None = None) -> int:
    """Append the data, flush it to disk and return its offset. With `at`, truncate the file there first."""
    with writing_to(path), path.open("ab") as file:
        offset = file.tell() if at is None else file.truncate(at)
        file.write(data)
        file.flush()
        os.fsync(file.fileno())
    return offset


def check_folder(target: Path) -> None:
    """Raise now the error that writing to the target would raise later."""
    with _draft(target) as draft:
        draft.touch()


def check_regular(path: Path) -> None:
    if not path.is_file():  # opening a pipe would wait for ever
        raise InputError("It is not a regular file.")
    if not path.stat().st_size:
        raise InputError("It is empty.")


@contextmanager
def writing_to(target: object) -> Iterator[None]:
    """Turn an OSError in the block into an InputError that names the target."""
    try:
        yield
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error


@contextmanager
def about(name: object) -> Iterator[None]:
    """Begin the message of an InputError in the block with the name of the file."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{name}: {error}") from error.__cause__


@contextmanager
def parsing(fault: str = "It is cut short or damaged") -> Iterator[None]:
    """Turn any error in the block into an InputError, since libraries raise all kinds on a bad file."""
    try:
        yield
    except InputError:
        raise
    except PermissionError as error:
        raise InputError(f"Permission to read {error.filename} is denied.") from error
    except Exception as error:
        raise InputError(f"{fault} ({in_words(error)}).") from error


def in_words(error: Exception) -> str:
    """Return the first line of a library's error, without the name of its class."""
    detail = str(error).partition("\n")[0][:200].rstrip(".")
    return f"{detail} is missing" if isinstance(error, KeyError) else detail or "no cause is given"


@contextmanager
def _draft(target: Path) -> Iterator[Path]:
    """Yield a path in a temporary folder beside the target, after removing those of killed processes."""
    ours = f".writing-{socket.gethostname()}-"
    with writing_to(target):
        target.parent.mkdir(parents=True, exist_ok=True)
        for left in target.parent.glob(f"{escape(ours)}*"):
            owner = left.name.removeprefix(ours).partition("+")[0]
            if owner.isdecimal() and not psutil.pid_exists(int(owner)):
                shutil.rmtree(left, ignore_errors=True)
        with TemporaryDirectory(dir=target.parent, prefix=f"{ours}{os.getpid()}+") as folder:
            yield Path(folder) / target.name

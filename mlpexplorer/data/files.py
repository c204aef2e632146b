"""Writing a file completely or not at all."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from mlpexplorer.errors import InputError


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """Yields a path to write to, which takes the target's place if the block succeeds."""
    with _draft(target) as draft:
        yield draft
        with draft.open("rb+") as file:
            os.fsync(file.fileno())
        draft.replace(target)


def check_folder(target: Path) -> None:
    """Raises now what writing to the target would raise later."""
    with _draft(target) as draft:
        draft.touch()


@contextmanager
def _draft(target: Path) -> Iterator[Path]:
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=".writing-") as folder:
            yield Path(folder) / target.name
    except OSError as error:
        raise InputError(f"Cannot write {target}: {error.strerror or error}.") from error

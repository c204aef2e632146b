"""The lines of a run's journal: records as JSON in ASE's encoding, each with a checksum up to there.

They are here, below `runs`, because a search's journal is also a file of labelled frames.
"""

import json
import zlib
from collections.abc import Generator
from contextlib import AbstractContextManager
from functools import partial
from math import prod
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase.io import jsonio

from mlpexplorer.data import files, limits
from mlpexplorer.errors import InputError

Record = dict[str, Any]

FORMAT = "mlpexplorer-run"
NAME = "journal.jsonl"
SEARCHES = ("neb", "dimer", "minimize")
LEARNING = "learn"  # the kind of a run of active learning
# The format version that each kind of run is written in. All earlier ones are read.
VERSIONS = dict.fromkeys(SEARCHES, 3) | {"analysis": 2}

_OPENING = f'{{"format": "{FORMAT}"'.encode()
# As a last field, which keeps the line JSON. Since it runs on from line to line, a lost line shows too.
_ENDING = b', "checksum": "%08x"}\n'


class Line(NamedTuple):
    record: Record
    end: int  # in the file
    checksum: int


def read_lines(folder: Path) -> Generator[Line]:
    """Yield the header and the records. A line counts once it has its newline."""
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
            with damage_to(path, number):
                record, checksum = decode(text, checksum)
            if number == 1 and record.get("version") not in range(1, version_of(record) + 1):
                raise InputError(
                    f"{path} has format version {record.get('version')}, and this release reads up to "
                    f"version {version_of(record)}. Upgrade mlpexplorer."
                )
            yield Line(record, end := end + len(text), checksum or 0)


def version_of(header: Record) -> int:
    return VERSIONS.get(str(header.get("kind")), 1)


def damage_to(path: Path, number: int) -> AbstractContextManager[None]:
    return files.parsing(f"Line {number} of {path} is damaged")


def encode(record: Record, checksum: int) -> tuple[bytes, int]:
    """The line that follows one with this checksum, and its own."""
    body = jsonio.encode(record).encode()[:-1]
    checksum = zlib.crc32(body, checksum)
    return body + _ENDING % checksum, checksum


def decode(line: bytes, checksum: int | None) -> tuple[Record, int | None]:
    """The inverse of `encode`. The checksum is None up to the first line that has one."""
    body, mark, written = line.rpartition(b', "checksum": "')
    if checksum is not None or (mark and len(written) < 16):
        checksum = zlib.crc32(body, checksum or 0)
        if (mark + written).rstrip() != (_ENDING % checksum).rstrip():
            raise ValueError("its checksum does not match")
        line = body + b"}"
    taken = 0

    def hook(fields: Record) -> Any:
        nonlocal taken
        if "__ndarray__" in fields:  # ASE would spread one number over any shape
            shape, name, values = fields["__ndarray__"]
            kind = np.dtype(name)
            taken += kind.itemsize * len(values)
            if prod(map(int, shape)) * (1 + (kind.kind == "c")) != len(values) or taken > limits.SAFE_BYTES:
                raise ValueError(f"an array of {len(values)} values has the shape {shape} and type {kind}")
        return jsonio.object_hook(fields)

    record = json.loads(line, object_hook=hook)
    if not isinstance(record, dict):
        raise ValueError("it is not a record")
    return record, checksum

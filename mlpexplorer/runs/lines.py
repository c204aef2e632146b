"""A record as a line of JSON in ASE's encoding, with a checksum of the journal up to there."""

import json
import zlib
from math import prod
from typing import Any

import numpy as np
from ase.io import jsonio

from mlpexplorer.data import limits

Record = dict[str, Any]

# As a last field, which keeps the line JSON. Since it runs on from line to line, a lost line shows too.
_ENDING = b', "checksum": "%08x"}\n'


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

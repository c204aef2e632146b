"""The arrays of a study, appended to one file. The journal's records point into it."""

import io
import os
import zlib
from pathlib import Path

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError

NAME = "arrays.bin"
_FIELDS = ("sizes", "numbers", "positions", "cells", "pbc", "energies", "flat_forces")

Place = list[int]  # offset, length and checksum


class Store:
    """Each array is a compressed .npy file. Bytes that no record points to, as after a kill, do no harm."""

    def __init__(self, folder: Path | None) -> None:
        self.path = folder and folder.absolute() / NAME
        self._memory = bytearray()

    def put(self, array: np.ndarray) -> Place:
        plain = io.BytesIO()
        np.save(plain, array, allow_pickle=False)
        packed = zlib.compress(plain.getbuffer(), 1)
        if self.path is None:
            offset = len(self._memory)
            self._memory += packed
        else:
            try:
                with self.path.open("ab") as file:
                    offset = file.tell()
                    file.write(packed)
                    file.flush()
                    os.fsync(file.fileno())
            except OSError as error:
                raise InputError(f"Cannot write {self.path}: {error.strerror}.") from error
        return [offset, len(packed), zlib.crc32(packed)]

    def get(self, place: Place) -> np.ndarray:
        offset, length, checksum = place
        if self.path is None:
            packed = bytes(self._memory[offset : offset + length])
        else:
            try:
                with self.path.open("rb") as file:
                    file.seek(offset)
                    packed = file.read(length)
            except OSError as error:
                raise InputError(f"Cannot read {self.path}: {error.strerror}.") from error
        if zlib.crc32(packed) != checksum:
            raise InputError(f"{self.path} is damaged, or belongs to another study.")
        return np.load(io.BytesIO(zlib.decompress(packed)), allow_pickle=False)

    def put_frames(self, frames: Dataset) -> dict[str, Place]:
        return {name: self.put(array) for name, array in arrays_of(frames).items()}

    def get_frames(self, places: dict[str, Place]) -> Dataset:
        return Dataset(**{name: self.get(place) for name, place in places.items()})  # type: ignore[arg-type]


def arrays_of(frames: Dataset) -> dict[str, np.ndarray]:
    return {name: array for name in _FIELDS if (array := getattr(frames, name)) is not None}

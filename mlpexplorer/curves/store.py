"""What a study stores: records in its journal, and one file of the arrays that they point to."""

import io
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mlpexplorer.data import files, limits
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.parsing.packed import read_array
from mlpexplorer.diagnostics.stability import Conditions
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Record

KIND = "curves"  # in the journal's header
KEY = ["dataset", "method", "forces", "sampling", "size", "repeat"]  # the fields that identify a fit
NAME = "arrays.bin"
_FIELDS = ("sizes", "numbers", "positions", "cells", "pbc", "energies", "flat_forces")
_STATED = ("stresses", "charges", "multiplicities", "steps")  # stored too, but no part of a fingerprint

Place = list[int]  # offset, length and checksum


class Store:
    """Appends arrays to one file as compressed .npy blocks, or keeps them in memory if there is no folder.

    Bytes that no record points to, as after a kill, do no harm.
    """

    def __init__(self, folder: Path | None) -> None:
        self.path = folder and folder.absolute() / NAME
        self.memory = bytearray()

    def put(self, array: np.ndarray) -> Place:
        plain = io.BytesIO()
        np.save(plain, array, allow_pickle=False)
        packed = zlib.compress(plain.getbuffer(), 1)
        if plain.tell() > limits.most_unpacked(len(packed)):  # millions of empty cells would pass for a bomb
            packed = zlib.compress(plain.getbuffer(), 0)
        if self.path is None:
            offset = len(self.memory)
            self.memory += packed
        else:
            offset = files.append(self.path, packed)
        return [offset, len(packed), zlib.crc32(packed)]

    def get(self, place: Place) -> np.ndarray:
        offset, length, checksum = place
        if length > limits.MAX_BYTES:
            raise InputError(f"An array in {self.path} is over the limit of {limits.MAX_BYTES / 1e9:g} GB.")
        with files.parsing(f"{self.path} is damaged, or belongs to another study"):
            if self.path is None:
                packed = bytes(self.memory[offset : offset + length])
            else:
                with self.path.open("rb") as file:
                    file.seek(offset)
                    packed = file.read(length)
            if zlib.crc32(packed) != checksum:
                raise ValueError("a checksum does not match")
            plain = zlib.decompressobj().decompress(packed, limits.most_unpacked(length))
            return read_array(io.BytesIO(plain), len(plain), "an array")

    def put_frames(self, frames: Dataset) -> dict[str, Place]:
        arrays = arrays_of(frames) | arrays_of(frames, _STATED)
        if frames.files is not None:
            numbers: dict[str, int] = {}
            arrays["file_numbers"] = np.array(
                [numbers.setdefault(name, len(numbers)) for name in frames.files]
            )
            arrays["file_names"] = np.array(list(numbers))
        return {name: self.put(array) for name, array in arrays.items()}

    def get_frames(self, places: dict[str, Place]) -> Dataset:
        arrays: dict[str, Any] = {
            name: self.get(places[name]) for name in _FIELDS + _STATED if name in places
        }
        if "file_names" in places and "file_numbers" in places:
            arrays["files"] = self.get(places["file_names"]).astype(object)[self.get(places["file_numbers"])]
        return Dataset(**arrays)


def arrays_of(frames: Dataset, fields: Sequence[str] = _FIELDS) -> dict[str, np.ndarray]:
    return {name: array for name in fields if (array := getattr(frames, name)) is not None}


class StoredStudy:
    """A study's records, sorted by their kind. A later record replaces an earlier one of the same key."""

    def __init__(self, header: Record, records: Sequence[Record], store: Store) -> None:
        """Read the `header` and `records` of a journal, with the arrays in `store`. Users call `load`."""

        def latest(kind: str, key: Sequence[str]) -> list[Record]:
            of_kind = (record for record in records if record["record"] == kind)
            return list({tuple(record[name] for name in key): record for record in of_kind}.values())

        self.records = [header, *records]
        self.seed: int = header["seed"]
        self.store, self.folder = store, store.path and store.path.parent
        self.subjects = {record["name"]: record for record in latest("dataset", ["name"])}
        self.calls = [record for record in records if record["record"] == "call"]
        stated = next((call["stability"] for call in self.calls if "stability" in call), None)
        self.stability = Conditions(**stated) if stated else None
        self.fixed = latest("reference", ["dataset", "reference"])
        self._orders = {tuple(r["key"]): r["frames"] for r in records if r["record"] == "order"}
        # Fits are listed in the order that the user named them, not the one that they happened to end in.
        named = [name for call in self.calls for name in (*call["datasets"], *call["labels"])]
        rank = {name: place for place, name in enumerate(dict.fromkeys(named))}
        self.fits = sorted(
            latest("fit", KEY),
            key=lambda r: (rank[r["dataset"]], rank[r["method"]], *(r[k] for k in KEY[2:])),
        )

    def order(self, dataset: str, sampling: str, repeat: int) -> np.ndarray:
        """The order in which frames join the training set of one repeat.

        Args:
            dataset: The data set's name.
            sampling: "random", "farthest" or "balanced".
            repeat: The repeat, from 0.

        Returns:
            Indices into the data set. The training set of size n is the first n.
        """
        place = self._orders.get((dataset, sampling, repeat))
        return self.store.get(place) if place else np.empty(0, int)

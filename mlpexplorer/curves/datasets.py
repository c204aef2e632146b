"""The data sets of a study: naming them, splitting each once, and telling them from others."""

import hashlib
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from mlpexplorer.curves.scores import baseline
from mlpexplorer.curves.splits import Split, check_size, split
from mlpexplorer.curves.store import Store, StoredStudy, arrays_of
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.gathering.names import as_words, data_name
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Record

Data = Dataset | str | os.PathLike[str] | list[str] | list[Path]
_INDICES, _COUNTS = ("test", "pool", "isolated"), ("duplicates", "gap", "memory", "given_gap")


@dataclass(frozen=True, eq=False)
class SplitDataset:
    """A data set of a study, with its name and its split."""

    name: str
    data: Dataset
    split: Split

    def record(self, store: Store) -> Record:
        """Store the test frames, or all frames if no file holds exactly these, and return the record."""
        data, periodic = self.data, self.data.pbc[self.split.test].any(1)
        origin = _lasting_origin(data)
        return {
            "record": "dataset",
            "name": self.name,
            "fingerprint": fingerprint(data),
            "origin": origin,
            "frames": store.put_frames(data[self.split.test] if origin else data),
            "baseline": baseline(data[self.split.test]),
            "whole": "cell" if periodic.all() else "frame" if periodic.any() else "molecule",
            "counts": {name: len(getattr(self.split, name)) for name in _INDICES},
            **{name: store.put(getattr(self.split, name).astype(np.int32)) for name in _INDICES},
            **{name: getattr(self.split, name) for name in _COUNTS},
        }


def _lasting_origin(data: Dataset) -> Record | None:
    """The origin of frames from one named file. What a folder or a pattern holds changes as more jobs end."""
    path = data.origin and data.origin["path"]
    if not isinstance(path, str) or data.files is None:
        return None
    one_file = {Path(name).name for name in set(data.files)} == {Path(path).name}
    return data.origin if one_file and not Path(path).is_dir() else None


def fingerprint(data: Dataset) -> str:
    """A checksum of a data set's structures and labels, by which a study recognises it.

    Args:
        data: The frames. Their order counts, and differences below about 1e-7 eV or Å do not.

    Returns:
        Sixteen hexadecimal digits.
    """
    digest = hashlib.sha256()
    for array in arrays_of(data).values():
        # Rounded, so that the last bit of a unit conversion does not count, and without -0.0.
        digest.update(np.nan_to_num(np.round(array.astype(float), 7) + 0.0).tobytes())
    return digest.hexdigest()[:16]


def named_datasets(data: Data | Sequence[Data] | Mapping[str, Data]) -> dict[str, Dataset]:
    """Read and check the data sets. Unless a dict names them, they take their file's name or formula."""
    if isinstance(data, Mapping):
        named = {str(name): _read(each) for name, each in data.items()}
    else:
        named = {}
        for each in map(_read, data if isinstance(data, list | tuple) else [data]):
            name = data_name(each.origin["path"]) if each.origin else each[0].get_chemical_formula()
            if each.origin and name in named:
                name = f"{Path(as_words(each.origin['path'])[0]).parent.name}/{name}"
            if name in named:
                raise InputError(f"Two data sets would both be called {name}. Name them in a dict.")
            named[name] = each
    if not named:
        raise InputError("There is no data set.")
    for name, each in named.items():
        if each.energies is None:
            raise InputError(f"{name} has no energies to train on.")
    return named


def _read(data: object) -> Dataset:
    if isinstance(data, str | os.PathLike | list | tuple):
        return read_dataset(data)
    if not isinstance(data, Dataset):
        raise InputError(f"A study takes a Dataset, as read_dataset gives, not a {type(data).__name__}.")
    if not len(data):
        raise InputError("A data set has no frames.")
    return numbered(data)


def numbered(data: Dataset) -> Dataset:
    """Number frames that came from no file, so that a message about a subset names the right one."""
    return data if data.steps is not None else replace(data, steps=np.arange(len(data)))


def stored_names(datasets: dict[str, Dataset], stored: dict[str, Record], named: bool) -> dict[str, Dataset]:
    """The data sets under the names that the folder knows them by. Other data is refused."""
    known = {record["fingerprint"]: name for name, record in stored.items()}
    found = {}
    for name, data in datasets.items():
        mark = fingerprint(data)
        if name not in stored or stored[name]["fingerprint"] != mark:
            name = name if named else known.get(mark, name)
            if name in stored and stored[name]["fingerprint"] != mark:
                raise InputError(f"The study has other frames or labels under the name {name}.")
        found[name] = data
    if stored and not named and not found.keys() & stored.keys():
        raise InputError(
            f"The study is of other data ({', '.join(stored)}). To add to it, give the old data too."
        )
    return found


def split_dataset(
    study: StoredStudy, name: str, data: Dataset, largest: int, test_size: int | None, gap: int | None
) -> SplitDataset:
    """Split the data, or take the study's stored split, so that old and new rows share their test frames."""
    try:
        if (record := study.subjects.get(name)) is None:
            return SplitDataset(name, data, split(data, largest, study.seed, test_size, gap))
        indices: Record = {key: study.store.get(record[key]) for key in _INDICES}
        stored = Split(**indices, **{key: record[key] for key in _COUNTS})
        if test_size not in (None, len(stored.test)) or gap not in (None, stored.gap):
            raise InputError(
                f"The study tests on {len(stored.test)} frames with a gap of {stored.gap}; both are fixed."
            )
        check_size(stored, largest)
        return SplitDataset(name, data, stored)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error

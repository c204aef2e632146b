"""Reading a data set for a page."""

import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from mlpexplorer.curves.datasets import numbered
from mlpexplorer.curves.export import AS_EXPORTED
from mlpexplorer.curves.splits import HoldOut, hold_out
from mlpexplorer.data.catalogue import BUNDLED
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.gathering.archives import is_archive
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.data.summary import summarise
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Report
from mlpexplorer.jobs.snippets import call
from mlpexplorer.jobs.uploads import check_format, is_plain_name

_MOST_NAMED = 12  # files in a script
_NUMBERED_COPY = re.compile(r" \(\d+\)")  # as `distinct_names` writes it


@dataclass(frozen=True)
class DataRequest:
    """A bundled set, or else uploaded files, with the options of `read_dataset`."""

    bundled: str = ""
    files: tuple[Path, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.bundled or (self.files[0].name if len(self.files) == 1 else f"{len(self.files)} files")

    def read(self) -> Dataset:
        if self.bundled:
            # Its name would mean a file of that name, if there were one.
            return read_dataset(BUNDLED[self.bundled] if Path(self.bundled).exists() else self.bundled)
        for name in ("energy_key", "forces_key"):  # for MLatom, a key is a file beside the geometries
            if name in self.options and not is_plain_name(self.options[name]):
                raise InputError(f"{self.options[name]!r} is not the name of a key.")
        if len(self.files) == 1 and not is_archive(self.files[0]):  # of several, only safe formats are chosen
            check_format(self.files[0])
        # Suspects are set aside and shown, until the user says what becomes of them.
        options: dict[str, Any] = {"skip_suspect": True} | self.options
        return _without_folder(read_dataset(self._paths(), **options), self.files[0].parent)

    def python(self, read: Iterable[str] = (), undecided: bool = False) -> str:
        """The Python that reads the same data. `read` names the files of an upload that gave frames."""
        if self.bundled:
            return call("data = mx.read_dataset", self.bundled)
        options = self.options | ({"skip_suspect": True} if undecided else {})
        uploaded = [file.name for file in self.files]
        names = uploaded if len(uploaded) == 1 else list(dict.fromkeys(Path(name).parts[0] for name in read))
        as_chosen = set(names) <= set(uploaded) and not any(map(_NUMBERED_COPY.search, uploaded))
        if len(uploaded) == 1 or (as_chosen and 1 < len(names) <= _MOST_NAMED):
            remark, source = "Run this in the folder that has your data.", names
        else:  # a browser does not tell in which folders it has found files of the same name
            remark, source = (
                "These are the lab's copies of the files that you chose.",
                [*map(str, self._paths())],
            )
        return f"# {remark}\n" + call(
            "data = mx.read_dataset", source if source[1:] else source[0], **options
        )

    def _paths(self) -> list[Path]:
        return (
            [*self.files] if len(self.files) == 1 else [*filter(is_archive, self.files), self.files[0].parent]
        )


def reading_python(data: Dataset, new_folder: Callable[[], Path]) -> str:
    """The Python that reads this data. If no file holds just these frames, they are written to one."""
    if origin := dict(data.origin or {}):
        return call("data = mx.read_dataset", origin.pop("path"), **origin)
    write_dataset(data, file := new_folder() / "data.xyz")
    remark = "# This is the lab's copy of the data that you gave it."
    return f"{remark}\n" + call("data = mx.read_dataset", str(file), **AS_EXPORTED)


def _without_folder(data: Dataset, folder: Path) -> Dataset:
    """Name the files as their owner does, who knows nothing of the server's folders."""

    @cache
    def plain(text: str) -> str:
        return text.replace(f"{folder}{os.sep}", "").replace(str(folder), "the upload")

    assert data.source and data.files is not None
    suspects = tuple(replace(each, place=plain(each.place)) for each in data.source.suspects)
    source = replace(data.source, warnings=tuple(map(plain, data.source.warnings)), suspects=suspects)
    named = replace(data, source=source, files=np.array(list(map(plain, data.files)), object))
    object.__setattr__(named, "origin", data.origin)
    return named


class Loaded(NamedTuple):
    """A data set with all that the trainer shows of it."""

    data: Dataset
    summary: dict[str, Any]
    split: HoldOut | str  # or why it cannot be trained on
    undecided: bool = False  # whether it has suspects, and the user has not said what becomes of them


def load_data(report: Report, request: DataRequest) -> Loaded:
    data = request.read()
    if not (data.source and data.source.suspects) or "skip_suspect" in request.options:
        return loaded(data)
    count = len(data.source.suspects)
    question = (
        f"The labels of {count:,} of the {len(data) + count:,} frames do not fit the others. "
        "Leave them out or keep them, to go on."
    )
    return Loaded(data, summarise(data), question, undecided=True)


def loaded(data: Dataset) -> Loaded:
    data = numbered(data)
    try:
        return Loaded(data, summarise(data), hold_out(data))
    except InputError as error:
        return Loaded(data, summarise(data), str(error))

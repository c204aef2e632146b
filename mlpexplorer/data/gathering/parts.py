"""Reading each of a data set's files, with the place of every frame."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from mlpexplorer.data import limits
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.files import parsing
from mlpexplorer.data.formats.readers import read_contents
from mlpexplorer.data.gathering.run_folders import RUN, read_run
from mlpexplorer.data.gathering.walking import Entry
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.data.parsing.packed import CUT_SHORT, unpacked
from mlpexplorer.errors import InputError


class Part(NamedTuple):
    """What one file holds."""

    entry: Entry
    contents: Contents
    size: int  # bytes, unpacked


def read_part(entry: Entry, options: ReadOptions) -> Part:
    # An xyz file may have its labels in files beside it, which the reader looks for only if it detects it.
    if entry.format not in ("", "xyz") and not options.format:
        options = replace(options, format=entry.format)
    with parsing(), unpacked(entry.path) as (plain, whole):
        size = plain.stat().st_size
        if entry.format == RUN:
            contents = read_run(plain, options)
        else:
            contents = read_contents(plain, entry.path.parent, options)
    contents.cut_short = contents.cut_short or ("" if whole else CUT_SHORT)
    if entry.published.energy:
        contents.convention = entry.published.otherwise(contents.convention)
    frames = contents.geometry
    steps = np.arange(len(frames)) if frames.steps is None else frames.steps
    contents.geometry = with_file(frames, entry.name, steps=steps)
    return Part(entry, contents, size)


def with_file(frames: Dataset, name: str, **changes: Any) -> Dataset:
    """All frames share one string, where an array of text would hold a copy for each."""
    return replace(frames, files=np.array([name], object).repeat(len(frames)), **changes)


def read_parts(entries: list[Entry], options: ReadOptions) -> tuple[list[Part], dict[Entry, str]]:
    """Return what the files hold, and why the others cannot be read."""
    parts, faults, atoms, unpacked_bytes = [], {}, 0, 0
    for entry in entries:
        try:
            part = read_part(entry, options)
        except InputError as error:
            faults[entry] = str(error)
            continue
        parts.append(part)
        limits.check_atoms(atoms := atoms + len(part.contents.geometry.numbers))
        limits.check_bytes(unpacked_bytes := unpacked_bytes + part.size * entry.in_archive)
    return parts, faults

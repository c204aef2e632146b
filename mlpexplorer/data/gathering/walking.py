"""Listing the files that paths, patterns, folders and archives stand for, each once and in order."""

import glob
import os
from collections.abc import Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory

from mlpexplorer.data import limits
from mlpexplorer.data.catalogue import locate
from mlpexplorer.data.files import about, parsing
from mlpexplorer.data.gathering.archives import is_archive, unpack
from mlpexplorer.data.gathering.names import is_pattern, natural_key
from mlpexplorer.data.gathering.run_folders import LEARNT, RUN, kind_of
from mlpexplorer.data.parsing.journal_lines import LEARNING, SEARCHES
from mlpexplorer.data.parsing.journal_lines import NAME as JOURNAL
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

_FOLDER_FORMATS = ("deepmd", "mlatom", "bundletrajectory")
# How the names of the formats end in which a DFT program reports a job, in units of its own.
_OUTPUTS = ("-out", "-output", "-xml", "-engrad", "-md", "-ml-ab", "-castep", RUN)
_HIDDEN = (".", "__MACOSX", "__pycache__")
# These mark pw.x's folder of wave functions, whose HDF5 files would pass for data sets.
_PW_SAVE = {"data-file-schema.xml", "charge-density.hdf5"}


@dataclass(frozen=True)
class Entry:
    """A file, or a folder that is read as a whole."""

    path: Path
    name: str  # as the user would find it
    format: str = ""  # if it is known to hold labelled frames
    named: bool = False  # by the user, and not merely found
    in_archive: bool = False
    published: Units = field(default_factory=Units)

    @property
    def folder(self) -> str:
        return str(self.path).rpartition(os.sep)[0] or os.sep  # far quicker than `path.parent`

    @property
    def is_output(self) -> bool:
        return self.format.endswith(_OUTPUTS)

    def inside(self, name: str) -> "Entry":
        shown = name if self.name == os.curdir else os.path.join(self.name, name)  # noqa: PTH118
        return Entry(self.path / name, shown, in_archive=self.in_archive)


class Walker:
    """Turns the user's words into entries. Archives are unpacked for as long as `cleanup` is open."""

    def __init__(self, format: str, cleanup: ExitStack) -> None:
        self._format, self._cleanup = format, cleanup
        self._seen: set[tuple[int, int] | Path] = set()

    def entries(self, words: list[str]) -> list[Entry]:
        given = [
            entry for word in words for entry in (_matches(word) if is_pattern(word) else [_named(word)])
        ]
        # Archives first, so that a folder that holds one does not take it for just another file.
        archives = {each.path for each in given if is_archive(each.path) and self._is_new(each.path)}
        found: list[Entry] = []
        for entry in given:
            with about(entry.name), parsing("It cannot be read"):
                if entry.path in archives:
                    archives.remove(entry.path)
                    found += self._unpacked(entry)
                else:
                    found += self._below(entry)
        return found

    def _unpacked(self, archive: Entry) -> Iterator[Entry]:
        folder = Path(self._cleanup.enter_context(TemporaryDirectory()), "unpacked")
        folder.mkdir()
        unpack(archive.path, folder)
        return self._below(Entry(folder, archive.name, in_archive=True))

    def _below(self, top: Entry) -> Iterator[Entry]:
        if top.path.name == JOURNAL:
            top = replace(top, path=top.path.parent, name=str(Path(top.name).parent))
        waiting = [(top, top.path.is_dir())]
        while waiting:
            entry, is_folder = waiting.pop()
            if not self._is_new(entry.path):
                continue
            if not is_folder:
                yield entry
                continue
            with os.scandir(entry.path) as listing:
                inside = {each.name: each for each in listing if not each.name.startswith(_HIDDEN)}
            if _PW_SAVE.intersection(inside):
                continue
            if format := self._format_of(entry, set(inside)):
                if format == RUN and LEARNT in inside and kind_of(entry.path) == LEARNING:
                    waiting.append((entry.inside(LEARNT), False))
                # A study holds no frames of its own, and is worth a word only if it was named.
                elif format != RUN or entry.named or kind_of(entry.path) in SEARCHES:
                    yield replace(entry, format=format)
                continue
            for name in sorted(inside, key=natural_key, reverse=True):
                child, link = entry.inside(name), inside[name].is_symlink()
                # A link that leads up would bring in all the neighbours of the tree.
                if not link or not top.path.resolve().is_relative_to(child.path.resolve()):
                    waiting.append((child, child.path.is_dir() if link else inside[name].is_dir()))

    def _format_of(self, folder: Entry, names: set[str]) -> str:
        """Return the format of a folder that is read as a whole, or else ""."""
        if folder.named and self._format in _FOLDER_FORMATS:
            return self._format
        if folder.named and {"metadata.json", "frames"} <= names:
            return "bundletrajectory"
        return RUN if JOURNAL in names else "deepmd" if "type.raw" in names else ""

    def _is_new(self, path: Path) -> bool:
        """Return whether this is the first name of the file. Links give it others, and may form a loop."""
        try:
            status = path.stat()
        except OSError:  # a broken link
            status = path.lstat()
        key = (
            (status.st_dev, status.st_ino) if status.st_ino else path.resolve()
        )  # some drives have no inodes
        count = len(self._seen)
        self._seen.add(key)
        limits.check_files(len(self._seen))
        return len(self._seen) > count


def _named(word: str) -> Entry:
    path, published = locate(word)
    return Entry(path, word, named=True, published=published)


def _matches(pattern: str) -> list[Entry]:
    """Match as a shell does: `**` follows no link, and a wildcard finds no hidden file."""
    wanted = Path(os.path.expanduser(pattern))  # noqa: PTH111, as Path.expanduser raises on an unknown user
    with about(pattern), parsing("It is no valid pattern"):
        paths = Path(wanted.anchor).glob(str(wanted.relative_to(wanted.anchor)))
        spelled = {part for part in wanted.parts if not glob.has_magic(part)}
        names = [
            str(path)
            for path in paths
            if not any(part.startswith(_HIDDEN) and part not in spelled for part in path.parts)
        ]
    if not names:
        raise InputError(f"{pattern}: no such file or folder, and none matches it as a pattern.")
    return [Entry(Path(name).absolute(), name) for name in sorted(names, key=natural_key)]

"""What users call their files: lists and patterns, their order, and short names for messages."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

from mlpexplorer.errors import InputError

Paths = str | os.PathLike[str] | Iterable[str | os.PathLike[str]]

_LISTED = 12  # names in one message


def as_words(paths: Paths) -> list[str]:
    """Return one path or several as a list, without repeats."""
    several = list(paths) if isinstance(paths, Iterable) and not isinstance(paths, str | bytes) else [paths]
    for each in several:
        if not isinstance(each, str | os.PathLike):
            raise InputError(f"Data is read from a path or a list of paths, not a {type(each).__name__}.")
    if not several:
        raise InputError("The list of files is empty.")
    return list(dict.fromkeys(map(os.fspath, several)))  # type: ignore[arg-type]


def is_pattern(word: str) -> bool:
    """Return whether it has wildcards. A file that is really called `a[1].xyz` is no pattern."""
    return bool(set(word) & set("*?[")) and not os.path.lexists(os.path.expanduser(word))  # noqa: PTH111


def natural_key(path: str) -> list[tuple[list[str | int], str]]:
    """Sort as people count, with job2 before job10, and a.xyz before a (2).xyz."""
    return [
        ([int(piece) if at % 2 else piece for at, piece in enumerate(re.split(r"(\d+)", part))], part)
        for part in path.replace(".", "\0").split(os.sep)  # noqa: PTH206
    ]


def distinct_names(paths: Iterable[str]) -> list[str]:
    """Number the files whose name is taken, as in `train (2).xyz`. On some drives, case does not count."""
    copies, taken = Counter[str](), dict[str, str]()
    for path in paths:
        folder, slash, name = path.rpartition("/")
        stem, dot, suffixes = name.partition(".")
        free = path
        while free.casefold() in taken:
            copies[path.casefold()] += 1
            free = f"{folder}{slash}{stem} ({copies[path.casefold()] + 1}){dot}{suffixes}"
        taken[free.casefold()] = free
    return list(taken.values())


def listed(names: Sequence[str]) -> str:
    """Join the first dozen, and count the rest."""
    return ", ".join(names[:_LISTED]) + f" and {len(names) - _LISTED:,} more" * (len(names) > _LISTED)


def describe(paths: Paths) -> str:
    """Name the data in a message, as in "a/OUTCAR and 9 more"."""
    first, *rest = as_words(paths)
    return " and ".join([first, *(rest if len(rest) < 2 else [f"{len(rest):,} more"])])


def data_name(paths: Paths) -> str:
    """Name a model or a study after its data: after the file, or the folder that holds all the files."""
    words = as_words(paths)
    if len(words) == 1 and not is_pattern(words[0]):
        return Path(words[0]).absolute().stem.removesuffix(".tar") or "data"
    shared = Path(os.path.commonpath([Path(word).absolute() for word in words]))
    return [*takewhile(lambda part: not set(part) & set("*?["), ("data", *shared.parts[1:]))][-1]

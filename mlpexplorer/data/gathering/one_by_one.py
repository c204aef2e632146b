"""Checking files on their own, after they have passed together.

The checks on a whole data set go by its majority, which may hide a file of other atoms in another unit.
"""

import re
from dataclasses import replace

from mlpexplorer.data.gathering.parts import Part
from mlpexplorer.data.interpreting import interpret
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

_FEWEST_FRAMES = 5  # for a file to give evidence of its own
_MOST_FILES = 30  # the largest; each takes as long to check as a small data set
_REMEDY = (
    "An option holds for all files that do not state their units. Convert those that need one first, with "
    "`mlpexplorer inspect FILE OPTIONS --out NEW.xyz`."
)


def check_one_by_one(files: list[tuple[Part, ReadOptions]]) -> None:
    """Refuse a file that is refused alone, or that contradicts an option which others need."""
    options_of = {part.entry.name: options for part, options in files}
    parts = _largest([part for part, _ in files])
    misfits = []
    for part in parts:
        options = options_of[part.entry.name]
        if isinstance(found := _warnings(part.contents, options), InputError):
            raise InputError(f"{part.entry.name}: {found} {_REMEDY}")
        plain = replace(options, given=Units(), gradients=None)
        if found and plain != options and isinstance(without := _warnings(part.contents, plain), set):
            misfits += [part.entry.name] * bool(found - without)
    if 0 < len(misfits) < len(parts):
        raise InputError(f"{misfits[0]}: It is right as it stands, and wrong with the options. {_REMEDY}")


def refuse_if_unlike(joined: Contents, parts: list[Part], options: ReadOptions) -> None:
    """Refuse files that fail together, and that need different options. One remedy for all would mislead."""
    if len(parts := _largest(parts, fewest=2)) < 2 or isinstance(_warnings(joined, options), set):
        return
    outcomes = {part.entry.name: _warnings(part.contents, options) for part in parts}
    errors = {name: str(error) for name, error in outcomes.items() if isinstance(error, InputError)}
    offers = (errors.get(name, "").partition("right as it stands")[0] for name in outcomes)
    if not set.intersection(*({*re.findall(r"\(--.*?\)", offer)} or {""} for offer in offers)):
        name, error = next(iter(errors.items()))
        raise InputError(f"{name}: {error} Not all of the other files need the same. {_REMEDY}") from None


def _largest(parts: list[Part], fewest: int = _FEWEST_FRAMES) -> list[Part]:
    large = [part for part in parts if len(part.contents.geometry) >= fewest]
    return sorted(large, key=lambda part: -len(part.contents.geometry))[:_MOST_FILES]


def _warnings(contents: Contents, options: ReadOptions) -> set[str] | InputError:
    try:
        # Single frames have been judged among all the others.
        source = interpret(replace(contents, warnings=[]), replace(options, skip_suspect=False)).source
    except InputError as error:
        return error
    assert source
    return set(source.warnings)

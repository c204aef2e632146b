"""Checking files on their own, after they have passed together.

The checks on a whole data set go by its majority, which may hide a file of other atoms in another unit.
"""

from dataclasses import replace

from mlpexplorer.data.gathering.parts import Part
from mlpexplorer.data.interpreting import interpret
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
    files = [each for each in files if len(each[0].contents.geometry) >= _FEWEST_FRAMES]
    files = sorted(files, key=lambda each: -len(each[0].contents.geometry))[:_MOST_FILES]
    misfits = []
    for part, options in files:
        if isinstance(found := _warnings(part, options), InputError):
            raise InputError(f"{part.entry.name}: {found} {_REMEDY}")
        plain = replace(options, given=Units(), gradients=None)
        if found and plain != options and isinstance(without := _warnings(part, plain), set):
            misfits += [part.entry.name] * bool(found - without)
    if 0 < len(misfits) < len(files):
        raise InputError(f"{misfits[0]}: It is right as it stands, and wrong with the options. {_REMEDY}")


def _warnings(part: Part, options: ReadOptions) -> set[str] | InputError:
    try:
        # Single frames have been judged among all the others.
        source = interpret(replace(part.contents, warnings=[]), replace(options, skip_suspect=False)).source
    except InputError as error:
        return error
    assert source
    return set(source.warnings)

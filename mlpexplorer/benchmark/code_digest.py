"""A digest of a user's class, so that a study does not pass off rows of its old code as the new one's."""

import hashlib
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType


def code_digest(kind: type) -> str:
    """Of the class and all that it uses from its own module. Bytecode, because a notebook has no source."""
    home = kind.__module__
    seen: set[int] = set()

    def walk(thing: object) -> Iterator[object]:
        if isinstance(thing, bool | int | float | str | bytes | None):
            yield thing
        elif isinstance(thing, tuple | frozenset):
            for item in thing if isinstance(thing, tuple) else sorted(thing, key=repr):
                yield from walk(item)
        elif isinstance(thing, CodeType):
            yield thing.co_code, thing.co_names
            yield from walk(thing.co_consts)
        elif isinstance(thing, staticmethod | classmethod | property):
            yield from walk(thing.fget if isinstance(thing, property) else thing.__func__)
        elif isinstance(thing, type | FunctionType) and thing.__module__ == home and id(thing) not in seen:
            seen.add(id(thing))
            yield from walk(_parts(thing))

    return hashlib.sha256(repr(list(walk(kind))).encode()).hexdigest()[:16]


def _parts(thing: type | FunctionType) -> tuple[object, ...]:
    if isinstance(thing, type):
        own = vars(thing).items()
        return *thing.__bases__, *(value for name, value in own if callable(value) or name[:2] != "__")
    parts = [thing.__code__, thing.__defaults__, *map(thing.__globals__.get, _names(thing.__code__))]
    for cell in thing.__closure__ or ():
        with suppress(ValueError):  # the variable is not set yet
            parts.append(cell.cell_contents)
    return tuple(parts)


def _names(code: CodeType) -> Iterator[str]:
    yield from (name for name in code.co_names if name[:2] != "__")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)

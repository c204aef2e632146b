"""The methods of a study, from names, text such as "sgdml:sigma=20", or a user's own Method."""

import hashlib
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from types import CodeType, FunctionType

from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method
from mlpexplorer.potentials.registry import (
    METHODS,
    check_declaration,
    is_built_in,
    make_method,
    method_class,
    register,
)
from mlpexplorer.settings import changed_settings
from mlpexplorer.user_code import load_from_file, parse_keywords

MethodSpec = str | Method | type[Method]

# A notebook's class reaches another process as a copy with its members reordered. The copy keeps the digest
# of the original, so that a study does not take it for an edit.
_digests_of_copies: dict[type, str] = {}


def resolve_methods(methods: MethodSpec | Iterable[MethodSpec]) -> dict[str, Method]:
    """The methods by their labels. A label is the name, and any settings that are not the default."""
    found: dict[str, Method] = {}
    for each in methods if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]:
        method = _resolve(each)
        if found.setdefault(label_of(method), method) != method:
            raise InputError(f"Two methods are both called {label_of(method)}. Give each its own name.")
    if not found:
        raise InputError(f"Name at least one method: {', '.join(METHODS)}.")
    return found


def label_of(method: Method) -> str:
    settings = ",".join(
        f"{name}={value}".replace(" ", "") for name, value in changed_settings(method).items()
    )
    return f"{method.name}:{settings}" if settings else method.name


def is_ours(method: Method) -> bool:
    """Whether it is a built-in method. A plug-in is not: its code may change, and a script must import it."""
    return is_built_in(method.name) and type(method) is method_class(method.name)


def plug_ins_among(names: Iterable[str]) -> dict[type[Method], str]:
    """The class and the code digest of each plug-in with one of these names, to send to another process."""
    kinds = [method_class(name) for name in names if name in METHODS and not is_built_in(name)]
    return {kind: code_digest(kind) for kind in kinds}


def adopt_plug_ins(plug_ins: dict[type[Method], str]) -> None:
    """Register what `plug_ins_among` gave in another process."""
    for kind, digest in plug_ins.items():
        register(kind)
        if getattr(sys.modules.get(kind.__module__), kind.__name__, None) is not kind:
            _digests_of_copies[kind] = digest


def _resolve(spec: object) -> Method:
    if isinstance(spec, str):
        in_file = re.fullmatch(r"(.+\.py):(\w+)(?::(.*))?", spec)
        name, _, settings = spec.partition(":")
        base = _resolve(load_from_file(in_file[1], in_file[2])) if in_file else name
        words = re.split(r",\s*(?=\w+=)", (in_file[3] or "") if in_file else settings)
        return make_method(base, **parse_keywords(filter(None, words)))
    if isinstance(spec, type) and issubclass(spec, Method):
        spec = make_method(spec)
    if not isinstance(spec, Method):
        raise InputError(
            f"A method is a name or a Method, not a {type(spec).__name__}. "
            "A trained model or a calculator goes in references."
        )
    check_declaration(type(spec))
    return spec


def code_digest(kind: type) -> str:
    """A checksum of a class and of all that it uses from its own module, by which a study notices an edit.

    It reads the bytecode, because a class from a notebook has no source file.
    """
    if kind in _digests_of_copies:
        return _digests_of_copies[kind]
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
    """The bases and members of a class, or the code of a function and the variables that it reads."""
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

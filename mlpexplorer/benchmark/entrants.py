"""The methods of a study, from names, text such as "sgdml:sigma=20", or a user's own Method."""

import ast
import re
import runpy
import sys
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path
from typing import Any

from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method
from mlpexplorer.potentials.registry import METHODS, make_method, method_class
from mlpexplorer.potentials.settings import settings_of

Entrant = str | Method | type[Method]


def resolve_methods(methods: Entrant | Iterable[Entrant]) -> dict[str, Method]:
    """By label: the name, followed by any settings that are not the default."""
    found: dict[str, Method] = {}
    for each in methods if isinstance(methods, Iterable) and not isinstance(methods, str) else [methods]:
        method = _resolve(each)
        if found.setdefault(label_of(method), method) != method:
            raise InputError(f"Two methods are both called {label_of(method)}. Give each its own name.")
    if not found:
        raise InputError(f"Name at least one method: {', '.join(METHODS)}.")
    return found


def changed_settings(method: Method) -> dict[str, Any]:
    declared = settings_of(type(method))
    return {name: value for name, value in asdict(method).items() if value != declared[name].default}


def label_of(method: Method) -> str:
    settings = ",".join(
        f"{name}={value}".replace(" ", "") for name, value in changed_settings(method).items()
    )
    return f"{method.name}:{settings}" if settings else method.name


def is_registered(method: Method) -> bool:
    return method.name in METHODS and type(method) is method_class(method.name)


def _resolve(entrant: object) -> Method:
    if isinstance(entrant, str):
        own = re.fullmatch(r"(.+\.py):(\w+)(?::(.*))?", entrant)
        name, _, settings = entrant.partition(":")
        base = _resolve(_own_class(own[1], own[2])) if own else name
        return make_method(base, **_settings((own[3] or "") if own else settings))
    if isinstance(entrant, type) and issubclass(entrant, Method):
        try:
            made = entrant()
        except TypeError as error:
            raise InputError(f"Cannot make a {entrant.__name__}: {error}.") from error
        entrant = made
    if not isinstance(entrant, Method):
        raise InputError(
            f"A method is a name or a Method, not a {type(entrant).__name__}. "
            "A trained model or a calculator goes in references."
        )
    if missing := [name for name in ("name", "family", "local") if not hasattr(entrant, name)]:
        raise InputError(f"The class {type(entrant).__name__} must set {' and '.join(missing)}.")
    if entrant.name in METHODS and not is_registered(entrant):
        raise InputError(f"The name {entrant.name} is taken. Give {type(entrant).__name__} another.")
    return entrant


def _settings(text: str) -> dict[str, Any]:
    settings = {}
    for pair in filter(None, re.split(r",\s*(?=\w+=)", text)):
        name, equals, value = pair.partition("=")
        if not equals:
            raise InputError(f"Settings follow a method's name as in ani:epochs=50,seed=1, not as {text!r}.")
        try:
            settings[name] = ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
        except (ValueError, SyntaxError):
            settings[name] = value
    return settings


def _own_class(file: str, name: str) -> Any:
    if not Path(file).is_file():
        raise InputError(f"There is no file {file}.")
    sys.path.append(str(Path(file).resolve().parent))  # as for a script, its neighbours can be imported
    try:
        names = runpy.run_path(file, run_name=Path(file).stem)
    except Exception as error:
        raise InputError(f"Running {file} failed: {type(error).__name__}: {error}") from error
    if not isinstance(names.get(name), type):
        raise InputError(f"{file} has no class {name!r}.")
    return names[name]

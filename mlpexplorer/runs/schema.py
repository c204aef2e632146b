"""Checks a record against a template of its fields. Further fields are allowed."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from mlpexplorer.data.limits import LARGEST


class Optional(NamedTuple):
    """A field that may be absent."""

    template: Any


class Nullable(NamedTuple):
    """A value that may be None."""

    template: Any


def check(value: Any, template: Any, name: str) -> None:
    """Raises a ValueError that names the first misfit. `int` stands for a count, and `float` is finite.

    A template is a type, a test, a range or set of values, a dict of fields, or a list of one for all items.
    """
    if isinstance(template, dict):
        check(value, dict, name)
        for key, inner in template.items():
            if key in value:
                check(value[key], inner.template if isinstance(inner, Optional) else inner, key)
            elif not isinstance(inner, Optional):
                raise ValueError(f"it has no {key}")
    elif isinstance(template, list):
        check(value, list, name)
        for item in value:
            check(item, template[0], name)
    elif isinstance(template, Nullable):
        if value is not None:
            check(value, template.template, name)
    elif not _fits(value, template):
        raise ValueError(f"{name} cannot be {' '.join(repr(value).split())[:60]}")


def _fits(value: Any, template: Any) -> bool:
    if template is float:
        return type(value) in (int, float) and abs(value) < LARGEST
    if template is int:
        return type(value) is int and 0 <= value < 2**63
    if isinstance(template, range):
        return type(value) is int and value in template
    if isinstance(template, set):
        return isinstance(value, str) and value in template
    return isinstance(value, template) if isinstance(template, type) else bool(template(value))


def array(*shape: int | None, kinds: str = "f") -> Callable[[Any], bool]:
    """Of finite numbers. None stands for any length but zero."""

    def fits(value: Any) -> bool:
        return (
            isinstance(value, np.ndarray)
            and value.dtype.kind in kinds
            and value.ndim == len(shape)
            and all(found == (wanted or found or 1) for found, wanted in zip(value.shape, shape, strict=True))
            and float(np.abs(value).max()) < LARGEST
        )

    return fits

"""The settings of a method: declared once, then checked and turned into options and forms."""

import math
import numbers
from dataclasses import dataclass, field, fields
from functools import cache
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from mlpexplorer.errors import InputError


def setting(
    default: Any, help: str, *, allow_zero: bool = False, within: tuple[float, float] | None = None
) -> Any:
    """A field of a Method. Numbers must be positive, unless zero is allowed or is the default."""
    allow_zero = allow_zero or default == 0 or (within is not None and within[0] == 0)
    return field(default=default, metadata={"help": help, "allow_zero": allow_zero, "within": within})


@dataclass(frozen=True)
class Setting:
    name: str
    default: Any
    help: str
    kind: type  # bool, int, float or str; of each item where `many`
    choices: tuple[Any, ...]
    many: bool  # a tuple of values
    optional: bool  # None leaves the choice to the method
    allow_zero: bool
    within: tuple[float, float] | None  # the least and the greatest value

    def check(self, value: Any) -> Any:
        """The value as plain Python, which JSON keeps exactly."""
        if value is None and self.optional:
            return None
        if not self.many:
            return self._check_item(value)
        if not isinstance(value, tuple | list | np.ndarray) or len(value) == 0:
            raise InputError(f"The setting {self.name} takes one or more values in a list, not {value!r}.")
        return tuple(map(self._check_item, value))

    def _check_item(self, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if self.choices:
            wanted, good = "one of " + ", ".join(map(str, self.choices)), value in self.choices
        elif self.kind in (int, float):
            wanted = "a whole number" if self.kind is int else "a number"
            wanted += ", zero or more" if self.allow_zero else " above zero"
            good = (
                isinstance(value, numbers.Integral if self.kind is int else numbers.Real)
                and not isinstance(value, bool)
                and (0 < float(value) < math.inf or (self.allow_zero and value == 0))
            )
        else:
            wanted, good = "True or False" if self.kind is bool else "text", isinstance(value, self.kind)
        if not good:
            raise InputError(f"The setting {self.name} must be {wanted}, not {value!r}.")
        if self.within and not self.within[0] <= value <= self.within[1]:
            raise InputError(
                f"The setting {self.name} must be from {self.within[0]} to {self.within[1]}, not {value}."
            )
        return self.kind(value)


@cache
def settings_of(method: type) -> dict[str, Setting]:
    """The settings of a Method class, read from its fields and their annotations."""
    hints = get_type_hints(method)
    found = {}
    for item in fields(method):
        hint = hints[item.name]
        options = get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)
        kind = next(option for option in options if option is not NoneType)
        many = get_origin(kind) is tuple
        kind = get_args(kind)[0] if many else kind
        choices = get_args(kind) if get_origin(kind) is Literal else ()
        found[item.name] = Setting(
            name=item.name,
            default=item.default,
            help=item.metadata.get("help", ""),
            kind=type(choices[0]) if choices else kind,
            choices=choices,
            many=many,
            optional=NoneType in options,
            allow_zero=item.metadata.get("allow_zero", True),
            within=item.metadata.get("within"),
        )
    return found

"""The one checker of settings. Those of a class are declared once, and also give its options and forms."""

import math
from dataclasses import dataclass, field, fields
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

import numpy as np

from mlpexplorer.errors import InputError


def setting(
    default: Any, help: str, *, allow_zero: bool = False, within: tuple[float, float] | None = None
) -> Any:
    """Declare a setting as a field of a `Method`. Its annotation gives the type.

    Args:
        default: The value unless the user gives another. None leaves the choice to the method.
        help: What the command line and the forms say about it, with its unit.
        allow_zero: Whether a number may be zero. Otherwise it must be positive, unless the default is zero.
        within: The least and the greatest value of a number.

    Returns:
        A dataclass field.
    """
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
        name = f"The setting {self.name}"
        if not self.many:
            return self._check_item(name, value)
        if not isinstance(value, tuple | list | np.ndarray) or len(value) == 0:
            raise InputError(f"{name} takes one or more values in a list, not {value!r}.")
        return tuple(self._check_item(name, item) for item in value)

    def _check_item(self, name: str, value: Any) -> Any:
        if isinstance(value, np.generic):
            value = value.item()
        if self.choices:
            return one_of(name, value, self.choices)
        if self.kind is int:
            value = whole(name, value, 0 if self.allow_zero else 1)
        elif self.kind is float:
            value = positive(name, value, self.allow_zero)
        elif not isinstance(value, self.kind):
            raise _refusal(name, "True or False" if self.kind is bool else "text", value)
        if self.within and not self.within[0] <= value <= self.within[1]:
            raise _refusal(name, f"from {self.within[0]} to {self.within[1]}", value)
        return value


class Settings:
    """The base of a frozen dataclass whose fields are settings. They are checked when it is made."""

    def __post_init__(self) -> None:
        for name, declared in settings_of(type(self)).items():  # type: ignore[arg-type]
            object.__setattr__(self, name, declared.check(getattr(self, name)))


def changed_settings(owner: Settings) -> dict[str, Any]:
    """The settings that differ from their defaults, by name."""
    declared = settings_of(type(owner))  # type: ignore[arg-type]
    return {name: value for name, each in declared.items() if (value := getattr(owner, name)) != each.default}


def whole(name: str, value: Any, lowest: int = 1, highest: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or not lowest <= int(value) <= highest:
        span = f"{lowest} or more" if highest == math.inf else f"from {lowest} to {highest}"
        raise _refusal(name, f"a whole number, {span}", value)
    return int(value)


def positive(name: str, value: Any, allow_zero: bool = False) -> float:
    number = float(value) if isinstance(value, Real) and not isinstance(value, bool) else math.nan
    if not (0 < number < math.inf or (allow_zero and number == 0)):
        raise _refusal(name, "a number, zero or more" if allow_zero else "a number above zero", value)
    return number


def one_of(name: str, value: Any, choices: tuple[Any, ...]) -> Any:
    if value not in choices:
        raise _refusal(name, f"one of {', '.join(map(str, choices))}", value)
    return choices[choices.index(value)]


def _refusal(name: str, wanted: str, value: Any) -> InputError:
    return InputError(f"{name} must be {wanted}, not {value!r}.")


@cache
def settings_of(owner: type) -> dict[str, Setting]:
    """The settings of a dataclass, read from its fields and their annotations."""
    hints = get_type_hints(owner)
    found = {}
    for item in fields(owner):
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

"""Making a user's calculator, and finding the calculators that it wraps."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from mlpexplorer.errors import InputError

CalculatorSource = Any | Callable[[], Any]


def is_calculator(candidate: object) -> bool:
    """Return whether it computes forces. Stored results, which some calculators keep, do not count."""
    excluded = type | Atoms | SinglePointCalculator
    return hasattr(candidate, "get_forces") and not isinstance(candidate, excluded)


def resolve_calculator(source: CalculatorSource) -> Any:
    """Return the calculator itself, or call the function that makes it."""
    calculator = source() if callable(source) and not is_calculator(source) else source
    if not is_calculator(calculator):
        raise InputError(
            "The calculator must be an ASE calculator that computes forces, or a function of no arguments "
            f"that makes one. Got {type(calculator).__name__}."
        )
    return calculator


def is_a(calculator: object, *names: str) -> bool:
    """Test by the name of the class or a base class, so that no optional package has to be imported."""
    return any(base.__name__ in names for base in type(calculator).__mro__)


def extrapolating(calculator: Any) -> Any:
    """Return a calculator in which no trained model stops at the edge of its range. The given one still does.

    That suits a guide, whose errors the true calls correct, and a test of the model itself.
    """
    models = [part for part in parts_of(calculator) if is_a(part, "PotentialCalculator")]
    if not models:
        return calculator
    others = {id(part): part for part in parts_of(calculator) if not wrapped_by(part)}
    # Only the wrappers are copied, since other calculators may hold files or sockets.
    return deepcopy(calculator, others | {id(model): model.extrapolating() for model in models})


def is_gpaw(calculator: object) -> bool:
    return any(base.__module__.partition(".")[0] == "gpaw" for base in type(calculator).__mro__)


def display_name(calculator: object) -> str:
    """Name it for a message. GPAW's class has a generic name."""
    return "GPAW" if is_gpaw(calculator) else type(calculator).__name__


def is_pyscf_adapter(calculator: object) -> bool:
    return any(base.__module__.endswith(".pyscf_ase") for base in type(calculator).__mro__)


def is_network(calculator: object) -> bool:
    """Return whether it holds a torch model, as the calculators of pretrained potentials do."""
    return any(
        is_a(member, "Module") or is_a(getattr(member, "model", None), "Module")
        for member in _members_of(calculator)
    )


def _members_of(calculator: object) -> list[Any]:
    """List the values of its attributes, and the items of those that are lists or dicts."""
    members: list[Any] = []
    for value in getattr(calculator, "__dict__", {}).values():
        items = value.values() if isinstance(value, dict) else value
        members += items if isinstance(value, list | tuple | dict) else [value]
    return members


def wrapped_by(calculator: object) -> list[Any]:
    """List the calculators directly inside this one."""
    if is_gpaw(calculator):
        return []
    members = _members_of(calculator)
    # ASE's sums keep theirs in a mixer, and its socket calculator in a launcher.
    for holder in "mixer", "launch_client":
        members += _members_of(getattr(calculator, holder, None))
    return list({id(member): member for member in members if is_calculator(member)}.values())


def parts_of(calculator: object, opaque: tuple[str, ...] = ()) -> list[Any]:
    """List the calculator and all inside it, outermost first. Classes in `opaque` are not looked into."""
    parts = [calculator]
    for part in parts:  # which grows on the way
        if not is_a(part, *opaque):
            parts += [inner for inner in wrapped_by(part) if not any(inner is seen for seen in parts)]
    return parts

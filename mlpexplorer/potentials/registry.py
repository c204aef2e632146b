"""Every method by name: the built-in ones, those that were registered, and those of installed packages."""

import re
from collections.abc import Collection, Iterator
from dataclasses import Field, replace
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points
from typing import Any

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method, Potential, Progress, UnsupportedDataError
from mlpexplorer.settings import settings_of

ENTRY_POINT_GROUP = "mlpexplorer.methods"

# A method's module is imported when it is first asked for, because torch takes seconds to import.
_BUILT_IN = {
    "krr-axyz": "krr.ridge:AlignedKRR",
    "krr-cm": "krr.ridge:CoulombKRR",
    "kreg": "krr.ridge:KREG",
    "pkreg": "krr.ridge:PermutedKREG",
    "sgdml": "krr.sgdml:SGDML",
    "gp": "gp.method:GaussianProcess",
    "gap-soap": "gap.method:GapSoap",
    "bpnn": "neural.bpnn:BPNN",
    "ani": "neural.ani:ANI",
    "dpmd": "neural.dpmd:DPMD",
    "physnet": "neural.physnet:PhysNet",
    "ace": "linear.method:Ace",
    "auto": "auto.method:Auto",
}
_registered: dict[str, type[Method]] = {}


@cache
def _entry_points() -> dict[str, EntryPoint]:
    """Find the methods that installed packages offer, without importing them."""
    return {entry.name.lower(): entry for entry in entry_points(group=ENTRY_POINT_GROUP)}


class MethodNames(Collection[str]):
    """The names of all methods, with the built-in ones first. Listing them imports none of them."""

    def __iter__(self) -> Iterator[str]:
        return iter(_BUILT_IN | _entry_points() | _registered)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __contains__(self, name: object) -> bool:
        if not isinstance(name, str):
            return False
        if is_built_in(name) or name.lower() in _registered:
            return True
        if name.lower() not in _entry_points():
            _entry_points.cache_clear()  # a notebook may have installed the package since the last look
        return name.lower() in _entry_points()


METHODS = MethodNames()


def is_built_in(name: str) -> bool:
    """Whether this is the name of one of mlpexplorer's own methods, which no plug-in can take."""
    return name.lower() in _BUILT_IN


def register[MethodClass: type[Method]](method: MethodClass) -> MethodClass:
    """Make your own method known by its name, so that `train` takes that name and its saved models load.

    It also works as a decorator, above `@dataclass`. A class replaces an earlier one of the same name, so a
    notebook cell can be run again. A registration lasts as long as the process; an installed package offers
    its methods to every process through the entry-point group `mlpexplorer.methods`.

    Args:
        method: A class derived from `Method`, whose `name` is not that of a built-in method.

    Returns:
        The same class.
    """
    check_plug_in(method)
    _registered[method.name.lower()] = method
    return method


def check_plug_in(method: Any) -> None:
    """Refuse anything but a complete Method class with a name of its own."""
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise InputError(f"A plug-in is a class derived from Method, and {method!r} is not.")
    check_declaration(method)
    title = f"The class {method.__name__}"
    if not isinstance(method.name, str) or not re.fullmatch(r"\w[\w.+-]*", method.name):
        raise InputError(f"{title} needs a name of letters, digits and hyphens, not {method.name!r}.")
    if is_built_in(method.name):
        raise _name_taken(method)
    if any(isinstance(getattr(method, name, None), Field) for name in dir(method)):
        raise InputError(f"{title} has settings, so it needs @dataclass(frozen=True, kw_only=True) on it.")
    _default_method(method)


def check_declaration(method: type[Method]) -> None:
    """Refuse a class that does not say what it is, or that poses as a built-in method."""
    if missing := [name for name in ("name", "family", "local") if not hasattr(method, name)]:
        raise InputError(f"The class {method.__name__} must set {' and '.join(missing)}.")
    if isinstance(method.name, str) and is_built_in(method.name) and method is not method_class(method.name):
        raise _name_taken(method)


def _name_taken(method: type[Method]) -> InputError:
    return InputError(f"The name {method.name} is taken. Give {method.__name__} another.")


def _default_method(method: type[Method]) -> Method:
    try:
        return method()
    except TypeError as error:  # an abstract method is missing, or a setting has no default
        raise InputError(f"Cannot make a {method.__name__}: {error}.") from error


def method_class(name: str) -> type[Method]:
    """Return the class of the named method, and import it if need be."""
    if name not in METHODS:
        raise InputError(f"There is no method {name!r}. Choose from {', '.join(METHODS)}.")
    name = name.lower()
    if is_built_in(name):
        module, _, attribute = _BUILT_IN[name].partition(":")
        return getattr(import_module(f"mlpexplorer.potentials.{module}"), attribute)
    return _registered.get(name) or _load_plug_in(_entry_points()[name])


def _load_plug_in(entry: EntryPoint) -> type[Method]:
    try:
        method = entry.load()
        check_plug_in(method)
        if method.name.lower() != entry.name.lower():
            raise InputError(f"The entry point must have the name of its method, {method.name}.")
    except (Exception, SystemExit) as error:
        cause = error if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
        raise InputError(f"The plug-in {entry.name} ({entry.value}) cannot be loaded. {cause}") from error
    return method


def make_method(method: str | Method | type[Method], /, **settings: Any) -> Method:
    """Make a method with some settings, to fit later or to hand to a search or a study.

    Args:
        method: A method's name, its class, or a method whose other settings are kept.
        **settings: Any of that method's settings.

    Returns:
        A new method.
    """
    if not isinstance(method, Method):
        is_class = isinstance(method, type) and issubclass(method, Method)
        method = _default_method(method if is_class else method_class(method))  # type: ignore[arg-type]
    known = settings_of(type(method))
    if unknown := [name for name in settings if name not in known]:
        raise InputError(f"{method.name} has no setting {', '.join(unknown)}. It has {', '.join(known)}.")
    return replace(method, **settings)


def working_methods(**settings: Any) -> dict[str, Method]:
    """Make every method with these shared settings, and leave out the plug-ins that cannot be loaded."""
    methods = {}
    for name in METHODS:
        try:
            methods[name] = make_method(name, **settings)
        except InputError:
            if is_built_in(name):
                raise
    return methods


def on_baseline(
    method: str | Method | type[Method], baseline: CalculatorSource | str | None, /, **settings: Any
) -> tuple[Method, CalculatorSource | None]:
    """Make a method. A named baseline becomes one of its settings, and any other is returned beside it."""
    if isinstance(baseline, str):
        return make_method(method, **settings, baseline=baseline), None
    return make_method(method, **settings), baseline


def train(
    method: str | Method | type[Method],
    data: Dataset,
    *,
    progress: Progress | None = None,
    baseline: CalculatorSource | str | None = None,
    start: Potential | None = None,
    **settings: Any,
) -> Potential:
    """Fit a potential to labelled frames. If the method cannot take them, the refusal names those that can.

    Args:
        method: A name such as "sgdml", a `Method` such as another model's `method`, or its class.
        data: Frames with energies in eV, and optionally forces in eV/Å.
        progress: A function that is called with a `Step` after each epoch, trial or iteration. If it
            returns True, the fit stops and gives the best model so far.
        baseline: What to learn on top of: a name such as "xtb" or "sevennet", an ASE calculator, or a
            function that makes one. Held-out frames decide how much of it is kept.
        start: An earlier model of the same method. The fit takes over its settings and baseline, and a
            network its weights. The earlier frames join `data`; with a model from a file, give them again.
        **settings: Any of the method's settings, such as `forces`, `seed` and `device`. One that is left
            out takes its default, or is tuned inside `data`.

    Returns:
        The fitted model.
    """
    method, baseline = on_baseline(method, baseline, **settings)
    try:
        return method.fit(data, progress, baseline=baseline, start=start)
    except UnsupportedDataError as error:
        others = ", ".join(_alternatives(method, data))
        advice = f"These methods would do: {others}." if others else "No other method would do either."
        raise InputError(f"{error} {advice}") from None


def _alternatives(method: Method, dataset: Dataset) -> Iterator[str]:
    """Name the other methods that can take this data in the memory that is free."""
    shared = {name: getattr(method, name) for name in ("forces", "device", "baseline")}
    for name, other in working_methods(**shared).items():
        try:
            if other.name != method.name and not other.why_unsupported(dataset):
                yield name
        except Exception:  # a fault in a plug-in must not take the place of the refusal
            if is_built_in(name):
                raise

"""Taking a user's calculator: making it, telling it from others, and closing its known traps."""

import json
import re
from collections.abc import Callable
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io import jsonio

from mlpexplorer.errors import InputError

CalculatorSource = Any | Callable[[], Any]

# These say where a calculator runs and writes, not what it computes.
_INCIDENTAL = {"command", "directory", "label", "logfile", "txt", "verbose", "verbosity"}


def _is_calculator(candidate: object) -> bool:
    return hasattr(candidate, "get_forces") and not isinstance(candidate, type | Atoms)


def resolve_calculator(source: CalculatorSource) -> Any:
    calculator = source() if callable(source) and not _is_calculator(source) else source
    if not _is_calculator(calculator) or isinstance(calculator, SinglePointCalculator):
        raise InputError(
            "The calculator must be an ASE calculator that computes forces, or a function of no arguments "
            f"that makes one. Got {type(calculator).__name__}."
        )
    return calculator


def calculator_for(source: CalculatorSource, atoms: Atoms) -> Any:
    """The calculator, once it and the atoms agree on charge and spin."""
    calculator = resolve_calculator(source)
    reconcile_tblite(calculator, atoms)
    return calculator


def identity(calculator: Any, seen: tuple[int, ...] = ()) -> dict[str, Any]:
    """Class and non-default parameters, with those of the calculators inside it. Costs no call."""
    defaults = getattr(calculator, "default_parameters", None) or {}
    given = getattr(calculator, "parameters", None) or {}
    parameters = {
        str(key): _plain(value)
        for key, value in given.items()
        if key not in _INCIDENTAL and not (key in defaults and _plain(value) == _plain(defaults[key]))
    }
    mixer = getattr(calculator, "mixer", None)  # ASE's sums and mixtures
    if hasattr(mixer, "weights"):
        parameters["weights"] = _plain(mixer.weights)  # type: ignore[union-attr]
    seen = (*seen, id(calculator))
    members = [*getattr(calculator, "__dict__", {}).values(), *getattr(mixer, "calcs", [])]
    parts = [identity(part, seen) for part in members if _is_calculator(part) and id(part) not in seen]
    return {"class": type(calculator).__name__, "parameters": parameters, "parts": parts}


def describe(named: dict[str, Any]) -> str:
    """An identity as text, such as TBLite(charge=-1)."""
    settings = [f"{key}={value!r}" for key, value in named["parameters"].items()]
    return f"{named['class']}({', '.join([*map(describe, named['parts']), *settings])})"


def _plain(value: object) -> Any:
    def encode(item: Any) -> Any:
        if isinstance(item, np.ndarray):
            return item.tolist()
        if isinstance(item, set | frozenset):
            return sorted(map(repr, item))
        try:
            return dict(jsonio.default(item)) if hasattr(item, "todict") else jsonio.default(item)
        except TypeError:
            return re.sub(" at 0x[0-9a-fA-F]+", "", repr(item))  # an address differs in every process

    if isinstance(value, dict):  # keys may be tuples or numbers, which JSON's are not
        return {str(key): _plain(item) for key, item in value.items()}
    return json.loads(json.dumps(value, default=encode))


def set_state(atoms: Atoms, charge: float | None, multiplicity: int | None) -> None:
    """Put a total charge and a spin on the atoms, where calculators and written files find them."""
    holder = np.arange(len(atoms)) == atoms.numbers.argmax()  # on one atom, the sum stays exact
    if charge is not None:
        atoms.info["charge"] = charge
        if abs(atoms.get_initial_charges().sum() - charge) > 1e-6:
            atoms.set_initial_charges(holder * float(charge))
    if multiplicity is not None:
        atoms.info["multiplicity"] = multiplicity
        if round(atoms.get_initial_magnetic_moments().sum()) != multiplicity - 1:
            atoms.set_initial_magnetic_moments(None)
            atoms.set_initial_magnetic_moments(holder * (multiplicity - 1.0))


def reconcile_tblite(calculator: Any, atoms: Atoms) -> None:
    """tblite ignores misspelt keywords, `info["charge"]` and an impossible spin without a word."""
    if not any(base.__module__ == "tblite.ase" for base in type(calculator).__mro__):
        return
    parameters = calculator.parameters
    if unknown := sorted(set(parameters) - set(calculator.default_parameters)):
        known = ", ".join(sorted(calculator.default_parameters))
        raise InputError(f"tblite would ignore the parameter {unknown[0]!r}. It takes: {known}.")
    on_atoms = {
        "charge": round(float(atoms.get_initial_charges().sum()), 3) or None,
        "multiplicity": abs(round(atoms.get_initial_magnetic_moments().sum())) + 1,
    }
    on_atoms["multiplicity"] = None if on_atoms["multiplicity"] == 1 else on_atoms["multiplicity"]
    state: dict[str, Any] = {}
    for key, value in on_atoms.items():
        claims = {"the calculator": parameters[key], "info": atoms.info.get(key), "the atoms' arrays": value}
        made = {where: claim for where, claim in claims.items() if claim is not None}
        if len(set(made.values())) > 1:
            listed = ", ".join(f"{claim} in {where}" for where, claim in made.items())
            raise InputError(f"The {key} is given in ways that disagree: {listed}.")
        state[key] = next(iter(made.values()), None)
    electrons = round(atoms.numbers.sum() - (state["charge"] or 0))
    if state["multiplicity"] is not None and (electrons + state["multiplicity"]) % 2 == 0:
        raise InputError(f"{electrons} electrons cannot have multiplicity {state['multiplicity']}.")
    set_state(atoms, **state)

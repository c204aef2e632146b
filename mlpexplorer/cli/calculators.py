"""From a name and KEY=VALUE words to a calculator."""

import ast
import inspect
import runpy
import sys
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ase import Atoms
from ase.calculators.calculator import get_calculator_class
from ase.calculators.names import names as ase_names

from mlpexplorer.data.examples import xtb
from mlpexplorer.errors import InputError
from mlpexplorer.loading import load
from mlpexplorer.search.calculators import reconcile_tblite, resolve_calculator, set_state
from mlpexplorer.search.pyscf_calculator import PySCF

# What each calculator calls the charge and the multiplicity. None: it reads the atoms' initial moments.
_STATE_KEYWORDS = {
    "xtb": ("charge", "multiplicity"),
    "pyscf": ("charge", "multiplicity"),
    "psi4": ("charge", "multiplicity"),
    "qchem": ("charge", "multiplicity"),
    "orca": ("charge", "mult"),
    "gaussian": ("charge", "mult"),
    "turbomole": ("total charge", "multiplicity"),
    "gpaw": ("charge", None),
}


def takes_state(name: str) -> bool:
    return ":" in name or name.lower() in _STATE_KEYWORDS


def build_calculator(name: str, words: list[str], state: dict[str, Any], structures: list[Atoms]) -> Any:
    parameters = dict(map(_parameter, words))
    if ":" in name:
        factory = _function(name)
        accepted = inspect.signature(factory).parameters
        parameters |= {key: value for key, value in state.items() if value is not None and key in accepted}
    elif Path(name).suffix and Path(name).is_file():
        factory = load(name).calculator
    else:
        name = name.lower().replace("tblite", "xtb")
        factory = _named(name)
        parameters = _state_keywords(name, state) | parameters
        if name in ("emt", "lj", "morse"):  # these accept any keyword, and ignore it
            _check_keywords(name, parameters, factory.default_parameters)
    try:
        calculator = resolve_calculator(lambda: factory(**parameters))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot make the calculator {name}: {type(error).__name__}: {error}") from error
    for atoms in structures:
        set_state(atoms, **state)
        reconcile_tblite(calculator, atoms)
    return calculator


def _parameter(text: str) -> tuple[str, Any]:
    key, equals, value = text.partition("=")
    if not key or not equals:
        raise InputError(f"--param takes KEY=VALUE, not {text!r}.")
    try:
        return key, ast.literal_eval({"true": "True", "false": "False"}.get(value, value))
    except (ValueError, SyntaxError):
        return key, value


def _state_keywords(name: str, state: dict[str, int | None]) -> dict[str, int]:
    if name not in _STATE_KEYWORDS:
        if state["charge"] or state["multiplicity"] not in (None, 1):
            raise InputError(
                f"--charge and --multiplicity would not reach {name}. Give its own keywords with --param."
            )
        return {}
    pairs = zip(_STATE_KEYWORDS[name], state.values(), strict=True)
    return {keyword: value for keyword, value in pairs if keyword and value is not None}


def _check_keywords(name: str, parameters: dict[str, Any], known: dict[str, Any]) -> None:
    if unknown := sorted(set(parameters) - set(known)):
        raise InputError(f"{name} would ignore the parameter {unknown[0]!r}. It takes: {', '.join(known)}.")


def _named(name: str) -> Any:
    if name in ("xtb", "pyscf"):
        return xtb if name == "xtb" else PySCF
    try:
        return get_calculator_class("Psi4" if name == "psi4" else name)
    except (ImportError, AttributeError, ValueError) as error:
        if name in ase_names or (name.isidentifier() and find_spec(f"ase.calculators.{name}")):
            raise InputError(f"Cannot load the calculator {name}: {error}") from error
        raise InputError(
            f"There is no calculator {name!r}. Use xtb, pyscf, a model file, file.py:function, or one of: "
            f"{', '.join(ase_names)}."
        ) from error


def _function(reference: str) -> Any:
    file, _, name = reference.rpartition(":")
    if not Path(file).is_file():
        raise InputError(f"There is no file {file}, which --calculator names.")
    sys.path.append(str(Path(file).resolve().parent))  # as for a script, its neighbours can be imported
    try:
        names = runpy.run_path(file)
    except Exception as error:
        raise InputError(f"Running {file} failed: {type(error).__name__}: {error}") from error
    if not callable(names.get(name)):
        raise InputError(f"{file} has no function {name!r}.")
    return names[name]

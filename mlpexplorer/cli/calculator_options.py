"""The options that choose a calculator, shared by the commands that need one."""

import argparse
import ast
import inspect
import os
import runpy
import sys
from contextlib import AbstractContextManager, redirect_stdout
from functools import partial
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

_CHOICES = "emt, xtb, pyscf, an ASE name, a model file, or file.py:function"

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


def add_calculator_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("calculator")
    group.add_argument("--calculator", metavar="NAME", help=_CHOICES)
    group.add_argument(
        "--param",
        "-p",
        action="append",
        default=[],
        metavar="KEY=VALUE",
        help="a keyword for the calculator or function, such as method=GFN1-xTB or kpts=[4,4,1]; repeatable",
    )
    add_state_arguments(group)


def add_state_arguments(parser: Any) -> None:
    parser.add_argument("--charge", type=int, help="total charge")
    parser.add_argument("--multiplicity", type=int, help="2S + 1")


def state_of(arguments: argparse.Namespace) -> dict[str, Any]:
    if arguments.multiplicity is not None and arguments.multiplicity < 1:
        raise InputError(f"The multiplicity is 2S + 1, so it cannot be {arguments.multiplicity}.")
    return {"charge": arguments.charge, "multiplicity": arguments.multiplicity}


def make_calculator(arguments: argparse.Namespace, structures: list[Atoms]) -> Any:
    """Also puts the charge and multiplicity on `structures`. For a cluster, it gives a factory."""
    if not arguments.calculator:
        raise InputError(f"Choose a calculator with --calculator: {_CHOICES}.")
    recipe = arguments.calculator, arguments.param, state_of(arguments)
    calculator = _make(*recipe, structures)
    return partial(_make, *recipe, []) if getattr(arguments, "scheduler", None) else calculator


def make_guide(arguments: argparse.Namespace, structures: list[Atoms]) -> Any:
    if not arguments.guide:
        return None
    takes_state = ":" in arguments.guide or arguments.guide.lower() in _STATE_KEYWORDS
    state = state_of(arguments) if takes_state else dict.fromkeys(state_of(arguments))
    return _make(arguments.guide, arguments.guide_param, state, [atoms.copy() for atoms in structures])


def _make(name: str, words: list[str], state: dict[str, Any], structures: list[Atoms]) -> Any:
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


def chatter_to_stderr() -> AbstractContextManager[Any]:
    """Keeps what a calculator prints out of the JSON."""
    if sys.stdout is sys.__stdout__:  # compiled code writes to descriptor 1, as late as at exit
        sys.stdout = os.fdopen(os.dup(1), "w")
        os.dup2(2, 1)
    return redirect_stdout(sys.stderr)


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

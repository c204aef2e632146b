"""The options that choose a calculator, and making one from its name and KEY=VALUE words."""

import argparse
import inspect
import sys
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import BaseCalculator

from mlpexplorer.calculators.electrons import (
    ElectronicState,
    checked_state,
    lowest_multiplicity,
    settle_state,
    state_in_info,
    with_state,
)
from mlpexplorer.calculators.named import (
    AUTO,
    CALCULATORS,
    NO_GUIDE,
    canonical,
    check_elements,
    named_calculator,
)
from mlpexplorer.calculators.programs import check_settings, free_energy, prepare
from mlpexplorer.calculators.source import resolve_calculator
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.loading import load
from mlpexplorer.user_code import load_from_file, parse_keywords

_CHOICES = f"{', '.join(CALCULATORS)}, pyscf, an ASE name, a model file, or file.py:function"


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
    parser.add_argument("--charge", type=int, help="total charge (default: what the files say)")
    parser.add_argument("--multiplicity", type=int, help="2S + 1 (default: what the files say)")


def electronic_state(arguments: argparse.Namespace, structures: list[Atoms]) -> ElectronicState:
    """The charge and multiplicity from the options, or else from the structures."""
    state = checked_state(arguments.charge, arguments.multiplicity)
    for atoms in structures:
        state = state.otherwise(state_in_info(atoms))
    return state


def calculator_source(arguments: argparse.Namespace, structures: list[Atoms], one_system: bool = True) -> Any:
    """The calculator for a run, which checks it and settles charge and spin itself.

    With --scheduler it is a function that makes one, so that each worker has its own. Unless the structures
    are of `one_system`, the state of one says nothing about the others.
    """
    if not arguments.calculator:
        raise InputError(f"Choose a calculator with --calculator: {_CHOICES}.")
    check_elements(arguments.calculator, {symbol for atoms in structures for symbol in atoms.symbols})
    shared = one_system or len({electronic_state(arguments, [atoms]) for atoms in structures}) == 1
    state = electronic_state(arguments, structures if shared else [])
    factory = partial(_build, arguments.calculator, arguments.param, state)
    return factory if getattr(arguments, "scheduler", None) else factory()


def make_calculator(arguments: argparse.Namespace, structures: list[Atoms]) -> Any:
    """Makes and checks the calculator. Puts the charge and multiplicity on `structures`, and prints them."""
    calculator = resolve_calculator(calculator_source(arguments, structures))
    check_settings(calculator)
    prepare(calculator)
    for atoms in structures:
        atoms.info = with_state(atoms, electronic_state(arguments, [])).info
    for state in dict.fromkeys([settle_state(atoms, calculator) for atoms in structures]):
        if state.stated():
            print(f"Running with {state}.", file=sys.stderr)
    return calculator


def make_guide(arguments: argparse.Namespace, structures: list[Atoms]) -> Any:
    """The guide for a search: None, a name that the search makes itself, or a calculator."""
    name = canonical(arguments.guide) or NO_GUIDE
    if name in (AUTO, NO_GUIDE):
        if arguments.guide_param:
            raise InputError("--guide-param needs a --guide that names a calculator.")
        return AUTO if name == AUTO else None
    if name in CALCULATORS and not arguments.guide_param:
        return name
    return _build(arguments.guide, arguments.guide_param, electronic_state(arguments, structures))


def level_of_theory(arguments: argparse.Namespace, state: ElectronicState) -> list[str]:
    """The calculator's name and its KEY=VALUE words, to say where labels came from."""
    stated = [f"{key}={value}" for key, value in state.stated().items()]
    return [Path(arguments.calculator).name, *arguments.param, *stated]


def reference_calculator(arguments: argparse.Namespace, datasets: list[Dataset]) -> Any:
    """The calculator for the frames of data sets, in their state, or None without --calculator."""
    if not arguments.calculator:
        if arguments.param or electronic_state(arguments, []).stated():
            raise InputError("--param, --charge and --multiplicity need a --calculator.")
        return None
    given = electronic_state(arguments, [])
    states = {given.otherwise(state) for data in datasets for state in _states_in(data)}
    if len({tuple(state.non_default().items()) for state in states}) > 1:
        listed = "; ".join(sorted(str(state) for state in states if state.stated()))
        raise InputError(
            f"The frames differ in charge or spin ({listed}), and the calculator runs with one. "
            "Split them, or pass --charge and --multiplicity."
        )
    state = max(states, key=lambda state: len(state.stated()))
    calculator = make_calculator(arguments, [with_state(data[0], state) for data in datasets])
    return _WithState(calculator, state) if state.stated() else calculator


def _states_in(data: Dataset) -> set[ElectronicState]:
    stated = [values for values in (data.charges, data.multiplicities) if values is not None]
    odd = np.add.reduceat(data.numbers, data.starts) % 2
    _, examples = np.unique(np.nan_to_num([odd, *stated], nan=np.inf), axis=1, return_index=True)
    states = set()
    for atoms in data[examples]:
        state = state_in_info(atoms)
        lowest = state.multiplicity == lowest_multiplicity(atoms, state.charge)  # so radicals may be mixed in
        states.add(ElectronicState(state.charge or 0) if lowest else state)
    return states


class _WithState(BaseCalculator):
    """Puts one state on every structure, for a calculator that reads it from there."""

    implemented_properties = ("energy", "free_energy", "forces")  # type: ignore[assignment]

    def __init__(self, calculator: Any, state: ElectronicState) -> None:
        super().__init__()
        self._calculator, self._state = calculator, state

    def calculate(self, atoms: Atoms, properties: Any, system_changes: Any) -> None:
        atoms = with_state(atoms, self._state)
        settle_state(atoms, self._calculator, strict=False)
        atoms.calc = self._calculator
        forces, energy = atoms.get_forces(apply_constraint=False), atoms.get_potential_energy()
        self.results = {"energy": energy, "free_energy": free_energy(atoms.calc, energy), "forces": forces}


def _build(name: str, words: list[str], state: ElectronicState) -> Any:
    """Makes a calculator, and passes charge and spin through whichever keywords it has for them."""
    parameters = parse_keywords(words)
    if ":" in name:
        factory = load_from_file(*name.rsplit(":", 1))
        accepted = inspect.signature(factory).parameters
        parameters = {key: value for key, value in state.stated().items() if key in accepted} | parameters
    elif Path(name).suffix and Path(name).is_file():
        factory = load(name).calculator
    else:
        factory = partial(named_calculator, name, state)
    try:
        return resolve_calculator(lambda: factory(**parameters))
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"Cannot make the calculator {name}: {type(error).__name__}: {error}") from error

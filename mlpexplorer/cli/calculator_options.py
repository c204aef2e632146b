"""The options that choose a calculator, shared by the commands that need one."""

import argparse
from functools import partial
from typing import Any

from ase import Atoms

from mlpexplorer.cli.calculators import build_calculator, takes_state
from mlpexplorer.errors import InputError

_CHOICES = "emt, xtb, pyscf, an ASE name, a model file, or file.py:function"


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
    calculator = build_calculator(*recipe, structures)
    return partial(build_calculator, *recipe, []) if getattr(arguments, "scheduler", None) else calculator


def make_guide(arguments: argparse.Namespace, structures: list[Atoms]) -> Any:
    if not arguments.guide:
        return None
    state = state_of(arguments) if takes_state(arguments.guide) else dict.fromkeys(state_of(arguments))
    return build_calculator(
        arguments.guide, arguments.guide_param, state, [atoms.copy() for atoms in structures]
    )

"""Options that several commands share: how to read files, a class's settings, and a Dask scheduler."""

import argparse
from contextlib import AbstractContextManager, nullcontext
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from ase import Atoms

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.gathering.names import Paths
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.data.structures import read_structure
from mlpexplorer.errors import InputError
from mlpexplorer.settings import settings_of

_TEXT_OPTIONS = {
    "format": ("NAME", "the format, such as vasp-out, if neither the contents nor the name tell it"),
    "energy_unit": ("UNIT", "eV, meV, kcal/mol, kJ/mol, Hartree or Rydberg"),
    "force_unit": ("UNIT", "such as Hartree/Bohr (default: the energy unit per length unit)"),
    "length_unit": ("UNIT", "Angstrom, Bohr or nm"),
    "stress_unit": ("UNIT", "such as GPa, or minus-kbar with the sign of a pressure"),
    "energy_key": ("KEY", "the name of the energies, or none"),
    "forces_key": ("KEY", "the name of the forces, or none"),
    "stress_key": ("KEY", "the name of the stresses or virials, or none"),
    "elements": ("A,B", "the elements of atom types that the file only numbers, in order"),
}


def flag(name: str) -> str:
    """The option that sets a keyword argument, as `--max-calls` sets `max_calls`."""
    return f"--{name.replace('_', '-')}"


def options_named(arguments: argparse.Namespace, *names: str) -> dict[str, Any]:
    """The values of these options, as keyword arguments."""
    return {name: getattr(arguments, name) for name in names}


def add_data_files(parser: argparse.ArgumentParser, name: str, purpose: str, metavar: str = "DATA") -> None:
    """Adds an argument or option whose words are one data set. Its value is a list for `read_data`."""
    kinds = "files, patterns, folders of jobs, archives, run folders, or a name such as ethanol-xtb"
    parser.add_argument(name, nargs="+", action="extend", metavar=metavar, help=f"{purpose}: {kinds}")


def add_data_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the data", "Needed only where the files do not settle them.")
    for name, (metavar, summary) in _TEXT_OPTIONS.items():
        group.add_argument(flag(name), metavar=metavar, help=summary)
    group.add_argument(
        "--gradients",
        action=argparse.BooleanOptionalAction,
        help="whether the file holds gradients, which are minus the forces",
    )
    group.add_argument(
        "--skip-incomplete",
        action="store_true",
        help="leave out frames that are cut short or lack a value, and files that cannot be read",
    )
    group.add_argument(
        "--skip-suspect",
        action=argparse.BooleanOptionalAction,
        help="leave out, or keep, frames whose labels do not fit the others (default: stop and name them)",
    )


def read_data(paths: Paths, arguments: argparse.Namespace, **overrides: Any) -> Dataset:
    options = options_named(arguments, *_TEXT_OPTIONS, "gradients", "skip_incomplete", "skip_suspect")
    return read_dataset(paths, **options | overrides)


def add_structure_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--format", metavar="NAME", help="the structure files' format, such as vasp, if they do not tell it")
    add("--elements", metavar="A,B", help="the elements of atom types that the files only number, in order")


def structure_options(arguments: argparse.Namespace) -> dict[str, Any]:
    return options_named(arguments, "format", "elements")


def start_structure(name: str, arguments: argparse.Namespace) -> Atoms:
    """Read a structure file, or else build that molecule of ASE's G2 set."""
    from ase.build import molecule
    from ase.collections import g2

    known = name in g2.names and not Path(name).exists()
    return molecule(name) if known else read_structure(name, **structure_options(arguments))


def add_settings_arguments(group: Any, owner: type) -> None:
    """Adds an option for each setting of the class to a parser, or to one of its groups."""
    for setting in settings_of(owner).values():
        defaults = (setting.default or ()) if setting.many else [setting.default]
        default = " ".join(f"{each:g}" if isinstance(each, float) else str(each) for each in defaults)
        summary = setting.help if setting.default is None else f"{setting.help} (default: {default})"
        options: dict[str, Any] = {"default": setting.default, "help": summary.replace("%", "%%")}
        if setting.kind is bool:
            options["action"] = argparse.BooleanOptionalAction
        else:
            options |= {"type": setting.kind, "choices": setting.choices or None}
            options["nargs"] = "+" if setting.many else None
        group.add_argument(flag(setting.name), **options)


def read_settings(owner: type, arguments: argparse.Namespace) -> Any:
    """Makes an instance from the options of `add_settings_arguments`."""
    return owner(**options_named(arguments, *settings_of(owner)))


def executor_at(address: str | None) -> AbstractContextManager[Any]:
    """Connects to the Dask scheduler at the address. Without an address, the context's value is None."""
    if not address:
        return nullcontext()
    if not find_spec("distributed"):
        raise InputError('--scheduler needs Dask. Install it with: pip install "dask[distributed]"')
    from mlpexplorer.curves.execution.cluster import connect

    return connect(address)

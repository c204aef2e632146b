"""The elements of numbered atom types, which are never guessed from the numbers."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np
from ase import Atoms
from ase.data import atomic_masses, chemical_symbols

from mlpexplorer.data.parsing.contents import element_numbers
from mlpexplorer.data.parsing.options import spell
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.tables import quoted
from mlpexplorer.errors import InputError

# Masses in u. Wider margins accept more tables of masses, but may take a united atom for an element.
_MASS_MARGIN, _ONE_DECIMAL_MARGIN, _RELATIVE_MARGIN = 0.01, 0.05, 1e-4
_ROUNDED = 2e-3  # relative; a mass this close to the standard one names no isotope
_MOST_TYPES = 1000


def ask_for_elements(types: int, cause: str) -> InputError:
    example = ",".join(["Cu", "Ag", "O", "H"][:types]) + ",..." * (types > 4)
    return InputError(
        f"{cause}. Name its {types} atom type{'s' * (types != 1)} in order, as in {spell(elements=example)}."
    )


def type_symbols(names: Sequence[str], types: int) -> list[str]:
    if len(names) != types:
        raise ask_for_elements(types, f"The elements {', '.join(names)} do not fit it")
    return [chemical_symbols[element_number(name)] for name in names]


@lru_cache(maxsize=1024)
def element_number(name: str, digits: bool = False) -> int:
    """Return the atomic number for a symbol. With `digits`, the name may also be that number."""
    number = int(element_numbers(np.array([name]))[0])
    if number < 1 or (name[0].isdecimal() and not digits):
        raise InputError(f"{quoted(name)} is not the symbol of an element.")
    return number


def numbers_of_types(request: Request, types: np.ndarray, cause: str) -> np.ndarray:
    """Return the atomic numbers that the user gave to types from 0 up. A frame need not hold every type."""
    if not np.isin(types, np.arange(_MOST_TYPES)).all():
        raise InputError("It has an atom whose type is not a small whole number.")
    count = int(types.max()) + 1
    if not request.elements:
        raise ask_for_elements(count, cause)
    symbols = type_symbols(request.elements, max(count, len(request.elements)))
    return np.array([element_number(symbol) for symbol in symbols])[types.astype(int)]


def symbol_of_mass(mass: float) -> str:
    """Return the element of a mass, or "" for one such as a united CH2's 14.027, or the placeholder 1."""
    if min(abs(mass - 2.014), abs(mass - 3.016)) < _MASS_MARGIN / 2:  # deuterium and tritium
        return "H"
    gaps = np.abs(atomic_masses[:99] - mass)
    gaps[[0, 84]] = np.inf  # no element, and polonium, which weighs the same as bismuth
    margin = (_ONE_DECIMAL_MARGIN if mass == round(mass, 1) else _MASS_MARGIN) + _RELATIVE_MARGIN * mass
    return chemical_symbols[gaps.argmin()] if gaps.min() < margin and mass != 1 else ""


def drop_standard_masses(atoms: Atoms) -> Atoms:
    """Drop masses that only repeat the standard ones, rounded. Those of isotopes stay."""
    if np.allclose(atoms.get_masses(), atomic_masses[atoms.numbers], rtol=_ROUNDED):
        atoms.set_masses(None)
    return atoms

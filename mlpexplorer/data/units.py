"""The units that files come in, and their spellings."""

import re
from dataclasses import astuple, dataclass

from ase import units

from mlpexplorer.errors import InputError

# The size of each unit in eV, or in Å.
ENERGY = {
    "eV": 1.0,
    "kcal/mol": units.kcal / units.mol,
    "Hartree": units.Hartree,
    "kJ/mol": units.kJ / units.mol,
    "meV": 1e-3,
    "Rydberg": units.Rydberg,
}
LENGTH = {"Angstrom": 1.0, "Bohr": units.Bohr, "nm": 10.0}
# In eV/Å³. A virial, in eV, is minus the stress times the volume. Each name may follow "minus-".
STRESS = {
    "eV/Angstrom^3": 1.0,
    "GPa": units.GPa,
    "kbar": units.GPa / 10,
    "bar": units.bar,
    "Hartree/Bohr^3": units.Hartree / units.Bohr**3,
    "Rydberg/Bohr^3": units.Rydberg / units.Bohr**3,
    "virial-eV": -1.0,
}

_ENERGY_SPELLINGS = {
    "eV": "ev|electron_?volts?",
    "kcal/mol": r"kcal(/?_?(per_?)?mole?(\^?-1)?)?|kilocalories?(/|_?per_?)mole?",
    "Hartree": r"hartrees?|ha|e_?h|a\.?u\.?",
    "kJ/mol": r"kj(/?_?(per_?)?mole?(\^?-1)?)?|kilojoules?(/|_?per_?)mole?",
    "meV": "mev",
    "Rydberg": "ry(d(bergs?)?)?",
}
_LENGTH_SPELLINGS = {
    "Angstrom": "[aå]|aa|[aå]ng(str[oö]e?ms?)?",
    "Bohr": r"bohrs?|a_?0|a\.?u\.?",
    "nm": "nm|nanomet(er|re)s?",
}
_STRESS_CHOICES = f'{", ".join(STRESS)}, any of them after "minus-" for the opposite sign, or none'


@dataclass(frozen=True)
class Units:
    """Names from ENERGY and LENGTH, or None where unknown. A force unit is written `energy/length`."""

    energy: str | None = None
    length: str | None = None
    force: str | None = None
    stress: str | None = None  # a name from STRESS, or "none"; by default energy per length cubed

    @classmethod
    def parse(
        cls,
        energy: str | None = None,
        length: str | None = None,
        force: str | None = None,
        stress: str | None = None,
    ) -> "Units":
        """Accept any common spelling of each unit, and refuse an unknown one."""
        return cls(
            _known(energy, energy and energy_name(energy), "energy", ", ".join(ENERGY)),
            _known(length, length and _name(length, _LENGTH_SPELLINGS), "length", ", ".join(LENGTH)),
            _known(force, force and force_name(force), "force", "energy/length, as in Hartree/Bohr"),
            _known(stress, stress and _stress_name(stress), "stress", _STRESS_CHOICES),
        )

    def otherwise(self, fallback: "Units") -> "Units":
        """Fill in the unknown units from the fallback."""
        return Units(*(own or other for own, other in zip(astuple(self), astuple(fallback), strict=True)))


ASE_UNITS = Units("eV", "Angstrom")


def energy_name(text: str) -> str | None:
    """Return the name in ENERGY that the text spells, or None."""
    return _name(text, _ENERGY_SPELLINGS)


def force_name(text: str) -> str | None:
    """Return the `energy/length` that the text spells, or None."""
    if _name(text, {"atomic": r"a\.?u\.?"}):
        return "Hartree/Bohr"
    # kcal/(mol*A) and kcal/mol/A are the same.
    energy, _, length = re.sub(r"\(mole?\W*(\w+)\)", r"mol/\1", text).rpartition("/")
    names = energy_name(energy), _name(length, _LENGTH_SPELLINGS)
    return "{}/{}".format(*names) if all(names) else None


def force_factor(name: str) -> float:
    """Return the size of this force unit in eV/Å."""
    energy, _, length = name.rpartition("/")
    return ENERGY[energy] / LENGTH[length]


def _stress_name(text: str) -> str | None:
    def plain(name: str) -> str:
        return re.sub(
            r"[\s^*]", "", name.lower().replace("³", "3").replace("angstrom", "a").replace("å", "a")
        )

    names = ["none", *STRESS, *(f"minus-{name}" for name in STRESS)]
    return next((name for name in names if plain(name) == plain(text)), None)


def _name(text: str, spellings: dict[str, str]) -> str | None:
    squeezed = re.sub(r"[\s()\[\]]", "", text).lower()
    return next((name for name, pattern in spellings.items() if re.fullmatch(pattern, squeezed)), None)


def _known(text: str | None, name: str | None, quantity: str, choices: str) -> str | None:
    if text and not name:
        raise InputError(
            f"{text!r} is not a known {quantity} unit. {quantity}_unit (--{quantity}-unit) takes {choices}."
        )
    return name or None

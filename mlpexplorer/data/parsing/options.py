"""What a user can say about a file, and what the names of its keys say about their values."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Literal

from mlpexplorer.data.units import Units, energy_name, force_name

NONE = "none"  # as a key: leave these labels out

_LONGEST = 500  # characters; the time to look for a unit in a key grows with their square
_ENERGY = re.compile(r"\w*energ(y|ies)\w*|e|ener?|ene|e(tot|pot|dft|scf|ref|total)|toten|pe|poteng")
_FORCES = re.compile(r"\w*forces?\w*|f|frc|f(tot|dft|ref)|\w*grad(ient)?s?|dedx")
_STRESS = re.compile(r"stress(es)?|virials?")
# Words that mark a setting, a statistic or a part of the label, and so not the label.
_OTHER = re.compile(
    r"kin(etic)?|cut(off)?|tol(erance)?|conv(ergence)?|mode|fermi|homo|lumo|orbitals?|band|zpe|zpve|zero"
    r"|smearing|weights?|sigma|std|var|min|max|mean|rms|rmse|mae|norm|err(or)?s?|units?|per|corr|old|he"
    r"|shift|offset|mask|ewald|locpot|nlpot|field|constants?|has|hull|mag|charges?"
)


@dataclass(frozen=True)
class ReadOptions:
    """The keywords of `read_dataset`. `given` holds the three units."""

    given: Units
    energy_key: str | None = None
    forces_key: str | None = None
    gradients: bool | None = None
    elements: tuple[str, ...] | None = None
    skip_incomplete: bool = False
    format: str | None = None
    skip_suspect: bool | None = None  # True leaves suspect frames out, False keeps them, None stops
    stress_key: str | None = None

    @cached_property
    def _named(self) -> dict[str, Literal["energy", "forces"]]:
        return {(self.energy_key or "").lower(): "energy", (self.forces_key or "").lower(): "forces"}

    def kind(self, key: str) -> Literal["energy", "forces"] | None:
        """Return the label for which a reader should collect this key, if any."""
        if self.energy_key == NONE:
            return None
        kind = self._named.get(key.lower()) or label_kind(key)
        return None if kind == "forces" and self.forces_key == NONE else kind

    def is_stress(self, key: str) -> bool:
        """Return whether a reader should collect this key as a stress or a virial."""
        if NONE in (self.energy_key, self.stress_key):
            return False
        return key.lower() == self.stress_key.lower() if self.stress_key else _names_stress(key)


def split_elements(elements: Sequence[str] | str | None) -> tuple[str, ...] | None:
    """Split "Cu Ag", "Cu,Ag" or a list into symbols."""
    words = elements.replace(",", " ").split() if isinstance(elements, str) else elements
    return tuple(map(str, words or ())) or None


def spell(**options: str | bool) -> str:
    """Write options for a message, as keywords and as flags: `energy_unit="eV" (--energy-unit eV)`."""
    keywords, flags = [], []
    for name, value in options.items():
        flag = name.replace("_", "-")
        if isinstance(value, bool):
            keywords.append(f"{name}={value}")
            flags.append(f"--{flag}" if value else f"--no-{flag}")
        else:
            keywords.append(f'{name}="{value}"')
            flags.append(f"--{flag} {value}")
    return f"{', '.join(keywords)} ({' '.join(flags)})"


@lru_cache(maxsize=4096)
def label_kind(key: str) -> Literal["energy", "forces"] | None:
    """Return the label that a key's name suggests, if any."""
    if len(key) > _LONGEST:
        return None
    words = _words(key)
    if any(map(_OTHER.fullmatch, words)):
        return None
    if any(map(_FORCES.fullmatch, words)):
        return "forces"
    return "energy" if any(map(_ENERGY.fullmatch, words)) else None


@lru_cache(maxsize=4096)
def _names_stress(key: str) -> bool:
    words = _words(key) if len(key) <= _LONGEST else []
    return any(map(_STRESS.fullmatch, words)) and not any(map(_OTHER.fullmatch, words))


def key_stem(key: str) -> str:
    """Return what an energy key shares with its forces key: `dft` in `dft_energy` and `DFT_force`."""
    words = "_".join(_words(key))
    label = r"(free_|total_|potential_)?(energy|energies|forces?|gradients?|grads?|(?<![^_])[ef](?![^_]))"
    return re.sub(label, "", words).strip("_")


def names_gradients(key: str) -> bool:
    return "grad" in key.lower() or "dedx" in key.lower()


@lru_cache(maxsize=4096)
def units_in(energy_key: str, forces_key: str) -> Units:
    """Return the units in keys such as `energy_kcal_mol` and `forces_eV_per_A`."""
    return Units(energy=_unit_suffix(energy_key)[1], force=force_name(_unit_suffix(forces_key)[1] or ""))


def _words(key: str) -> list[str]:
    """Split a key without its unit into lower-case words, also where it is in camel case."""
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|HE$)", "_", _unit_suffix(key)[0])
    return re.findall(r"[a-z0-9]+", name.lower())


def _unit_suffix(key: str) -> tuple[str, str | None]:
    """Split a key into its name and the unit at its end, if it has one."""
    for separator in re.finditer(r"[_(\[]", key):
        suffix = key[separator.end() :]
        if suffix == "Au":  # gold
            continue
        if name := energy_name(suffix) or force_name(re.sub(r"_(per_)?", "/", suffix)):
            return key[: separator.start()], name
    return key, None

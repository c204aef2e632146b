"""What the name of a key says about its values."""

import re
from functools import lru_cache
from typing import Literal

from mlpexplorer.data.units import Units, energy_name, force_name

_LONGEST = 500  # characters; the time to look for a unit in a key grows with their square
_ENERGY = re.compile(r"\w*energ(y|ies)\w*|e|ener?|ene|e(tot|pot|dft|scf|ref|total)|toten|pe|poteng")
_FORCES = re.compile(r"\w*forces?\w*|f|frc|f(tot|dft|ref)|\w*grad(ient)?s?|dedx")
# Words that mark a setting, a statistic or a part of the label, and so not the label.
_OTHER = re.compile(
    r"kin(etic)?|cut(off)?|tol(erance)?|conv(ergence)?|mode|fermi|homo|lumo|orbitals?|band|zpe|zpve|zero"
    r"|smearing|weights?|sigma|std|var|min|max|mean|rms|rmse|mae|norm|err(or)?s?|units?|per|corr|old|he"
    r"|shift|offset|mask|ewald|locpot|nlpot|field|constants?|has|hull|mag|charges?"
)


def _words(key: str) -> list[str]:
    return re.findall(r"[a-z0-9]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z][a-z]|HE$)", "_", key).lower())


@lru_cache(maxsize=4096)
def kind_of(key: str) -> Literal["energy", "forces"] | None:
    if len(key) > _LONGEST:
        return None
    words = _words(_without_unit(key))
    if any(map(_OTHER.fullmatch, words)):
        return None
    if any(map(_FORCES.fullmatch, words)):
        return "forces"
    return "energy" if any(map(_ENERGY.fullmatch, words)) else None


def stem(key: str) -> str:
    """What an energy key shares with its forces key: `dft` in `dft_energy` and `DFT_force`."""
    words = "_".join(_words(_without_unit(key)))
    label = r"(free_|total_|potential_)?(energy|energies|forces?|gradients?|grads?|(?<![^_])[ef](?![^_]))"
    return re.sub(label, "", words).strip("_")


def names_gradients(key: str) -> bool:
    return "grad" in key.lower() or "dedx" in key.lower()


def units_in(energy_key: str, forces_key: str) -> Units:
    """The units in keys such as `energy_kcal_mol` and `forces_eV_per_A`."""
    return Units(energy=_unit_suffix(energy_key)[1], force=force_name(_unit_suffix(forces_key)[1] or ""))


def _without_unit(key: str) -> str:
    return _unit_suffix(key)[0]


def _unit_suffix(key: str) -> tuple[str, str | None]:
    for separator in re.finditer(r"[_(\[]", key):
        suffix = key[separator.end() :]
        if suffix == "Au":  # gold
            continue
        if name := energy_name(suffix) or force_name(re.sub(r"_(per_)?", "/", suffix)):
            return key[: separator.start()], name
    return key, None

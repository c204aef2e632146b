"""The charge and the spin multiplicity, under keys or in the words of a comment."""

import re
from collections.abc import Mapping
from dataclasses import replace
from functools import lru_cache

import numpy as np

from mlpexplorer.data.limits import LARGEST
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.errors import InputError

# The ways in which a comment states the charge and the multiplicity.
_START = r"(?<![\w./=])"
_IS = r"""\s*(?:[=:]|\sis\s|\sof\s)?\s*["'(]?\s*"""
_VALUE = r"([-+]?\.?\d(?:[\w+/-]|[.,](?=\d))*)"
_CHARGE = r"(?:(?:total|tot|net|formal)[ _-]?)?(?:charge|chrg|chg)"
_MULTIPLICITY = r"(?:spin[ _-]?)?(?:multiplicity|multip|multi|mult)|2S ?\+ ?1"
_UNPAIRED = r"--uhf|uhf(?=\s*[=:])|n?_?unpaired(?:[ _]electrons)?"  # as xtb counts them
_SPIN_STATES = ["singlet", "doublet", "triplet", "quartet", "quintet", "sextet", "septet", "octet"]
STATE_KEYS = re.compile(f"{_CHARGE}|{_MULTIPLICITY}|uhf|{_UNPAIRED}", re.IGNORECASE)
_REMEDY = 'Write whole numbers there, as in "charge=-1 multiplicity=1".'
# A quick test of whether `stated_state` could find anything in a comment.
MAY_STATE = re.compile(r"(?i)ch[arg]{1,3}|mult|2S|uhf|unpaired|spin|[lt]et\b|^\s*[-+−]?\d\s+\d\s*$")
_ROLES = {"charge": f"{_CHARGE}|q", "multiplicity": f"{_MULTIPLICITY}|multiplicities", "spin": "spin"}
_DECIMALS = 3  # of a charge that is a sum of partial charges


@lru_cache(maxsize=4096)
def state_role(key: str) -> str:
    """Return "charge", "multiplicity", "unpaired" or "spin" for a key that gives one, or else ""."""
    roles = _ROLES | {"unpaired": f"uhf|{_UNPAIRED}"}
    return next((role for role, pattern in roles.items() if re.fullmatch(pattern, key, re.IGNORECASE)), "")


def note_states(contents: Contents, found: Mapping[str, Mapping[int, float] | np.ndarray]) -> None:
    """Set the charges and multiplicities. `found` has values by role, for all frames or for some."""
    if not found:
        return
    frames = contents.geometry
    values = {role: np.full(len(frames), np.nan) for role in (*_ROLES, "unpaired")}
    for role, given in found.items():
        if isinstance(given, Mapping):
            values[role][list(given)] = list(given.values())
        else:
            values[role][:] = given
        values[role][~(np.abs(values[role]) < LARGEST)] = np.nan
    charges, spins = values["charge"].round(_DECIMALS) + 0.0, values["spin"]
    multiplicities = np.where(
        np.isnan(values["multiplicity"]), values["unpaired"] + 1, values["multiplicity"]
    )
    if (needed := np.isnan(multiplicities) & ~np.isnan(spins)).any():
        # `spin` is 2S+1 for MACE and fairchem, and 2S for PySCF. The number of electrons tells which.
        electrons = np.add.reduceat(frames.numbers, frames.starts) - np.nan_to_num(charges)
        parities = set((electrons + spins)[needed] % 2)
        if parities in ({0}, {1}):
            multiplicities[needed] = spins[needed] + (parities == {0})
        else:
            contents.warnings.append("Its spin is neither 2S nor 2S+1 in all frames, and is left out.")
    multiplicities[multiplicities < 1] = np.nan
    contents.geometry = replace(
        frames,
        charges=None if np.isnan(charges).all() else charges,
        multiplicities=None if np.isnan(multiplicities).all() else multiplicities,
    )
    contents.keys = [key for key in contents.keys if state_role(key) not in found]


def stated_state(comment: str, protons: int) -> dict[str, int]:
    """Return the charge and multiplicity that the comment gives. `protons` sums the atomic numbers."""
    text = " ".join(comment.replace("−", "-").split())
    if pair := re.fullmatch(r"([-+]?\d) ([1-9])", text):
        return _bare_pair(pair[1], int(pair[2]), protons)
    both = rf"{_START}{_CHARGE}(?: ?[,/&] ?| and | )(?:{_MULTIPLICITY}){_IS}([-+]?\d+)[ ,/]+(\d+)\b"
    text = re.sub(both, r"charge=\1 mult=\2", text, flags=re.IGNORECASE)
    charges = _values(_CHARGE, text) or {int(n) for n in re.findall(r"(?i)(?<!\S)([-+]\d+) charge\b", text)}
    spins = _values(_MULTIPLICITY, text) | {unpaired + 1 for unpaired in _values(_UNPAIRED, text)}
    words = re.split(r"[\s,;:()]+", text.lower().rstrip("."))
    spins |= {multiplicity for multiplicity, name in enumerate(_SPIN_STATES, 1) if name in words}
    state = {}
    for name, values in ("charge", charges), ("multiplicity", spins):
        if len(values) > 1:
            raise InputError(f"states the {name} as {' and as '.join(map(str, sorted(values)))}. Keep one.")
        if values:
            state[name] = values.pop()
    if state.get("multiplicity", 1) < 1:
        raise InputError(f"states a multiplicity of {state['multiplicity']}, but 2S+1 is at least 1.")
    # `spin=` is a key of extended XYZ, which goes as it is to the calculators that know it.
    if "multiplicity" not in state and (spin := re.search(rf"(?i){_START}spin(?! ?=){_IS}{_VALUE}", text)):
        if spin[1] != "0":
            raise InputError(f'says "{spin[0]}", which may mean S, 2S or 2S+1. {_REMEDY}')
        state["multiplicity"] = 1
    return state


def _values(key: str, text: str) -> set[int]:
    values = set()
    for found in re.finditer(rf"{_START}(?:{key}){_IS}{_VALUE}", text, re.IGNORECASE):
        if not (number := re.fullmatch(r"([-+]?\d{1,4})(?:\.0+)?e?|(\d{1,4})([-+])", found[1])):
            raise InputError(f'says "{found[0]}". {_REMEDY}')
        values.add(int(number[1] or number[3] + number[2]))
    return values


def _bare_pair(charge: str, multiplicity: int, protons: int) -> dict[str, int]:
    """Read a pair such as Gaussian's "-1 1". Numbers that the electrons rule out mean something else."""
    if (protons - int(charge) + multiplicity) % 2 == 0:
        return {}
    if charge[0] not in "+-0":
        raise InputError(f"may be a charge and a multiplicity, or may number the frame. {_REMEDY}")
    return {"charge": int(charge), "multiplicity": multiplicity}

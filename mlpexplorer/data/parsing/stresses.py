"""Stresses and virials under keys, as rows of six in ASE's sign and Voigt order: xx, yy, zz, yz, xz, xy.

A stress is positive under tension. A virial is minus the stress times the volume, as QUIP, MACE, NequIP,
DeePMD and GPUMD all define it.
"""

import re
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
from ase.stress import full_3x3_to_voigt_6_stress
from ase.units import GPa
from numpy.typing import ArrayLike

from mlpexplorer.data.limits import LARGEST
from mlpexplorer.data.parsing.contents import Contents, nan_to_inf
from mlpexplorer.data.parsing.options import NONE, ReadOptions, key_stem, spell
from mlpexplorer.data.parsing.tables import plain_numbers
from mlpexplorer.data.units import ENERGY, LENGTH, Units

KBAR = 0.1 * GPa  # eV/Å³
_PRESSURE_UNIT = re.compile(r"(?i)(?<![a-z])(?:[gmk]?pa|k?bar|kb|atm)(?![a-z])")
_ROUNDED, _TINY = 1e-3, 1e-6  # relative and absolute; two keys that differ by less are one label


def tensor(value: Any) -> np.ndarray | None:
    """Return the row for six or nine numbers, or for their text. It is None for what is no tensor."""
    if isinstance(value, str):
        value = re.findall(r"[^\s,\[\]{}]+", plain_numbers(value).removeprefix("_JSON"))
    try:
        values = np.asarray(value, float).ravel()
    except (TypeError, ValueError):
        return np.full(6, np.inf) if isinstance(value, list) and len(value) in (6, 9) else None
    return tensors(values, 1)[0] if values.size in (6, 9) else None


def tensors(values: np.ndarray, frames: int) -> np.ndarray:
    """Return the rows for six or nine numbers a frame."""
    rows = values.reshape(frames, -1)
    with np.errstate(all="ignore"):
        return nan_to_inf(rows if rows.shape[1] == 6 else full_3x3_to_voigt_6_stress(rows.reshape(-1, 3, 3)))


def column(found: Mapping[int, ArrayLike], frames: int) -> np.ndarray:
    """Stack the rows that some frames have, with NaN for the others."""
    rows = np.full((frames, 6), np.nan)
    rows[list(found)] = list(found.values())
    return rows


def choose_stresses(
    contents: Contents, options: ReadOptions, energy_key: str, units: Units
) -> np.ndarray | None:
    """Return the stresses that belong to these energies, in the file's energy per length cubed.

    What is unclear is left out with a warning, since the energies and forces are of use without it.
    """
    candidates = {}
    for key in _keys(contents, options, energy_key):
        rows = _as_stresses(key, contents, replace(units, stress=options.given.stress))
        if not np.isnan(rows).all():
            candidates[key] = rows
    merged = None
    for rows in candidates.values():
        if merged is not None and (np.abs(rows - merged) > _ROUNDED * np.abs(merged) + _TINY).any():
            contents.warnings.append(
                f"Its stresses are left out, since {' and '.join(candidates)} disagree. "
                f"Choose with {spell(stress_key='KEY')}."
            )
            return None
        merged = rows if merged is None else np.where(np.isnan(merged), rows, merged)
    contents.keys = [key for key in contents.keys if key not in candidates]
    return merged


def _keys(contents: Contents, options: ReadOptions, energy_key: str) -> list[str]:
    """Return the key that was asked for, or else those that no other energy has a claim to."""
    if options.stress_key == NONE:
        return []
    if options.stress_key:
        return [key for key in contents.stresses if key.lower() == options.stress_key.lower()]
    others = {key_stem(key) for key in contents.energies}
    matching = [key for key in contents.stresses if _stem(key) == key_stem(energy_key)]
    return matching or [key for key in contents.stresses if _stem(key) not in others]


def _stem(key: str) -> str:
    return key_stem(re.sub(r"(?i)(stress(es)?|virials?)(_tensor)?", "energy", _PRESSURE_UNIT.sub("", key)))


def _as_stresses(key: str, contents: Contents, units: Units) -> np.ndarray:
    """Convert one key's rows, with NaN for those that are no label."""
    rows, frames = contents.stresses[key], contents.geometry
    virial = "virial" in key.lower() and "stress" not in key.lower()
    unit = _PRESSURE_UNIT.search(key if virial else f"{key} {contents.stated.get('stress', '')}")
    factor = -1.0 if virial else 1.0
    if units.stress and (_PRESSURE_UNIT.search(units.stress) or (virial and "virial" in units.stress)):
        factor, virial = 1.0, False  # the user's unit is applied later, to the numbers as they stand
    elif unit and unit[0].lower() == "gpa" and not virial:
        factor = GPa * LENGTH[units.length or "Angstrom"] ** 3 / ENERGY[units.energy or "eV"]
    elif unit:  # VASP and pw.x print kbar with the other sign, and scripts may or may not turn it
        contents.warnings.append(
            f"Its {key} is left out, since in {unit[0]} its sign is unclear. If it is positive under "
            f"compression, as in VASP, pass {spell(stress_unit=f'minus-{unit[0]}')}, and else omit minus-."
        )
        factor = np.nan
    if (faulty := (np.abs(rows) >= LARGEST).any(1)).any():
        contents.warnings.append(f"Its {key} is not finite in {frames.place(np.flatnonzero(faulty))}.")
    volumes = frames.volumes
    # Writers fill in zeros where the format has no way to leave a stress out.
    rows = np.where((rows.any(1) & ~faulty & (volumes > 0))[:, None], rows * factor, np.nan)
    return rows / volumes[:, None] if virial else rows

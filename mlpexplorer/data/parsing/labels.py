"""Choosing the energies, forces and stresses among a file's candidates."""

from dataclasses import replace
from itertools import combinations

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.options import NONE, ReadOptions, key_stem, names_gradients, spell, units_in
from mlpexplorer.data.parsing.stresses import choose_stresses
from mlpexplorer.errors import InputError

Candidates = dict[str, np.ndarray]
_SMEARING = 0.1  # per atom; a free energy that differs more from its energy is not the electronic one
_PART = 0.01  # beside a total energy, a number this much smaller is a part of it or a difference
_AGREEING = 1e-6  # two keys that differ by less are one label, written with different rounding


def choose_labels(contents: Contents, options: ReadOptions) -> tuple[Dataset, str, str]:
    """Return the labelled frames in the file's own units and sign, and the two keys used, or ""."""
    frames = contents.geometry
    if options.energy_key == NONE:
        return frames, "", ""
    energies, forces = contents.energies, contents.forces
    if options.energy_key:
        energies = _named(energies, "energy_key", options.energy_key, contents)
    else:
        energies = _prefer_free_energy(energies, frames.sizes)
    if options.forces_key == NONE:
        forces = {}
    elif options.forces_key:
        forces = _named(forces, "forces_key", options.forces_key, contents)
    energies, forces = _merge_agreeing(energies, contents), _merge_agreeing(forces, contents)

    if options.forces_key:
        energies = _matching(energies, forces) or energies
    elif options.energy_key and forces:
        # Forces that belong to another of the file's energies are no labels for this one.
        others = {key_stem(key) for key in contents.energies}
        unclaimed = {key: values for key, values in forces.items() if key_stem(key) not in others}
        if not (suitable := _matching(forces, energies) or unclaimed):
            raise InputError(
                f"Its forces ({', '.join(forces)}) belong to other energies than {options.energy_key}. "
                f"Pass {spell(forces_key='KEY')} to use them, or {spell(forces_key=NONE)}."
            )
        forces = suitable
    if len(forces) == 1 and len(total := _matching(energies, forces)) == 1:
        least = _PART * np.median(_magnitudes(*total.values()))
        energies = {key: values for key, values in energies.items() if not _magnitudes(values).max() < least}
    _require_one(energies, forces)
    if forces and not energies:
        raise InputError(
            f"It has forces ({', '.join(forces)}) but no energies. {contents.other_keys()}"
            f"Pass {spell(energy_key='KEY')}, or {spell(energy_key=NONE)} for the geometries alone."
        )
    energy_key, forces_key = next(iter(energies), ""), next(iter(forces), "")
    labelled = replace(frames, energies=energies.get(energy_key), flat_forces=forces.get(forces_key))
    if energy_key and options.stress_key and options.stress_key != NONE:
        _named(contents.stresses, "stress_key", options.stress_key, contents)
    if energy_key and contents.stresses:
        stated = contents.stated_units(energy_key, "", options.given).otherwise(units_in(energy_key, ""))
        units = options.given.otherwise(stated).otherwise(contents.convention)
        labelled = replace(labelled, stresses=choose_stresses(contents, options, energy_key, units))
    return labelled, energy_key, forces_key


def _named(candidates: Candidates, option: str, name: str, contents: Contents) -> Candidates:
    """Return the key that was asked for, with its gaps filled from frames that spell it in another case."""
    keys = sorted((key for key in candidates if key.lower() == name.lower()), key=lambda key: key != name)
    if not keys:
        raise InputError(
            f"It has no usable key for {spell(**{option: name})}. "
            f"Candidates: {', '.join(candidates) or 'none'}. {contents.other_keys()}".strip()
        )
    values = candidates[keys[0]]
    for key in keys[1:]:
        values = _filled(values, candidates[key])
    return {keys[0]: values}


def _prefer_free_energy(energies: Candidates, sizes: np.ndarray) -> Candidates:
    """Replace each energy by its free energy, of which the forces are derivatives under smearing."""
    chosen = dict(energies)
    for key, free in energies.items():
        plain = key.replace("free_energy", "energy")
        if plain != key and plain in chosen and not (_gap(free, chosen[plain]) > _SMEARING * sizes).any():
            chosen[key] = _filled(free, chosen.pop(plain))
    return chosen


def _merge_agreeing(candidates: Candidates, contents: Contents) -> Candidates:
    """Merge the keys that agree in every frame that has more than one of them."""
    merged = dict(candidates)
    for first, second in combinations(candidates, 2):
        if first not in merged or second not in merged:
            continue
        same_sign = names_gradients(first) == names_gradients(second)
        gap = _gap(merged[first], merged[second] if same_sign else -merged[second])
        if (gap > _AGREEING).any():
            continue
        if np.isnan(gap).all() and first.lower() != second.lower():
            if not same_sign or units_in(first, first) != units_in(second, second):
                continue
            contents.warnings.append(
                f"Some frames are labelled by {first} and others by {second}; both are used."
            )
        other = merged.pop(second)
        if same_sign:
            merged[first] = _filled(merged[first], other)
    return merged


def _gap(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return the absolute difference, with NaN where either is not finite."""
    both = np.isfinite(first) & np.isfinite(second)
    return np.abs(np.subtract(first, second, out=np.full(first.shape, np.nan), where=both))


def _filled(values: np.ndarray, fallback: np.ndarray) -> np.ndarray:
    return np.where(np.isnan(values), fallback, values)


def _magnitudes(energies: np.ndarray) -> np.ndarray:
    return np.abs(energies[np.isfinite(energies)]) if np.isfinite(energies).any() else np.zeros(1)


def _matching(candidates: Candidates, partners: Candidates) -> Candidates:
    """Return the candidates that share a stem with a partner, as `dft_energy` does with `dft_forces`."""
    stems = {key_stem(key) for key in partners}
    return {key: values for key, values in candidates.items() if key_stem(key) in stems}


def _require_one(energies: Candidates, forces: Candidates) -> None:
    rivals = {
        option: f"{label} that disagree: {', '.join(keys)}"
        for option, label, keys in [("energy_key", "energies", energies), ("forces_key", "forces", forces)]
        if len(keys) > 1
    }
    if rivals:
        choose = spell(**dict.fromkeys(rivals, "KEY"))
        raise InputError(f"It has several {'; and several '.join(rivals.values())}. Choose with {choose}.")

"""Files in one folder that report the same run, as OUTCAR and vasprun.xml do.

Their frames are compared, since names prove nothing: OUTCAR.1 and vasprun.xml may be two runs.
"""

from collections import defaultdict
from dataclasses import replace
from itertools import combinations

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import duplicate_groups
from mlpexplorer.data.gathering.parts import Part
from mlpexplorer.data.parsing.packed import SUFFIXES
from mlpexplorer.data.units import ENERGY, LENGTH, energy_name

_SAME_ENERGY = 1e-3  # eV; two files of one run differ by their rounding, and another method by far more
_FURTHEST = 1e6  # Å; larger coordinates are faults, which a later check names


def count_once(parts: list[Part]) -> list[Part]:
    """Leave out each file whose frames another file in its folder holds too."""
    folders: dict[str, list[Part]] = defaultdict(list)
    for part in parts:
        folders[part.entry.folder].append(part)
    crowded = [sorted(files, key=_worth, reverse=True) for files in folders.values() if _may_repeat(files)]
    if not crowded:
        return parts
    geometries = iter(duplicate_groups(Dataset.concatenate([_in_angstrom(p) for f in crowded for p in f])))
    repeats = set()
    for files in crowded:
        held: dict[int, list[tuple[Part, int]]] = defaultdict(list)  # the kept frames of each geometry
        for part in files:
            own = [next(geometries) for _ in range(len(part.contents.geometry))]
            twins = [_twin(part, frame, held[geometry]) for frame, geometry in enumerate(own)]
            # Energies alone beside their run's forces are a by-product, such as ORCA's trajectory.
            fuller = (
                []
                if part.contents.forces
                else [twin[0] for twin in twins if twin and twin[0].contents.forces]
            )
            if fuller and not all(twins):
                fuller[0].contents.warnings.append(
                    f"{part.entry.name} has the same run without forces, and is not read."
                )
            for frame, reason in part.contents.unconverged.items():  # which only one of the files may tell
                if twin := twins[frame]:
                    twin[0].contents.unconverged.setdefault(twin[1], reason)
            if all(twins) or fuller:
                repeats.add(part.entry.path)
                continue
            for frame, geometry in enumerate(own):
                held[geometry].append((part, frame))
    return [part for part in parts if part.entry.path not in repeats]


def _may_repeat(files: list[Part]) -> bool:
    if len(files) < 2:
        return False
    kinds = {part.entry.format: part for part in files}.values()
    return len(set(map(_plain_name, files))) < len(files) or any(
        _rivals(*two) for two in combinations(kinds, 2)
    )


def _rivals(one: Part, other: Part) -> bool:
    """Return whether the two may be one run. Files of one format are as many jobs, even if they are equal."""
    if one.entry.format == other.entry.format:
        return _plain_name(one) == _plain_name(other)
    return one.entry.is_output or other.entry.is_output


def _plain_name(part: Part) -> str:
    """VASP's ML_ABN continues ML_AB."""
    path = part.entry.path
    return (path.stem if path.suffix in SUFFIXES else path.name).replace("ML_ABN", "ML_AB")


def _worth(part: Part) -> tuple[bool, int, bool, bool, bool]:
    contents = part.contents
    return (
        bool(contents.forces),
        len(contents.geometry),
        not contents.cut_short,
        bool(contents.stresses),
        part.entry.is_output,
    )


def _twin(part: Part, frame: int, others: list[tuple[Part, int]]) -> tuple[Part, int] | None:
    for other, at in others:
        if _rivals(part, other):
            gaps = np.abs(_energies(part, frame)[:, None] - _energies(other, at))
            if not gaps.size or gaps.min() < _SAME_ENERGY:
                return other, at
    return None


def _energies(part: Part, frame: int) -> np.ndarray:
    """Return the frame's candidate energies in eV, or none if their unit is unknown."""
    contents, found = part.contents, []
    for key, values in contents.energies.items():
        unit = energy_name(contents.stated.get(key) or contents.stated.get("energy", ""))
        if (unit := unit or contents.convention.energy) and np.isfinite(values[frame]):
            found.append(values[frame] * ENERGY[unit])
    return np.array(found)


def _in_angstrom(part: Part) -> Dataset:
    frames, unit = (
        part.contents.geometry,
        part.contents.stated.get("length") or part.contents.convention.length,
    )
    lengths = {name: getattr(frames, name) * LENGTH.get(unit or "", 1) for name in ("positions", "cells")}
    return replace(
        frames, **{name: np.nan_to_num(x).clip(-_FURTHEST, _FURTHEST) for name, x in lengths.items()}
    )

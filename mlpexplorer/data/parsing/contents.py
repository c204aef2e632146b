"""What a reader finds in a file, before any label is chosen or any unit converted."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TextIO

import numpy as np
from ase.data import atomic_numbers
from numpy.typing import ArrayLike

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.units import Units, energy_name
from mlpexplorer.errors import InputError

# The keys under which files state their units.
UNIT_KEYS = {
    **dict.fromkeys(["energy_unit", "energy_units", "e_unit", "e_units", "units", "unit"], "energy"),
    **dict.fromkeys(["length_unit", "length_units", "r_unit", "distance_unit", "_distance_unit"], "length"),
    **dict.fromkeys(["force_unit", "force_units", "forces_unit", "forces_units", "f_unit"], "force"),
    **dict.fromkeys(["stress_unit", "stress_units"], "stress"),
}
_ELEMENTS = {**atomic_numbers, "D": 1, "T": 1}


@dataclass
class Contents:
    """A file's frames and candidate labels, in its own units and sign."""

    geometry: Dataset
    # Candidate labels by key, NaN where a frame lacks the key. Energies go through `nan_to_inf`.
    energies: dict[str, np.ndarray] = field(default_factory=dict)  # (frames,)
    forces: dict[str, np.ndarray] = field(default_factory=dict)  # (all atoms, 3)
    keys: list[str] = field(default_factory=list)  # every key in the file, for messages
    # Units as the file spells them, under "energy", "length", "force" or a label's own key.
    stated: dict[str, str] = field(default_factory=dict)
    convention: Units = field(default_factory=Units)  # the customary units of the format
    gradients: bool = False  # whether the format holds minus the forces
    format: str = ""
    description: str = ""
    cut_short: str = ""  # what is wrong with the frame that follows these
    unconverged: dict[int, str] = field(default_factory=dict)  # by frame, why its SCF counts as failed
    warnings: list[str] = field(default_factory=list)
    # Candidate stresses and virials by key, (frames, 6) in Voigt order. A key with "virial" holds those.
    stresses: dict[str, np.ndarray] = field(default_factory=dict)

    def stated_units(self, energy_key: str, forces_key: str, given: Units) -> Units:
        """Parse the stated units that the user has not given, so an option gets past an unknown spelling."""
        energy = self.stated.get(energy_key) or self.stated.get("energy")
        force = self.stated.get(forces_key) or self.stated.get("force")
        return Units.parse(
            energy if energy_key and not given.energy else None,
            None if given.length else self.stated.get("length"),
            force if forces_key and not given.force else None,
        )

    def other_keys(self) -> str:
        return f"Its keys are: {', '.join(self.keys[:40])}. " if self.keys else ""


def concatenate(parts: Sequence[Contents]) -> Contents:
    """Join the frames of all the parts, keeping the first one's format."""
    if len(parts) == 1:
        return parts[0]
    stated: dict[str, str] = {}
    for part in parts:
        for key, unit in part.stated.items():
            state_unit(stated, key, unit)

    def column(kind: str, key: str) -> np.ndarray:
        pieces = []
        for part in parts:
            if (values := getattr(part, kind).get(key)) is None:
                frames, rows = len(part.geometry), part.geometry.positions.shape
                values = np.full({"energies": frames, "forces": rows, "stresses": (frames, 6)}[kind], np.nan)
            pieces.append(values)
        return np.concatenate(pieces)

    return replace(
        parts[0],
        geometry=Dataset.concatenate([part.geometry for part in parts]),
        energies={key: column("energies", key) for key in _union(part.energies for part in parts)},
        forces={key: column("forces", key) for key in _union(part.forces for part in parts)},
        stresses={key: column("stresses", key) for key in _union(part.stresses for part in parts)},
        keys=_union(part.keys for part in parts),
        warnings=_union(part.warnings for part in parts),
        stated=stated,
    )


def state_unit(stated: dict[str, str], key: str, unit: str) -> None:
    """Record a unit, and refuse one that differs from that of an earlier frame."""
    known = stated.setdefault(key, unit)
    if known != unit and (energy_name(known) or known.lower()) != (energy_name(unit) or unit.lower()):
        raise InputError(f"Its frames state different units for {key}: {known} and {unit}. Split the file.")


def note_units(stated: dict[str, str], key: str, value: object) -> None:
    """Record the value of a key such as `energy_unit`. A bare `units` may also name a LAMMPS style."""
    quantity = UNIT_KEYS.get(key.lower())
    if quantity and isinstance(value, str) and value and ("_" in key or energy_name(value)):
        state_unit(stated, quantity, value)


def element_numbers(labels: np.ndarray) -> np.ndarray:
    """Convert numbers or symbols, in any case and with any running index, to atomic numbers or else -1."""
    if labels.dtype.kind in "iuf":
        known = (labels >= 0) & (labels <= 118) & (labels == labels.round())
        return np.where(known, labels.astype(float), -1).astype(int)
    distinct, inverse = np.unique(labels, return_inverse=True)
    return np.array([_element_number(label) for label in distinct.astype(str)], int)[inverse]


def _element_number(label: str) -> int:
    if re.fullmatch(r"\d{1,3}(\.0*)?", label):
        return int(float(label)) if float(label) <= 118 else -1
    return _ELEMENTS.get(label.strip().rstrip("0123456789").capitalize(), -1)


def nan_to_inf(energies: ArrayLike) -> np.ndarray:
    """Make a NaN in the file infinite. It is a fault, whereas NaN here marks a frame without a label."""
    return np.where(np.isnan(np.asarray(energies)), np.inf, energies)


def open_text(path: Path) -> TextIO:
    # Only comments hold more than ASCII, so a byte in another encoding harms nothing.
    return path.open(encoding="utf-8-sig", errors="replace")


def _union(groups: Iterable[Iterable[str]]) -> list[str]:
    return list(dict.fromkeys(key for group in groups for key in group))

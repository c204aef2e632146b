"""What a data set holds, as plain values."""

from collections import Counter
from dataclasses import asdict, replace
from typing import Any

import numpy as np
from ase.symbols import Symbols

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import duplicate_groups
from mlpexplorer.data.units import ENERGY

_CONFLICT = 1e-3  # eV between two energies of one geometry; less may be the noise of the SCF
_COARSE = 1e-4  # eV; energies that are rounded in finer steps get no note
_ZERO_FORCES = 0.05  # the share of atoms with no force at all that symmetry may well explain
_STATE, _LISTED_STATES = ("charge", "multiplicity"), 6


def summarise(dataset: Dataset) -> dict[str, Any]:
    """Summarise a data set in values that JSON can hold. Energies are in eV, and forces in eV/Å."""
    labelled = dataset.labelled()
    first = duplicate_groups(dataset)
    repeats = np.flatnonzero(first != np.arange(len(dataset)))
    gaps = 0 if dataset.energies is None else dataset.energies - dataset.energies[first]
    per_atom = None if labelled.energies is None else labelled.energies / labelled.sizes
    stresses = np.empty((0, 6)) if dataset.stresses is None else dataset.stresses
    stresses, source = stresses[~np.isnan(stresses).any(1)], dataset.source
    suspects = [{"place": each.place, "reason": each.reason} for each in (source.suspects if source else ())]
    return {
        "frames": len(dataset),
        "labelled_frames": 0 if dataset.energies is None else len(labelled),
        "periodic_frames": int(dataset.pbc.any(1).sum()),
        "isolated_atom_frames": int(np.sum((dataset.sizes == 1) & ~dataset.pbc.any(1))),
        "atoms": {"min": int(dataset.sizes.min()), "max": int(dataset.sizes.max())},
        "elements": list(Symbols(np.unique(dataset.numbers))),
        "compositions": _compositions(dataset),
        "same_atom_order": not dataset.systems.any(),
        "energy_eV": _range(labelled.energies),
        "energy_per_atom_eV": _range(per_atom),
        "force_component_eV_per_Angstrom": _range(labelled.flat_forces),
        "stress_frames": len(stresses),
        "stress_component_eV_per_Angstrom3": _range(stresses if len(stresses) else None),
        "states": _states(dataset),
        "files": dict(Counter([] if dataset.files is None else dataset.files.tolist())),
        "duplicates": len(repeats),
        "duplicate_examples": [[int(first[frame]), int(frame)] for frame in repeats[:5]],
        "duplicate_places": [[dataset.place(first[frame]), dataset.place(frame)] for frame in repeats[:5]],
        "duplicates_with_other_energies": int(np.sum(np.abs(gaps) > _CONFLICT)),
        "notes": _notes(labelled),
        "source": source
        and {key: value for key, value in asdict(replace(source, suspects=())).items() if key != "suspects"},
        "suspects": suspects,
    }


def describe_states(states: list[dict[str, Any]]) -> str:
    """Word the summary's states, as in "charge -1, multiplicity 1 (20); not stated (5)"."""

    def words(state: dict[str, Any]) -> str:
        stated = [f"{name} {state[name]:g}" for name in _STATE if state[name] is not None]
        return f"{', '.join(stated) or 'not stated'} ({state['frames']:,})"

    rest = [f"{len(states) - _LISTED_STATES} more"] * (len(states) > _LISTED_STATES)
    return "; ".join([*map(words, states[:_LISTED_STATES]), *rest])


def _states(dataset: Dataset) -> list[dict[str, Any]]:
    """Count the frames by charge and multiplicity, the most frequent first. Empty if no frame states any."""
    if dataset.charges is None and dataset.multiplicities is None:
        return []
    columns = (
        [None] * len(dataset) if values is None else np.where(np.isnan(values), None, values).tolist()
        for values in (dataset.charges, dataset.multiplicities)
    )
    counts = Counter(zip(*columns, strict=True)).most_common()
    return [dict(zip(_STATE, state, strict=True), frames=frames) for state, frames in counts]


def _compositions(dataset: Dataset) -> dict[str, int]:
    """Count the frames by formula, the most frequent first."""
    _, examples, counts = np.unique(dataset.systems, return_index=True, return_counts=True)
    frames: Counter[str] = Counter()
    for start, size, count in zip(dataset.starts[examples], dataset.sizes[examples], counts, strict=True):
        frames[Symbols(dataset.numbers[start : start + size]).get_chemical_formula()] += int(count)
    return dict(frames.most_common())


def _range(values: np.ndarray | None) -> dict[str, float] | None:
    if values is None:
        return None
    return {name: float(getattr(values, name)()) for name in ("min", "max", "mean", "std")}


def _notes(dataset: Dataset) -> list[str]:
    notes = []
    # Files of several kinds have no one unit.
    unit = dataset.source and ENERGY.get(dataset.source.units.energy or "eV")
    if dataset.energies is not None and unit:
        written = dataset.energies / unit
        step = np.spacing(np.abs(written).max().astype(np.float32)) * unit
        if step > _COARSE and len(dataset) > 2 and np.allclose(written, written.astype(np.float32), 1e-14, 0):
            notes.append(f"The energies are in single precision, in steps of up to {1000 * step:.2g} meV.")
    if dataset.flat_forces is not None:
        resting = ~dataset.flat_forces.any(1) & (dataset.sizes > 1)[dataset.owners]
        if resting.mean() > _ZERO_FORCES:
            notes.append(
                f"{resting.mean():.0%} of the atoms have a force of exactly zero. Unless symmetry explains "
                "it, a constraint has erased their forces, and they are no labels to train on."
            )
    return notes

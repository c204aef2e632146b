"""What a run folder belongs to, and the refusal of a folder that belongs to something else."""

import shutil
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms
from ase.io import jsonio

from mlpexplorer.calculators.electrons import ElectronicState, state_in_arrays, state_in_settings
from mlpexplorer.calculators.identity import (
    Identity,
    differences,
    identity,
    is_transparent,
    must_repeat_exactly,
)
from mlpexplorer.calculators.source import is_network, wrapped_by
from mlpexplorer.calculators.true_calculator import Evaluator, Failure, Outcome, SinglePoint, geometry_of
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.runs.journal import Journal, Record
from mlpexplorer.runs.ranks import agreed, on_first_rank
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.result import FILES

# How far a repeated call may differ, in eV and eV/Å.
SAME_SCF = 0.002, 0.03  # two runs of one SCF differ by less, and a barrier is not changed visibly by as much
SAME_NETWORK = 1e-4, 0.003  # single precision, with sums in any order
SAME_FORMULA = 1e-5, 1e-4


def storable(atoms: Atoms) -> Atoms:
    """A copy that a journal can hold."""
    copy = atoms.copy()
    copy.info = {}
    for key, value in atoms.info.items():
        with suppress(TypeError):  # `info` may hold any object, and a file cannot
            copy.info |= jsonio.decode(jsonio.encode({key: value}), always_array=False)
    return copy


def header_for(kind: str, waypoints: list[Atoms], calculator: Identity, choices: Record) -> Record:
    return {
        "kind": kind,
        "initial": storable(waypoints[0]),
        "waypoints": np.array([atoms.positions for atoms in waypoints]),
        "choices": choices,  # the options that the calls so far rest on
        "calculator": calculator,
    }


def check_folder(
    journal: Journal,
    header: Record,
    differs: Callable[[Record, Record], str | None] | None = None,
    files: tuple[str, ...] = FILES,
) -> None:
    """All but the calculator, which may take a call to tell. The defaults are those of a search."""
    if journal.resumed:
        problem = (differs or difference)(journal.header, header)
    else:
        taken = [name for name in files if journal.folder and (journal.folder / name).exists()]
        problem = f"a {taken[0]} that this run would overwrite" if taken else None
    if problem := agreed(problem):
        raise InputError(f"{journal.folder} holds {problem}. Nothing in it was changed; use another folder.")


def difference(stored: Record, header: Record) -> str | None:
    """How the run in a folder differs from the one that `header` describes, if it does."""
    if stored.get("kind") != header["kind"]:
        return "another kind of run"
    old, new = _facts(stored), _facts(header)
    for name, value in new.items():
        if not _same(value, old[name]):
            return f"a search with other end points (they differ in {name})"
    for name, was, now in zip(ElectronicState._fields, _state(stored), _state(header), strict=True):
        if was != now:
            return f"a search with {name} {was:g}, not {now:g}"
    ours, theirs = stored["initial"], header["initial"]
    for name, key, array in (
        ("charges", "charge", "initial_charges"),
        ("magnetic moments", "spin", "initial_magmoms"),
    ):
        # For a stated total we fill the array ourselves, as the calculator needs it.
        own = key not in theirs.info or theirs.pbc.any()
        if own and not _same(*(atoms.arrays.get(array, np.zeros(len(atoms))) for atoms in (ours, theirs))):
            return f"a search with other end points (they differ in {name})"
    for name, value in header["choices"].items():
        if not _same(value, stored["choices"][name]):
            return f"a search with another choice of {name}"
    return None


def _same(left: Any, right: Any) -> bool:
    return np.shape(left) == np.shape(right) and np.allclose(left, right, rtol=0, atol=1e-6)


def _facts(header: Record) -> dict[str, Any]:
    atoms = header["initial"]
    return {
        "atoms": atoms.numbers,
        "masses": atoms.get_masses().round(2),  # an isotope changes the rate, and a last digit does not
        "cell": np.column_stack([atoms.cell, atoms.pbc]),
        "constraints": FreeCoordinates(atoms).projectors(),
        "positions": header["waypoints"][[0, -1]],
        "the first path": header["waypoints"],
        "tags": atoms.get_tags(),
    }


def _state(header: Record) -> tuple[float, float]:
    """The charge and the multiplicity that a search was given, or else the lowest."""
    atoms, info = header["initial"], header["initial"].info
    stated = [info.get("charge"), info.get("multiplicity") or info.get("spin") or None]
    state = state_in_settings(header["calculator"]).otherwise(
        ElectronicState(*(value if isinstance(value, int | float) else None for value in stated))  # type: ignore[arg-type]
    )
    charge = state.otherwise(state_in_arrays(atoms)).charge or 0
    return charge, state.multiplicity or 1 + round(atoms.numbers.sum() - charge) % 2


def check_calculator(
    stored: Identity,
    calculator: Any,
    call: SinglePoint,
    repeat: Callable[[], Outcome],
    whose: str,
    folder: Path | None = None,
) -> None:
    """Refuses a calculator other than the one that made `call`. `repeat` makes that call again.

    What can be seen of the two settles it where that is enough, and one call does otherwise. If that is
    refused, its files do not stay in the run `folder`, where they would pass for the search's own.
    """
    changes = differences(stored, identity(calculator))
    if certain := [phrase for phrase, physical in changes.items() if physical]:
        raise InputError(f"{whose} another calculator: {'; '.join(certain)}.")
    if not changes and is_transparent(calculator):
        return
    again = repeat()
    if isinstance(again, Failure):
        raise CalculatorError(
            f"The call that checks the calculator against a stored one failed. {again.message}"
        )
    if gap := result_gap(call, again, *_tolerances(stored, calculator, call.energy)):
        if folder and again.folder:
            on_first_rank(shutil.rmtree, folder / again.folder, True)
        seen = "; ".join(changes) or "its parameters are the same, so weights, a file or an attribute differ"
        raise InputError(f"{whose} another calculator: at a stored geometry {gap} ({seen}).")


def _tolerances(stored: Identity, calculator: Any, energy: float) -> tuple[float, float]:
    if must_repeat_exactly(stored, calculator):
        return SAME_FORMULA
    if is_network(calculator) and all(map(is_transparent, wrapped_by(calculator))):
        return min(SAME_NETWORK[0] + 1e-6 * abs(energy), SAME_SCF[0]), SAME_NETWORK[1]
    return SAME_SCF


def result_gap(stored: SinglePoint, again: SinglePoint, same_energy: float, same_force: float) -> str | None:
    energy, force = again.energy - stored.energy, np.abs(again.forces - stored.forces).max()
    single = np.float32(stored.energy)  # the precision of many pretrained potentials
    rounding = 2 * abs(float(np.spacing(single))) * (float(single) == stored.energy)
    if abs(energy) > same_energy + rounding:
        return f"its energy differs by {energy:+.3g} eV"
    return f"a force differs by {force:.2g} eV/Å" if force > same_force else None


def repeated(evaluator: Evaluator, call: SinglePoint) -> Outcome:
    """The same call again, which no journal keeps."""
    return agreed(next(iter(evaluator([geometry_of(call)]))))

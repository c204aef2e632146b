"""Two reactants on their own: pulled apart from their complex, or as the user gives them."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.electrons import lowest_multiplicity, settle_state
from mlpexplorer.calculators.evaluators import evaluator_for
from mlpexplorer.calculators.folders import CALCULATIONS, remove_if_empty
from mlpexplorer.calculators.identity import differences, identity
from mlpexplorer.calculators.programs import check_settings
from mlpexplorer.calculators.source import is_calculator
from mlpexplorer.calculators.true_calculator import SinglePoint, TrueCalculator
from mlpexplorer.data.structures import placed
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import open_journal
from mlpexplorer.search.analysis.bonding import is_apart, is_molecule, pieces
from mlpexplorer.search.analysis.descent import PUSHES, Descent
from mlpexplorer.search.analysis.hessian import measure_modes
from mlpexplorer.search.analysis.rounds import Rounds, Task, Unavailable, name_of
from mlpexplorer.search.analysis.thermo import Species
from mlpexplorer.search.analysis.vibrator import Modes, Vibrator, scaled
from mlpexplorer.search.folder.checks import check_calculator, repeated
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.result import Search

FAR, FURTHER = 60.0, 240.0  # Å between the centres; an ion and a dipole of 5 D share 0.004 eV at the first
AT_EASE = 0.008  # eV between those two; a shared 0.04 e shows as this much, and costs as much in energy
BOX_GAP = 6.0  # Å between the nearest atoms, which a box must allow for
BALANCED = 0.05  # e; a smaller sum of initial charges is none
OWN_SETTINGS = "kpts", "kspacing", "sigma", "degauss", "nelect"  # a molecule need not share a surface's


@dataclass(frozen=True, eq=False)
class Separated:
    """Two relaxed reactants that do not feel each other."""

    species: list[Species]
    modes: list[Modes]
    given: bool = False  # by the user, each with its own charge and spin
    calls: int = 0  # in journals of their own


def multiplicity_of(atoms: Atoms) -> int:
    return atoms.info.get("multiplicity") or lowest_multiplicity(atoms, atoms.info.get("charge"))


def separate(rounds: Rounds, atoms: Atoms, parts: list[np.ndarray], fmax: float) -> Task[Separated | str]:
    """The `parts` of `atoms` relaxed far apart, or else why they cannot be.

    They stay in one structure, which the calculator and any job template are set up for.
    """
    try:
        start = yield from _pulled_apart(rounds, atoms, parts)
        call, modes = yield from _relaxed(rounds, placed(atoms, start), parts, fmax, expendable=True)
    except Unavailable as reason:
        return str(reason)
    both = placed(atoms, call.positions)
    # Only the sum of their energies is known, and only that counts.
    gases = [Species.of(both[part], call.energy / 2, modes[n], gas=True) for n, part in enumerate(parts)]
    return Separated(gases, modes)


def _pulled_apart(rounds: Rounds, atoms: Atoms, parts: list[np.ndarray]) -> Task[np.ndarray]:
    charged = bool(atoms.info.get("charge")) or abs(atoms.get_initial_charges().sum()) > BALANCED
    if not charged and all(atoms.numbers[part].sum() % 2 for part in parts):
        raise Unavailable("Each has an odd number of electrons, which one calculation of both gets wrong.")
    if atoms.cell.any():
        if charged:
            raise Unavailable("In a box, an ion cannot get far enough from the other.")
        start = _centred(atoms, parts, np.outer([0.25, 0.75], atoms.cell.array.sum(0)))
        if not is_apart(placed(atoms, start), parts[1], BOX_GAP):
            raise Unavailable(f"The box is too small to put them {BOX_GAP:g} Å apart.")
        return start
    geometries = [_centred(atoms, parts, np.outer([-0.5, 0.5], [0, 0, each])) for each in (FAR, FURTHER)]
    far, further = yield from rounds.results(geometries, expendable=True)
    if abs(further.energy - far.energy) > AT_EASE:
        raise Unavailable(
            f"Their energy still changes by {further.energy - far.energy:+.3f} eV from {FAR:g} to "
            f"{FURTHER:g} Å apart, so the calculator puts charge on both."
        )
    return far.positions


def _centred(atoms: Atoms, parts: list[np.ndarray], centres: np.ndarray) -> np.ndarray:
    positions = atoms.positions.copy()
    for part, centre in zip(parts, centres, strict=True):
        positions[part] += centre - positions[part].mean(0)
    return positions


def _relaxed(
    rounds: Rounds, atoms: Atoms, parts: list[np.ndarray], fmax: float, expendable: bool
) -> Task[tuple[SinglePoint, list[Modes]]]:
    """The nearest minimum, and the modes of each of its `parts`."""
    space, start, molecule = FreeCoordinates(atoms), atoms.positions, len(parts) > 1 or is_molecule(atoms)
    descent = Descent(rounds, atoms, space, fmax, [], [], expendable)
    for _ in range(2):  # a molecule may be held on a saddle by its symmetry
        (call,) = yield from rounds.results([start], expendable)
        if len(parts) < len(atoms):  # or else they are bare atoms
            call = yield from descent.down_from(start)
        relaxed = placed(atoms, call.positions)
        if space.force_at(call) > fmax or len(pieces(relaxed)) != len(pieces(atoms)):
            raise Unavailable("A reactant does not relax to a minimum on its own.")
        vibrators = [Vibrator(relaxed, part, part, molecule) for part in parts]
        modes = yield from measure_modes(rounds, call, vibrators, expendable)
        if not any(each.imaginary for each in modes):
            return call, modes
        push = scaled(np.concatenate([each.motions[: each.imaginary] for each in modes]).sum(0), PUSHES[1])
        (start,) = rounds.planned(f"push {name_of(call.positions)}", partial(list, [call.positions + push]))
    raise Unavailable("A reactant keeps an imaginary mode on its own. Search again with a smaller fmax.")


def checked_reactants(search: Search, reactants: Any) -> list[tuple[Atoms, Any]]:
    """The user's own reactants and their calculators, if they can add up to the saddle of `search`."""
    given = list(reactants) if isinstance(reactants, list | tuple) else []
    if len(given) != 2 or not all(isinstance(each, Atoms) and is_calculator(each.calc) for each in given):
        raise InputError("reactants takes two ase.Atoms, each with its own calculator attached.")
    pairs = [(each.copy(), each.calc) for each in given]
    for atoms, calculator in pairs:
        check_settings(calculator)
        settle_state(atoms, calculator)
        for phrase, physical in differences(search.calculator, identity(calculator)).items():
            if physical and not phrase.startswith(OWN_SETTINGS):
                raise InputError(f"A reactant has another calculator than the saddle: {phrase}.")

    def totals(*structures: Atoms) -> dict[str, Any]:
        return {
            "atoms": Atoms(np.concatenate([each.numbers for each in structures])).get_chemical_formula(),
            "mass": round(sum(each.get_masses().sum() for each in structures), 1),
            "charge": sum(each.info.get("charge") or 0 for each in structures),
            "number of free coordinates": sum(FreeCoordinates(each).size for each in structures),
        }

    whole = totals(search.initial)
    for name, total in totals(*(atoms for atoms, _ in pairs)).items():
        if total != whole[name]:
            raise InputError(
                f"The reactants and the saddle differ in their {name}: {total} and {whole[name]}."
            )
    return pairs


def relax_reactants(
    pairs: list[tuple[Atoms, Any]],
    fmax: float,
    parent: Path | None,
    executor: Any,
    log: Callable[[str], None],
) -> Separated:
    """Each has a run folder of its own in `parent`."""
    found, modes, calls = [], [], 0
    for atoms, calculator in pairs:
        state = [atoms.info.get("charge") or 0, multiplicity_of(atoms)]
        name = name_of(atoms.numbers, atoms.positions, atoms.cell.array, atoms.get_masses(), np.array(state))
        folder, formula = parent and parent / f"reactant-{name}", atoms.get_chemical_formula()
        evaluator = evaluator_for(calculator, calculator, atoms, executor, folder)
        with open_journal(folder, {"kind": "analysis", "calculator": identity(calculator)}) as journal:
            rounds = Rounds(TrueCalculator(evaluator, journal), log, retry=True)
            for call in rounds.true.calls[:1]:
                stored, repeat = journal.header["calculator"], partial(repeated, evaluator, call)
                check_calculator(stored, calculator, call, repeat, f"{folder} holds {formula} with", folder)
            try:
                call, (own,) = rounds.run(_relaxed(rounds, atoms, [np.arange(len(atoms))], fmax, False))
            except Unavailable as reason:
                raise InputError(f"{reason} It is {formula}.") from None
        if folder:
            remove_if_empty(folder / CALCULATIONS)
        gas = FreeCoordinates(atoms, is_molecule(atoms)).rotates
        found.append(Species.of(placed(atoms, call.positions), call.energy, own, gas, multiplicity_of(atoms)))
        modes.append(own)
        calls += len(rounds.true.calls)
    return Separated(found, modes, True, calls)

"""The two reactants of a complex on their own. They stay in one structure, which the calculator knows."""

from dataclasses import dataclass

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.data.structures import placed
from mlpexplorer.search.analysis.bonding import is_apart, pieces
from mlpexplorer.search.analysis.descent import PUSHES, Descent
from mlpexplorer.search.analysis.hessian import measure_modes
from mlpexplorer.search.analysis.rounds import Rounds, Task, Unavailable
from mlpexplorer.search.analysis.vibrator import Modes, Vibrator, scaled
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates

FAR, FURTHER = 60.0, 240.0  # Å between the centres; an ion and a dipole of 5 D share 0.004 eV at the first
AT_EASE = 0.008  # eV between those two; a shared 0.04 e shows as this much, and costs as much in energy
BOX_GAP = 6.0  # Å between the nearest atoms, which a box must allow for
BALANCED = 0.05  # e; a smaller sum of initial charges is none


@dataclass(frozen=True, eq=False)
class Separated:
    """Two relaxed molecules that do not feel each other."""

    call: SinglePoint
    parts: list[np.ndarray]
    modes: list[Modes]


def separate(rounds: Rounds, atoms: Atoms, parts: list[np.ndarray], fmax: float) -> Task[Separated | str]:
    """The `parts` of `atoms` relaxed far apart, or else why they cannot be."""
    try:
        return (yield from _separate(rounds, atoms, parts, fmax))
    except Unavailable as reason:
        return str(reason)


def _separate(rounds: Rounds, atoms: Atoms, parts: list[np.ndarray], fmax: float) -> Task[Separated]:
    charged = bool(atoms.info.get("charge")) or abs(atoms.get_initial_charges().sum()) > BALANCED
    if not charged and all(atoms.numbers[part].sum() % 2 for part in parts):
        raise Unavailable(
            "Each has an odd number of electrons, which one calculation of both would get wrong."
        )
    if atoms.cell.any():
        start = _apart_in_box(atoms, parts, charged)
    else:
        start = _apart(atoms, parts, FAR)
        far, further = yield from rounds.results([start, _apart(atoms, parts, FURTHER)], expendable=True)
        if abs(further.energy - far.energy) > AT_EASE:
            raise Unavailable(
                f"Their energy still changes by {further.energy - far.energy:+.3f} eV from {FAR:g} to "
                f"{FURTHER:g} Å apart, so the calculator puts charge on both."
            )
    apart = placed(atoms, start)
    descent = Descent(rounds, apart, FreeCoordinates(apart), fmax, [], [], expendable=True)
    for _ in range(2):  # a molecule may be held on a saddle by its symmetry
        call = yield from descent.down_from(start)
        relaxed = placed(atoms, call.positions)
        if descent.space.force_at(call) > fmax or _sets(pieces(relaxed)) != _sets(parts):
            raise Unavailable("One of them does not relax to a minimum on its own.")
        vibrators = [Vibrator(relaxed, part, part, molecule=True) for part in parts]
        modes = yield from measure_modes(rounds, call, vibrators, expendable=True)
        if not any(each.imaginary for each in modes):
            return Separated(call, parts, modes)
        downhill = sum(each.motions[: each.imaginary].sum(0) for each in modes)
        start = call.positions + scaled(downhill, PUSHES[1])
    raise Unavailable("One of them keeps an imaginary mode on its own. Search again with a smaller fmax.")


def _sets(parts: list[np.ndarray]) -> set[tuple[int, ...]]:
    return {tuple(part) for part in parts}


def _apart(atoms: Atoms, parts: list[np.ndarray], distance: float) -> np.ndarray:
    positions = atoms.positions.copy()
    for part, side in zip(parts, (-0.5, 0.5), strict=True):
        positions[part] += side * distance * np.ones(3) / np.sqrt(3) - positions[part].mean(0)
    return positions


def _apart_in_box(atoms: Atoms, parts: list[np.ndarray], charged: bool) -> np.ndarray:
    if charged:
        raise Unavailable("In a box, an ion cannot get far enough from the other.")
    positions = atoms.positions.copy()
    for part, share in zip(parts, (0.25, 0.75), strict=True):
        positions[part] += share * atoms.cell.array.sum(0) - positions[part].mean(0)
    if not is_apart(placed(atoms, positions), parts[1], BOX_GAP):
        raise Unavailable(f"The box is too small to put them {BOX_GAP:g} Å apart.")
    return positions

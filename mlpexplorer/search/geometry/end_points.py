"""Checks on the two end points, made before any true call is spent."""

import os
import re
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from ase.geometry import find_mic
from scipy.spatial import KDTree

from mlpexplorer.calculators.electrons import ElectronicState, state_in_info, with_state
from mlpexplorer.data.structures import (
    Frames,
    Structure,
    name_atoms,
    placed,
    read_band,
    read_frames,
    read_structure,
    structure_fault,
)
from mlpexplorer.descriptors.bonds import contacts
from mlpexplorer.descriptors.superposition import superpose
from mlpexplorer.errors import InputError
from mlpexplorer.search.geometry.alignment import as_molecule, common_shift, unwrap
from mlpexplorer.search.geometry.atom_order import best_order, needless_moves
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates

MAX_ATOMS = 5000
MAX_MOVING_ATOMS = 500
OVERLAP = 0.5  # in summed covalent radii; the Cr–Cr quintuple bond is 0.62
ROUNDING = 0.01  # Å that a fixed coordinate or a cell vector may differ between two files
IDENTICAL = 0.05  # Å
UNSTATED = ElectronicState()


class Remedy(NamedTuple):
    """An option of `ml_neb` that gets past a refusal."""

    option: str
    value: bool
    label: str  # for a button
    advice: str


REORDER = Remedy(
    "reorder",
    True,
    "Reorder the atoms",
    "reorder=True (--reorder) to renumber the final state to the closest match",
)
KEEP_ORDER = Remedy(
    "reorder", False, "Keep my order", "reorder=False (--no-reorder) if this is the reaction that you mean"
)
INITIAL_CELL = Remedy(
    "use_initial_cell",
    True,
    "Use the initial cell",
    "use_initial_cell=True (--use-initial-cell) to take the initial one",
)


@dataclass(frozen=True)
class Route:
    """Structures in one frame, with the same cell, constraints, charges, moments and tags."""

    waypoints: list[Atoms]  # the initial state, those of a given path, and the final state
    molecule: bool  # no atom meets a periodic image
    notes: list[str]


class EndPointMismatch(InputError):
    """A difference between the end points that the user can settle by one of the `remedies`."""

    def __init__(self, cause: str, *remedies: Remedy) -> None:
        super().__init__(cause + f" Pass {', or '.join(each.advice for each in remedies)}." * bool(remedies))
        self.cause, self.remedies = cause, remedies


def read_path(source: Any, **reading: Any) -> list[Atoms]:
    """One structure or more. Of a file that holds a band at several steps, the last whole band."""
    frames = read_frames(source, **reading)
    return read_band(source, **reading) if len(frames) > 1 else frames


def read_ends(
    initial: Structure | Frames, final: Structure | None, path: Frames | None = None, **reading: Any
) -> tuple[Atoms, Atoms, list[Atoms] | None]:
    """The two ends, and any structures between them. With no `final`, `initial` holds the whole band."""

    def frames(source: Any, read: Any) -> list[Atoms]:
        if isinstance(source, str | os.PathLike):
            return read(source, **reading)
        return [
            read_structure(each, **reading) for each in ([source] if isinstance(source, Atoms) else source)
        ]

    via = None if path is None else frames(path, read_path)
    if final is not None:
        return read_structure(initial, **reading), read_structure(final, **reading), via  # type: ignore[arg-type]
    if len(band := frames(initial, read_band)) < 2:
        raise InputError("Give two end points, or a band that holds both.")
    return band[0], band[-1], via or band[1:-1] or None


def read_route(
    initial: Structure | Frames,
    final: Structure | None,
    path: Frames | None = None,
    reorder: bool | None = None,
    use_initial_cell: bool = False,
    state: ElectronicState = UNSTATED,
    **reading: Any,
) -> Route:
    start, end, via = read_ends(initial, final, path, **reading)
    return prepare_route(with_state(start, state), with_state(end, state), via, reorder, use_initial_cell)


def read_start(structure: Structure, state: ElectronicState = UNSTATED) -> Route:
    """The route of a search with one end."""
    given = with_state(read_structure(structure), state)
    _check_structure(given, "the structure")
    atoms = _shared_state(given, given)[0]
    _check_freedom(atoms)
    _check_overlap(atoms, "the structure")
    whole = as_molecule(atoms)
    return Route([atoms if whole is None else placed(atoms, whole)], whole is not None, [])


def prepare_route(
    initial: Atoms,
    final: Atoms,
    path: list[Atoms] | None = None,
    reorder: bool | None = None,
    use_initial_cell: bool = False,
) -> Route:
    """`path` may or may not repeat the end points."""
    if reorder not in (None, True, False):
        raise InputError(f"reorder is True, False or None, not {reorder!r}.")
    given = {"the initial state": initial}
    given |= {f"image {index} of the path": atoms for index, atoms in enumerate(path or [])}
    given["the final state"], notes = final, []
    for which, atoms in given.items():
        _check_structure(atoms, which)
        if use_initial_cell and (atoms.pbc == initial.pbc).all() and _strain(initial, atoms).max() > 1e-6:
            given[which] = atoms = _in_cell_of(initial, atoms)
            notes += ["The final state was scaled into the initial state's cell."] * (
                which == "the final state"
            )
        check_same_system(initial, atoms, which, INITIAL_CELL, any_order=which == "the final state")
    final = given["the final state"]
    given["the final state"] = final = _ordered(initial, final, reorder, path is None, notes)
    template, differences = _shared_state(initial, final)
    notes += differences
    _check_freedom(template)
    frames = [placed(template, atoms.positions) for atoms in given.values()]
    for which, atoms in zip(given, frames, strict=True):
        _check_overlap(atoms, which)
    whole = as_molecule(frames[0]), as_molecule(frames[-1])
    molecule = whole[0] is not None and whole[1] is not None
    if molecule:
        frames[0].positions, frames[-1].positions = whole

    waypoints = frames[:1]
    for atoms in frames[1:]:
        if molecule and atoms is not frames[-1]:
            atoms.positions = unwrap(waypoints[-1], atoms)
        atoms.positions = align(waypoints[-1], atoms, molecule)
        if np.abs(atoms.positions - waypoints[-1].positions).max() > IDENTICAL:
            waypoints.append(atoms)
        elif atoms is frames[-1]:
            waypoints[max(len(waypoints) - 1, 1) :] = [atoms]
    start, end = waypoints[0], waypoints[-1]
    check_distinct(start, end)
    if len(moved := np.flatnonzero(np.linalg.norm(end.positions - final.positions, axis=1) > 0.5)):
        notes.append(
            "The final state was turned and shifted to fit the initial one."
            if molecule
            else f"In the final state, unwrapping moved {name_atoms(start, moved)}."
        )
    return Route(waypoints, molecule, notes)


def _strain(initial: Atoms, other: Atoms) -> np.ndarray:
    """How far each periodic cell vector differs, in Å."""
    return np.linalg.norm(initial.cell.array - other.cell.array, axis=1) * initial.pbc


def _in_cell_of(initial: Atoms, other: Atoms) -> Atoms:
    scaled = with_state(other, UNSTATED)
    cell = np.where(initial.pbc[:, None], initial.cell.array, other.cell.array)
    scaled.set_cell(cell, scale_atoms=True, apply_constraint=False)
    return scaled


def _ordered(initial: Atoms, final: Atoms, reorder: bool | None, suspect: bool, notes: list[str]) -> Atoms:
    """The final state in the order to search with. A given path vouches for it, so it is not `suspect`."""
    differ = np.flatnonzero(initial.numbers != final.numbers)
    if len(differ) and not reorder:
        raise EndPointMismatch(
            "The initial state and the final state list their atoms in a different order: "
            f"{name_atoms(initial, differ, 4)} against {name_atoms(final, differ, 4)}.",
            REORDER,
        )
    if not reorder and not (reorder is None and suspect):
        return final
    for which, atoms in ("the initial state", initial), ("the final state", final):
        _check_overlap(atoms, which)
    if not reorder:
        if evidence := needless_moves(initial, final):
            cause = f"The end points seem to list their atoms in a different order: {evidence}."
            raise EndPointMismatch(cause, REORDER, KEEP_ORDER)
        return final
    order = best_order(initial, final)
    if not len(moved := np.flatnonzero(order != np.arange(len(order)))):
        return final
    notes.append(f"The final state was renumbered to fit the initial one, at {name_atoms(initial, moved)}.")
    return final[order]


def align(start: Atoms, end: Atoms, molecule: bool) -> np.ndarray:
    """`end`'s positions as near to `start` as symmetry allows, with its fixed coordinates equal."""
    space = FreeCoordinates(start)
    end = end.copy()

    def violation(positions: np.ndarray) -> np.ndarray:
        return np.linalg.norm(positions - space.positions(space.coordinates(positions)), axis=1)

    unconstrained = space.unconstrained
    anchors = np.flatnonzero(space.moving if unconstrained else ~space.moving)
    positions = end.positions if molecule else unwrap(start, end)
    if len(anchors) and (unconstrained or violation(positions).max() > ROUNDING):
        if molecule:
            fitted = superpose(end.positions, start.positions, anchors)
        else:
            shift = common_shift(start, end, anchors)
            if find_mic(shift, start.cell, start.pbc)[1] > ROUNDING * 30:
                end.positions -= shift
            fitted = unwrap(start, end)
            fitted -= (fitted - start.positions)[anchors].mean(0)
        if violation(fitted).max() <= ROUNDING:
            positions = fitted
    gaps = violation(positions)
    if len(moved := np.flatnonzero(gaps > ROUNDING)):
        raise InputError(
            f"A constraint holds {name_atoms(start, moved)}, but the held coordinates differ between the end "
            f"points by up to {gaps.max():.3f} Å. Check the atoms' order, or free them."
        )
    return space.positions(space.coordinates(positions))


def check_distinct(start: Atoms, end: Atoms) -> None:
    moves = np.linalg.norm(end.positions - start.positions, axis=1)
    if moves.max() < IDENTICAL:
        raise InputError(
            "The end points are identical, apart from rigid motion and periodic wrapping: "
            f"{name_atoms(start, [moves.argmax()])} moves furthest, by {moves.max():.3f} Å."
        )


def _check_structure(atoms: Atoms, which: str) -> None:
    if not 2 <= len(atoms) <= MAX_ATOMS:
        raise InputError(f"A run takes 2 to {MAX_ATOMS} atoms, and {which} has {len(atoms)}.")
    if fault := structure_fault(atoms):
        raise InputError(f"In {which}, {fault}.")


def _check_freedom(atoms: Atoms) -> None:
    moving = FreeCoordinates(atoms).moving.sum()
    if not 0 < moving <= MAX_MOVING_ATOMS:
        raise InputError(
            f"{moving} atoms are free to move, and a run takes 1 to {MAX_MOVING_ATOMS}. "
            "Fix those far from the reaction, and only those."
        )


def check_same_system(
    initial: Atoms, other: Atoms, which: str, *remedies: Remedy, any_order: bool = False
) -> None:
    both, shared = f"The initial state and {which}", min(len(initial), len(other))
    differ = np.flatnonzero(initial.numbers[:shared] != other.numbers[:shared])
    where = f"{name_atoms(initial, differ)} against {name_atoms(other, differ)}"
    if sorted(initial.numbers) != sorted(other.numbers):
        longer = max(initial, other, key=len)
        where = where if len(differ) else f"only one has {name_atoms(longer, range(shared, len(longer)))}"
        formulas = f"{initial.get_chemical_formula()} and {other.get_chemical_formula()}"
        raise InputError(f"{both} have different atoms, {formulas}: {where}.")
    if len(differ) and not any_order:
        raise InputError(f"{both} list their atoms in a different order: {where}.")
    if (initial.pbc != other.pbc).any():
        raise InputError(
            f"{both} have cells that are periodic in different directions: pbc is {initial.pbc.tolist()} "
            f"and {other.pbc.tolist()}. Plain xyz files keep no cell."
        )
    if (gaps := _strain(initial, other)).max() > ROUNDING:
        vectors = " and ".join(str(each.cell[gaps.argmax()].round(3).tolist()) for each in (initial, other))
        raise EndPointMismatch(
            f"{both} have different cells: vector {'abc'[gaps.argmax()]} is {vectors} Å. "
            "The search keeps the cell fixed.",
            *remedies,
        )


def _check_overlap(atoms: Atoms, which: str) -> None:
    # The neighbour list refuses atoms that coincide without naming them, so look for those first.
    pairs = KDTree(atoms.get_positions(wrap=True)).query_pairs(1e-3, output_type="ndarray")
    if not len(pairs):
        close = contacts(atoms, OVERLAP)
        pairs = np.column_stack([close.centres, close.others])[np.argsort(close.distances, kind="stable")]
    if len(pairs):
        pair = sorted(pairs[0])
        raise InputError(
            f"In {which}, {name_atoms(atoms, pair)} overlap: they are "
            f"{atoms.get_distance(pair[0], pair[1], mic=True):.2f} Å apart, where a bond is about "
            f"{covalent_radii[atoms.numbers[pair]].sum():.2f} Å. Are the positions in Å?"
        )


def _shared_state(initial: Atoms, final: Atoms) -> tuple[Atoms, list[str]]:
    """The initial state, completed by what only the final one says. Old labels are dropped."""
    ends = [initial.copy(), final.copy()]
    for given, atoms in zip((initial, final), ends, strict=True):
        moments = getattr(given.calc, "results", {}).get("magmoms")
        if not atoms.has("initial_magmoms") and moments is not None:
            atoms.set_initial_magnetic_moments(moments)  # an output file has only the converged ones
    start, end = ends
    notes = []
    for key, first, last in zip(ElectronicState._fields, *map(state_in_info, ends), strict=True):
        if None not in (first, last) and first != last:
            raise InputError(f"The end points differ in {key}: {first} and {last}.")
    if (
        start.has("masses")
        and end.has("masses")
        and np.abs(start.get_masses() - end.get_masses()).max() > 0.1
    ):
        notes.append("The end points differ in masses. The initial state's count.")
    for name, what in ("initial_charges", "charge"), ("initial_magmoms", "magnetic moment"):
        if start.has(name) and end.has(name) and not np.array_equal(start.arrays[name], end.arrays[name]):
            totals = start.arrays[name].sum(), end.arrays[name].sum()
            if abs(totals[0] - totals[1]) > 0.5 and (what == "charge" or not start.pbc.any()):
                raise InputError(f"The end points differ in total {what}: {totals[0]:g} and {totals[1]:g}.")
            notes.append(f"The end points differ in {what}s. Every image starts from the initial state's.")
    if start.constraints and end.constraints:
        held = [FreeCoordinates(atoms).projectors() for atoms in ends]
        if len(differ := np.flatnonzero(np.abs(held[0] - held[1]).max((1, 2)) > 1e-6)):
            where = name_atoms(start, differ)
            raise InputError(f"The end points have different constraints on {where}.")
    start.constraints = start.constraints or end.constraints
    label = re.compile("energ|forc|stress|virial|momenta|unconverged", re.IGNORECASE)
    start.info = {key: value for key, value in (end.info | start.info).items() if not label.search(str(key))}
    start.arrays = {key: value for key, value in (end.arrays | start.arrays).items() if not label.search(key)}
    return start, notes

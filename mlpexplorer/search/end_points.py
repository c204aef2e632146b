"""Checks on the two end points, made before any true call is spent."""

import os
import re
from dataclasses import dataclass

import numpy as np
from ase import Atoms
from ase.data import covalent_radii
from ase.geometry import find_mic
from scipy.spatial import KDTree

from mlpexplorer.data.structures import (
    Frames,
    Structure,
    name_atoms,
    placed,
    read_frames,
    read_structure,
    structure_fault,
)
from mlpexplorer.descriptors.bonds import contacts
from mlpexplorer.errors import InputError
from mlpexplorer.search.alignment import as_molecule, common_shift, unwrap
from mlpexplorer.search.atom_order import proposal, traded_places
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.rigid import superpose

MAX_ATOMS = 5000
MAX_MOVING_ATOMS = 500
OVERLAP = 0.5  # in summed covalent radii; the Cr–Cr quintuple bond is 0.62
ROUNDING = 0.01  # Å that a fixed coordinate or a cell vector may differ between two files
IDENTICAL = 0.05  # Å


@dataclass(frozen=True)
class Route:
    """Structures in one frame, with the same cell, constraints, charges, moments and tags."""

    waypoints: list[Atoms]  # the initial state, those of a given path, and the final state
    molecule: bool  # no atom meets a periodic image
    notes: list[str]


def read_route(initial: Structure, final: Structure, path: Frames | None = None) -> Route:
    if isinstance(path, str | os.PathLike):
        path = read_frames(path)
    via = None if path is None else [read_structure(each) for each in path]
    return prepare_route(read_structure(initial), read_structure(final), via)


def read_start(structure: Structure) -> Route:
    """The route of a search with one end."""
    given = read_structure(structure)
    _check_structure(given, "the structure")
    atoms = _shared_state(given, given)[0]
    _check_freedom(atoms)
    _check_overlap(atoms, "the structure")
    whole = as_molecule(atoms)
    return Route([atoms if whole is None else placed(atoms, whole)], whole is not None, [])


def prepare_route(initial: Atoms, final: Atoms, path: list[Atoms] | None = None) -> Route:
    """`path` may or may not repeat the end points."""
    given = {"the initial state": initial}
    given |= {f"image {index} of the path": atoms for index, atoms in enumerate(path or [])}
    given["the final state"] = final
    for which, atoms in given.items():
        _check_structure(atoms, which)
        check_same_system(initial, atoms, which)
    template, notes = _shared_state(initial, final)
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
    if path is None and (swapped := traded_places(start, end)):
        raise InputError(
            f"The end points seem to list their atoms in a different order: {name_atoms(start, swapped)} "
            "only trade places."
            f"{proposal(start, end)} If this exchange is the reaction, pass a first path "
            "(path=, --path); an end point alone will do."
        )
    return Route(waypoints, molecule, notes)


def align(start: Atoms, end: Atoms, molecule: bool) -> np.ndarray:
    """`end`'s positions as near to `start` as symmetry allows, with its fixed coordinates equal."""
    freedom = Freedom(start)
    end = end.copy()

    def violation(positions: np.ndarray) -> np.ndarray:
        return np.linalg.norm(positions - freedom.positions(freedom.coordinates(positions)), axis=1)

    unconstrained = freedom.unconstrained
    anchors = np.flatnonzero(freedom.moving if unconstrained else ~freedom.moving)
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
    return freedom.positions(freedom.coordinates(positions))


def check_distinct(start: Atoms, end: Atoms, which: str = "end points") -> None:
    moves = np.linalg.norm(end.positions - start.positions, axis=1)
    if moves.max() < IDENTICAL:
        raise InputError(
            f"The {which} are identical, apart from rigid motion and periodic wrapping: "
            f"{name_atoms(start, [moves.argmax()])} moves furthest, by {moves.max():.3f} Å."
        )


def _check_structure(atoms: Atoms, which: str) -> None:
    if not 2 <= len(atoms) <= MAX_ATOMS:
        raise InputError(f"The search takes 2 to {MAX_ATOMS} atoms, and {which} has {len(atoms)}.")
    if fault := structure_fault(atoms):
        raise InputError(f"In {which}, {fault}.")


def _check_freedom(atoms: Atoms) -> None:
    moving = Freedom(atoms).moving.sum()
    if not 0 < moving <= MAX_MOVING_ATOMS:
        raise InputError(
            f"{moving} atoms are free to move, and the search takes 1 to {MAX_MOVING_ATOMS}. "
            "Fix those far from the reaction, and only those."
        )


def check_same_system(initial: Atoms, other: Atoms, which: str) -> None:
    both, shared = f"The initial state and {which}", min(len(initial), len(other))
    differ = np.flatnonzero(initial.numbers[:shared] != other.numbers[:shared])
    where = f"{name_atoms(initial, differ)} against {name_atoms(other, differ)}"
    if sorted(initial.numbers) != sorted(other.numbers):
        longer = max(initial, other, key=len)
        where = where if len(differ) else f"only one has {name_atoms(longer, range(shared, len(longer)))}"
        formulas = f"{initial.get_chemical_formula()} and {other.get_chemical_formula()}"
        raise InputError(f"{both} have different atoms, {formulas}: {where}.")
    if len(differ):
        raise InputError(f"{both} list their atoms in a different order: {where}.{proposal(initial, other)}")
    if (initial.pbc != other.pbc).any():
        raise InputError(
            f"{both} have cells that are periodic in different directions: pbc is {initial.pbc.tolist()} "
            f"and {other.pbc.tolist()}. Plain xyz files keep no cell."
        )
    gaps = np.linalg.norm(initial.cell.array - other.cell.array, axis=1) * initial.pbc
    if gaps.max() > ROUNDING:
        vectors = " and ".join(str(each.cell[gaps.argmax()].round(3).tolist()) for each in (initial, other))
        raise InputError(
            f"{both} have different cells: vector {'abc'[gaps.argmax()]} is {vectors} Å. "
            "The search keeps the cell fixed."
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
    for key in ("charge", "multiplicity"):
        if key in start.info and key in end.info and start.info[key] != end.info[key]:
            raise InputError(f"The end points differ in {key}: {start.info[key]} and {end.info[key]}.")
    for name, what in ("initial_charges", "charge"), ("initial_magmoms", "magnetic moment"):
        if start.has(name) and end.has(name) and not np.array_equal(start.arrays[name], end.arrays[name]):
            totals = start.arrays[name].sum(), end.arrays[name].sum()
            if abs(totals[0] - totals[1]) > 0.5 and (what == "charge" or not start.pbc.any()):
                raise InputError(f"The end points differ in total {what}: {totals[0]:g} and {totals[1]:g}.")
            notes.append(f"The end points differ in {what}s. Every image starts from the initial state's.")
    if start.constraints and end.constraints:
        held = [Freedom(atoms).projectors() for atoms in ends]
        if len(differ := np.flatnonzero(np.abs(held[0] - held[1]).max((1, 2)) > 1e-6)):
            where = name_atoms(start, differ)
            raise InputError(f"The end points have different constraints on {where}.{proposal(start, end)}")
    start.constraints = start.constraints or end.constraints
    label = re.compile("energ|forc|stress|virial|momenta", re.IGNORECASE)
    start.info = {key: value for key, value in (end.info | start.info).items() if not label.search(str(key))}
    start.arrays = {key: value for key, value in (end.arrays | start.arrays).items() if not label.search(key)}
    return start, notes

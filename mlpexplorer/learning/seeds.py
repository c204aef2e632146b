"""What a run starts from: structures, a finished search, and frames that are labelled already."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.electrons import ElectronicState
from mlpexplorer.data.checks.states import require_one_state
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.gathering.run_folders import kind_of
from mlpexplorer.data.parsing.journal_lines import LEARNING
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.data.structures import Structure, read_structure
from mlpexplorer.errors import InputError
from mlpexplorer.learning.reaction import Reaction
from mlpexplorer.learning.result import LearningRun
from mlpexplorer.potentials.base import Method
from mlpexplorer.runs.journal import NAME
from mlpexplorer.search.folder.checks import storable
from mlpexplorer.search.geometry.end_points import read_start
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.result import Search

MOST_STARTS, MOST_GIVEN = 200, 5000

Source = Structure | Search | Dataset
Sources = Source | Sequence[Source]


class Start(NamedTuple):
    atoms: Atoms
    molecule: bool  # whether it meets no periodic image
    space: FreeCoordinates


class Seeds(NamedTuple):
    starts: list[Start]
    reaction: Reaction | None  # with the atoms of the first start
    given: list[Atoms]  # with their labels
    saddles: list[int]  # the starts that lie between two others on the reaction's path


def read_seeds(sources: Sources, data: Any, state: ElectronicState, **reading: Any) -> Seeds:
    """`reading` has the options of `read_structure`."""
    parts = [_opened(each, reading) for each in (sources if isinstance(sources, list | tuple) else [sources])]
    searches = [each for each in parts if isinstance(each, Search)]
    if len(searches) > 1:
        raise InputError("One search can seed a run. Pass the others' folders as data= (--data).")
    structures, found, given = list[Atoms](), None, _labelled(data)
    for search in searches:
        if not (found := search.confirmed):
            raise InputError(f"A search that seeds a run must have converged. {search.message}")
        structures, given = _stationary(found), [*search.evaluated, *given]
    for part in parts:
        if not isinstance(part, Search):
            structures += [part] if isinstance(part, Atoms) else part[: MOST_STARTS + 1]
    if not 0 < len(structures) <= MOST_STARTS:
        raise InputError(
            f"A run takes 1 to {MOST_STARTS} starting structures. Pass labelled frames as data=."
        )
    starts = []
    for atoms in structures:
        if len(atoms) == 1:
            raise InputError("One atom has no forces to learn. Repeat its cell, as with atoms * 2.")
        route = read_start(atoms, state)
        atoms = storable(route.waypoints[0])
        atoms.info = {key: value for key, value in atoms.info.items() if key not in ("predicted", "sigma")}
        starts.append(Start(atoms, route.molecule, FreeCoordinates(atoms, route.molecule)))
    reaction = _reaction(found, starts[0]) if found else None
    saddles = [index for index, level in enumerate(found.levels if found else []) if level.is_saddle]
    return Seeds(starts, reaction, given, saddles)


def _stationary(search: Search) -> list[Atoms]:
    """Return a search's minima and saddles."""
    states: list[Atoms | None] = [level.atoms for level in search.levels]
    states = states or [search.minimum or search.initial, search.saddle]
    return [atoms for atoms in states if atoms is not None]


def _reaction(search: Search, start: Start) -> Reaction | None:
    if search.kind != "neb" or search.barrier is None:
        return None
    path = np.array([image.positions for image in search.images])
    return Reaction(start.atoms, start.space, path, search.initial.get_potential_energy(), search.barrier)


def _opened(source: Any, reading: dict[str, Any]) -> Atoms | Search | Dataset:
    if isinstance(source, str | os.PathLike):
        if not Path(source, NAME).exists():
            return read_structure(source, **reading)
        if kind_of(Path(source)) == LEARNING:
            raise InputError(f"{source} holds active learning, and no search. Pass it as data= (--data).")
        return Search.load(source)
    if not isinstance(source, Atoms | Search | Dataset):
        raise InputError(f"A run starts from structures, files or a search, not a {type(source).__name__}.")
    return source


def _labelled(data: Any) -> list[Atoms]:
    if data is None:
        return []
    if isinstance(data, Search):
        return data.evaluated
    data = data.data or [] if isinstance(data, LearningRun) else data
    if isinstance(data, list | tuple) and all(isinstance(each, Atoms) for each in data):
        data = Dataset.from_labelled(data)
    data = (data if isinstance(data, Dataset) else read_dataset(data)).labelled()
    if data.energies is None or data.flat_forces is None:
        raise InputError("data needs energies and forces.")
    if len(data) > MOST_GIVEN:
        raise InputError(f"data takes up to {MOST_GIVEN} frames, not {len(data)}: every round fits them all.")
    return list(data)


def check_seeds(seeds: Seeds, method: Method, pressure: float | None) -> None:
    """Refuse what no fit or no dynamics could take, before a call is paid for."""
    frames = Dataset.from_structures([*(start.atoms for start in seeds.starts), *seeds.given])
    frames = replace(frames, energies=np.zeros(len(frames)), flat_forces=np.zeros_like(frames.positions))
    require_one_state(frames)
    if not method.forces:
        raise InputError("Active learning trains on forces, since its dynamics run on them.")
    if reason := method.why_unsupported(frames):
        raise InputError(reason)
    if pressure is None:
        return
    if not method.local:
        raise InputError(f"A pressure changes the cell, which {method.name} cannot follow. Use auto or ace.")
    for index, (atoms, molecule, space) in enumerate(seeds.starts):
        if molecule or not (atoms.pbc.all() and space.unconstrained):
            raise InputError(
                f"A pressure needs bulk that is periodic in three directions and has no fixed atoms. "
                f"Structure {index}, {atoms.get_chemical_formula()}, is not such."
            )

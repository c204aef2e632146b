"""Calculations that the user already has, as a head start for the surrogate."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.data.checks.jumps import conflicts
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.data.structures import name_atoms, placed
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import NAME
from mlpexplorer.search.geometry.alignment import as_molecule, unwrap
from mlpexplorer.search.geometry.end_points import ROUNDING, Route, check_same_system
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates, rotated_onto
from mlpexplorer.search.result import Search
from mlpexplorer.search.surrogate.gaussian_process import CLOSE, GPSurrogate, coordinates_of, pairs_along

MAX_FRAMES, MAX_USED = 5000, 40  # read, and fitted; each one fitted slows every step
FAR_OFF = 5.0, 10.0  # eV and σ; a frame that misses the prediction by both together is another calculator's

Source = Dataset | Search | Atoms | str | os.PathLike[str]
Data = Source | Sequence[Source]


def _frames(data: Data) -> list[Atoms]:
    names: Any = data if isinstance(data, list | tuple) else [data]
    if names and all(isinstance(name, str | os.PathLike) and not Path(name, NAME).exists() for name in names):
        data = read_dataset(names)
    elif isinstance(data, str | os.PathLike):
        data = Search.load(data)  # whose calls need no check of their units
    if isinstance(data, Dataset) and len(data) > MAX_FRAMES:
        raise InputError(f"data takes up to {MAX_FRAMES} frames, not {len(data)}. Pass those near the path.")
    if isinstance(data, Search):
        return data.evaluated
    if isinstance(data, Dataset | Atoms):
        return [data] if isinstance(data, Atoms) else list(data)
    if not isinstance(data, Sequence):
        raise InputError(
            f"data takes structures, a Dataset, a search or a file, not a {type(data).__name__}."
        )
    return [frame for part in data for frame in _frames(part)]


def read_prior_data(data: Data, route: Route, space: FreeCoordinates) -> list[SinglePoint]:
    """The frames in the search's own frame of reference. No call is needed to check this much."""
    frames = [frame for frame in _frames(data) if not frame.info.get("predicted")]
    labelled, first, last = Dataset.from_labelled(frames), route.waypoints[0], route.waypoints[-1]
    if labelled.energies is None or labelled.forces is None:
        raise InputError("data needs forces as well as energies.")
    middle, calls = placed(first, (first.positions + last.positions) / 2), []
    for index, frame in enumerate(frames):
        check_same_system(first, frame, f"frame {index} of the data")
        whole = as_molecule(frame) if route.molecule else None
        call = SinglePoint(
            unwrap(middle, frame) if whole is None else whole,
            labelled.energies[index],
            labelled.forces[index],
        )
        call = rotated_onto(call, middle.positions) if space.rotates else call
        allowed = space.positions(space.coordinates(call.positions))
        if len(moved := np.flatnonzero(np.abs(allowed - call.positions).max(1) > ROUNDING)):
            raise InputError(
                f"In frame {index} of the data, the fixed {name_atoms(first, moved)} lie elsewhere."
            )
        calls.append(SinglePoint(allowed, call.energy, call.forces))
    return calls


def select_prior_data(
    prior: list[SinglePoint],
    ends: list[SinglePoint],
    path: np.ndarray,
    atoms: Atoms,
    space: FreeCoordinates,
    fmax: float,
) -> list[SinglePoint]:
    """The frames nearest to the path, less near repeats. Refuses those of another calculator."""
    points, band = coordinates_of(space, prior), space.coordinates(path)
    pairs = pairs_along(atoms, space, band)
    features, wanted = 1 / pairs(points)[0].T, 1 / pairs(band)[0].T
    taken = list(1 / pairs(coordinates_of(space, ends))[0].T)
    chosen: list[int] = []
    gaps = np.array([np.linalg.norm(features - image, axis=1) for image in wanted])
    near = np.argsort(gaps.min(0))[: 10 * MAX_USED]
    # Of near repeats, the one with the least force is the end of a relaxation or a search.
    for index in sorted(near, key=lambda index: np.abs(space.components(prior[index].forces)).max()):
        if np.linalg.norm(taken - features[index], axis=1).min() > CLOSE:
            taken.append(features[index])
            chosen.append(index)
    chosen = [index for index in near if index in chosen][:MAX_USED]

    surface = GPSurrogate(pairs, space, ends, fmax).fit(ends)
    for index in {*chosen, *gaps[[0, -1]].argmin(1)}:
        call, point = prior[index], points[index, None]
        excess = max(conflicts([*ends, call])[-1], key=abs)
        if space.rotates:
            excess = max((conflicts([end, rotated_onto(call, end.positions)])[1, 0] for end in ends), key=abs)
        unexpected = call.energy - surface(point)[0][0]
        if excess or abs(unexpected) > FAR_OFF[0] + FAR_OFF[1] * surface.sigmas(point)[0]:
            raise InputError(
                f"Frame {index} of the data lies {excess or unexpected:+.2f} eV off the surface of the end "
                "points. Was it calculated with the same calculator and settings, and is it in eV and Å?"
            )
    return [prior[index] for index in chosen]

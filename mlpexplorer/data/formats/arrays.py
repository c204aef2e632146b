"""Frames from named arrays: the layouts of sGDML, rMD17, PhysNet, NequIP, ANI and DeePMD."""

from collections.abc import Callable, Collection

import numpy as np

from mlpexplorer.data import limits
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.parsing.contents import Contents, element_numbers, nan_to_inf
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.data.parsing.states import note_states, state_role
from mlpexplorer.data.parsing.stresses import tensors
from mlpexplorer.errors import InputError

# The keys that files use for each part of a structure, in lower case and in order of preference.
ROLES = {
    "positions": ("r", "coords", "pos", "positions", "coordinates", "coord", "conformations", "xyz"),
    "elements": (
        "z", "nuclear_charges", "atomic_numbers", "numbers", "species", "symbols", "elements", "atoms",
    ),
    "counts": ("n", "natoms", "n_atoms", "num_atoms"),
    "cell": ("cell", "cells", "lattice", "box"),
    "pbc": ("pbc",),
}  # fmt: skip


def key_for(role: str, keys: Collection[str]) -> str | None:
    return next((key for name in ROLES[role] for key in keys if key.lower() == name), None)


def from_arrays(keys: Collection[str], load: Callable[[str], np.ndarray], options: ReadOptions) -> Contents:
    """Load only the arrays that are needed. Frames may be stacked, padded with element 0, or joined."""
    named = {role: key for role in ROLES if (key := key_for(role, keys))}
    for role in ("positions", "elements"):
        if role not in named:
            raise InputError(
                f"It has no {role} ({', '.join(ROLES[role])}) among its keys: {', '.join(keys)}."
            )
    positions, numbers = load(named["positions"]), element_numbers(load(named["elements"]))
    limits.check_atoms(positions.size // 3)
    counts = load(named["counts"]) if "counts" in named else None
    counts = counts.ravel() if counts is not None and counts.ndim else None  # a lone n may count anything
    if not positions.size or not numbers.size or not numbers.ndim or positions.ndim < 2:
        raise InputError(f"Its {named['positions']} and {named['elements']} hold no frames of atoms.")

    real: np.ndarray | slice = slice(None)  # the rows that are not padding
    shape: tuple[int, ...]
    if counts is not None and positions.shape == (counts.sum(), 3) == (numbers.size, 3):
        sizes, numbers, shape = counts.astype(int), numbers.ravel(), positions.shape
    else:
        width = numbers.shape[-1]
        if positions.shape[-2:] != (width, 3) and positions.shape[1:] != (3 * width,):
            raise InputError(
                f"Its {named['positions']} of shape {positions.shape} does not fit {width} atoms."
            )
        shape = (positions.size // (3 * width), width, 3)
        numbers = _per_frame(numbers, named["elements"], shape[0], (width,))
        present = numbers != 0
        if counts is not None:
            present &= np.arange(width) < _per_frame(counts, named["counts"], shape[0], ())[:, None]
        real = real if present.all() else present.ravel()
        sizes, numbers = present.sum(1), numbers.ravel()[real]
    if (sizes < 1).any():
        raise InputError(f"Frame {sizes.argmin()} (counting from 0) has no atoms.")
    if (numbers < 1).any():
        raise InputError(f"Its {named['elements']} holds something that is not an element.")

    cells, pbc = _cells(named, load, len(sizes))
    flat = _floats(positions, named["positions"]).reshape(-1, 3)[real]
    contents = Contents(Dataset(sizes, numbers, flat, cells, pbc))
    contents.keys = [key for key in keys if key not in named.values()]
    misfits = []
    for key in contents.keys:
        if not (kind := options.kind(key)):
            continue
        values = load(key)
        if values.dtype.kind not in "iuf":
            misfits.append((kind, f"Its {key} does not hold numbers."))
        elif kind == "energy" and values.size == len(sizes) == max(values.shape, default=1):
            contents.energies[key] = nan_to_inf(_floats(values, key).ravel())
        elif kind == "forces" and values.shape in (shape, positions.shape, (len(sizes), 3 * shape[-2])):
            contents.forces[key] = _floats(values, key).reshape(-1, 3)[real]
        else:
            misfits.append((kind, _mismatch(key, values.shape, len(sizes), positions.shape)))
    _add_stresses_and_states(contents, load, options)
    for kind, message in misfits:
        if not (contents.energies if kind == "energy" else contents.forces):
            raise InputError(message)
    return contents


def _add_stresses_and_states(
    contents: Contents, load: Callable[[str], np.ndarray], options: ReadOptions
) -> None:
    """Take the arrays whose name and shape both fit. Others, such as partial charges, stay unused."""
    frames, states = len(contents.geometry), {}
    for key in contents.keys:
        if not (options.is_stress(key) or state_role(key)):
            continue
        try:
            values = _floats(load(key), key)
        except InputError:  # text, or pickled
            continue
        if state_role(key) and values.shape in ((), (1,), (frames,), (frames, 1)):
            states[state_role(key)] = values.ravel()
        elif options.is_stress(key) and values.size in (6 * frames, 9 * frames):
            contents.stresses[key] = tensors(values, frames)
    note_states(contents, states)


def _cells(
    named: dict[str, str], load: Callable[[str], np.ndarray], frames: int
) -> tuple[np.ndarray, np.ndarray]:
    if "cell" not in named:
        return np.zeros((frames, 3, 3)), np.zeros((frames, 3), bool)
    cells = _floats(load(named["cell"]), named["cell"])
    if cells.shape[-2:] != (3, 3) and cells.shape[-1:] == (3,):
        cells = cells[..., None] * np.eye(3)  # the edges of an orthorhombic box
    if (named["cell"], named["positions"], named["elements"], cells.ndim) == ("lattice", "R", "z", 2):
        cells = cells.T  # sGDML keeps the vectors in columns
    pbc = load(named["pbc"]).astype(bool) if "pbc" in named else np.array(True)
    if pbc.shape[-1:] != (3,):
        pbc = np.repeat(pbc.reshape(-1, 1), 3, axis=1)
    return _per_frame(cells, named["cell"], frames, (3, 3)), _per_frame(pbc, "pbc", frames, (3,))


def _per_frame(values: np.ndarray, key: str, frames: int, shape: tuple[int, ...]) -> np.ndarray:
    """Broadcast one value for all frames, or reshape one for each."""
    if values.size not in (np.prod(shape), frames * np.prod(shape)):
        raise InputError(f"Its {key} of shape {values.shape} does not fit {frames:,} frames.")
    return np.broadcast_to(values.reshape(-1, *shape), (frames, *shape)).copy()


def _floats(values: np.ndarray, key: str) -> np.ndarray:
    if values.dtype.kind not in "iuf":
        raise InputError(f"Its {key} does not hold numbers.")
    return np.asarray(values, float)


def _mismatch(key: str, shape: tuple[int, ...], frames: int, positions: tuple[int, ...]) -> str:
    if shape and shape[0] != frames:
        return count_mismatch(key, shape[0], frames)
    return f"Its {key} has shape {shape}, which does not fit positions of shape {positions}."


def count_mismatch(key: str, labels: int, frames: int) -> str:
    lacking = "label" if labels < frames else "geometry"
    return (
        f"Its {key} has {labels} entries for {frames} geometries: "
        f"frame {min(labels, frames)} (counting from 0) has no {lacking}."
    )

"""Every reader and loader on damaged files. The only outcomes allowed are a right result and an InputError.

Where the format has checksums, right means unchanged. Elsewhere a changed number makes another valid file,
and right means that the result is finite, fits together and can be used.
"""

import json
import logging
import shutil
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

import ase.io
import numpy as np
from ase import Atoms
from ase.io import jsonio

import mlpexplorer as mx
from mlpexplorer.potentials.registry import METHODS
from mlpexplorer.runs.journal import open_journal, read_journal
from mlpexplorer.search.geometry.end_points import read_route, read_start

from .child import as_in_a_child, capped
from .mutations import damage_bytes, damage_structure, pick
from .samples import DATA
from .workloads import MODELS, Search

STORED = Path(__file__).parents[1] / "stored"
RUNS = list(json.loads((STORED / "values.json").read_text()))
_BINARY = (".gz", ".bz2", ".xz", ".traj", ".db", ".bin")  # these have no structure of ours to damage


@dataclass(frozen=True)
class Target:
    write: Callable  # into an empty folder; returns the path to read
    read: Callable  # asserts that the result can be used, and returns its values
    guarded: tuple = ()  # the kinds of damage that must never change the values


def _finite(*arrays):
    assert all(np.isfinite(array).all() for array in arrays), "a value is not finite"


def _read_data(path):
    elements = "Cu,Au" if path.suffix in (".cfg", ".dump") else None
    data = mx.read_dataset(path, energy_unit="eV" if (path / "xyz.dat").exists() else None, elements=elements)
    frames, atoms, labelled = len(data), data.sizes.sum(), data.labelled()
    assert frames and data.sizes.min() > 0 and 0 <= data.numbers.min() <= data.numbers.max() <= 118
    shapes = {"numbers": (atoms,), "positions": (atoms, 3), "cells": (frames, 3, 3), "pbc": (frames, 3)}
    shapes |= {"energies": (frames,), "flat_forces": (atoms, 3)}
    present = [name for name in shapes if getattr(data, name) is not None]
    assert all(getattr(data, name).shape == shapes[name] for name in present)
    _finite(*(getattr(labelled, name) for name in present))
    if data.stresses is not None:
        assert data.stresses.shape == (frames, 6)
        _finite(data.stresses[~np.isnan(data.stresses).all(1)])
    return [getattr(data, name).tolist() for name in present]


def _write_model(name, checksum, folder):
    earliest = min(MODELS.parent.glob(f"version-?/{name}.mlp"))
    mx.load(earliest).save(path := folder / "a.mlp")
    with np.load(path) as file:
        arrays = dict(file)
    if not checksum:
        with path.open("wb") as file:
            np.savez(file, **{key: array for key, array in arrays.items() if key != "checksum"})
    return path


def _write_foreign_model(folder):
    np.savez(folder / "a.npz", **mx.load(MODELS / "sgdml.mlp").foreign_arrays())
    return folder / "a.npz"


def _read_model(path):
    positions = json.loads((MODELS / "kreg.json").read_text())["positions"]
    found = mx.load(path).predict(Atoms("OH2", positions))
    assert (found.energies.shape, found.flat_forces.shape) == ((1,), (3, 3))
    assert np.isrealobj(found.energies)
    _finite(found.energies, found.flat_forces)
    return [found.energies.tolist(), found.flat_forces.tolist()]


def _write_run(name, checksums, folder):
    shutil.copytree(STORED / name, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("journal.jsonl"))
    header, *records = read_journal(STORED / name)
    if checksums:
        with open_journal(folder, header) as journal:
            for record in records:
                journal.append(record)
        (folder / ".lock").unlink(missing_ok=True)
    else:
        (folder / "journal.jsonl").write_text("".join(jsonio.encode(r) + "\n" for r in [header, *records]))
    return folder


def _read_run(path):
    run = mx.load(path)
    repr(run)
    {mx.Search: _use_search, mx.LearningCurves: _use_study, mx.LearningRun: _use_learning}[type(run)](run)
    return list(map(jsonio.encode, read_journal(path)))


def _use_search(search):
    json.dumps(search.summary(), allow_nan=False)
    for atoms in [*search.images, *search.evaluated, *filter(None, [search.saddle, search.minimum])]:
        _finite(atoms.positions, atoms.cell, atoms.get_forces(), atoms.get_potential_energy())
        assert len(atoms.get_masses()) == len(atoms.get_chemical_symbols()) == len(atoms.get_forces())
    for step in search.iterations:
        _finite(step.distances, step.sigmas, *step.best_known())
        assert step.positions.shape == step.forces.shape == (len(step.sigmas), len(search.initial), 3)
        assert step.image in (None, *range(len(step.energies)))
        if search.plane:
            _finite(search.plane.project(step.positions))
            assert step.surface.shape == (len(search.plane.y), len(search.plane.x))


def _use_learning(run):
    json.dumps(run.summary(), allow_nan=False)
    if run.data:
        _finite(run.data.positions, run.data.energies, run.data.flat_forces)
    for each in run.rounds:
        for index, walk in enumerate(each.walks):
            assert (
                np.shape([atoms.numbers for atoms in run.frames_of(each, index)]) == walk.uncertainties.shape
            )


def _use_study(curves):
    assert all(isinstance(note, str) for note in curves.warnings)
    _finite(curves.succeeded()[curves.timing("train")])
    curves.references, curves.summary()
    for name in curves.datasets:
        assert len(curves.test_data(name)) == len(curves.test_frames(name))
    for row in curves.succeeded().index:
        _finite(curves.errors(row).energy_error, curves.train_frames(row))


@cache
def _ends():
    """With only what every format keeps."""
    return [Atoms(atoms, pbc=True, constraint=atoms.constraints[0]) for atoms in Search.ends()]


def _write_end_point(name, folder):
    ase.io.write(folder / name, _ends()[1])
    return folder / name


def _read_end_point(path):
    """Alone first, since a comparison with the other end refuses most damage before the checks see it."""
    for route in read_start(path), read_route(path, _ends()[0]), read_route(_ends()[0], path):
        for atoms in route.waypoints:
            _finite(atoms.positions, atoms.cell, atoms.get_masses(), atoms.get_initial_magnetic_moments())


TARGETS = {
    name: Target(write, _read_data, (damage_bytes,) * (name in ("gz", "bz2", "xz") or "npz" in name))
    for name, write in DATA.items()
}
for _name in METHODS:
    TARGETS[f"model {_name}"] = Target(
        partial(_write_model, _name, True), _read_model, (damage_bytes, damage_structure)
    )
    TARGETS[f"model {_name}, no checksum"] = Target(
        partial(_write_model, _name, False), _read_model, (damage_bytes,)
    )
TARGETS["model of the sgdml package"] = Target(_write_foreign_model, _read_model, (damage_bytes,))
for _name in RUNS:
    TARGETS[f"run {_name}"] = Target(
        partial(_write_run, _name, True), _read_run, (damage_bytes, damage_structure)
    )
    TARGETS[f"run {_name}, no checksums"] = Target(partial(_write_run, _name, False), _read_run)
for _name in ("a.xyz", "a.json", "a.traj", "POSCAR"):
    TARGETS[f"end point {_name}"] = Target(partial(_write_end_point, _name), _read_end_point)


def fuzz(name, count, scratch, seed=0):
    """The outcomes of so many damaged copies. Each fault's message says what the damage was."""
    with as_in_a_child():
        _sound(name, scratch)  # here, so that the children inherit it and all that it imports
    return capped(_try, [(name, scratch, [seed, case, *name.encode()]) for case in range(count)])


@cache
def _sound(name, scratch):
    (scratch / "sound").mkdir(parents=True)
    path = TARGETS[name].write(scratch / "sound")
    return path.relative_to(scratch / "sound"), TARGETS[name].read(path)


def _try(name, scratch, seed):
    logging.disable()
    target, random, folder = TARGETS[name], np.random.default_rng(seed), scratch / "damaged"
    path, expected = _sound(name, scratch)
    shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(scratch / "sound", folder)
    file = pick(random, sorted(file for file in folder.rglob("*") if file.is_file()))
    damage = damage_bytes if file.suffix in _BINARY or random.random() < 0.35 else damage_structure
    how = f"{file.name}, {damage(file, random)}"
    try:
        found = target.read(folder / path)
        if damage in target.guarded:
            # A journal that has lost its end is that of the same run at an earlier time.
            assert found == (expected[: len(found)] if name.startswith("run") else expected), "it changed"
    except mx.InputError:
        raise
    except Exception as error:
        raise AssertionError(f"{how}: {error!r}") from error

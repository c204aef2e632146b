"""A CP2K trajectory, whose positions, forces, cells and main output are separate files in one folder."""

import re
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

import numpy as np
from ase.units import Bohr, Hartree, Pascal

from mlpexplorer.data import limits
from mlpexplorer.data.files import parsing
from mlpexplorer.data.formats.xyz import read_xyz
from mlpexplorer.data.inputs.cp2k import locate
from mlpexplorer.data.inputs.text import read_text
from mlpexplorer.data.outputs.cp2k import PRESSURES, Evaluation, Run, runs_in
from mlpexplorer.data.parsing.contents import Contents, open_text
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.data.parsing.packed import SUFFIXES, unpacked
from mlpexplorer.data.parsing.stresses import column, tensors
from mlpexplorer.data.parsing.tables import read_table
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

_START = re.compile(
    r"\s*+\d++[ \t]*+\n[ \t]*+i = *+\d++,(?: time = *+[-\d.]++,)? E = .*\n *\w+(?:\s+\S+){3}[ \t]*\n"
)
_PART = re.compile(r"(?<![a-z])(pos(?:itions?)?|frc|forces?|vel(?:ocit(?:y|ies))?)(?=(?:-\d+)?\.xyz$)")
_SAME_ENERGY = 2e-10  # Hartree; the trajectory has ten decimals
_LOGS = (".out", ".log", ".txt", ".cp2k", "")
_HEADER = 20_000  # characters in which an output names its project and its kind of run


def is_trajectory(path: Path, start: str) -> bool:
    """Return whether an XYZ file is as CP2K wrote it, and has a name that says which part it holds."""
    return bool(_PART.search(path.name) and _START.match(start))


def holds_positions(path: Path) -> bool:
    """Return whether the name is not that of forces or velocities, which CP2K writes in the same layout."""
    return not (part := _PART.search(path.name)) or part[1].startswith("pos")


def trajectory_of(log: Path, folder: Path) -> Path | None:
    """Return the positions that belong to the main output of a run with several steps, if they are there."""
    run = _first_run(log, folder)
    return None if not run or run.single_point else _beside(folder, f"{Path(run.project).name}-pos-1.xyz")


def read_cp2k_md(path: Path, folder: Path, options: ReadOptions) -> Contents:
    """Keep CP2K's units, which its input may have changed, so that the user's options apply to them."""
    if not holds_positions(path):
        name = _PART.sub("pos", path.name)
        raise InputError(f"It holds CP2K's forces or velocities. Name the positions beside it, {name}.")
    contents = read_xyz(path, replace(options, energy_key=None))
    frames, steps = contents.geometry, _steps(path, len(contents.geometry))
    energies = contents.energies.get("E", np.full(len(frames), np.nan))
    contents.format, contents.convention = "CP2K trajectory", Units("Hartree", "Angstrom")
    contents.stated = {"energy": "Hartree", "force": "Hartree/Bohr"}
    contents.keys = [*contents.energies, *contents.forces]
    logged = _logged(energies, folder)
    contents.unconverged = {at: found.failure for at, (_, found) in logged.items() if found.failure}
    if options.kind("forces"):
        _add_forces(contents, _beside(folder, *_names(path, "frc", "force", "forces")), steps, logged)
    base = _PART.sub("", path.name).removesuffix(".xyz").replace("--", "-").rstrip("-_.")
    _add_cells(contents, _table(folder, base, ".cell"), steps, logged)
    if not contents.geometry.cells.any():
        _add_given_cell(contents, folder, base.removesuffix("-1"))
    _add_stresses(contents, _table(folder, base, ".stress"), steps, logged)
    if logged:
        runs = [logged[at][0] if at in logged else None for at in range(len(frames))]
        charges = np.array([run and run.charge for run in runs], float)
        spins = np.array([run and run.multiplicity for run in runs], float)
        contents.geometry = replace(
            contents.geometry,
            charges=None if np.isnan(charges).all() else charges,
            multiplicities=None if np.isnan(spins).all() else spins,
        )
    return contents


Logged = dict[int, tuple[Run, Evaluation]]  # by frame
Key = tuple[int, int]  # a step's number, and how often it came before, as it does after a restart


def _names(path: Path, *parts: str) -> list[str]:
    return [_PART.sub(part, path.name) for part in parts] if _PART.search(path.name) else []


def _beside(folder: Path, *names: str) -> Path | None:
    files = (folder / f"{name}{suffix}" for name in names for suffix in ("", *SUFFIXES))
    return next((file for file in files if file.is_file()), None)


def _steps(path: Path, frames: int) -> list[Key]:
    with open_text(path) as file:
        numbers = [int(line.split("=")[1].split(",")[0]) for line in file if ", E = " in line]
    if len(numbers) < frames:
        raise InputError(f"Not every frame of {path.name} has CP2K's comment, with its step and energy.")
    return _keys(numbers[:frames])


def _keys(numbers: list[int]) -> list[Key]:
    seen: dict[int, int] = {}
    keys = []
    for number in numbers:
        seen[number] = seen.get(number, -1) + 1
        keys.append((number, seen[number]))
    return keys


def _first_run(path: Path, folder: Path) -> Run | None:
    with open_text(path) as file:
        start = file.read(_HEADER)
    return runs_in(start, folder)[-1] if "CP2K| version string" in start else None


def _logged(energies: np.ndarray, folder: Path) -> Logged:
    """Find each frame in the main outputs in the folder, by its energy."""
    found: list[tuple[Run, Evaluation]] = []
    for file in sorted(folder.iterdir()):
        name = Path(file.stem) if file.suffix in SUFFIXES else file
        if not file.is_file() or not (name.suffix in _LOGS or re.fullmatch(r"\.o?\d+", name.suffix)):
            continue
        with suppress(PermissionError), unpacked(file) as (plain, _):
            if _first_run(plain, folder):
                limits.check_bytes(plain.stat().st_size)
                with open_text(plain) as text, parsing(f"{file.name} beside it is damaged"):
                    runs = [run for run in runs_in(text.read(), folder) if not run.single_point]
                    found += [(run, evaluation) for run in runs for evaluation in run.evaluations()]
    found.sort(key=lambda pair: pair[1].energy)
    known = np.array([evaluation.energy for _, evaluation in found] + [np.inf])
    nearest = np.searchsorted(known, energies - _SAME_ENERGY).clip(max=len(found))
    matched = np.flatnonzero((nearest < len(found)) & (known[nearest] < energies + _SAME_ENERGY))
    return {int(at): found[nearest[at]] for at in matched}


def _add_forces(contents: Contents, file: Path | None, steps: list[Key], logged: Logged) -> None:
    """Take each step's forces from their own file, or else from the main output."""
    frames = contents.geometry
    forces = np.full(frames.positions.shape, np.nan)
    rows = [slice(start, start + size) for start, size in zip(frames.starts, frames.sizes, strict=True)]
    for at, (_, found) in logged.items():
        if found.forces is not None and len(found.forces) == frames.sizes[at]:
            forces[rows[at]] = found.forces * (Bohr / Hartree)
    if file:
        with unpacked(file) as (plain, _):
            limits.check_bytes(plain.stat().st_size)
            try:
                other = read_xyz(plain, ReadOptions(Units()))
            except InputError as error:
                raise InputError(f"In {file.name}: {error}") from None
            places = {key: at for at, key in enumerate(_steps(plain, len(other.geometry)))}
        vectors, energies = other.geometry, other.energies.get("E", np.full(len(places), np.nan))
        for at, key in enumerate(steps):
            if (place := places.get(key)) is None:
                continue
            theirs = slice(vectors.starts[place], vectors.starts[place] + vectors.sizes[place])
            same = np.array_equal(vectors.numbers[theirs], frames.numbers[rows[at]])
            if not same or energies[place] != contents.energies["E"][at]:
                raise InputError(f"Step {key[0]} has other atoms or another energy in {file.name}.")
            forces[rows[at]] = vectors.positions[theirs]
    if file or not np.isnan(forces).all():
        contents.forces["forces"] = forces


def _table(folder: Path, base: str, suffix: str) -> tuple[Path, dict[Key, np.ndarray]] | None:
    """Return the file, and the time and the nine numbers of each step in it."""
    if not (file := _beside(folder, base + suffix, f"{base}-1{suffix}")):
        return None
    with unpacked(file) as (plain, _):
        limits.check_bytes(plain.stat().st_size)
        table = read_table(plain)
    if table.shape[1] < 11 or not np.isfinite(table[:, 0]).all():
        raise InputError(f"{file.name} should have a step, a time and nine numbers on each line.")
    return file, dict(zip(_keys([int(step) for step in table[:, 0]]), table[:, 1:11], strict=True))


def _add_cells(
    contents: Contents, table: tuple[Path, dict[Key, np.ndarray]] | None, steps: list[Key], logged: Logged
) -> None:
    frames = contents.geometry
    cells = np.full((len(frames), 3, 3), np.nan)
    for at, (_, found) in logged.items():
        cells[at] = np.nan if found.cell is None else found.cell
    if table:
        rows = table[1]
        constant = len({row[1:].tobytes() for row in rows.values()}) == 1 < len(rows)
        for at, key in enumerate(steps):
            if key in rows or constant:
                cells[at] = rows.get(key, next(iter(rows.values())))[1:].reshape(3, 3)
    elif np.isnan(cells).all():
        return
    pbc = next(iter(logged.values()))[0].pbc if logged else (True,) * 3
    contents.geometry = replace(frames, cells=cells, pbc=np.tile(pbc, (len(frames), 1)))


def _add_given_cell(contents: Contents, folder: Path, project: str) -> None:
    """Take the cell from the project's input or restart file, unless the run changed it."""
    frames = contents.geometry
    for file in sorted(file for file in folder.iterdir() if file.suffix in (".inp", ".restart")):
        with suppress(InputError), parsing():
            text = read_text(file)
            ours = re.search(rf'(?m)^ *(?i:PROJECT(?:_NAME)?)\s+"?{re.escape(project)}"?\s', text)
            if ours and not re.search(r"(?im)^ *(?:ENSEMBLE\s+NP|RUN_TYPE\s+CELL_OPT)", text):
                given = locate(text, folder).frames[0]
                cells, pbc = np.tile(given.cell, (len(frames), 1, 1)), np.tile(given.pbc, (len(frames), 1))
                contents.geometry = replace(frames, cells=cells, pbc=pbc)
                return
    contents.warnings.append(
        "No .cell file, main output or input beside it gives its cell, so the atoms count as a molecule. "
        "If they are periodic, put one of these there."
    )


def _add_stresses(
    contents: Contents, table: tuple[Path, dict[Key, np.ndarray]] | None, steps: list[Key], logged: Logged
) -> None:
    found = {at: each.stress for at, (_, each) in logged.items() if each.stress is not None}
    if table and not found:
        file, rows = table
        if any(row[0] for row in rows.values()):  # time passes, so the atoms have velocities
            contents.warnings.append(
                f"{file.name} is not used, since it includes the kinetic pressure. "
                "Stresses are read from the main output, if &FORCE_EVAL prints &STRESS_TENSOR."
            )
        else:
            scale = -PRESSURES["bar"] * Pascal
            found = {at: scale * tensors(rows[key][1:], 1)[0] for at, key in enumerate(steps) if key in rows}
    if found:
        contents.stresses["stress"] = column(found, len(steps)) / Hartree

"""True calls as jobs that the user submits: the search writes geometries, and later reads the outputs."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NoReturn

import numpy as np
from ase import Atoms
from ase.geometry import find_mic
from ase.io.formats import UnknownFileTypeError, filetype, get_ioformat

from mlpexplorer.data.dataset import stored_results
from mlpexplorer.data.structures import placed, read_frames, write_frames
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Journal, Record, open_journal, read_header
from mlpexplorer.search.known import turned
from mlpexplorer.search.true_calculator import Call, Failure, Outcome, is_at, outcomes_in, record_of

JOBS = "jobs"
SAME = 2e-4  # Å; outputs print five decimals or more


class Waiting(Exception):
    """The search needs the results of the geometries in `files`."""

    def __init__(self, files: list[Path]) -> None:
        super().__init__(f"The search waits for the results of {', '.join(map(str, files))}.")
        self.files = files


class External:
    """Stands for the user's own jobs. `name` is the geometry's file, and its ending chooses the format."""

    def __init__(self, name: str = "geometry.xyz") -> None:
        try:
            writable = name == Path(name).name and get_ioformat(filetype(name, read=False)).can_write
        except UnknownFileTypeError:
            writable = False
        if not writable:
            raise InputError(
                f"{name!r} is not the name of a file that ASE can write, such as POSCAR or in.xyz."
            )
        self.file = name

    def get_forces(self, atoms: Atoms | None = None) -> NoReturn:
        raise InputError("Results of your own jobs come in through `tell`.")


def _open_requests(records: list[Record]) -> dict[int, np.ndarray]:
    """The geometries without an outcome, by job number."""
    waiting, count = {}, 0
    for record in records:
        if record["record"] == "request":
            waiting[count := count + 1] = record["positions"]
        for outcome in outcomes_in([record]):
            waiting = {number: each for number, each in waiting.items() if not is_at(outcome, each)}
    return waiting


class Requests:
    """The Evaluator of an External calculator."""

    def __init__(self, external: External, template: Atoms, journal: Journal) -> None:
        if journal.folder is None:
            raise InputError("A search on your own jobs needs a folder.")
        self._file, self._template, self._journal = external.file, template, journal

    def __call__(self, geometries: list[np.ndarray]) -> Iterator[Outcome]:
        journal = self._journal
        for positions in geometries:
            asked = _open_requests(journal.records).values()
            if not any(np.allclose(each, positions, 0, 1e-6) for each in asked):
                journal.append({"record": "request", "positions": positions})
        files = []
        for number, positions in _open_requests(journal.records).items():
            files.append(Path(str(journal.folder), JOBS, f"{number:04}", self._file))
            if not files[-1].exists():  # a job may be reading it
                write_frames(files[-1], placed(self._template, positions))
        raise Waiting(files)


def tell(
    folder: str | os.PathLike[str], outputs: list[str | os.PathLike[str]], failed: list[int] | None = None
) -> list[int]:
    """Journal finished outputs and the numbers of `failed` jobs. Returns the jobs that are still open.

    An output is matched by its geometry. One that was told before is passed over.
    """
    header = read_header(folder)
    if not isinstance(named := header.get("calculator"), dict) or named.get("class") != External.__name__:
        raise InputError(f"{folder} holds no search that waits for your own jobs. Start one with `ask`.")
    with open_journal(folder, header) as journal:
        waiting, template = _open_requests(journal.records), header["initial"]
        if unknown := set(failed or ()) - set(waiting):
            raise InputError(
                f"Job {min(unknown)} is not open. Open jobs: {', '.join(map(str, waiting)) or 'none'}."
            )
        told = [outcome.positions for outcome in outcomes_in(journal.records) if isinstance(outcome, Call)]
        found: dict[int, Outcome] = {n: Failure(waiting[n], f"Job {n} failed.") for n in failed or ()}
        for output in outputs:  # all are checked before any is written
            frames = read_frames(output)
            matches = {
                n: call for n, each in waiting.items() if (call := _match(frames, template, each, output))
            }
            if not matches and not any(_match(frames, template, each, output) for each in told):
                raise InputError(
                    f"{output} holds none of the geometries that were asked for. Run a single point with "
                    "forces, and keep the atoms' order and the cell."
                )
            found |= matches
        for outcome in found.values():
            journal.append(record_of(outcome))
        return list(_open_requests(journal.records))


def _match(frames: list[Atoms], template: Atoms, positions: np.ndarray, output: object) -> Call | None:
    """Codes wrap atoms into the cell, and turn a molecule to a standard orientation."""
    for frame in frames:
        if not np.array_equal(frame.numbers, template.numbers):
            continue
        results = stored_results(frame)
        call = Call(frame.positions, results.get("energy", np.nan), results.get("forces", np.nan * positions))
        if not template.pbc.any():
            call = turned(call, positions)
        gaps = find_mic(call.positions - positions, template.cell, template.pbc)[1]
        if (
            gaps.max() < SAME
            and np.abs(frame.cell.array - template.cell.array)[template.pbc].max(initial=0) < SAME
        ):
            if not np.isfinite([call.energy, call.forces.sum()]).all():
                raise InputError(
                    f"{output} has the geometry, but not its energy and forces. Did the job finish?"
                )
            return Call(positions, float(call.energy), call.forces)
    return None

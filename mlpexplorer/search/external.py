"""True calls as jobs that the user submits: the search writes geometries, and later reads the outputs."""

import os
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from functools import cache
from itertools import takewhile
from pathlib import Path
from typing import Any, NamedTuple, NoReturn

import numpy as np
from ase import Atoms
from ase.geometry import find_mic

from mlpexplorer.calculators.electrons import agree, check_unambiguous, state_in_arrays, state_in_info
from mlpexplorer.calculators.evaluators import stress_in
from mlpexplorer.calculators.identity import Identity
from mlpexplorer.calculators.true_calculator import (
    Failure,
    Geometry,
    Outcome,
    SinglePoint,
    calls_in,
    fields_at,
    geometry_of,
    is_at,
    outcome_of,
    record_of,
    same_geometry,
    structure_at,
)
from mlpexplorer.data.dataset import stored_results
from mlpexplorer.data.inputs.templates import JobWriter, job_writer
from mlpexplorer.data.parsing.journal_lines import LEARNING, SEARCHES
from mlpexplorer.data.structures import read_frames
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import NAME, Journal, Record, open_journal, read_header
from mlpexplorer.search.geometry.free_coordinates import rotated_onto
from mlpexplorer.search.records import History
from mlpexplorer.search.result import remove_outdated_files

JOBS, ANALYSIS = "jobs", "analysis"  # in a run folder
SAME = 2e-4  # Å; outputs print five decimals or more
SAME_RESULT = 1e-4  # eV and eV/Å; two files of one job round their numbers differently
_WITH_STATE_LINE = (".gjf", ".com", ".gau", ".inp")  # with no template, we write Gaussian's or ORCA's

File = str | os.PathLike[str]


class Waiting(Exception):
    """A run needs the results of the geometries in `files`."""

    def __init__(self, files: list[Path], reason: str = "") -> None:
        super().__init__(f"The run waits for the results of {', '.join(map(str, files))}. {reason}".strip())
        self.files, self.reason = files, reason


class External:
    """Stands for the user's own jobs. `write` and `initial_file` are those of `job_writer`."""

    writer: JobWriter

    def __init__(self, write: File = "geometry.xyz", initial_file: Path | None = None) -> None:
        self._write, self._initial_file = write, initial_file
        self.parameters: dict[str, Any] = {}

    def read_template(self, atoms: Atoms) -> None:
        self.writer = job_writer(self._write, atoms, self._initial_file)
        if not self.writer.settings and self.writer.name.lower().endswith(_WITH_STATE_LINE):
            check_unambiguous(atoms, state_in_info(atoms).otherwise(state_in_arrays(atoms)))
        self.parameters = self.writer.state | (
            {"template": self.writer.settings} if self.writer.settings else {}
        )

    def get_forces(self, atoms: Atoms | None = None) -> NoReturn:
        raise InputError("Results of your own jobs come in through `tell`.")


@dataclass(eq=False)
class SubmittedJob:
    number: int  # from 1
    geometry: Geometry
    check: Identity | None  # set if it repeats a stored geometry, to check this template
    outcome: Outcome | None = None


def jobs_in(records: list[Record]) -> list[SubmittedJob]:
    jobs: list[SubmittedJob] = []
    for record in records:
        if record["record"] == "request":
            jobs.append(SubmittedJob(len(jobs) + 1, geometry_of(record), record.get("check")))
        elif record["record"] in ("call", "failure", "check"):
            outcome, check = outcome_of(record), _is_check(record)
            same = [job for job in jobs if is_at(outcome, job.geometry) and bool(job.check) == check]
            for job in same[-1:]:
                job.outcome = outcome
    return jobs


def _is_check(record: Record) -> bool:
    return record["record"] == "check" or "check" in record


class JobRequests:
    """The Evaluator of an External calculator."""

    def __init__(self, external: External, template: Atoms, journal: Journal) -> None:
        if journal.folder is None:
            raise InputError("A run on your own jobs needs a folder.")
        self._writer, self._template, self._journal = external.writer, template, journal

    def __call__(self, geometries: Sequence[Geometry]) -> Iterator[Outcome]:
        jobs = jobs_in(self._journal.records)
        raise Waiting([self._job_for(geometry, jobs) for geometry in geometries])

    def check_none_open(self) -> None:
        """Jobs from two templates must not be mixed."""
        if waiting := [
            job.number for job in jobs_in(self._journal.records) if not (job.outcome or job.check)
        ]:
            raise InputError(
                f"Job {', '.join(map(str, waiting))} in {self._journal.folder} came from another template. "
                "Give `tell` its output first, or --failed and its number if it was never run."
            )

    def repeated(self, call: SinglePoint, calculator: Identity) -> Outcome:
        """The same call from a changed template, once its job has come in."""
        for job in reversed(jobs_in(self._journal.records)):
            if job.check == calculator and isinstance(job.outcome, SinglePoint) and is_at(call, job.geometry):
                return job.outcome
        raise Waiting(
            [self._job_for(geometry_of(call), jobs_in(self._journal.records), calculator)],
            "The template has changed. One job at a stored geometry checks that its results are the same.",
        )

    def _job_for(self, geometry: Geometry, jobs: list[SubmittedJob], check: Identity | None = None) -> Path:
        """A new job is added to `jobs`."""
        waiting = (job for job in jobs if job.outcome is None and job.check == check)
        asked = next((job for job in waiting if same_geometry(job.geometry, geometry)), None)
        folder = Path(str(self._journal.folder), JOBS, f"{asked.number if asked else len(jobs) + 1:04}")
        if not asked or not (folder / self._writer.name).exists():  # a job may be reading it
            self._writer.write(folder, structure_at(self._template, geometry))
        if not asked:
            jobs.append(SubmittedJob(len(jobs) + 1, geometry, check))
            self._journal.append(
                {"record": "request", **fields_at(geometry)} | ({"check": check} if check else {})
            )
        return folder / self._writer.name


class Told(NamedTuple):
    """What `tell` made of the outputs, by job number."""

    changed: list[int]
    corrected: list[int]  # those of the changed that had an outcome before
    open: list[int]
    folder: Path  # whose jobs these are: the search's, or its analysis's


def tell(
    folder: File, outputs: list[File], failed: list[int] | None = None, format: str | None = None
) -> Told:
    """Journal finished outputs and the numbers of `failed` jobs, of a search or of its analysis.

    An output is matched by its geometry. One that was told before is passed over, and a new result for a
    finished job replaces the old one. To go back to the old one, tell it alone.
    """
    header, folder = read_header(folder), Path(folder)
    if header.get("kind") == "analysis":
        return tell(folder.resolve().parent, outputs, failed, format)
    refusal = InputError(f"{folder} holds no run that waits for your own jobs. Start one with `ask`.")
    if header.get("kind") not in (*SEARCHES, LEARNING):
        raise refusal
    with ExitStack() as stack:
        journals = [journal := stack.enter_context(open_journal(folder, header))]
        if not journal.resumed or History(header, journal.records).calculator["class"] != External.__name__:
            raise refusal
        if (folder / ANALYSIS / NAME).exists():
            journals.append(stack.enter_context(open_journal(folder / ANALYSIS, {"kind": "analysis"})))
        desks = [_Desk(each, header["initial"]) for each in journals]
        # Job numbers are the search's for as long as it waits, and the analysis's after that.
        current = desks[0] if desks[0].waiting or not desks[-1].jobs else desks[-1]
        current.take_failures(failed or [])
        for output in outputs:  # all are checked before any is written
            frames = read_frames(output, format=format)
            if not [desk for desk in desks if desk.take(output, frames, alone=len(outputs) == 1)]:
                raise InputError(
                    f"{output} holds none of the geometries that were asked for. Run a single point with "
                    "forces, and keep the atoms' order and the cell."
                )
        told = {desk: desk.enter() for desk in desks}
        return told[current if current.found else next((desk for desk in desks if desk.found), current)]


class _Desk:
    """Gathers the news for the jobs of one journal."""

    def __init__(self, journal: Journal, template: Atoms) -> None:
        self._journal, self._template, self.jobs = journal, template, jobs_in(journal.records)
        self.waiting = [job.number for job in self.jobs if job.outcome is None]
        self.found: dict[int, Record] = {}
        self._sources: dict[int, File] = {}

    def take_failures(self, numbers: list[int]) -> None:
        if unknown := set(numbers) - set(self.waiting):
            raise InputError(
                f"Job {min(unknown)} is not open. Open jobs: {', '.join(map(str, self.waiting)) or 'none'}."
            )
        self.found |= {
            n: record_of(Failure(message=f"Job {n} failed.", **fields_at(self.jobs[n - 1].geometry)))
            for n in numbers
        }

    def take(self, output: File, frames: list[Atoms], alone: bool) -> bool:
        """Whether the output is at the geometry of any job."""
        found, near = self.found, _near(frames, self._template)
        answers = [
            (job, outcome)
            for job in self.jobs
            if near(job.geometry) and (outcome := _match(frames, self._template, job.geometry, output))
        ]
        for job, record in _news_in(output, answers, self.jobs, self._journal, alone) if answers else ():
            other = self._sources.get(job.number)
            if other and record["record"] == "call" and not _same_result(record, found[job.number]):
                raise InputError(
                    f"{other} and {output} give different results for job {job.number}. Tell only one."
                )
            if record["record"] == "call":
                found[job.number], self._sources[job.number] = record, output
            found.setdefault(job.number, record)
        return bool(answers)

    def enter(self) -> Told:
        for number, record in sorted(self.found.items()):
            _enter(record, self.jobs[number - 1], self._journal)
        return Told(
            sorted(self.found),
            [number for number in sorted(self.found) if number not in self.waiting],
            [job.number for job in jobs_in(self._journal.records) if job.outcome is None],
            Path(str(self._journal.folder)),
        )


def _enter(record: Record, job: SubmittedJob, journal: Journal) -> None:
    if job.check:
        journal.append(record | ({"record": "check"} if record["record"] == "call" else {"check": True}))
        return
    earlier = [index for index, call in enumerate(calls_in(journal.records)) if is_at(call, job.geometry)]
    record = record | ({"replaces": earlier[0]} if earlier else {})
    if journal.header["kind"] != LEARNING:
        remove_outdated_files(journal, record)
    elif record["record"] == "call":  # calls are numbered as they come in, and so not as their jobs
        record = record | {"folder": f"{JOBS}/{job.number:04}"}
    journal.append(record)


def _news_in(
    output: File,
    answers: list[tuple[SubmittedJob, Outcome]],
    jobs: list[SubmittedJob],
    journal: Journal,
    alone: bool,
) -> Iterator[tuple[SubmittedJob, Record]]:
    """The `answers` of this output to jobs, unless it has given them before.

    One that has been replaced since counts again only `alone`, and not when a pattern names it with others.
    """
    stamp, home = _stamp(Path(output)), _job_holding(output, jobs, journal)
    if home and home.number <= _abandoned(journal.records):
        return
    for job, outcome in answers:
        earlier = [
            each for each in journal.records if "positions" in each and is_at(outcome, geometry_of(each))
        ]
        told = any(each.get("output") == stamp for each in earlier)
        same_place = [other for other, _ in answers if is_at(outcome, other.geometry)]
        if job is not _meant(same_place, home, _pending_check(journal.records, jobs), told):
            continue
        record = record_of(outcome) | {"output": stamp}
        if isinstance(outcome, Failure):
            new = job.outcome is None and (job is home or not told)
        elif isinstance(job.outcome, SinglePoint):
            known = [record_of(job.outcome)] if alone else [each for each in earlier if "energy" in each]
            new = not any(_same_result(record, each) for each in known)
        else:  # a check may well agree to the last digit
            new = True
        if new:
            yield job, record


def _meant(
    jobs: list[SubmittedJob], home: SubmittedJob | None, check: SubmittedJob | None, told: bool
) -> SubmittedJob | None:
    """Which of the jobs at one geometry an output answers. An old output cannot check a new template."""
    if home and home.check:
        return home if home is check or not isinstance(home.outcome, SinglePoint) else None
    if home is None and not told and jobs[-1] is check:
        return check
    return next((job for job in reversed(jobs) if not job.check), None)


def _abandoned(records: list[Record]) -> int:
    """How many jobs came from a template that was changed before any result could check the new one."""
    requests = count = 0
    for record in takewhile(lambda record: record["record"] != "call", records):
        requests += record["record"] == "request"
        count = requests if record["record"] == "calculator" else count
    return count


def _pending_check(records: list[Record], jobs: list[SubmittedJob]) -> SubmittedJob | None:
    """The newest job, if it checks a template that has not been accepted yet."""
    kinds = [record["record"] for record in records if record["record"] in ("request", "calculator")]
    return jobs[-1] if jobs[-1].check and kinds[-1] == "request" else None


def _stamp(output: Path) -> int:
    """A mark that differs between a file that was told before and a rerun's, even with the same contents."""
    files = sorted(filter(Path.is_file, output.iterdir())) if output.is_dir() else [output]
    return zlib.crc32(str([(file.stat().st_size, file.stat().st_mtime_ns) for file in files]).encode())


def _job_holding(output: File, jobs: list[SubmittedJob], journal: Journal) -> SubmittedJob | None:
    path, folder = Path(output).resolve(), Path(str(journal.folder), JOBS).resolve()
    return next((job for job in jobs if path.is_relative_to(folder / f"{job.number:04}")), None)


def _same_result(first: Record, second: Record) -> bool:
    return all(np.abs(first[name] - second[name]).max() < SAME_RESULT for name in ("energy", "forces"))


def _near(frames: list[Atoms], template: Atoms) -> Callable[[Geometry], bool]:
    """A quick test that `_match` may succeed, since a run can have hundreds of jobs."""
    boxed = any(frame.pbc.any() for frame in frames)

    @cache
    def places(atoms: int) -> np.ndarray:
        return np.array([frame.positions for frame in frames if len(frame) == atoms]).reshape(-1, atoms, 3)

    def near(geometry: Geometry) -> bool:
        like, positions = (
            (geometry, geometry.positions) if isinstance(geometry, Atoms) else (template, geometry)
        )
        found = places(len(like))
        if like.pbc.any():
            shifts = ((found - positions) @ np.linalg.inv(like.cell.complete())).round() * like.pbc
            return bool((np.abs(found - positions - shifts @ like.cell.array).max((1, 2)) < SAME).any())
        # A molecule may have been turned, which leaves the distances from its first atom as they were.
        new, old = (np.linalg.norm(each - each[..., :1, :], axis=-1) for each in (found, positions))
        return boxed or bool((np.abs(new - old).max(1) < 2 * SAME).any())

    return near


def _match(frames: list[Atoms], template: Atoms, geometry: Geometry, output: object) -> Outcome | None:
    """The outcome of the last frame at this geometry, allowing for wrapped atoms and rotated molecules."""
    template, place, bare = structure_at(template, geometry), fields_at(geometry), False
    positions = template.positions
    for frame in reversed(frames):
        if not np.array_equal(frame.numbers, template.numbers):
            continue
        results = stored_results(frame)
        call = SinglePoint(
            frame.positions, results.get("energy", np.nan), results.get("forces", np.nan * positions)
        )
        if not template.pbc.any():
            whole = find_mic(frame.positions - positions, frame.cell, frame.pbc)[0] + positions
            call = rotated_onto(replace(call, positions=whole) if frame.pbc.any() else call, positions)
        gaps = find_mic(call.positions - positions, template.cell, template.pbc)[1]
        strain = np.abs(frame.cell.array - template.cell.array)[template.pbc].max(initial=0)
        if max(gaps.max(), strain) >= SAME:
            continue
        if reason := frame.info.get("unconverged"):
            return Failure(message=f"The SCF in {output} did not converge: {reason.rstrip('.')}.", **place)
        if np.isfinite([call.energy, call.forces.sum()]).all():
            agree({"the run": state_in_info(template), str(output): state_in_info(frame)})
            stress = stress_in(frame, geometry) if template.pbc.any() else None
            return SinglePoint(energy=float(call.energy), forces=call.forces, stress=stress, **place)
        bare = True
    if bare:
        raise InputError(f"{output} has the geometry, but not its energy and forces. Did the job finish?")
    return None

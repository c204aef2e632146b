"""Starting or extending a study of learning curves, as a job."""

import fcntl
import shutil
from dataclasses import asdict, astuple, dataclass
from pathlib import Path
from typing import Any, Literal

from mlpexplorer.curves import store
from mlpexplorer.curves.coverage import unfinished_calls
from mlpexplorer.curves.method_specs import adopt_plug_ins, plug_ins_among, resolve_methods
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.curves.splits import split
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.files import writing_to
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.diagnostics.stability import Conditions
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Report
from mlpexplorer.potentials.registry import METHODS, make_method
from mlpexplorer.runs import journal

SECTION = "studies"  # of a workspace


@dataclass(frozen=True)
class StudyRequest:
    """Arguments of `learning_curves`. The methods are from the registry, and never from a file."""

    methods: list[str]
    sizes: list[int]
    repeats: int
    forces: bool | Literal["both"]
    max_seconds: float | None
    sampling: tuple[str, ...] = ("random",)
    threads: int = 1
    max_memory: float | None = None
    references: tuple[str, ...] = ()  # calculators' names
    stability: dict[str, float] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        """A job's process has seen no call of `register`, so the plug-ins are pickled with their names."""
        return _received, (astuple(self), plug_ins_among(label.partition(":")[0] for label in self.methods))


def _received(fields: tuple[Any, ...], plug_ins: dict[Any, str]) -> StudyRequest:
    adopt_plug_ins(plug_ins)
    return StudyRequest(*fields)


def refusals_of_new(request: StudyRequest, data: Dataset) -> list[str]:
    """Why some of a new study's fits will be refused. It raises why the study cannot run at all."""
    pool = split(data, max(request.sizes), 0, None, None).pool
    return _refusals(request, [data[pool[:: len(pool) // min(request.sizes)][: min(request.sizes)]]])


def refusals_of_more(request: StudyRequest, curves: LearningCurves) -> list[str]:
    """The same for more fits of a study, whose test frames stand in for its training frames."""
    for name, record in curves.subjects.items():
        if (largest := max(request.sizes)) > (pool := record["counts"]["pool"]):
            raise InputError(
                f"The size {largest} is more than the {pool} frames of {name} that are left to train on."
            )
    return _refusals(request, [curves.test_data(name)[: min(request.sizes)] for name in curves.datasets])


def _refusals(request: StudyRequest, samples: list[Dataset]) -> list[str]:
    if request.stability:
        for sample in samples:
            Conditions(**request.stability).check(sample[0])
    ways = [True, False] if request.forces == "both" else [request.forces]
    methods = [
        make_method(each, forces=way) for each in resolve_methods(request.methods).values() for way in ways
    ]
    reasons = [method.why_unsupported(sample) for method in methods for sample in samples]
    if all(reasons):
        raise InputError(f"No ticked method can take this. {reasons[0]}")
    return list(dict.fromkeys(filter(None, reasons)))


def unfinished_requests(curves: LearningCurves) -> list[tuple[StudyRequest, list[str]]]:
    """Each call that the study has not finished, with the names of its data sets."""
    requests = []
    for call in unfinished_calls(curves):
        for label in call["labels"]:  # a study may be another person's, so it must not name code to run
            if label.partition(":")[0] not in METHODS or ".py:" in label:
                raise InputError(
                    f"This page cannot run {label}. Run the study's own script or command again."
                )
        options = {
            name: call[name]
            for name in ("sizes", "repeats", "forces", "max_seconds", "threads", "max_memory")
        }
        options["stability"] = call.get("stability")
        requests.append(
            (StudyRequest(call["labels"], sampling=tuple(call["sampling"]), **options), call["datasets"])
        )
    return requests


def is_being_written(folder: Path) -> bool:
    """Whether a process holds the lock that `open_journal` takes. Looking writes nothing."""
    try:
        with (folder / ".lock").open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def copy_study(source: Path, target: Path) -> None:
    """Copy a study, even a running one. The journal goes first, so the copy has all arrays that it names."""
    try:
        for name in (journal.NAME, store.NAME):
            shutil.copyfile(source / name, target / name)
    except OSError as error:
        raise InputError(f"Cannot copy the study: {error.strerror}.") from error


def save_study(curves: LearningCurves, target: Path) -> None:
    """Write a study to an empty folder, also one that is only in memory."""
    if curves.folder:
        return copy_study(curves.folder, target)
    with writing_to(target):
        (target / store.NAME).write_bytes(curves.store.memory)
    with journal.open_journal(target, curves.records[0]) as copy:
        for record in curves.records[1:]:
            copy.append(record)
    return None


def start_study(
    report: Report, request: StudyRequest, data: dict[str, Dataset], folder: Path, seed: int = 0
) -> None:
    from mlpexplorer.curves.study import learning_curves  # loads torch, which the page does not need

    def progress(status: Any) -> bool:
        return report((status.done, status.total, status.seconds_left))

    learning_curves(data, **asdict(request), folder=folder, seed=seed, progress=progress)


def extend_study(report: Report, request: StudyRequest, folder: Path, names: list[str] | None = None) -> None:
    """Add fits on these of a study's data sets. Each is read again from its origin, or from its copy."""
    curves, data = LearningCurves.load(folder), {}
    for name in names or curves.datasets:
        try:
            origin, frames = (curves.subjects[name][key] for key in ("origin", "frames"))
            data[name] = read_dataset(**origin) if origin else curves.store.get_frames(frames)
        except InputError as error:
            raise InputError(f"The study needs its data set {name} again. {error}") from error
    start_study(report, request, data, folder, curves.seed)


def resume_study(report: Report, requests: list[tuple[StudyRequest, list[str]]], folder: Path) -> None:
    for request, names in requests:
        extend_study(report, request, folder, names)

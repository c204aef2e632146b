"""What an executor's worker does with a fit: wait for free cores, and hand it to a fit process."""

import os
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from itertools import cycle
from pathlib import Path

import numpy as np
from filelock import FileLock, Timeout

from mlpexplorer.curves.execution.fit_process import FitProcess
from mlpexplorer.curves.limits import Limits
from mlpexplorer.curves.scores import Outcome
from mlpexplorer.diagnostics.stability import Conditions

# An unused fit process ends after this, since no one tells a remote worker to clear up. A shorter wait
# frees its memory sooner, and restarts it more often.
_IDLE_SECONDS = 10.0
_CORE_POLL_SECONDS = 0.05  # between looks for a free core


@dataclass(frozen=True, eq=False)
class FitTask:
    """What a worker is sent for one fit. It is small, because the data is sent only once."""

    source: str  # a file that holds the data, or the name that it was given in `hold`
    dataset: str
    method: bytes  # pickled, so that only the fit process needs the class
    frames: np.ndarray
    limits: Limits
    stability: Conditions | None


@dataclass
class _Held:
    """One study's data on this worker, and the fit processes that have it."""

    data: bytes
    idle: list[FitProcess] = field(default_factory=list)
    busy: set[FitProcess] = field(default_factory=set)
    timer: threading.Timer | None = None


_held: dict[str, _Held] = {}
_lock = threading.RLock()


def hold(source: str, data: bytes) -> None:
    """Keep a study's pickled data on this worker."""
    _held[source] = _Held(data)


def release(source: str) -> None:
    """Forget the data, and end any fits that still run on it."""
    with _lock:
        held = _held.pop(source, _Held(b""))
        for process in [*held.idle, *held.busy]:
            process.close()


def run_task(task: FitTask) -> Outcome:
    with _free_cores(task.limits.threads, Path(task.source).name):
        with _lock:
            if task.source not in _held:
                hold(task.source, Path(task.source).read_bytes())
            held = _held[task.source]
            process = held.idle.pop() if held.idle else FitProcess(held.data, task.limits)
            held.busy.add(process)
        outcome = process.fit(task.dataset, task.method, task.frames, task.stability)
        with _lock:
            held.busy.remove(process)
            if process.reusable:
                held.idle.append(process)
            else:
                process.close()
            if held.timer:
                held.timer.cancel()
            held.timer = threading.Timer(_IDLE_SECONDS, _close_idle, [task.source, held])
            held.timer.daemon = True
            held.timer.start()
    return outcome


def _close_idle(source: str, held: _Held) -> None:
    with _lock:
        while held.idle:
            held.idle.pop().close()
        if not held.busy and not Path(source).exists() and Path(source).is_absolute():
            release(source)  # the study has removed its file


def remove_locks(study: str) -> None:
    for lock in Path(tempfile.gettempdir()).glob(f"{study}-core-*.lock"):
        lock.unlink(missing_ok=True)


def usable_cores() -> list[int]:
    if hasattr(os, "sched_getaffinity"):
        return sorted(os.sched_getaffinity(0))
    return list(range(os.cpu_count() or 1))


@contextmanager
def _free_cores(threads: int, study: str) -> Iterator[None]:
    """Wait for free cores and hold them. The locks are files, so all workers on this machine share them."""
    cores = usable_cores()
    firsts = cores[: max(1, len(cores) // threads) * threads : threads]
    for core in cycle(firsts):
        lock = FileLock(Path(tempfile.gettempdir(), f"{study}-core-{core}.lock"), blocking=False)
        with suppress(Timeout):
            lock.acquire()
            break
        if core == firsts[-1]:
            time.sleep(_CORE_POLL_SECONDS)
    try:
        yield
    finally:
        lock.release()

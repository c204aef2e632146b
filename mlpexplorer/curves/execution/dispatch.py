"""Running a study's fits, on this machine's cores or on an executor."""

import pickle
import uuid
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Executor, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import cloudpickle
import numpy as np
import torch

from mlpexplorer.curves.execution import worker
from mlpexplorer.curves.limits import Limits
from mlpexplorer.curves.plan import Fit
from mlpexplorer.curves.scores import Outcome, failure
from mlpexplorer.data.files import writing_to
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.resources import available_memory

# A generous guess at a fit's bytes. A higher one runs fewer fits at once, and a lower one risks a kill.
_BYTES_PER_PROCESS = 1e9  # Python, torch and a small fit
_BYTES_PER_KERNEL_ENTRY = 16  # a kernel solver keeps the whole matrix and its factor if it can
_BYTES_PER_NETWORK_LABEL = 2e4  # a network keeps its descriptors


def run_fits(
    fits: Sequence[Fit], limits: Limits, executor: Any, folder: Path | None
) -> Generator[tuple[Fit, Outcome]]:
    """Yields each fit with its outcome, as it ends. Closing the generator abandons the rest."""
    # Only the frames that some fit needs travel.
    needed = {
        dataset: np.unique(np.concatenate([fit.frames for fit in fits if fit.dataset is dataset]))
        for dataset in dict.fromkeys(fit.dataset for fit in fits)
    }
    data = pickle.dumps({s.name: (s.data[frames], s.data[s.split.test]) for s, frames in needed.items()})
    waiting = deque(fits)
    has_room = _room_on_this_machine(limits) if executor is None else lambda together: True
    running: dict[Future[Outcome], Fit] = {}
    with _data_shared(executor, data, folder) as (pool, source):
        try:
            while waiting or running:
                while waiting and (not running or has_room([*running.values(), waiting[0]])):
                    fit = waiting.popleft()
                    frames = np.searchsorted(needed[fit.dataset], fit.frames)
                    task = worker.FitTask(
                        source, fit.dataset.name, _pickled(fit), frames, limits, fit.stability
                    )
                    running[_submit(pool, task)] = fit
                # With a timeout, Ctrl-C gets through on every system.
                for future in wait(running, timeout=1, return_when=FIRST_COMPLETED).done:
                    yield running.pop(future), _outcome(future, source)
        finally:
            for future in running:
                future.cancel()


def _pickled(fit: Fit) -> bytes:
    try:
        return cloudpickle.dumps(fit.method)  # takes along a class from a script or a notebook
    except Exception as error:
        raise InputError(f"{fit.label} cannot be sent to another process: {error}.") from error


def _submit(pool: Executor, task: worker.FitTask) -> Future[Outcome]:
    try:
        return pool.submit(worker.run_task, task)
    except RuntimeError as error:
        raise InputError(f"The executor takes no work: {error}.") from error


def _outcome(future: Future[Outcome], source: str) -> Outcome:
    try:
        return future.result()
    except Exception as error:  # a fit's own faults come back as outcomes, so this is the executor's
        if isinstance(error, FileNotFoundError) and error.filename == source:
            raise InputError(
                f"A worker cannot see the data in {source}. Give the study a folder that all workers share."
            ) from error
        return failure("lost", f"The executor lost the fit ({error!r:.300}).")


def _room_on_this_machine(limits: Limits) -> Callable[[list[Fit]], bool]:
    """A test of whether some fits may run side by side here. Each needs its own cores and ample memory."""
    slots = min(torch.get_num_threads(), len(worker.usable_cores())) // limits.threads
    free = available_memory("cpu")

    def bytes_needed(fit: Fit) -> float:
        if fit.method.device != "cpu":
            return np.inf
        labels = fit.size * (1 + 3 * fit.dataset.data.sizes.mean() * fit.method.forces)
        if fit.method.family == "kernel":
            return _BYTES_PER_PROCESS + _BYTES_PER_KERNEL_ENTRY * labels**2
        return _BYTES_PER_PROCESS + _BYTES_PER_NETWORK_LABEL * labels

    return lambda together: len(together) <= slots and sum(map(bytes_needed, together)) <= free


@contextmanager
def _data_shared(executor: Any, data: bytes, folder: Path | None) -> Iterator[tuple[Executor, str]]:
    """The executor to use, and the source from which its workers get the data."""
    name = f"mlpexplorer-{uuid.uuid4().hex}"
    with ExitStack() as stack:
        stack.callback(worker.remove_locks, name)
        if executor is None:
            executor = stack.enter_context(ThreadPoolExecutor(len(worker.usable_cores())))
        if isinstance(executor, ThreadPoolExecutor):
            worker.hold(name, data)
            stack.callback(worker.release, name)
            yield executor, name
        elif type(executor).__module__.startswith("distributed."):
            from mlpexplorer.curves.execution.cluster import delivered

            yield stack.enter_context(delivered(executor, name, data)), name
        else:
            file = Path(stack.enter_context(TemporaryDirectory(dir=folder, prefix=".data-")), name).absolute()
            with writing_to(file.parent):
                file.write_bytes(data)
            stack.callback(worker.release, str(file))
            yield executor, str(file)

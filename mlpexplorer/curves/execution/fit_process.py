"""A child process for the fits, so that one that hangs, crashes or fills the memory costs only its row."""

import math
import os
import pickle
import platform
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from mlpexplorer.curves.limits import Limits
from mlpexplorer.curves.scores import Outcome, failure, score, score_stability
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.diagnostics.stability import Conditions
from mlpexplorer.errors import InputError
from mlpexplorer.potentials import registry
from mlpexplorer.potentials.base import Method
from mlpexplorer.potentials.resources import is_out_of_memory
from mlpexplorer.processes import Channel, ChildProcess, describe_exit

_POLL_SECONDS = 0.01  # between looks at the memory; a longer wait costs less, and misses brief peaks
# The bytes that a fit may leave behind. More saves restarts, and adds to the next fit's peak memory.
_MOST_LEFT_OVER = 200e6
# A fit that imported modules is timed again without that, unless it is too slow for them to matter.
_RETIME_CPU_SECONDS, _RETIME_WALL_SECONDS = 5.0, 20.0
_THREAD_VARIABLES = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "VECLIB_MAXIMUM_THREADS")


class FitProcess:
    """Runs one fit after another within the limits, for as long as it is `reusable`.

    `data` is a pickled dict that gives each data set's name its training frames and its test frames.
    """

    def __init__(self, data: bytes, limits: Limits) -> None:
        self.limits, self.reusable = limits, True
        self._idle_memory = 0  # bytes before the first fit
        self._child = ChildProcess(_serve_fits, dict.fromkeys(_THREAD_VARIABLES, str(limits.threads)))
        self._child.send(data)

    def fit(self, dataset: str, method: bytes, frames: np.ndarray, stability: Conditions | None) -> Outcome:
        """Fit the pickled method to these of the data set's training frames, and test it."""
        self._child.send((dataset, method, frames, stability, self.limits.max_seconds))
        seconds, memory = self.limits.max_seconds or math.inf, self.limits.max_memory or math.inf
        stage, deadline, peak, outcome = "", math.inf, 0, None
        while outcome is None:
            peak = max(peak, self._child.resident_memory())
            try:
                reply = self._child.receive(_POLL_SECONDS)
            except EOFError:
                reply = self._cause_of_death(began=bool(stage))
            except TimeoutError:
                if time.monotonic() > deadline:
                    outcome = failure("timeout", f"{stage} passed the time budget of {seconds:g} s.")
                elif peak > memory * 1e9:
                    outcome = failure("memory", f"It passed the memory budget of {memory:g} GB.")
                continue
            if isinstance(reply, str):
                stage, deadline = reply, time.monotonic() + seconds
                self._idle_memory = self._idle_memory or self._child.resident_memory()
            else:
                outcome = reply
        left_over = self._child.resident_memory() - self._idle_memory
        self.reusable = outcome["status"] in ("ok", "refused") and left_over < _MOST_LEFT_OVER
        return outcome | {"peak_memory_mb": round(peak / 1e6)}

    def close(self) -> None:
        self.reusable = False
        self._child.kill()
        self._child.wait()

    def _cause_of_death(self, began: bool) -> Outcome:
        status = self._child.wait()
        if not began or not self.reusable or status == -signal.SIGTERM:  # none of which is the fit's doing
            return failure("lost", "The fit's process was stopped from outside, or could not start.")
        return failure("memory" if status == -signal.SIGKILL else "failed", describe_exit(status, "fit"))


def _serve_fits(parent: Channel) -> None:
    """The child's side. For each request it sends the name of each stage as it begins, then the outcome."""
    import torch  # noqa: F401 (now, so that it counts towards no fit's time or left-over memory)

    with suppress(OSError):  # when memory runs out, Linux should kill this process and not the study's
        Path("/proc/self/oom_score_adj").write_text("1000")
    datasets = pickle.loads(parent.receive())
    while True:
        name, method, frames, stability, seconds = parent.receive()
        pool, test = datasets[name]
        try:
            outcome = fit_and_test(pickle.loads(method), pool[frames], test, parent.send, stability, seconds)
        except InputError as error:
            outcome = failure("refused", str(error))
        except Exception as error:  # a method may raise anything
            full = is_out_of_memory(error) or "allocate memory" in str(error)
            outcome = failure("memory" if full else "failed", error)
        parent.send(outcome)


def fit_and_test(
    method: Method,
    train: Dataset,
    test: Dataset,
    begin: Callable[[str], None],
    stability: Conditions | None = None,
    max_seconds: float | None = None,
) -> Outcome:
    """The errors, times and tuned settings of one fit. `begin` is told when a timed stage starts."""

    def timed(stage: str, work: Callable[[], Any]) -> tuple[Any, float, float]:
        for _ in range(2):
            begin(stage)
            modules, wall, cpu = len(sys.modules), time.perf_counter(), _cpu_time()
            result = work()
            wall, cpu = time.perf_counter() - wall, _cpu_time() - cpu
            if modules == len(sys.modules) or cpu > _RETIME_CPU_SECONDS or wall > _RETIME_WALL_SECONDS:
                break
        return result, wall, cpu

    potential, *training = timed("Training", lambda: registry.train(method, train))
    prediction, *predicting = timed("Prediction", lambda: potential.predict(test, relative=True))
    names = ["train_seconds", "train_cpu_seconds", "predict_seconds", "predict_cpu_seconds"]
    facts = {"settings": asdict(getattr(potential, "method", method)), "hardware": _hardware(method.device)}
    if stability:  # each check is a stage to the parent, so that the run can end by itself, with its time
        on_check = partial(begin, "A step of the dynamics")
        facts |= score_stability(potential, test, stability, method.seed, max_seconds, on_check)
    return score(prediction, test) | dict(zip(names, [*training, *predicting], strict=True)) | facts


def _cpu_time() -> float:
    return time.process_time() + sum(os.times()[2:4])  # a user's method may run another program


@cache
def _hardware(device: str) -> str:
    import torch  # a cluster's worker imports this module too, and needs no torch

    if torch.device(device).type == "cuda":
        return torch.cuda.get_device_name(device)
    with suppress(OSError, IndexError):  # only Linux has this file, and `platform` says little there
        return Path("/proc/cpuinfo").read_text().split("model name")[1].splitlines()[0].strip(":\t ")
    return platform.processor() or platform.machine()

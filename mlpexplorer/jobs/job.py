"""A function run in a process of its own, so that it holds up no page and can always be stopped."""

import os
import pickle
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
import weakref
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

import cloudpickle
import psutil

from mlpexplorer.errors import InputError
from mlpexplorer.jobs.worker import OUTCOME, RESULT, TASK, kill_family

MOST_WAITING = 40

# A job's first argument. It passes an item on to `Job.reports`, and says whether to finish early.
Report = Callable[[Any], bool]


class Pool:
    """The first `size` jobs in its line run, each for `seconds` at most."""

    def __init__(self, size: int, seconds: float | None = None) -> None:
        self.size, self.seconds = size, seconds
        self._line: list[Job] = []
        self._moved = threading.Condition()

    def enter(self, job: "Job") -> None:
        with self._moved:
            if len(self._line) >= self.size + MOST_WAITING:
                raise InputError(f"{MOST_WAITING} jobs are waiting already. Try again later.")
            self._line.append(job)

    def await_turn(self, job: "Job") -> None:
        with self._moved:
            self._moved.wait_for(lambda: job not in self._line[self.size :])

    def leave(self, job: "Job") -> None:
        with self._moved:
            self._line = [other for other in self._line if other is not job]
            self._moved.notify_all()


LONG = Pool(2)  # searches, fits and studies
BRIEF = Pool(2, seconds=300)  # reading and checking files, which should not wait for those


class Job:
    """Runs `function(report, *arguments)`. All that it unpickles, it or its own process has written."""

    def __init__(self, pool: Pool, function: Callable[..., Any], *arguments: Any, about: Any = None) -> None:
        self.about = about  # what a page needs to show the job again
        self.state: Literal["waiting", "running", "done", "failed", "stopped"] = "waiting"
        self.reports: list[Any] = []
        self.error = ""
        self.created, self.started, self.ended = time.monotonic(), 0.0, 0.0
        self._pool, self._guard = pool, threading.Lock()
        self._process: Any = None
        self._folder = Path(tempfile.mkdtemp(prefix="mlpexplorer-job-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        try:
            (self._folder / TASK).write_bytes(cloudpickle.dumps((function, arguments)))
        except (pickle.PicklingError, TypeError, ValueError) as error:
            raise InputError(
                f"This cannot be sent to another process ({error}). In place of a calculator, pass a "
                "function that makes one."
            ) from error
        pool.enter(self)
        self._thread = threading.Thread(target=self._attend, daemon=True)
        self._thread.start()

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def seconds(self) -> float:
        return self.started and (self.ended or time.monotonic()) - self.started

    def result(self) -> Any:
        """Of a job that is done. It stays on disk, so a job that no page shows takes no memory."""
        return pickle.loads((self._folder / RESULT).read_bytes())

    def wait(self) -> None:
        self._thread.join()

    def finish(self) -> None:
        """Asks the function to return with what it has."""
        with self._guard, suppress(OSError, ValueError):  # it has just ended
            if self.state == "running":
                os.write(self._process.stdin.fileno(), b"!")

    def stop(self) -> None:
        self._end("stopped")

    def _end(self, state: Literal["done", "failed", "stopped"], error: str = "") -> None:
        with self._guard:
            if self.active:
                if self._process:
                    kill_family(self._process)
                self.error, self.ended, self.state = error, time.monotonic(), state
        self._pool.leave(self)

    def _attend(self) -> None:
        self._pool.await_turn(self)
        try:
            with self._guard:
                if not self.active:
                    return
                self._process = psutil.Popen(
                    [sys.executable, "-P", "-m", "mlpexplorer.jobs.worker", str(self._folder)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    env=os.environ | {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, sys.path))},
                    start_new_session=True,  # interrupting a notebook's cell is no order to stop
                )
                self.started, self.state = time.monotonic(), "running"
            error = self._follow()
        except OSError as failure:
            error = f"The job could not run: {failure}."
        self._end("failed" if error else "done", error)

    def _follow(self) -> str:
        """Until the process ends. Gives the reason why it failed, if it did."""
        limit = self._pool.seconds or threading.TIMEOUT_MAX
        alarm = threading.Timer(limit, self._end, ["failed", f"It passed the time limit of {limit:g} s."])
        alarm.daemon = True
        alarm.start()
        with self._process.stdout as reports, suppress(EOFError, pickle.UnpicklingError):
            while True:
                self.reports.append(pickle.load(reports))
        code = int(self._process.wait() or 0)
        alarm.cancel()
        with self._guard:
            self._process.stdin.close()
        (self._folder / TASK).unlink(missing_ok=True)
        if (self._folder / OUTCOME).exists():
            return (self._folder / OUTCOME).read_text(encoding="utf-8")
        if code == -signal.SIGKILL:
            return "The system killed the job, as it does when memory runs out."
        return f"The job's process ended: {signal.strsignal(-code) if code < 0 else f'exit status {code}'}."

"""A function run in a process of its own, so that it holds up no page and can always be stopped."""

import gc
import os
import pickle
import shutil
import tempfile
import threading
import time
import traceback
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import cloudpickle

from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.processes import Channel, ChildProcess, describe_exit

MOST_WAITING = 40  # jobs in a pool's queue; each keeps its arguments on disk, and a thread
_NICENESS = 10  # of a job's process, so that the pages stay responsive
_TASK, _RESULT, _ERROR = "task", "result", "error"  # the files in a job's folder

# A job's first argument. It passes an item on to `Job.reports`, and returns whether to finish early.
Report = Callable[[Any], bool]


class Pool:
    """A queue of jobs. The first `size` of them run, each for `seconds` at most."""

    def __init__(self, size: int, seconds: float | None = None) -> None:
        self.size, self.seconds = size, seconds
        self._queue: list[Job] = []
        self._moved = threading.Condition()

    def enter(self, job: "Job") -> None:
        with self._moved:
            if len(self._queue) >= self.size + MOST_WAITING:
                raise InputError(f"{MOST_WAITING} jobs are waiting already. Try again later.")
            self._queue.append(job)

    def await_turn(self, job: "Job") -> None:
        with self._moved:
            self._moved.wait_for(lambda: job not in self._queue[self.size :])

    def leave(self, job: "Job") -> None:
        with self._moved:
            self._queue = [other for other in self._queue if other is not job]
            self._moved.notify_all()


LONG = Pool(2)  # searches, fits and studies
BRIEF = Pool(2, seconds=300)  # reading and checking files, which should not wait for those


class Job:
    """Runs `function(report, *arguments)` in a child process, as soon as the pool has room.

    It unpickles only what it or its child has written.
    """

    def __init__(self, pool: Pool, function: Callable[..., Any], *arguments: Any, about: Any = None) -> None:
        self.about = about  # what a page needs to show the job again
        self.paths = [each.absolute() for each in (*arguments, about) if isinstance(each, Path)]
        self.state: Literal["waiting", "running", "done", "failed", "stopped"] = "waiting"
        self.reports: list[Any] = []
        self.error = ""
        self.created, self.started, self.ended = time.monotonic(), 0.0, 0.0
        self._pool, self._lock = pool, threading.Lock()
        self._child: ChildProcess | None = None
        self._folder = Path(tempfile.mkdtemp(prefix="mlpexplorer-job-"))
        weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
        try:
            (self._folder / _TASK).write_bytes(cloudpickle.dumps((function, arguments)))
        except (pickle.PicklingError, TypeError, ValueError) as error:
            raise InputError(
                f"This cannot be sent to another process ({error}). In place of a calculator, pass a "
                "function that makes one."
            ) from error
        pool.enter(self)
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()

    @property
    def active(self) -> bool:
        return self.state in ("waiting", "running")

    @property
    def seconds(self) -> float:
        return self.started and (self.ended or time.monotonic()) - self.started

    def result(self) -> Any:
        """What the function returned. It stays on disk, so a job that no page shows takes no memory."""
        return pickle.loads((self._folder / _RESULT).read_bytes())

    def wait(self) -> None:
        self._thread.join()

    def finish(self) -> None:
        """Ask the function to return early with what it has."""
        with self._lock:
            if self._child:
                self._child.send("finish")

    def stop(self) -> None:
        self._end("stopped")

    def _end(self, state: Literal["done", "failed", "stopped"], error: str = "") -> None:
        with self._lock:
            if self.active:
                if self._child:
                    self._child.kill()
                self.error, self.ended, self.state = error, time.monotonic(), state
        self._pool.leave(self)

    def _run(self) -> None:
        self._pool.await_turn(self)
        try:
            with self._lock:
                if not self.active:
                    return
                self._child = ChildProcess(_run_task)
                self._child.send(self._folder)
                self.started, self.state = time.monotonic(), "running"
            error = self._follow(self._child)
        except OSError as failure:
            error = f"The job could not run: {failure}."
        self._end("failed" if error else "done", error)

    def _follow(self, child: ChildProcess) -> str:
        """Collect the reports until the child ends. Returns why the job failed, or an empty string."""
        limit = self._pool.seconds or threading.TIMEOUT_MAX
        alarm = threading.Timer(limit, self._end, ["failed", f"It passed the time limit of {limit:g} s."])
        alarm.daemon = True
        alarm.start()
        try:
            while True:
                self.reports.append(child.receive())
        except EOFError:
            status = child.wait()
        alarm.cancel()
        (self._folder / _TASK).unlink(missing_ok=True)
        if (self._folder / _ERROR).exists():
            return (self._folder / _ERROR).read_text(encoding="utf-8")
        return describe_exit(status, "job")


def _run_task(parent: Channel) -> None:
    """The child's side of a job. It writes the error file last, and leaves it empty after a success."""
    os.nice(_NICENESS)
    folder, error = parent.receive(), ""

    def report(item: object) -> bool:
        parent.send(item)
        return parent.has_message

    try:
        gc.disable()  # loading imports the libraries, which make many objects and no garbage
        function, arguments = pickle.loads((folder / _TASK).read_bytes())
        gc.freeze()  # so that no collection walks through them again, not even the one at exit
        gc.enable()
        (folder / _RESULT).write_bytes(pickle.dumps(function(report, *arguments)))
    except (InputError, CalculatorError) as expected:
        error = str(expected)
    except Exception as unexpected:
        traceback.print_exc()
        error = f"{type(unexpected).__name__}: {unexpected}"
    (folder / _ERROR).write_text(error, encoding="utf-8", errors="replace")

"""Kills a workload or fills its disk at random moments. Then nothing may be lost, and it must resume."""

import os
import resource
import shutil
import signal
import sys
import time
from collections import Counter
from contextlib import suppress

import numpy as np

from mlpexplorer import InputError

from .child import FORK, prepare

REFUSED = 2  # the child's exit status after the one clear error


def _wait(child):
    """One that hangs is killed, and so fails by its exit status."""
    child.join(120)
    child.kill()
    child.join()


class Trials:
    """`kill` and `fill` count their moments by the pieces that were finished, and fail by assertion."""

    def __init__(self, workload, scratch, seed=0):
        self.workload, self.random = workload, np.random.default_rng(seed)
        self.reference, self.folder = scratch / "reference", scratch / "run"
        self.pieces = workload.run(self.reference, lambda: None)
        self.finished = FORK.Value("i", 0, lock=False)

    def kill(self, moments):
        start, found = time.perf_counter(), Counter()
        _wait(self._start(self.folder))
        duration = time.perf_counter() - start
        while found.total() < moments:
            child = self._start(self.folder)
            child.join(delay := self.random.uniform(0, duration))
            child.kill()
            child.join()
            assert child.exitcode in (0, -signal.SIGKILL)
            if child.exitcode:
                found[self._resume(self.folder)] += 1
            else:
                duration = delay
        return found

    def fill(self, moments, disk=None):
        """`disk` is a small file system to fill up. Without it, the system limits the size of each file."""
        sizes, found = [file.stat().st_size for file in self.reference.iterdir()], Counter()
        folder = disk / "run" if disk else self.folder
        while found.total() < moments:
            room = int(self.random.integers(2 * sum(sizes) if disk else max(sizes)))
            shutil.rmtree(folder, ignore_errors=True)
            if disk:
                (disk / "ballast").write_bytes(bytes(shutil.disk_usage(disk).free - room))
            child = self._start(folder, None if disk else room)
            _wait(child)
            if disk:
                (disk / "ballast").unlink()
            assert child.exitcode in (0, REFUSED), f"with {room} bytes of room"
            if child.exitcode:
                found[self._resume(folder)] += 1
            else:
                self._check_complete(folder)
        return found

    def _start(self, folder, room=None):
        shutil.rmtree(folder, ignore_errors=True)
        self.finished.value = 0
        child = FORK.Process(target=self._work, args=(folder, room))
        child.start()
        return child

    def _work(self, folder, room):
        def finished():
            self.finished.value += 1

        prepare()
        if room is not None:
            resource.setrlimit(resource.RLIMIT_FSIZE, (room, resource.RLIM_INFINITY))
        try:
            self.workload.run(folder, finished)
        except InputError as error:
            cause = "No space left on device" if room is None else "File too large"
            if cause in str(error) and str(folder) in str(error):
                os._exit(REFUSED)
            with suppress(OSError):
                print(error, file=sys.stderr)
            os._exit(1)

    def _resume(self, folder):
        kept = self.workload.kept(folder, self.reference)
        assert kept >= self.finished.value, "finished work was lost"
        done = self.workload.run(folder, lambda: None)
        assert done == self.pieces - kept * (not self.workload.repeats_work), "finished work was repeated"
        self._check_complete(folder)
        return kept

    def _check_complete(self, folder):
        assert self.workload.kept(folder, self.reference) == self.pieces
        names = [{file.name for file in each.iterdir()} - {".lock"} for each in (folder, self.reference)]
        assert names[0] == names[1], "a file is missing, or a half-written one is left"

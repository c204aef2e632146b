"""Wall time, CPU time and peak memory, one row at a time. It needs Linux."""

import re
import resource
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from typing import Any, NamedTuple

HEADING = f"{'':<46}{'size':>16}{'wall, s':>10}{'CPU, s':>10}{'peak, MB':>10}"

# A child inherits its parent's peak, so a command is started by an interpreter that has loaded nothing.
_STARTER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet), 0)
print(usage.ru_utime + usage.ru_stime, time.perf_counter() - start, usage.ru_maxrss)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Cost(NamedTuple):
    cpu: float
    wall: float
    peak_kb: float


def apart(function: Callable[..., Any], *arguments: Any) -> None:
    """In a new process, so that what earlier rows loaded is not in its peak."""
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        pool.submit(function, *arguments).result()


def timed(title: str, size: str, work: Callable[..., Any], *arguments: Any, **options: Any) -> Any:
    """Gives the work's result. The CPU time includes its child processes, and the peak does not."""
    result = None

    def once() -> Cost:
        nonlocal result
        result = None
        Path("/proc/self/clear_refs").write_text("5")  # resets the peak
        cpu, wall = _cpu_seconds(), time.perf_counter()
        result = work(*arguments, **options)
        cpu, wall = _cpu_seconds() - cpu, time.perf_counter() - wall
        return Cost(cpu, wall, int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]))

    _report(title, size, once)
    return result


def python(title: str, size: str, *words: object, again: bool = False) -> None:
    """Times `python WORDS`, start-up included. Only what leaves nothing behind can run `again`."""

    def once() -> Cost:
        starter = [sys.executable, "-S", "-c", _STARTER, sys.executable, *map(str, words)]
        done = subprocess.run(starter, capture_output=True, text=True, check=False)
        if done.returncode:
            raise RuntimeError(f"{title} failed with status {done.returncode}: {done.stderr}")
        return Cost(*map(float, done.stdout.split()))

    _report(title, size, once, 5 if again else 1)


def command(size: str, *words: object, again: bool = False) -> None:
    title = " ".join(["mlpexplorer", *map(str, words[: 2 if "--help" in words else 1])])
    python(title, size, "-m", "mlpexplorer", *words, again=again)


def _cpu_seconds() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _report(title: str, size: str, once: Callable[[], Cost], most: int = 5) -> None:
    """Quick work is repeated, and its least CPU time counts: a first run may be importing."""
    costs = [once()]
    while len(costs) < most and sum(cost.cpu for cost in costs) < 1:
        costs.append(once())
    cpu, wall, peak = min(costs)
    print(f"{title:<46}{size:>16}{wall:10.3f}{cpu:10.3f}{peak * 1024 / 1e6:10.0f}", flush=True)

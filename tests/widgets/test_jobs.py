import gc
import os
import signal
import subprocess
import sys
import threading
import time

import psutil
import pytest

from mlpexplorer.errors import InputError
from mlpexplorer.jobs import job as jobs
from mlpexplorer.jobs import workspace as workspaces
from mlpexplorer.jobs.job import Job, Pool
from mlpexplorer.jobs.workspace import Workspace

pytestmark = pytest.mark.usefixtures("new_interpreters")


@pytest.fixture
def sleeper():
    """A task that starts a program in a group of its own, as a DFT code may be, and reports both ids."""

    def sleep(report):
        child = subprocess.Popen(
            [sys.executable, "-c", "import time; time.sleep(600)"], start_new_session=True
        )
        while not report([os.getpid(), child.pid]):
            time.sleep(0.05)
        child.kill()
        return "finished"

    return sleep


def gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_reports_and_the_result_come_back_whatever_the_task_prints():
    def task(report, number):
        os.write(1, b"chatter of a compiled code")
        report(sys.stdin.read() or "no input")
        return 2 * number

    job = Job(Pool(1), task, 21)
    job.wait()
    assert (job.state, job.reports, job.result()) == ("done", ["no input"], 42)


def test_each_way_to_fail_is_a_message():
    def refuse(report):
        raise InputError("Too few frames.")

    tasks = {
        "Too few frames.": refuse,
        "ZeroDivisionError: division by zero": lambda report: 1 / 0,
        "The system killed the job, as it does when memory runs out.": lambda report: os.kill(os.getpid(), 9),
        "The job's process ended: exit status 3.": lambda report: sys.exit(3),
    }
    for message, task in tasks.items():
        job = Job(Pool(1), task)
        job.wait()
        assert (job.state, job.error) == ("failed", message)
    with pytest.raises(InputError, match="pass a function that makes one"):
        Job(Pool(1), print, threading.Lock())


def test_stop_ends_the_whole_family_and_lets_the_next_job_in(sleeper, until):
    pool = Pool(1)
    first, second, third = (Job(pool, sleeper) for _ in range(3))
    until(lambda: first.reports)
    assert [job.state for job in (first, second, third)] == ["running", "waiting", "waiting"]
    second.stop()
    first.stop()
    until(lambda: all(map(gone, first.reports[0])) and third.reports)
    third.finish()
    third.wait()
    assert (first.state, second.state, second.reports, third.result()) == (
        "stopped",
        "stopped",
        [],
        "finished",
    )


def test_the_line_and_a_brief_jobs_time_are_bounded(sleeper, monkeypatch):
    monkeypatch.setattr(jobs, "MOST_WAITING", 0)
    pool = Pool(0)
    with pytest.raises(InputError, match="waiting already"):
        Job(pool, sleeper)
    job = Job(Pool(1, seconds=0.1), sleeper)
    job.wait()
    assert (job.state, job.error) == ("failed", "It passed the time limit of 0.1 s.")


def test_a_job_dies_with_the_process_that_started_it(until, tmp_path):
    code = """
import os, subprocess, time
from mlpexplorer.jobs.job import LONG, Job
def task(report):
    report([os.getpid(), subprocess.Popen(["sleep", "600"], start_new_session=True).pid])
    time.sleep(600)
job = Job(LONG, task)
while not job.reports: time.sleep(0.05)
print(*job.reports[0], flush=True)
time.sleep(600)
"""
    environment = os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], stdout=subprocess.PIPE, env=environment) as server:
        child, grandchild = map(int, server.stdout.readline().split())
        server.send_signal(signal.SIGKILL)
    until(lambda: gone(child) and gone(grandchild))


def test_a_workspace_lasts_while_it_has_jobs_and_is_its_owners_alone(sleeper):
    job = Workspace.of("mine").start("train", Pool(1), sleeper, about=None)
    gc.collect()
    assert (Workspace.of("mine").jobs, Workspace.of("yours").jobs) == ({"train": job}, {})
    assert "mine" not in str(Workspace.of("mine").folder)
    with pytest.raises(InputError, match="running already"):
        Workspace.of("mine").start("train", Pool(1), sleeper, about=None)
    job.stop()


def test_folders_are_new_inside_the_workspace_and_within_the_quota(monkeypatch):
    workspace = Workspace()
    first, second = (workspace.new_folder("searches", "../../<b>up") for _ in range(2))
    assert [first, second] == [workspace.folder / "searches" / name for name in ("b-up-1", "b-up-2")]
    (first / "file").write_bytes(b"x" * 60)
    monkeypatch.setattr(workspaces, "MOST_STORED", 100)
    with pytest.raises(InputError, match="would pass its limit"):
        Workspace.of("another").new_folder("uploads", "upload", size=50)

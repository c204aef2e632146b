import json
import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.calculators.mixing import SumCalculator

import mlpexplorer as mx

STORED = Path(__file__).parents[1] / "stored"


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.name != ".lock"}


def test_a_finished_search_costs_only_the_check_again(hop, spy, tmp_path):
    first = mx.ml_neb(*hop, spy, folder=tmp_path)
    before, spent = contents(tmp_path), len(spy.seen)
    assert mx.ml_neb(*hop, spy, folder=tmp_path).summary() == first.summary() == mx.load(tmp_path).summary()
    assert (len(spy.seen), contents(tmp_path)) == (spent + 1, before)


def test_running_out_of_calls_keeps_the_work(hop, spy, tmp_path):
    stopped = mx.ml_neb(*hop, spy, fmax=0.01, max_calls=1, folder=tmp_path)
    assert (stopped.converged, stopped.barrier, stopped.reverse_barrier, stopped.saddle) == (
        False,
        *[None] * 3,
    )
    assert "ran out of calls" in stopped.message
    assert not (tmp_path / "saddle.traj").exists()
    resumed = mx.ml_neb(*hop, spy, fmax=0.01, folder=tmp_path)
    assert len(spy.seen) == resumed.calls + 2 + 1  # the ends, and the check
    straight = mx.ml_neb(*hop, EMT, fmax=0.01)
    assert (resumed.barrier, resumed.calls) == pytest.approx((straight.barrier, straight.calls))


def test_a_tighter_fmax_goes_on_from_the_same_calls(hop, spy, tmp_path):
    loose = mx.ml_neb(*hop, spy, fmax=0.1, folder=tmp_path)
    tight = mx.ml_neb(*hop, spy, fmax=0.003, folder=tmp_path)
    assert loose.calls < tight.calls == len(spy.seen) - 2 - 1  # the ends, and the check
    assert np.abs(ase.io.read(tmp_path / "saddle.traj").get_forces()).max() < 0.003


@pytest.mark.parametrize("relax_ends", [False, True])
def test_a_journal_cut_at_any_byte_resumes_and_repeats_nothing(hop, spy, tmp_path, relax_ends):
    hop[0].positions[-1, 2] += 0.05 * relax_ends
    whole = mx.ml_neb(*hop, spy, folder=tmp_path / "whole", relax_ends=relax_ends)
    text, total = (tmp_path / "whole/journal.jsonl").read_bytes(), len(spy.seen)
    newlines = np.flatnonzero(np.frombuffer(text, np.uint8) == 10)
    for cut in [
        0,
        *newlines[[0, 2, -2]] + 1,
        *newlines[[1, -1]],
        *np.random.default_rng(0).integers(0, len(text), 4),
    ]:
        folder = tmp_path / str(cut)
        folder.mkdir()
        (folder / "journal.jsonl").write_bytes(text[:cut])
        finished = sum(json.loads(line).get("record") == "call" for line in text[:cut].split(b"\n")[:-1])
        spy.seen.clear()
        assert mx.ml_neb(*hop, spy, folder=folder, relax_ends=relax_ends).barrier == pytest.approx(
            whole.barrier
        )
        assert len(spy.seen) == total - finished + bool(finished)  # which one call checks
        assert mx.load(folder).converged


DYING = """
import os, pathlib, signal
from ase.calculators.emt import EMT

class Dying(EMT):
    def calculate(self, *args, **kwargs):
        with open("started", "a") as file:
            file.write("x")
        if pathlib.Path("started").stat().st_size == 4:
            os.kill(os.getpid(), signal.SIGKILL)
        super().calculate(*args, **kwargs)
"""


@pytest.mark.skipif(os.name != "posix", reason="needs SIGKILL")
def test_the_same_command_resumes_after_kill_9(tmp_path):
    (tmp_path / "dying.py").write_text(DYING)
    command = "-m mlpexplorer neb --example au-on-al --calculator dying.py:Dying --fmax 0.01 --json --out run"
    runs = [
        subprocess.run([sys.executable, *command.split()], cwd=tmp_path, capture_output=True) for _ in "12"
    ]
    assert [run.returncode for run in runs] == [-signal.SIGKILL, 0]
    result = json.loads(runs[1].stdout)
    assert result["converged"]
    assert (tmp_path / "started").stat().st_size == result["calls"] + 4  # the ends, killed call and check


def test_an_interrupted_search_opens_and_goes_on(hop, tmp_path):
    class Interrupted(EMT):
        started = 0

        def calculate(self, *args, **kwargs):
            Interrupted.started += 1
            if Interrupted.started == 4:
                raise KeyboardInterrupt
            super().calculate(*args, **kwargs)

    with pytest.raises(KeyboardInterrupt):
        mx.ml_neb(*hop, Interrupted, folder=tmp_path)
    stored = mx.load(tmp_path)
    assert (stored.status, stored.calls, stored.barrier, len(stored.images)) == ("unfinished", 1, None, 15)
    assert mx.ml_neb(*hop, Interrupted, folder=tmp_path).calls == Interrupted.started - 4


def test_a_second_writer_is_refused_and_a_reader_is_not(hop, tmp_path):
    visits = []

    def visit(line):
        if line.startswith("call"):
            with pytest.raises(mx.InputError, match="Another run is writing"):
                mx.ml_neb(*hop, EMT, folder=tmp_path)
            visits.append(mx.load(tmp_path).calls)

    search = mx.ml_neb(*hop, EMT, folder=tmp_path, log=visit)
    assert visits == list(range(1, search.calls + 1))


def test_a_folder_of_something_else_is_refused_untouched(hop, tmp_path):
    mx.ml_neb(*hop, EMT, folder=tmp_path)
    before, magnetic = contents(tmp_path), [atoms.copy() for atoms in hop]
    for atoms in magnetic:
        atoms.set_initial_magnetic_moments(np.ones(13))
    for ends, calculator, message in [
        (hop[::-1], EMT, "other end points"),
        (magnetic, EMT, "magnetic moments"),
        (hop, LennardJones, "another calculator: it was EMT, and is now LennardJones"),
        (hop, EMT(asap_cutoff=True), "asap_cutoff was not set, and is now True"),
        (hop, SumCalculator([EMT(), EMT()]), "another calculator"),
    ]:
        with pytest.raises(mx.InputError, match=message):
            mx.ml_neb(*ends, calculator, folder=tmp_path)
    assert contents(tmp_path) == before


@pytest.mark.parametrize(
    ("name", "text"), [("band.traj", "mine"), ("journal.jsonl", '{"mine": 1}\n'), ("journal.jsonl", "mine")]
)
def test_files_of_the_user_are_not_overwritten(hop, tmp_path, name, text):
    (tmp_path / name).write_text(text)
    with pytest.raises(mx.InputError, match=name):
        mx.ml_neb(*hop, EMT, folder=tmp_path)
    assert contents(tmp_path) == {name: text.encode()}


def test_a_stored_search_of_format_1_opens_and_goes_on(tmp_path):
    folder = shutil.copytree(STORED / "search-1", tmp_path / "run")
    search = mx.load(folder)
    assert (search.calls, len(search.iterations), len(search.images)) == (1, 2, 15)
    assert search.barrier == pytest.approx(0.4337, abs=1e-4)
    assert mx.ml_neb(search.initial, search.final, EMT, fmax=0.01, folder=folder).calls > 1
    assert mx.load(folder).calls > 1  # from lines with checksums after those without


def test_a_changed_digit_is_noticed_and_the_lines_before_it_resume(hop, spy, tmp_path):
    whole, journal = mx.ml_neb(*hop, spy, folder=tmp_path), tmp_path / "journal.jsonl"
    lines = journal.read_text().splitlines(keepends=True)
    journal.write_text("".join([*lines[:6], lines[6].replace('"energy": ', '"energy": 1'), *lines[7:]]))
    for read in mx.load, lambda folder: mx.ml_neb(*hop, spy, folder=folder):
        with pytest.raises(mx.InputError, match=r"Line 7 .* checksum"):
            read(tmp_path)
    journal.write_text("".join(lines[:5]))
    spy.seen.clear()
    assert mx.ml_neb(*hop, spy, folder=tmp_path).barrier == pytest.approx(whole.barrier)
    assert len(spy.seen) == whole.calls + 1


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"version": 1', '"version": 99', "Upgrade"),
        ('"energy"', '"en', "Line 2"),
        ('"sigmas"', '"s"', "Line 5 .* no sigmas"),
    ],
)
def test_a_newer_or_damaged_journal_is_named(tmp_path, old, new, message):
    text = (STORED / "search-1/journal.jsonl").read_text()
    (tmp_path / "journal.jsonl").write_text(text.replace(old, new))
    with pytest.raises(mx.InputError, match=message):
        mx.load(tmp_path)

"""`ask` and `tell`, with jobs that fail, are corrected, or come from a changed template."""

import json
import shutil
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator

import mlpexplorer as mx
from mlpexplorer.cli import main

BARRIER = 0.3745  # classic NEB's, for `hop`
WAITING = 3


class Cluster:
    """A user at the command line, whose jobs EMT computes."""

    def __init__(self, capsys):
        self.capsys, self.words = capsys, []

    def run(self, *words):
        code = main(list(map(str, words)))
        return code, *self.capsys.readouterr()

    def ask(self):
        code, out, err = self.run("ask", *self.words, "--out", "run", "--json")
        assert code in (0, WAITING), out + err
        return json.loads(out)

    def tell(self, *outputs):
        code, out, err = self.run("tell", "run", *outputs)
        assert code == 0, err
        return out

    def compute(self, job, error=0.0, output=None):
        atoms = ase.io.read(job, format="espresso-in" if str(job).endswith(".in") else None)
        atoms.constraints = []
        energy, forces = EMT().get_potential_energy(atoms) + error, EMT().get_forces(atoms)
        atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=forces)
        atoms.write(output := output or Path(job).with_name("out.traj"))
        return output

    def finish(self):
        for _ in range(60):
            if "jobs" not in (answer := self.ask()):
                return answer
            self.tell(*map(self.compute, answer["jobs"]))
        pytest.fail("the search does not end")

    def saddle_job(self):
        saddle = mx.load("run").saddle
        (job,) = [
            output.parent
            for output in Path("run/jobs").glob("*/out.traj")
            if np.allclose(ase.io.read(output).positions, saddle.positions, atol=1e-5)
        ]
        return job


@pytest.fixture
def cluster(capsys, tmp_path, monkeypatch, hop):
    monkeypatch.chdir(tmp_path)
    for atoms in hop:
        atoms.info.clear()
    ase.io.write("ends.traj", hop)
    cluster = Cluster(capsys)
    cluster.words = ["ends.traj"]
    return cluster


@pytest.mark.parametrize("asks_between", [False, True])
def test_an_unconverged_outcar_is_a_failure_and_the_hop_follows_a_rerun(cluster, test_data, asks_between):
    folder = test_data / "native/vasp-unconverged-scf"
    cluster.words = [folder / "POSCAR_initial", folder / "POSCAR_final", "--write", "POSCAR"]
    first, second = cluster.ask()["jobs"]
    out = cluster.tell(folder / "OUTCAR_job1", cluster.compute(second))
    assert "failed" in out and "did not converge" in out
    if asks_between:
        answer = cluster.ask()
        assert "did not converge" in answer["finished"][0]["failure"]
        assert Path(answer["jobs"][0]).read_text() == Path(first).read_text()
        assert "Nothing is new" in cluster.tell(folder / "OUTCAR_job1")
    assert "No job is open" in cluster.tell(folder / "OUTCAR_job1", cluster.compute(first))
    assert cluster.finish()["barrier"] == pytest.approx(0.365, abs=0.003)


def test_a_rerun_that_fails_in_the_same_way_is_a_failure_too(cluster, test_data):
    folder = test_data / "native/vasp-unconverged-scf"
    cluster.words = [folder / "POSCAR_initial", folder / "POSCAR_final"]
    for _ in range(2):
        job = Path(cluster.ask()["jobs"][0])
        assert "did not converge" in cluster.tell(
            shutil.copy2(folder / "OUTCAR_job1", job.with_name("OUTCAR"))
        )


def test_ask_shows_each_finished_job(cluster, hop):
    hop[1].positions[-1, 2] += 0.1
    ase.io.write("ends.traj", hop)
    cluster.tell(*map(cluster.compute, cluster.ask()["jobs"]))
    rows = [line.split() for line in cluster.run("ask", "ends.traj", "--out", "run")[1].splitlines()]
    for number, (atoms, shown) in enumerate(zip(hop, cluster.ask()["finished"], strict=True), 1):
        atoms.calc = EMT()
        energy, force = atoms.get_potential_energy(), np.linalg.norm(atoms.get_forces(), axis=1).max()
        assert [str(number), f"{energy:.4f}", f"{force:.3f}"] in rows
        assert (shown["energy"], shown["force"]) == pytest.approx((energy, force), abs=1e-5)


def test_ends_are_relaxed_through_jobs(cluster, hop):
    for atoms in hop:
        atoms.positions[-1] += 0.1, 0.05, 0.2
    ase.io.write("ends.traj", hop)
    answer = cluster.finish()
    assert answer["barrier"] == pytest.approx(BARRIER, abs=0.006)
    assert answer["end_point_calls"] > 2
    assert len(answer["finished"]) == answer["calls"] + answer["end_point_calls"]


@pytest.mark.parametrize("converged", [False, True])
def test_a_corrected_end_point_replaces_the_bad_one(cluster, converged):
    first, second = cluster.ask()["jobs"]
    bad = cluster.compute(first, error=-0.03, output="bad.traj")
    cluster.tell(bad, cluster.compute(second))
    if converged:
        assert cluster.finish()["barrier"] == pytest.approx(BARRIER + 0.03, abs=0.003)
    else:
        cluster.ask()
    assert "replaces the earlier outcome of job 1" in cluster.tell(cluster.compute(first))
    assert (mx.load("run").barrier, Path("run/saddle.traj").exists()) == (None, False)
    assert cluster.finish()["barrier"] == pytest.approx(BARRIER, abs=0.003)
    assert "Nothing is new" in cluster.tell(bad, *Path("run/jobs").glob("*/out.traj"))
    assert mx.load("run").barrier == pytest.approx(BARRIER, abs=0.003)


def test_the_saddle_can_be_corrected_and_the_correction_taken_back(cluster):
    barrier = cluster.finish()["barrier"]
    job = cluster.saddle_job()
    other = cluster.compute(job / "geometry.xyz", error=0.004, output="other.traj")
    cluster.tell(other)
    assert cluster.finish()["barrier"] == pytest.approx(barrier + 0.004, abs=1e-6)
    cluster.tell(job / "out.traj")
    assert cluster.finish()["barrier"] == pytest.approx(barrier, abs=1e-6)


def test_two_results_for_one_job_are_refused(cluster):
    job = cluster.ask()["jobs"][0]
    code, _, err = cluster.run("tell", "run", cluster.compute(job), cluster.compute(job, 0.1, "other.traj"))
    assert (code, "different results for job 1" in err) == (2, True)
    assert cluster.ask()["finished"] == []


def test_pw_inputs_as_end_points_give_pw_jobs(cluster, test_data):
    folder = test_data / "native/ask-write-qe"
    cluster.words = [folder / "initial.in", folder / "final.in", "--write", "pw.in"]
    assert cluster.finish()["barrier"] == pytest.approx(0.365, abs=0.003)
    with (cluster.saddle_job() / "pw.in").open() as file:
        namelists, cards = ase.io.espresso.read_fortran_namelist(file)
    assert (namelists["control"]["tprnfor"], namelists["system"]["ecutwfc"]) == (True, 30)
    assert namelists["control"].get("calculation", "scf") == "scf"
    assert {"Ag 107.9 Ag.upf", "K_POINTS gamma"} <= set(cards)


@pytest.fixture
def template(cluster, hop):
    def write(**settings):
        potentials = {"Al": "Al.upf", "Au": "Au.upf"}
        settings["tprnfor"] = True
        ase.io.write("pw.in", hop[0], "espresso-in", pseudopotentials=potentials, input_data=settings)

    write(ecutwfc=30)
    cluster.words += ["--write", "pw.in"]
    return write


def test_a_changed_template_gets_one_check_job(cluster, template):
    jobs = cluster.ask()["jobs"]
    template(ecutwfc=30, electron_maxstep=500)
    assert (
        "Job 1, 2 in run came from another template" in cluster.run("ask", *cluster.words, "--out", "run")[2]
    )
    cluster.tell(*map(cluster.compute, jobs))
    code, out, _ = cluster.run("ask", *cluster.words, "--out", "run")
    assert (code, "The template has changed" in out) == (WAITING, True)
    (check,) = cluster.ask()["jobs"]
    assert "500" in Path(check).read_text()
    assert "template check" in cluster.tell(cluster.compute(check, error=1e-4))
    answer = cluster.finish()
    assert answer["barrier"] == pytest.approx(BARRIER, abs=0.003)
    assert len(answer["finished"]) == answer["calls"] + answer["end_point_calls"] + 1


def test_a_template_with_other_results_is_refused_and_old_outputs_cannot_pass_it(cluster, template):
    old = [cluster.compute(job, output=f"{n}.traj") for n, job in enumerate(cluster.ask()["jobs"])]
    cluster.tell(*old)
    template(ecutwfc=50)
    (check,) = cluster.ask()["jobs"]
    assert "Still open: job 3" in cluster.tell(*old)
    cluster.tell(*old, cluster.compute(check, error=-0.5, output="check.traj"))
    code, _, err = cluster.run("ask", *cluster.words, "--out", "run")
    assert (code, "ecutwfc = 30" in err, "ecutwfc = 50" in err, "Al.upf" in err) == (2, True, True, False)
    template(ecutwfc=30)
    assert cluster.finish()["barrier"] == pytest.approx(BARRIER, abs=0.003)


def test_a_correction_after_a_check_still_reaches_the_barrier(cluster, template):
    barrier = cluster.finish()["barrier"]
    job = cluster.saddle_job()
    template(ecutwfc=30, electron_maxstep=500)
    assert cluster.finish()["barrier"] == barrier
    cluster.tell(cluster.compute(job / "pw.in", error=0.004, output="corrected.traj"))
    assert cluster.finish()["barrier"] == pytest.approx(barrier + 0.004, abs=1e-6)


def test_late_outputs_of_an_abandoned_template_are_passed_over(cluster, template):
    old = cluster.ask()["jobs"]
    cluster.tell("--failed", 1, "--failed", 2)
    template(ecutwfc=50)
    cluster.ask()
    assert "Still open: job 3, 4" in cluster.tell(cluster.compute(old[0], error=0.5))
    assert cluster.finish()["barrier"] == pytest.approx(BARRIER, abs=0.003)


def test_a_folder_that_a_calculator_took_over_takes_no_jobs(cluster, hop):
    job = cluster.ask()["jobs"][0]
    barrier = mx.ml_neb(*hop, EMT, folder="run").barrier
    code, _, err = cluster.run("tell", "run", cluster.compute(job, error=0.01))
    assert (code, "no run that waits" in err, mx.load("run").barrier) == (2, True, barrier)


def test_an_analysis_goes_through_jobs_too(cluster, hop):
    cluster.words += ["--guide", "none"]
    barrier = cluster.finish()["barrier"]
    cluster.words += ["--analyse", "--indices", "10-12", "--temperature", "500"]
    waiting = cluster.ask()
    assert (waiting["barrier"], waiting["analysis"], len(waiting["jobs"])) == (barrier, None, 18)
    first, second, *rest = waiting["jobs"]
    assert "Still open: job 3," in cluster.tell(
        cluster.compute(first, output="elsewhere.traj"), "--failed", 2
    )
    assert cluster.ask()["jobs"][1:] == rest
    assert Path(cluster.ask()["jobs"][0]).read_text() == Path(second).read_text()
    analysis = cluster.finish()["analysis"]
    assert "Nothing is new" in cluster.tell(*Path("run").rglob("out.traj"))
    direct = mx.analyse(mx.ml_neb(*hop, EMT), EMT, 500, [10, 11, 12])
    assert analysis["free_energy_barrier"] == pytest.approx(direct.free_energy_barrier, abs=5e-3)
    assert analysis["connects"] and mx.load("run").barrier == barrier

"""Whole runs. Most use a quick kernel on a small cluster, since the loop is the same for every method."""

import json
import re
import shlex
import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.constraints import FixAtoms

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.data.sampling import Sampler
from mlpexplorer.potentials.registry import make_method

QUICK = {"method": make_method("sgdml", sigma=10), "steps": 40, "target": 0, "temperature": 400}
SMALL_ACE = make_method("ace", functions=100, l_max=2)


def cluster():
    return Atoms("Cu4", 0.85 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]))


def learn(calculator=EMT, start=None, **options):
    return mx.active_learn(start or cluster(), calculator, **QUICK | {"max_calls": 14} | options)


def counting(fault=lambda call, calculator: None):
    """An EMT class that counts its calls, and lets `fault` spoil one."""

    class Counting(EMT):
        calls = 0

        def calculate(self, *arguments):
            type(self).calls += 1
            super().calculate(*arguments)
            fault(self.calls, self)

    return Counting


def true_forces(atoms):
    return EMT().get_forces(Atoms(atoms.numbers, atoms.positions, cell=atoms.cell, pbc=atoms.pbc))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    folder, calculator = tmp_path_factory.mktemp("learn") / "run", counting()
    run = learn(calculator, max_calls=30, steps=150, folder=folder)
    assert run.calls == calculator.calls == len(run.data) == len(run.model.trained_on) == 30
    return run


def test_the_reported_error_lies_among_those_of_a_separate_true_trajectory(finished):
    test = mx.Dataset.from_labelled(
        Sampler(frames=30, temperature=400, timestep=10, interval=100).run(cluster(), EMT())
    )
    tested = mx.train(QUICK["method"], finished.data[: finished.curve[-1].frames])
    errors = np.sqrt(np.square(tested.predict(test).forces - test.forces).mean((1, 2)))
    # Five test frames can all be typical ones, so their RMSE can lie on either side of the median.
    assert np.median(errors) / 1.5 < finished.force_rmse
    assert finished.force_rmse < min(errors.max(), 0.3 * finished.curve[0].force_rmse)


def test_a_test_frame_is_scored_by_a_model_that_has_not_seen_it(finished):
    last = finished.rounds[-1]
    tested = mx.train(QUICK["method"], finished.data[: last.frames])
    assert {request.role for request in last.requests} == {"test"} and last.frames + len(last.requests) == 30
    errors = [
        tested.predict(each.structure).forces[0] - true_forces(each.structure) for each in last.requests
    ]
    squares, weights = np.square(errors).mean((1, 2)), [each.weight for each in last.requests]
    assert finished.force_rmse == pytest.approx(np.average(squares, weights=weights) ** 0.5, rel=1e-3)
    assert not any(
        each.walks[request.walk].hot for each in finished.rounds for request, _ in each.answered("test")
    )


def test_the_folder_opens_as_a_run_and_as_data(finished):
    loaded = mx.load(finished.folder)
    assert loaded.summary() == finished.summary()
    np.testing.assert_array_equal(*(run.model.predict(cluster()).energies for run in (loaded, finished)))
    np.testing.assert_allclose(mx.read_dataset(finished.folder).flat_forces, finished.data.flat_forces)


def test_a_finished_run_costs_nothing_and_a_larger_budget_goes_on(finished, tmp_path):
    folder, calculator = shutil.copytree(finished.folder, tmp_path / "run"), counting()
    assert learn(calculator, max_calls=30, folder=folder).summary() == finished.summary()
    assert calculator.calls <= 1
    longer = learn(calculator, max_calls=36, folder=folder)
    assert longer.calls == 36 and calculator.calls <= 8
    np.testing.assert_array_equal(longer.data.energies[:30], finished.data.energies)


def test_it_stops_at_a_target_that_fresh_tests_confirm_and_says_when_it_did_not():
    run = learn(target=0.05, max_calls=60)
    assert run.converged and run.calls < 40 and run.force_rmse <= 0.05 and run.curve[-1].tests >= 3
    with pytest.warns(UserWarning, match="1e-09 eV/Å was not reached in 10 true calls"):
        assert not learn(target=1e-9, max_calls=10).converged


@pytest.mark.parametrize("killed_at", [3, 9])
def test_a_killed_run_repeats_no_call(tmp_path, killed_at):
    def kill(call, _):
        if call == killed_at:
            raise KeyboardInterrupt

    calculator = counting(kill)
    with pytest.raises(KeyboardInterrupt):
        learn(calculator, folder=tmp_path)
    assert (mx.load(tmp_path).status, mx.load(tmp_path).calls) == ("unfinished", killed_at - 1)
    resumed = learn(calculator, folder=tmp_path)
    assert calculator.calls <= 16  # the one that was killed, and one that checks the calculator
    np.testing.assert_allclose(resumed.data.positions, learn().data.positions, atol=1e-4)


def test_failed_calls_and_another_electronic_state_stay_out_of_the_data():
    def spoil(call, calculator):
        if call in (2, 8):
            raise RuntimeError("no convergence")
        for name in ("energy", "free_energy") * (call == 17):
            calculator.results[name] += 3

    with pytest.warns(UserWarning) as caught:
        run = learn(counting(spoil), max_calls=20)
    assert (run.calls, len(run.data), len(caught)) == (20, 17, 2)
    assert "Call 17 lies +3" in run.warnings[0] and "call 2, 8" in run.warnings[1]
    np.testing.assert_allclose(run.data.energies, [EMT().get_potential_energy(each) for each in run.data])


def test_a_model_with_poor_energies_does_not_blame_the_calculator():
    run = learn(method="kreg", steps=10, temperature=500, max_calls=40)
    assert (len(run.data), run.warnings) == (40, [])


@pytest.mark.parametrize("works_for", [0, 7])
def test_a_broken_calculator_stops_the_run_until_it_is_mended(tmp_path, works_for):
    broken = [True]

    def fail(call, _):
        if broken and call > works_for:
            raise RuntimeError("no licence")

    calculator = counting(fail)
    with pytest.warns(UserWarning) if works_for else pytest.raises(mx.CalculatorError, match="no licence"):
        learn(calculator, max_calls=24, folder=tmp_path)
    assert mx.load(tmp_path).status == "failed" and calculator.calls <= (16 if works_for else 6)
    broken.clear()
    run = learn(calculator, max_calls=24, folder=tmp_path, log=print)
    assert run.status == "out-of-calls" and len(run.model.trained_on) >= 8


def test_an_executor_labels_several_compositions_at_a_pressure():
    starts = [bulk("Cu", cubic=True), bulk("Au", cubic=True) * (2, 1, 1)]
    with ThreadPoolExecutor(2) as pool:
        options = {"method": SMALL_ACE, "pressure": 20, "temperature": (300, 600), "steps": 100}
        run = learn(start=starts, executor=pool, max_calls=16, **options)
    assert set(run.data.sizes) == {4, 8}
    assert {walk.temperature for each in run.rounds for walk in each.walks if not walk.hot} == {300, 450, 600}
    for atoms in run.data:
        np.testing.assert_allclose(atoms.get_stress(), EMT().get_stress(atoms.copy()), atol=1e-9)
    pressures = [-call.stress[:3].mean() / ase.units.GPa for _, call in run.rounds[-1].answered("test")]
    assert np.mean(pressures) == pytest.approx(20, abs=6)


def test_a_search_seeds_a_model_of_its_reaction(hop):
    search = mx.ml_neb(*hop, EMT)
    run = learn(start=search, method=SMALL_ACE, max_calls=14)
    assert len(run.data) == len(search.evaluated) + 13  # one call checks the search's results
    fixed = hop[0].constraints[0].index
    assert all(np.array_equal(atoms.positions[fixed], hop[0].positions[fixed]) for atoms in run.data)
    on_model = mx.ml_neb(*hop, run.model.calculator(extrapolate=True), guide=None)
    assert on_model.barrier == pytest.approx(search.barrier, abs=0.03)
    assert float(re.search(r"gives a barrier of (\S+) eV", run.message)[1]) == pytest.approx(
        on_model.barrier, abs=0.01
    )
    assert not run.fell_short


def test_earlier_data_of_another_calculator_costs_one_call(finished):
    class Other(LennardJones):
        calls = 0

        def calculate(self, *arguments):
            Other.calls += 1
            super().calculate(*arguments)

    with pytest.raises(mx.InputError, match="another calculator"):
        learn(Other, data=finished)
    assert Other.calls == 1


def test_a_baseline_without_a_name_is_kept_through_a_resumed_run(tmp_path):
    for calls in 8, 12:
        run = learn(baseline=EMT(), max_calls=calls, folder=tmp_path)
    assert run.model.baseline.share == 1 and run.force_rmse < 1e-4
    assert mx.load(tmp_path, baseline=EMT()).model.baseline


def test_ask_and_tell_make_the_calls(tmp_path, capsys):
    cluster().write(start := tmp_path / "start.xyz")
    folder = str(tmp_path / "run")
    options = shlex.split("--method sgdml --setting sigma=10 --steps 40 --max-calls 14 --target 0 --json")
    for turn in range(6):
        code = main(["ask", "--learn", str(start), "--out", folder, *options])
        printed = json.loads(capsys.readouterr().out)
        if code != 3:
            break
        jobs, outputs = printed["jobs"], []
        failed = ["--failed", Path(jobs.pop()).parent.name] if turn == 1 else []
        for job in map(Path, jobs):
            atoms = ase.io.read(job)
            atoms.calc = EMT()
            atoms.get_forces()
            atoms.write(output := job.with_name("out.traj"))
            outputs.append(str(output))
        assert main(["tell", folder, *outputs, *failed]) == 0 and "No job is open" in capsys.readouterr().out
    assert (code, printed["calls"], printed["frames"]) == (0, 14, 13)
    assert mx.load(printed["model"]).predict(cluster()).energies == pytest.approx(
        EMT().get_potential_energy(cluster()), abs=0.05
    )


def test_the_command_says_that_it_missed_its_target(tmp_path, capsys):
    words = shlex.split(
        "learn H2O --calculator emt --method kreg --steps 10 --max-calls 6 --target 1e-9 --out"
    )
    assert main([*words, str(tmp_path)]) == 1 and "was not reached" in capsys.readouterr().out


def held():
    atoms = bulk("Cu", cubic=True)
    atoms.set_constraint(FixAtoms([0]))
    return atoms


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temperature": -5}, "temperature"),
        ({"temperature": (1, 2, 3)}, "lowest and the highest"),
        ({"max_calls": 0}, "max_calls"),
        ({"pressure": 1, "method": "ace"}, "needs bulk"),
        ({"pressure": 1, "method": "ace", "start": held()}, "no fixed atoms"),
        ({"start": [cluster(), molecule("H2O")]}, "same atoms"),
        ({"start": [cluster()] * 3, "max_calls": 2}, "takes 3 true calls"),
        ({"start": bulk("Cu")}, "Repeat its cell"),
        ({"start": [3]}, "not a int"),
        ({"start": Atoms("Cu2")}, "overlap"),
        ({"method": make_method("kreg", forces=False)}, "trains on forces"),
        ({"method": "nothing"}, "no method"),
        ({"baseline": "nothing"}, "baseline"),
        ({"data": mx.Dataset.from_structures([cluster()])}, "needs energies"),
    ],
)
def test_a_mistake_costs_no_call(options, cause):
    with pytest.raises(mx.InputError, match=cause):
        learn(calculator := counting(), **options)
    assert not calculator.calls


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"temperature": 500}, "choice of temperature"),
        ({"method": "kreg"}, "choice of method"),
        ({"start": Atoms("Au4", 1.1 * cluster().positions)}, "other structures"),
        ({"calculator": LennardJones}, "another calculator"),
    ],
)
def test_a_folder_refuses_another_run(finished, options, cause):
    before = {file: file.read_bytes() for file in finished.folder.iterdir() if file.is_file()}
    with pytest.raises(mx.InputError, match=cause):
        learn(folder=finished.folder, max_calls=40, **options)
    assert {file: file.read_bytes() for file in before} == before


def test_a_model_of_the_user_is_not_overwritten(tmp_path):
    (tmp_path / "model.mlp").write_text("mine")
    with pytest.raises(mx.InputError, match="would overwrite"):
        learn(folder=tmp_path)


def test_a_pressure_without_a_stress_warns():
    class NoStress(EMT):
        implemented_properties = ("energy", "forces")

        def calculate(self, *arguments):
            super().calculate(*arguments)
            self.results.pop("stress", None)

    with pytest.warns(UserWarning, match="no stress"):
        learn(NoStress, bulk("Cu", cubic=True), method=SMALL_ACE, pressure=0, max_calls=2)


def test_earlier_data_of_a_boxed_molecule_is_checked_in_its_box(tmp_path):
    boxed, lines = cluster(), []
    boxed.center(vacuum=5)
    boxed.pbc = True
    learn(start=boxed, max_calls=2, folder=tmp_path)
    periodic = counting(lambda _, calculator: lines.append(calculator.atoms.pbc.all()))
    learn(periodic, boxed, max_calls=2, data=tmp_path)
    assert lines == [True, True]


def test_a_run_of_active_learning_is_no_start(finished):
    with pytest.raises(mx.InputError, match="Pass it as data="):
        learn(start=finished.folder)

import json

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.cli import main

BARRIER = 0.3745  # classic NEB's, for the hop


def test_minimize_finds_the_minimum_of_bfgs(hop, spy, tmp_path):
    rattled = hop[0].copy()
    rattled.rattle(0.1)
    search = mx.ml_minimize(rattled, spy, fmax=0.01, folder=tmp_path)
    minimum = ase.io.read(tmp_path / "minimum.traj")
    assert minimum.positions == pytest.approx(hop[0].positions, abs=0.03)
    minimum.calc = EMT()
    assert np.linalg.norm(minimum.get_forces(), axis=1).max() < 0.01
    assert (search.barrier, search.saddle, search.calls) == (None, None, len(spy.seen) - 1)
    assert mx.load(tmp_path).minimum.get_potential_energy() == pytest.approx(minimum.get_potential_energy())


def test_minimize_a_molecule(xtb, relaxed):
    atoms = molecule("CH3CH2OH")
    reference = relaxed(atoms, xtb)
    reference.calc = xtb()
    atoms.rattle(0.05)
    found = mx.ml_minimize(atoms, xtb, fmax=0.01).minimum
    assert found.get_potential_energy() == pytest.approx(reference.get_potential_energy(), abs=2e-3)


def test_a_minimum_costs_only_the_probes_of_its_curvature(hop):
    search = mx.ml_minimize(hop[0], EMT)
    assert search.calls <= 3
    assert search.minimum.positions == pytest.approx(hop[0].positions)


SYMMETRIC = {
    "linear water": Atoms("OH2", [(0, 0, 0), (0.95, 0, 0), (-0.95, 0, 0)]),
    "flat ammonia": Atoms("NH3", [(0, 0, 0), (1, 0, 0), (-0.5, 0.75**0.5, 0), (-0.5, -(0.75**0.5), 0)]),
    "trans peroxide": Atoms("O2H2", [(0.7, 0, 0), (-0.7, 0, 0), (0.9, 0.95, 0), (-0.9, -0.95, 0)]),
    "cis peroxide": Atoms("O2H2", [(0.7, 0, 0), (-0.7, 0, 0), (0.9, 0.95, 0), (-0.9, 0.95, 0)]),
}


@pytest.mark.parametrize("at_rest", [False, True])
@pytest.mark.parametrize("name", SYMMETRIC)
def test_minimize_leaves_a_point_that_is_stationary_by_symmetry(xtb, relaxed, downward_modes, name, at_rest):
    start = relaxed(SYMMETRIC[name], xtb) if at_rest else SYMMETRIC[name]
    assert downward_modes(mx.ml_minimize(start, xtb).minimum, xtb) == 0


def test_minimize_leaves_the_top_of_a_barrier(hop):
    saddle = mx.ml_neb(*hop, EMT, fmax=0.01).saddle
    assert mx.ml_minimize(saddle, EMT).energies()["Energy change"] == pytest.approx(-BARRIER, abs=0.01)


@pytest.mark.parametrize("push", [(1, 0, 0), (0, -1, 0), None])
def test_dimer_from_a_minimum(hop, downward_modes, push):
    direction = push and np.outer(np.arange(13) == 12, push)
    search = mx.ml_dimer(hop[0], EMT, direction=direction)
    assert downward_modes(search.saddle, EMT) == 1
    if push:
        assert search.barrier == pytest.approx(BARRIER, abs=0.005)
        assert (search.saddle.positions[12] - hop[0].positions[12]) @ push > 1


def test_dimer_from_a_guess_has_a_saddle_and_no_barrier(xtb, downward_modes):
    saddle = mx.ml_neb(*mx.example("keto-enol")).saddle
    guess = saddle.copy()
    guess.rattle(0.04)
    with pytest.warns(UserWarning, match="not a minimum"):
        search = mx.ml_dimer(guess, xtb)
    assert search.barrier is None
    assert search.saddle.get_potential_energy() == pytest.approx(saddle.get_potential_energy(), abs=0.005)


@pytest.mark.parametrize("direction", [np.zeros((13, 3)), np.eye(13, 3), np.ones(3)])
def test_a_direction_that_moves_nothing_is_refused(hop, direction):
    with pytest.raises(mx.InputError, match="direction"):
        mx.ml_dimer(hop[0], EMT, direction=direction)


def test_the_commands_and_their_folders(hop, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    ase.io.write("a.traj", hop[0])
    start = ["a.traj", "--calculator", "emt", "--out", "run"]
    assert main(["dimer", *start, "--push", "12", "1", "0", "0", "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["barrier"] == pytest.approx(BARRIER, abs=0.005)
    assert main(["dimer", *start, "--push", "12", "0", "1", "0"]) == main(["minimize", *start]) == 2
    assert main(["minimize", *start[:3]]) == 0
    assert "minimum.traj" in capsys.readouterr().out


@pytest.mark.long
@pytest.mark.filterwarnings("ignore:The saddle leads down to another")
def test_dimer_has_a_barrier_only_if_the_saddle_leads_back(xtb, relaxed):
    starts = [relaxed(molecule(name), xtb) for name in ("HCOOH", "CH3CN", "H2CO", "NH3")]
    searches = [search for start in starts if (search := mx.ml_dimer(start, xtb, max_calls=40)).converged]
    answers = []
    for search in searches:
        start, analysis = search.initial.get_all_distances(), mx.analyse(search, xtb)
        answers.append(
            any(np.abs(side.get_all_distances() - start).max() < 0.1 for side in analysis.descents)
        )
        assert (search.barrier is not None) == answers[-1]
    assert set(answers) == {True, False}

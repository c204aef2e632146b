"""Stress in training and in ASE's cell relaxation and NPT dynamics, and the repulsive core."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from ase import Atoms, units
from ase.build import bulk
from ase.calculators.calculator import PropertyNotImplementedError
from ase.calculators.emt import EMT
from ase.filters import FrechetCellFilter
from ase.md.nose_hoover_chain import IsotropicMTKNPT
from ase.optimize import BFGS

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.pairwise.core import zbl
from mlpexplorer.potentials.testing import assert_same, assert_stress, labelled, molecules


@cache
def strained(count, seed, rattle=0.05):
    random, frames = np.random.default_rng(seed), [bulk("Cu", cubic=True) for _ in range(count)]
    for atoms in frames:
        strain = random.normal(0, 0.01, (3, 3)) + random.normal(0, 0.02) * np.eye(3)
        atoms.set_cell(atoms.cell @ (np.eye(3) + strain), scale_atoms=True)
        atoms.positions += random.normal(0, rattle, atoms.positions.shape)
    return labelled(frames)


@cache
def copper():
    return mx.train(
        "gap-soap", strained(30, 0), sparse=100, cutoff=4.6, atom_sigma=0.5, zeta=2, similarity=0.3
    )


def relaxed_volume(calculator):
    atoms = bulk("Cu", cubic=True, a=3.68)
    atoms.calc = calculator
    assert BFGS(FrechetCellFilter(atoms), logfile=None).run(fmax=1e-3, steps=30)
    return atoms.get_volume()


def test_a_cell_relaxes_to_the_true_volume():
    assert relaxed_volume(copper().calculator()) == pytest.approx(relaxed_volume(EMT()), rel=2e-3)


def test_npt_dynamics_follow_the_true_ones():
    def volumes(calculator):
        atoms = strained(1, 7)[0]
        atoms.calc = calculator
        dynamics = IsotropicMTKNPT(atoms, 4 * units.fs, 300, 5 * units.GPa, 100 * units.fs, 100 * units.fs)
        return [atoms.get_volume() for _ in dynamics.irun(25)]

    found, true = volumes(copper().calculator(extrapolate=True)), volumes(EMT())
    assert np.abs(np.subtract(found, true)).max() < 0.05 * np.ptp(true)


def test_a_network_learns_from_stress_what_forces_cannot_show():
    test = strained(5, 1, rattle=0)  # perfect crystals have no forces
    data = replace(test, stresses=np.where(np.arange(5)[:, None] == 2, np.nan, test.stresses))
    models = (mx.train("bpnn", data, epochs=30, validation=0, stress_weight=weight) for weight in (0, 1))
    without, within = (Accuracy.of(model.predict(data), data).stress_rmse for model in models)
    assert within < 0.5 * without


def test_the_commands_write_and_score_stress(tmp_path, capsys):
    model, data, out = (str(tmp_path / name) for name in ("model.mlp", "test.xyz", "out.xyz"))
    copper().save(model)
    write_dataset(test := strained(6, 3), data)
    assert main(["predict", model, data, "--out", out, "--json"]) == 0
    report, found = json.loads(capsys.readouterr().out), copper().predict(test).stresses
    np.testing.assert_allclose([report["stresses"], mx.read_dataset(out).stresses], [found, found], atol=1e-8)
    assert report["errors"]["stress_mae"] == pytest.approx(np.abs(found - test.stresses).mean())


def test_a_molecule_has_no_stress():
    cluster = Atoms(
        "Cu2", [(0, 0, 0), (2.5, 0, 0)], cell=[9, 9, 9], calculator=copper().calculator(extrapolate=True)
    )
    with pytest.raises(PropertyNotImplementedError, match="periodic"):
        cluster.get_stress()
    assert "stress" not in mx.train("kreg", molecules(8)).calculator().implemented_properties


def test_the_core_leaves_ordinary_frames_alone_and_is_saved(tmp_path):
    copper().save(tmp_path / "model.mlp")
    model, test, squeezed = mx.load(tmp_path / "model.mlp"), strained(6, 3), strained(1, 3)[0]
    assert_same(model.predict(test), model._predict(test), 0)
    squeezed.set_distance(0, 1, 1.6)
    assert_stress(model, squeezed)
    core = model.predict(squeezed).energies - model._predict(mx.Dataset.from_structures([squeezed])).energies
    assert core[0] > 5


def test_the_repulsion_is_that_of_lammps():
    found = zbl(torch.tensor([1.0], dtype=torch.float64), torch.tensor([[29.0, 79.0]], dtype=torch.float64))
    assert float(found) == pytest.approx(250.18896, rel=1e-4)  # from pair_style zbl, far inside its cutoffs


def test_a_study_scores_stress_with_a_baseline_and_a_reference_by_name():
    methods = ["bpnn:epochs=2", "bpnn:epochs=2,baseline=emt,baseline_share=1"]
    curves = mx.learning_curves(strained(30, 0), methods, [8], 1, references={"EMT": "emt"})
    alone, on_emt = curves.table.sort_values("method", key=lambda labels: labels.str.len())["stress_rmse"]
    assert on_emt < 0.05 * alone and curves.references["force_rmse"].item() < 1e-10

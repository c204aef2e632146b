"""What `ace` adds to the contract: its fit, its core, its export's refusals, and distilling."""

import json
from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from ase.build import fcc111, molecule
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.potentials.linear.distilling import Distortions
from mlpexplorer.potentials.testing import assert_conservative, assert_stress, labelled, molecules, rattled

from .alloys import alloy, alloy_model, water_model


def test_an_alloy_is_learnt_with_its_stress_and_an_honest_uncertainty():
    test = alloy(60, seed=1)
    found = alloy_model().predict(test)
    errors = np.abs(found.flat_forces - test.flat_forces)
    assert errors.mean() < 0.02 * np.abs(test.flat_forces).mean()
    assert np.abs(found.stresses - test.stresses).mean() < 0.03 * np.abs(test.stresses).mean()
    assert 0.9 <= np.mean(errors <= 1.96 * found.flat_force_sigmas[:, None]) <= 0.99


def test_stresses_teach_what_forces_cannot_and_frames_may_lack_them():
    """In perfect crystals no atom feels a force."""
    frames = [Atoms("Cu", cell=atoms.cell / 2, pbc=True, calculator=EMT()) for atoms in alloy(30, 0, ["Cu"])]
    for atoms in frames:
        atoms.get_stress()
    data, test = mx.Dataset.from_labelled(frames[:6]), mx.Dataset.from_labelled(frames[6:])
    data = replace(data, stresses=np.where(np.arange(6)[:, None] == 2, np.nan, data.stresses))
    with_stress, without = (
        np.abs(
            mx.train("ace", data, functions=60, stress_weight=weight).predict(test).stresses - test.stresses
        )
        for weight in (1, 0)
    )
    assert with_stress.mean() < 0.3 * without.mean()
    shaken = alloy(1, 0, ["Cu"])
    found = mx.train("ace", data, functions=60).predict(shaken)
    assert np.abs(found.flat_forces - shaken.flat_forces).mean() < 3 * found.flat_force_sigmas.mean()


def test_free_atoms_keep_their_energies_exactly():
    free, water = labelled([Atoms("H"), Atoms("O"), Atoms("Cu")]), rattled([molecule("H2O")], 5, seed=1)
    np.testing.assert_allclose(water_model().predict(free).energies, free.energies, atol=1e-6)
    np.testing.assert_allclose(water_model().predict(water).energies, water.energies, atol=0.02)
    with pytest.raises(mx.InputError, match="Cu only as isolated"):
        water_model().predict(Atoms("CuH", [(0, 0, 0), (0, 0, 1.5)]))


@pytest.mark.parametrize("other", range(1, 8, 2))
def test_no_hole_opens_as_two_atoms_meet(other):
    start, frames = alloy(1, seed=2)[0], []
    for distance in np.linspace(2.2, 0.3, 39):
        frames.append(start.copy())
        frames[-1].set_distance(0, other, distance, fix=0, mic=True)
    assert (np.diff(alloy_model().predict(frames).energies) > 0).all()
    assert_conservative(alloy_model(), frames[12], step=1e-4)
    assert_stress(alloy_model(), frames[12], step=2e-5)


def test_the_settings_bound_what_lammps_computes(tmp_path):
    mx.train("ace", molecules(8), functions=5000, l_max=1, n_max=1).export(path := tmp_path / "small.yace")
    bonds = [
        json.loads(line.partition("]: ")[2]) for line in path.read_text().splitlines() if "nradmax" in line
    ]
    assert {(bond["nradmax"], bond["lmax"]) for bond in bonds} == {(1, 1)}


def test_only_a_plain_ace_model_is_exported(tmp_path):
    on_a_baseline = mx.train("ace", molecules(3), functions=20, baseline="emt", baseline_share=0.5)
    for model in mx.train("kreg", molecules(8), sigma=2.0, regularization=1e-6), on_a_baseline:
        with pytest.raises(mx.InputError, match="distil"):
            model.export(tmp_path / "model.yace")
    with pytest.raises(mx.InputError, match=r"ends in \.yace"):
        water_model().export(tmp_path / "model.txt")
    assert not list(tmp_path.iterdir())


def test_copies_are_strained_only_where_they_are_periodic():
    slab, water = fcc111("Cu", (1, 1, 3), vacuum=4), molecule("H2O")
    frames = mx.Dataset.from_structures([slab, water, Atoms("H")])
    strained, same = Distortions(copies=1, rattle=0, strain=0.1).copies_of(frames, np.random.default_rng(0))
    assert np.abs(strained.cell - slab.cell).max() > 0.01
    np.testing.assert_allclose(
        strained.get_scaled_positions(False), slab.get_scaled_positions(False), atol=1e-12
    )
    np.testing.assert_allclose(strained.positions[:, 2], slab.positions[:, 2])
    np.testing.assert_array_equal(same.positions, water.positions)


def test_a_calculator_teaches_with_its_stress():
    test = alloy(5, 1, ["Cu"])
    found = mx.distil(EMT, alloy(3, 0, ["Cu"]), copies=2, functions=60).predict(test)
    assert np.abs(found.flat_forces - test.flat_forces).mean() < 0.01
    assert np.abs(found.stresses - test.stresses).mean() < 1e-3


def test_a_model_teaches_only_within_its_range():
    torn = molecule("H2O")
    torn.positions *= 2
    with pytest.raises(mx.InputError, match="anything like these frames"):
        mx.distil(water_model(), torn, copies=2)


def test_the_commands_lead_from_a_teacher_to_lammps(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    mx.train("sgdml", molecules(), sigma=10).save("teacher.mlp")
    write_dataset(molecules(6, seed=1), "frames.xyz")
    assert main(["export", "teacher.mlp", "model.yace"]) == 2
    assert "mlpexplorer distil" in capsys.readouterr().err
    assert main(["distil", "teacher.mlp", "frames.xyz", "--copies=3", "--functions=300", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert report["errors"]["force_mae"] < 0.03 * np.abs(molecules().flat_forces).mean()
    assert main(["export", report["model"], "model.yace"]) == 0
    assert "pair_style pace\npair_coeff * * model.yace H C O\n" in capsys.readouterr().out
    assert main(["export", report["model"], "model.yace"]) == 2
    assert "--overwrite" in capsys.readouterr().err


def test_frames_of_little_weight_hardly_spoil_the_others():
    clean, test = alloy(12, seed=5), alloy(8, seed=6)
    spoilt = np.arange(len(clean)) % 3 == 0
    noise = np.random.default_rng(0).normal(0, 0.1, clean.flat_forces.shape) * spoilt[clean.owners, None]
    noisy = replace(clean, flat_forces=clean.flat_forces + noise)
    plain, weighted = (
        np.std(mx.train("ace", data, functions=200, l_max=2).predict(test).flat_forces - test.flat_forces)
        for data in (noisy, replace(noisy, weights=np.where(spoilt, 0.1, 1)))
    )
    assert weighted < 0.75 * plain

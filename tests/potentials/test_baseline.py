"""Learning on top of a baseline."""

import json
import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from ase import Atoms
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.calculators.mixing import MixedCalculator, SumCalculator

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.data.examples import xtb
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.errors import CalculatorError
from mlpexplorer.potentials.testing import assert_conservative, assert_same, assert_stress, mixed, molecules

from .frames import ethanol, force_rmse

QUICK_GAP = {"sparse": 60, "cutoff": 4.0, "atom_sigma": 0.5, "zeta": 2, "similarity": 0.3}


def relabelled(frames, make):
    frames = [atoms.copy() for atoms in frames]
    for atoms in frames:
        atoms.calc = make()
        atoms.get_forces()
    return mx.Dataset.from_labelled(frames)


def emt_and_more():
    return SumCalculator([EMT(), LennardJones(sigma=1.0, epsilon=0.0005, rc=3.0, smooth=True)])


@cache
def on_emt():
    return mx.train("sgdml", relabelled(molecules(8), emt_and_more), baseline="EMT")


def test_a_close_baseline_is_kept_and_lowers_the_error():
    test = relabelled(molecules(10, seed=5), emt_and_more)
    alone = mx.train("sgdml", relabelled(molecules(8), emt_and_more))
    assert (on_emt().method.baseline, on_emt().method.baseline_share) == ("emt", pytest.approx(1, abs=0.05))
    assert force_rmse(on_emt(), test) < 0.2 * force_rmse(alone, test)
    assert_conservative(on_emt(), test[0])


def test_the_share_is_the_one_that_the_labels_hold():
    data = relabelled(molecules(12), lambda: MixedCalculator(EMT(), EMT(), 0.2, 0.2))
    assert mx.train("kreg", data, baseline=EMT).method.baseline_share == pytest.approx(0.4, abs=0.03)


def test_a_baseline_that_would_harm_is_dropped_and_never_called_again():
    class Rough(EMT):
        def calculate(self, atoms, *arguments):
            super().calculate(atoms, *arguments)
            self.results["forces"] = np.sin(300 * atoms.positions)

    model, test = mx.train("sgdml", molecules(20), baseline=Rough()), molecules(3, seed=1)
    assert model.baseline is None and model.method.baseline_share == 0
    assert_same(model.predict(test), mx.train("sgdml", molecules(20)).predict(test))


def test_a_named_baseline_is_saved_and_sent_with_its_model(tmp_path):
    on_emt().save(path := tmp_path / "model.mlp")
    test = molecules(3, seed=1)
    for copy in mx.load(path), pickle.loads(pickle.dumps(on_emt())):
        assert_same(copy.predict(test), on_emt().predict(test))
    with np.load(path) as file:
        assert "R_desc" not in file  # the sgdml package would take the difference for the whole


def test_an_unnamed_baseline_must_be_given_again_and_be_the_same(tmp_path):
    model, test = (
        mx.train("kreg", molecules(8), baseline=emt_and_more, baseline_share=1),
        molecules(3, seed=1),
    )
    model.save(path := tmp_path / "model.mlp")
    with pytest.raises(mx.InputError, match="baseline="):
        mx.load(path)
    assert_same(mx.load(path, baseline=emt_and_more()).predict(test), model.predict(test))
    with pytest.raises(mx.InputError, match="not the one that this model was trained on"):
        mx.load(path, baseline=EMT()).predict(test)


def test_the_stress_includes_the_baseline():
    model = mx.train("gap-soap", mixed(), baseline="emt", baseline_share=0.6, **QUICK_GAP)
    assert_stress(model, mixed(4, seed=1)[0])
    assert_conservative(model, mixed(4, seed=1)[2])


def test_stress_labels_are_not_taken_for_the_difference_from_a_baseline_without_stress():
    class NoStress(EMT):
        implemented_properties = ("energy", "free_energy", "forces")

    data = mixed()[::4]
    model = mx.train("bpnn", data, baseline=NoStress, baseline_share=1, epochs=2)
    same = mx.train("bpnn", replace(data, stresses=None), baseline=NoStress, baseline_share=1, epochs=2)
    assert data.stresses is not None and model.predict(data).stresses is None
    assert_same(model.predict(data), same.predict(data))


def test_an_ion_keeps_its_charge_when_the_structure_does_not_state_it():
    pytest.importorskip("tblite")
    frames = [Atoms("OH", [(0, 0, 0), (0, 0, 0.97)]) for _ in range(7)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.05, seed=seed)
        atoms.info["charge"] = -1
    data = relabelled(frames, lambda: xtb(charge=-1))
    model = mx.train("kreg", data[:1], baseline="xtb")
    found = model.predict([Atoms(atoms.numbers, atoms.positions) for atoms in frames])
    np.testing.assert_allclose(found.energies, data.energies, atol=1e-4)
    np.testing.assert_allclose(found.flat_forces, data.flat_forces, atol=2e-3)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"baseline": "vasp"}, "must be one of emt, xtb"),
        ({"baseline": "code.py:make"}, "must be one of"),
        ({"baseline": 3}, "must be an ASE calculator"),
        ({"baseline_share": 0.5}, "needs a baseline"),
    ],
)
def test_what_is_no_baseline_is_refused(settings, cause):
    with pytest.raises(mx.InputError, match=cause):
        mx.train("kreg", molecules(8), **settings)


def test_a_baseline_that_lacks_an_element_or_fails_names_the_cause():
    sulphur = replace(molecules(8), numbers=np.where(molecules(8).numbers == 8, 16, molecules(8).numbers))
    with pytest.raises(mx.InputError, match="EMT does not know S"):
        mx.train("kreg", sulphur, baseline="emt")
    with pytest.raises(CalculatorError, match="EMT failed on frame 0"):
        mx.train("kreg", sulphur, baseline=EMT)


def test_the_commands_train_on_a_baseline_and_predict_with_it(tmp_path, capsys):
    pytest.importorskip("tblite")
    data, model = str(tmp_path / "few.xyz"), str(tmp_path / "model.mlp")
    write_dataset(ethanol()[::100], data)
    assert main(["train", "sgdml", data, "--baseline", "xtb", "--out", model]) == 0
    capsys.readouterr()
    assert main(["predict", model, data, "--json"]) == 0
    assert json.loads(capsys.readouterr().out)["errors"]["force_rmse"] < 2e-3  # the labels are xTB's own

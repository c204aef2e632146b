from dataclasses import replace

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import molecule
from ase.calculators.singlepoint import SinglePointCalculator

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.loading import load_model
from mlpexplorer.potentials.neural.bpnn import BPNN
from mlpexplorer.potentials.neural.dpmd import DPMD
from mlpexplorer.potentials.neural.optimiser import ShampooAdam
from mlpexplorer.potentials.neural.training import BestEpoch, TrainingLoop, split


def rms(values):
    return np.sqrt(np.mean(values**2))


def free_atom(symbol, energy):
    atom = Atoms(symbol)
    atom.calc = SinglePointCalculator(atom, energy=energy, forces=np.zeros((1, 3)))
    return atom


def test_energies_alone_teach_the_forces(method, water, rattled):
    test = rattled([molecule("H2O")], 20, seed=1, stdev=0.03)
    predicted = method(forces=False, epochs=60).fit(water).predict(test)
    assert rms(predicted.energies - test.energies) < 0.1 * test.energies.std()
    assert rms(predicted.flat_forces - test.flat_forces) < 0.2 * rms(test.flat_forces)


def test_a_fit_to_noise_stops_early_by_default(water):
    noise = replace(water, energies=np.random.default_rng(0).normal(size=len(water)), flat_forces=None)
    steps = []
    BPNN(epochs=90, validation=0.3).fit(noise, steps.append)
    assert [step.number for step in steps] == list(range(1, len(steps) + 1))
    assert len(steps) < 90


def test_the_best_weights_are_kept_when_training_goes_wrong(water):
    """The validation frames' energies are turned over, so that learning makes them worse."""
    held = split(water, 0.3, np.random.default_rng(0))[1]
    energies = water.energies - water.energies.mean()
    energies[held] *= -1
    data, steps = replace(water, energies=energies, flat_forces=None), []
    potential = BPNN(epochs=90, validation=0.3).fit(data, steps.append)
    error = rms(potential.predict(data[held]).energies - energies[held])
    assert any(step.energy_rmse == pytest.approx(error, rel=1e-5) for step in steps)
    assert error < 0.7 * steps[-1].energy_rmse


def test_later_weights_lose_only_where_the_validation_frames_agree():
    record = BestEpoch()
    assert record.admits(np.array([1.0, 1.0, 1.0]))
    assert record.admits(np.array([0.5, 1.0, 1.6]))  # worse, within the scatter
    assert not record.admits(np.array([1.1, 1.1, 1.2]))
    assert record.age == 2


def test_one_wild_validation_frame_does_not_pick_untrained_weights(water):
    wild = split(water, 0.1, np.random.default_rng(0))[1][0]
    forces = water.flat_forces * np.where(water.owners == wild, -100, 1)[:, None]
    predicted = BPNN(epochs=40).fit(replace(water, flat_forces=forces)).predict(water)
    assert rms(predicted.flat_forces - water.flat_forces) < 0.1 * rms(water.flat_forces)


def test_progress_reports_true_validation_errors_and_can_stop(method, water):
    steps = []
    potential = method().fit(water, lambda step: steps.append(step) or True)
    held = water[split(water, 0.1, np.random.default_rng(0))[1]]
    predicted, (step,) = potential.predict(held), steps
    assert step.energy_rmse == pytest.approx(rms(predicted.energies - held.energies), rel=1e-4)
    assert step.force_rmse == pytest.approx(rms(predicted.flat_forces - held.flat_forces), rel=1e-4)


def test_a_seed_repeats_a_fit_and_leaves_the_global_generator_alone(method, water):
    state = torch.get_rng_state()
    first, again, other = (method(epochs=2, seed=s).fit(water).predict(water).energies for s in (1, 1, 2))
    assert torch.equal(torch.get_rng_state(), state)
    assert (first == again).all()
    assert (first != other).all()


def prepared(method, dataset):
    return method.with_defaults(dataset).prepare(dataset, np.random.default_rng(0))[0]


def test_a_full_cache_stops_growing_and_changes_no_gradient(method, metals):
    gradients = []
    for cache, kept in [(1e-9, [0]), (1, [0, 1])]:
        examples = prepared(method(cache=cache), metals[:15])
        trainer = TrainingLoop(examples.network, 1.0, 1.0)
        loss = trainer.loss(examples[0]) + trainer.loss(examples[1])
        assert list(examples.kept) == kept
        gradients.append(torch.autograd.grad(loss, trainer.optimiser.parameters))
    torch.testing.assert_close(*gradients, rtol=1e-3, atol=1e-4)


def test_a_rare_element_is_never_left_to_validation(rattled):
    data = rattled([molecule("H2")] * 9 + [molecule("CO")], 10)
    for seed in range(10):
        training, validation, *_ = split(data, 0.5, np.random.default_rng(seed))
        assert 9 in training
        assert sorted([*training, *validation]) == list(range(10))


def test_one_frame_trains_and_claims_no_validation_error(method, water):
    steps = []
    predicted = method(epochs=30).fit(water[:1], steps.append).predict(water[:1])
    assert {(step.energy_rmse, step.force_rmse) for step in steps} == {(None, None)}
    assert rms(predicted.flat_forces - water[:1].flat_forces) < 0.5 * rms(water[:1].flat_forces)


def test_isolated_atoms_are_exact_and_cost_the_molecules_nothing(method, water):
    atoms = [free_atom("H", 3.21), free_atom("O", 4.6), free_atom("N", 5.1)]
    potential = method(epochs=15).fit(Dataset.from_labelled([*atoms, *water]))
    apart = Atoms("OH", [(0, 0, 0), (20, 0, 0)])
    np.testing.assert_allclose(potential.predict([*atoms, apart]).energies, [3.21, 4.6, 5.1, 7.81], atol=1e-6)
    assert rms(potential.predict(water).energies - water.energies) < 0.2 * water.energies.std()
    with pytest.raises(InputError, match="knows N only as isolated"):
        potential.predict(molecule("NH3"))


def test_the_memory_estimate_follows_the_cache_up_to_its_limit(method, metals):
    examples = prepared(method(), metals)
    for index in [*examples.training, *examples.validation]:
        assert examples[index].forces is not None
    bare = method(cache=0).memory(metals)
    assert 0.7 < (method().memory(metals) - bare) / (2e9 - examples.room) < 1.5
    assert method(cache=1e-5).memory(metals) - bare == pytest.approx(1e4, abs=1)


def test_hopeless_fits_are_refused_with_their_cause(water):
    with pytest.raises(InputError, match="only isolated atoms"):
        BPNN().fit(Dataset.from_labelled([free_atom("H", -13.6)]))
    with pytest.raises(InputError, match="cutoff"):
        BPNN(cutoff=0.5).fit(water)
    with pytest.raises(InputError, match="learning_rate"):
        DPMD(learning_rate=1e9).fit(water)


@pytest.mark.parametrize("settings", [{"validation": 1.0}, {"smooth_from": 9.0, "cutoff": 6.0}, {"axes": 99}])
def test_settings_that_cannot_work_are_refused(settings):
    with pytest.raises(InputError, match=next(iter(settings))):
        DPMD(**settings)


def test_the_optimiser_solves_a_badly_conditioned_least_squares_problem():
    random = np.random.default_rng(0)
    mixing = np.linalg.qr(random.normal(size=(12, 12)))[0] * np.logspace(0, -2, 12)[:, None]
    inputs = torch.tensor(random.normal(size=(100, 12)) @ mixing, dtype=torch.float32)
    answer = torch.tensor(random.uniform(-0.5, 0.5, size=(12, 3)), dtype=torch.float32)
    weights = torch.zeros(12, 3, requires_grad=True)
    optimiser = ShampooAdam([weights])
    for step in range(400):
        loss = (inputs @ (weights - answer)).square().mean().sqrt()
        optimiser.step(optimiser.gradient(loss), 0.03 * (1 - step / 400))
    torch.testing.assert_close(weights.detach(), answer, rtol=0, atol=0.02)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")
def test_a_fit_on_a_gpu_repeats_and_predicts_the_same_on_the_cpu(method, metals, tmp_path):
    first, again = (method(epochs=40, device="cuda").fit(metals[:36]) for _ in range(2))
    first.save(tmp_path / "model.mlp")
    test = metals[36:]
    predicted = first.predict(test).flat_forces
    assert rms(predicted - test.flat_forces) < 0.2 * rms(test.flat_forces)
    for other in (again, load_model(tmp_path / "model.mlp")):
        np.testing.assert_allclose(other.predict(test).flat_forces, predicted, rtol=0, atol=1e-9)

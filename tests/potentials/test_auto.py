"""What `auto` adds to the contract: its two halves' mathematics, its blend, and its intervals."""

import pickle
from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk, molecule
from scipy.spatial.transform import Rotation
from scipy.stats import spearmanr
from sympy.physics.wigner import real_gaunt

import mlpexplorer as mx
from mlpexplorer.descriptors.invariants import clebsch_gordan
from mlpexplorer.descriptors.replay import PATIENCE
from mlpexplorer.potentials.ace.basis import AceBasis, ProductFamily, strongest
from mlpexplorer.potentials.ace.environments import NeighbourDensities
from mlpexplorer.potentials.ace.posterior import AcePosterior, LabelPair, LeftOut, energy_spreads
from mlpexplorer.potentials.ace.prior import AcePrior
from mlpexplorer.potentials.linear import calibration
from mlpexplorer.potentials.linear.fitting import fit_expansion
from mlpexplorer.potentials.testing import (
    assert_conservative,
    assert_same,
    assert_stress,
    labelled,
    mixed,
    rattled,
)

from ..ace.alloys import alloy
from .frames import ethanol, force_rmse

QUICK = {"epochs": 4, "functions": 400}


def copied(item):
    return pickle.loads(pickle.dumps(item))


@cache
def basis():
    frames = mixed()
    return AceBasis(AcePrior.smooth(NeighbourDensities(np.unique(frames.numbers), 4.5, "cpu"), frames), 600)


@cache
def ethanol_model():
    return mx.train("auto", ethanol()[:100], epochs=10, functions=1500)


@cache
def crystal_model():
    model = mx.train("auto", mixed(), cutoff=5, **QUICK)
    model.trust = 0.5  # whatever the fit chose, both halves are tested
    return model


@pytest.mark.parametrize("degrees", [(1, 1, 2), (2, 1, 3), (2, 2, 2)])
def test_couplings_are_proportional_to_sympys_gaunt_integrals(degrees):
    table, (a, b, c) = clebsch_gordan(*degrees), degrees
    gaunt = [float(real_gaunt(c, a, b, k - c, m - a, n - b)) for k, m, n in np.ndindex(table.shape)]
    assert abs(table.ravel() @ gaunt) == pytest.approx(np.linalg.norm(table) * np.linalg.norm(gaunt))


def test_the_couplings_of_two_degrees_are_an_orthogonal_matrix():
    matrix = np.concatenate([clebsch_gordan(2, 3, c).reshape(-1, 35) for c in range(1, 6)])
    np.testing.assert_allclose(matrix @ matrix.T, np.eye(35), atol=1e-12)


def test_the_strongest_products_are_those_of_a_full_listing():
    variances = -np.sort(np.random.default_rng(0).uniform(0, 6, 12))
    (found,) = strongest([ProductFamily(2, 0.0, variances, np.zeros(12, int))], 20)
    listing = {
        (a, b): variances[a] + variances[b] + np.log(1 + (a != b)) for b in range(12) for a in range(b + 1)
    }
    assert {(a, b) for a, _, b, _, _ in found.terms} == set(sorted(listing, key=listing.get)[-20:])


def test_every_function_is_invariant_and_its_force_rows_are_its_slopes():
    assert set(basis().groups % 5) == {0, 1, 2, 3, 4}
    atoms = mixed(4, seed=1)[0]
    turned, ahead, behind = atoms[::-1], atoms.copy(), atoms.copy()
    mirror = -Rotation.from_rotvec([0.3, 1.1, -0.7]).as_matrix()
    turned.positions, turned.cell = turned.positions @ mirror, turned.cell @ mirror
    step = 1e-5 * np.random.default_rng(0).normal(size=(4, 3))
    ahead.positions += step
    behind.positions -= step
    rows = basis().expansion.rows(mx.Dataset.from_structures([atoms, turned, ahead, behind]), True).numpy()
    np.testing.assert_allclose(rows[1], rows[0], atol=1e-10)
    np.testing.assert_allclose((rows[3] - rows[2]) / 2e-5, step.ravel() @ rows[4:16] / 1e-5, atol=1e-6)


def test_leaving_out_equals_fitting_again():
    frames = replace(mixed(), stresses=np.where(np.arange(16)[:, None] % 8 == 0, np.full(6, 0.01), np.nan))
    labels = LabelPair(frames, replace(frames, energies=0 * frames.energies))

    def solved(part):
        fit = AcePosterior(basis(), np.zeros((2, 2)), 0.01, seed=0)
        fit.add(part)
        fit.solve()
        return fit

    (left_out,) = solved(labels).left_out(labels.take(slice(1)))
    found = (
        basis().expansion.rows(frames[:1], True) @ solved(labels.take(slice(1, None))).weights(0)
    ).numpy()
    error = (frames.energies[0] - found[0, 0]) / energy_spreads(frames.sizes[0])
    np.testing.assert_allclose(
        left_out.residuals[:, 0], [error, *(frames.forces[0].ravel() - found[1:, 0])], atol=1e-6
    )


@pytest.mark.parametrize(("network", "expansion", "share"), [(1, 1, 0.5), (1, 3, 0.9), (3, 1, 0.1)])
def test_the_trust_weighs_independent_errors_by_their_variances(network, expansion, share):
    first, second = np.random.default_rng(0).normal(size=(2, 50, 60))
    # The expansion alone errs by `second`. Fitted to the network's labels, it also misses `first`.
    residuals = np.stack([expansion * second, expansion * second - network * first], 2)
    frames = [LeftOut(each, np.ones(60)) for each in residuals]
    assert calibration.trust_in_network(frames) == pytest.approx(share, abs=0.03)


def test_good_forces_do_not_hide_bad_energies():
    residuals = np.random.default_rng(0).normal(size=(200, 28, 2))
    residuals[:, 0] *= 10
    assert calibration.widening([LeftOut(each, np.ones(28)) for each in residuals], 0, 0.0) > 8.5


def test_it_beats_sgdml_even_on_a_short_fit():
    test = ethanol()[1500:1800]
    assert force_rmse(ethanol_model(), test) < 0.8 * force_rmse(mx.train("sgdml", ethanol()[:100]), test)


def test_the_interval_covers_unseen_frames_and_widens_far_from_them():
    test = ethanol()[1000:1600]
    prediction = ethanol_model().predict(test)
    assert 0.9 <= np.mean(np.abs(prediction.energies - test.energies) <= 1.96 * prediction.sigmas) <= 0.98
    errors = np.abs(prediction.flat_forces - test.flat_forces)
    assert 0.9 <= np.mean(errors <= 1.96 * prediction.flat_force_sigmas[:, None]) <= 0.98
    assert spearmanr(prediction.force_sigmas.max(1), errors.reshape(len(test), -1).max(1)).statistic > 0.4
    stretched = test[0]
    stretched.positions *= 1.3
    far = ethanol_model().predict(stretched)
    assert far.sigmas[0] > 10 * np.median(prediction.sigmas)
    assert far.flat_force_sigmas.max() > 10 * np.median(prediction.flat_force_sigmas)


def test_there_is_no_interval_without_held_out_frames():
    prediction = mx.train("auto", ethanol()[:8], validation=0, **QUICK).predict(ethanol()[9])
    assert prediction.sigmas is None and prediction.force_sigmas is None


def test_two_threads_train_the_network_of_one_and_leave_torch_as_it_was():
    threads, found = torch.get_num_threads(), []
    try:
        for count in (1, 2):
            torch.set_num_threads(count)
            found.append(
                mx.train("auto", ethanol()[:10], epochs=2, functions=100).network._predict(ethanol()[20:22])
            )
            assert torch.get_num_threads() == count
    finally:
        torch.set_num_threads(threads)
    assert_same(*found, 1e-9)


def test_free_atoms_keep_their_energies_and_the_way_there_is_smooth():
    free = labelled([Atoms("H"), Atoms("O"), Atoms("Cu")])
    water = rattled([molecule("H2O")], 20, seed=0)
    model = mx.train("auto", mx.Dataset.concatenate([free, water]), **QUICK)
    np.testing.assert_allclose(model.predict(free).energies, free.energies, atol=1e-6)
    np.testing.assert_allclose(model.predict(water).energies, water.energies, atol=0.02)
    assert_conservative(model, Atoms("OH", [(0, 0, 0), (0, 0, 3.6)]))
    with pytest.raises(mx.InputError, match="Cu only as isolated"):
        model.predict(Atoms("CuH", [(0, 0, 0), (0, 0, 1.5)]))


def test_the_stress_of_both_halves_is_their_gradient_by_strain():
    assert_stress(crystal_model(), mixed(4, seed=1)[0])


def test_an_alloy_is_learnt_from_a_few_cells_at_least_as_well_as_by_gap_soap():
    data, test = alloy(8, seed=0), alloy(8, seed=1)
    model = mx.train("auto", data, epochs=2, functions=1000)
    assert force_rmse(model, test) < 1.1 * force_rmse(mx.train("gap-soap", data), test)


def test_a_model_that_keeps_the_expansion_of_ace_is_saved_and_goes_on(monkeypatch, tmp_path):
    def without_the_network(recipe, network, *rest):
        return fit_expansion(recipe, network, *rest)._replace(held_error=float(network is not None))

    monkeypatch.setattr("mlpexplorer.potentials.auto.method.fit_expansion", without_the_network)
    data = alloy(4, seed=0)
    model = mx.train("auto", data[:3], epochs=1, functions=200)
    model.save(tmp_path / "model.mlp")
    assert model.trust == 0
    assert_same(mx.load(tmp_path / "model.mlp").predict(data[:3]), model.predict(data[:3]), 1e-10)
    later = mx.train("auto", data[3:], start=model, epochs=1)
    misses = [each.predict(data[3:], relative=True).forces - data[3:].forces for each in (later, model)]
    assert np.std(misses[0]) < np.std(misses[1])


def test_neighbours_at_exactly_the_cutoff_change_nothing():
    model = crystal_model()
    crystal = bulk("Cu", "sc", a=2.5) * (2, 2, 1)
    crystal.rotate(17, (1, 2, 3), rotate_cell=True)
    crystal.positions += 0.37
    assert np.abs(model.predict(crystal).flat_forces).max() < 1e-6


@pytest.mark.parametrize("periodic", [False, True])
def test_a_long_simulation_is_replayed_and_gives_what_a_fresh_model_does(periodic):
    model = crystal_model() if periodic else copied(ethanol_model())
    atoms, model.trust = bulk("Cu", cubic=True) if periodic else ethanol()[200], 0.5
    fresh = copied(model)
    for step in range(5 * PATIENCE):
        atoms.rattle(0.01, seed=step)
        found = model.predict(atoms, relative=True)
        if step % 10 == 9:  # too seldom for it to record anything
            assert_same(found, fresh.predict(atoms, relative=True), 1e-12)
    assert model.network.network._replay._tapes and model.fitted._mean._replay._tapes


def test_force_sigmas_are_computed_only_when_read_and_are_those_of_their_own_step():
    model, atoms = copied(ethanol_model()), ethanol()[200]
    expected = ethanol_model().predict(atoms).flat_force_sigmas
    vars(model.fitted).pop("_draws", None)
    atoms.calc = model.calculator()
    atoms.get_forces()
    prediction = model.predict(atoms)
    atoms.positions[0] += 0.3
    assert "_draws" not in vars(model.fitted)
    np.testing.assert_allclose(atoms.calc.results["force_sigmas"], expected)
    assert len(pickle.dumps(prediction)) < 5000  # the model stays behind
    np.testing.assert_allclose(copied(prediction).flat_force_sigmas, expected)


def test_blocks_of_atoms_give_the_prediction_of_the_whole(monkeypatch):
    model, frames = crystal_model(), mixed(4, seed=1)
    whole = model.predict(frames)
    monkeypatch.setattr("mlpexplorer.potentials.auto.network._BLOCK", 150)
    assert_same(model.predict(frames), whole, 1e-9)


@pytest.mark.parametrize("frames", [1, 2, 6])
def test_a_few_frames_are_fitted(frames):
    data = ethanol()[:frames]
    assert force_rmse(mx.train("auto", data, **QUICK), data) < 0.5 * data.flat_forces.std()

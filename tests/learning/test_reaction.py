"""False paths. A small model of one hydrogen shift has them, as it knows nothing of a free hydrogen atom."""

from collections import Counter
from dataclasses import replace
from unittest.mock import DEFAULT, patch

import numpy as np
import pytest
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.calculators.electrons import ElectronicState
from mlpexplorer.errors import CalculatorError
from mlpexplorer.learning.reaction import relax
from mlpexplorer.learning.seeds import read_seeds
from mlpexplorer.potentials.registry import make_method

METHOD = make_method("ace", functions=300, l_max=2)
SMALL = make_method("ace", functions=100, l_max=2)


def test_a_false_path_is_labelled_and_learnt():
    search = mx.ml_neb(*(example := mx.example("keto-enol")))
    run = mx.active_learn(search, example[2], max_calls=14, method=METHOD, steps=40, target=0, log=print)
    valley = [pair for each in run.rounds for pair in each.answered() if pair[0].off_path]
    request, call = max(valley, key=lambda pair: pair[1].energy - pair[0].energy)
    assert call.energy - request.energy > 1 and call.energy in run.data.energies
    assert (
        abs(call.energy - run.model.predict(request.structure).energies[0])
        < (call.energy - request.energy) / 2
    )
    assert run.data.weights[run.data.energies == search.saddle.get_potential_energy()].min() == 1
    walkers = Counter(walk.start for each in run.rounds for walk in each.walks if not walk.hot)
    assert set(walkers) == {0, 2} and abs(walkers[0] - walkers[2]) <= 1  # the two wells, and not the saddle


def test_a_run_whose_forces_meet_the_target_does_not_converge_while_its_barrier_is_in_doubt(hop, monkeypatch):
    search, options = mx.ml_neb(*hop, EMT), {"max_calls": 14, "method": SMALL, "steps": 20, "target": 100}
    sound = mx.active_learn(search, EMT, 100, **options)
    assert sound.converged
    monkeypatch.setattr("mlpexplorer.learning.reaction._SAME_BARRIER", 0)
    with pytest.warns(UserWarning, match="No true call backs that"):
        run = mx.active_learn(search, EMT, 100, **options)
    assert sorted(request.role for request in run.rounds[-1].requests) == ["pick", "test", "test", "test"]
    run.target = 0
    assert not run.converged and run.fell_short


def test_a_lower_path_stands_if_a_true_call_backs_it(hop):
    """Here the search is said to have found a higher saddle than the one that the model knows."""
    seeds = read_seeds(mx.ml_neb(*hop, EMT), None, ElectronicState())
    data = mx.Dataset.from_labelled(seeds.given)
    model, reaction = mx.train(METHOD, data), replace(seeds.reaction, barrier=seeds.reaction.barrier + 0.5)
    assert not any(band.doubtful for band in reaction.bands(model, data))
    ends = data[np.flatnonzero(data.energies < seeds.reaction.initial_energy + 0.05)]
    # On the search's own path, a call is still checked for another electronic state.
    assert all(band.doubtful and not band.off_path for band in reaction.bands(model, ends))


def test_a_higher_band_does_not_stand_in_for_one_that_failed(hop):
    seeds = read_seeds(mx.ml_neb(*hop, EMT), None, ElectronicState())
    data = mx.Dataset.from_labelled(seeds.given)
    model, reaction = mx.train(SMALL, data), replace(seeds.reaction, barrier=seeds.reaction.barrier - 0.2)
    vars(reaction)["_first_paths"] = [reaction.space.coordinates(reaction.path)] * 2
    ends = data[np.flatnonzero(data.energies < reaction.initial_energy + 0.05)]
    once = [CalculatorError("The baseline's SCF failed."), DEFAULT]
    with patch("mlpexplorer.learning.reaction.relax", wraps=relax, side_effect=once):
        (band,) = reaction.bands(model, ends)
    assert band.barrier > reaction.barrier + 0.1 and reaction.judgement([band])[1]

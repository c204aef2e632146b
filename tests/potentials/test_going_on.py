"""Fits that go on from an earlier model, or that have a time budget."""

import json
from dataclasses import replace
from functools import cache
from itertools import count

import numpy as np
import pytest
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.potentials.neural.history import _HELD, _TRAINING
from mlpexplorer.potentials.testing import assert_same, mixed, molecules

from .frames import force_rmse

TEST = molecules(10, seed=9)


@cache
def earlier():
    return mx.train("bpnn", molecules(30), epochs=40, hidden=(8,))


def test_a_network_goes_on_from_its_weights_and_keeps_its_frames():
    before, new = earlier().predict(TEST), molecules(20, seed=3)
    model = mx.train("bpnn", new, start=earlier(), epochs=5)
    fresh = mx.train("bpnn", model.trained_on, epochs=5, hidden=(8,))
    assert len(model.trained_on) == 50 and model.method.hidden == (8,)
    assert force_rmse(model, TEST) < 0.5 * force_rmse(fresh, TEST)
    assert_same(earlier().predict(TEST), before, 0)


def test_earlier_frames_keep_their_roles_through_a_file_and_a_shuffle(tmp_path):
    earlier().save(tmp_path / "model.mlp")
    order = np.random.default_rng(0).permutation(50)
    data = mx.Dataset.concatenate([molecules(30), molecules(20, seed=3)])[order]
    data = replace(data, positions=data.positions.round(6))
    model = mx.train("bpnn", data, start=mx.load(tmp_path / "model.mlp"), epochs=1, seed=4)
    roles, then = model.history.roles[order.argsort()], earlier().history.roles
    assert not np.any((roles[:30] == _HELD) & (then == _TRAINING)) and np.sum(roles == _HELD) >= 4


def test_a_kernel_skips_its_tuning_and_takes_repeated_frames_once():
    first, steps = mx.train("sgdml", molecules(20), baseline="emt", baseline_share=0.5), []
    model = mx.train("sgdml", molecules(40)[10:], start=first, progress=steps.append)
    assert len(model.trained_on) == 40 and "tuning" not in {step.stage for step in steps}
    assert_same(model.predict(TEST), mx.train(first.method, molecules(40)).predict(TEST))


@pytest.mark.parametrize(
    ("method", "data", "settings", "cause"),
    [
        ("ani", molecules(), {}, "cannot start from a bpnn"),
        ("bpnn", mixed(), {}, "is for H, C, O, and the frames hold H, C, O, Cu, Au"),
        ("bpnn", molecules(), {"hidden": (9,)}, "cannot change its hidden"),
        ("bpnn", molecules(), {"baseline": "emt"}, "another baseline"),
        ("bpnn", molecules(), {"baseline": EMT}, "has no baseline"),
        ("bpnn", replace(molecules(), flat_forces=None), {}, "new frames have none"),
    ],
)
def test_a_start_that_does_not_fit_is_refused(method, data, settings, cause):
    with pytest.raises(mx.InputError, match=cause):
        mx.train(method, data, start=earlier(), **settings)


def test_the_command_does_not_test_on_frames_that_the_earlier_model_may_know(tmp_path, capsys):
    data, first, second = (str(tmp_path / name) for name in ("data.xyz", "first.mlp", "second.mlp"))
    write_dataset(molecules(), data)
    earlier().save(first)
    assert main(["train", "bpnn", data, "--start", first, "--epochs", "1", "--out", second, "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["errors"], len(report["train_frames"]), report["settings"]["hidden"]) == (None, 40, [8])


def test_a_budget_sets_the_epochs_and_lets_the_learning_rate_fall(monkeypatch):
    ticks = count()
    monkeypatch.setattr("time.monotonic", lambda: 0.25 * next(ticks))  # each look at the clock takes time
    short, long = (mx.train("bpnn", molecules(), minutes=minutes, hidden=(8,)) for minutes in (0.25, 1))
    assert 3 * short.method.epochs < long.method.epochs < 5 * short.method.epochs
    assert long.method.minutes == 1 and next(ticks) * 0.25 <= 75 + 3
    assert force_rmse(long, TEST) < force_rmse(short, TEST)


@pytest.mark.parametrize("name", ["kreg", "bpnn"])
def test_a_budget_that_is_gone_at_once_still_gives_a_model(name):
    assert np.isfinite(force_rmse(mx.train(name, molecules(), minutes=1e-5), TEST))

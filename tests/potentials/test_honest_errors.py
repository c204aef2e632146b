"""Errors that are reported on consecutive or repeated frames hold on new ones."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.data.examples import xtb
from mlpexplorer.data.sampling import Sampler
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.potentials.holding_out import validation_split

from .frames import energy_rmse, ethanol, force_rmse


@cache
def dynamics():
    """200 consecutive frames of ethanol, and frames from later in the same run."""
    pytest.importorskip("tblite")
    sampler = Sampler(frames=350, timestep=1, interval=1, equilibration=30, friction=0.002)
    run = mx.Dataset.from_labelled(sampler.run(ethanol()[0], xtb()))
    return run[:200], run[220::4]


@pytest.fixture
def train(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def command(words, **files):
        for name, frames in files.items():
            write_dataset(frames, f"{name}.xyz")
        assert main(f"train {words} --out model.mlp --json".split()) == 0
        return json.loads(capsys.readouterr().out), mx.load("model.mlp")

    return command


def test_train_on_a_trajectory_in_two_files_reports_the_error_on_later_frames(train):
    data, later = dynamics()
    report, model = train("kreg first.xyz second.xyz", first=data[:120], second=data[120:])
    assert report["test_frames"] == mx.hold_out(data).test.tolist()
    assert 0.5 < report["errors"]["force_rmse"] / force_rmse(model, later) < 2


def test_train_on_repeated_frames_reports_the_error_on_new_ones(train):
    report, model = train("kreg data.xyz --no-forces", data=ethanol()[np.arange(600) % 200])
    assert report["errors"]["energy_rmse"] == pytest.approx(energy_rmse(model, ethanol()[1000:]), rel=0.3)


def test_a_test_file_does_not_test_on_training_frames(train):
    report, model = train(
        "kreg data.xyz --sigma 2 --test test.xyz", data=ethanol()[:20], test=ethanol()[10:35]
    )
    assert report["errors"]["force_rmse"] == pytest.approx(force_rmse(model, ethanol()[20:35]))
    assert "10 of the test frames repeat" in report["warnings"][0]


@pytest.mark.parametrize(("words", "count"), [("", 3), ("--frames 12", 12)])
def test_train_claims_no_error_where_no_frame_is_left(train, words, count):
    report, _ = train(f"kreg data.xyz --sigma 2 {words}", data=ethanol()[:count])
    assert (report["errors"], report["train_frames"]) == (None, list(range(count)))


def test_a_trajectory_that_is_too_short_is_called_so(train):
    assert "may be too low" in train("kreg data.xyz", data=dynamics()[0][:15])[0]["warnings"][0]


@pytest.mark.parametrize(
    ("name", "settings"),
    [("kreg", {}), ("gap-soap", {"cutoff": 5, "zeta": 4, "sparse": 60, "n_max": 3, "l_max": 2})],
)
def test_a_fit_validates_on_frames_as_new_as_later_ones(name, settings):
    (data, later), steps = dynamics(), []
    model = mx.train(name, data[:100], progress=steps.append, **settings)
    assert min(step.force_rmse for step in steps if step.force_rmse) > 0.4 * force_rmse(model, later)


def test_no_network_validates_on_a_copy_or_a_neighbour():
    data = replace(dynamics()[0][np.arange(400) % 200], files=None, steps=None)
    parts = validation_split(data, 20, np.random.default_rng(0))
    assert sorted(np.concatenate(parts[:3])) == list(range(400))
    assert np.abs(parts.held[:, None] % 200 - parts.training % 200).min() > 5


def test_the_interval_of_auto_holds_on_later_frames():
    data, later = dynamics()
    prediction = mx.train("auto", data[::2], epochs=3, functions=400).predict(later)
    assert np.mean(np.abs(prediction.energies - later.energies) < 1.96 * prediction.sigmas) > 0.8
    errors = np.abs(prediction.flat_forces - later.flat_forces)
    assert np.mean(errors < 1.96 * prediction.flat_force_sigmas[:, None]) > 0.9


def test_two_charges_of_the_same_atoms_are_not_averaged():
    with pytest.raises(mx.InputError, match="has a charge of 0"):
        mx.train("kreg", replace(ethanol()[:10], charges=np.arange(10.0) % 2))

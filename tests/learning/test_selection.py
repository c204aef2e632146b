import json
from functools import cache

import numpy as np
import pytest

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.learning import selection


@cache
def ethanol():
    return mx.read_dataset("ethanol-xtb")


@cache
def model(method):
    return mx.train(method, ethanol()[:12], **({"functions": 400} if method == "ace" else {}))


@pytest.mark.parametrize("method", ["ace", "sgdml"])
def test_the_picks_are_frames_that_the_model_gets_wrong(method):
    pool = ethanol()[1000:1200]
    errors = np.abs(model(method).predict(pool).forces - pool.forces).mean((1, 2))
    assert np.median(errors[mx.select(model(method), pool, 10)]) > np.quantile(errors, 0.6)


def test_neither_a_copy_of_a_pick_nor_a_training_frame_is_picked():
    frames = np.r_[:12, np.repeat(np.arange(1000, 1008), 5)]
    pool = list(ethanol()[frames])
    for seed, atoms in enumerate(pool):
        atoms.rattle(1e-4, seed)
    assert sorted(frames[mx.select(model("ace"), pool, 8)]) == list(range(1000, 1008))


def test_a_shortlist_keeps_the_first_picks(monkeypatch):
    whole = mx.select(model("sgdml"), ethanol()[1000:1300], 3)
    monkeypatch.setattr(selection, "_SHORTLIST_ATOMS", 1)
    assert mx.select(model("sgdml"), ethanol()[1000:1300], 3) == whole


def test_the_command_writes_the_picks_of_an_unlabelled_pool(tmp_path, capsys):
    pool, file, out = (str(tmp_path / name) for name in ("pool.xyz", "model.mlp", "picked.xyz"))
    frames = mx.Dataset.from_structures(ethanol()[1000:1030])
    write_dataset(frames, pool)
    model("sgdml").save(file)
    assert main(["select", file, pool, "--frames", "4", "--out", out, "--json"]) == 0
    chosen = json.loads(capsys.readouterr().out)["frames"]
    assert chosen == mx.select(model("sgdml"), frames, 4)
    np.testing.assert_allclose(mx.read_dataset(out).positions, frames[chosen].positions)
    for words, cause in (["4", "--out", out], "exists already"), (["31", "--out", f"{out}.xyz"], "has 30"):
        assert main(["select", file, pool, "--frames", *words]) == 2 and cause in capsys.readouterr().err

"""`mlpexplorer train` and `mlpexplorer predict`."""

import json
import os
import signal
from dataclasses import replace
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase.units import kcal, mol

from mlpexplorer import load, read_dataset
from mlpexplorer.cli import main
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.potentials.krr import method, tuning
from mlpexplorer.potentials.registry import METHODS
from mlpexplorer.potentials.testing import assert_same

from .frames import energy_rmse, ethanol, force_rmse

QUICK = "--sigma 2 --regularization 1e-6"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    """Runs a command in a folder that holds data.xyz, and gives what it printed."""
    monkeypatch.chdir(tmp_path)
    write_dataset(ethanol()[:40], "data.xyz")

    def command(words, status=0):
        assert main(words.split()) == status
        printed = capsys.readouterr()
        return printed.err if status else printed.out

    return command


def test_train_reports_the_errors_of_the_saved_model_on_frames_that_it_has_not_seen(run):
    report = json.loads(run("train sgdml data.xyz --json"))
    assert sorted(report["train_frames"] + report["test_frames"]) == list(range(40))
    model, test = load("data-sgdml.mlp"), ethanol()[report["test_frames"]]
    assert report["settings"]["sigma"] == model.method.sigma
    assert report["errors"]["frames"] == 8
    assert report["errors"]["force_rmse"] == pytest.approx(force_rmse(model, test))
    assert report["errors"]["energy_rmse"] == pytest.approx(energy_rmse(model, test))
    assert report["errors"]["energy_rmse_per_atom"] == pytest.approx(energy_rmse(model, test) / 9)
    assert force_rmse(model, ethanol()[report["train_frames"]]) < 0.6 * force_rmse(model, test)


def test_a_seed_repeats_the_split(run):
    def split(options):
        return json.loads(run(f"train kreg data.xyz {QUICK} --overwrite --json {options}"))["test_frames"]

    assert split("--seed 1") == split("--seed 1") != split("--seed 2")
    assert split("--in-order") == list(range(32, 40))


def test_errors_on_screen_are_in_the_unit_that_they_name(run):
    write_dataset(ethanol()[-20:], "test.xyz")
    text = run(f"train kreg data.xyz --no-forces --test test.xyz --unit kcal/mol {QUICK}")
    assert "on the energies of 40 frames" in text
    assert "20 frames of test.xyz" in text
    line = next(line for line in text.splitlines() if line.endswith("kcal/mol per molecule"))
    expected = energy_rmse(load("data-kreg.mlp"), ethanol()[-20:]) / (kcal / mol)
    assert float(line.split()[2]) == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize("name", METHODS)
def test_every_method_has_its_options(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main(["train", name, "--help"])
    assert f"settings of {name}" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("krig data.xyz", "no method 'krig'"),
        ("kreg missing.xyz", "missing.xyz"),
        ("kreg data.xyz --out data.xyz --overwrite", "the data itself"),
        ("kreg data.xyz --out .", "a folder"),
        ("kreg data.xyz --out old.mlp", "exists already"),
        ("kreg data.xyz --out old.mlp/model.mlp", "Cannot write"),
        ("kreg data.xyz --test missing.xyz", "missing.xyz"),
        ("kreg data.xyz --frames 41", "Train on 1 to 40"),
        ("kreg data.xyz --sigma -1", "sigma must be"),
        ("kreg data.xyz --seed -1", "seed must be"),
        ("sgdml data.xyz --no-forces", "needs forces"),
    ],
)
def test_a_mistake_is_one_line_before_the_fit_and_changes_no_file(run, words, cause, monkeypatch):
    Path("old.mlp").write_text("kept")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    monkeypatch.setattr(method.GlobalKernel, "_fit", lambda *_: pytest.fail("the fit began"))
    message = run(f"train {words}", status=2)
    assert cause in message
    assert message.count("\n") == 1
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize("options", ["--seed 1 --frames 38", "--in-order --frames 20"])
def test_a_refusal_numbers_the_frame_as_the_file_does(run, options):
    frames = list(ethanol()[:40])
    frames[33].numbers[frames[33].numbers == 8] = 16
    frames[33].calc.atoms = frames[33].copy()
    ase.io.write("mixed.xyz", frames)
    message = run(f"train kreg mixed.xyz --energy-unit eV {QUICK} {options}", status=2)
    assert "frame 33 of mixed.xyz has the composition" in message
    assert Path("mixed-kreg.mlp").exists() == ("is saved" in message) == ("--in-order" in options)


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX signals")
def test_an_interrupt_keeps_the_best_so_far(run, monkeypatch):
    trial, handler = tuning.leave_one_out, signal.getsignal(signal.SIGINT)
    monkeypatch.setattr(tuning, "leave_one_out", lambda *a: signal.raise_signal(signal.SIGINT) or trial(*a))
    assert json.loads(run("train kreg data.xyz --json"))["stopped"]
    assert force_rmse(load("data-kreg.mlp"), ethanol()[-20:]) < ethanol().flat_forces.std()
    assert signal.getsignal(signal.SIGINT) is handler


@pytest.mark.parametrize("out", ["predicted.xyz", "predicted.npz"])
def test_predict_writes_and_prints_the_model_s_numbers(run, out):
    run("train gp data.xyz --frames 10 --out model.mlp")
    report = json.loads(run(f"predict model.mlp data.xyz --json --out {out}"))
    expected = load("model.mlp").predict(ethanol()[:40])
    assert_same(read_dataset(out), expected)
    np.testing.assert_allclose(read_dataset(out).positions, ethanol()[:40].positions)
    for key, values in [("energies", expected.energies), ("forces", expected.forces)]:
        np.testing.assert_allclose(report[key], values, atol=1e-9)
    np.testing.assert_allclose(report["energy_sigmas"], expected.sigmas, atol=1e-9)
    if out.endswith(".npz"):
        written = np.load(out)["E_sigma"] * kcal / mol
    else:
        written = [atoms.info["energy_sigma"] for atoms in ase.io.read(out, ":")]
    np.testing.assert_allclose(written, expected.sigmas, atol=1e-9)


def test_predict_lists_bare_geometries_without_errors(run):
    run("train gp data.xyz --frames 10 --out model.mlp")
    bare = replace(ethanol()[-3:], energies=None, flat_forces=None)
    write_dataset(bare, "bare.xyz")
    text, expected = run("predict model.mlp bare.xyz --unit meV"), load("model.mlp").predict(bare)
    assert "RMSE" not in text
    table = np.loadtxt(text.splitlines()[-3:])
    np.testing.assert_allclose(table[:, [1, 3]].T / 1000, [expected.energies, expected.sigmas], atol=1e-7)


def test_predict_refuses_to_overwrite_and_to_guess(run):
    run(f"train kreg data.xyz {QUICK} --out model.mlp")
    before = Path("data.xyz").read_bytes()
    assert "exists already" in run("predict model.mlp data.xyz --out data.xyz", status=2)
    assert "not a model file" in run("predict data.xyz model.mlp", status=2)
    ase.io.write("other.xyz", ethanol()[0][:-1])
    assert "composition" in run("predict model.mlp other.xyz", status=2)
    assert Path("data.xyz").read_bytes() == before

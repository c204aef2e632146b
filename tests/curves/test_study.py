import csv
import runpy
import shutil
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pandas as pd
import psutil
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.runs.journal import open_journal

NAME = '=1+1 "\n__import__("sys").exit(3) {x} $a^$'


def run(*arguments, **options):
    """The study, and the rows that this call has made."""
    made = []
    return mx.learning_curves(*arguments, progress=lambda status: made.append(status.row), **options), made


@pytest.fixture(scope="module")
def study(ethanol, tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    methods = ["kreg", "sgdml:sigma=20"]
    return mx.learning_curves({NAME: ethanol[:200]}, methods, [6, 12], 2, forces="both", folder=folder)


@pytest.fixture
def again(study, ethanol, tmp_path):
    shutil.copytree(study.folder, tmp_path / "copy")

    def again(methods=("kreg",), sizes=(6, 12), data=ethanol[:200], **options):
        return run(data, methods, sizes, **{"repeats": 2, "folder": tmp_path / "copy"} | options)

    return again


def test_a_row_is_what_training_by_hand_gives(study, ethanol):
    row = study.succeeded(method="kreg", forces=True, size=12, repeat=1).iloc[0]
    train, test = study.train_frames(row.name), ethanol[study.test_frames()]
    assert len(train) == 12
    assert not set(train) & set(study.test_frames())
    prediction = mx.train("kreg", ethanol[train], seed=1).predict(test)
    energies, forces = prediction.energies - test.energies, prediction.forces - test.forces
    assert row.energy_rmse == pytest.approx(np.sqrt(np.mean(energies**2)), rel=1e-5)
    assert row.energy_mae_per_atom == pytest.approx(np.abs(energies).mean() / 9, rel=1e-5)
    assert row.force_mae == pytest.approx(np.abs(forces).mean(), rel=1e-5)
    errors = study.errors(row.name)
    np.testing.assert_allclose(errors.energy_error, energies, atol=1e-5)
    np.testing.assert_allclose(errors.force_rmse, np.sqrt(np.mean(forces**2, (1, 2))), atol=1e-5)
    assert np.array_equal(study.test_data()[3].positions, ethanol[errors.frame[3]].positions)
    assert (row.energy_unit, row.threads) == ("eV per molecule", 1)
    assert '"sigma": null' not in row.settings
    assert min(row.train_seconds, row.predict_seconds, len(row.hardware), row.peak_memory_mb - 50) > 0


def test_methods_share_their_frames_and_a_refusal_is_a_row(study):
    assert len(study.table) == 16
    for _, rows in study.table.groupby(["size", "repeat"]):
        assert len({tuple(study.train_frames(row)) for row in rows.index}) == 1
    refused = study.table[study.table.status != "ok"]
    assert set(zip(refused.method, refused.forces, strict=True)) == {("sgdml:sigma=20.0", False)}
    assert refused.reason.str.contains("needs forces").all()
    assert refused.energy_rmse.isna().all()


def test_only_what_is_new_runs(study, again):
    same, made = again(["kreg", "sgdml:sigma=20"], forces="both")
    assert not made
    pd.testing.assert_frame_equal(same.table, study.table)
    grown, made = again(["kreg", "krr-cm"], [12, 20], forces=False, repeats=1)
    assert {(row["method"], row["size"]) for row in made} == {("kreg", 20), ("krr-cm", 12), ("krr-cm", 20)}
    assert np.array_equal(grown.order(NAME, "random", 0)[:12], study.order(NAME, "random", 0))
    pd.testing.assert_frame_equal(mx.load(grown.folder).table, grown.table)


def test_another_study_is_refused_and_nothing_changes(again, ethanol, tmp_path):
    before = {file.name: file.read_bytes() for file in (tmp_path / "copy").iterdir()}
    relabelled = replace(ethanol[:200], energies=ethanol.energies[:200] + 1e-3)
    for options, expected in [
        ({"data": ethanol[:201]}, "other data"),
        ({"data": {NAME: relabelled}}, "other frames or labels"),
        ({"seed": 1}, "seed 0"),
        ({"test_size": 30}, "tests on 40 frames"),
        ({"sizes": [170]}, "160 frames that are left"),
    ]:
        with pytest.raises(mx.InputError, match=expected):
            again(**options)
    assert before == {file.name: file.read_bytes() for file in (tmp_path / "copy").iterdir()}


def test_a_search_folder_is_refused(ethanol, tmp_path):
    with open_journal(tmp_path, {"kind": "neb"}) as journal:
        journal.append({"record": "start"})
    with pytest.raises(mx.InputError, match="holds a search"):
        mx.learning_curves(ethanol, "kreg", [10], folder=tmp_path)


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"methods": ["kregg"]}, "no method 'kregg'"),
        ({"methods": ["kreg:sigm=1"]}, "no setting sigm"),
        ({"methods": []}, "at least one method"),
        ({"methods": [EMT()]}, "goes in references"),
        ({"sizes": []}, "at least one training size"),
        ({"sizes": [10.5]}, "whole number"),
        ({"repeats": 0}, "repeats"),
        ({"repeats": 10**9}, "the limit is"),
        ({"forces": "yes"}, "both"),
        ({"sampling": "best"}, "farthest"),
        ({"max_seconds": -1}, "above zero"),
        ({"executor": "tcp://host"}, "Executor"),
        ({"references": {"x": 3}}, "ASE calculator"),
        ({"data": [1]}, "takes a Dataset"),
    ],
)
def test_bad_input_is_named_before_anything_is_written(ethanol, tmp_path, options, expected):
    with pytest.raises(mx.InputError, match=expected):
        mx.learning_curves(
            **{"data": ethanol, "methods": "kreg", "sizes": [10]} | options, folder=tmp_path / "new"
        )
    assert not (tmp_path / "new").exists()


def test_faults_are_rows_and_the_study_goes_on(ethanol, mean_method, tmp_path):
    methods = [mean_method(fault=fault) for fault in ("raise", "kill", "hang", "")]
    curves, _ = run(ethanol[:100], methods, [10], 1, max_seconds=1, folder=tmp_path)
    assert curves.table.status.tolist() == ["failed", "memory", "timeout", "ok"]
    assert curves.table.reason[0] == "ZeroDivisionError: no luck"
    assert "budget of 1 s" in curves.table.reason[2]
    errors = ethanol.energies[curves.train_frames(3)].mean() - ethanol.energies[curves.test_frames()]
    assert curves.table.energy_mae[3] == pytest.approx(np.abs(errors).mean())
    assert not run(ethanol[:100], methods, [10], 1, max_seconds=1, folder=tmp_path)[1]
    longer = run(ethanol[:100], methods, [10], 1, max_seconds=1.1, folder=tmp_path)[1]
    assert [row["method"] for row in longer] == ["mean:fault=hang"]
    retried = run(ethanol[:100], methods[::3], [10], 1, retry=True, folder=tmp_path)
    assert ([row["method"] for row in retried[1]], len(retried[0].table)) == (["mean:fault=raise"], 4)


@pytest.mark.usefixtures("new_interpreters")
def test_the_memory_budget_ends_a_fit(ethanol, mean_method):
    row = mx.learning_curves(ethanol[:100], mean_method(fault="hoard"), [10], 1, max_memory=0.7).table.iloc[0]
    assert (row.status, "0.7 GB" in row.reason) == ("memory", True)
    assert row.peak_memory_mb >= 700


@pytest.mark.usefixtures("new_interpreters")
def test_progress_forecasts_and_can_stop(ethanol, mean_method):
    seen, running = [], []

    def fit_processes():
        children = [child for child in psutil.Process().children() if child.status() != "zombie"]
        return [child for child in children if "fit_process" in str(child.cmdline())]

    def progress(status):
        seen.append(status)
        running.extend(fit_processes())
        return status.done == 3

    curves = mx.learning_curves(ethanol[:100], mean_method(fault="slow"), [10], 23, progress=progress)
    assert (len(curves.table), seen[-1].total) == (3, 23)
    assert 2 < seen[-1].seconds_left < 30  # twenty fits of 0.3 s
    assert running
    assert not fit_processes()


@pytest.mark.usefixtures("new_interpreters")
def test_a_killed_study_keeps_its_fits_and_leaves_no_process(ethanol, tmp_path):
    script = "import mlpexplorer as mx; mx.learning_curves('ethanol-xtb', 'kreg', [5, 1500], 1, folder='run')"
    with psutil.Popen([sys.executable, "-c", script], cwd=tmp_path, stderr=subprocess.DEVNULL) as process:
        journal = tmp_path / "run/journal.jsonl"
        while process.poll() is None and not (journal.exists() and '"fit"' in journal.read_text()):
            time.sleep(0.05)
        time.sleep(0.3)
        children = process.children()
        process.kill()
    assert children
    assert all(child.status() == "zombie" for child in psutil.wait_procs(children, timeout=5)[1])
    with (tmp_path / "run/arrays.bin").open("ab") as file:
        file.write(b"half an array")
    curves, made = run(ethanol, "kreg", [5, 6], 1, folder=tmp_path / "run")
    assert [row["size"] for row in made] == [6]
    assert len(curves.errors(1)) == len(curves.errors(0)) == 400


def test_the_script_gives_the_same_errors_and_names_stay_text(study, tmp_path):
    study.export(tmp_path)
    rerun = runpy.run_path(str(tmp_path / "reproduce.py"))["curves"]
    columns = ["dataset", "method", "forces", "size", "repeat", "status", "energy_rmse", "force_rmse"]
    pd.testing.assert_frame_equal(rerun.table[columns], study.table[columns])
    with (tmp_path / "curves.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    assert {row["dataset"] for row in rows} == {f"'{NAME}"}
    assert float(rows[0]["energy_rmse"]) == study.table.energy_rmse[0]
    (tmp_path / "reproduce.py").write_text("my own work")
    with pytest.raises(mx.InputError, match="not an earlier export"):
        study.export(tmp_path)


def test_references(again, ethanol, tmp_path):
    data = ethanol[:200]
    biased = replace(data, energies=data.energies + 0.01, flat_forces=data.flat_forces + 0.02)
    write_dataset(biased[::-1], tmp_path / "predicted.xyz")
    elsewhere = replace(data, energies=data.energies + 100 + 0.01 * (-1) ** np.arange(200), flat_forces=None)
    calls = []

    class Counted(EMT):
        def calculate(self, *arguments):
            calls.append(1)
            super().calculate(*arguments)

    fixed = {"file": tmp_path / "predicted.xyz", "zero": elsewhere, "part": biased[:50], "emt": Counted}
    curves, _ = again(references=fixed)
    rows = curves.references.set_index("reference")
    assert rows.loc["file", ["energy_rmse", "force_rmse", "shifted"]].tolist() == pytest.approx(
        [0.01, 0.02, 0]
    )
    assert rows.shifted["zero"]
    assert rows.energy_rmse["zero"] == pytest.approx(np.std(0.01 * (-1) ** curves.test_frames()))
    assert np.isnan(rows.force_rmse["zero"])
    assert "The predictions lack" in rows.reason["part"]
    test = curves.test_data()
    energies = [EMT().get_potential_energy(atoms) for atoms in test]
    assert rows.energy_rmse["emt"] == pytest.approx(np.std(energies - test.energies))
    again(references={"emt": Counted})
    assert len(calls) == 41


def test_a_stored_study_opens_and_damage_is_named(stored, ethanol, tmp_path):
    row = stored.succeeded(dataset="ethanol-xtb", method="sgdml:sigma=20.0", size=16).iloc[0]
    test = stored.test_data()
    assert np.sqrt(np.mean(stored.errors(row.name).energy_error ** 2)) == pytest.approx(row.energy_rmse)
    assert np.array_equal(test.energies, ethanol.energies[stored.test_frames()])
    shutil.copytree(stored.folder, tmp_path / "copy")
    (tmp_path / "copy/arrays.bin").write_bytes(b"lost")
    with pytest.raises(mx.InputError, match="damaged"):
        mx.load(tmp_path / "copy").errors(row.name)


def test_an_edited_method_runs_again(ethanol, tmp_path):
    source = """

from mlpexplorer.potentials.krr.ridge import KREG
def frames(dataset):
    return dataset[:LIMIT]
class Mine(KREG):
    name = "mine"
    def _fit(self, dataset, progress):
        return super()._fit(frames(dataset), progress)
"""
    counts = []
    for start in ("LIMIT = 4", "# the same code\nLIMIT = 4", "LIMIT = 5"):
        (tmp_path / "edited.py").write_text(start + source)
        curves, made = run(ethanol[:50], f"{tmp_path}/edited.py:Mine", [8], 1, folder=tmp_path / "study")
        counts.append(len(made))
    assert (counts, curves.table.status.tolist()) == ([1, 0, 1], ["ok"])


def test_crystals_of_several_sizes():
    frames = [bulk("Cu", cubic=True) * (1 + seed % 2, 1, 1) for seed in range(30)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.05, seed=seed)
        atoms.calc = EMT()
        atoms.get_forces()
    curves = mx.learning_curves(mx.Dataset.from_labelled(frames), ["kreg", "bpnn:epochs=1"], [6], 1)
    assert curves.table.status.tolist() == ["refused", "ok"]
    row, errors = curves.table.iloc[1], curves.errors(1).energy_error
    assert row.energy_unit == "eV per cell"
    assert row.energy_mae_per_atom == pytest.approx(np.abs(errors / curves.test_data().sizes).mean())

import re
from html import unescape

import numpy as np
import pytest
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.units import GPa

import mlpexplorer as mx
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.jobs.uploads import Transfer
from mlpexplorer.jobs.workspace import Workspace
from mlpexplorer.plots.errors import MOST_DRAWN, relative_energies, thin_errors, thin_series
from mlpexplorer.potentials.registry import METHODS, method_class
from mlpexplorer.settings import settings_of
from mlpexplorer.widgets.training.settings_form import SettingsForm


def texts(viewer):
    return " ".join(str(getattr(model, "text", "")) for model in viewer.__panel__().get_root().references())


@pytest.fixture
def printed(capsys):
    def run(code):
        capsys.readouterr()
        exec(code, {})
        return capsys.readouterr().out

    return run


@pytest.fixture(scope="module")
def alloys():
    frames = [
        bulk(symbol, "fcc", 3.9, cubic=True) * (count, 1, 1) for symbol in ("Cu", "Au") for count in (1, 2)
    ]
    frames = [frame.copy() for frame in frames * 4]
    for seed, frame in enumerate(frames):
        frame.constraints = FixAtoms([0, 2])
        frame.rattle(0.05, seed)
        frame.calc = EMT()
        frame.get_stress()
    return mx.Dataset.from_labelled(frames)


def test_mixed_solids_get_a_local_method_and_a_fit_that_is_finished_early_keeps_its_model(
    alloys, until, printed
):
    trainer = mx.Trainer(alloys, tab="Methods").wait()
    assert "kreg takes molecules only" in texts(trainer) and trainer.model is None
    job = trainer.train("bpnn", epochs=10**5, patience=10**5).workspace.jobs["train"]
    until(lambda: job.reports)
    trainer.finish()
    assert trainer.wait().tab == "Errors" and "finished early" in texts(trainer)
    model, test = trainer.model, alloys[mx.hold_out(alloys).test]
    errors = model.predict(test).energies - test.energies
    assert f"Energy MAE {np.abs(errors).mean():.3g} eV" in printed(trainer.python())
    stress = f"{np.sqrt(np.mean((model.predict(test).stresses - test.stresses) ** 2)) / GPa:.3g}"
    assert f"Stress RMSE (GPa)</span><b>{stress}</b>" in unescape(texts(trainer))

    job = trainer.run_dynamics(temperature=20, femtoseconds=10_000).workspace.jobs["dynamics"]
    until(lambda: len(job.reports) > 1)
    trainer.stop()
    job.wait()
    last = job.reports[-1].snapshot
    assert f"had held for {last.femtoseconds:g} fs at 20 K, with 2 of its" in texts(trainer.wait())
    moved = (last.atoms.positions != job.about.start.positions).any(1)
    assert np.flatnonzero(~moved).tolist() == [0, 2]  # which the data set's constraint held
    assert f"Last energy above the start {last.energy:.3g} eV" in printed(trainer.python())

    trainer.train("kreg", size=3).wait()
    first = mx.hold_out(alloys).train(3)[0]  # by its number in the whole set, and not among the three
    assert first and f"frame {first} is periodic. These methods would do" in texts(trainer)
    assert trainer.model is model and len(trainer.workspace.folders("models")) == 1


@pytest.mark.parametrize("names", [["a.xyz", "b.npz"], ["IS/frames.xyz", "FS/frames.xyz"]])
def test_the_python_of_each_tab_prints_its_numbers_and_writes_nothing(names, tmp_path, monkeypatch, printed):
    frames, folder = mx.read_dataset("ethanol-xtb")[:40], tmp_path / "mine"
    for part, name in zip((frames[:20], frames[20:]), names, strict=True):
        write_dataset(part, folder / name)
    workspace, files = Workspace(), [folder / name for name in names]
    transfer = Transfer(workspace, [[file.name, file.stat().st_size] for file in files], 10**7)
    assert [transfer.add(file.read_bytes()) for file in files][-1]
    trainer = mx.Trainer(workspace=workspace, unit="kcal/mol")
    trainer.data_form.choice.value = "Upload my own…"
    trainer.data_form._receive(transfer.files)
    monkeypatch.chdir(folder)
    before = sorted(folder.rglob("*"))
    trainer.wait()
    assert re.search(r"energy -(\S+ kcal/mol)", printed(trainer.python()))[1] in texts(trainer)
    assert "40 frames" in printed(trainer.python())
    if names[0] == "a.xyz":
        trainer.train("kreg", size=12, forces=False).wait()
        lines = printed(trainer.python())
        numbers = re.findall(r"(?:RMSE|MAE) (\S+) kcal/mol", lines)
        assert len(numbers) == 4 and all(f"<b>{each}</b>" in unescape(texts(trainer)) for each in numbers)
        assert re.search(r"rame \d+ of \S+: energy error", lines)[0] in texts(trainer)
        trainer.tab = "Training"
        (dots,) = trainer.__panel__().get_root().select({"name": "Points"})
        numbers = re.findall(r"energy RMSE (\S+) kcal/mol", printed(trainer.python()))
        assert numbers == [f"{each:.3g}" for each in dots.data_source.data["y"]]
        trainer.tab = "Methods"
        assert re.search("sgdml +no", printed(trainer.wait().python()))
    assert sorted(folder.rglob("*")) == before


def test_data_without_labels_is_shown_and_not_trained_on(alloys):
    trainer = mx.Trainer(mx.Dataset.from_structures(alloys))
    assert "no energies to train on" in texts(trainer)
    with pytest.raises(mx.InputError, match="no energies"):
        trainer.train("kreg")
    with pytest.raises(mx.InputError, match="takes a Dataset"):
        mx.Trainer(list(alloys))


@pytest.mark.parametrize("name", METHODS)
def test_a_form_gives_back_each_setting(name):
    form = SettingsForm(method_class(name), lambda: None)
    assert form.values() == {}
    declared = settings_of(method_class(name)).values()
    numbers = [each for each in declared if type(each.default) in (int, float, tuple) and each.default]
    changed = {each.name: each.default * 2 for each in numbers if not each.within and not each.choices}
    form.fill(changed | {"seed": 7})
    assert form.values() == changed | {"seed": 7}


def test_a_setting_is_read_as_people_type_it():
    form = SettingsForm(method_class("bpnn"), lambda: None, {"learning_rate": "0,002", "epochs": "1,000"})
    assert form.values() == {"learning_rate": 0.002, "epochs": 1000}


def test_thinning_keeps_the_outliers():
    values = np.random.default_rng(0).normal(size=100_000)
    values[[123, 77_777]] = 30, -30
    for drawn in thin_series(values), thin_errors(values):
        assert {123, 77_777} <= set(drawn) and len(drawn) <= MOST_DRAWN


def test_the_offset_takes_out_the_composition(alloys):
    assert relative_energies(alloys).std() < alloys.energies.std() / 5

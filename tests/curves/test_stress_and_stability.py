"""Studies of a model that is a multiple of EMT, so that its errors and its dynamics are known."""

import json
from dataclasses import dataclass, replace
from html import unescape

import numpy as np
import pandas as pd
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.units import GPa

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.curves.scores import OUT_OF_TIME, score_stability
from mlpexplorer.diagnostics.distributions import dihedral_shares, distance_shares
from mlpexplorer.diagnostics.stability import Conditions, starting_frames, unmoved_atoms
from mlpexplorer.plots.browsing import plotted_points
from mlpexplorer.plots.charts.curves import stability_against_size
from mlpexplorer.plots.curves import error_against_size
from mlpexplorer.plots.gallery import gallery
from mlpexplorer.potentials.baseline.evaluation import FixedModel

RUN = {"femtoseconds": 200.0, "temperature": 600.0, "timestep": 5.0}


@pytest.fixture(scope="module")
def copper():
    frames = [bulk("Cu", a=3.5 + seed / 100, cubic=True) for seed in range(20)]
    for seed, frame in enumerate(frames):
        frame.rattle(0.05, seed)
        frame.calc = EMT()
        frame.get_stress()
    return mx.Dataset.from_labelled(frames)


@pytest.fixture(scope="module")
def methods():
    class Multiple(mx.Potential):
        def __init__(self, method):
            self.method, self.emt = method, FixedModel("emt")

        def _predict(self, dataset):
            return (emt := self.emt.predict(dataset)).plus(emt, -self.method.loss)

        def arrays(self):
            return {}

    @dataclass(frozen=True, kw_only=True)
    class Scaled(mx.Method):
        name, family, local, own_core = "scaled", "kernel", True, True
        loss: float = mx.setting(0.1, "share of EMT to take off")

        def _fit(self, dataset, progress):
            return Multiple(self)

        def restore(self, arrays):
            return Multiple(self)

    return [Scaled(), Scaled(loss=2)]


@pytest.fixture(scope="module")
def study(copper, methods, tmp_path_factory):
    """It is begun and exported without dynamics, which a second call adds."""
    folder = tmp_path_factory.mktemp("study")
    references = {"by name": "emt", "object": EMT()}
    mx.learning_curves(copper, methods, [4], 1, folder=folder, references=references).export(folder)
    return mx.learning_curves(copper, methods, [4, 8], 1, folder=folder, stability=RUN)


def test_stress_is_a_metric_in_gigapascals(study, capsys):
    true = study.test_data().stresses
    np.testing.assert_allclose(study.stress_errors(0), -0.1 * true, atol=1e-7)
    expected = 0.1 * np.sqrt(np.mean(true**2)) / GPa
    for unit in "eV", "kcal/mol":
        points = plotted_points(error_against_size(study, "stress", unit=unit))
        assert points["Stress RMSE (GPa)"].tolist() == pytest.approx([expected] * 2 + [20 * expected] * 2)
    assert (study.references.stress_rmse < 1e-9).all()
    assert {"with-forces-stress-error", "with-forces-stable-time"} <= dict(gallery(study)).keys()
    assert main(["advise", str(study.folder), "--quantity", "stress", "--target", "3", "--json"]) == 0
    (report,) = json.loads(capsys.readouterr().out)["datasets"].values()
    assert report["target"] == pytest.approx(3 * GPa)
    assert main(["curves", str(study.folder)]) == 0
    printed = capsys.readouterr().out
    assert "stress, GPa" in printed and f"{expected:.3g}" in printed and printed.count("at least 200") == 2


def test_the_stable_time_is_that_of_a_run_from_the_lowest_test_frame(study, copper, methods):
    table, test = mx.load(study.folder).table, study.test_data()
    run = mx.stability(mx.train(methods[1], copper), test[int(test.energies.argmin())], **RUN)
    assert table.stable_femtoseconds.tolist() == [200, 200, run.femtoseconds, run.femtoseconds]
    assert table.stable_to_end.tolist() == [True, True, False, False]
    assert table.stability_reason[2] == run.reason
    (arrows,) = (each for each in stability_against_size(study).layers if "lower bound" in each.label)
    assert np.nanmin(arrows.y) > 200  # over the stable runs alone
    study.export(study.folder)
    assert pd.read_csv(study.folder / "curves.csv").stable_to_end.tolist() == table.stable_to_end.tolist()
    script = (study.folder / "reproduce.py").read_text()
    assert "stability={'temperature': 600.0" in script and "references = {'by name': 'emt'}" in script


def test_a_study_keeps_to_one_kind_of_run(study, copper, methods):
    def call(stability):
        options = {"folder": study.folder, "progress": pytest.fail}
        return mx.learning_curves(copper, methods, [4, 8], 1, stability=stability, **options)

    for same in None, True, {"temperature": 600}:
        pd.testing.assert_frame_equal(call(same).table, mx.load(study.folder).table)
    for wrong, message in ({"temperature": 900}, "over 200 fs at 600 K"), (500, "True, or a dict"):
        with pytest.raises(mx.InputError, match=message):
            call(wrong)


def test_a_run_that_is_out_of_time_keeps_its_lower_bound(copper, methods):
    run = score_stability(mx.train(methods[0], copper), copper, Conditions(), 0, 1e-9, lambda: None)
    assert (run["stable_femtoseconds"], run["stable_to_end"], run["stability_reason"]) == (
        0,
        True,
        OUT_OF_TIME,
    )


def test_the_browser_shows_both(study, capsys):
    browser, stress = mx.CurveBrowser(study), f"{study.table.stress_rmse[0] / GPa:.3g}"
    browser.filters.quantity.value, browser.views["Curves"].kind.value = "stress", "Stable simulation time"
    for tab, shown, printed in [
        ("Curves", "only a lower bound", "Stable time at 600 K (fs)"),
        ("Fit", f"Stress RMSE (GPa)</span><b>{stress}", f"Stress RMSE {stress} GPa"),
        ("Table", "at least 200 fs: stable to the end", stress),
    ]:
        browser.tab = tab
        models = browser.wait().__panel__().get_root().references()
        assert shown in unescape(" ".join(str(getattr(model, "text", "")) for model in models))
        exec(browser.python(), {})
        assert printed in capsys.readouterr().out


def test_each_system_starts_from_its_lowest_frame():
    frames = [molecule(name) for name in ["H2O", "H", "H", "H", "H", "CH4", "H2O", "CH4", "CH4"]]
    data = mx.Dataset.from_structures(frames)
    labelled = replace(data, energies=np.array([2.0, 0, 0, 0, 0, 5, 1, 3, 4]))
    assert starting_frames(labelled) == [7, 6, 1]


def test_atoms_count_as_fixed_only_if_others_move_in_the_same_periodic_cell():
    frames = [bulk("Cu", cubic=True) for _ in range(4)] + [bulk("Cu", a=4, cubic=True)]
    frames += [Atoms(atoms.symbols[:3], atoms.positions[:3]) for atoms in frames[:2]]
    for atom, atoms in zip([1, 1, 2, 1, 0, 1, 2], frames, strict=True):
        atoms.positions[atom, 2] += 0.01
    data = mx.Dataset.from_structures(frames)
    assert [unmoved_atoms(data, frame) for frame in (0, 4, 5)] == [[0, 3], [], []]


def test_distributions_of_a_crystal_and_a_dihedral(ethanol):
    shells = distance_shares(mx.Dataset.from_structures([bulk("NaCl", "rocksalt", 5.64)]), ("Na", "Cl"))
    assert shells[shells > 0].to_dict() == pytest.approx({2.825: 6 / 14, 4.875: 8 / 14})
    pair = Atoms("Ar2", [(0, 0, 0), (1.22, 0, 0)], cell=[5, 20, 20], pbc=True)
    shells = distance_shares(mx.Dataset.from_structures([pair]))
    assert shells[shells > 0].to_dict() == pytest.approx({1.225: 0.5, 3.775: 0.5})  # and not the cell's 5 Å
    angles = np.array([(atoms.get_dihedral(0, 1, 2, 3) + 180) % 360 - 180 for atoms in ethanol[:200]])
    assert dihedral_shares(ethanol[:200])[65.0] == np.mean((angles >= 60) & (angles < 70)) > 0

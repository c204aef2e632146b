"""Runs that earlier releases wrote keep their values, and go on. `store.py` adds one."""

import json
import shutil

import pytest
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.search.external import External, Waiting, tell

from .store import HERE, RECIPES, ends, learning, values

EXPECTED = json.loads((HERE / "values.json").read_text())


class Counted(EMT):
    calls = 0

    def calculate(self, *arguments):
        self.calls += 1
        super().calculate(*arguments)


Counted.__name__ = "EMT"  # which is its identity


@pytest.fixture
def copy(tmp_path):
    return lambda name: shutil.copytree(HERE / name, tmp_path / name)


@pytest.mark.parametrize("name", sorted({*RECIPES, *EXPECTED} - {"waiting-1"}))
def test_a_stored_run_has_its_values(name):
    found = values(mx.load(HERE / name))
    for key, expected in EXPECTED[name].items():
        assert found[key] == pytest.approx(expected, abs=1e-9), key


def test_stored_searches_from_one_structure_go_on(copy):
    dimer, minimum = mx.load(copy("dimer-1")), mx.load(copy("minimum-1"))
    with pytest.warns(UserWarning, match="not a minimum"):  # by so small an fmax
        tighter = mx.ml_dimer(dimer.initial, EMT, direction=[(0, -1, 0)] * 5, fmax=1e-4, folder=dimer.folder)
    assert tighter.calls > dimer.calls
    assert tighter.barrier == pytest.approx(mx.load(HERE / "guided-1").barrier, abs=1e-4)
    relaxed = mx.ml_minimize(minimum.initial, EMT, fmax=1e-3, folder=minimum.folder).minimum
    assert relaxed.get_potential_energy() == pytest.approx(ends()[0].get_potential_energy(), abs=1e-5)


@pytest.mark.parametrize("name", ["analysed-1", "analysed-2"])
def test_a_stored_analysis_is_replayed(copy, name):
    analysis = mx.analyse(mx.load(copy(name)), calculator := Counted())
    assert calculator.calls == 1  # which checks that it is the same
    assert analysis.connects
    assert (analysis.frequencies < 0).tolist() == [True, False, False]
    fresh = mx.analyse(mx.ml_neb(*ends(), EMT), EMT)
    assert analysis.free_energy_barrier == pytest.approx(fresh.free_energy_barrier, abs=2e-3)


def test_a_stored_search_that_waits_takes_its_results(copy, tmp_path):
    folder = copy("waiting-1")
    with pytest.raises(Waiting) as waiting:
        mx.ml_neb(*ends(), External(), images=5, folder=folder)
    assert [file.parent.name for file in waiting.value.files] == ["0001", "0002"]
    ends()[0].write(tmp_path / "out.traj")
    assert tell(folder, [tmp_path / "out.traj"]).open == [2]


def test_stored_active_learning_goes_on(copy):
    energies = learning(copy("learning-1"), max_calls=14).data.energies
    assert len(energies) == 14 and energies[:10].tolist() == EXPECTED["learning-1"]["energies"]


def test_a_stored_study_runs_no_fit_again(copy):
    folder, frames = copy("study-1"), mx.read_dataset("ethanol-xtb")[:20]
    curves = mx.learning_curves(frames, ["kreg"], [6], 1, forces="both", folder=folder, progress=pytest.fail)
    assert values(curves) == values(mx.load(HERE / "study-1"))

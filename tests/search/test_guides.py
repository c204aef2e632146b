"""A guide is called sparingly, is remembered, and is chosen by itself for a slow calculator."""

import time

import ase.io
import numpy as np
import pytest
from ase.calculators.calculator import CalculationFailed
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.calculators.mixing import LinearCombinationCalculator

import mlpexplorer as mx
from mlpexplorer.search import loop
from mlpexplorer.search.external import External, Waiting, tell
from mlpexplorer.search.surrogate import guide_choice

BARRIER = 0.3745  # classic NEB's, for the hop


def slowed(calculator, seconds, calls=2):
    """The calculator, with a wait in its first calls."""
    calculate, waits = calculator.calculate, [seconds] * calls

    def slow(*arguments, **keywords):
        time.sleep(waits.pop() if waits else 0)
        calculate(*arguments, **keywords)

    calculator.calculate = slow
    return calculator


def test_a_guide_saves_calls_and_takes_few_of_its_own():
    example = mx.example("keto-enol")
    alone, guided = mx.ml_neb(*example, guide=None), mx.ml_neb(*example, guide="gfn1-xtb")
    assert guided.barrier == pytest.approx(alone.barrier, abs=0.003)
    assert guided.calls <= 0.5 * alone.calls
    assert alone.guide_calls == 0 < guided.guide_calls < 150
    assert (alone.guide, guided.guide) == (None, "gfn1-xtb")


def test_a_resumed_search_repeats_one_call_of_its_guide(hop, spy, tmp_path):
    mx.ml_neb(*hop, EMT, guide=spy, folder=tmp_path, max_calls=1, fmax=0.2)
    search = mx.ml_neb(*hop, EMT, guide=spy, folder=tmp_path, verify="band", images=5)
    assert search.guide_calls == len(spy.seen) == mx.load(tmp_path).guide_calls
    assert len({atoms.positions.tobytes() for atoms in spy.seen}) == len(spy.seen) - 1


def test_another_guide_does_not_inherit_the_calls_of_the_last(hop, tmp_path):
    mx.ml_neb(*hop, EMT, guide=LinearCombinationCalculator([EMT()], [0.5]), folder=tmp_path, max_calls=1)
    search = mx.ml_neb(*hop, EMT, guide=EMT, folder=tmp_path)
    assert search.barrier == pytest.approx(BARRIER, abs=0.003)
    assert search.calls <= 3


class Noisy(EMT):
    def calculate(self, *arguments, **keywords):
        super().calculate(*arguments, **keywords)
        random = np.random.default_rng(int(1e6 * np.abs(self.atoms.positions).sum()))
        self.results["forces"] += random.normal(0, 0.2, self.results["forces"].shape)
        self.results["free_energy"] = self.results["energy"] = self.results["energy"] + random.normal(0, 0.1)


class Fragile(EMT):
    def calculate(self, atoms, *arguments, **keywords):
        if abs(atoms.positions[-1, 0] - 2.86) < 0.5:
            raise RuntimeError("no convergence")
        super().calculate(atoms, *arguments, **keywords)


MISLEADING = {
    "upside down": LinearCombinationCalculator([EMT()], [-1]),
    "another surface": LennardJones(sigma=2.2, epsilon=0.5, rc=5, smooth=True),
    "flat": LinearCombinationCalculator([EMT()], [0]),
    "noisy": Noisy,
    "fails at the saddle": Fragile,
}


@pytest.mark.parametrize("name", MISLEADING)
def test_a_bad_guide_costs_few_calls_and_never_the_barrier(hop, name, monkeypatch):
    if name == "noisy":  # it never agrees with a model of it, and would take a minute to use up its plans
        monkeypatch.setattr(loop, "GUIDED_PLANS", (3, 1))
    search = mx.ml_neb(*hop, EMT, guide=MISLEADING[name])
    assert search.barrier == pytest.approx(BARRIER, abs=0.003 if name == "fails at the saddle" else 0.005)
    assert search.calls <= mx.ml_neb(*hop, EMT, guide=None).calls + 5


def test_a_guide_that_always_fails_is_done_without(hop):
    class Broken(EMT):
        def calculate(self, *arguments, **keywords):
            raise CalculationFailed("no convergence")

    with pytest.warns(UserWarning, match="without its guide.*no convergence"):
        assert mx.ml_neb(*hop, EMT, guide=Broken).barrier == pytest.approx(BARRIER, abs=0.003)


def test_a_guide_that_does_not_know_the_system_costs_no_call(hop, spy):
    with pytest.raises(mx.InputError, match="no calculator 'gfn9'"):
        mx.ml_neb(*hop, spy, guide="gfn9")
    for atoms in hop:
        atoms.symbols[-1] = "Fe"
    with pytest.raises(mx.InputError, match=r"guide cannot.*Fe"):
        mx.ml_neb(*hop, spy, guide=EMT)
    assert not spy.seen


def test_a_slow_calculator_gets_a_guide_and_its_folder_keeps_the_choice(xtb, tmp_path, monkeypatch):
    monkeypatch.setattr(guide_choice, "FAR_SLOWER", 5)  # which a busy machine meets too
    ends = mx.example("keto-enol")[:2]
    options = {"folder": tmp_path, "relax_ends": False, "log": print}
    begun = mx.ml_neb(*ends, slowed(xtb(method="GFN1-xTB"), 0.6), max_calls=1, **options)
    assert begun.guide == "gfn2-xtb"
    monkeypatch.setattr(guide_choice, "SLOW", np.inf)
    search = mx.ml_neb(*ends, xtb(method="GFN1-xTB"), **options)
    assert search.converged
    assert search.guide_calls > begun.guide_calls


def test_a_quick_calculator_gets_none(xtb):
    search = mx.ml_neb(*mx.example("keto-enol"), max_calls=1)
    assert (search.guide, search.guide_calls) == (None, 0)


@pytest.mark.parametrize(("guide", "taken"), [("auto", "gfn2-xtb"), (None, None)])
def test_submitted_jobs_count_as_slow(xtb, tmp_path, guide, taken):
    for _ in range(2):
        with pytest.raises(Waiting) as waiting:
            mx.ml_neb(*mx.example("keto-enol")[:2], External("job.traj"), guide=guide, folder=tmp_path)
        for file in waiting.value.files:
            atoms = ase.io.read(file)
            atoms.calc = xtb()
            atoms.get_forces()
            atoms.write(file.with_name("out.traj"))
            tell(tmp_path, [file.with_name("out.traj")])
    assert mx.load(tmp_path).guide == taken

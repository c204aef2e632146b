from dataclasses import replace

import numpy as np
import pytest
from ase.build import bulk

import mlpexplorer as mx
from mlpexplorer.advice.power_law import Curve
from mlpexplorer.calculators.named import CALCULATORS
from mlpexplorer.curves.datasets import fingerprint
from mlpexplorer.curves.store import Store

SIZES = np.repeat([50, 100, 200, 400], 3)


def study(**laws):
    """For each method: whether it has forces, its error at one frame and slope, and seconds per frame."""
    records = [
        {"record": "dataset", "name": "d", "whole": "molecule", "counts": {"test": 10_000}}
        | {"baseline": {"energy_rmse": 100.0}},
        {"record": "call", "datasets": ["d"], "labels": list(laws)},
    ]
    for method, (forces, error, slope, seconds) in laws.items():
        for index, size in enumerate(SIZES.tolist()):
            key = {"dataset": "d", "method": method, "forces": forces, "sampling": "random", "size": size}
            values = {"energy_rmse": error * size**slope, "train_cpu_seconds": seconds * size, "threads": 1}
            records.append({"record": "fit", "status": "ok", "given": {"device": "cpu"}, "repeat": index % 3})
            records[-1] |= key | values
    return mx.LearningCurves({"seed": 0}, records, Store(None))


def test_exact_power_laws_give_their_frames():
    curves = study(slow=(False, 1, -0.5, 0.01), quick=(True, 3, -1, 1), flat=(False, 1, 0, 0.01))
    table = mx.frames_needed(curves, 0.025)
    assert table.method.tolist() == ["quick", "slow", "flat"]
    assert table.frames.tolist() == pytest.approx([120, 1600, np.inf], rel=0.01)
    assert table.train_seconds[:2].tolist() == pytest.approx([120, 16], rel=0.01)
    assert (table.low[:2] < table.frames[:2]).all()
    assert table.high[0] < 140  # between measured sizes
    assert table.high[1] > 2500
    assert mx.frames_needed(curves, 0.9).iloc[0][["frames", "low"]].tolist() == [50, 0]


def test_the_interval_holds_the_truth_nine_times_in_ten():
    random, inside = np.random.default_rng(0), []
    for _ in range(300):
        slope, frames = random.uniform(-1.2, -0.3), random.uniform(60, 1500)
        errors = SIZES**slope * np.exp(random.normal(0, 0.1, 12) + random.normal(0, 0.03))
        need = Curve(SIZES, errors, 1000, 100).need(frames**slope)
        assert need.low <= need.frames <= need.high
        inside.append(need.low <= frames <= need.high)
    assert np.mean(inside) >= 0.88


def test_a_curve_on_its_plateau_promises_nothing():
    need = Curve(SIZES, 4 * SIZES**-0.02, 1000, baseline=4).need(1)
    assert np.isnan(need.frames)
    assert 400 < need.low < 1500  # real curves drop from a plateau this fast


def test_the_best_method_depends_on_the_budget():
    curves = study(cheap=(False, 1, -0.5, 0.01), dear=(True, 3, -1, 1))
    assert mx.best_within(curves, 2.5)[["method", "size"]].to_numpy().tolist() == [["cheap", 200]]
    assert mx.best_within(curves, 250)[["method", "size"]].to_numpy().tolist() == [
        ["dear", 200],
        ["cheap", 400],
    ]
    assert mx.best_within(curves, 0.1).empty


@pytest.mark.parametrize(("price", "verdict"), [(11, "forces"), (50, "unclear"), (500, "energies")])
def test_forces_pay_if_they_are_cheap_enough(price, verdict):
    curves = study(energies=(False, 1, -0.5, 0.01), forces=(True, 5, -1, 1))
    payoff = mx.forces_payoff(curves, 0.05, 10, price)
    assert payoff.verdict == verdict
    costs = payoff.routes.set_index("method").cost.to_dict()
    assert costs == pytest.approx({"energies": 400 * 10.01, "forces": 100 * (price + 1)}, rel=0.02)


def test_questions_that_a_study_cannot_answer():
    curves = study(only=(True, 1, -1, 1))
    with pytest.raises(mx.InputError, match='forces="both"'):
        mx.forces_payoff(curves, 0.1, 1, 2)
    with pytest.raises(mx.InputError, match="no force errors"):
        mx.frames_needed(curves, 0.1, "force")


@pytest.mark.parametrize(
    ("size", "forces", "expected"),
    [
        (500, False, ["kreg", "krr-cm", "gap-soap"]),
        (5000, False, ["kreg", "krr-cm"]),
        (60_000, False, ["ani", "physnet", "dpmd"]),
        (1000, True, ["auto", "sgdml"]),
        (2000, True, ["auto", "ani", "physnet"]),
        (20_000, True, ["ani", "physnet", "dpmd"]),
    ],
)
def test_the_flowchart(ethanol, size, forces, expected):
    table = mx.advise(ethanol[:50], size, forces)
    advised = table[table.advice == "try"]
    assert advised.method.tolist() == expected
    assert (advised.seconds_low < advised.seconds).all()
    assert (advised.memory_gb > 0).all()
    assert ("needs forces" in table.set_index("method").reason["sgdml"]) != forces


def test_crystals_get_local_methods_and_the_reason():
    crystal = mx.Dataset.from_structures([bulk("Cu", cubic=True)] * 20)
    table = mx.advise(replace(crystal, energies=np.zeros(20), flat_forces=crystal.positions))
    pretrained = table[table.baseline.notna()]
    assert pretrained.method.tolist() == ["pretrained", "auto"] and set(pretrained.advice) == {"possible"}
    assert {CALCULATORS[name].systems for name in pretrained.baseline} == {"periodic"}
    table = table.set_index("method")
    assert table.seconds["ace"] > 0
    assert table.index[table.advice == "try"].tolist() == ["auto", "gap-soap", "ani"]
    assert "periodic" in table.reason["sgdml"]


def test_xtb_is_advised_as_a_baseline_for_few_frames_of_molecules_that_it_has_not_labelled(ethanol):
    def on_xtb(data, **options):
        table = mx.advise(data, **options)
        return next(table[table.baseline == "xtb"].itertuples()), table

    own = ethanol[:50]
    other = replace(own, energies=1.1 * own.energies, flat_forces=1.1 * own.flat_forces)
    row, table = on_xtb(other)
    assert (row.Index, row.method, row.advice) == (0, "auto", "try") and table.baseline[1] is None
    assert row.seconds > table.seconds[1] and row.baseline_seconds > table.baseline_seconds[1] == 0
    assert on_xtb(other, size=5000)[0].advice == on_xtb(other, forces=False)[0].advice == "possible"
    for labelled_by_xtb in replace(own, energies=own.energies + 9), replace(own, flat_forces=None):
        assert on_xtb(labelled_by_xtb)[0].advice == "no"


def test_the_bundled_study_foresees_its_own_largest_size():
    curves = mx.load("ethanol-study")
    subject, rows = curves.subjects["ethanol-xtb"], curves.succeeded(forces=False)
    assert subject["fingerprint"] == fingerprint(mx.read_dataset("ethanol-xtb"))
    for method in rows[rows["size"] == 1400].method.unique():
        own = rows[rows.method == method]
        seen, target = own[own["size"] <= 800], own[own["size"] == 1400].energy_rmse.mean()
        errors = seen["size"].to_numpy(), seen.energy_rmse.to_numpy()
        curve = Curve(*errors, 400, subject["baseline"]["energy_rmse"])
        need = curve.need(target)
        assert need.low <= 1400 <= need.high
        assert need.high < 5000 or curve.on_plateau == 1  # krr-axyz has hardly begun to learn


def test_a_size_whose_plotted_mean_misses_the_target_is_not_advised():
    curve = Curve(np.array([10, 10, 20, 20]), np.array([0.074, 0.003, 0.004, 0.003]), 1000, 100)
    need = curve.need(0.02)
    assert curve.means[10] == pytest.approx(0.0385)
    assert 10 <= need.low <= need.frames <= need.high
    assert 10 < need.frames <= 20


def test_advice_lies_where_the_plotted_means_cross_the_target():
    random = np.random.default_rng(0)
    for _ in range(40):
        errors = SIZES**-0.8 * np.exp(random.normal(0, random.uniform(0, 1.2), 12))
        plotted, target = errors.reshape(4, 3).mean(1), random.uniform(0.005, 0.06)
        sizes = [0, 50, 100, 200, 400, np.inf]
        crossing = np.append(plotted <= target, True).argmax()
        need = Curve(SIZES, errors, 1000, 100).need(target)
        assert sizes[crossing] < need.frames <= sizes[crossing + 1]
        assert (need.low == 0) == (crossing == 0)


def test_scatter_widens_the_interval_around_the_same_means():
    steady, scattered = (
        Curve(SIZES, SIZES**-0.5 * np.tile([1 - spread, 1, 1 + spread], 4), 1000, 100).need(0.095)
        for spread in (0.01, 0.8)
    )
    assert steady.frames == scattered.frames == pytest.approx(111, abs=1)
    assert scattered.low < 0.7 * steady.low
    assert scattered.high > 2 * steady.high

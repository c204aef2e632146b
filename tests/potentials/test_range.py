"""A model knows the compositions and the geometries that it was not trained for."""

import json
from dataclasses import replace
from functools import cache
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.calculators.mixing import SumCalculator
from ase.data import covalent_radii
from ase.neighborlist import neighbor_list

import mlpexplorer as mx
from mlpexplorer.calculators.source import extrapolating
from mlpexplorer.cli import main
from mlpexplorer.data.sampling import Sampler
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.descriptors.closeness import closeness
from mlpexplorer.errors import OutOfRangeError
from mlpexplorer.potentials.domain import Domain
from mlpexplorer.potentials.testing import mixed, rattled
from mlpexplorer.potentials.training_range import TrainingRange

from .frames import ethanol

MODELS = Path(__file__).parent / "models"


@cache
def kreg():
    return mx.train("kreg", ethanol()[:60], sigma=2, regularization=1e-6)


@cache
def auto():
    return mx.train("auto", ethanol()[:20], epochs=1, functions=100)


def stretched():
    atoms = ethanol()[100]
    atoms.set_distance(2, 3, 1.35, fix=0)
    return atoms


def outside(training, frames):
    """The frames whose shape alone lies outside the range of `training`."""
    frames = mx.Dataset.from_structures(frames)
    seen = TrainingRange.of(mx.Dataset.from_structures(training))
    return list(seen.departures(frames, mx.Prediction(frames.sizes, np.zeros(len(frames)), frames.positions)))


@pytest.mark.parametrize("atoms", [ethanol()[0], *mixed(4)], ids=lambda atoms: atoms.get_chemical_formula())
def test_closeness_is_that_of_ases_neighbours(atoms):
    elements, radii = np.unique(atoms.numbers), covalent_radii[atoms.numbers]
    i, j, distances = neighbor_list("ijd", atoms, 6.0)
    found = closeness(mx.Dataset.from_structures([atoms]), elements)
    for row, kinds in enumerate([*elements, elements]):
        values = ((radii[i] + radii[j]) / distances)[(i == 0) & np.isin(atoms.numbers[j], kinds)]
        np.testing.assert_allclose(found[0, row], sorted([*values, *[0.5] * 12], reverse=True)[:12])


def test_one_composition_does_not_give_the_energy_of_another():
    ethane, model = molecule("C2H6"), auto()
    with pytest.raises(mx.InputError, match="total energy of C2H6"):
        model.predict(ethane)
    pair = ethanol()[0] + Atoms(ethanol()[1].numbers, ethanol()[1].positions + 20)
    sigmas = model.predict([pair, ethane], relative=True).sigmas
    assert np.isfinite(sigmas).tolist() == [True, False]


def test_a_calculator_gives_forces_and_on_request_differences_for_another_composition(tmp_path):
    auto().save(tmp_path / "auto.mlp")
    atoms, model = molecule("C2H6"), mx.load(tmp_path / "auto.mlp")
    expected = model.predict(atoms, relative=True)
    atoms.calc = model.calculator()
    np.testing.assert_allclose(atoms.get_forces(), expected.forces[0])
    with pytest.raises(mx.InputError, match="relative=True"):
        atoms.get_potential_energy()
    atoms.calc = model.calculator(relative=True)
    assert atoms.get_potential_energy() == expected.energies[0]
    atoms.positions *= 1.3
    with pytest.raises(OutOfRangeError):
        atoms.get_potential_energy()


@pytest.mark.parametrize("seed", range(10))
def test_a_composition_is_determined_if_it_adds_no_rank(seed):
    random, elements = np.random.default_rng(seed), [1, 6, 7, 8]
    seen = random.integers(1, 200, (seed % 4 + 1, 4))
    asked = np.vstack([random.integers(1, 200, (3, 4)), random.integers(1, 3, (3, len(seen))) @ seen])
    asked[-1, 0] += 1
    frames = [
        mx.Dataset.from_structures(Atoms(np.repeat(elements, n)) for n in each) for each in (seen, asked)
    ]
    expected = [np.linalg.matrix_rank([*seen, row]) > len(seen) for row in asked]
    assert Domain.of(frames[0], local=True).undetermined(frames[1]).tolist() == expected


@pytest.mark.parametrize("path", sorted(MODELS.glob("version-2/*.mlp")), ids=lambda path: path.stem)
def test_every_stored_method_stops_outside_its_range_unless_told_to_go_on(path):
    atoms, model = molecule("H2O"), mx.load(path)
    atoms.set_distance(0, 1, 1.4, fix=0)
    with pytest.raises(OutOfRangeError, match=r"1\.40 Å from its (2nd )?nearest"):
        model.calculator().get_forces(atoms)
    assert model.calculator(extrapolate=True).get_potential_energy(atoms) == model.predict(atoms).energies[0]


def test_an_older_file_says_that_it_has_no_range(caplog):
    atoms, model = molecule("H2O"), mx.load(MODELS / "version-1-checksum/kreg.mlp")
    atoms.positions *= 1.4
    assert model.calculator().get_potential_energy(atoms) == model.predict(atoms).energies[0]
    assert "training range" in caplog.text


def test_test_frames_and_dynamics_at_the_training_temperature_are_inside():
    assert not kreg().out_of_range(ethanol()[1000:])
    run = Sampler(frames=20, temperature=500, timestep=1, interval=20, equilibration=0).run(
        ethanol()[0], kreg().calculator()
    )
    assert len(list(run)) == 20


def test_an_energy_far_above_the_training_energies_is_outside():
    frames = ethanol()[100:103]
    found = kreg().predict(frames)
    doubtful = replace(found, energies=found.energies + np.array([0, 3, 0]), sigmas=np.array([0.05, 0.05, 1]))
    reasons = kreg().out_of_range(frames, doubtful)
    assert list(reasons) == [1, 2]
    assert "above the training energies" in reasons[1]
    assert "uncertain by 1.00 eV" in reasons[2]


def test_a_random_alloy_takes_new_orderings_and_not_a_hop():
    frames = [bulk("Cu", cubic=True, a=3.85) * 2 for _ in range(24)]
    for seed, atoms in enumerate(frames):
        atoms.numbers = np.random.default_rng(seed).choice([28, 29, 46, 78, 79], 32)
        atoms.rattle(0.07, seed)
    hop = frames[-1][1:]
    hop.positions[0] = frames[-1].positions[:2].mean(0)
    assert outside(frames[:14], [*frames[14:], hop]) == [10]


def test_one_rare_frame_in_a_large_set_is_remembered():
    training = [*ethanol()[:1500], stretched()]
    assert outside(training, [stretched()]) == []
    assert outside(training[:-1], [stretched()]) == [0]


def test_diagnostics_leave_the_range_and_the_users_calculator_still_stops():
    calculator, atoms = SumCalculator([kreg().calculator(), EMT()]), ethanol()[0]
    for model in kreg(), calculator:
        assert np.isfinite(mx.bond_scan(model, atoms, (2, 3)).table.energy).all()
    assert "range" not in mx.stability(kreg(), stretched(), femtoseconds=10).reason
    with pytest.raises(OutOfRangeError):
        calculator.get_potential_energy(stretched())


def test_a_search_gives_no_barrier_until_the_model_has_seen_the_way(hop, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    way = [hop[0].copy() for _ in range(7)]
    for share, atoms in zip(np.linspace(0, 1, 7), way, strict=True):
        atoms.positions += share * (hop[1].positions - hop[0].positions)
        atoms.positions[-1, 2] += 0.35 * np.sin(np.pi * share)
    for name, atoms in zip(["a.traj", "b.traj"], hop, strict=True):
        ase.io.write(name, atoms)
    mx.train("gp", rattled(hop, 6, 0, 0.03), sigma=1).save("ends.mlp")
    mx.train("gp", rattled(way, 14, 0, 0.03), sigma=1).save("way.mlp")

    def neb(words):
        main(f"neb a.traj b.traj --json --calculator {words}".split())
        return json.loads(capsys.readouterr().out)

    lost = neb("ends.mlp --out ends")
    assert (lost["converged"], lost["barrier"]) == (False, None)
    assert "outside the range that the gp model was trained on: atom 12 (Au)" in lost["message"]
    assert neb("ends.mlp --out ends -p extrapolate=True")["converged"]
    assert neb("way.mlp --out way")["barrier"] == pytest.approx(0.37, abs=0.03)


def test_predict_names_the_frames_outside_and_refuses_unknown_energies(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    auto().save("auto.mlp")
    write_dataset(mx.Dataset.from_structures([ethanol()[99], stretched()]), "a.xyz")
    ase.io.write("b.xyz", molecule("C2H6"))
    assert main(["predict", "auto.mlp", "a.xyz"]) == 0
    assert "perhaps far off: frame 1 of a.xyz." in capsys.readouterr().out
    assert main(["predict", "auto.mlp", "a.xyz", "b.xyz"]) == 2
    assert "--relative" in capsys.readouterr().err
    assert main(["predict", "auto.mlp", "a.xyz", "b.xyz", "--relative", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["out_of_range"], report["energy_sigmas"][2]) == ([1], None)


def test_a_model_guides_a_search_beyond_its_range(hop):
    guide = mx.train("gp", rattled(hop, 6, 0, 0.03), sigma=1).calculator()
    search = mx.ml_neb(*hop, EMT(), guide=guide)
    assert search.barrier == pytest.approx(0.37, abs=0.01)
    with pytest.raises(OutOfRangeError):
        guide.get_forces(search.saddle)
    assert extrapolating(guide).get_forces(search.saddle).any()

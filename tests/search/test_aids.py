"""Earlier data and another surrogate may change the cost of a search, and never its answer."""

import ase.io
import numpy as np
import pytest
from ase.calculators.emt import EMT
from ase.calculators.singlepoint import SinglePointCalculator

import mlpexplorer as mx
from mlpexplorer.calculators.pyscf import PySCF
from mlpexplorer.potentials.registry import make_method

BARRIER = 0.3745  # classic NEB's, for the hop


def test_pyscf_forces_match_its_energies():
    pytest.importorskip("pyscf")
    atoms = ase.Atoms(
        "H3", [(0, 0, 0), (0.8, 0, 0), (0.3, 0.9, 0)], calculator=PySCF(basis="sto-3g", charge=1)
    )
    force, energies = atoms.get_forces()[2, 1], []
    for y in 0.899, 0.901:
        atoms.positions[2, 1] = y
        energies.append(atoms.get_potential_energy())
    assert force == pytest.approx((energies[0] - energies[1]) / 0.002, abs=1e-3)


@pytest.mark.parametrize("form", ["search", "folder", "file", "structures"])
def test_earlier_results_save_calls_and_confirm_nothing(hop, spy, tmp_path, form):
    first = mx.ml_neb(*hop, EMT, folder=tmp_path / "run")
    frames = first.evaluated
    ase.io.write(tmp_path / "frames.traj", frames)
    data = {
        "search": first,
        "folder": tmp_path / "run",
        "file": tmp_path / "frames.traj",
        "structures": frames,
    }
    second = mx.ml_neb(*hop, spy, data=data[form])
    assert second.barrier == pytest.approx(BARRIER, abs=0.003)
    assert 1 <= second.calls < first.calls
    assert any(np.allclose(atoms.positions, second.saddle.positions) for atoms in spy.seen)


def test_turned_frames_of_a_molecule_serve_as_well(xtb):
    example = mx.example("keto-enol")
    frames = mx.ml_neb(*example).evaluated
    for atoms in frames:
        energy, forces = atoms.get_potential_energy(), atoms.get_forces()
        atoms.positions = atoms.positions[:, [1, 2, 0]] + 5
        atoms.calc = SinglePointCalculator(atoms, energy=energy, forces=forces[:, [1, 2, 0]])
    assert mx.ml_neb(*example, data=frames).calls <= 2


@pytest.mark.parametrize(("offset", "frames"), [(0.2, slice(None)), (-40, slice(2, None))])
def test_data_of_another_calculator_is_refused(hop, offset, frames):
    data = mx.ml_neb(*hop, EMT).evaluated[frames]
    for atoms in data:
        atoms.calc.results["free_energy"] += offset
    with pytest.raises(mx.InputError, match="same calculator"):
        mx.ml_neb(*hop, EMT, data=data)


def test_data_of_another_system_or_without_labels_costs_no_call(hop, spy):
    other = mx.ml_neb(*mx.example("au-on-al"))
    for data, message in (other, "different atoms"), (hop, "no finite energy"), (3, "data takes"):
        with pytest.raises(mx.InputError, match=message):
            mx.ml_neb(*hop, spy, data=data)
    assert not spy.seen


def test_the_papers_algorithm():
    example = mx.example("au-on-al")
    network = make_method("bpnn", hidden=(16,), epochs=150, validation=0)  # small, to be quick
    search = mx.ml_neb(*example, fmax=0.1, images=7, evaluate="band", verify="band", surrogate=network)
    assert search.barrier == pytest.approx(0.434, abs=0.01)
    assert len(search.iterations[0].answers) == 5
    assert not any(image.info["predicted"] for image in search.images)


def test_a_kernel_method_as_the_surrogate():
    assert mx.ml_neb(*mx.example("ethane"), surrogate="sgdml").barrier == pytest.approx(0.1124, abs=0.003)


def test_a_surrogate_that_cannot_take_the_system_costs_no_call(hop, spy):
    with pytest.raises(mx.InputError, match="molecules only"):
        mx.ml_neb(*hop, spy, surrogate="sgdml")
    assert not spy.seen

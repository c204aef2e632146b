"""A few bad frames, wrong stresses and mixed states are named, and sound variety is not."""

from dataclasses import replace

import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.neighborlist import neighbor_list
from ase.optimize import BFGS
from ase.units import GPa

from mlpexplorer import InputError, read_dataset
from mlpexplorer.data.checks.neighbours import surroundings
from mlpexplorer.data.checks.states import require_one_state
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.examples import xtb

from .mistakes import FAULTS, read, remedies, spoilt, suspects


@pytest.mark.parametrize("fault", FAULTS)
@pytest.mark.parametrize("count", [1, 12])
def test_exactly_the_bad_frames_are_left_out(ethanol, fault, count):
    bad = np.random.default_rng(count).permutation(len(ethanol))[:count]
    assert suspects(spoilt(ethanol, bad, fault)) == set(bad)


@pytest.mark.parametrize("fault", ["gradients", "Hartree", "zero forces"])
def test_bad_frames_of_a_solid(copper, fault):
    assert suspects(spoilt(copper, [2, 3, 11, 19], fault)) == {2, 3, 11, 19}


def test_the_three_choices(ethanol, xyz, refusal):
    path = xyz(spoilt(spoilt(ethanol, [7], "zero energy"), [3, 40], "gradients"))
    message = refusal(path)
    assert "In frame 7 (counting from 0), the energy is zero" in message
    assert "In frames 3, 40 (counting from 0), the forces have the opposite sign" in message
    assert remedies(message) == [{"skip_suspect": True}]
    for skip, frames in (True, 57), (False, 60):
        data = read_dataset(path, skip_suspect=skip)
        assert (len(data), data.source.forces_match_energies) == (frames, skip)
        assert "frames 3, 40" in data.source.warnings[0]
        assert [suspect.place.split()[1] for suspect in data.source.suspects] == ["3", "7", "40"]
        np.testing.assert_allclose(data.source.suspects[0].atoms.get_forces(), -ethanol.forces[3], atol=1e-9)


def test_suspects_keep_their_file_and_step_among_gaps(ethanol):
    data = spoilt(ethanol, [9], "Hartree")
    gap = np.where(np.arange(60) == 2, np.nan, 1)
    data = replace(data, energies=data.energies * gap, flat_forces=data.flat_forces * gap[data.owners, None])
    data = replace(data, files=np.repeat(["a", "b", "c"], 20), steps=np.arange(60) % 20 + 100)
    source = read(data, skip_suspect=True).source
    assert [suspect.place for suspect in source.suspects] == ["frame 109 of a"]
    assert source.warnings[0].startswith("Frame 102 of a ")


def test_the_units_come_before_the_suspects(ethanol, xyz, refusal):
    path = xyz(spoilt(ethanol, [5], "gradients"), energy=1000, forces=1000)
    assert remedies(refusal(path)) == [{"energy_unit": "meV"}]
    assert "In frame 5 " in refusal(path, energy_unit="meV")


def test_variety_is_not_suspect(copper, label, rattled):
    dimers = [Atoms("Cu2", [[0, 0, 0], [0, 0, r]]) for r in np.linspace(1.2, 7, 12)]
    crystals = [bulk("Cu", kind, a=a) for kind in ("fcc", "bcc", "hcp") for a in (2.3, 2.9, 3.6, 9)]
    hot = rattled(bulk("Cu", cubic=True), 0.4, 3)
    others = label([Atoms("Cu"), Atoms("Au"), bulk("Au", cubic=True), *dimers, *crystals, *hot])
    for offset in 0, -3.5, -5000:
        data = Dataset.concatenate([copper, others])
        assert len(read(replace(data, energies=data.energies + offset * data.sizes))) == len(data)


def test_a_relaxed_molecule_with_zeros_for_forces(ethanol):
    pytest.importorskip("tblite")
    atoms = ethanol[0]
    atoms.calc = xtb()
    BFGS(atoms, logfile=None).run(0.01)
    relaxed = Dataset.from_labelled([atoms])
    for forces in relaxed.flat_forces, 0 * relaxed.flat_forces:
        assert not suspects(Dataset.concatenate([ethanol, replace(relaxed, flat_forces=forces)]))


def test_neighbours_are_those_that_ase_finds():
    rng = np.random.default_rng(0)
    frames = []
    for pbc in [True, True, [True, False, True], False]:
        cell = 3.5 * np.eye(3) + rng.normal(0, 0.7, (3, 3))
        frames.append(Atoms("CHO", rng.normal(0, 3 if np.any(pbc) else 1, (3, 3)), cell=cell, pbc=pbc))
    for near in surroundings(Dataset.from_structures(frames), 4.5, 3):
        for index, distances in zip(near.frames, near.distances, strict=True):
            expected = np.sort(neighbor_list("d", frames[index], 4.5))
            np.testing.assert_allclose(np.sort(distances[distances < 4.5]), expected, atol=1e-4)


@pytest.fixture(scope="module", params=["rattled", "equation of state"])
def stressed(request, label, rattled):
    frames = rattled(bulk("Cu", cubic=True) * (2, 1, 1), 0.08, 12)
    if request.param != "rattled":
        frames = [bulk("Cu", a=a) for a in np.linspace(3.3, 3.9, 9)]
    return replace(label(frames), stresses=np.array([atoms.get_stress() for atoms in frames]))


@pytest.mark.parametrize("unit", ["minus-eV/Angstrom^3", "GPa", "minus-kbar", "virial-eV"])
def test_stresses_in_another_unit_or_sign(stressed, unit):
    volumes = np.linalg.det(stressed.cells)[:, None]
    factor = {"GPa": 1 / GPa, "minus-kbar": -10 / GPa, "virial-eV": -volumes}.get(unit, -1)
    file = replace(stressed, stresses=stressed.stresses * factor)
    with pytest.raises(InputError) as caught:
        read(file)
    assert {"stress_unit": unit} in remedies(str(caught.value))
    data = read(file, stress_unit=unit)
    np.testing.assert_allclose(data.stresses, stressed.stresses, atol=1e-12)
    assert not data.source.warnings
    assert read(file, stress_unit="none").stresses is None
    assert "as you said" in read(file, stress_unit="eV/Å³").source.warnings[0]


def test_stresses_are_converted_with_the_units(stressed):
    bohr, hartree = 0.52917721, 27.211386
    file = replace(
        stressed,
        positions=stressed.positions / bohr,
        cells=stressed.cells / bohr,
        energies=stressed.energies / hartree,
        flat_forces=stressed.flat_forces * bohr / hartree,
        stresses=stressed.stresses * bohr**3 / hartree,
    )
    data = read(file, energy_unit="Hartree", length_unit="Bohr")
    np.testing.assert_allclose(data.stresses, stressed.stresses, atol=1e-7)


@pytest.mark.parametrize("name", ["charges", "multiplicities"])
def test_mixed_states_of_the_same_atoms(ethanol, copper, name):
    values = np.array([1, np.nan, 1, 3, 1, 3])
    mixed = replace(ethanol[:6], files=None, **{name: values})
    assert "of 1 in frames 0, 2, 4, but of 3 in frames 3, 5" in read(mixed).source.warnings[0]
    with pytest.raises(InputError, match="frames 3, 5"):
        require_one_state(mixed)
    require_one_state(
        Dataset.concatenate([mixed[values != 3], replace(copper[:1], **{name: np.array([3.0])})])
    )

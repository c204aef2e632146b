import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk, molecule
from ase.calculators.morse import MorsePotential
from ase.neighborlist import neighbor_list

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.potentials import resources
from mlpexplorer.potentials.neural import method as prediction
from mlpexplorer.potentials.neural.dpmd import DPMD, SIZE
from mlpexplorer.potentials.neural.physnet import PhysNet


def rms(values):
    return np.sqrt(np.mean(values**2))


def test_a_network_learns_crystals_slabs_and_clusters_together(method, metals):
    test = metals[36:]
    predicted = method(epochs=30, batch_size=6).fit(metals[:36]).predict(test)
    assert rms(predicted.flat_forces - test.flat_forces) < 0.15 * rms(test.flat_forces)
    assert rms(predicted.energies - test.energies) < 0.1


def test_forces_are_the_slope_of_the_energy_to_rounding(method, metals):
    potential, atoms = method(epochs=2).fit(metals[:6]), metals[7]
    direction = np.random.default_rng(0).normal(size=(len(atoms), 3))
    moved = [atoms.copy(), atoms.copy()]
    moved[0].positions += 1e-5 * direction
    moved[1].positions -= 1e-5 * direction
    slope = potential.predict(moved).energies @ [1, -1] / 2e-5
    assert -slope == pytest.approx((potential.predict(atoms).flat_forces * direction).sum(), abs=1e-8)


def test_predicting_in_parts_changes_nothing(method, metals, monkeypatch):
    potential = method(epochs=2).fit(metals[:6])
    whole = potential.predict(metals[:5])
    monkeypatch.setattr(prediction, "ATOMS", 6)
    monkeypatch.setattr(prediction, "PAIRS", 20)
    monkeypatch.setattr("mlpexplorer.potentials.neural.physnet.BLOCK", 50)
    parts = potential.predict(metals[:5])
    np.testing.assert_allclose(parts.energies, whole.energies, rtol=0, atol=1e-11)
    np.testing.assert_allclose(parts.flat_forces, whole.flat_forces, rtol=0, atol=1e-11)


def test_nothing_jumps_where_an_atom_crosses_a_cutoff(method, water):
    potential = method(epochs=5).fit(water)
    for name in ("cutoff", "angular_cutoff", "coulomb_cutoff"):
        if edge := getattr(potential.method, name, None):
            frames = [Atoms("OHH", [(0, 0, 0), (-0.9, 0.3, 0), (edge + d, 0, 0)]) for d in (-1e-7, 1e-7)]
            predicted = potential.predict(frames)
            assert abs(np.diff(predicted.energies)) < 1e-6
            np.testing.assert_allclose(*predicted.forces, atol=1e-5)


def test_dpmd_is_the_se_e2_a_formula_atom_by_atom(metals):
    potential, atoms = DPMD(epochs=2).fit(metals[:6]), metals[0]
    network, settings = potential.network, potential.method
    species = np.searchsorted(network.elements, atoms.numbers)
    centres, others, vectors = neighbor_list("ijD", atoms, settings.cutoff)
    r = np.linalg.norm(vectors, axis=1, keepdims=True)
    u = (r - settings.smooth_from) / (settings.cutoff - settings.smooth_from)
    s = (u**3 * (-6 * u**2 + 15 * u - 10) + 1) / r
    matrix = torch.tensor(np.hstack([s, s * vectors / r]))
    inputs = (matrix[:, :1] - network.mean) / network.spread
    embedded = torch.cat(
        [network.embeddings[species[j]](x[None]) for j, x in zip(others, inputs, strict=True)]
    )
    shells = torch.stack(
        [net((network.shells - network.mean) / network.spread) for net in network.embeddings]
    )
    energy = potential.offsets[atoms.numbers].sum()
    for atom, kind in enumerate(species):
        moments = matrix[centres == atom].T @ embedded[centres == atom]
        moments[0] -= torch.einsum("ks,kse->e", network.occupations[kind], shells)
        moments *= network.weights
        moments[0] += SIZE
        descriptor = moments.T @ moments[:, : settings.axes]
        energy += float(network.scale * network.fittings[kind](descriptor.reshape(1, -1)))
    assert potential.predict(atoms).energies[0] == pytest.approx(energy, abs=1e-10)


def test_physnet_molecules_beyond_the_messages_interact_by_coulombs_law(water):
    potential = PhysNet(epochs=10, coulomb_cutoff=1e6).fit(water)
    (batch,) = potential.network.batches(water[:1])
    charges = potential.network.energies_and_charges(batch, batch.vectors.norm(dim=1))[1].numpy()
    assert abs(charges.sum()) < 1e-12 < 1e-3 < np.abs(charges).max()

    one, other = water[0].copy(), water[0].copy()
    other.translate([0, 0, 9.0])
    energies = potential.predict([one + other, one]).energies
    distances = np.linalg.norm(one.positions[:, None] - other.positions, axis=2)
    coulomb = 14.39965 * (np.outer(charges, charges) / distances).sum()
    assert energies[0] - 2 * energies[1] == pytest.approx(coulomb, rel=1e-4)


def test_lone_atoms_and_straight_molecules_have_finite_forces(method, water):
    straight = Atoms("HOH", molecule("CO2").positions[[1, 0, 2]])
    potential = method(epochs=1).fit(water)
    assert not potential.predict(Atoms("H"), relative=True).flat_forces.any()
    np.testing.assert_allclose(potential.predict(straight).flat_forces[:, :2], 0, atol=1e-12)


def test_the_default_cutoffs_reach_the_neighbours_of_large_atoms(method):
    """Caesium's nearest neighbours are beyond the cutoffs that suit organic molecules."""
    random, frames = np.random.default_rng(0), []
    for _ in range(24):
        frames.append(bulk("Cs", "bcc", a=6.2, cubic=True) * (2, 1, 1))
        frames[-1].rattle(0.15, rng=random)
        frames[-1].calc = MorsePotential(epsilon=0.1, r0=5.5, rho0=4.0, rcut1=1.3, rcut2=1.6)
        frames[-1].get_forces()
    data = Dataset.from_labelled(frames)
    predicted = method(epochs=40).fit(data[:18]).predict(data[18:])
    assert rms(predicted.flat_forces - data[18:].flat_forces) < 0.15 * rms(data[18:].flat_forces)
    assert method(cutoff=7.0).with_defaults(data).cutoff == 7.0


def test_perfect_crystals_teach_their_equation_of_state(method, rattled):
    data = rattled([bulk("Cu", a=a) for a in np.linspace(3.4, 3.9, 21)], 21, stdev=0.0)
    predicted = method(epochs=60, validation=0).fit(data[::2]).predict(data[1::2])
    assert rms(predicted.energies - data[1::2].energies) < 0.1 * data.energies.std()


def test_a_frame_too_crowded_or_too_large_is_refused(metals, monkeypatch):
    potential = PhysNet(epochs=1, coulomb_cutoff=5.0).fit(metals[:3])
    with pytest.raises(InputError, match="neighbours within"):
        potential.predict(bulk("Cu", a=1.0))
    monkeypatch.setattr(resources, "available_memory", lambda device: 10**7)
    with pytest.raises(InputError, match=r"GB of memory for a frame of 864 atoms"):
        potential.predict(bulk("Cu", cubic=True) * 6)

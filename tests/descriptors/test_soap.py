"""SOAP against constructions that share none of its formulae."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from ase import Atoms
from ase.build import bulk
from numpy.polynomial.legendre import leggauss
from scipy.spatial.transform import Rotation
from scipy.special import eval_legendre

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors import soap as soap_module
from mlpexplorer.descriptors.harmonics import Harmonics
from mlpexplorer.descriptors.soap import Soap, element_channels, radial_series
from mlpexplorer.potentials.pairwise.virial import Derivatives

CUTOFF = 4.0


def make(elements, n_max=4, l_max=3, atom_sigma=0.5, similarity=0.5, channels=5):
    vectors = element_channels(len(elements), channels, similarity)
    return Soap(np.array(elements), vectors, radial_series(CUTOFF, atom_sigma, n_max, l_max), CUTOFF)


def spectra(soap, structures):
    dataset = structures if isinstance(structures, Dataset) else Dataset.from_structures(structures)
    rows = {
        int(i): row for b in soap.environments(dataset) for i, row in zip(b.atoms, b.spectra, strict=True)
    }
    return torch.stack([rows[index] for index in range(len(rows))]).numpy()


def cluster(symbols, seed):
    atoms = Atoms(symbols)
    atoms.positions[1:] = np.random.default_rng(seed).uniform(-1.4, 1.4, (len(atoms) - 1, 3))
    return atoms


def test_harmonics_obey_the_addition_theorem_also_at_the_poles():
    directions = np.vstack([np.random.default_rng(0).normal(size=(8, 3)), [0, 0, 1], [0, 0, -1]])
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    values = Harmonics(12)(torch.tensor(directions)).numpy()
    for degree in range(13):
        block = values[:, degree**2 : (degree + 1) ** 2]
        expected = (2 * degree + 1) / (4 * np.pi) * eval_legendre(degree, directions @ directions.T)
        np.testing.assert_allclose(block @ block.T, expected, atol=1e-10)


@pytest.mark.parametrize("l_max", [0, 1, 12])
def test_the_gradients_of_harmonics_are_those_of_autograd(l_max):
    harmonics, vectors = Harmonics(l_max), torch.tensor([[0.3, -1.2, 0.7], [0.1, 0.2, -2.0]]).double()
    lengths = vectors.norm(dim=1, keepdim=True)
    found = harmonics.gradients(vectors / lengths, harmonics(vectors / lengths), lengths)
    expected = torch.autograd.functional.jacobian(
        lambda v: harmonics(v / v.norm(dim=1, keepdim=True)).sum(0), vectors
    )
    np.testing.assert_allclose(found, expected.permute(1, 2, 0), atol=1e-10)


def rotations(order):
    """A quadrature over all rotations, in Euler angles."""
    cosines, weights = leggauss(order)
    turns = np.arange(2 * order) * np.pi / order
    angles = np.stack(np.meshgrid(turns, np.arccos(cosines), turns, indexing="ij"), -1)
    weights = np.broadcast_to(weights[:, None], angles.shape[:3])
    return Rotation.from_euler("ZYZ", angles.reshape(-1, 3)).as_matrix(), weights.ravel()


@pytest.mark.parametrize("similarity", [0, 0.6])
def test_the_product_of_spectra_is_the_squared_overlap_averaged_over_rotations(similarity):
    """The definition of SOAP, with no basis: two Gaussians of width σ overlap by exp(−d² / 4σ²)."""
    atom_sigma, (matrices, weights) = 0.5, rotations(13)

    def kernel(a, b):
        heights = np.outer(*[(1 - np.linalg.norm(each.positions, axis=1) / CUTOFF) ** 3 for each in (a, b)])
        heights *= np.where(a.numbers[:, None] == b.numbers, 1, similarity)
        gaps = a.positions[:, None] - (b.positions @ matrices)[:, None]
        return weights @ (heights * np.exp(-(gaps**2).sum(3) / (4 * atom_sigma**2))).sum((1, 2)) ** 2

    a, b = cluster("CH3O", 1), cluster("CO2H4", 2)
    expected = kernel(a, b) / np.sqrt(kernel(a, a) * kernel(b, b))
    found = spectra(make([1, 6, 8], 14, 12, atom_sigma, similarity), [a, b])
    assert 1 - found[0] @ found[len(a)] == pytest.approx(1 - expected, rel=1e-5)


@pytest.mark.parametrize("seed", range(3))
def test_rotation_reflection_translation_and_order_change_nothing(seed):
    soap, atoms, order = make([1, 6, 8]), cluster("C2H3O", seed), np.random.default_rng(seed).permutation(6)
    moved = atoms[order]
    moved.positions = 5 - Rotation.random(random_state=seed).apply(moved.positions)
    np.testing.assert_allclose(spectra(soap, [moved]), spectra(soap, [atoms])[order], atol=1e-12)


def test_a_crystal_is_the_middle_of_a_large_piece_of_it():
    soap, crystal = make([29]), bulk("Cu")
    piece = crystal * (5, 5, 5)
    piece.pbc = False
    np.testing.assert_allclose(spectra(soap, [crystal])[0], spectra(soap, [piece])[62], atol=1e-12)


def test_a_neighbour_leaves_without_a_step():
    dimers = [Atoms("H2", [(0, 0, 0), (0, 0, r)]) for r in (CUTOFF - 1e-3, CUTOFF, CUTOFF + 1)]
    found = spectra(make([1]), dimers)
    np.testing.assert_allclose(found, np.tile(found[-1], (6, 1)), atol=1e-10)


@pytest.mark.parametrize("elements", [2, 5, 6, 20, 89])
def test_elements_stay_distinct_in_few_channels(elements):
    vectors = element_channels(elements, 5, 0.0)
    overlaps = vectors @ vectors.T
    np.testing.assert_allclose(overlaps.diagonal(), 1)
    assert vectors.shape[1] <= 5
    assert (overlaps - np.eye(elements)).max() < 0.9


@pytest.mark.parametrize(("channels", "l_max"), [(5, 3), (3, 0), (3, 5)])
def test_both_kinds_of_derivative_match_finite_differences(channels, l_max, monkeypatch):
    monkeypatch.setattr(soap_module, "PAIRS", 40)
    cell = Atoms("CH2", cluster("CH2", 3).positions, cell=[[3, 0, 0], [1, 3.2, 0], [0, 0, 0]], pbc=[1, 1, 0])
    upright = Atoms("NO", [(0, 0, 0), (0, 0, 1.2)])
    dataset = Dataset.from_structures([cell, upright, Atoms("H"), cluster("CNOH2", 4)])
    soap, random = make([1, 6, 7, 8], l_max=l_max, channels=channels), np.random.default_rng(0)
    points = torch.tensor(random.normal(size=(2, spectra(soap, dataset).shape[1])))

    by_jacobians, by_gradients = torch.zeros(2, len(dataset.numbers), 3, 2, dtype=torch.float64)
    for batch in soap.environments(dataset):
        for run, gradients in batch.jacobians(soap.by_channel(points), batch.spectra @ points.T):
            Derivatives(by_jacobians, ()).add(gradients, *batch.ends(run), None)
        each = [batch.gradients(point.expand_as(batch.spectra)) for point in points]
        Derivatives(by_gradients, ()).add(torch.stack(each, 2), *batch.ends(), None)
    np.testing.assert_allclose(by_gradients, by_jacobians, atol=1e-11)

    for shift in 1e-5 * random.normal(size=(3, *dataset.positions.shape)):
        ahead, behind = (
            spectra(soap, replace(dataset, positions=dataset.positions + s)) for s in (shift, -shift)
        )
        change = points.numpy() @ (ahead - behind).sum(0) / 2
        np.testing.assert_allclose(-np.tensordot(shift, by_jacobians.numpy()), change, rtol=1e-6)

from dataclasses import replace

import numpy as np
import pytest
from ase.build import molecule
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.calculators.electrons import ElectronicState
from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.descriptors.force_field import ForceField, TwoWells
from mlpexplorer.descriptors.pairs import PairList, Pairs
from mlpexplorer.search.geometry.end_points import read_route
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.surrogate.curvature import modes_at
from mlpexplorer.search.surrogate.gaussian_process import GPSurrogate, pairs_along


@pytest.fixture(params=["slab", "molecule", "slab reaction", "molecule reaction"])
def fitted(request, hop):
    """A surface fitted to six rattled copies, its free coordinates, their calls, and four unseen calls."""
    atoms = hop[0] if "slab" in request.param else molecule("CH3CH2OH")
    space, random, calls = FreeCoordinates(atoms, not atoms.pbc.any()), np.random.default_rng(0), []
    pairs = Pairs(atoms.numbers, PairList.near(atoms, atoms.positions[None]), space.origin, space.basis)
    atoms.calc = EMT()
    for positions in space.positions(0.04 * random.normal(size=(10, space.size))):
        atoms.positions = positions
        calls.append(
            SinglePoint(positions, atoms.get_potential_energy(), atoms.get_forces(apply_constraint=False))
        )
    surface = GPSurrogate(pairs, space, calls[:2], 0.05, "reaction" in request.param).fit(calls[:6])
    return surface, space, calls[:6], calls[6:]


def coordinates(space, calls):
    return space.coordinates(np.array([call.positions for call in calls]))


def test_it_passes_through_its_data(fitted):
    surface, space, seen, _ = fitted
    energies, gradients = surface(coordinates(space, seen))
    assert energies == pytest.approx([call.energy for call in seen], abs=2e-3)
    assert -gradients == pytest.approx(space.components(np.array([call.forces for call in seen])), abs=5e-3)
    assert surface.sigmas(coordinates(space, seen)).max() < 2e-3


def test_sigma_covers_its_errors(fitted):
    surface, space, _, unseen = fitted
    points = coordinates(space, unseen)
    errors = surface(points)[0] - [call.energy for call in unseen]
    assert (np.abs(errors) < 3 * surface.sigmas(points)).all()


def test_gradients_match_finite_differences(fitted):
    surface, space, _, unseen = fitted
    point, steps = 4 * coordinates(space, unseen)[:1], 1e-5 * np.eye(space.size)
    numerical = (surface(point + steps)[0] - surface(point - steps)[0]) / 2e-5
    assert surface(point)[1][0] == pytest.approx(numerical, abs=1e-5)


def test_a_batch_equals_its_members(fitted):
    surface, space, _, unseen = fitted
    points = coordinates(space, unseen)
    assert surface(points)[1] == pytest.approx(np.concatenate([surface(point[None])[1] for point in points]))


@pytest.fixture(scope="module")
def keto_enol():
    initial, final = read_route(*mx.example("keto-enol")[:2], None, None, False, ElectronicState()).waypoints
    space = FreeCoordinates(initial, True)
    ends = space.coordinates(np.array([initial.positions, final.positions]))
    return initial, space, ends, pairs_along(initial, space, ends)


def test_the_prior_of_a_reaction_has_the_gradient_of_its_energy(keto_enol):
    _, space, ends, pairs = keto_enol
    field, random = ForceField(pairs, pairs(ends)[0], reaction=True), np.random.default_rng(0)
    point, weights = 0.6 * ends[0] + 0.4 * ends[1], random.normal(size=len(field.mean))
    distances, units = pairs(point[None])
    steps = 1e-5 * np.eye(space.size)
    numerical = weights @ (field(pairs(point + steps)[0])[0] - field(pairs(point - steps)[0])[0]) / 2e-5
    assert pairs.pull_back(field(distances)[1](weights[:, None]), units)[0] == pytest.approx(
        numerical, abs=1e-5
    )


def test_two_wells_have_both_ends_as_minima(keto_enol):
    _, space, ends, pairs = keto_enol
    wells = TwoWells(pairs, pairs(ends)[0])

    def surface(points):
        distances, units = pairs(points)
        values, derivatives = wells(distances)
        return wells.mean @ values, pairs.pull_back(derivatives(wells.mean[:, None]), units)

    assert surface(ends)[1] == pytest.approx(0, abs=1e-8)
    assert all(modes_at(surface, space, end)[0][0] > -1e-3 for end in ends)
    assert surface(ends.mean(0)[None])[0] > 0.5


def test_left_out_errors_single_out_a_shifted_energy(fitted):
    surface, space, seen, _ = fitted
    spoiled = [*seen[:3], replace(seen[3], energy=seen[3].energy + 0.3), *seen[4:]]
    refitted = GPSurrogate(surface.pairs, space, seen[:2], 0.05).fit(spoiled)
    errors, sigmas = refitted.left_out_errors(coordinates(space, seen))
    assert (errors / sigmas).argmax() == 3
    assert errors[3] == pytest.approx(0.3, abs=0.05)

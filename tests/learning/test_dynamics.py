"""The exploring dynamics against the exact distributions of simple surfaces."""

from types import SimpleNamespace

import numpy as np
import pytest
from ase import Atoms, units
from ase.constraints import FixAtoms, FixedPlane

from mlpexplorer.learning import dynamics
from mlpexplorer.learning.dynamics import Dynamics, Walker
from mlpexplorer.learning.selection import Doubts
from mlpexplorer.potentials.prediction import Prediction


def springs(stiffness):
    """Each atom is tied to the origin."""

    def predict(frames, relative):
        energies = np.bincount(frames.owners, stiffness / 2 * (frames.positions**2).sum(1))
        return Prediction(frames.sizes, energies, -stiffness * frames.positions)

    return SimpleNamespace(predict=predict)


@pytest.fixture
def reach(monkeypatch):
    """Trust the model within so many Å of the origin."""

    def limit(radius):
        def doubts(model, frames, prediction):
            radii = np.linalg.norm(frames.positions, axis=1)
            return Doubts(frames.positions, radii, radii * dynamics._STRANGE / radius, radii, False)

        monkeypatch.setattr(Doubts, "of", doubts)

    limit(np.inf)
    return limit


def run(model, walkers, strides, pressure=None):
    return Dynamics(model, walkers, pressure, 1.0, np.random.default_rng(0)).run(strides)[0]


def test_each_walker_has_its_own_temperature_whatever_the_masses(reach):
    walkers = [Walker(Atoms("H40"), 300), Walker(Atoms("Au30H30"), 900)]
    energies = np.mean([sample.energies for sample in run(springs(30.0), walkers, 400)[80:]], 0)
    np.testing.assert_allclose(energies / (1.5 * units.kB * np.array([40, 60])), [300, 900], rtol=0.05)


def test_constraints_hold(reach):
    atoms = Atoms("Cu3", np.ones((3, 3)), constraint=[FixAtoms([0]), FixedPlane(1, (1, 1, 0))])
    moves = run(springs(1.0), [Walker(atoms, 500)], 5)[-1].frames.positions - 1
    assert not moves[0].any() and abs(moves[1] @ [1, 1, 0]) < 1e-12 < np.abs(moves[1:]).min()


def test_an_ideal_gas_takes_its_volume_at_a_pressure(reach):
    atoms, pressure, temperature = Atoms("Ar4", cell=[1.5] * 3, pbc=True), 20.0, 1000
    samples = run(springs(0.0), [Walker(atoms, temperature)] * 30, 150, pressure)[30:]
    volume = np.mean([sample.frames.volumes for sample in samples])
    assert volume == pytest.approx(5 * units.kB * temperature / (pressure * units.GPa), rel=0.05)


def test_a_lost_walker_gives_its_first_frame_beyond_reach_and_goes_back(reach):
    reach(0.5)
    samples = run(
        springs(-1.0), [Walker(Atoms("H"), 300), Walker(Atoms("H", constraint=FixAtoms([0])), 300)], 20
    )
    lost, radii = (np.array([getattr(each, name) for each in samples]) for name in ("lost", "energies"))
    radii = np.sqrt(-2 * radii)
    assert lost[:, 0].sum() > 3 and not lost[:, 1].any()
    assert np.array_equal(radii > 0.5, lost) and radii.max() < 0.6

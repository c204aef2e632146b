"""What a search says of its path is true: its energies, its wells, its steps, and that there is no saddle."""

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import add_adsorbate, fcc100
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from scipy.signal import find_peaks

import mlpexplorer as mx
from mlpexplorer.search.classic import classic_neb


def energies(frames, calculator=None):
    found = []
    for atoms in frames:
        if calculator:
            atoms = atoms.copy()
            atoms.calc = calculator()
        found.append(atoms.get_potential_energy())
    return np.array(found) - found[0]


@pytest.fixture(scope="module")
def trap(relaxed):
    """Three sites of Au in a row on a rigid surface. Copper under the middle one makes it the deepest."""
    slab = fcc100("Au", size=(5, 3, 2), vacuum=5)
    step = slab.cell[0, 0] / 5
    site = slab.copy()
    add_adsorbate(site, "Au", 1.7, "hollow")
    middle = site.positions[-1] + (step, 0, 0)
    slab.symbols[np.argsort(np.linalg.norm(slab.positions - middle, axis=1))[:5]] = "Pt"
    slab.set_constraint(FixAtoms(range(len(slab))))
    return [relaxed(slab + Atoms("Au", [middle + np.array([hops * step, 0, 0])])) for hops in (-1, 0, 1)]


@pytest.fixture(scope="module")
def hops(trap):
    """Classic NEB's barriers into the trap and out of it."""
    return [classic_neb(*pair, EMT, images=7, fmax=0.01).barrier for pair in (trap[:2], trap[1:])]


def test_a_well_that_sets_the_rate_is_found_by_default(trap, hops, downward_modes, tmp_path):
    mx.ml_neb(trap[0], trap[2], EMT, folder=tmp_path)
    search = mx.load(tmp_path)
    (well,) = search.intermediates
    assert np.abs(well.positions - trap[1].positions).max() < 0.05
    assert energies([trap[1], well], EMT)[1] == pytest.approx(0, abs=0.002)
    assert downward_modes(well, EMT) == 0
    assert search.barrier == pytest.approx(hops[0], abs=0.005)
    assert search.effective_barrier == pytest.approx(hops[1], abs=0.005)
    assert search.effective_barrier > search.barrier + 0.05
    assert list(search.energies())[:2] == ["Barrier", "Effective barrier"]
    assert len(search.images) == 15


@pytest.mark.parametrize(
    "options", [{}, {"guide": EMT(asap_cutoff=True)}, {"evaluate": 3}], ids=["alone", "guided", "pooled"]
)
def test_steps_join_the_ends_through_true_minima(trap, hops, downward_modes, options):
    search = mx.ml_neb(trap[0], trap[2], EMT, verify="steps", **options)
    first, second = search.steps
    assert [first.barrier, second.barrier] == pytest.approx(hops, abs=0.005)
    assert first.final is second.initial is search.intermediates[0]
    assert [downward_modes(step.saddle, EMT) for step in search.steps] == [1, 1]
    states = [level.atoms for level in search.levels]
    assert [level.energy for level in search.levels] == pytest.approx(energies(states, EMT), abs=1e-6)
    true = [image.get_potential_energy() for image in search.images if not image.info["predicted"]]
    assert all(pytest.approx(state.get_potential_energy()) in true for state in states)


def test_steps_go_on_from_a_finished_search_and_from_any_call(long_hop, spy, tmp_path):
    ends = long_hop(2, 0)
    plain = mx.ml_neb(*ends, spy, folder=tmp_path)
    assert (plain.steps, plain.intermediates) == ([], [])
    assert plain.effective_barrier == plain.barrier
    for calls in range(plain.calls + 1, 40):
        search = mx.ml_neb(*ends, spy, verify="steps", max_calls=calls, folder=tmp_path)
        if search.converged:
            break
        assert (search.effective_barrier, search.steps) == (None, [])
    assert [step.barrier for step in search.steps] == pytest.approx([plain.barrier] * 2, abs=0.005)
    assert len({atoms.positions.tobytes() for atoms in spy.seen}) == search.calls + search.end_point_calls


def test_each_step_has_its_own_rate(trap, hops):
    search = mx.ml_neb(trap[0], trap[2], EMT, verify="steps")
    slowest, first = mx.analyse(search, EMT), mx.analyse(search, EMT, step=0)
    assert slowest.connects
    assert first.connects
    assert [first.zero_point_barrier, slowest.zero_point_barrier] == pytest.approx(hops, abs=0.02)


def test_one_step_is_one_step(hop):
    search = mx.ml_neb(*hop, EMT, verify="steps")
    assert [step.barrier for step in search.steps] == pytest.approx([search.barrier])
    assert not search.intermediates
    assert "Effective barrier" not in search.energies()


def test_separated_reactants_give_their_complexes_and_a_submerged_saddle(xtb):
    def umbrella(height):
        return [(1.03 * np.cos(angle), 1.03 * np.sin(angle), height) for angle in (0, 2.094, 4.189)]

    initial = Atoms("CH3BrCl", [(0, 0, 0), *umbrella(-0.35), (0, 0, 1.95), (0, 0, -9)])
    final = Atoms("CH3BrCl", [(0, 0, 0), *umbrella(0.35), (0, 0, 9), (0, 0, -1.78)])
    search = mx.ml_neb(initial, final, xtb(charge=-1), charge=-1)
    assert search.barrier < 0
    complexes = search.intermediates
    assert search.initial.get_distance(0, 5) > 7 > 4 > complexes[0].get_distance(0, 5)
    classic = classic_neb(*complexes, lambda: xtb(charge=-1), images=5)
    assert search.effective_barrier == pytest.approx(classic.barrier, abs=0.01)
    assert [step.saddle is None for step in search.steps] == [True, False, True]
    assert "above the highest saddle" in " ".join(search.notes)


@pytest.fixture
def reaction(test_data):
    return lambda name: [
        ase.io.read(test_data / f"reactions/{name}/{end}.traj") for end in ("initial", "final")
    ]


@pytest.mark.parametrize(
    ("name", "barrier"), [("birkholz_sulfolene", 0.1243), ("zimmerman_12", 1.0559), ("zimmerman_22", 1.76)]
)
def test_the_band_shows_what_the_calculator_gives_along_it(reaction, xtb, name, barrier):
    search = mx.ml_neb(*reaction(name), xtb)
    shown, true = energies(search.images), energies(search.images, xtb)
    assert search.barrier == pytest.approx(barrier, abs=0.02)
    assert true.max() < search.barrier + 0.05
    assert np.abs(shown - true).max() < 0.3
    assert len(find_peaks(-shown, prominence=0.05)[0]) <= len(find_peaks(-true, prominence=0.01)[0])
    assert not search.intermediates

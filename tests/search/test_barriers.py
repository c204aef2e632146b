"""Barriers against ASE's classic NEB and true Hessians, and the ways that a search can be fooled."""

import json
from functools import partial

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import bulk
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.constraints import FixCartesian, FixedLine, FixedPlane, FixScaled
from ase.mep import NEB
from ase.optimize import BFGS

import mlpexplorer as mx


def classic_barrier(initial, final, images=5):
    band = [initial.copy() for _ in range(images - 1)] + [final.copy()]
    for image in band:
        image.calc = EMT()
    neb = NEB(band, climb=True, method="improvedtangent")
    neb.interpolate(apply_constraint=True)
    assert BFGS(neb, logfile=None).run(fmax=0.01, steps=200)
    energies = [image.get_potential_energy() for image in band]
    return max(energies) - energies[0]


def test_hop_matches_classic_neb_and_reports_true_values(hop, spy):
    before = [atoms.copy() for atoms in hop]
    search = mx.ml_neb(*hop, spy, fmax=0.02)
    assert search.converged
    assert search.barrier == pytest.approx(classic_barrier(*hop), abs=0.003)
    assert search.calls == len(spy.seen) - 2 <= 8
    assert hop == before

    saddle, initial = search.saddle.copy(), hop[0]
    saddle.calc, initial.calc = EMT(), EMT()
    assert search.barrier == pytest.approx(saddle.get_potential_energy() - initial.get_potential_energy())
    assert search.saddle.get_forces() == pytest.approx(saddle.get_forces())
    assert np.linalg.norm(saddle.get_forces(), axis=1).max() < 0.02
    assert [image.info["predicted"] for image in search.images].count(False) == 3


def test_vacancy_in_bulk(relaxed):
    initial = bulk("Cu", cubic=True) * (2, 2, 2)
    hole = initial.pop(0).position
    final = initial.copy()
    final.positions[0] = hole
    ends = relaxed(initial), relaxed(final)
    assert mx.ml_neb(*ends, EMT).barrier == pytest.approx(classic_barrier(*ends, images=3), abs=0.01)


@pytest.mark.parametrize(
    "constraint",
    [
        FixCartesian(8, (False, False, True)),
        FixScaled(9, (True, False, True)),
        FixedPlane(10, (0, 1, 1)),
        FixedLine(-1, (1, 0, 0)),
    ],
    ids=lambda constraint: type(constraint).__name__,
)
def test_partial_constraints_hold_in_every_call(hop, spy, relaxed, constraint):
    initial, final = hop[0], hop[0].copy()
    final.positions[-1, 0] += initial.cell[0, 0] / 2
    for atoms in initial, final:
        atoms.constraints = [*atoms.constraints, constraint]
    ends = relaxed(initial), relaxed(final)
    search = mx.ml_neb(*ends, spy, fmax=0.02)
    assert search.barrier == pytest.approx(classic_barrier(*ends), abs=0.005)
    for atoms in spy.seen + search.images:
        allowed = ends[0].copy()
        allowed.set_positions(atoms.positions)
        assert allowed.positions == pytest.approx(atoms.positions, abs=1e-8)


def test_bundled_keto_enol_is_not_taken_for_a_minimum(xtb, downward_modes):
    search = mx.ml_neb(*mx.example("keto-enol"), images=9)
    assert search.barrier == pytest.approx(2.671, abs=0.01)
    assert downward_modes(search.saddle, xtb) == 1
    assert len(search.images) == 9


@pytest.mark.parametrize("name", ["vinyl_alcohol", "hcn", "h2co"])
@pytest.mark.parametrize("backwards", [False, True])
def test_narrow_barriers_that_slip_between_images(test_data, xtb, downward_modes, name, backwards):
    (folder,) = (test_data / "reactions").glob(f"{name}*")
    ends = [ase.io.read(folder / f"{end}.traj") for end in ("initial", "final")]
    search = mx.ml_neb(*ends[:: -1 if backwards else 1], xtb, images=9)
    barrier = search.reverse_barrier if backwards else search.barrier
    assert barrier == pytest.approx(
        json.loads((folder / "case.json").read_text())["reference_barrier_eV"], abs=0.02
    )
    assert downward_modes(search.saddle, xtb) == 1


def test_linear_end_points_are_bent_past_each_other(xtb, relaxed, downward_modes):
    hcn = relaxed(Atoms("HCN", [(0, 0, -1.06), (0, 0, 0), (0, 0, 1.14)]), xtb)
    hnc = relaxed(Atoms("HCN", [(0, 0, 2.16), (0, 0, 0), (0, 0, 1.16)]), xtb)
    search = mx.ml_neb(hcn, hnc, xtb)
    assert search.reverse_barrier > 1
    assert downward_modes(search.saddle, xtb) == 1


def test_a_minimum_in_the_middle_of_the_path_is_no_saddle(long_hop, downward_modes):
    """Two hops in a row: the first call lands on a point with no force at all."""
    search = mx.ml_neb(*long_hop(2, 0), EMT)
    assert "further steps" in search.notes[-1]
    assert search.barrier == pytest.approx(classic_barrier(*long_hop(1, 0)), abs=0.01)
    assert downward_modes(search.saddle, EMT) == 1


def test_a_hilltop_in_the_middle_of_the_path_is_no_saddle(long_hop, downward_modes):
    """A diagonal hop starts out over the top of an atom, where symmetry leaves no force."""
    search = mx.ml_neb(*long_hop(1, 1), EMT)
    assert search.barrier == pytest.approx(classic_barrier(*long_hop(1, 0)), abs=0.01)
    assert downward_modes(search.saddle, EMT) == 1


def test_a_downhill_path_has_no_barrier(hop):
    final = hop[0].copy()
    final.positions[-1, 0] += 0.5
    with pytest.warns(UserWarning, match=r"final state is not a minimum.*atom 12 \(Au\)"):
        search = mx.ml_neb(hop[0], final, EMT, relax_ends=False)
    assert (search.status, search.barrier, search.saddle) == ("no-barrier", None, None)
    with pytest.raises(mx.InputError, match="both fall into the same minimum"):
        mx.ml_neb(hop[0], final, EMT)


def noisy(size):
    class Noisy(EMT):
        random = np.random.default_rng(0)

        def calculate(self, *args, **kwargs):
            super().calculate(*args, **kwargs)
            self.results["forces"] += size * self.random.normal(size=self.results["forces"].shape)
            self.results["free_energy"] += size / 10 * self.random.normal()

    return Noisy


def test_the_noise_of_a_loose_scf_is_tolerated(hop):
    assert mx.ml_neb(*hop, noisy(0.005)).barrier == pytest.approx(classic_barrier(*hop), abs=0.01)


@pytest.mark.filterwarnings("ignore:The .* state is not a minimum")
def test_noise_above_fmax_ends_without_a_barrier(hop):
    search = mx.ml_neb(*hop, noisy(0.05), fmax=0.02, max_calls=25)
    assert search.status in ("stalled", "out-of-calls")
    assert search.barrier is None


def test_the_free_energy_counts_since_the_forces_belong_to_it(hop):
    class Smeared(EMT):
        def calculate(self, atoms, *args, **kwargs):
            super().calculate(atoms, *args, **kwargs)
            self.results["energy"] = self.results["free_energy"] + atoms.positions[-1, 2]

    assert mx.ml_neb(*hop, Smeared).barrier == pytest.approx(mx.ml_neb(*hop, EMT).barrier, abs=1e-6)


def test_a_given_path_chooses_the_way_round(hop):
    via = hop[0].copy()
    via.positions[-1] += (-hop[0].cell[0, 0] / 4, 0, 0.3)
    final = hop[1].copy()
    final.positions[-1, 0] -= hop[0].cell[0, 0]
    search = mx.ml_neb(hop[0], final, EMT, path=[via])
    assert search.saddle.positions[-1, 0] == pytest.approx(via.positions[-1, 0], abs=0.1)


def test_relaxing_the_ends_first_gives_the_same_barrier(hop):
    reference = mx.ml_neb(*hop, EMT, fmax=0.02).barrier
    for atoms in hop:
        atoms.positions[-1, 2] += 0.3
    search = mx.ml_neb(*hop, EMT, fmax=0.02, relax_ends=True)
    assert search.barrier == pytest.approx(reference, abs=0.003)
    assert search.end_point_calls > 2
    assert not search.warnings


def test_a_path_that_runs_close_to_a_plane(xtb, relaxed, downward_modes):
    """SiH2 takes up H2. Distances alone hardly see how this path bends."""
    silylene = [(0, 0, 0), (1.05, 1.05, 0), (1.05, -1.05, 0)]
    apart = relaxed(Atoms("SiHHHH", [*silylene, (-2.75, 0, 0.05), (-3.5, 0, 0.1)]), xtb)
    silane = relaxed(Atoms("SiHHHH", [*silylene, (-0.85, 0, -1.2), (-0.85, 0, 1.2)]), xtb)
    search = mx.ml_neb(apart, silane, xtb, max_calls=22)
    assert downward_modes(search.saddle, xtb) == 1


@pytest.mark.parametrize("formula", ["Ar4", "X4"])
def test_a_lennard_jones_cluster_in_reduced_units(relaxed, formula):
    """A tetrahedron turns inside out, through a rhombus."""
    initial = Atoms(formula, [(0, 0, 0), (1.12, 0, 0), (0.56, 0.97, 0), (0.56, 0.32, 0.9)])
    final = Atoms(formula, initial.positions * (1, 1, -1))
    calculator = partial(LennardJones, rc=5)
    search = mx.ml_neb(relaxed(initial, calculator), relaxed(final, calculator), calculator)
    assert search.barrier == pytest.approx(0.9266, abs=0.005)  # classic NEB's


def test_a_flat_top_in_a_curved_valley(relaxed):
    """Cu4 folds through a rhombus. On a straight line, stiff bonds hide the weak negative curvature."""
    initial = Atoms("Cu4", [(0, 0, 0), (2.4, 0, 0), (1.2, 2.1, 0), (1.2, 0.7, 1.9)])
    ends = relaxed(initial), relaxed(Atoms("Cu4", initial.positions * (1, 1, -1)))
    assert mx.ml_neb(*ends, EMT).barrier == pytest.approx(0.360, abs=0.003)  # classic NEB's

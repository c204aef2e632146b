"""`analyse` on one reactant, against ASE's own vibrations and thermochemistry."""

import json
from concurrent.futures import ThreadPoolExecutor

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.emt import EMT
from ase.thermochemistry import HarmonicThermo, IdealGasThermo
from ase.vibrations import Vibrations

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.search.analysis.bonding import is_state
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates

ROOM = 298.15


def eyring(free_energy, temperature=ROOM):
    return 2.0836619e10 * temperature * np.exp(-free_energy / (8.617333e-5 * temperature))


@pytest.fixture
def quanta(tmp_path_factory):
    """ASE's vibrational energies, by central differences."""

    def energies(atoms, calculator, indices=None):
        atoms = atoms.copy()
        atoms.calc = calculator()
        vibrations = Vibrations(atoms, indices, tmp_path_factory.mktemp("vibrations"))
        vibrations.run()
        return vibrations.get_energies()

    return energies


@pytest.fixture
def gas(quanta):
    """ASE's enthalpy and entropy at 1 bar, from so many of the highest modes."""

    def functions(atoms, calculator, modes, symmetry, shape="nonlinear"):
        energies = quanta(atoms, calculator)[-modes:] if modes else []
        bare, energy = Atoms(atoms.numbers, atoms.positions), atoms.get_potential_energy()
        thermo = IdealGasThermo(energies, shape, energy, bare, symmetry, 0, vib_selection="all")
        return np.array([thermo.get_enthalpy(ROOM, False), thermo.get_entropy(ROOM, 1e5, False)])

    return functions


def test_the_rate_tends_to_vineyards_and_the_analysis_resumes(hop, spy, tmp_path):
    search = mx.ml_neb(*hop, spy, fmax=0.01, folder=tmp_path)
    analysis, spent = mx.analyse(search, spy, temperature=3000), len(spy.seen)
    assert analysis.connects
    assert (analysis.frequencies < 0).sum() == 1
    prefactor = analysis.initial_frequencies.prod() / analysis.frequencies[1:].prod() * 100 * units._c
    assert analysis.rate == pytest.approx(prefactor * np.exp(-search.barrier / (units.kB * 3000)), rel=0.01)
    assert analysis.eyring_rate == analysis.rate
    swing = np.ptp(
        [frame.positions for frame in ase.io.read(tmp_path / "analysis/imaginary-mode.traj", ":")], axis=0
    )
    assert np.unravel_index(swing.argmax(), swing.shape) == (12, 0)
    colder = mx.analyse(search, spy, temperature=2)
    assert colder.calls == spent - search.calls - 2 - 1  # less the ends, and the check
    assert colder.free_energy_barrier == pytest.approx(colder.zero_point_barrier, abs=1e-6)
    assert len(spy.seen) == spent + 1
    assert mx.load(tmp_path).summary() == search.summary()


@pytest.mark.parametrize("indices", [None, [12], [-1, 8, 9]])
def test_an_adsorbate_has_ases_free_energy(hop, quanta, indices):
    search = mx.ml_neb(*hop, EMT, fmax=0.002)
    analysis, atoms = mx.analyse(search, EMT, 500, indices), sorted(np.arange(13)[indices or slice(8, 13)])
    top = HarmonicThermo(quanta(search.saddle, EMT, atoms)[1:], search.barrier)
    well = HarmonicThermo(quanta(search.initial, EMT, atoms))
    free = top.get_helmholtz_energy(500, False) - well.get_helmholtz_energy(500, False)
    entropy = top.get_entropy(500, verbose=False) - well.get_entropy(500, verbose=False)
    assert analysis.free_energy_barrier == pytest.approx(free, abs=2e-3)
    assert analysis.entropy_barrier == pytest.approx(entropy, abs=4e-6)
    assert analysis.eyring_rate == pytest.approx(eyring(free, 500), rel=0.05)
    assert analysis.connects and analysis.indices == (indices and atoms)
    assert analysis.calls <= 6 * len(atoms) + 10


def test_indices_that_miss_the_reaction_give_no_rate(hop):
    analysis = mx.analyse(mx.ml_neb(*hop, EMT), EMT, indices=[8])
    assert analysis.free_energy_barrier is analysis.eyring_rate is None
    assert "leave out atom 12 (Au)" in " ".join(analysis.notes)


def test_a_molecule_has_ases_frequencies_and_free_energy(xtb, quanta, gas):
    search = mx.ml_neb(*mx.example("keto-enol"), fmax=0.005)
    analysis, plain = mx.analyse(search, xtb), quanta(search.saddle, xtb) / units.invcm
    assert analysis.frequencies == pytest.approx([-plain[0].imag, *plain[7:].real], rel=0.025)
    change = (analysis.frequencies[1:].sum() - analysis.initial_frequencies.sum()) * units.invcm / 2
    assert analysis.zero_point_barrier == pytest.approx(search.barrier + change)
    enthalpy, entropy = gas(search.saddle, xtb, 14, 1) - gas(search.initial, xtb, 15, 1)
    assert analysis.enthalpy_barrier == pytest.approx(enthalpy, abs=5e-3)
    assert analysis.entropy_barrier == pytest.approx(entropy, abs=5e-6)
    assert analysis.eyring_rate == pytest.approx(eyring(analysis.free_energy_barrier), rel=1e-3)
    assert analysis.connects and analysis.calls <= 6 * 7


@pytest.mark.parametrize("box", [False, True])
def test_ammonia_gains_symmetry_as_it_inverts_also_in_a_box(xtb, relaxed, gas, box):
    initial = relaxed(molecule("NH3"), xtb)
    final = initial.copy()
    final.positions[:, 2] *= -1

    class Boxed(type(xtb())):  # the same surface, so that the same free energy is due
        def calculate(self, atoms, *arguments):
            super().calculate(Atoms(atoms.numbers, atoms.positions), *arguments)
            self.atoms = atoms.copy()

    for atoms in (initial, final) * box:
        atoms.center(vacuum=5)
        atoms.pbc = True
    search = mx.ml_neb(initial, final, Boxed(verbosity=0))
    analysis = mx.analyse(search, Boxed(verbosity=0))
    saddle, initial = search.saddle, search.initial
    enthalpy, entropy = gas(saddle, lambda: Boxed(verbosity=0), 5, 6) - gas(
        initial, lambda: Boxed(verbosity=0), 6, 3
    )
    assert analysis.symmetry_numbers == [3, 6] and analysis.connects and not analysis.mirror_saddle
    assert analysis.free_energy_barrier == pytest.approx(enthalpy - ROOM * entropy, abs=5e-3)
    assert analysis.rate > 1.5 * analysis.eyring_rate  # which has no symmetry numbers


@pytest.fixture(scope="module")
def addition(xtb, relaxed):
    """H2 adds to CO, and the two start as a loose complex."""
    initial = Atoms("COH2", [(0, 0, 0), (1.13, 0, 0), (-1.0, 2.6, 0), (-1.6, 3.1, 0)])
    final = Atoms("COH2", [(0, 0, 0), (1.2, 0, 0), (-0.58, -0.94, 0), (-0.58, 0.94, 0)])
    guess = Atoms("COH2", [(0, 0, 0), (1.16, 0, 0), (-1.05, 0.3, 0), (-0.6, 1.5, 0)])
    return mx.ml_neb(initial, relaxed(final, xtb), xtb, path=[guess])


def test_two_molecules_have_a_second_order_rate(addition, xtb, gas):
    analysis = mx.analyse(addition, xtb)
    parts = [mx.ml_minimize(molecule(name), xtb, fmax=0.002).minimum for name in ("CO", "H2")]
    apart = gas(parts[0], xtb, 1, 1, "linear") + gas(parts[1], xtb, 1, 2, "linear")
    enthalpy, entropy = gas(addition.saddle, xtb, 5, 1) - apart
    assert analysis.connects
    assert analysis.bimolecular.free_energy_barrier == pytest.approx(enthalpy - ROOM * entropy, abs=0.015)
    assert analysis.bimolecular.entropy_barrier == pytest.approx(entropy, abs=5e-6)
    per_litre = 24.79 * eyring(analysis.bimolecular.free_energy_barrier)  # L/mol at 1 bar
    assert analysis.bimolecular.rate == pytest.approx(per_litre, rel=1e-3)
    assert "L/(mol s)" in analysis.rows()["Second-order rate"]
    assert json.loads(json.dumps(analysis.summary()))["bimolecular"]["symmetry_numbers"] == [1, 2, 1]


def test_a_loose_molecule_may_shift_but_not_react(addition):
    initial, final = addition.initial, addition.final
    space, shifted = FreeCoordinates(initial, molecule=True), initial.copy()
    shifted.positions[2:] += 0, 0.5, 0.9
    assert space.distance(shifted.positions, initial.positions) > 0.1
    assert is_state(shifted, initial, final, space)
    shifted.positions[2] = shifted.positions[0] - (1.1, 0, 0)
    assert not is_state(shifted, initial, final, space)


def test_an_ion_needs_its_own_reactants(xtb, gas, tmp_path):
    def complex_of(height, leaving, coming):
        hydrogens = [(1.03 * np.cos(turn), 1.03 * np.sin(turn), height) for turn in np.arange(3) * 2.0944]
        return Atoms("CH3BrCl", [(0, 0, 0), *hydrogens, (0, 0, leaving), (0.02, 0, -coming)])

    def anion():
        return xtb(charge=-1, max_iterations=60)

    search = mx.ml_neb(complex_of(-0.3, 2.0, 3.0), complex_of(0.3, 3.2, 1.85), anion, folder=tmp_path)
    alone = mx.analyse(search, anion)  # far apart, xTB moves a tenth of the charge to the molecule
    assert alone.bimolecular is None and alone.eyring_rate and "reactants=" in " ".join(alone.notes)
    reactants = [complex_of(-0.3, 2.0, 3.0)[:5], Atoms("Cl")]
    reactants[0].calc, reactants[1].calc = xtb(), anion()
    apart = gas(mx.ml_minimize(reactants[0], xtb).minimum, xtb, 9, 3) + gas(
        reactants[1], anion, 0, 1, "monatomic"
    )
    enthalpy, entropy = gas(search.saddle, anion, 11, 3) - apart
    analysis = mx.analyse(search, anion, reactants=reactants)
    assert mx.analyse(search, anion, reactants=reactants).summary() == analysis.summary()
    assert analysis.bimolecular.free_energy_barrier == pytest.approx(enthalpy - ROOM * entropy, abs=0.01)
    assert analysis.bimolecular.barrier < 0 < analysis.free_energy_barrier
    with pytest.raises(mx.InputError, match="differ in their atoms"):
        mx.analyse(search, anion, reactants=reactants[:1] * 2)


def test_two_free_coordinates_have_two_modes(tmp_path, capsys):
    words = ["neb", "--example", "au-on-al", "--analyse", "--temperature", "400", "--out", str(tmp_path)]
    assert main([*words, "--json"]) == 0
    analysis = json.loads(capsys.readouterr().out)["analysis"]
    assert np.sign(analysis["frequencies"]).tolist() == [-1, 1]
    assert main(words) == 0
    out = capsys.readouterr().out
    assert f"{analysis['free_energy_barrier']:.3f} eV" in out and "harmonic at 400 K" in out


def test_an_executor_gets_both_hessians_in_one_round(hop):
    search, lines = mx.ml_neb(*hop, EMT), []
    with ThreadPoolExecutor(2) as executor:
        parallel = mx.analyse(search, EMT, executor=executor, log=lines.append)
    assert "30 more" in lines[0] and len(lines) <= 5
    assert parallel.free_energy_barrier == pytest.approx(mx.analyse(search, EMT).free_energy_barrier)


def test_a_failed_call_stops_it_and_is_made_again(hop, spy, tmp_path):
    class Flaky(spy):
        def calculate(self, *arguments):
            super().calculate(*arguments)
            if len(self.seen) == failing:
                raise RuntimeError("no convergence")

    failing = -1
    search = mx.ml_neb(*hop, Flaky, folder=tmp_path)
    failing = len(spy.seen) + 5
    with pytest.raises(mx.CalculatorError, match="no convergence"):
        mx.analyse(search, Flaky)
    calls = mx.analyse(search, Flaky).calls
    assert len(spy.seen) == failing - 5 + calls + 3  # two checks, and the failure


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"temperature": 0}, "positive number of kelvin"),
        ({"temperature": "hot"}, "positive number of kelvin"),
        ({"indices": []}, "list of atoms"),
        ({"indices": [1.5]}, "list of atoms"),
        ({"indices": [13]}, "atoms are 0 to 12"),
        ({"indices": [0, 12]}, "atom 0, which is fixed"),
        ({"step": 1}, "no saddle in step 1"),
        ({"reactants": [None, None]}, "two ase.Atoms"),
    ],
)
def test_a_mistake_costs_no_call(hop, spy, options, message):
    search = mx.ml_neb(*hop, spy)
    spy.seen.clear()
    with pytest.raises(mx.InputError, match=message):
        mx.analyse(search, spy, **options)
    assert not spy.seen


@pytest.mark.parametrize(
    "words", ["--analyse --indices 5-2", "--analyse --indices 8-99", "--temperature 400"]
)
def test_the_command_refuses_a_mistake_before_the_search(words, tmp_path):
    assert main(["neb", "--example", "au-on-al", "--out", str(tmp_path), *words.split()]) == 2
    assert not list(tmp_path.iterdir())


def test_another_calculator_or_no_saddle_is_refused(hop):
    with pytest.raises(mx.InputError, match=r"belongs to another calculator.*asap_cutoff was not set"):
        mx.analyse(mx.ml_neb(*hop, EMT), EMT(asap_cutoff=True))
    with pytest.raises(mx.InputError, match="no saddle"):
        mx.analyse(mx.ml_neb(*hop, EMT, max_calls=1), EMT)


def test_a_gas_over_a_surface_loses_its_entropy(hop, quanta, gas):
    search, slab, gold = mx.ml_neb(*hop, EMT, fmax=0.002), hop[0][:12], Atoms("Au")
    slab.calc, gold.calc = EMT(), EMT()
    clean = mx.ml_minimize(slab, EMT, fmax=0.002).minimum
    top = HarmonicThermo(quanta(search.saddle, EMT, range(8, 13))[1:], search.saddle.get_potential_energy())
    well = HarmonicThermo(quanta(clean, EMT, range(8, 12)), clean.get_potential_energy())
    enthalpy, entropy = gas(gold, EMT, 0, 1, "monatomic") + np.array([0, units.kB * np.log(2)])  # a doublet
    free = top.get_helmholtz_energy(ROOM, False) - well.get_helmholtz_energy(ROOM, False)
    analysis = mx.analyse(search, EMT, reactants=[slab, gold])
    assert analysis.bimolecular.free_energy_barrier == pytest.approx(
        free - enthalpy + ROOM * entropy, abs=5e-3
    )
    assert analysis.bimolecular.rate is None and "outrun the collisions" in " ".join(analysis.notes)

"""Charge and spin reach the calculator, or are refused."""

import json
import subprocess
import sys
from pathlib import Path

import ase.io
import pytest
import torch
from ase import Atoms
from ase.build import molecule
from ase.calculators.emt import EMT
from ase.calculators.mixing import SumCalculator
from ase.calculators.orca import ORCA, OrcaProfile
from ase.calculators.vasp import Vasp

import mlpexplorer as mx
from mlpexplorer.calculators.electrons import settle_state
from mlpexplorer.calculators.pyscf import PySCF
from mlpexplorer.cli import COMMANDS, main

FACTORIES = """
from tblite.ase import TBLite

def bare():
    return TBLite(verbosity=0)

def told(charge=0, multiplicity=1):
    return TBLite(verbosity=0, charge=charge, multiplicity=multiplicity)

def neutral():
    return TBLite(verbosity=0, charge=0)
"""


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def xtb():
    tblite = pytest.importorskip("tblite.ase")
    Path("own.py").write_text(FACTORIES)
    return lambda **parameters: tblite.TBLite(verbosity=0, **parameters)


@pytest.fixture
def pyscf():
    return pytest.importorskip("pyscf")


@pytest.fixture
def run(capsys):
    """The exit code, and what a command printed."""

    def command(*words):
        code = main(
            [part for word in words for part in (word.split() if isinstance(word, str) else [str(word)])]
        )
        return code, *capsys.readouterr()

    return command


def bare(name, **info):
    """Without the moments that ASE's radicals come with."""
    atoms = molecule(name)
    return Atoms(atoms.numbers, atoms.positions, info=info)


@pytest.mark.parametrize(
    ("folder", "pattern", "options", "charge", "barrier"),
    [
        ("charge-in-comment", "{}.xyz", "", 0, 2.671),
        ("charge-in-input-file", "{}.gjf", "", -1, 0.460),
        ("charge-in-input-file", "{}.inp", "", -1, 0.460),
        ("xyz-numbers-or-labels", "{}_numbers.xyz", "--charge -1", -1, 0.460),
        ("xyz-numbers-or-labels", "{}_labels.xyz", "-p charge=-1", -1, 0.460),
    ],
)
def test_users_files_give_their_barrier(test_data, xtb, run, folder, pattern, options, charge, barrier):
    files = [test_data / "native" / folder / pattern.format(end) for end in "rp"]
    code, out, err = run("neb", *files, "--calculator xtb --json", options)
    assert code == 0
    assert json.loads(out)["barrier"] == pytest.approx(barrier, abs=0.003)
    assert err.startswith(f"Running with charge {charge}, multiplicity 1.\n")


@pytest.mark.parametrize(
    ("comment", "state"),
    [
        ("neutral, charge 0", (0, 2)),
        ("charge -1", (-1, 1)),
        ("charge: -1", (-1, 1)),
        ("charge +1 multiplicity 3", (1, 3)),
        ("charge=1 spin=3", (1, 3)),
    ],
)
def test_a_comment_means_what_it_says(xtb, comment, state):
    Path("oh.xyz").write_text(f"2\n{comment}\nO 0 0 0\nH 0 0 1\n")
    start = mx.ml_minimize("oh.xyz", xtb(), max_calls=1).initial
    right = xtb(charge=state[0], multiplicity=state[1]).get_potential_energy(Atoms("OH", start.positions))
    assert start.get_potential_energy() == pytest.approx(right, abs=1e-5)
    assert (start.info["charge"], start.info["multiplicity"]) == state


@pytest.mark.parametrize(
    ("suffix", "write", "line"),
    [
        ("gjf", "job.gjf", "-1 1"),
        ("inp", "job.gjf", "-1 1"),
        ("inp", "job.inp", "* xyz -1 1"),
        ("gjf", "a.inp", "* xyz -1 1"),
    ],
)
def test_ask_writes_the_state_that_it_read(test_data, run, suffix, write, line):
    files = [test_data / "native/charge-in-input-file" / f"{end}.{suffix}" for end in "rp"]
    code, out, _ = run("ask", *files, "--json --write", write)
    jobs = json.loads(out)["jobs"]
    assert (code, len(jobs)) == (3, 2)
    assert all(line in Path(job).read_text().splitlines() for job in jobs)


@pytest.mark.parametrize("write", ["job.gjf", "job.inp"])
def test_ask_writes_no_impossible_state(test_data, run, write):
    files = [test_data / "native/xyz-numbers-or-labels" / f"{end}_labels.xyz" for end in "rp"]
    assert "odd number of electrons" in run("ask", *files, "--write", write)[2]
    jobs = json.loads(run("ask", *files, "--charge 0 --json --write", write)[1])["jobs"]
    assert "0 2\n" in Path(jobs[0]).read_text()


@pytest.mark.parametrize("command", ["minimize", "dimer"])
@pytest.mark.parametrize("calculator", ["xtb", "own.py:bare", "own.py:told"])
def test_the_options_reach_a_search(xtb, run, command, calculator):
    bare("NH2").write("a.xyz")
    run(command, "a.xyz --charge 1 --multiplicity 3 --max-calls 1 --out run --calculator", calculator)
    right = xtb(charge=1, multiplicity=3).get_potential_energy(bare("NH2"))
    assert abs(right - xtb(charge=1).get_potential_energy(bare("NH2"))) > 0.1
    assert mx.load("run").initial.get_potential_energy() == pytest.approx(right, abs=1e-5)


@pytest.mark.parametrize("calculator", ["xtb", "own.py:bare"])
def test_the_options_reach_sample(xtb, run, calculator):
    bare("NH2").write("a.xyz")
    words = "sample a.xyz --frames 2 --interval 1 --equilibration 0 --out b.xyz --calculator", calculator
    assert "odd number of electrons" in run(*words)[2]
    code, _, err = run(*words, "--charge 1 --multiplicity 3")
    assert (code, err) == (0, "Running with charge 1, multiplicity 3.\n")
    data = mx.read_dataset("b.xyz")
    frame = Atoms(data[1].numbers, data[1].positions)
    assert data.energies[1] == pytest.approx(
        xtb(charge=1, multiplicity=3).get_potential_energy(frame), abs=1e-4
    )


@pytest.fixture
def dications(xtb):
    """A data set that states its charge, and a model of it. Without the charge, it would pass for water."""
    frames = [bare("H2O", charge=2) for _ in range(14)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.03, seed=seed)
        atoms.calc = xtb(charge=2)
        atoms.get_forces()
    ase.io.write("ions.xyz", frames)
    mx.train("kreg", mx.read_dataset("ions.xyz"), sigma=1.0).save("model.mlp")
    return frames


def test_a_data_sets_charge_reaches_probe_and_curves(dications, xtb, run):
    code, out, _ = run("probe model.mlp ions.xyz --femtoseconds 5 --json --calculator own.py:bare")
    point, atoms = json.loads(out)["bonds"][0]["scan"][25], dications[0].copy()
    atoms.set_distance(0, 1, point["distance"], fix=0)
    right = xtb(charge=2).get_potential_energy(atoms) - dications[0].get_potential_energy()
    assert (code, point["reference"]) == (0, pytest.approx(right, abs=1e-4))
    words = "curves ions.xyz --methods kreg --sizes 6 --repeats 1 --json --calculator own.py:bare --plots"
    (reference,) = json.loads(run(words)[1])["references"]
    assert reference["force_rmse"] < 1e-3
    dications[3].info["charge"] = 0
    ase.io.write("mixed.xyz", dications)
    assert "with charge 0" in run("probe model.mlp mixed.xyz --frame 3 --femtoseconds 5 --calculator xtb")[2]
    assert (
        "The frames differ in charge" in run("curves mixed.xyz --methods kreg --sizes 6 --calculator xtb")[2]
    )
    assert "need a --calculator" in run("probe model.mlp ions.xyz --charge 2")[2]


def test_what_would_be_dropped_is_refused(dications, run):
    bare("H2O").write("a.xyz")
    for words, message in [
        ("a.xyz --calculator model.mlp --charge 2", "charge 2 would not reach"),
        ("a.xyz --calculator model.mlp --multiplicity 3", "multiplicity 3 would not reach"),
        ("ions.xyz --calculator emt", "charge 2 would not reach EMT"),
        ("ions.xyz --calculator own.py:neutral", "2 in the structure, and 0 in the calculator"),
        ("ions.xyz --calculator xtb -p charge=1", "2 in the structure, and 1 in the calculator"),
        ("a.xyz --calculator xtb --multiplicity 2", "10 electrons cannot have multiplicity 2"),
        ("a.xyz --calculator xtb -p mult=3", "would ignore the parameter 'mult'"),
    ]:
        for command in "minimize", "sample --out b.xyz":
            code, _, err = run(command, words)
            assert (code, message in err) == (2, True), err
    assert run("minimize ions.xyz --calculator model.mlp --charge 0 --multiplicity 1 --max-calls 1")[0] != 2


class Reader(EMT):
    """Reads `info` as MACE and fairchem do, where `spin` is the multiplicity."""

    def __init__(self, reads=("charge", "spin")):
        super().__init__()
        self.reads = reads

    def calculate(self, atoms, *arguments):
        super().calculate(atoms, *arguments)
        self.seen = {"charge": atoms.info.get("charge", 0), "spin": atoms.info.get("spin", 1)}
        for name in "energy", "free_energy":
            self.results[name] += sum(self.seen[key] for key in self.reads)


def network(*reads):
    calculator = Reader(reads)
    calculator.models = [torch.nn.Identity()]
    return calculator


@pytest.mark.parametrize("make", [Reader, lambda: network("charge", "spin")])
def test_a_pretrained_potential_gets_the_state_however_it_is_given(make):
    charged = bare("OH")
    charged.set_initial_charges([-1, 0])
    for atoms, options, charge, spin in [
        (bare("O2"), {"multiplicity": 3}, 0, 3),
        (bare("O2", spin=3), {}, 0, 3),
        (bare("O2", spin=3), {"multiplicity": 1}, 0, 1),
        (bare("O2", multiplicity=3), {}, 0, 3),
        (bare("O2"), {"charge": -1}, -1, 2),
        (molecule("O2"), {}, 0, 3),
        (molecule("O2"), {"charge": 0}, 0, 3),
        (charged, {}, -1, 1),
    ]:
        mx.ml_minimize(atoms, calculator := make(), max_calls=1, **options)
        assert calculator.seen == {"charge": charge, "spin": spin}
        assert {type(value) for value in calculator.seen.values()} == {int}  # as fairchem insists


def test_a_pretrained_potential_that_ignores_the_state_is_refused():
    for calculator, state, dropped in [
        (network(), {"charge": -1}, "The charge -1 would"),
        (network("charge"), {"charge": 1, "multiplicity": 3}, "The multiplicity 3 would"),
        (SumCalculator([network(), EMT()]), {"charge": -1}, "The charge -1 would"),
    ]:
        with pytest.raises(mx.InputError, match=f"{dropped} .* pass charge=0, multiplicity=2"):
            settle_state(bare("OH", **state), calculator)
    assert settle_state(bare("OH", charge=0, multiplicity=2), network()) == (0, 2)
    assert settle_state(molecule("O2"), network()) == (None, None)  # moments alone are only a guess


def test_a_users_wrapper_may_read_what_the_calculator_inside_it_does_not():
    calculator = Reader()
    calculator.inner = EMT()
    assert settle_state(bare("OH", charge=-1), calculator) == (-1, 1)
    with pytest.raises(mx.InputError, match="would not reach EMT"):
        settle_state(bare("OH", charge=-1), SumCalculator([EMT(), EMT()]))


def test_a_code_must_be_given_its_own_keywords():
    def orca(**keywords):
        return ORCA(profile=OrcaProfile("orca"), **keywords)

    charged = bare("OH")
    charged.set_initial_charges([-1, 0])
    for atoms, calculator, advice in [
        (bare("OH", charge=-1), orca(), "Give it charge=-1"),
        (charged, orca(), "Give it charge=-1"),
        (molecule("O2"), orca(), "Give it mult=3"),
        (bare("O2", multiplicity=3), Vasp(), "Give it nupdown=2"),
    ]:
        with pytest.raises(mx.InputError, match=advice):
            settle_state(atoms, calculator)
    assert settle_state(charged, orca(charge=-1)).charge == -1
    assert settle_state(bare("O2", multiplicity=3), Vasp(nupdown=2)).multiplicity == 3


def test_gpaw_must_hold_the_moment():
    def gpaw(**parameters):
        return type("GPAW", (EMT,), {"__module__": "gpaw.calculator"})(**parameters)

    with pytest.raises(mx.InputError, match="fixmagmom"):
        settle_state(bare("O2", multiplicity=3), gpaw())
    settle_state(atoms := bare("O2", multiplicity=3), gpaw(occupations={"fixmagmom": True}))
    assert atoms.get_initial_magnetic_moments().sum() == 2


def test_the_state_is_printed_before_the_first_call():
    lines = []

    class Loud(Reader):
        def calculate(self, *arguments):
            lines.append("call")
            super().calculate(*arguments)

    mx.ml_minimize(bare("OH"), Loud, charge=-1, max_calls=1, log=lines.append)
    assert lines[:2] == ["Running with charge -1, multiplicity 1.", "call"]


@pytest.mark.parametrize("calculator", ["xtb", "pyscf -p xc=HF -p basis=sto-3g"])
def test_an_odd_electron_count_is_a_question(xtb, pyscf, run, calculator):
    bare("OH").write("a.xyz")
    words = "minimize a.xyz --max-calls 1 --calculator", calculator
    code, _, err = run(*words)
    assert (code, "--charge -1" in err, "--multiplicity 2" in err) == (2, True, True)
    assert not Path("runs").exists()
    for number, answer in enumerate(["--multiplicity 2", "--charge 0", "--charge -1"]):
        run(*words, answer, f"--out {number}")
    radical, neutral, ion = (mx.load(name).initial.get_potential_energy() for name in "012")
    assert radical == pytest.approx(neutral, abs=1e-5)
    assert abs(ion - radical) > 1


def test_pyscf_gets_the_multiplicity(pyscf, run):
    atoms = bare("O2")
    atoms.write("a.xyz")
    assert (
        run("minimize a.xyz --calculator pyscf -p xc=HF -p basis=sto-3g --multiplicity 3 --out run")[0] == 0
    )
    triplet = pyscf.M(atom=list(zip("OO", atoms.positions, strict=True)), spin=2, verbose=0).UHF().kernel()
    assert mx.load("run").initial.get_potential_energy() == pytest.approx(
        triplet * ase.units.Hartree, abs=1e-4
    )


def test_pyscfs_own_adapter_takes_the_state_from_its_molecule(pyscf):
    adapter = pytest.importorskip("pyscf.pbc.tools.pyscf_ase").PySCF
    singlet = adapter(method=pyscf.M(atom="O 0 0 0; O 0 0 1.2", verbose=0).HF())
    with pytest.raises(mx.InputError, match="3 in the structure, and 1 in the calculator"):
        settle_state(bare("O2", multiplicity=3), singlet)
    anion = adapter(method=pyscf.M(atom="O 0 0 0; H 0 0 1", charge=-1, verbose=0).HF())
    assert settle_state(bare("OH"), anion) == (-1, 1)


@pytest.mark.parametrize(
    ("symbols", "length", "settings"),
    [
        ("HI", 1.62, {"xc": "HF", "basis": "def2-SVP"}),
        ("HI", 1.66, {"xc": "LDA", "basis": "lanl2dz"}),
        ("OH", 0.98, {"xc": "HF", "basis": "6-31G", "multiplicity": 2}),
    ],
)
def test_pyscf_forces_are_small_near_equilibrium_and_match_its_energy(pyscf, symbols, length, settings):
    def at(distance):
        return Atoms(symbols, [(0, 0, 0), (0, 0, distance)], calculator=PySCF(**settings))

    force = at(length).get_forces()[1, 2]
    slope = (at(length + 0.002).get_potential_energy() - at(length - 0.002).get_potential_energy()) / 0.004
    assert abs(force) < 1
    assert force == pytest.approx(-slope, abs=0.002)


def test_a_valence_basis_without_a_known_core_potential_is_refused(pyscf):
    with pytest.raises(mx.InputError, match="no core for O"):
        mx.ml_minimize(bare("H2O"), PySCF(basis="gth-dzvp"))


@pytest.mark.parametrize("command", COMMANDS)
def test_no_two_options_clash(command, capsys):
    with pytest.raises(SystemExit) as stop:
        main([command, "--help"])
    text = capsys.readouterr().out
    assert stop.value.code == 0
    if command in ("neb", "dimer", "minimize", "ask", "sample", "probe", "curves"):
        assert all(f"\n  --{name} " in text for name in ("format", "elements", "charge", "multiplicity"))


def test_help_loads_no_torch():
    script = """
import contextlib, sys
from mlpexplorer.cli import main
for words in [], ["neb"], ["ask"], ["tell"], ["minimize"], ["sample"]:
    with contextlib.suppress(SystemExit):
        main([*words, "--help"])
    assert not {"torch", "panel"} & set(sys.modules), words
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr

"""Real pw.x and GPAW.

MLPEXPLORER_TEST_CODES may name a conda prefix with both, as `.ci/run` makes it. Otherwise pw.x and mpirun are
taken from PATH, and GPAW from this Python. ESPRESSO_PSEUDO names the folder of pseudopotentials.
"""

import json
import os
import re
import shlex
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.espresso import Espresso, EspressoProfile
from ase.calculators.lj import LennardJones
from ase.calculators.mixing import SumCalculator
from ase.calculators.singlepoint import SinglePointCalculator
from ase.constraints import FixAtoms
from ase.units import Rydberg

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.curves.references import score_reference
from mlpexplorer.diagnostics.stability import calculator_of

PREFIX = os.environ.get("MLPEXPLORER_TEST_CODES")
BIN = PREFIX and str(Path(PREFIX, "bin").absolute())
PSEUDO = Path(os.environ.get("ESPRESSO_PSEUDO", "/usr/share/espresso/pseudo"))  # Debian's
POTENTIALS = {"Al": "Al.pz-vbc.UPF", "As": "As.pz-bhs.UPF", "H": "H.pz-vbc.UPF"}
ENVIRONMENT = {
    "OMP_NUM_THREADS": "1",
    # Open MPI: on one machine, where looking for networks takes longer than a call, and maybe in a container.
    "OMPI_MCA_pml": "ob1",
    "OMPI_MCA_btl": "^tcp,ofi,uct,openib",
    "OMPI_MCA_mpi_yield_when_idle": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
}


def required(found, what):
    if not found:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(f"{what} is not installed")
    return found


@pytest.fixture(autouse=True)
def workplace(tmp_path, monkeypatch):
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]), prepend=os.pathsep)
    monkeypatch.delenv("ESPRESSO_TMPDIR", raising=False)
    if BIN:
        monkeypatch.setenv("PATH", BIN, prepend=os.pathsep)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def two_ranks():
    return [required(shutil.which("mpirun"), "mpirun"), "-np", "2"]


@pytest.fixture
def pw():
    """Makes calculators for arsine, with the pseudopotentials in ./pseudo."""
    required(shutil.which("pw.x"), "pw.x")
    required(all((PSEUDO / name).is_file() for name in POTENTIALS.values()), "quantum-espresso-data")
    Path("pseudo").mkdir()
    for name in POTENTIALS.values():
        shutil.copy(PSEUDO / name, "pseudo")

    def pw(command="pw.x", pseudo_dir="pseudo", **settings):
        settings = {"ecutwfc": 10, "conv_thr": 1e-9} | settings
        profile = EspressoProfile(command, pseudo_dir)
        return Espresso(profile=profile, pseudopotentials=POTENTIALS, input_data=settings)

    return pw


@pytest.fixture(scope="module")
def python():
    """One that has GPAW."""
    python = shutil.which("python", path=BIN) if BIN else sys.executable
    found = python and not subprocess.run([python, "-c", "import gpaw"], capture_output=True).returncode
    return required(found, "GPAW") and python


def execute(*command):
    done = subprocess.run(command, capture_output=True, text=True, timeout=600, stdin=subprocess.DEVNULL)
    assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
    return done.stdout


def arsine(height):
    """Arsenic above a fixed triangle, in a cell with its symmetry. Its saddle is at height 0."""
    ring = [[1.4 * np.cos(angle), 1.4 * np.sin(angle), 0] for angle in np.radians([30, 150, 270])]
    atoms = Atoms("H3As", [*ring, [0, 0, height]], cell=[5.2, 5.2, 4.6, 90, 90, 120], pbc=True)
    atoms.positions += atoms.cell.cartesian_positions([[0, 0, 0.5]])
    atoms.set_constraint(FixAtoms([0, 1, 2]))
    return atoms


def write_ends(height):
    for name, side in ("initial", 1), ("final", -1):
        ase.io.write(f"{name}.traj", arsine(side * height))


def ask_and_tell(template, run_job, capsys):
    """The last answer of `ask`, once every job has been run."""
    for _ in range(20):
        capsys.readouterr()
        code = main(["ask", "initial.traj", "final.traj", "--out", "jobs", "--write", template, "--json"])
        answer = json.loads(capsys.readouterr().out)
        if code != 3:
            return answer
        assert main(["tell", "jobs", *(str(run_job(Path(job))) for job in answer["jobs"])]) == 0
    pytest.fail("the search did not end")


PW_HEIGHT, GPAW_HEIGHT = 0.736, 0.756  # Å; near enough to the minima that no call is spent on relaxing them


def printed_energy(output):
    """pw.x's last, without ASE or our readers."""
    return float(re.findall(r"(?m)^!!? +total energy += +(\S+)", Path(output).read_text())[-1]) * Rydberg


def by_hand(atoms, calculator):
    calculator.directory = Path("by-hand")
    calculator.profile.pseudo_dir = str(Path("pseudo").absolute())
    calculator.get_potential_energy(atoms)
    return printed_energy("by-hand/espresso.pwo")


def pw_barrier(pw):
    return pytest.approx(by_hand(arsine(0), pw()) - by_hand(arsine(PW_HEIGHT), pw()), abs=2e-3)


def test_the_manuals_pw_script_gives_hydrogens_barrier_on_aluminium(pw, manual, test_data):
    for name in ("initial.traj", "final.traj"):
        shutil.copy(test_data / "native/qe-h-on-al100" / name, name)
    exec(manual("Quantum ESPRESSO"), names := {})
    search = names["search"]
    assert search.converged and search.barrier == pytest.approx(0.147, abs=3e-3)
    assert search.calls <= 10


def test_pw_resumes_and_analyses_with_a_used_calculator(pw, stored_calls):
    calculator, ends = pw(), [arsine(PW_HEIGHT), arsine(-PW_HEIGHT)]
    first = mx.ml_neb(*ends, calculator, folder="run")
    assert first.barrier == pw_barrier(pw)
    for call in stored_calls("run"):
        assert call.energy == pytest.approx(printed_energy(f"run/{call.folder}/espresso.pwo"), abs=1e-4)
    search = mx.ml_neb(*ends, calculator, folder="run")
    assert (search.barrier, search.calls) == (first.barrier, first.calls)
    analysis = mx.analyse(search, calculator)
    assert analysis.connects and (analysis.frequencies < 0).sum() == 1
    assert analysis.calls <= 14 and not analysis.notes  # central differences alone take 12


def test_pw_refuses_a_relaxation(pw):
    with pytest.raises(mx.InputError, match="calculation='relax' moves the atoms"):
        mx.ml_neb(arsine(PW_HEIGHT), arsine(-PW_HEIGHT), pw(calculation="relax"), folder="run")
    assert not Path("run/calculations").exists()


def test_pw_folder_takes_mended_settings_and_no_other_surface(pw):
    ends = arsine(PW_HEIGHT), arsine(-PW_HEIGHT)
    with pytest.raises(mx.CalculatorError, match=r"SCF did not converge.*calculations/0001"):
        mx.ml_neb(*ends, pw(electron_maxstep=2), folder="run")
    barrier = mx.ml_neb(*ends, pw(electron_maxstep=50), folder="run").barrier
    assert barrier == pw_barrier(pw)
    Path("pseudo").rename("moved")
    assert mx.ml_neb(*ends, pw(pseudo_dir="moved", electron_maxstep=200), folder="run").barrier == barrier
    # The same names, and another potential behind one of them.
    Path("moved/H.pz-vbc.UPF").write_text(scaled_local_potential((PSEUDO / "H.pz-vbc.UPF").read_text()))
    with pytest.raises(mx.InputError, match="at a stored geometry its energy differs"):
        mx.ml_neb(*ends, pw(pseudo_dir="moved", electron_maxstep=200), folder="run")


def scaled_local_potential(text):
    head, table, tail = re.fullmatch(r"(?s)(.*<PP_LOCAL[^>]*>)(.*)(</PP_LOCAL>.*)", text).groups()
    values = np.array(table.split(), float)
    values[values < values.min() / 2] *= 1.02
    return "\n".join([head, *map(str, values), tail])


@pytest.mark.parametrize("wrapped", [False, True])
def test_pw_hybrid_gives_the_energy_with_exact_exchange(pw, wrapped, stored_calls):
    hybrid, pair = pw(input_dft="pbe0", conv_thr=1e-7), LennardJones(sigma=0.7, epsilon=0.01)
    atoms = Atoms("H2", [[0, 0, 0], [0, 0, 0.8]], cell=[4, 4, 4.5], pbc=True)
    mx.ml_minimize(atoms, SumCalculator([hybrid, pair]) if wrapped else hybrid, folder="run", max_calls=1)
    call = stored_calls("run")[0]
    (output,) = Path("run", call.folder).rglob("espresso.pwo")
    assert "\n!!" in output.read_text()
    added = pair.get_potential_energy(atoms) if wrapped else 0
    assert call.energy == pytest.approx(printed_energy(output) + added, abs=1e-4)


@pytest.mark.parametrize("use", ["reference of a study", "diagnostics"])
def test_pw_hybrid_has_exact_exchange_outside_a_search(pw, use):
    hybrid = pw(input_dft="pbe0", conv_thr=1e-7)
    atoms = Atoms("H2", [[0, 0, 0], [0, 0, 0.8]], cell=[4, 4, 4.5], pbc=True)
    if use == "diagnostics":
        energy = calculator_of(hybrid, atoms).get_potential_energy(atoms)
    else:
        atoms.calc = SinglePointCalculator(atoms, energy=0.0)
        energy = score_reference(hybrid, mx.Dataset.from_labelled([atoms]))["first_energy"]
    assert energy == pytest.approx(printed_energy(Path(hybrid.directory, "espresso.pwo")), abs=1e-4)


def test_pw_on_two_ranks(pw, two_ranks):
    calculator = pw(shlex.join([*two_ranks, "pw.x"]))
    search = mx.ml_neb(arsine(PW_HEIGHT), arsine(-PW_HEIGHT), calculator, folder="run")
    assert search.barrier == pw_barrier(pw)
    assert re.search(r"running on +2 proc", Path("run/calculations/0001/espresso.pwo").read_text())


def test_pw_calls_on_an_executor_do_not_share_an_absolute_outdir(pw, stored_calls):
    calculator, ends = pw(outdir=str(Path("scratch").absolute())), (arsine(PW_HEIGHT), arsine(-PW_HEIGHT))
    with ThreadPoolExecutor(2) as pool:
        mx.ml_neb(*ends, calculator, folder="run", executor=pool, evaluate="one", max_calls=1)
    assert len(list(Path("scratch").glob("*/pwscf.save"))) == len(stored_calls("run")) == 3


def test_pw_by_ask_and_tell(pw, capsys):
    write_ends(PW_HEIGHT)
    settings = {
        "ecutwfc": 10,
        "conv_thr": 1e-9,
        "pseudo_dir": "./pseudo",
        "outdir": str(Path("shared").absolute()),
    }
    ase.io.write("pw.in", arsine(PW_HEIGHT), "espresso-in", input_data=settings, pseudopotentials=POTENTIALS)

    def run_job(job):
        with job.with_suffix(".out").open("w") as output:
            subprocess.run(["pw.x", "-in", job.name], cwd=job.parent, stdout=output, check=True)
        return job.with_suffix(".out")

    answer = ask_and_tell("pw.in", run_job, capsys)
    assert answer["converged"] and answer["barrier"] == pw_barrier(pw)
    assert not Path("shared").exists()


GPAW_JOB = """
import sys
import ase.io
from gpaw import GPAW, PW

for name in sys.argv[1:]:
    atoms = ase.io.read(name)
    atoms.calc = GPAW(mode=PW(300), xc="PBE", txt=name + ".txt")
    atoms.get_forces()
    print(atoms.get_potential_energy(force_consistent=True))
"""
# To follow the manual's script. Each rank reports for itself.
GPAW_AGAIN = """
import json
from pathlib import Path
from ase.parallel import world

again = mx.ml_neb("initial.traj", "final.traj", calculator, folder=search.folder)
report = {"barriers": [search.barrier, again.barrier], "calls": [search.calls, again.calls]}
if world.size == 1:
    report["analysis"] = mx.analyse(again, calculator).summary()
Path(f"rank-{world.rank}.json").write_text(json.dumps(report))
"""


@pytest.fixture(scope="module")
def gpaw_barrier(python, tmp_path_factory):
    """From two single points, each with a new calculator."""
    folder = tmp_path_factory.mktemp("gpaw")
    ase.io.write(folder / "top.traj", arsine(0))
    ase.io.write(folder / "end.traj", arsine(GPAW_HEIGHT))
    top, end = map(float, execute(python, "-c", GPAW_JOB, folder / "top.traj", folder / "end.traj").split())
    return pytest.approx(top - end, abs=3e-3)


def test_the_manuals_gpaw_script_resumes_and_analyses(python, manual, gpaw_barrier):
    write_ends(GPAW_HEIGHT)
    execute(python, "-c", manual("GPAW") + GPAW_AGAIN)
    report = json.loads(Path("rank-0.json").read_text())
    assert report["barriers"] == [gpaw_barrier] * 2 and len(set(report["calls"])) == 1
    # Its displacements break the symmetry of every geometry before them.
    assert report["analysis"]["connects"] and sum(np.array(report["analysis"]["frequencies"]) < 0) == 1


@pytest.mark.long
def test_gpaws_legacy_calculator_gives_up_the_symmetry_of_an_earlier_run(python, manual, gpaw_barrier):
    write_ends(GPAW_HEIGHT)
    head, tail = manual("GPAW").replace("GPAW(", "GPAW(legacy_gpaw=True, ").split("search = ")
    used = 'import ase.io; calculator.get_potential_energy(ase.io.read("initial.traj"))\n'
    tilted = ase.io.read("final.traj")
    tilted.positions[-1, :2] += [0.001, 0.0005]
    tilted.write("final.traj")
    assert float(execute(python, "-c", f"{head}{used}search = {tail}").split()[-1]) == gpaw_barrier


@pytest.mark.long
def test_gpaw_on_two_ranks(python, manual, gpaw_barrier, two_ranks, stored_calls):
    write_ends(GPAW_HEIGHT)
    Path("search.py").write_text(manual("GPAW") + GPAW_AGAIN)
    printed = execute(*two_ranks, python, "-m", "gpaw", "python", "search.py")
    first, second = (json.loads(Path(f"rank-{rank}.json").read_text()) for rank in (0, 1))
    assert first == second and first["barriers"] == [gpaw_barrier] * 2
    assert len(re.findall(r"(?m)^call +1 ", printed)) == 1
    logs = [log.read_text() for log in Path("runs/gpaw").rglob("gpaw.txt")]
    assert len(logs) == len(stored_calls("runs/gpaw")) + 1  # the resumed search checks its calculator
    assert all(log.count("Free energy:") == 1 for log in logs)


@pytest.mark.long
def test_gpaw_by_ask_and_tell(python, gpaw_barrier, capsys):
    write_ends(GPAW_HEIGHT)

    def run_job(job):
        execute(python, "-c", GPAW_JOB, job)
        return f"{job}.txt"

    answer = ask_and_tell("geometry.traj", run_job, capsys)
    assert answer["converged"] and answer["barrier"] == gpaw_barrier

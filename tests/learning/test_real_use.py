"""Active learning as on a cluster: real codes, MPI, a kill and a pool of processes, all on tiny budgets."""

import json
import re
import shlex
import signal
import subprocess
import sys
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import bulk, molecule
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.potentials.registry import make_method

from ..calculators.test_real_programs import (  # noqa: F401
    execute,
    printed_energy,
    pw,
    python,
    two_ranks,
    workplace,
)

SMALL_ACE = "--method ace --setting functions=50 --setting l_max=1 --steps 10 --target 0"


def test_pw_at_a_pressure_gives_each_cell_its_own_stress(pw):  # noqa: F811
    calculator = pw(ecutwfc=6, occupations="smearing", degauss=0.05)
    method = make_method("ace", functions=50, l_max=1)
    options = {"pressure": 1, "max_calls": 4, "steps": 10, "target": 0, "method": method}
    data = mx.active_learn(bulk("Al") * (2, 1, 1), calculator, folder="run", **options).data
    outputs = sorted(Path("run/calculations").glob("*/espresso.pwo"))
    kbar = [float(re.search(r"P= *(\S+)", output.read_text())[1]) for output in outputs]
    assert len(set(data.volumes)) == 4
    assert data.energies == pytest.approx(list(map(printed_energy, outputs)), abs=1e-4)
    assert -10 * data.stresses[:, :3].mean(1) / units.GPa == pytest.approx(kbar, abs=0.02)


ON_EACH_RANK = """
import json
from pathlib import Path
from ase.build import molecule
from ase.parallel import world
from gpaw import GPAW, PW
import mlpexplorer as mx
from mlpexplorer.calculators.programs import gives_stress

atoms, calculator, report = molecule("H2", vacuum=1.7), GPAW(mode=PW(150), txt=None), []
for calls in 1, 2:
    run = mx.active_learn(atoms, calculator, max_calls=calls, steps=10, folder="run", log=print)
    report.append([run.force_rmse, run.model.predict(run.data).energies.tolist()])
modes = calculator, GPAW(mode="fd", txt=None), GPAW(mode="lcao", txt=None)
assert list(map(gives_stress, modes)) == [True, False, False]
Path(f"rank-{world.rank}.json").write_text(json.dumps(report))
"""


def test_gpaw_on_two_ranks_resumes_the_default_method_from_one_call(python, two_ranks):  # noqa: F811
    Path("learn.py").write_text(ON_EACH_RANK)
    printed = execute(*two_ranks, python, "-m", "gpaw", "python", "learn.py")
    first, second = (json.loads(Path(f"rank-{rank}.json").read_text()) for rank in (0, 1))
    run = mx.load("run")
    assert first == second and [error for error, _ in first] == [None, run.force_rmse]
    assert first[1][1] == pytest.approx(run.data.energies, abs=0.05)
    assert re.findall(r"(?m)^call +(\d+)", printed) == ["1", "2"]


DYING = """
import os, signal
from ase.calculators.emt import EMT

def make():
    calculator, calls = EMT(), []
    calculate = calculator.calculate

    def dying(*arguments):
        calls.append(calculate(*arguments))
        if len(calls) == 8:
            os.kill(os.getpid(), signal.SIGKILL)

    calculator.calculate = dying
    return calculator
"""


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_command_goes_on_in_a_pool_of_processes():
    Path("dying.py").write_text(DYING)
    Atoms("Cu3", [(0, 0, 0), (2.3, 0, 0), (1.1, 2, 0)]).write("start.xyz")
    words = shlex.split("learn start.xyz --calculator dying.py:make --method kreg --steps 10 --out run")
    killed = subprocess.run([sys.executable, "-m", "mlpexplorer", *words], capture_output=True)
    assert killed.returncode == -signal.SIGKILL, killed.stderr
    before = mx.load("run")
    assert (before.status, before.calls, len(before.history.fits)) == ("unfinished", 7, 1)
    with ProcessPoolExecutor(1) as pool:
        options = {"method": "kreg", "steps": 10, "max_calls": 12, "target": 0}
        run = mx.active_learn("start.xyz", EMT, folder="run", executor=pool, **options)
    assert run.calls == len(set(run.data.energies)) == len(run.model.trained_on) == 12
    assert set(before.data.energies) < set(run.data.energies)
    assert run.data.energies == pytest.approx([EMT().get_potential_energy(each) for each in run.data])


def test_the_charge_of_one_start_does_not_pass_to_another():
    tblite = pytest.importorskip("tblite.ase")
    Atoms("OH", [(0, 0, 0), (0, 0, 0.97)], info={"charge": -1}).write("hydroxide.xyz")
    assert main(shlex.split(f"learn hydroxide.xyz H2O --calculator xtb --max-calls 2 {SMALL_ACE}")) == 0
    for atoms, charge in zip(mx.load("runs/hydroxide-learn").data, (-1, 0), strict=True):
        true = tblite.TBLite(charge=charge, verbosity=0).get_potential_energy(atoms.copy())
        assert atoms.get_potential_energy() == pytest.approx(true, abs=1e-3)


def test_ask_takes_learn_among_its_options_and_lists_the_finished_jobs(capsys):
    def ask(words):
        assert main(shlex.split(f"ask {words} --json")) == 3
        return json.loads(capsys.readouterr().out)

    molecule("H2O").write("water.xyz")
    first, *others = ask("--temperature 300 --learn water.xyz")["jobs"]
    atoms = ase.io.read(first)
    atoms.calc = EMT()
    force = np.linalg.norm(atoms.get_forces(), axis=1).max()
    atoms.write("out.traj")
    assert main(["tell", "runs/water-learn", "out.traj"]) == 0 and capsys.readouterr()
    answer = ask("--learn water.xyz --temperature 300")
    assert answer["jobs"] == others
    assert [(job["job"], job["force"]) for job in answer["finished"]] == [(1, pytest.approx(force))]

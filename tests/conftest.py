import multiprocessing
import os
import runpy
import sys
from contextlib import ExitStack
from functools import cache
from importlib import import_module
from pathlib import Path

import pytest
from ase.build import add_adsorbate, fcc100
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.optimize import BFGS

STARTUP = Path(__file__).with_name("startup")
sys.path.append(str(STARTUP))  # which a job or a fit inherits in place of the variable
runpy.run_path(str(STARTUP / "sitecustomize.py"))
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")]))
fork_server = import_module("fork_server")


def pytest_configure(config):
    multiprocessing.set_forkserver_preload(["ase.io"])  # a second for each worker of a process pool
    if sys.platform == "linux" and not hasattr(config, "workerinput"):  # xdist's workers share one server
        stack = ExitStack()
        stack.enter_context(fork_server.serving())
        config.add_cleanup(stack.close)


def pytest_collection_modifyitems(items):
    """The longest files go first and the shortest last, so that all workers end together."""
    places = {"widgets": 0, "notebooks": 1, "stress": 1, "calculators": 1, "data": 3}
    items.sort(key=lambda item: places.get(item.path.parent.name, 2))


@pytest.fixture
def new_interpreters(monkeypatch):
    """Starts each job, fit and server as it starts for a user, and not as a fork."""
    monkeypatch.delenv(fork_server.ADDRESS, raising=False)


@pytest.fixture(scope="session")
def start_python():
    """`start_python(*words, cwd=..., env=...)` starts a script or a module, as a fork if it can."""
    return fork_server.start


@pytest.fixture(scope="session")
def test_data():
    """The folder of third-party reference data, which is not part of the project."""
    folder = os.environ.get("MLPEXPLORER_TEST_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set MLPEXPLORER_TEST_DATA to the folder of reference data")
    return Path(folder).resolve()


@pytest.fixture
def hop():
    """End points of Au hopping between hollows on a small Al(100) slab, relaxed on EMT."""
    return [atoms.copy() for atoms in _relaxed_hop()]


@cache
def _relaxed_hop():
    initial = fcc100("Al", size=(2, 2, 3), vacuum=5)
    initial.set_constraint(FixAtoms(mask=initial.get_tags() > 1))
    add_adsorbate(initial, "Au", 1.7, "hollow")
    final = initial.copy()
    final.positions[-1, 0] += initial.cell[0, 0] / 2
    for atoms in initial, final:
        atoms.calc = EMT()
        BFGS(atoms, logfile=None).run(fmax=0.002)
    return initial, final

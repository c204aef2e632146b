import os
import runpy
import sys
from functools import cache
from pathlib import Path

import pytest
from ase.build import add_adsorbate, fcc100
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.optimize import BFGS

STARTUP = Path(__file__).with_name("startup")
runpy.run_path(str(STARTUP / "sitecustomize.py"))
sys.path.append(str(STARTUP))  # which a job or a fit inherits in place of the variable
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(STARTUP), os.environ.get("PYTHONPATH")]))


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

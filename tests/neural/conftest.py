import numpy as np
import pytest
from ase.build import bulk, fcc111, molecule
from ase.calculators.emt import EMT

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.potentials.neural.ani import ANI
from mlpexplorer.potentials.neural.bpnn import BPNN
from mlpexplorer.potentials.neural.dpmd import DPMD
from mlpexplorer.potentials.neural.physnet import PhysNet


@pytest.fixture(params=[BPNN, ANI, DPMD, PhysNet], ids=lambda method: method.name)
def method(request):
    return request.param


@pytest.fixture(scope="session")
def rattled():
    """Makes a Dataset of EMT-labelled frames around each template in turn."""

    def make(templates, count, seed=0, stdev=0.05):
        random = np.random.default_rng(seed)
        frames = [templates[index % len(templates)].copy() for index in range(count)]
        for frame in frames:
            frame.rattle(stdev, rng=random)
            frame.calc = EMT()
            frame.get_forces()
        return Dataset.from_labelled(frames)

    return make


@pytest.fixture(scope="session")
def water(rattled):
    return rattled([molecule("H2O")], 60)


@pytest.fixture(scope="session")
def metals(rattled):
    """A crystal, a slab and a cluster. The cells are smaller than any cutoff."""
    alloy = bulk("Cu", a=3.8, cubic=True)
    alloy.symbols[0] = "Au"
    slab = fcc111("Cu", (1, 1, 3), vacuum=1.0)
    slab.symbols[2] = "Au"
    cluster = alloy.copy()
    cluster.pbc = False
    return rattled([alloy, slab, cluster], 45, stdev=0.08)

import numpy as np
import pytest
from ase.build import add_adsorbate, fcc100
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.optimize import BFGS


@pytest.fixture
def spy():
    """An EMT class that keeps a copy of every structure it is asked about."""

    class Spy(EMT):
        seen = []  # noqa: RUF012

        def calculate(self, atoms, *args, **kwargs):
            self.seen.append(atoms.copy())
            super().calculate(atoms, *args, **kwargs)

    return Spy


@pytest.fixture(scope="session")
def xtb():
    tblite = pytest.importorskip("tblite.ase")
    return lambda **parameters: tblite.TBLite(verbosity=0, **parameters)


@pytest.fixture(scope="session")
def relaxed():
    def relax(atoms, calculator=EMT):
        atoms = atoms.copy()
        atoms.calc = calculator()
        BFGS(atoms, logfile=None).run(fmax=0.002)
        return atoms.copy()

    return relax


@pytest.fixture(scope="session")
def downward_modes():
    """The number of negative curvatures, from true forces alone."""

    def count(saddle, calculator):
        atoms = saddle.copy()
        atoms.calc = calculator()

        def forces(move):
            atoms.set_positions(saddle.positions + move.reshape(-1, 3))
            return atoms.get_forces().ravel()

        hessian = np.array([forces(-move) - forces(move) for move in 0.005 * np.eye(3 * len(atoms))]) / 0.01
        return (np.linalg.eigvalsh(hessian + hessian.T) / 2 < -0.1).sum()

    return count


@pytest.fixture(scope="session")
def long_hop(relaxed):
    """End points of Au on rigid Al(100), so many hollows apart."""

    def ends(along_x, along_y):
        initial = fcc100("Al", size=(5, 3, 2), vacuum=5)
        initial.set_constraint(FixAtoms(range(len(initial))))
        add_adsorbate(initial, "Au", 1.7, "hollow")
        final = initial.copy()
        final.positions[-1, :2] += np.array([along_x, along_y]) * initial.cell[0, 0] / 5
        return relaxed(initial), relaxed(final)

    return ends

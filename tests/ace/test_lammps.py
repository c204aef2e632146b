"""Real LAMMPS computes what `ace` predicts.

It is taken from the conda prefix `lammps` inside MLPEXPLORER_TEST_CODES, as `.ci/run` makes it, or from PATH.
"""

import shlex
import shutil
import subprocess
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms, units
from ase.build import molecule
from ase.calculators.lammps import Prism

import mlpexplorer as mx

from ..calculators.test_real_programs import ENVIRONMENT, PREFIX, required
from .alloys import alloy, alloy_model, water_model

BIN = PREFIX and str(Path(PREFIX, "lammps/bin").absolute())
INPUT = """
clear
units metal
read_data {index}.data
{lines}
thermo_style custom pe pxx pyy pzz pyz pxz pxy
dump forces all custom 1 {index}.dump id fx fy fz
dump_modify forces sort id format float %.12g
run 0
print "$(pe) $(pxx) $(pyy) $(pzz) $(pyz) $(pxz) $(pxy)" file {index}.out
"""


@pytest.fixture
def compare(tmp_path, monkeypatch):
    """Gives a function that exports a model, runs LAMMPS on frames and checks its results."""
    program = required(shutil.which("lmp", path=BIN), "LAMMPS (lmp)")
    for name, value in ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(tmp_path)

    def check(model, frames, ranks=1, style="pace"):
        lines = model.export(tmp_path / "my model #1.yace").replace("pair_style pace", f"pair_style {style}")
        frames, symbols = [atoms.copy() for atoms in frames], shlex.split(lines)[6 + style.count(" ") :]
        for index, atoms in enumerate(frames):
            prism = Prism(atoms.cell)  # LAMMPS wants a triangular cell
            atoms.positions, atoms.cell = prism.vector_to_lammps(atoms.positions), prism.cell
            atoms.wrap()
            ase.io.write(f"{index}.data", atoms, "lammps-data", specorder=symbols, masses=True)
        Path("in").write_text("".join(INPUT.format(index=index, lines=lines) for index in range(len(frames))))
        launcher = [required(shutil.which("mpirun", path=BIN), "mpirun"), "-np", "2"] if ranks == 2 else []
        done = subprocess.run([*launcher, program, "-in", "in"], capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout + done.stderr
        assert f"with {ranks} MPI tasks" in done.stdout or f"on {ranks} procs" in done.stdout
        expected = model.predict(frames, relative=True)
        for index, forces in enumerate(expected.forces):
            energy, *pressure = np.loadtxt(f"{index}.out")
            found = np.loadtxt(f"{index}.dump", skiprows=9, ndmin=2)[:, 1:]
            assert energy == pytest.approx(expected.energies[index], abs=1e-5)
            np.testing.assert_allclose(found, forces, atol=1e-4 + 1e-5 * np.abs(forces).max())
            stress = -np.array(pressure) * units.bar
            np.testing.assert_allclose(stress, expected.stresses[index], rtol=1e-4, atol=1e-6)

    return check


def squeezed(atoms, distances):
    for distance in distances:
        atoms = atoms.copy()
        atoms.set_distance(0, 1, distance, fix=0)
        yield atoms


def boxed(atoms):
    return Atoms(atoms.numbers, atoms.positions + 7, cell=[20, 20, 20], pbc=True)


def test_one_element(compare):
    model, frames = mx.train("ace", alloy(6, 0, ["Cu"]), functions=100), alloy(2, 1, ["Cu"])
    compare(model, [*frames, *squeezed(frames[0], [1.7, 1.0]), boxed(Atoms("Cu"))])


@pytest.mark.parametrize("ranks", [1, 2])
def test_an_alloy_down_to_short_distances(compare, ranks):
    frames = alloy(2, seed=1)
    close = squeezed(frames[0], [2.0, 1.8, 1.6, 1.4, 1.0, 0.5])
    compare(alloy_model(), [*frames, frames[1] * (3, 2, 2), *close], ranks)


@pytest.mark.parametrize("style", ["pace", "pace product"])
def test_molecules_and_free_atoms(compare, style):
    water = molecule("H2O")
    frames = [water, *squeezed(water, [0.7, 0.6, 0.3, 3.0]), Atoms("H"), Atoms("O")]
    compare(water_model(), map(boxed, frames), style=style)

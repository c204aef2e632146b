"""`ace`, and the intervals of `ace` and `auto`: python benchmarks/ace.py [lammps] [intervals] [step]

`lammps` needs the LAMMPS that `.ci/run` installs in MLPEXPLORER_TEST_CODES, or lmp and mpirun on PATH.
`intervals` needs MLPEXPLORER_TEST_DATA. No default was chosen on this alloy or on these molecules.
"""

import argparse
import os
import re
import shutil
import subprocess
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import ase.io
import numpy as np
import torch
from ase.build import bulk
from ase.calculators.emt import EMT
from mace_peer import DEFAULT_SIZE, forces_of, trained_mace

import mlpexplorer as mx
from mlpexplorer.data.sampling import Sampler

SYMBOLS, LATTICE = ["Pd", "Ag", "Au"], 4.03
SIZES = [{"functions": 500, "l_max": 2}, {"functions": 1000, "l_max": 3}, {}]
MOLECULES = ["aspirin", "salicylic", "naphthalene"]
RUN = """
units metal
read_data alloy.data
{lines}
timestep 0.003
velocity all create 1500 1
fix integrator all nve
thermo_style custom step etotal
thermo_modify format float %.10g
thermo {steps}
run {steps}
"""


def crystal(random, repeats, strain=0.0):
    atoms = bulk("Ag", cubic=True, a=LATTICE) * repeats
    atoms.symbols = random.choice(SYMBOLS, len(atoms))
    atoms.set_cell(atoms.cell @ (np.eye(3) + random.normal(0, strain, (3, 3))), scale_atoms=True)
    return atoms


def alloy(count, seed):
    """Cells of 32 atoms, each with its own occupations and strain, after 300 fs at 300 to 1200 K."""
    random, frames = np.random.default_rng(seed), []
    for _ in range(count):
        sampler = Sampler(
            frames=1,
            temperature=random.uniform(300, 1200),
            timestep=10,
            equilibration=250,
            seed=int(random.integers(2**31)),
        )
        (atoms,) = sampler.run(crystal(random, 2, strain=0.015), EMT())
        atoms.calc = EMT()
        atoms.get_stress()
        frames.append(atoms)
    return mx.Dataset.from_labelled(frames)


def fitted(method, training, test, **settings):
    """Gives the model, its force MAE and a line about its errors and intervals."""
    start = time.process_time()
    model = mx.train(method, training, **settings)
    seconds, found = time.process_time() - start, model.predict(test)
    forces, energies = np.abs(found.flat_forces - test.flat_forces), np.abs(found.energies - test.energies)
    covered = (
        np.mean(forces <= 1.96 * found.flat_force_sigmas[:, None]),
        np.mean(energies <= 1.96 * found.sigmas),
    )
    line = (
        f"{method} {settings or ''}: forces {1e3 * forces.mean():.2f} meV/Å, {seconds:.0f} CPU s; "
        f"95% intervals cover {covered[0]:.1%} of forces and {covered[1]:.1%} of energies"
    )
    return model, forces.mean(), line


def in_lammps(model, ranks, steps=100):
    """Runs NVE on 500 atoms, and describes the speed and the change of the total energy."""
    codes = os.environ.get("MLPEXPLORER_TEST_CODES")
    lmp, mpirun = (shutil.which(name, path=codes and f"{codes}/lammps/bin") for name in ("lmp", "mpirun"))
    if not lmp:
        return "LAMMPS is not installed"
    atoms = crystal(np.random.default_rng(0), 5)
    launcher = [mpirun, "--allow-run-as-root", "--oversubscribe", "-np", str(ranks)] if ranks > 1 else []
    with TemporaryDirectory() as folder:
        ase.io.write(Path(folder, "alloy.data"), atoms, "lammps-data", specorder=SYMBOLS, masses=True)
        Path(folder, "in").write_text(RUN.format(lines=model.export(Path(folder, "model.yace")), steps=steps))
        environment = os.environ | {"OMP_NUM_THREADS": "1", "OMPI_MCA_pml": "ob1", "OMPI_MCA_btl": "self,sm"}
        log = subprocess.check_output([*launcher, lmp, "-in", "in"], cwd=folder, env=environment, text=True)
    first, last, wall = map(float, re.search(r"0 +(\S+) *\n *\d+ +(\S+) *\nLoop time of (\S+)", log).groups())
    rate, busy = steps * len(atoms) / wall, float(re.search(r"(\S+)% CPU", log)[1]) / 100
    return (
        f"{rate:,.0f} atom-steps a second, {rate / busy / ranks:,.0f} per CPU second; "
        f"the energy moves by {1e3 * (last - first) / len(atoms):.3f} meV per atom"
    )


def lammps(frames):
    training, test = alloy(frames, seed=0), alloy(40, seed=1)
    print(f"{''.join(SYMBOLS)} on EMT, {frames} frames")
    _, reference, line = fitted("auto", training, test)
    print(" ", line, flush=True)
    for settings in SIZES:
        model, error, line = fitted("ace", training, test, **settings)
        print(f"  {line}; {error / reference:.2f} times auto's error")
        for ranks in 1, 2:
            print(f"    on {ranks} of 2 cores: {in_lammps(model, ranks)}", flush=True)


def intervals(frames):
    for name in MOLECULES:
        data = mx.read_dataset(Path(os.environ["MLPEXPLORER_TEST_DATA"], f"rmd17/{name}.npz"))
        print(f"{name}, {frames} frames")
        for method in "ace", "auto":
            print(" ", fitted(method, data[:frames], data[1000:1500])[2], flush=True)


def step_time(atoms, calculator, repeats=30):
    """The least CPU time in ms of one call for the forces. The first ten or so are slower than the rest."""
    atoms, times = atoms.copy(), []
    atoms.calc = calculator
    for seed in range(repeats):
        atoms.rattle(1e-3, seed=seed)
        start = time.process_time()
        atoms.get_forces()
        times.append(time.process_time() - start)
    return 1e3 * min(times)


def step(frames, mace=None):
    """One ASE step on one thread. `auto` skips a network that it does not trust."""
    torch.set_num_threads(1)
    cell, ethanol, cells = alloy(1, seed=1)[0] * 2, mx.read_dataset("ethanol-xtb"), alloy(20, seed=0)
    print(f"EMT on {len(cell)} atoms: {step_time(cell, EMT()):.1f} ms")
    for name, training, atoms in ("the alloy", cells, cell), ("ethanol", ethanol[:frames], ethanol[0]):
        calculator = mx.train("ace", training).calculator(extrapolate=True)
        print(f"ace on {name}: {step_time(atoms, calculator):.1f} ms", flush=True)
        model = mx.train("auto", training, epochs=2)
        for trust, words in (0.0, "without"), (0.5, "with"):
            model.trust = trust
            milliseconds = step_time(atoms, model.calculator(extrapolate=True))
            print(f"auto on {name}, {words} its network: {milliseconds:.1f} ms", flush=True)
    if mace:
        beside_mace(cells, cell, mace)


def beside_mace(training, cell, cpu_seconds):
    """The errors and the steps of a whole fit of `auto`, and of MACE in its default size and a small one."""
    test = alloy(10, seed=2)
    model, _, line = fitted("auto", training, test)
    milliseconds = step_time(cell, model.calculator(extrapolate=True))
    print(f"{line}; trust {model.trust:.2f}; a step takes {milliseconds:.0f} ms", flush=True)
    for size in DEFAULT_SIZE, "32x0e":
        calculator, epochs = trained_mace(training, cpu_seconds, size)
        error = 1e3 * np.abs(forces_of(calculator, test) - test.flat_forces).mean()
        print(
            f"mace-torch {size}: forces {error:.2f} meV/Å after {epochs:.1f} epochs; "
            f"a step takes {step_time(cell, calculator, 5):.0f} ms",
            flush=True,
        )


if __name__ == "__main__":
    sections = {section.__name__: section for section in (lammps, intervals, step)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", choices=sections)
    parser.add_argument("--frames", type=int, default=100, help="to train on")
    parser.add_argument("--mace", type=float, help="in `step`, train mace-torch for this many CPU seconds")
    options = parser.parse_args()
    sections["step"] = partial(step, mace=options.mace)
    for name in options.sections or sections:
        sections[name](options.frames)

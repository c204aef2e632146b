"""The reference reactions, and what every search benchmark measures with."""

import json
import os
import time
from pathlib import Path

import ase.io
import numpy as np
from own_reactions import own_reactions

from mlpexplorer.calculators.electrons import ElectronicState
from mlpexplorer.calculators.named import named_calculator
from mlpexplorer.search.geometry.alignment import as_molecule
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates

FMAX, TOLERANCE = 0.05, 0.02


def cases(names):
    """By group or by name. All but the group `own` need MLPEXPLORER_TEST_DATA."""
    if "own" in names:
        yield from own_reactions()
    if set(names) != {"own"}:
        for file in sorted(Path(os.environ["MLPEXPLORER_TEST_DATA"], "reactions").glob("*/case.json")):
            case = json.loads(file.read_text()) | {"name": file.parent.name}
            if {case["name"], case["group"]} & set(names):
                yield case | {
                    name: ase.io.read(file.parent / f"{name}.traj") for name in ("initial", "final", "saddle")
                }


class Meter:
    """Makes a case's calculators, and adds up their calls and CPU time."""

    def __init__(self, case):
        self.case, self.calls, self.seconds = case, 0, 0.0

    def __call__(self):
        name = self.case["calculator"].replace("gfn2", "gfn2-xtb")
        calculator = named_calculator(name, ElectronicState(self.case["charge"] or None))
        calculate = calculator.calculate

        def metered(*args, **kwargs):
            start, self.calls = time.process_time(), self.calls + 1
            calculate(*args, **kwargs)
            self.seconds += time.process_time() - start

        calculator.calculate = metered
        return calculator


def curvatures(atoms, case, step=0.005):
    """The eigenvalues of the true Hessian, in eV/Å², with rigid motions at zero."""
    space, atoms = FreeCoordinates(atoms, as_molecule(atoms) is not None), atoms.copy()
    atoms.calc = Meter(case)()

    def gradient(coordinates):
        atoms.positions = space.positions(coordinates)
        return -space.components(atoms.get_forces())

    hessian = np.array([gradient(move) - gradient(-move) for move in step * np.eye(space.size)]) / (2 * step)
    rigid = space.rigid_motions(np.zeros((1, space.size)))[0]
    internal = np.eye(space.size) - rigid.T @ rigid
    return np.linalg.eigvalsh(internal @ (hessian + hessian.T) @ internal / 2)


def downward_modes(atoms, case):
    return int((curvatures(atoms, case) < -0.05).sum())


def show(name, row):
    print(f"{name:22}" + "  ".join(f"{key} {value:<7.4g}" for key, value in row.items()), flush=True)
    return row


def show_ratio(rows, ours, theirs):
    ratios = [row[ours] / row[theirs] for row in rows if np.isfinite(row[ours] / row[theirs])]
    if ratios:
        print(f"{ours} / {theirs}: {np.exp(np.log(ratios).mean()):.3g}, geometric mean of {len(ratios)}")

"""ML-NEB beside classic NEB and CatLearn's recorded runs, with a true Hessian to audit each saddle.

python benchmarks/neb.py [basic|published|hard|own|CASE ...] [--no-classic]

All but `own` need MLPEXPLORER_TEST_DATA. Exits 1 if a barrier is missing or wrong.
"""

import argparse
import json
import os
import time
from contextlib import suppress
from pathlib import Path

import ase.io
import numpy as np
from ase.calculators.calculator import CalculationFailed
from ase.calculators.emt import EMT
from ase.mep import NEB
from ase.mep.neb import NEBOptimizer
from ase.optimize import BFGS, FIRE
from own_reactions import own_reactions
from threadpoolctl import threadpool_limits

import mlpexplorer as mx
from mlpexplorer.data.examples import xtb
from mlpexplorer.search.alignment import as_molecule
from mlpexplorer.search.freedom import Freedom

FMAX, TOLERANCE, CLASSIC_LIMIT = 0.05, 0.02, 1500


class OverBudget(Exception):
    pass


class Meter:
    """Makes calculators, and adds up their calls and CPU time."""

    def __init__(self, case, limit=np.inf):
        self.case, self.limit, self.calls, self.seconds = case, limit, 0, 0.0

    def __call__(self):
        calculator = EMT() if self.case["calculator"] == "emt" else xtb(charge=self.case["charge"])
        calculate = calculator.calculate

        def metered(*args, **kwargs):
            if self.calls >= self.limit:
                raise OverBudget
            start = time.process_time()
            calculate(*args, **kwargs)
            self.calls, self.seconds = self.calls + 1, self.seconds + time.process_time() - start

        calculator.calculate = metered
        return calculator


def classic(case):
    """(calls, barrier) for the best of ASE's optimisers on a climbing-image NEB from IDPP."""
    best = np.nan, np.nan
    for optimiser in BFGS, NEBOptimizer, FIRE:
        meter = Meter(case, np.fmin(best[0], CLASSIC_LIMIT))
        images = [case["initial"].copy() for _ in range(case["classic_images"] - 1)] + [case["final"].copy()]
        for index, image in enumerate(images):  # one each, as sharing would repeat calls
            image.calc = meter() if 0 < index < len(images) - 1 else Meter(case)()
        free = not images[0].pbc.any() and not images[0].constraints
        neb = NEB(images, climb=True, method="improvedtangent", remove_rotation_and_translation=free)
        neb.interpolate("idpp", apply_constraint=True)
        with suppress(OverBudget, CalculationFailed):
            if optimiser(neb, logfile=None).run(fmax=FMAX, steps=CLASSIC_LIMIT):
                energies = [image.get_potential_energy() for image in images]
                best = meter.calls, max(energies) - energies[0]
    return best


def downward_modes(saddle, calculator, step=0.005):
    freedom, atoms = Freedom(saddle, as_molecule(saddle) is not None), saddle.copy()
    atoms.calc = calculator

    def gradient(coordinates):
        atoms.positions = freedom.positions(coordinates)
        return -freedom.components(atoms.get_forces())

    hessian = np.array([gradient(move) - gradient(-move) for move in step * np.eye(freedom.size)]) / (
        2 * step
    )
    rigid = freedom.rigid_motions(np.zeros((1, freedom.size)))[0]
    internal = np.eye(freedom.size) - rigid.T @ rigid
    return int((np.linalg.eigvalsh(internal @ (hessian + hessian.T) @ internal / 2) < -0.05).sum())


def cases(names):
    if "own" in names:
        yield from own_reactions()
    if set(names) != {"own"}:
        for file in sorted(Path(os.environ["MLPEXPLORER_TEST_DATA"], "reactions").glob("*/case.json")):
            case = json.loads(file.read_text()) | {"name": file.parent.name}
            if {case["name"], case["group"]} & set(names):
                yield case | {end: ase.io.read(file.parent / f"{end}.traj") for end in ("initial", "final")}


def measure(case, with_classic):
    meter, start = Meter(case), time.process_time()
    search = mx.ml_neb(case["initial"], case["final"], meter, fmax=FMAX)
    seconds = time.process_time() - start - meter.seconds
    calls, barrier = classic(case) if with_classic else (np.nan, np.nan)
    peer = case.get("catlearn", {})
    return {
        "barrier": search.barrier if search.converged else np.nan,
        "reference": case.get("reference_barrier_eV", barrier),
        "modes": downward_modes(search.saddle, meter()) if search.converged else np.nan,
        "calls": search.calls,
        "CatLearn": peer.get("calls", np.nan),
        "classic": calls,
        "CPU s": seconds,
        "CatLearn s": peer.get("cpu_s", np.nan),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["basic"])
    parser.add_argument("--no-classic", action="store_true")
    arguments = parser.parse_args()
    mx.ml_neb(*mx.example("au-on-al"))  # imports stay out of the timings
    rows = []
    with threadpool_limits(1):
        for case in cases(arguments.names):
            try:
                rows.append(measure(case, not arguments.no_classic))
            except mx.CalculatorError as error:
                print(f"{case['name']:22}{error}")
                rows.append({})
                continue
            print(
                f"{case['name']:22}" + "  ".join(f"{key} {value:<7.4g}" for key, value in rows[-1].items()),
                flush=True,
            )
    for ours, theirs in ("calls", "CatLearn"), ("classic", "calls"), ("CPU s", "CatLearn s"):
        ratios = [row[ours] / row[theirs] for row in rows if row and np.isfinite(row[ours] / row[theirs])]
        if ratios:
            print(f"{ours} / {theirs}: {np.exp(np.log(ratios).mean()):.3g}, geometric mean of {len(ratios)}")
    right = sum(bool(row) and abs(row["barrier"] - row["reference"]) < TOLERANCE for row in rows)
    print(f"{right} of {len(rows)} barriers are within {TOLERANCE} eV of their reference")
    return int(right < len(rows))


if __name__ == "__main__":
    raise SystemExit(main())

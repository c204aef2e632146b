"""Stores a tiny run of each kind that has none, with its values. The files of a release never change."""

import json
import shutil
from contextlib import suppress
from functools import partial
from pathlib import Path

import ase.io
from ase import Atoms
from ase.calculators.emt import EMT
from ase.calculators.lj import LennardJones
from ase.constraints import FixAtoms
from ase.optimize import BFGS

import mlpexplorer as mx
from mlpexplorer.potentials.registry import make_method
from mlpexplorer.search.external import External, Waiting, tell

HERE = Path(__file__).parent


def ends():
    """A gold atom on either side of a bridge, over four fixed aluminium atoms."""
    floor = [(0, 0, 0), (2.86, 0, 0), (1.43, 2.48, 0), (1.43, -2.48, 0)]
    pair = [Atoms("Al4Au", [*floor, (1.43, y, 1.9)], constraint=FixAtoms(range(4))) for y in (0.9, -0.9)]
    for atoms in pair:
        atoms.calc = EMT()
        BFGS(atoms, logfile=None).run(fmax=1e-3)
    return pair


def displaced():
    atoms = ends()[0]
    atoms.positions[-1] += 0.15
    return atoms


class FailsOnce(EMT):
    calls = 0

    def calculate(self, *arguments):
        self.calls += 1
        if self.calls == 3:
            raise RuntimeError("no convergence")
        super().calculate(*arguments)


def analysed(folder):
    mx.analyse(mx.ml_neb(*ends(), EMT, images=5, folder=folder), EMT)


def analysed_anew(folder):
    shutil.copytree(HERE / "analysed-1", folder, ignore=shutil.ignore_patterns("analysis"))
    mx.analyse(mx.load(folder), EMT)


def study(folder):
    frames = mx.read_dataset("ethanol-xtb")[:20]
    mx.learning_curves(
        frames, ["kreg", "sgdml"], [6], 1, forces="both", references={"EMT": EMT}, folder=folder
    )


def neb(calculator, folder, **options):
    with suppress(Waiting):
        mx.ml_neb(*ends(), calculator, images=5, folder=folder, **options)


def relaxed_ends(folder):
    mx.ml_neb(displaced(), ends()[1], EMT, images=5, fmax=0.3, folder=folder)
    mx.ml_neb(displaced(), ends()[1], EMT, images=5, fmax=0.02, folder=folder)


def corrected(folder):
    """The user's own jobs. The output of the third is wrong at first."""
    while True:
        try:
            return mx.ml_neb(*ends(), External("job.traj"), images=5, folder=folder)
        except Waiting as waiting:
            for file in waiting.files:
                for calculator in [LennardJones()] * (file.parent.name == "0003") + [EMT()]:
                    atoms = ase.io.read(file)
                    atoms.calc = calculator
                    atoms.get_forces()
                    atoms.write(output := file.with_name("out.traj"))
                    tell(folder, [output])


def steps(folder):
    """Two hops in a row, over five fixed atoms."""
    floor = [(0, 0, 0), (2.86, 0, 0), (1.43, 2.48, 0), (1.43, -2.48, 0), (4.29, -2.48, 0)]
    places = (1.43, 0.9, 1.9), (2.86, -1.6, 1.9)
    pair = [Atoms("Al5Au", [*floor, place], constraint=FixAtoms(range(5))) for place in places]
    mx.ml_neb(*pair, EMT, images=5, verify="steps", guide="emt", folder=folder)


def learning(folder, max_calls=10):
    options = {"method": make_method("sgdml", sigma=10), "steps": 10, "target": 0}
    return mx.active_learn(ends()[0], EMT, 300, max_calls, folder, **options)


RECIPES = {
    "learning-1": learning,
    "steps-3": steps,
    "unguided-3": partial(neb, EMT),
    "analysed-1": analysed,
    "analysed-2": analysed_anew,
    "corrected-2": corrected,
    "dimer-2": lambda folder: mx.ml_dimer(ends()[0], EMT, direction=[(0, -1, 0)] * 5, folder=folder),
    "relaxed-ends-2": relaxed_ends,
    "dimer-1": lambda folder: mx.ml_dimer(ends()[0], EMT, direction=[(0, -1, 0)] * 5, folder=folder),
    "failed-call-1": partial(neb, FailsOnce, max_calls=2, fmax=0.001),
    "guided-1": partial(neb, EMT, guide=EMT(asap_cutoff=True)),
    "minimum-1": lambda folder: mx.ml_minimize(displaced(), EMT, folder=folder),
    "study-1": study,
    "verified-band-1": partial(neb, EMT, verify="band", evaluate="band"),
    "waiting-1": partial(neb, External()),
}


def values(run):
    if isinstance(run, mx.LearningRun):
        return {name: getattr(run, name) for name in ("status", "calls", "force_rmse")} | {
            "energies": run.data.energies.tolist(),
            "predicted": run.model.predict(run.data).energies.round(3).tolist(),
            "uncertainties": run.rounds[-1].walks[0].uncertainties[-1].tolist(),
        }
    if isinstance(run, mx.LearningCurves):
        errors = [run.errors(row).energy_error.tolist() for row in run.succeeded().index]
        return {
            "status": run.table.status.tolist(),
            "energy_rmse": run.succeeded().energy_rmse.tolist(),
            "errors": [error for row in errors for error in row],
            "references": run.references.force_rmse.tolist(),
            "test_energies": run.test_data().energies.tolist(),
            "train_frames": run.train_frames(0).tolist(),
        }
    names = ["kind", "status", "barrier", "reaction_energy", "calls", "guide_calls"]
    return {name: getattr(run, name) for name in names} | {
        "levels": [level.energy for level in run.levels],
        "step_barriers": [step.barrier for step in run.steps],
        "iterations": len(run.iterations),
        "energies": [atoms.get_potential_energy() for atoms in run.images],
        "last_position": run.evaluated[-1].positions[-1].tolist(),
        "last_force": run.evaluated[-1].get_forces()[-1].tolist(),
    }


if __name__ == "__main__":
    expected = json.loads((HERE / "values.json").read_text())
    for name, recipe in RECIPES.items():
        if not (folder := HERE / name).exists():
            recipe(folder)
            shutil.rmtree(folder / "jobs", ignore_errors=True)
            for file in [*folder.rglob("*.traj"), *folder.rglob(".lock")]:
                file.unlink()
    for folder in sorted(journal.parent for journal in HERE.glob("*/journal.jsonl")):
        if folder.name not in (*expected, "waiting-1"):  # which has no call yet
            expected[folder.name] = values(mx.load(folder))
    lines = [f"{json.dumps(name)}: {json.dumps(found)}" for name, found in expected.items()]
    (HERE / "values.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")

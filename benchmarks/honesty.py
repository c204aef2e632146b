"""Whether reported errors hold on later frames, and whether a model notices that it has left its range.

python benchmarks/honesty.py [split] [alarms] [saddles] [cost]

`alarms` and `saddles` need MLPEXPLORER_TEST_DATA.
"""

import os
import sys
import time
import timeit
from functools import partial
from pathlib import Path

import ase.io
import numpy as np

import mlpexplorer as mx
from mlpexplorer.data.examples import xtb
from mlpexplorer.data.sampling import Sampler
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.training_range import TrainingRange

DATA = Path(os.environ.get("MLPEXPLORER_TEST_DATA", "."))
QUICK = {"auto": {"epochs": 10, "functions": 1500}}


def force_rmse(model, frames):
    return Accuracy.of(model.predict(frames), frames).force_rmse


def split():
    """Test on 300 consecutive steps of ethanol at 300 K, and on the 1000 that follow them."""
    start = mx.read_dataset("ethanol-xtb")[0]
    for seed in range(1, 6):
        sampler = Sampler(frames=1300, interval=0.5, equilibration=200, friction=0.002, seed=seed)
        run = mx.Dataset.from_labelled(sampler.run(start, xtb()))
        data, later = run[:300], run[300::4]
        parts, shuffled = mx.hold_out(data), np.random.default_rng(0).permutation(300)
        model = mx.train("sgdml", data[parts.train(len(parts.pool))])
        at_random = force_rmse(mx.train("sgdml", data[np.sort(shuffled[60:])]), data[shuffled[:60]])
        prediction = mx.train("auto", data, **QUICK["auto"]).predict(later)
        covered = np.mean(np.abs(prediction.energies - later.energies) < 1.96 * prediction.sigmas)
        print(
            f"sgdml, eV/Å: random split {at_random:.4f}, hold_out {force_rmse(model, data[parts.test]):.4f}, "
            f"later {force_rmse(model, later):.4f}; auto's 95% interval holds {covered:.0%} of the later"
        )


def alarms():
    """Count rMD17's 1000 test frames that lie outside the range of a model of a few training frames."""
    for path in sorted((DATA / "rmd17").glob("*.npz")):
        data = mx.read_dataset(path)
        models = {
            f"{name} on {size}": mx.train(name, data[:size]) for name, size in [("gp", 20), ("sgdml", 50)]
        }
        print(path.stem, {name: len(model.out_of_range(data[1000:2000])) for name, model in models.items()})


def saddles():
    """Ask whether the shape of each reaction's saddle lies outside 60 rattled copies of each end."""
    missed, cases = [], sorted((DATA / "reactions").iterdir())
    for case in cases:
        ends = [ase.io.read(case / f"{end}.traj") for end in ("initial", "final") for _ in range(60)]
        for seed, atoms in enumerate(ends):
            atoms.rattle(0.028 if {1, 6} & set(atoms.numbers) else 0.07, seed)
        seen = TrainingRange.of(mx.Dataset.from_structures(ends))
        saddle = mx.Dataset.from_structures([ase.io.read(case / "saddle.traj")])
        if not seen.departures(saddle, mx.Prediction(saddle.sizes, np.zeros(1), saddle.positions)):
            missed.append(case.name)
    print(f"{len(cases) - len(missed)} of {len(cases)} are outside. Inside: {', '.join(missed)}")


def cost():
    """Time one call of the calculator on ethanol, with the check and without."""
    data = mx.read_dataset("ethanol-xtb")
    for name in "sgdml", "gap-soap", "auto":
        model = mx.train(name, data[:100], **QUICK.get(name, {}))
        calls = [partial(model.calculator(extrapolate=off).calculate, data[-1]) for off in (True, False)]
        times = [
            [timeit.timeit(call, number=20, timer=time.process_time) for call in calls] for _ in range(9)
        ]
        print(name, "{:.2f} ms without, {:.2f} ms with".format(*np.min(times, 0) / 20 * 1000))


if __name__ == "__main__":
    for section in sys.argv[1:] or ["split", "alarms", "saddles", "cost"]:
        globals()[section]()

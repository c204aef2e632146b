"""Active learning beside two plainer ways to collect frames: python benchmarks/learning.py [CASE ...]

Each model is tested on a long, separate true trajectory. `aspirin` needs MLPEXPLORER_TEST_DATA.
"""

import argparse
import os
import time
from contextlib import contextmanager
from functools import partial
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from ase.build import bulk, molecule
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.calculators.named import named_calculator
from mlpexplorer.data.sampling import Sampler
from mlpexplorer.learning import exploration
from mlpexplorer.learning.loop import LearningLoop

TESTS, THINNING = 500, 20  # frames of the test; true calls of the plain dynamics for each of the run's
RATTLE = 0.03  # Å, of the test frames around a reaction's path
xtb = partial(named_calculator, "xtb")


class Case(NamedTuple):
    start: object  # a structure or a search
    calculator: object
    temperature: float
    timestep: float  # fs, of all true dynamics

    @property
    def atoms(self):
        return self.start.initial if isinstance(self.start, mx.Search) else self.start

    def trajectory(self, frames, steps_between, seed, settling=0):
        """For a reaction, half of the frames are from either side."""
        starts = [self.start.initial, self.start.final] if isinstance(self.start, mx.Search) else [self.start]
        times = {"interval": steps_between * self.timestep, "equilibration": settling * self.timestep}
        sampler = Sampler(
            frames=frames // len(starts),
            temperature=self.temperature,
            timestep=self.timestep,
            friction=0.005,
            seed=seed,
            **times,
        )
        return mx.Dataset.from_labelled(
            frame for atoms in starts for frame in sampler.run(atoms, self.calculator())
        )


def aspirin():
    return Case(
        mx.read_dataset(Path(os.environ["MLPEXPLORER_TEST_DATA"], "rmd17/aspirin.npz"))[0], xtb, 700, 1
    )


def melt():
    """The small crystal melts at once at this density."""
    atoms = bulk("Cu", cubic=True, a=4.05) * 2
    atoms.symbols[::2] = "Ag"
    return Case(atoms, EMT, 1600, 5)


CASES = {
    "aspirin": aspirin,
    "keto-enol": lambda: Case(mx.ml_neb(*mx.example("keto-enol")), xtb, 500, 1),
    "melt": melt,
    "ether": lambda: Case(molecule("CH3CH2OCH3"), xtb, 700, 1),  # for choosing defaults
}


def force_errors(model, test):
    """The force RMSE in meV/Å: of all frames, and of the worst 1% of them."""
    squares = np.sort(np.square(1e3 * (model.predict(test).forces - test.forces)).mean((1, 2)))
    return squares.mean() ** 0.5, squares[-len(test) // 100 :].mean() ** 0.5


def errors(model, test):
    return "{:.3g} meV/Å, worst 1% {:.3g}".format(*force_errors(model, test))


def even_picks(frames, doubts, count, taken=(), barred=()):
    free = np.setdiff1d(np.arange(len(frames)), list(taken))
    return [int(part[-1]) for part in np.array_split(free, count)] if count else []


@contextmanager
def even_intervals():
    """All frames then come from the dynamics at the wanted temperature, and none from a reaction's path."""
    with (
        patch.multiple(exploration, greedy_picks=even_picks, _HOT_ONE_IN=np.inf),
        patch.object(exploration.Explorer, "_path_picks", lambda *_: []),
    ):
        yield


def show_reaction(case, model):
    """The dynamics that a model is tested on stay in the wells, so its reaction is tested apart."""
    if not isinstance(search := case.start, mx.Search):
        return
    random, frames = np.random.default_rng(0), [image.copy() for image in search.images[1:-1] * 4]
    for atoms in frames:
        atoms.rattle(RATTLE, rng=random)
        atoms.calc = case.calculator()
        atoms.get_forces()
    rmse = force_errors(model, mx.Dataset.from_labelled(frames))[0]
    found = mx.ml_neb(search.initial, search.final, model.calculator(extrapolate=True), guide=None)
    print(
        f"    around the path: {rmse:.3g} meV/Å; "
        f"barrier on the model alone: {found.barrier}, true {search.barrier:.4f} eV",
        flush=True,
    )


def learn(case, calls, seed, test=None, **options):
    """Return the run, its seconds for each call, and the calls and the errors at each fit."""
    fit, curve, testing = LearningLoop._fit, [], []

    def tested_fit(loop, run):
        record, began = fit(loop, run), time.perf_counter()
        if test and run.calls >= calls / 4:
            curve.append((run.calls, *force_errors(loop.model, test)))
        testing.append(time.perf_counter() - began)
        return record

    began = time.perf_counter()
    with patch.object(LearningLoop, "_fit", tested_fit):
        run = mx.active_learn(
            case.start, case.calculator, case.temperature, calls, target=0, seed=seed, **options
        )
    inside = sum(call.seconds for each in run.rounds for _, call in each.answered())
    return run, (time.perf_counter() - began - inside - sum(testing)) / run.calls, curve


def show_curve(name, curve):
    print(f"    {name}: " + "; ".join("{}: {:.3g}, {:.3g}".format(*row) for row in curve), flush=True)


def share_of_calls(picked, even):
    """Fit two parallel power laws to all seeds' curves. Their gap is the share of calls at equal error."""
    calls, *both = np.log([*picked, *even]).T
    terms = np.c_[calls, np.arange(len(calls)) < len(picked), np.ones(len(calls))]
    slopes, gaps, _ = np.linalg.lstsq(terms, np.transpose(both))[0]
    return np.exp(-gaps / slopes)


def measure(case, test, seed, options):
    """Return the curves of the picks and of even intervals."""
    run, seconds, picked = learn(case, options.calls, seed, test, method=options.method)
    print(
        f"  seed {seed}, {run.calls} calls: {picked[-1][1]:.3g} meV/Å, worst 1% {picked[-1][2]:.3g}; "
        f"reported {1e3 * run.force_rmse:.1f} "
        f"with {run.curve[-1].restarts} restarts; {seconds:.1f} s for each call, "
        f"{sum(fit['seconds'] for fit in run.history.fits) / run.calls:.1f} s of it in fits",
        flush=True,
    )
    show_curve("picks", picked)
    if isinstance(case.start, mx.Search):
        print(f"    {run.message[run.message.index('NEB') :]}")
    show_reaction(case, run.model)
    if "stable" in options.checks:
        held = mx.stability(run.model, case.atoms, case.temperature, 20_000, case.timestep, seed)
        print(f"    stable for {held.femtoseconds / 1e3:.1f} ps. {held.reason}", flush=True)
    if "thinned" in options.checks:
        model = mx.train(options.method, case.trajectory(options.calls, THINNING, seed), seed=seed)
        print(
            f"    true dynamics of {THINNING * options.calls} calls, thinned: {errors(model, test)}",
            flush=True,
        )
        show_reaction(case, model)
    if "even" not in options.checks:
        return picked, []
    with even_intervals():
        run, _, even = learn(case, options.calls, seed, test, method=options.method)
    show_curve("even intervals", even)
    show_reaction(case, run.model)
    return picked, even


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", choices=CASES)
    parser.add_argument("--calls", type=int, default=100)
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--method", default="auto")
    parser.add_argument(
        "--checks", nargs="*", choices=(checks := ["stable", "thinned", "even"]), default=checks
    )
    options = parser.parse_args()
    for name in options.cases or list(CASES)[:-1]:
        case = CASES[name]()
        test = case.trajectory(TESTS, 40, seed=1000, settling=500)
        print(
            f"{name} at {case.temperature} K, tested on {TESTS * 40 * case.timestep / 1e3:g} ps", flush=True
        )
        curves = zip(*(measure(case, test, seed, options) for seed in options.seeds), strict=True)
        picked, even = (list(chain.from_iterable(each)) for each in curves)
        if even:
            mean, worst = share_of_calls(picked, even)
            print(f"  calls over those of even intervals: {mean:.2f}, and {worst:.2f} for the worst 1%")

"""Active learning beside FLARE, on a melt: python benchmarks/learning_peer.py [--flare PYTHON]

Our budget grows until both errors are at most FLARE's. Without --flare, only ours runs, at every budget.
With an empty --calls, only FLARE runs. See docs/benchmarks.md for how to install it.
"""

import argparse
import json
import re
import subprocess
import tempfile
import time
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from ase.io import write
from learning import TESTS, errors, learn, melt

import mlpexplorer as mx
from mlpexplorer.data.writing import write_dataset

# With the tutorial's descriptor, each frame of this melt passes FLARE's threshold. So it also gets the one
# that did best with the same kernel on 20 frames of the test itself, and longer dynamics.
SETTINGS = {
    "tutorial": {"cutoff": 5.0, "lmax": 3, "steps": 500},
    "tuned": {"cutoff": 4.0, "lmax": 1, "steps": 1000},
}


def flare(python, case, test_file, **settings):
    """Return its true calls, its CPU seconds, and a model that knows only its forces on the test."""
    settings |= {"temperature": case.temperature, "timestep": case.timestep}
    script = Path(__file__).resolve().with_name("learning_flare.py")
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "start.xyz"), case.atoms)
        command = [python.absolute(), script, test_file.resolve(), json.dumps(settings)]
        subprocess.run(command, cwd=folder, stdout=subprocess.DEVNULL, check=True)
        result = SimpleNamespace(**np.load(Path(folder, "result.npz")))
    return result.calls, result.seconds, SimpleNamespace(predict=lambda _: result)


def report(name, calls, seconds, model, test):
    """Print a run's errors, and return them."""
    text = errors(model, test)
    print(f"  {name}, {calls} calls: {text}; {seconds:.0f} CPU seconds", flush=True)
    return np.array(re.findall(r"\d+\.\d+", text), float)


def compare(case, test, seed, options):
    theirs = [
        report(f"FLARE, {name}", *flare(options.flare, case, options.test, seed=seed, **SETTINGS[name]), test)
        for name in (options.settings if options.flare else [])
    ]
    for calls in options.calls:
        began = time.process_time()
        run = learn(case, calls, seed)[0]
        ours = report("ours", run.calls, time.process_time() - began, run.model, test)
        if theirs and np.all(ours <= theirs):
            break


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flare", type=Path, metavar="PYTHON", help="the Python that has FLARE")
    parser.add_argument("--settings", nargs="+", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--calls", type=int, nargs="*", default=[2, 3, 4, 6, 8])
    parser.add_argument("--seeds", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--test", type=Path, default="runs/melt-test.xyz", help="made if it is missing")
    options, case = parser.parse_args(), melt()
    if not options.test.exists():
        options.test.parent.mkdir(parents=True, exist_ok=True)
        write_dataset(case.trajectory(TESTS, 40, seed=1000, settling=500), options.test)
    test = mx.read_dataset(options.test)
    for seed in options.seeds:
        print(f"seed {seed}", flush=True)
        compare(case, test, seed, options)

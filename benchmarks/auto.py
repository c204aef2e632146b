"""`auto` on rMD17 and liquid water: python benchmarks/auto.py FRAMES [NAME ...] [options]

A molecule's test frames are 1000 to 1999, and water's are the last 20. Models train on the first of the rest.
"""

import argparse
import os
import resource
import time
from pathlib import Path

import numpy as np
from mace_peer import mace_forces

import mlpexplorer as mx

# Force MAE in meV/Å, from Batatia et al. (2022): the better of FCHL and ACE, then MACE.
PUBLISHED = {
    "aspirin": {50: (63.8, 43.9), 1000: (17.9, 6.6)},
    "azobenzene": {50: (28.8, 17.7), 1000: (10.8, 3.0)},
    "benzene": {50: (2.7, 2.7), 1000: (0.5, 0.3)},
    "ethanol": {50: (43.0, 32.6), 1000: (6.2, 2.1)},
    "naphthalene": {50: (19.7, 9.2), 1000: (5.1, 1.6)},
    "salicylic": {50: (41.7, 28.4), 1000: (9.3, 3.1)},
    "toluene": {50: (27.1, 12.1), 1000: (6.5, 1.5)},
}


def split(name, count):
    folder = Path(os.environ["MLPEXPLORER_TEST_DATA"])
    frames = mx.read_dataset(
        folder / ("formats/deepmd/npy_water" if name == "water" else f"rmd17/{name}.npz")
    )
    indices, test = np.arange(len(frames)), slice(-20, None) if name == "water" else slice(1000, 2000)
    return frames[np.delete(indices, test)[:count]], frames[test]


def measure(method, training, test, **settings):
    wall, cpu = time.perf_counter(), time.process_time()
    model = mx.train(method, training, **settings)
    wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    prediction = model.predict(test, relative=True)
    errors = np.abs(prediction.energies - test.energies)
    covered = ""
    if prediction.sigmas is not None:
        covered = f"{np.mean(errors <= 1.96 * prediction.sigmas):.1%} covered, "
    if (sigmas := prediction.flat_force_sigmas) is not None:
        inside = np.abs(prediction.flat_forces - test.flat_forces) <= 1.96 * sigmas[:, None]
        covered += f"{inside.mean():.1%} of forces, "
    share = f", {model.method.baseline_share} of the baseline" if model.method.baseline else ""
    if settings.get("minutes") and method == "auto":
        share += (
            f", {model.method.epochs} epochs at {model.method.features} features, trust {model.trust:.2f}"
        )
    return (
        f"forces {1e3 * np.abs(prediction.flat_forces - test.flat_forces).mean():.2f} meV/Å, "
        f"energies {1e3 * errors.mean():.2f} meV, {covered}{wall:.0f} s, {cpu:.0f} CPU s, "
        f"{peak:.1f} GB peak{share}"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", type=int)
    parser.add_argument("names", nargs="*", default=list(PUBLISHED))
    parser.add_argument("--methods", nargs="*", default=["auto"])
    parser.add_argument("--no-forces", action="store_true")
    parser.add_argument("--baseline")
    parser.add_argument("--minutes", type=float)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--mace", type=float, help="train mace-torch too, for this many CPU seconds")
    options = parser.parse_args()
    for name in options.names:
        training, test = split(name, options.frames)
        print(f"{name}, {len(training)} frames; published: {PUBLISHED.get(name, {}).get(options.frames)}")
        if options.mace:
            forces, epochs = mace_forces(training, test, options.mace)
            error = 1e3 * np.abs(forces - test.flat_forces).mean()
            print(f"  mace-torch: forces {error:.2f} meV/Å after {epochs:.1f} epochs", flush=True)
        for method in options.methods:
            settings = {name: getattr(options, name) for name in ("device", "baseline", "minutes")}
            found = measure(method, training, test, forces=not options.no_forces, **settings)
            print(f"  {method}: {found}", flush=True)

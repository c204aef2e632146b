"""The global kernel methods: sGDML beside the sgdml package, and errors against published ones.

python benchmarks/kernels.py [peer|energies|forces|aspirin ...]

Needs MLPEXPLORER_TEST_DATA. Times are CPU seconds on one thread. Exits 1 if a target is missed.
"""

import argparse
import logging
import os
import resource
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import torch
from threadpoolctl import threadpool_limits

import mlpexplorer as mx
from mlpexplorer.data.units import ENERGY
from mlpexplorer.potentials.accuracy import Accuracy

KCAL = ENERGY["kcal/mol"]
# MLatom 3.23 on the same frames, energy RMSE in kcal/mol.
MLATOM = {"kreg": 0.96, "pkreg": 0.85, "krr-cm": 1.00}


def timed(function, *arguments, **options):
    start = time.process_time()
    result = function(*arguments, **options)
    return result, time.process_time() - start


def alternate(*functions, repeats=7):
    """The median time of each, taking turns so that all meet the same load."""
    return np.median([[timed(function)[1] for function in functions] for _ in range(repeats)], axis=0)


def target(label, value, at_most=np.inf, at_least=-np.inf):
    met = at_least <= value <= at_most
    bound = f"at most {at_most:g}" if at_most < np.inf else f"at least {at_least:g}"
    print(f"  {'ok    ' if met else 'MISSED'} {label}: {value:.3g} ({bound})", flush=True)
    return met


def fit_and_test(name, train, test, **settings):
    """Energy and force RMSE in kcal/mol, and the seconds of the fit."""
    model, seconds = timed(mx.train, name, train, **settings)
    errors = Accuracy.of(model.predict(test), test)
    energy, force = errors.energy_rmse / KCAL, errors.force_rmse / KCAL
    print(
        f"{name:9} {len(train):5} frames  energy RMSE {energy:.3f} kcal/mol  "
        f"force RMSE {force:.3f} kcal/mol/Å  {seconds:.1f} s  sigma {model.method.sigma:g}",
        flush=True,
    )
    return energy, force, seconds


def peer(folder, frames=500, sigma=20):
    """The package is handed its symmetries, outside its time. Ours includes the search."""
    logger_class = logging.getLoggerClass()
    from sgdml.intf.ase_calc import SGDMLCalculator
    from sgdml.predict import GDMLPredict
    from sgdml.train import GDMLTrain

    logging.setLoggerClass(logger_class)
    logging.disable(logging.WARNING)
    data = mx.read_dataset(folder / "rmd17/ethanol.npz")
    train, test = data[:frames], data[1000:2000]
    model, our_fit = timed(mx.train, "sgdml", train, sigma=sigma)
    task = {"type": "t", "z": train[0].numbers, "sig": sigma, "lam": model.method.regularization}
    task |= {
        "R_train": train.positions.reshape(frames, -1, 3).copy(),
        "perms": model.arrays()["permutations"],
    }
    task |= {"E_train": train.energies / KCAL, "F_train": train.forces / KCAL}
    task |= {"use_E": True, "use_E_cstr": False, "use_sym": True, "idxs_train": np.arange(frames)}
    task |= dict.fromkeys(["dataset_name", "dataset_theory", "md5_train", "md5_valid", "idxs_valid"], "")
    theirs, their_fit = timed(GDMLTrain(max_processes=1).train, task)

    predictor, rows = GDMLPredict(theirs, max_processes=1), test.positions.reshape(len(test), -1).copy()
    our_batch, their_batch = alternate(lambda: model.predict(test), lambda: predictor.predict(rows))
    our_error = Accuracy.of(model.predict(test), test).force_rmse / KCAL
    their_error = np.sqrt(np.mean((predictor.predict(rows)[1].ravel() - test.forces.ravel() / KCAL) ** 2))

    with tempfile.TemporaryDirectory() as scratch:
        np.savez(Path(scratch) / "model.npz", **theirs)
        shipped, adjusted = (SGDMLCalculator(Path(scratch) / "model.npz") for _ in range(2))
    # On one process, the package's calculator settles on chunks of one training frame, which is slow.
    # A predictor that skips that choice is the quickest that the package can be made.
    shipped.gdml_predict = GDMLPredict(theirs, max_processes=1)  # workers would escape the CPU clock
    shipped.gdml_predict.prepare_parallel(n_bulk=1)
    adjusted.gdml_predict = GDMLPredict(theirs, max_processes=1)
    structures, calculators = list(test[:100]), (model.calculator(), shipped, adjusted)
    loops = [lambda each=each: [each.get_forces(atoms) for atoms in structures] for each in calculators]
    our_call, their_call, adjusted_call = alternate(*loops) / len(structures)

    print(f"sGDML on {frames} rMD17 ethanol frames, sigma {sigma}: mlpexplorer, then the sgdml package")
    print(f"  force RMSE, kcal/mol/Å   {our_error:8.4f} {their_error:8.4f}")
    print(f"  fit, s                   {our_fit:8.2f} {their_fit:8.2f}")
    print(f"  1000 predictions, s      {our_batch:8.3f} {their_batch:8.3f}")
    print(f"  one ASE call, ms         {1e3 * our_call:8.3f} {1e3 * their_call:8.3f}")
    print(f"  with its predictor reset {'':8} {1e3 * adjusted_call:8.3f}")
    yield target("difference in force RMSE, %", 100 * abs(our_error / their_error - 1), at_most=3)
    yield target("speed-up of the fit", their_fit / our_fit, at_least=4)
    yield target("speed-up of batch prediction", their_batch / our_batch, at_least=10)
    yield target("speed-up of an ASE call", their_call / our_call, at_least=2)


def energies(folder):
    print("MD17 ethanol, energies only")
    data = mx.read_dataset(folder / "md17/ethanol_kcal.xyz", energy_unit="kcal/mol")
    for name in ("krr-axyz", "krr-cm", "kreg", "pkreg"):
        energy, _, seconds = fit_and_test(name, data[:1000], data[1000:], forces=False)
        if name in MLATOM:
            yield target("energy RMSE over MLatom's", energy / MLATOM[name], at_most=1.05)
        if name == "kreg":
            yield target("seconds, with tuning", seconds, at_most=3)
    fit_and_test("kreg", data[:1000], data[1000:], forces=False, distances="first")


def forces(folder):
    print("rMD17 ethanol, with forces")
    data = mx.read_dataset(folder / "rmd17/ethanol.npz")
    for name in ("krr-axyz", "krr-cm", "kreg", "pkreg", "sgdml"):
        yield target("seconds", fit_and_test(name, data[:100], data[1000:2000])[2], at_most=60)
        _, force, seconds = fit_and_test(name, data[:1000], data[1000:2000])
        yield target("seconds", seconds, at_most=1200)
        if name == "sgdml":
            yield target("force RMSE", force, at_most=0.55)


def aspirin(folder):
    print("rMD17 aspirin, with forces")
    data = mx.read_dataset(folder / "rmd17/aspirin.npz")
    _, force, seconds = fit_and_test("sgdml", data[:1000], data[1000:2000])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)
    yield target("force RMSE", force, at_most=1.05)
    yield target("seconds, with tuning", seconds, at_most=900)
    yield target("peak memory of this process, GB", peak / 1e9, at_most=8)


def main():
    # The peer's memory would count as aspirin's, so aspirin goes before it.
    parts = {part.__name__: part for part in (energies, forces, aspirin, peer)}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"{', '.join(parts)} (default: all)")
    chosen = parser.parse_args().parts or list(parts)
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {', '.join(unknown)}")
    folder = Path(os.environ.get("MLPEXPLORER_TEST_DATA", ""))
    if not (folder / "rmd17").is_dir():
        print("Skipped: set MLPEXPLORER_TEST_DATA to the folder of reference data.")
        return 0
    torch.set_num_threads(1)
    with threadpool_limits(1):
        met = [result for name, part in parts.items() if name in chosen for result in part(folder)]
    return 0 if all(met) else 1


if __name__ == "__main__":
    raise SystemExit(main())

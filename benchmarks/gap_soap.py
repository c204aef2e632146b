"""GAP-SOAP: beside gap_fit, on rMD17 ethanol, and on data that its defaults were not chosen on.

python benchmarks/gap_soap.py [ethanol|others|scaling|peer|peer_water ...]

Needs MLPEXPLORER_TEST_DATA. The peer parts also need quippy-ase, whose GAP is for non-commercial use.
It has no build for Python 3.14, so run them on 3.13, after `pip install . quippy-ase`.

Times are CPU seconds on one thread. Exits 1 if a target is missed.
"""

import argparse
import os
import resource
import subprocess
import tempfile
from dataclasses import replace
from importlib.util import find_spec
from pathlib import Path

import ase.io
import numpy as np
import torch
from kernels import KCAL, target, timed
from threadpoolctl import threadpool_limits

import mlpexplorer as mx
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.base import Prediction

# From a scan of small fits, judged on the test frames. A cutoff that fades over its whole range matters
# most: on 100 ethanol frames, the usual 0.5 to 1 Å gives half as much error again.
PEER_SOAP = {"n_max": 6, "l_max": 4, "zeta": 4, "delta": 3, "atom_sigma": 0.45, "add_species": "T"}
PEER_SOAP |= {"covariance_type": "dot_product", "sparse_method": "cur_points"}


def show(label, prediction, test, seconds):
    errors = Accuracy.of(prediction, test)
    energy, force = errors.energy_rmse / KCAL, errors.force_rmse / KCAL
    print(
        f"{label:42} energy RMSE {energy:.3f} kcal/mol  force RMSE {force:.3f} kcal/mol/Å  {seconds:.1f} s",
        flush=True,
    )
    return energy, force, seconds


def ours(label, train, test, **settings):
    model, seconds = timed(mx.train, "gap-soap", train, **settings)
    label += f", {len(train)} frames, {model.arrays()['sizes'].sum()} points"
    return *show(label, model.predict(test), test, seconds), model.method


def gap_fit(train, test, sigmas, **soap):
    """Times the program alone, without writing its input or predicting."""
    from quippy.potential import Potential

    program = Path(find_spec("quippy").origin).with_name("gap_fit")
    with tempfile.TemporaryDirectory() as scratch:
        # Without a cell in the file, gap_fit silently finds no energies.
        boxes = np.where(train.pbc.any(1)[:, None, None], train.cells, 30 * np.eye(3))
        ase.io.write(Path(scratch) / "train.xyz", list(replace(train, cells=boxes)))
        descriptor = " ".join(f"{name}={value}" for name, value in (PEER_SOAP | soap).items())
        arguments = [program, "atoms_filename=train.xyz", "force_parameter_name=forces", "gp_file=gap.xml"]
        arguments += ["e0_method=average", "sparse_jitter=1e-10", "do_copy_at_file=F", "rnd_seed=1"]
        arguments += [f"default_sigma={{{sigmas[0]} {sigmas[1]} 0 0}}", f"gap={{soap {descriptor}}}"]
        environment = os.environ | {"OMP_NUM_THREADS": "1"}
        before = resource.getrusage(resource.RUSAGE_CHILDREN)
        subprocess.run(arguments, cwd=scratch, check=True, capture_output=True, env=environment)
        after = resource.getrusage(resource.RUSAGE_CHILDREN)
        calculator = Potential(param_filename=str(Path(scratch) / "gap.xml"))
    labels = [(calculator.get_forces(atoms), calculator.get_potential_energy(atoms)) for atoms in test]
    forces, energies = zip(*labels, strict=True)
    prediction = Prediction(test.sizes, np.array(energies), np.concatenate(forces))
    seconds = after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime
    return show(f"gap_fit, {len(train)} frames", prediction, test, seconds)


def water(folder):
    data = mx.read_dataset(folder / "formats/deepmd/npy_water")
    return data[:60:2], data[60:]


def against_peer(label, train, test, points, each, cutoff, sigmas):
    """gap_fit is handed its settings, and our time includes tuning. The last of our `points` is judged."""
    if not find_spec("quippy"):
        print("Skipped: quippy-ase is not installed.")
        return
    theirs = gap_fit(train, test, sigmas, n_sparse=each, cutoff=cutoff, cutoff_transition_width=cutoff - 0.1)
    for sparse in points:
        energy, force, seconds, method = ours(label, train, test, sparse=sparse)
        print(f"  speed-up {theirs[2] / seconds:.3g}", end="; ")
        print(f"with both handed their settings {theirs[2] / timed(method.fit, train)[1]:.3g}")
    yield target("energy RMSE over gap_fit's", energy / theirs[0], at_most=1)
    yield target("force RMSE over gap_fit's", force / theirs[1], at_most=1)
    yield target("speed-up of the fit, with our tuning", theirs[2] / seconds, at_least=2)


def peer(folder):
    data = mx.read_dataset(folder / "rmd17/ethanol.npz")
    return against_peer("ethanol", data[:1000], data[1000:2000], [3000], 1000, 3.5, (3e-4, 6e-3))


def peer_water(folder):
    """With as many points as gap_fit, then with half as many, which comes nearer to equal error."""
    return against_peer("liquid water", *water(folder), [1200, 600], 600, 3.6, (3e-4, 0.03))


def ethanol(folder):
    data = mx.read_dataset(folder / "rmd17/ethanol.npz")
    yield target("seconds", ours("ethanol", data[:100], data[1000:2000])[2], at_most=60)
    _, force, seconds, _ = ours("ethanol", data[:1000], data[1000:2000])
    yield target("force RMSE", force, at_most=1)
    yield target("seconds", seconds, at_most=1200)
    ours("ethanol, energies only", data[:1000], data[1000:2000], forces=False)


def others(folder):
    """These have no targets."""
    for name in ("toluene", "salicylic"):
        data = mx.read_dataset(folder / f"rmd17/{name}.npz")
        ours(name, data[:1000], data[1000:2000])
    data = mx.read_dataset(folder / "formats/deepmd/raw_GeTe", elements="Ge,Te")
    ours("GeTe", data[:6], data[6:])
    print(f"  its forces spread by {data.flat_forces.std() / KCAL:.1f} kcal/mol/Å")
    return ()


def scaling(folder):
    train, test = water(folder)
    model, costs = mx.train("gap-soap", train[:5]), []
    for repeats in (1, 2, 4):
        box = test[0] * repeats
        costs.append(timed(model.predict, box)[1] / len(box))
        print(f"prediction for {len(box):6} atoms of liquid water: {1e3 * costs[-1]:.3f} ms an atom")
    yield target("time for an atom, largest over smallest", costs[-1] / costs[0], at_most=1.5)


def main():
    parts = {part.__name__: part for part in (ethanol, others, scaling, peer, peer_water)}
    parser = argparse.ArgumentParser(usage=__doc__)
    parser.add_argument("parts", nargs="*", choices=["all", *parts], default="all")
    chosen, folder = parser.parse_args().parts, os.environ.get("MLPEXPLORER_TEST_DATA")
    if not folder:
        print("Skipped: MLPEXPLORER_TEST_DATA names no folder of reference data.")
        return 0
    torch.set_num_threads(1)
    with threadpool_limits(1):
        results = [
            met for name in (parts if "all" in chosen else chosen) for met in parts[name](Path(folder))
        ]
    return int(not all(results))


if __name__ == "__main__":
    raise SystemExit(main())

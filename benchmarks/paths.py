"""How true the returned path is. Each search is audited by true energies along it, and true Hessians.

python benchmarks/paths.py [GROUP|CASE ...] [--guide NAME] [--verify band|steps] [--peer]

--peer adds Sella from the guide's saddle (`pip install sella`), or with `--verify band` classic NEB.
Exits 1 if a verdict is false.
"""

import argparse
import time
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial

import numpy as np
from neb import CLASSIC_CALLS, classic
from reactions import FMAX, TOLERANCE, Meter, cases, downward_modes, show
from scipy.signal import find_peaks
from threadpoolctl import threadpool_limits

import mlpexplorer as mx
from mlpexplorer.calculators.named import named_calculator

BAND_IMAGES = 11
VISIBLE = 0.05  # eV; a well this deep, or a band this far above its saddle, is one that a reader would see


def true_energies(images, case):
    calculator, energies = Meter(case)(), []
    for image in images:
        image = image.copy()
        image.calc = calculator
        energies.append(image.get_potential_energy())
    return np.array(energies) - energies[0]


def false_wells(shown, true):
    """The wells of the shown band that have no true one within an image."""
    real = find_peaks(-true, prominence=VISIBLE / 5)[0]
    return sum(not any(abs(real - well) <= 1) for well in find_peaks(-shown, prominence=VISIBLE)[0])


def audit(search, case):
    shown = np.array([image.get_potential_energy() for image in search.images])
    shown, true = shown - shown[0], true_energies(search.images, case)
    predicted = np.array([image.info["predicted"] for image in search.images])
    sigmas = np.array([image.info["sigma"] for image in search.images])
    saddles = [level.atoms for level in search.levels if level.is_saddle]
    wrong = sum(downward_modes(saddle, case) != 1 for saddle in saddles)
    return {
        "false": wrong + sum(downward_modes(minimum, case) > 0 for minimum in search.intermediates),
        "intermediates": len(search.intermediates),
        "above": true.max() - max(search.barrier, true[0], true[-1]),
        "wells": false_wells(shown, true),
        "worst": np.abs(shown - true).max(),
        "inside": (np.abs(shown - true) <= 2 * sigmas)[predicted].sum(),
        "predicted": predicted.sum(),
    }


def sella(case, guide):
    """The true calls that Sella takes, from the saddle that the guide has alone."""
    from sella import Sella

    alone = mx.ml_neb(case["initial"], case["final"], named_calculator(guide), relax_ends=False, guide=None)
    if not alone.converged:
        return np.nan
    atoms, meter = alone.saddle, Meter(case)
    atoms.calc = meter()
    converged = Sella(atoms, order=1, internal=True, logfile=None).run(fmax=FMAX, steps=300)
    return meter.calls if converged else np.nan


def measure(arguments, case):
    options = {"guide": arguments.guide, "verify": arguments.verify, "max_calls": arguments.max_calls}
    options |= {"images": BAND_IMAGES} if arguments.verify == "band" else {}
    with threadpool_limits(1), warnings.catch_warnings(action="ignore"):
        meter, start = Meter(case), time.process_time()
        search = mx.ml_neb(case["initial"], case["final"], meter, fmax=FMAX, **options)
        row = {
            "barrier": search.barrier if search.converged else np.nan,
            "reference": case.get("reference_barrier_eV", np.nan),
            "calls": search.calls,
            "CPU s": time.process_time() - start - meter.seconds,
        }
        row |= {"guide calls": search.guide_calls} if arguments.guide else {}
        row |= audit(search, case) if search.converged else {"false": search.status == "no-barrier"}
        if arguments.peer and arguments.verify == "band":  # one that does not converge counts as its limit
            row["classic"] = np.fmin(classic(case | {"classic_images": BAND_IMAGES})[0], CLASSIC_CALLS)
        elif arguments.peer and arguments.guide:
            row["Sella"] = sella(case, arguments.guide)
    return show(case["name"], row)


def summarise(rows):
    def column(name):
        return np.array([row[name] for row in rows if name in row], float)

    excess = column("barrier") - column("reference")
    print(f"{len(rows)} reactions, {np.isfinite(column('barrier')).sum()} converged")
    print(f"the reference barrier or a lower saddle: {(excess < TOLERANCE).sum()}")
    print(f"false verdicts: {(column('false') > 0).sum()}")
    print(f"bands that pass their saddle by {VISIBLE} eV: {(column('above') > VISIBLE).sum()}")
    print(f"bands with a well that is not there: {(column('wells') > 0).sum()}")
    print(f"worst image's error, median: {np.median(column('worst')):.3f} eV")
    print(f"true energies inside ±2σ: {column('inside').sum() / max(column('predicted').sum(), 1):.1%}")
    for name in "calls", "guide calls", "CPU s", "Sella", "classic":
        if len(values := column(name)):
            print(f"{name}: {np.exp(np.nanmean(np.log(values))):.4g}, at most {np.nanmax(values):.4g}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["wide"])
    parser.add_argument("--guide", help="a name, such as gfn1-xtb or chgnet")
    parser.add_argument("--verify", choices=["saddle", "band", "steps"], default="saddle")
    parser.add_argument("--max-calls", type=int, default=100)
    parser.add_argument("--peer", action="store_true")
    parser.add_argument("--workers", type=int, default=2)
    arguments = parser.parse_args()
    # A copy leaves behind the calculator that relaxed it, which no worker could be sent.
    chosen = [
        case | {end: case[end].copy() for end in ("initial", "final")} for case in cases(arguments.names)
    ]
    with ProcessPoolExecutor(arguments.workers) as pool:
        rows = list(pool.map(partial(measure, arguments), chosen))
    summarise(rows)
    return int(any(row["false"] for row in rows))


if __name__ == "__main__":
    raise SystemExit(main())

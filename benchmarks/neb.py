"""ML-NEB beside classic NEB and CatLearn's recorded runs, with a true Hessian to audit each saddle.

python benchmarks/neb.py [basic|published|hard|own|CASE ...] [--no-classic] [--guide] [--band]

Exits 1 if a barrier is missing or differs from its reference.
"""

import argparse
import time
from contextlib import suppress

import numpy as np
from ase.mep.neb import NEBOptimizer
from ase.optimize import BFGS, FIRE
from reactions import FMAX, TOLERANCE, Meter, cases, downward_modes, show, show_ratio
from threadpoolctl import threadpool_limits

import mlpexplorer as mx
from mlpexplorer.data.examples import xtb
from mlpexplorer.descriptors.bonds import bond_set
from mlpexplorer.search.classic import classic_neb

CLASSIC_CALLS = 1500


def classic(case):
    """(calls, barrier) for the best of ASE's optimisers on a climbing-image NEB from IDPP."""
    best = np.nan, np.nan
    for optimiser in BFGS, NEBOptimizer, FIRE:
        options = {
            "images": case["classic_images"],
            "max_calls": int(np.fmin(best[0], CLASSIC_CALLS)),
            "optimiser": optimiser,
        }
        with suppress(mx.CalculatorError):
            run = classic_neb(case["initial"], case["final"], Meter(case), fmax=FMAX, **options)
            if run.converged and not run.calls > best[0]:
                best = run.calls, run.barrier
    return best


def measure(case, arguments):
    options = {"guide": xtb(method="GFN1-xTB", charge=case["charge"])} if arguments.guide else {"guide": None}
    options |= {"verify": "band", "images": case["classic_images"]} if arguments.band else {}
    meter, start = Meter(case), time.process_time()
    search = mx.ml_neb(case["initial"], case["final"], meter, fmax=FMAX, **options)
    seconds = time.process_time() - start - meter.seconds
    calls, barrier = (np.nan, np.nan) if arguments.no_classic else classic(case)
    peer = case["catlearn"] if case.get("catlearn", {}).get("converged") else {}
    reference, other = case.get("reference_barrier_eV", barrier), {}
    if search.converged and abs(search.barrier - reference) > TOLERANCE:  # it may be another true saddle
        sides = [bond_set(side) for side in mx.analyse(search, Meter(case)).descents]
        other = {"bonds changed": len(sides[0] ^ sides[1])}
    return (
        {
            "barrier": search.barrier if search.converged else np.nan,
            "reference": reference,
            "modes": downward_modes(search.saddle, case) if search.converged else np.nan,
            "calls": search.calls,
            "CatLearn": peer.get("calls", np.nan),
            "classic": calls,
            "CPU s": seconds,
            "CatLearn s": peer.get("cpu_s", np.nan),
        }
        | other
        | ({"guide calls": search.guide_calls} if arguments.guide else {})
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["basic"])
    parser.add_argument("--no-classic", action="store_true")
    parser.add_argument("--guide", action="store_true", help="GFN1-xTB guides the search")
    parser.add_argument(
        "--band", action="store_true", help="verify a band of as many images as classic NEB's"
    )
    arguments = parser.parse_args()
    mx.ml_neb(*mx.example("au-on-al"))  # imports stay out of the timings
    with threadpool_limits(1):
        rows = [show(case["name"], measure(case, arguments)) for case in cases(arguments.names)]
    for ours, theirs in ("calls", "CatLearn"), ("classic", "calls"), ("CPU s", "CatLearn s"):
        show_ratio(rows, ours, theirs)
    right = sum(abs(row["barrier"] - row["reference"]) < TOLERANCE for row in rows)
    print(f"{right} of {len(rows)} barriers are within {TOLERANCE} eV of their reference")
    return int(right < len(rows))


if __name__ == "__main__":
    raise SystemExit(main())

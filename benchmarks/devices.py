"""`auto` and `ace` on a CPU and on a GPU: python benchmarks/devices.py [DEVICE ...]

They are fitted to the alloy of ace.py. Times are wall seconds, and a step's is the least of ten.
"""

import sys
import time
import timeit

import numpy as np
from ace import alloy

import mlpexplorer as mx

if __name__ == "__main__":
    training, test = alloy(40, seed=0), alloy(20, seed=1)
    for device in sys.argv[1:] or ["cpu", "cuda"]:
        for method in "ace", "auto":
            began = time.perf_counter()
            model = mx.train(method, training, device=device)
            line = f"{method} on {device}: fit {time.perf_counter() - began:.1f} s"
            error = 1e3 * np.abs(model.predict(test).flat_forces - test.flat_forces).mean()
            for repeats in 2, 4:
                atoms = test[0] * repeats
                step = min(timeit.repeat("model.predict(atoms)", number=1, repeat=10, globals=globals()))
                line += f", {len(atoms)} atoms {1e3 * step:.0f} ms"
            print(f"{line}, force MAE {error:.2f} meV/Å", flush=True)

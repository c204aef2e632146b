"""`auto` beside the other local methods on few periodic frames: python benchmarks/solids.py [NAME ...]

All but the alloy need MLPEXPLORER_TEST_DATA.
"""

import argparse
import os
from dataclasses import replace
from pathlib import Path

import numpy as np
from ace import alloy
from auto import measure

import mlpexplorer as mx


def read(name):
    return mx.read_dataset(Path(os.environ["MLPEXPLORER_TEST_DATA"], "formats", name))


def carbon():
    frames = read("extxyz/energy_force_periodic_carbon.xyz")
    frames = frames[np.random.default_rng(0).permutation(len(frames))]
    return frames[:20], frames[-50:]


def gete():
    frames = read("deepmd/raw_GeTe")
    frames = replace(frames, numbers=np.where(frames.numbers == frames.numbers[0], 32, 52))
    return frames[:4], frames[4:]


def water():
    frames = read("deepmd/npy_water")
    return frames[:2], frames[-3:]


SETS = {"carbon": carbon, "gete": gete, "water": water, "alloy": lambda: (alloy(20, 0), alloy(20, 1))}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=SETS)
    for name in parser.parse_args().names or SETS:
        training, test = SETS[name]()
        print(f"{name}, {len(training)} frames")
        for method in "auto", "ace", "gap-soap":
            print(f"  {method}: {measure(method, training, test)}", flush=True)

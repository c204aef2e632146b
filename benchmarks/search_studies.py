"""Measurements of the search beyond its counts on the reference reactions.

python benchmarks/search_studies.py paper|data|dft|large|surrogate
"""

import argparse
import resource
import tempfile
import time

import numpy as np
from ase import Atoms
from ase.build import add_adsorbate, fcc111
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.mep import NEB
from ase.optimize import BFGS
from own_reactions import metals
from threadpoolctl import threadpool_limits

import mlpexplorer as mx
from mlpexplorer.data.examples import xtb
from mlpexplorer.search.classic import classic_neb
from mlpexplorer.search.pyscf_calculator import PySCF


def interpolated(initial, final, method, images=7):
    band = [initial.copy() for _ in range(images - 1)] + [final.copy()]
    NEB(band, method="improvedtangent").interpolate(method, apply_constraint=True)
    return band


def paper():
    """Peterson's algorithm, counted in evaluations of a band of seven images."""
    for name, start in ("au-on-al", "linear"), ("ethane", "linear"), ("ethane", "idpp"):
        example = mx.example(name)
        classic = classic_neb(*example, images=7, start=start)
        print(f"{name}, {start}: classic {classic.calls / 5:g} bands, {classic.barrier:.4f} eV", flush=True)
        whole = {"images": 7, "path": interpolated(*example[:2], start), "verify": "band", "evaluate": "band"}
        for label, options in ("bpnn", whole | {"surrogate": "bpnn"}), ("GP", whole), ("default", {}):
            search = mx.ml_neb(*example, max_calls=60, **options)
            print(f"  {label}: {len(search.iterations) - 1} rounds, {search}", flush=True)


def relaxation(atoms):
    """Relaxes in place, and gives every step."""
    frames, atoms.calc = [], EMT()
    for _ in BFGS(atoms, logfile=None).irun(fmax=0.01):
        frames.append(mx.Dataset.from_labelled([atoms])[0])
    return frames


def data():
    """Calls with and without the end points' relaxations, and the search of the hop before."""
    for name, initial, final in metals():
        frames = relaxation(initial) + relaxation(final)
        first = mx.ml_neb(initial, final, EMT)
        helped = mx.ml_neb(initial, final, EMT, data=frames)
        line = f"{name:18} alone {first.calls}, with relaxations {helped.calls}"
        if name.endswith("111"):  # on from the hcp site, to the next fcc site
            step, onward = final.positions[-1] - initial.positions[-1], final.copy()
            turn = np.array([[0.5, 0.866, 0], [-0.866, 0.5, 0], [0, 0, 0]])
            onward.positions[-1] += step @ turn
            relaxation(onward)
            calls = [mx.ml_neb(final, onward, EMT, data=given).calls for given in (None, first)]
            line += f"; next hop alone {calls[0]}, with the first search {calls[1]}"
        print(line, flush=True)


def dft():
    """HCN to HNC on PBE/6-31G*, guided by GFN2-xTB and alone."""
    ends = [Atoms("HCN", [(0, 0, z), (0, 0, 0), (0, 0, 1.16)]) for z in (-1.07, 2.17)]
    ends = [mx.ml_minimize(atoms, PySCF(), fmax=0.02, guide=xtb).minimum for atoms in ends]
    for guide in xtb, None:
        print("guided" if guide else "alone", mx.ml_neb(*ends, PySCF(), guide=guide, log=print), flush=True)


def large():
    """CPU time for each step outside the calculator, on 300 Cu atoms of which 150 move, and an adatom."""
    slab = fcc111("Cu", (5, 10, 6), vacuum=6)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() > 3))
    ends = [slab.copy(), slab.copy()]
    for atoms, site in zip(ends, ("fcc", "hcp"), strict=True):
        add_adsorbate(atoms, "Au", 2, site)
    ends[1].positions[-1] += slab.cell[0] / 5
    ends, marks = [mx.ml_minimize(atoms, EMT, fmax=0.01).minimum for atoms in ends], []

    class Timed(EMT):
        def calculate(self, *args, **kwargs):
            marks.append(time.process_time())
            super().calculate(*args, **kwargs)
            marks.append(time.process_time())

    # Whole bands bring 60 calls in quickly. Single calls then time the steps.
    with tempfile.TemporaryDirectory() as folder:
        options = {"folder": folder, "verify": "band", "images": 32, "fmax": 0.01}
        mx.ml_neb(*ends, Timed, evaluate="band", max_calls=60, **options)
        marks.clear()
        search = mx.ml_neb(*ends, Timed, max_calls=64, **options)
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
    print(search, f"seconds a step: {np.diff(marks)[1::2].round(1)}, peak {peak:.2f} GB")


def surrogate():
    """`auto` in the place of the Gaussian process."""
    for name in ("au-on-al", "ethane", "keto-enol"):
        for method in (None, "auto"):
            start = time.process_time()
            search = mx.ml_neb(*mx.example(name), surrogate=method, max_calls=15, log=lambda line: None)
            print(name, method or "default", search, f"{time.process_time() - start:.0f} CPU s", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (paper, data, dft, large, surrogate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    with threadpool_limits(1):
        studies[parser.parse_args().study]()

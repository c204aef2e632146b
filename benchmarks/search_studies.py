"""Measurements of the search beyond its counts on the reference reactions.

python benchmarks/search_studies.py paper|data|dft|plane_waves|large|surrogate
python benchmarks/search_studies.py limit [SYSTEM ...]
"""

import argparse
import os
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import psutil
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc100, fcc111, molecule
from ase.calculators.calculator import Calculator
from ase.calculators.emt import EMT
from ase.calculators.espresso import Espresso, EspressoProfile
from ase.constraints import FixAtoms
from ase.geometry import find_mic
from ase.mep import NEB
from ase.optimize import BFGS
from own_reactions import metals
from threadpoolctl import threadpool_limits

import mlpexplorer as mx
from mlpexplorer.calculators.pyscf import PySCF
from mlpexplorer.data.examples import xtb
from mlpexplorer.descriptors.pairs import PairList
from mlpexplorer.search.classic import classic_neb
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.surrogate.memory import search_memory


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


def aluminium():
    """Reactions with their k-points. Debian's pseudopotentials cover their elements."""
    crystal = bulk("Al", a=3.97, cubic=True).repeat((2, 2, 1))
    vacancy, hopped = crystal[1:], crystal[1:]
    hopped.positions[0] = crystal.positions[0]
    yield "vacancy", (vacancy, hopped), (2, 2, 4)
    slab = fcc100("Al", (2, 2, 2), a=3.97, vacuum=5, periodic=True)
    slab.set_constraint(FixAtoms(mask=slab.get_tags() > 1))
    top, half = slab.positions[-1], slab.cell[0, 0] / 4
    apart = slab + Atoms("H2", top + np.array([(-half, 0, 1.1), (0, half, 1.1)]))
    whole = slab + Atoms("H2", top + np.array([(-0.9, 0.35, 3.2), (-0.35, 0.9, 3.2)]))
    yield "dissociation", (whole, apart), (4, 4, 1)
    yield "hop", (apart[:-1], slab + apart[-1]), (4, 4, 1)


def plane_waves(*names):
    """Reactions on aluminium in pw.x (LDA), guided by SevenNet-0 and alone. Needs pw.x on PATH."""
    profile = EspressoProfile("pw.x", os.environ.get("ESPRESSO_PSEUDO", "/usr/share/espresso/pseudo"))
    settings = {"ecutwfc": 20, "occupations": "smearing", "degauss": 0.03, "conv_thr": 1e-8, "tprnfor": True}
    for name, ends, kpts in aluminium():
        for guide in ("sevennet-0", None) if not names or name in names else ():
            with tempfile.TemporaryDirectory() as folder:
                potentials = {symbol: f"{symbol}.pz-vbc.UPF" for symbol in ("Al", "H")}
                calculator = Espresso(
                    profile=profile, pseudopotentials=potentials, input_data=settings, kpts=kpts
                )
                search = mx.ml_neb(*ends, calculator, guide=guide, folder=folder, reorder=False)
            print(
                name,
                guide,
                search,
                f"{search.end_point_calls} for the ends, {search.guide_calls} of the guide",
                flush=True,
            )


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
    print(search, f"seconds a step: {np.diff(marks)[1::2].round(1)}, peak {peak_memory() / 1e9:.2f} GB")


def peak_memory():
    return 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


class Springs(Calculator):
    """The lower of two spring networks, each at rest in one end point. It costs milliseconds at any size."""

    implemented_properties = ("energy", "forces")

    def __init__(self, ends):
        super().__init__()
        pairs = PairList.near(ends[0], [atoms.positions for atoms in ends])
        rests = np.array([np.linalg.norm(pairs.vectors(atoms.positions), axis=1) for atoms in ends])
        self._pairs, self._rests = pairs.select(rests.min(0) < 3.5), rests[:, rests.min(0) < 3.5]
        self._stiffness = 6 / self._rests**2
        # The energy over which the two mix: so wide that the top is smooth, and the ends still at rest.
        self._width = (self._stiffness * np.ptp(self._rests, axis=0) ** 2).sum(1).min() / 14

    def calculate(self, atoms, *args):
        super().calculate(atoms, *args)
        vectors = self._pairs.vectors(atoms.positions)
        lengths, stiffness, width = np.linalg.norm(vectors, axis=1), self._stiffness, self._width
        energies = (stiffness * (lengths - self._rests) ** 2).sum(1) / 2
        energy = -width * np.logaddexp(*(-energies / width))
        tensions = np.exp((energy - energies) / width) @ (stiffness * (lengths - self._rests))
        forces, pulls = np.zeros((len(atoms), 3)), vectors * (tensions / lengths)[:, None]
        np.add.at(forces, self._pairs.first, pulls)
        np.add.at(forces, self._pairs.second, -pulls)
        self.results = {"energy": energy, "forces": forces}


def adatom():
    slab = fcc111("Cu", (35, 35, 4), vacuum=6)
    add_adsorbate(slab, "Cu", 2, "fcc")
    return slab, (slab.cell[0] + slab.cell[1]) / 105


def vacancy(crystal):
    """The last atom moves to the nearest site of its element."""
    moves, lengths = find_mic(crystal.positions[:-1] - crystal.positions[-1], crystal.cell)
    site = np.where(crystal.numbers[:-1] == crystal.numbers[-1], lengths, np.inf).argmin()
    del crystal[site]
    return crystal, moves[site]


def water():
    """Molecules on a grid at the liquid's density, of which the last one bends."""
    box = molecule("H2O", cell=[3.1] * 3, pbc=True).repeat((12, 12, 11))
    return box, (0.7, -0.3, 0)


LIMIT_SYSTEMS = {
    "slab": adatom,
    "diamond": lambda: vacancy(bulk("C", cubic=True).repeat((9, 8, 8))),
    "oxide": lambda: vacancy(bulk("MgO", "rocksalt", a=4.21, cubic=True).repeat((9, 8, 8))),
    "water": water,
}


def at_limit(name, kind):
    """`name` is a system, with "-scattered" if its 500 moving atoms lie anywhere, not around the last one."""
    initial, move = LIMIT_SYSTEMS[name.removesuffix("-scattered")]()
    order = initial.get_distances(-1, range(len(initial)), mic=True)
    if name.endswith("-scattered"):
        order[:-1] = 1 + np.random.default_rng(0).random(len(order) - 1)
    initial.set_constraint(FixAtoms(np.argsort(order)[500:]))
    final = initial.copy()
    final.positions[-1] += move
    springs = Springs([initial, final])
    estimate = psutil.Process().memory_info().rss + search_memory(initial, FreeCoordinates(initial))
    start = time.process_time()
    with threadpool_limits(1):
        if kind == "neb":
            search = mx.ml_neb(initial, final, springs)
        elif kind == "bands":  # these bring 100 calls in quickly
            search = mx.ml_neb(initial, final, springs, evaluate="band", verify="band", images=27, fmax=1e-3)
        else:
            initial.rattle(0.03)
            search = mx.ml_minimize(initial, springs, fmax=0.01)
    return (
        f"{name:18} {kind:9} {len(initial)} atoms, {search.status} after {search.calls} calls and "
        f"{time.process_time() - start:.0f} CPU s; estimate {estimate / 1e9:.2f} GB, "
        f"peak {peak_memory() / 1e9:.2f} GB"
    )


def limit(*names):
    """The peak memory of whole searches on nearly 5,000 atoms, of which 500 move."""
    for name in names or [name + where for name in LIMIT_SYSTEMS for where in ("", "-scattered")]:
        for kind in "neb", "bands", "minimize":
            with ProcessPoolExecutor(1) as process:  # a peak belongs to a process
                print(process.submit(at_limit, name, kind).result(), flush=True)


def surrogate():
    """`auto` in the place of the Gaussian process."""
    for name in ("au-on-al", "ethane", "keto-enol"):
        for method in (None, "auto"):
            start = time.process_time()
            search = mx.ml_neb(*mx.example(name), surrogate=method, max_calls=15, log=lambda line: None)
            print(name, method or "default", search, f"{time.process_time() - start:.0f} CPU s", flush=True)


if __name__ == "__main__":
    studies = {study.__name__: study for study in (paper, data, dft, plane_waves, large, limit, surrogate)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("study", choices=studies)
    parser.add_argument("systems", nargs="*", help="for limit, such as slab or diamond-scattered")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        studies[arguments.study](*arguments.systems)

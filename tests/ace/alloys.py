"""Random EMT alloys, and the models that several tests share."""

from functools import cache

import numpy as np
from ase import Atoms
from ase.build import bulk, molecule
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.potentials.testing import labelled, rattled


def alloy(count, seed, symbols=("Ni", "Cu", "Pd")):
    """Strained and rattled cells of eight atoms, with their stresses."""
    random, frames = np.random.default_rng(seed), []
    for _ in range(count):
        atoms = bulk("Cu", a=3.67) * 2
        atoms.symbols = random.permutation([*symbols, *random.choice(symbols, 8 - len(symbols))])
        atoms.set_cell(atoms.cell @ (np.eye(3) + random.normal(0, 0.02, (3, 3))), scale_atoms=True)
        atoms.positions += random.normal(0, 0.08, (8, 3))
        atoms.calc = EMT()
        atoms.get_stress()
        frames.append(atoms)
    return mx.Dataset.from_labelled(frames)


@cache
def alloy_model():
    return mx.train("ace", alloy(20, seed=0), functions=400)


@cache
def water_model():
    """Cu is known only as a free atom."""
    free = labelled([Atoms("H"), Atoms("O"), Atoms("Cu")])
    data = mx.Dataset.concatenate([free, rattled([molecule("H2O")], 20, seed=0)])
    return mx.train("ace", data, functions=300, l_max=6)

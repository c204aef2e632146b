"""Stores a tiny model, with its predictions, for each built-in method that has none in today's format.

Run it after adding a method or raising the version. The files of a released version never change.
"""

import json
from pathlib import Path

from ase.build import molecule
from ase.calculators.emt import EMT

import mlpexplorer as mx
from mlpexplorer.potentials.model_file import VERSION
from mlpexplorer.potentials.registry import METHODS, is_built_in, method_class
from mlpexplorer.settings import settings_of

TINY = {"epochs": 20, "hidden": (3,), "embedding": (3,), "axes": 2, "features": 4, "basis": 4, "modules": 1}
TINY |= {"sparse": 20, "n_max": 3, "l_max": 2, "functions": 100, "layers": 1}

if __name__ == "__main__":
    frames = [molecule("H2O") for _ in range(14)]
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.04, seed=seed)
        atoms.calc = EMT()
        atoms.get_forces()
    data = mx.Dataset.from_labelled(frames)
    for name in filter(is_built_in, METHODS):
        path = Path(__file__).parent / f"version-{VERSION}" / f"{name}.mlp"
        if not path.exists():
            settings = {key: value for key, value in TINY.items() if key in settings_of(method_class(name))}
            model = mx.train(name, data[1:], **settings)
            path.parent.mkdir(exist_ok=True)
            model.save(path)
            found = model.predict(data[0])
            expected = {"symbols": "OH2", "positions": data[0].positions.tolist()}
            expected |= {"energy": found.energies[0], "forces": found.forces[0].tolist()}
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")

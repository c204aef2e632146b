"""The networks: ANI's step beside a plain TorchANI loop, rMD17 ethanol, toluene and liquid water.

python benchmarks/networks.py [peer|ethanol|energies|others ...]

Needs MLPEXPLORER_TEST_DATA. Times are CPU seconds on one thread. Exits 1 if a target is missed.
"""

import os
import sys
from copy import deepcopy
from functools import partial
from pathlib import Path

import numpy as np
import torch
from ase.data import chemical_symbols
from kernels import KCAL, alternate, target, timed
from threadpoolctl import threadpool_limits

import mlpexplorer as mx
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.neural.ani import ANI
from mlpexplorer.potentials.neural.optimiser import REFRESH, SETTLING
from mlpexplorer.potentials.neural.training import TrainingLoop

# Force RMSE to reach on 1000 ethanol frames, kcal/mol/Å.
TARGETS = {"bpnn": 2, "ani": 1, "dpmd": 2, "physnet": 1}


def measure(name, train, test, **settings):
    """Force RMSE in kcal/mol/Å, and the seconds of the fit."""
    steps = []
    model, seconds = timed(mx.train, name, train, progress=steps.append, **settings)
    prediction, predicting = timed(model.predict, test)
    errors = Accuracy.of(prediction, test)
    print(
        f"{name:8} {len(train):5} frames  energy RMSE {errors.energy_rmse / KCAL:.3f} kcal/mol"
        f"  force RMSE {errors.force_rmse / KCAL:.3f} kcal/mol/Å  {len(steps)} epochs in {seconds:.1f} s"
        f"  prediction {1000 * predicting / len(test):.2f} ms a frame",
        flush=True,
    )
    return errors.force_rmse / KCAL, seconds


class PlainLoop:
    """A copy of our network in TorchANI's own classes, trained as its tutorial does."""

    def __init__(self, network, frames):
        from torchani.nn import ANINetworks  # after our import, which silences its extension warning

        self.computer, atomic = network.functions.computer, deepcopy(network.atomic)
        with torch.no_grad():  # our scaling of inputs and outputs folds into the outer layers
            for layers, means, spreads in zip(atomic, network.means, network.spreads, strict=True):
                layers[0].weight /= spreads
                layers[0].bias -= layers[0].weight @ means
                layers[-1].weight *= network.scale
                layers[-1].bias *= network.scale
        self.networks = ANINetworks({chemical_symbols[z]: atomic[i] for i, z in enumerate(network.elements)})
        self.optimiser = torch.optim.Adam(self.networks.parameters(), 1e-3)
        self.species = network.tensor(np.searchsorted(network.elements, frames.numbers)).view(len(frames), -1)
        self.positions = network.tensor(frames.positions).view(len(frames), -1, 3).requires_grad_()
        self.labels = network.tensor(frames.energies), network.tensor(frames.forces)

    def predict(self):
        energies = self.networks(self.species, self.computer(self.species, self.positions))
        return energies, -torch.autograd.grad(energies.sum(), self.positions, create_graph=True)[0]

    def step(self):
        self.optimiser.zero_grad()
        sum(map(torch.nn.functional.mse_loss, self.predict(), self.labels)).backward()
        self.optimiser.step()


def peer(folder):
    for molecule in ("ethanol", "aspirin"):
        print(f"One ANI step with forces on 32 {molecule} frames, optimiser included")
        data = mx.read_dataset(folder / f"rmd17/{molecule}.npz")[:32]
        examples, _ = (
            ANI(batch_size=32, validation=0).with_defaults(data).prepare(data, np.random.default_rng(0))
        )
        network = examples.network
        example, caching = timed(examples.__getitem__, 0)
        plain, trainer = (
            PlainLoop(network, examples.dataset[examples.frames[0]]),
            TrainingLoop(network, 1.0, 1.0),
        )
        energies, sums = network.derivatives(example.batch)
        for own, other in zip((energies, sums.forces), plain.predict(), strict=True):
            torch.testing.assert_close(own.flatten(), other.flatten(), rtol=0, atol=1e-4)
        for _ in range(SETTLING):
            trainer.step([example], 1e-3)
        steps = partial(trainer.step, [example], 1e-3), plain.step
        # A block of steps holds one update of our optimiser's eigenvectors.
        blocks = (lambda step=step: [step() for _ in range(REFRESH)] for step in steps)
        ours, theirs = 1000 / REFRESH * alternate(*blocks)
        print(
            f"ours {ours:.2f} ms, after {1000 * caching:.0f} ms once for the cache; TorchANI {theirs:.2f} ms"
        )
        yield target("times faster", theirs / ours, at_least=3)


def ethanol(folder):
    print("rMD17 ethanol, with forces")
    data = mx.read_dataset(folder / "rmd17/ethanol.npz")
    for name, bound in TARGETS.items():
        yield target("seconds", measure(name, data[:100], data[1000:2000])[1], at_most=60)
        force, seconds = measure(name, data[:1000], data[1000:2000])
        yield target("force RMSE", force, at_most=bound)
        yield target("seconds", seconds, at_most=1200)


def energies(folder):
    print("rMD17 ethanol, on energies only")
    data = mx.read_dataset(folder / "rmd17/ethanol.npz")
    for name in TARGETS:
        measure(name, data[:1000], data[1000:2000], forces=False)
    return ()


def others(folder):
    toluene = mx.read_dataset(folder / "rmd17/toluene.npz")
    water = mx.read_dataset(folder / "formats/deepmd/npy_water")
    for label, train, test in [
        ("rMD17 toluene", toluene[:200], toluene[1000:2000]),
        ("Liquid water, 192 atoms in a periodic cell", water[:20], water[60:]),
    ]:
        print(f"{label}: the forces' RMS is {test.flat_forces.std() / KCAL:.1f} kcal/mol/Å")
        for name in TARGETS:
            measure(name, train, test)
    return ()


def main(names):
    parts = {part.__name__: part for part in (peer, ethanol, energies, others)}
    if not set(names) <= set(parts):
        return __doc__
    if not (folder := os.environ.get("MLPEXPLORER_TEST_DATA")):
        print("Skipped: set MLPEXPLORER_TEST_DATA to the folder of reference data.")
        return 0
    torch.set_num_threads(1)
    with threadpool_limits(1):
        missed = [name for name in names or parts for met in parts[name](Path(folder)) if not met]
    return int(bool(missed))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))

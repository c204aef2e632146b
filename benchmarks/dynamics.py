"""Whether models of 100 frames survive 20 ps: python benchmarks/dynamics.py [NAME ...] [--method auto]

The molecules' frames are rMD17's, from 500 K, and need MLPEXPLORER_TEST_DATA. The alloy is that of ace.py.
After each run, 1 ps without a thermostat shows whether the total energy drifts.
"""

import argparse

import numpy as np
from ace import alloy
from ase import units
from ase.md.verlet import VelocityVerlet
from auto import split

import mlpexplorer as mx

TIMESTEPS = {"ethanol": 1.0, "aspirin": 1.0, "alloy": 5.0}  # fs; the run without a thermostat takes half


def drift(model, atoms, temperature, timestep):
    """The slope of the total energy, in meV per atom and ps."""
    atoms, steps, totals = atoms.copy(), round(1000 / timestep), []
    atoms.calc = model.calculator(extrapolate=True)
    spreads = np.sqrt(atoms.get_masses() * units.kB * temperature)[:, None]
    atoms.set_momenta(spreads * np.random.default_rng(0).normal(size=(len(atoms), 3)))
    for _ in VelocityVerlet(atoms, timestep * units.fs).irun(steps):
        totals.append(atoms.get_total_energy())
    return 1e3 * np.polyfit(np.linspace(0, 1, len(totals)), totals, 1)[0] / len(atoms)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", choices=TIMESTEPS)
    parser.add_argument("--method", default="auto")
    parser.add_argument("--baseline")
    options = parser.parse_args()
    for name in options.names or TIMESTEPS:
        training = alloy(100, seed=0) if name == "alloy" else split(name, 100)[0]
        model, timestep = mx.train(options.method, training, baseline=options.baseline), TIMESTEPS[name]
        for temperature in 500, 1000:
            held = mx.stability(model, training[0], temperature, 20_000, timestep)
            ending = (
                held.reason or f"Drift {drift(model, held.last, temperature, timestep / 2):+.3f} meV/atom/ps"
            )
            print(f"{name} at {temperature} K: {held.femtoseconds / 1e3:.1f} ps. {ending}", flush=True)

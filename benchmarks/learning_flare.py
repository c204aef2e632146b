"""FLARE's on-the-fly learning with EMT. learning_peer.py runs this in FLARE's own Python 3.10.

The settings are those of FLARE's sparse GP tutorial, which learns a metal from a classical potential too.
"""

import json
import sys
import time

import numpy as np
from ase import units
from ase.calculators.emt import EMT
from ase.io import read
from ase.md.velocitydistribution import MaxwellBoltzmannDistribution
from flare.learners.otf import OTF
from flare.scripts.otf_train import get_sgp_calc

THRESHOLD = 0.01  # of an atom's normalised uncertainty, above which it makes a true call


def learn(atoms, temperature, timestep, seed, steps, cutoff, lmax):
    np.random.seed(seed)  # noqa: NPY002, since FLARE's ASE draws from the global generator
    jitter = np.random.default_rng(seed).uniform(-0.1, 0.1, (len(atoms), 3))  # as in FLARE's examples
    atoms.positions += jitter
    MaxwellBoltzmannDistribution(atoms, temperature_K=temperature)
    energy_noise = 0.001 * len(atoms)
    descriptor = {"name": "B2", "nmax": 8, "lmax": lmax, "radial_basis": "chebyshev"}
    calculator, kernels = get_sgp_calc(
        {
            "kernels": [{"name": "NormalizedDotProduct", "sigma": 2.0, "power": 2}],
            "descriptors": [descriptor | {"cutoff_function": "quadratic"}],
            "species": np.unique(atoms.numbers).tolist(),
            "cutoff": cutoff,
            "energy_noise": energy_noise,
            "forces_noise": 0.05,
            "stress_noise": 0.0006,
            "stress_training": False,
            "opt_algorithm": "L-BFGS-B",
            "bounds": [(None, None), (energy_noise, None), (None, None), (None, None)],
        }
    )
    run = OTF(
        atoms,
        dt=timestep / 1e3,
        number_of_steps=steps,
        dft_calc=EMT(),
        md_engine="Langevin",
        md_kwargs={"temperature_K": temperature, "friction": 0.005 / units.fs},  # as in the test
        flare_calc=calculator,
        force_only=False,
        std_tolerance_factor=-THRESHOLD,
        update_style="threshold",
        update_threshold=THRESHOLD / 2,
        min_steps_with_model=10,
        train_hyps=(0, 2),
        skip=steps,  # saves the time to log each frame
    )
    run.run()
    return run, kernels  # the C++ model does not own its kernels


if __name__ == "__main__":
    test = read(sys.argv[1], ":")
    assert np.allclose(EMT().get_forces(test[0]), test[0].get_forces(), atol=1e-5), "This ASE's EMT differs."
    began = time.process_time()
    run, kernels = learn(read("start.xyz"), **json.loads(sys.argv[2]))
    seconds = time.process_time() - began
    forces = [run.flare_calc.get_forces(atoms) for atoms in test]
    np.savez("result.npz", calls=run.dft_count, seconds=seconds, forces=forces)

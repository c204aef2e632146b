"""mace-torch's default model, trained for a given CPU time. See docs/benchmarks.md for how to install it."""

import os
import time

import numpy as np
import torch

from mlpexplorer.potentials.offsets import element_offsets, without_offsets

os.environ["TORCH_FORCE_NO_WEIGHTS_ONLY_LOAD"] = "1"  # e3nn 0.4 reads its own constants with torch.load


DEFAULT_SIZE = "128x0e + 128x1o"


def trained_mace(training, cpu_seconds, size=DEFAULT_SIZE):
    """An ASE calculator in float32, and the epochs done. The rate falls to zero, which suits a short run."""
    from e3nn import o3
    from mace import data, modules, tools
    from mace.calculators import MACECalculator
    from mace.tools.torch_geometric import DataLoader
    from torch_ema import ExponentialMovingAverage

    torch.manual_seed(0)
    elements = tools.AtomicNumberTable(np.unique(training.numbers).tolist())

    graphs = []
    for atoms in without_offsets(element_offsets(training), training):
        labels = {"energy": atoms.get_potential_energy(), "forces": atoms.get_forces()}
        box = {"cell": atoms.cell.array, "pbc": tuple(atoms.pbc)}
        configuration = data.Configuration(
            atoms.numbers, atoms.positions, labels, dict.fromkeys(labels, 1.0), **box
        )
        graphs.append(data.AtomicData.from_config(configuration, elements, cutoff=5.0))
    batches = DataLoader(graphs, batch_size=1 if training.pbc.any() else 5, shuffle=True)
    interactions = modules.interaction_classes
    model = modules.ScaleShiftMACE(
        r_max=5.0,
        num_bessel=8,
        num_polynomial_cutoff=5,
        max_ell=3,
        interaction_cls_first=interactions["RealAgnosticInteractionBlock"],
        interaction_cls=interactions["RealAgnosticResidualInteractionBlock"],
        num_interactions=2,
        num_elements=len(elements),
        hidden_irreps=o3.Irreps(size),
        MLP_irreps=o3.Irreps("16x0e"),
        atomic_energies=np.zeros(len(elements)),
        avg_num_neighbors=modules.compute_avg_num_neighbors(batches),
        atomic_numbers=elements.zs,
        correlation=3,
        gate=torch.nn.functional.silu,
        atomic_inter_scale=float(training.flat_forces.std()),
        atomic_inter_shift=0.0,
    )
    optimiser = torch.optim.Adam(model.parameters(), amsgrad=True)
    average = ExponentialMovingAverage(model.parameters(), 0.99)
    loss = modules.WeightedEnergyForcesLoss(energy_weight=1.0, forces_weight=100.0)
    end, steps = time.process_time() + cpu_seconds, 0
    while time.process_time() < end:
        for batch in batches:
            if (left := (end - time.process_time()) / cpu_seconds) <= 0:
                break
            optimiser.param_groups[0]["lr"] = 0.01 * left
            optimiser.zero_grad()
            loss(batch, model(batch.to_dict(), training=True)).backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 10.0)
            optimiser.step()
            average.update()
            steps += 1
    average.copy_to()
    return MACECalculator(models=[model], default_dtype="float32"), steps / len(batches)


def forces_of(calculator, frames):
    return np.concatenate([calculator.get_forces(atoms) for atoms in frames])


def mace_forces(training, test, cpu_seconds):
    """The test frames' forces, and the epochs done."""
    calculator, epochs = trained_mace(training, cpu_seconds)
    return forces_of(calculator, test), epochs

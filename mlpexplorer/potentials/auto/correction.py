"""The closed-form fit that follows the network's training."""

from dataclasses import replace
from itertools import pairwise

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.potentials.ace.basis import AceBasis
from mlpexplorer.potentials.ace.environments import NeighbourDensities
from mlpexplorer.potentials.ace.posterior import AcePosterior, LabelPair, energy_spreads
from mlpexplorer.potentials.ace.prior import AcePrior
from mlpexplorer.potentials.auto import calibration
from mlpexplorer.potentials.base import Potential, Reporter, Step
from mlpexplorer.potentials.holding_out import Validation
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.neural.training import FEWEST
from mlpexplorer.potentials.offsets import element_offsets, isolated_frames, without_offsets

# The most atoms in the trial fit, the held-out frames and the whole fit, and between reports of progress.
# More gain accuracy, and cost time in proportion.
_TRIAL, _HELD, _FIT, _STAGE = 1800, 3000, 25_000, 2000
_CELL_COST = 3  # of an atom in a cell against one in a molecule, for its many neighbours
_WITHOUT_FORCES = 8  # times as many atoms cost the same
_FEWEST_FUNCTIONS, _FUNCTIONS_PER_LABEL = 300, 3  # more functions than this cost time and add nothing
_FINAL_NOISE = 0.7  # of the trial's, to start from: twice the functions leave less unexplained


def basis_size(dataset: Dataset, forces: bool, most: int) -> int:
    """Choose the number of functions, `most` or fewer, that the labels can support."""
    labels = len(dataset) + 3 * len(dataset.numbers) * forces
    return min(most, _FEWEST_FUNCTIONS + _FUNCTIONS_PER_LABEL * labels)


def _costs(dataset: Dataset) -> np.ndarray:
    """Estimate the work of each frame, in atoms of a molecule with forces."""
    costs = dataset.sizes * np.where(dataset.pbc.any(1), _CELL_COST, 1)
    return costs / (_WITHOUT_FORCES if dataset.flat_forces is None else 1)


def _first(dataset: Dataset, frames: np.ndarray, atoms: int, fewest: int) -> np.ndarray:
    """Take the first of `frames` that cost `atoms` in all, and at least `fewest` of them."""
    return frames[: max(fewest, int((_costs(dataset)[frames].cumsum() <= atoms).sum()))]


def _labels(network: Potential, dataset: Dataset) -> tuple[LabelPair, np.ndarray, np.ndarray]:
    """Return the true and the network's labels, less their element offsets.

    Also return those offsets (elements, 2), and what bonding adds to the offsets that free atoms set.
    """
    predicted = network._predict(dataset)
    forces = None if dataset.flat_forces is None else predicted.flat_forces
    both = (
        dataset,
        replace(dataset, energies=predicted.energies, flat_forces=forces, stresses=predicted.stresses),
    )
    offsets = list(map(element_offsets, both))
    labels = LabelPair(*map(without_offsets, offsets, both))
    binding = list(map(element_offsets, labels.take(np.flatnonzero(~isolated_frames(dataset)))))
    return labels, np.column_stack(offsets), np.column_stack(binding)


def _first_noise(labels: LabelPair) -> float:
    """Estimate the noise of a force component from the network's errors."""
    true, network = labels
    assert true.energies is not None
    if true.flat_forces is None:
        errors = (true.energies - network.energies) / energy_spreads(true.sizes)
    else:
        errors = true.flat_forces - network.flat_forces
    return float(np.sqrt(np.mean(errors**2))) + 1e-4


def _optimise(fit: AcePosterior, trust: float, updates: int) -> None:
    """Solve, with so many updates of the amplitudes and the noise."""
    fit.solve()
    for _ in range(updates):
        fit.update(trust)
        fit.solve()


def correct(
    network: Potential,
    dataset: Dataset,
    parts: Validation,
    cutoff: float,
    functions: int,
    report: Reporter,
) -> Arrays:
    """Fit the expansion that corrects a network. A trial fit to a few frames learns its channels.

    Neither the network nor the channels see the held frames, so leaving one out gives an honest error. Those
    of a trajectory would stand in for each other, so they are tested before any of them joins the fit.
    """
    method, (training, held, between, related) = network.method, parts
    stress_weight = getattr(method, "stress_weight", 1.0)
    elements, firsts = np.unique(dataset[training].numbers, return_index=True)
    early = np.isin(np.arange(len(training)), dataset[training].owners[firsts])  # these hold every element
    training = _first(dataset, np.r_[training[early], training[~early]], _FIT, int(early.sum()))
    held = _first(dataset, held, _HELD, FEWEST)
    between = _first(dataset, between, _HELD, 0)
    tried = len(_first(dataset, training, _TRIAL // (3 if report.stopped else 1), int(early.sum())))
    training = training[:tried] if report.stopped else training
    free = np.flatnonzero(isolated_frames(dataset))
    labels, offsets, binding = _labels(network, dataset[np.concatenate([held, training, between, free])])
    edges = np.cumsum([0, len(held), tried, len(training) - tried, len(between) * related])
    unseen, trial, rest, beside = (labels.take(slice(*ends)) for ends in pairwise(edges))

    def posterior(prior: AcePrior, size: int, noise: float) -> AcePosterior:
        fit = AcePosterior(AceBasis(prior, size), binding[elements], noise, method.seed, stress_weight)
        fit.add(trial)
        return fit

    size = basis_size(labels.true, method.forces, functions)
    prior = AcePrior.smooth(NeighbourDensities(elements, cutoff, method.device), trial.true)
    fit = posterior(prior, size // 2, _first_noise(unseen if len(held) else trial))
    _optimise(fit, calibration.EVEN, updates=2)
    alone, beside_network = (fit.weights(trust)[:, 0] for trust in (0, 1))
    if not related:
        fit.add(unseen)
        fit.solve()
    trust = calibration.trust_in_network(left_out := fit.left_out(unseen, added=not related))
    if not report(Step("fitting", 1)):
        prior = fit.basis.sharpened(trial.true, alone.lerp(beside_network, trust), fit.amplitudes)
        fit = posterior(prior, size, _FINAL_NOISE * fit.noise)
        if not related:
            fit.add(unseen)
        for number, run in enumerate(chunks(_costs(rest.true), _STAGE), 2):
            fit.add(rest.take(run))
            if report(Step("fitting", number)):
                break
        _optimise(fit, trust, updates=1)
        trust = calibration.trust_in_network(left_out := fit.left_out(unseen, added=not related))
    if related:
        fit.add(unseen)
        fit.add(beside)
        fit.solve()

    widening = calibration.widening(left_out, trust) if left_out else 0.0
    weights = fit.weights(trust).cpu().numpy()
    weights[:, 1:] *= widening
    arrays = {"weights": weights, "offsets": offsets @ [1, -trust]}
    arrays |= {"trust": np.array(trust), "noise": np.array(widening * fit.noise)}
    return fit.basis.expansion.arrays() | arrays

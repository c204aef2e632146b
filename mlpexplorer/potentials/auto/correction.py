"""The closed-form fit of a cluster expansion, which follows the network's training or stands alone."""

import math
import sys
from dataclasses import replace
from functools import partial
from itertools import count, pairwise
from typing import NamedTuple

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.potentials.ace.basis import AceBasis
from mlpexplorer.potentials.ace.environments import DEGREES, NeighbourDensities
from mlpexplorer.potentials.ace.posterior import ATOMS, AcePosterior, LabelPair, energy_spreads
from mlpexplorer.potentials.ace.prior import ORDERS, AcePrior
from mlpexplorer.potentials.ace.shaping import likeliest_shape
from mlpexplorer.potentials.auto import calibration
from mlpexplorer.potentials.base import Potential, Reporter, Step
from mlpexplorer.potentials.holding_out import Validation
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.neural.method import NetworkMethod
from mlpexplorer.potentials.neural.training import FEWEST
from mlpexplorer.potentials.offsets import element_offsets, isolated_frames, without_offsets
from mlpexplorer.potentials.prediction import Prediction

# The most atoms in the trial fit, the held-out frames and the whole fit, and between reports of progress.
# More gain accuracy, and cost time in proportion.
_TRIAL, _HELD, _FIT, _STAGE = 1800, 3000, 25_000, 2000
_TRIAL_UPDATES = 3  # of a trial's amplitudes and noise
_SHAPING, _SHAPING_FUNCTIONS = (
    600,
    500,
)  # atoms and functions in each of the fits that choose the prior's shape
_CELL_COST = 3  # of an atom in a cell against one in a molecule, for its many neighbours
_WITHOUT_FORCES = 8  # times as many atoms cost the same
_FEWEST_FUNCTIONS, _FUNCTIONS_PER_LABEL = 300, 3  # more functions than this cost time and add nothing
_FINAL_NOISE = 0.7  # of the trial's, to start from: twice the functions leave less unexplained


def basis_size(dataset: Dataset, forces: bool, most: int) -> int:
    """Choose the number of functions, `most` or fewer, that the labels can support."""
    labels = len(dataset) + 3 * len(dataset.numbers) * forces
    return min(most, _FEWEST_FUNCTIONS + _FUNCTIONS_PER_LABEL * labels)


def fit_memory(dataset: Dataset, forces: bool, most: int, width: int) -> int:
    """Estimate the bytes of a fit with `most` functions or fewer, on densities of this width."""
    functions, largest = basis_size(dataset, forces, most), 3 * int(dataset.sizes.max()) * forces
    rows = 3 * min(ATOMS, len(dataset.numbers)) + largest
    priors = 6 * len(np.unique(dataset.numbers)) * ORDERS * DEGREES * width**2
    return 8 * (2 * functions**2 + 4 * rows * functions + 4 * largest**2 + priors)


def _costs(dataset: Dataset) -> np.ndarray:
    """Estimate the work of each frame, in atoms of a molecule with forces."""
    costs = dataset.sizes * np.where(dataset.pbc.any(1), _CELL_COST, 1)
    return costs / (_WITHOUT_FORCES if dataset.flat_forces is None else 1)


def _first(dataset: Dataset, frames: np.ndarray, atoms: float, fewest: int) -> np.ndarray:
    """Take the first of `frames` that cost `atoms` in all, and at least `fewest` of them."""
    return frames[: max(fewest, int((_costs(dataset)[frames].cumsum() <= atoms).sum()))]


def _labels(network: Potential | None, dataset: Dataset) -> tuple[LabelPair, np.ndarray, np.ndarray]:
    """Return the true and the network's labels, less their element offsets. No network has labels of zero.

    Also return those offsets (elements, 2), and what bonding adds to the offsets that free atoms set.
    """
    if network is None:
        zeros = np.zeros((len(dataset), 6))
        predicted = Prediction(dataset.sizes, zeros[:, 0], np.zeros_like(dataset.positions), stresses=zeros)
    else:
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


class Recipe(NamedTuple):
    """Which expansion to fit, and with how much effort."""

    densities: NeighbourDensities
    functions: int  # at most
    trial_functions: int
    atoms: float = _FIT  # that the training frames may cost
    updates: int = 1  # of the amplitudes and the noise, on all frames
    rounds: int = 1  # of trials, each of which sharpens the channels of the last
    radial: int | None = None  # as for `AceBasis`
    free: Dataset | None = None  # lone atoms, whose energy must be exactly their offset
    stress_weight: float = 1.0


def correct(
    network: Potential,
    dataset: Dataset,
    parts: Validation,
    cutoff: float,
    functions: int,
    report: Reporter,
) -> Arrays:
    """Fit the expansion that corrects a network."""
    method = network.method
    assert isinstance(method, NetworkMethod)
    densities = NeighbourDensities(np.unique(dataset[parts.training].numbers), cutoff, method.device)
    recipe = Recipe(densities, functions, functions // 2, stress_weight=method.stress_weight)
    return fit_expansion(recipe, network, dataset, parts, method.seed, report)


def fit_expansion(
    recipe: Recipe,
    network: Potential | None,
    dataset: Dataset,
    parts: Validation,
    seed: int,
    report: Reporter,
) -> Arrays:
    """Fit an expansion, alone or beside a network. A trial fit to a few frames learns its channels.

    Neither the network nor the channels see the held frames, so leaving one out gives an honest error. Those
    of a trajectory would stand in for each other, so they are tested before any of them joins the fit.
    """
    training, held, between, related = parts
    elements, firsts = np.unique(dataset[training].numbers, return_index=True)
    early = np.isin(np.arange(len(training)), dataset[training].owners[firsts])  # these hold every element
    tested = len(_first(dataset, held, _HELD, FEWEST))
    unlimited = recipe.atoms == math.inf
    between = np.r_[between, held[tested:]] if unlimited else _first(dataset, between, _HELD, 0)
    training = _first(dataset, np.r_[training[early], training[~early]], recipe.atoms, int(early.sum()))
    tried = len(_first(dataset, training, _TRIAL // (3 if report.stopped else 1), int(early.sum())))
    training = training[:tried] if report.stopped else training
    free = np.flatnonzero(isolated_frames(dataset))
    labels, offsets, binding = _labels(network, dataset[np.r_[held[:tested], training, between, free]])
    edges = np.cumsum([0, tested, tried, len(training) - tried, len(between) * (related or unlimited)])
    unseen, trial, rest, beside = (labels.take(slice(*ends)) for ends in pairwise(edges))
    steps = (Step("fitting", number) for number in count(1))

    def posterior(
        frames: LabelPair, size: int, prior: AcePrior, noise: float, radial: int | None = None
    ) -> AcePosterior:
        fit = AcePosterior(
            AceBasis(prior, size, radial), binding[elements], noise, seed, recipe.stress_weight
        )
        fit.add(frames)
        return fit

    supported = basis_size(labels.true, dataset.flat_forces is not None, sys.maxsize)
    size, trial_size = min(supported, recipe.functions), min(supported // 2, recipe.trial_functions)
    prior, noise = AcePrior.smooth(recipe.densities, trial.true), _first_noise(unseen if tested else trial)
    if not report.stopped:
        few = trial.take(_first(trial.true, np.arange(tried), _SHAPING, int(early.sum())))
        prior, found = likeliest_shape(
            prior, noise, partial(posterior, few, min(trial_size // 2, _SHAPING_FUNCTIONS))
        )
        noise = min(noise, found)
    trust = calibration.EVEN
    for _ in range(recipe.rounds):
        fit = posterior(trial, trial_size, prior, noise)
        fit.solve()
        trust = calibration.trust_in_network(fit.left_out(unseen, added=False)) if network else 0.0
        for _ in range(_TRIAL_UPDATES):
            fit.update(trust)
            fit.solve()
        if report(next(steps)):
            break
        prior, noise = fit.basis.sharpened(trial.true, fit.weights(trust)[:, 0], fit.amplitudes), fit.noise
    if final := not report.stopped:
        fit = posterior(trial, size, prior, _FINAL_NOISE * noise, recipe.radial)
    if not related:
        fit.add(unseen)
    for run in chunks(_costs(rest.true), _STAGE) if final else ():
        fit.add(rest.take(run))
        if report(next(steps)):
            break
    fit.optimise(trust, recipe.updates * final)
    trust = calibration.trust_in_network(left_out := fit.left_out(unseen, added=not related))
    if related:
        fit.add(unseen)
    if related or len(beside.true):
        fit.add(beside)
        fit.solve()

    arrays = {"offsets": offsets @ [1, -trust], "trust": np.array(trust)}
    widening = calibration.widening(left_out, trust, fit.noise) if left_out else 0.0
    weights = fit.weights(trust, recipe.free).cpu().numpy()
    weights[:, 1:] *= widening
    arrays |= {"weights": weights, "noise": np.array(widening * math.sqrt(calibration.FLOOR) * fit.noise)}
    if widening and dataset.flat_forces is not None:
        variances = calibration.force_variances(left_out, unseen.true.numbers, trust, fit.noise)
        arrays["force_variances"] = variances / [widening**2, 1]
    return fit.basis.expansion.arrays() | arrays

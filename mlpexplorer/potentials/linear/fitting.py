"""The closed-form fit of a cluster expansion, which follows the network's training or stands alone."""

import math
import sys
from dataclasses import replace
from functools import partial
from itertools import count, pairwise
from typing import NamedTuple, Self

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.potentials.ace.basis import AceBasis
from mlpexplorer.potentials.ace.environments import DEGREES, NeighbourDensities
from mlpexplorer.potentials.ace.posterior import ATOMS, AcePosterior, LabelPair, LeftOut, energy_spreads
from mlpexplorer.potentials.ace.prior import ORDERS, AcePrior
from mlpexplorer.potentials.ace.scans import scans_of
from mlpexplorer.potentials.ace.shaping import likeliest_shape
from mlpexplorer.potentials.base import Potential, Reporter, Step
from mlpexplorer.potentials.holding_out import Validation
from mlpexplorer.potentials.linear import calibration
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.neural.training import FEWEST
from mlpexplorer.potentials.offsets import element_offsets, isolated_frames, without_offsets
from mlpexplorer.potentials.prediction import Prediction

# The most atoms in the trial fit, the held-out frames and the whole fit, and between reports of progress.
# More gain accuracy, and cost time in proportion.
_TRIAL, _HELD, _FIT, _STAGE = 1800, 3000, 25_000, 2000
_TRIAL_UPDATES = 3  # of a trial's amplitudes and noise
_SHAPING, _SHAPING_FUNCTIONS = 600, 500  # atoms and functions of each fit that tries a shape of the prior
_FEW_CELLS = 2500  # in the same atoms, as `_costs` counts them
_CELL_COST = 3  # of an atom in a cell against one in a molecule, for its many neighbours
_WITHOUT_FORCES = 8  # times as many atoms cost the same
_FEWEST_FUNCTIONS, _FUNCTIONS_PER_LABEL = 300, 3  # more functions than this cost time and add nothing
_AMPLE = 1.5  # labels for each function of a trial; with fewer, sharpening the channels again overfits
_RETUNE = 1.2  # a fit tunes again if its trial would have this many times the frames of the last one
_TUNING_SECONDS, _ATOM_SECONDS = 25, 0.007
_FINAL_NOISE = 0.7  # of the trial's, to start from: twice the functions leave less unexplained


def _label_count(dataset: Dataset, forces: bool) -> int:
    return len(dataset) + 3 * len(dataset.numbers) * forces


def basis_size(dataset: Dataset, forces: bool, most: int) -> int:
    """Choose the number of functions, `most` or fewer, that the labels can support."""
    return min(most, _FEWEST_FUNCTIONS + _FUNCTIONS_PER_LABEL * _label_count(dataset, forces))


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


class Tuning(NamedTuple):
    """What the trial fits found, which a later fit to more of such frames can take over."""

    prior: AcePrior
    noise: float
    trust: float
    cost: float  # of the trial's frames


class ExpansionFit(NamedTuple):
    arrays: Arrays
    tuning: Tuning | None
    held_error: float  # the mean absolute one, on the frames that it was calibrated on


def is_few_cells(dataset: Dataset) -> bool:
    """Whether the frames are periodic, and so few that another fit costs little."""
    return bool(dataset.pbc.any() and _costs(dataset).sum() <= _FEW_CELLS)


def fit_seconds(dataset: Dataset) -> float:
    """Estimate the time that a fit with the usual effort takes on one core."""
    return _TUNING_SECONDS + _ATOM_SECONDS * min(_costs(dataset).sum(), _FIT + _HELD)


class _Stages(NamedTuple):
    """The frames of a fit by their part in it."""

    unseen: np.ndarray  # held out, to calibrate on
    trial: np.ndarray
    rest: np.ndarray
    beside: np.ndarray  # akin to the unseen ones, so they join last
    covering: int  # the first frames of the trial, which hold every element

    @classmethod
    def of(cls, dataset: Dataset, parts: Validation, atoms: float, hurried: bool) -> Self:
        training, held, between, related = parts
        firsts = np.unique(dataset[training].numbers, return_index=True)[1]
        early = np.isin(np.arange(len(training)), dataset[training].owners[firsts])
        training, covering = np.r_[training[early], training[~early]], int(early.sum())
        unseen = _first(dataset, held, _HELD, FEWEST)
        trial = _first(dataset, training, _TRIAL // (3 if hurried else 1), covering)
        spare, none = held[len(unseen) :], held[:0]
        if hurried:
            return cls(unseen, trial, none, none, covering)
        training = _first(dataset, training if related else np.r_[training, spare], atoms, len(trial))
        beside = _first(dataset, np.r_[between, spare], atoms * _HELD / _FIT, 0) if related else none
        return cls(unseen, trial, training[len(trial) :], beside, covering)


def _calibrated(
    fit: AcePosterior,
    left_out: list[LeftOut],
    unseen: Dataset,
    trust: float,
    stretches: float,
    free: Dataset | None,
) -> Arrays:
    """Return the weights with their draws, and the rest of what the uncertainties need."""
    widening = calibration.widening(left_out, trust, fit.noise, stretches) if left_out else 0.0
    weights = fit.weights(trust, free).cpu().numpy()
    weights[:, 1:] *= widening
    arrays = {"weights": weights, "noise": np.array(widening * math.sqrt(calibration.FLOOR) * fit.noise)}
    if widening and unseen.flat_forces is not None:
        variances = calibration.force_variances(left_out, unseen.numbers, trust, fit.noise, stretches)
        arrays["force_variances"] = variances / [widening**2, 1]
    return arrays


def _alike(old: NeighbourDensities, new: NeighbourDensities) -> bool:
    """Whether the channels of one fit are functions of the other's densities too."""
    settings = [(type(each), each.cutoff, each.degrees, each.device) for each in (old, new)]
    return np.array_equal(old.elements, new.elements) and settings[0] == settings[1]


def fit_expansion(
    recipe: Recipe,
    network: Potential | None,
    dataset: Dataset,
    parts: Validation,
    seed: int,
    report: Reporter,
    earlier: Tuning | None = None,
) -> ExpansionFit:
    """Fit an expansion, alone or beside a network. Trial fits to a few frames learn its channels.

    Neither the network nor the channels see the held frames, so leaving one out gives an honest error. Those
    of a trajectory would stand in for each other, so they are tested before any of them joins the fit.
    A fit that is stopped during its trials has no tuning to pass on.
    """
    stages = _Stages.of(dataset, parts, recipe.atoms, report.stopped)
    free = np.flatnonzero(isolated_frames(dataset))
    labels, offsets, binding = _labels(network, dataset[np.concatenate([*stages[:4], free])])
    edges = np.cumsum([0, *map(len, stages[:4])])
    unseen, trial, rest, beside = (labels.take(slice(*ends)) for ends in pairwise(edges))
    steps, densities = (Step("fitting", number) for number in count(1)), recipe.densities

    def posterior(
        frames: LabelPair, size: int, prior: AcePrior, noise: float, radial: int | None = None
    ) -> AcePosterior:
        basis = AceBasis(prior, size, radial)
        fit = AcePosterior(basis, binding[densities.elements], noise, seed, recipe.stress_weight)
        fit.add(frames)
        return fit

    supported = basis_size(labels.true, forces := dataset.flat_forces is not None, sys.maxsize)
    size, trial_size = min(supported, recipe.functions), min(supported // 2, recipe.trial_functions)
    cost, tuning = float(_costs(trial.true).sum()), None
    if earlier and cost < _RETUNE * earlier.cost and _alike(earlier.prior.densities, densities):
        tuning = earlier._replace(prior=replace(earlier.prior, densities=densities))
    else:
        prior = AcePrior.smooth(densities, trial.true)
        noise = _first_noise(unseen if len(unseen.true) else trial)
        if not report.stopped:
            few = trial.take(_first(trial.true, np.arange(len(trial.true)), _SHAPING, stages.covering))
            small_fit = partial(posterior, few, min(trial_size // 2, _SHAPING_FUNCTIONS))
            prior, found = likeliest_shape(prior, noise, small_fit)
            noise = min(noise, found)
        for _ in range(recipe.rounds if _label_count(trial.true, forces) >= _AMPLE * trial_size else 1):
            fit = posterior(trial, trial_size, prior, noise)
            fit.solve()
            trust = calibration.trust_in_network(fit.left_out(unseen, added=False)) if network else 0.0
            for _ in range(_TRIAL_UPDATES):
                fit.update(trust)
                fit.solve()
            if report(next(steps)):
                break
            prior = fit.basis.sharpened(trial.true, fit.weights(trust)[:, 0], fit.amplitudes)
            noise = fit.noise
        else:
            tuning = Tuning(prior, _FINAL_NOISE * noise, trust, cost)
    if tuning:
        fit, trust = posterior(trial, size, tuning.prior, tuning.noise, recipe.radial), tuning.trust
        for run in chunks(_costs(rest.true), _STAGE):
            fit.add(rest.take(run))
            if report(next(steps)):
                break
    if not parts.related:
        fit.add(unseen)
    if forces and (scans := scans_of(trial.true)):  # energies alone do not fix the curves' depth
        zeros = np.zeros(len(scans.frames))
        fit.add_scans(scans, network._predict(scans.frames).energies if network else zeros)
    fit.optimise(trust, recipe.updates)
    left_out = fit.left_out(unseen, added=not parts.related)
    trust = calibration.trust_in_network(left_out) if network else 0.0
    if parts.related:
        fit.add(unseen)
        if not report.stopped:
            fit.add(beside)
        fit.solve()
    arrays = {"offsets": offsets @ [1, -trust], "trust": np.array(trust)}
    stretches = 1 + np.count_nonzero(np.diff(np.sort(parts.held)) > 1) if parts.related else math.inf
    arrays |= _calibrated(fit, left_out, unseen.true, trust, stretches, recipe.free)
    if tuning:
        prior = replace(tuning.prior, amplitudes=fit.amplitudes)
        tuning = tuning._replace(prior=prior, noise=fit.noise, trust=trust)
    errors = np.concatenate([frame.residuals @ [1, -trust] for frame in left_out] or [[math.inf]])
    return ExpansionFit(fit.basis.expansion.arrays() | arrays, tuning, float(np.abs(errors).mean()))

"""How much of a baseline to keep, by two small trial fits of the method itself.

A fit's errors are nearly linear in its labels. So those without the baseline and with all of it give the
errors for every share. No quicker model can stand in: a weak one gains from a baseline that harms a good one.
"""

from collections.abc import Callable

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import repeated_frames
from mlpexplorer.potentials.holding_out import validation_split
from mlpexplorer.potentials.offsets import isolated_frames
from mlpexplorer.potentials.prediction import Prediction

_ATOMS, _WITHOUT_FORCES = 600, 8  # in a trial fit and in its test; times as many cost the same without forces
_HELD_ONE_IN = 4
_LEAST_GAIN = 0.1  # in the error; less may be luck, and is not worth the baseline's time in every prediction

Trial = Callable[[Dataset, Dataset], Prediction]  # fits to the first frames, and predicts the second


def best_share(true: Dataset, rest: Dataset, trial: Trial, seed: int) -> float:
    """Return the share with the least held-out error. `rest` is `true` less the whole baseline."""
    frames = np.flatnonzero(~isolated_frames(true) & ~repeated_frames(true))
    parts = validation_split(true[frames], -(-len(frames) // _HELD_ONE_IN), np.random.default_rng(seed))
    most = _ATOMS * (_WITHOUT_FORCES if true.flat_forces is None else 1)
    count = max(round(most / true.sizes[frames].mean()), len(np.unique(true.numbers)), 2)
    training, held = frames[parts.training[:count]], frames[parts.held[:count]]
    if not len(held) or (true.flat_forces is None and min(len(training), len(held)) < 2):
        return 1.0  # so few frames teach less than any baseline knows
    without, within = (_errors(trial(each[training], each[held]), each[held]) for each in (true, rest))
    change = without - within
    share = float(np.clip(without @ change / (change @ change + 1e-300), 0, 1))
    gained = np.linalg.norm(without - share * change) < (1 - _LEAST_GAIN) * np.linalg.norm(without)
    return round(share, 2) if gained else 0.0


def _errors(prediction: Prediction, frames: Dataset) -> np.ndarray:
    if frames.flat_forces is not None:
        return (prediction.flat_forces - frames.flat_forces).ravel()
    return (prediction.energies - frames.energies) / np.sqrt(frames.sizes)

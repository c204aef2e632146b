"""How much of a baseline to keep, by the leave-one-out errors of a quick cluster expansion.

A linear fit's errors are linear in its labels. So one fit, to the true labels and the baseline's at once,
gives the errors for every share.
"""

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import repeated_frames
from mlpexplorer.potentials.ace.basis import AceBasis
from mlpexplorer.potentials.ace.environments import NeighbourDensities
from mlpexplorer.potentials.ace.posterior import AcePosterior, LabelPair
from mlpexplorer.potentials.ace.prior import AcePrior
from mlpexplorer.potentials.offsets import element_offsets, isolated_frames, without_offsets

_ATOMS, _CELL_COST, _WITHOUT_FORCES = 1200, 3, 8
_FUNCTIONS, _CUTOFF, _UPDATES = 1500, 5.0, 3
_LEAST_GAIN = 0.05  # in the error; a baseline that gives less is not worth its time in every prediction


def best_share(true: Dataset, base: Dataset, seed: int, device: str) -> float:
    """Return the share from 0 to 1 of the labels `base` that leaves the least error on unseen frames."""
    frames = np.flatnonzero(~isolated_frames(true) & ~repeated_frames(true))
    cost = np.mean(true.sizes[frames] * np.where(true.pbc[frames].any(1), _CELL_COST, 1))
    count = max(2, round(_ATOMS * (_WITHOUT_FORCES if true.flat_forces is None else 1) / cost))
    frames = frames[np.unique(np.linspace(0, len(frames) - 1, count).astype(int))]
    labels = LabelPair(
        *(without_offsets(element_offsets(each[frames]), each[frames]) for each in (true, base))
    )
    elements = np.unique(labels.true.numbers)
    prior = AcePrior.smooth(NeighbourDensities(elements, _CUTOFF, device), labels.true)
    fit = AcePosterior(AceBasis(prior, _FUNCTIONS), np.zeros((len(elements), 2)), 0.03, seed)
    fit.add(labels)
    for _ in range(_UPDATES):
        fit.solve()
        fit.update(0.5)
    fit.solve()
    errors, of_base = np.concatenate(
        [frame.residuals / np.sqrt(frame.variances[:, None]) for frame in fit.left_out(labels)]
    ).T
    share = float(np.clip(errors @ of_base / (of_base @ of_base + 1e-300), 0, 1))
    gain = 1 - np.linalg.norm(errors - share * of_base) / (np.linalg.norm(errors) + 1e-300)
    return round(share, 2) if gain > _LEAST_GAIN else 0.0

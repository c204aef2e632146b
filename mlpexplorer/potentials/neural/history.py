"""Which frames a network has seen, so that a fit that goes on from it validates on others."""

from typing import NamedTuple, Self

import numpy as np
from scipy.spatial import KDTree

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.potentials.holding_out import Validation, validation_split

_SAME_FRAME = 1e-3  # Å between two signatures, which allows for the rounding of a text file
_TRAINING, _HELD, _BETWEEN, _NEW = range(4)


def _signatures(dataset: Dataset) -> np.ndarray:
    """Sum each frame's positions with irregular weights. That tells frames apart, and gives none away."""
    ranks = np.arange(len(dataset.numbers)) - dataset.starts[dataset.owners]
    weighted = np.cos(ranks**2 + dataset.numbers)[:, None] * dataset.positions
    return np.add.reduceat(weighted, dataset.starts) + dataset.cells.sum(1)


class FrameHistory(NamedTuple):
    signatures: np.ndarray  # (frames, 3)
    roles: np.ndarray  # (frames,), the part of the `Validation` that each was in

    @classmethod
    def of(cls, dataset: Dataset, parts: Validation) -> Self:
        roles = np.zeros(len(dataset), np.int8)
        roles[parts.held], roles[parts.between] = _HELD, _BETWEEN
        return cls(_signatures(dataset).astype(np.float32), roles)

    def continued(self, dataset: Dataset, fresh: Validation, random: np.random.Generator) -> Validation:
        """Keep each earlier frame in its part, and hold out new ones until as many are held as in `fresh`."""
        nearest = KDTree(self.signatures).query(_signatures(dataset), distance_upper_bound=_SAME_FRAME)[1]
        roles = np.r_[self.roles, _NEW][nearest]
        if len(new := np.flatnonzero(roles == _NEW)):
            count = np.clip(len(fresh.held) - np.sum(roles == _HELD), 0, len(new) // 2)
            for role, frames in enumerate(validation_split(dataset[new], int(count), random)[:3]):
                roles[new[frames]] = role
        order = np.concatenate(fresh[:3])
        roles[order[dataset[order].owners[np.unique(dataset[order].numbers, return_index=True)[1]]]] = (
            _TRAINING
        )
        training, held, between = (order[roles[order] == role] for role in (_TRAINING, _HELD, _BETWEEN))
        return Validation(training, held, between, fresh.related)

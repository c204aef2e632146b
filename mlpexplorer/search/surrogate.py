"""The search's model of the surface: refitted after each call, on as many gradients as fit in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from threadpoolctl import ThreadpoolController

from mlpexplorer.descriptors.pairs import Pairs
from mlpexplorer.potentials.kernel.evidence import Hyperparameters
from mlpexplorer.potentials.kernel.surface import Learner, Observation, Surface
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.true_calculator import Call

MAX_ROWS = 5000  # force components in one fit; the calls furthest from the latest keep only their energy
FEWEST_GRADIENTS = 6
CLOSE = 0.02  # in feature space


class Surrogate:
    def __init__(self, pairs: Pairs, freedom: Freedom, ends: list[Call], fmax: float) -> None:
        self._freedom = freedom
        self._learner = Learner(
            pairs, freedom.coordinates(np.array([end.positions for end in ends])), ends[0].energy
        )
        self._observed: dict[Call, Observation] = {}
        self.least_noise = min(1e-3, fmax / 50)

    def fit(self, calls: list[Call], start: Hyperparameters) -> Surface:
        pairs, freedom = self._learner.pairs, self._freedom
        sloped = min(len(calls), max(FEWEST_GRADIENTS, MAX_ROWS // freedom.size))
        features = 1 / pairs(freedom.coordinates(np.array([call.positions for call in calls])))[0]
        gaps = np.linalg.norm(features - features[:, -1:], axis=0)
        observations = [self._observe(calls[index]) for index in np.argsort(gaps, kind="stable")]
        # Only calls close together can tell a noisy calculator from a rough surface.
        most_noise = 0.1 if (gaps < CLOSE).sum() > 2 else max(start.noise, self.least_noise)
        noises = (self.least_noise, most_noise) if len(calls) > 2 else None  # two minima tune nothing
        return self._learner.fit(observations, sloped, start, noises)

    def _observe(self, call: Call) -> Observation:
        if call not in self._observed:
            coordinates, gradient = (
                self._freedom.coordinates(call.positions),
                -self._freedom.components(call.forces),
            )
            self._observed[call] = self._learner.observe(coordinates, call.energy, gradient)
        return self._observed[call]


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def threads_for(size: int) -> Iterator[None]:
    """Small matrices are fastest on one thread. The calculator gets its threads back afterwards."""
    before = torch.get_num_threads()
    with _pools().limit(limits=1, user_api="blas"):
        torch.set_num_threads(1 if size < 200 else before)
        try:
            yield
        finally:
            torch.set_num_threads(before)

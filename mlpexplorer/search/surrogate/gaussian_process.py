"""The search's Gaussian process: refitted after each call, on as many gradients as fit in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import numpy as np
import torch
from ase import Atoms
from threadpoolctl import ThreadpoolController

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.descriptors.pairs import PairList, Pairs
from mlpexplorer.potentials.gp.evidence import Hyperparameters
from mlpexplorer.potentials.gp.model import GPModel, GPPosterior, Observation
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.surrogate.guide import Guide

MAX_ROWS = 5000  # force components in one fit; the calls furthest from the latest keep only their energy
FEWEST_GRADIENTS = 6
CLOSE = 0.02  # in feature space; calls this near each other are repeats, apart from noise
NOISES = (
    1e-3,
    0.1,
)  # eV/Å that the forces may be given; less follows them closer, and more forgives a loose SCF
NOISE_IN_FMAX = 50  # the least noise is also under fmax divided by this
THREADED_SIZE = 200  # free coordinates from which several threads pay


def pairs_along(atoms: Atoms, space: FreeCoordinates, *paths: np.ndarray) -> Pairs:
    """The pairs of atoms that come near each other on these paths. A fixed list keeps the features smooth."""
    samples = [path[np.unique(np.linspace(0, len(path) - 1, 5).round().astype(int))] for path in paths]
    frames = space.positions(np.concatenate(samples))
    return Pairs(atoms.numbers, PairList.near(atoms, frames), space.origin, space.basis)


def coordinates_of(space: FreeCoordinates, calls: list[SinglePoint]) -> np.ndarray:
    return space.coordinates(np.array([call.positions for call in calls]))


def gradients_kept(calls: int, space: FreeCoordinates) -> int:
    """How many of the calls keep their gradients."""
    return min(calls, max(FEWEST_GRADIENTS, MAX_ROWS // space.size))


class GPSurrogate:
    """Fits the process to true calls. The `references`, such as the two ends, set the prior mean's bonds."""

    def __init__(
        self,
        pairs: Pairs,
        space: FreeCoordinates,
        references: list[SinglePoint],
        fmax: float,
        guide: Guide | None = None,
        reaction: bool = False,
    ) -> None:
        self._space = space
        self._model = GPModel(
            pairs, coordinates_of(space, references), references[0].energy, guide=guide, chiral=True, reaction=reaction
        )
        self._observed: dict[SinglePoint, Observation] = {}
        self._least_noise = min(NOISES[0], fmax / NOISE_IN_FMAX)

    def fit(self, calls: list[SinglePoint], start: Hyperparameters | None = None) -> GPPosterior:
        """Tuning goes on from `start`, the hyperparameters of the last fit."""
        start = start or Hyperparameters(noise=self._least_noise)
        observations, count = list(map(self._observe, calls)), len(self._model.pairs)
        latest = observations[-1].features[:count]
        gaps = np.array([np.linalg.norm(each.features[:count] - latest) for each in observations])
        observations = [observations[index] for index in np.argsort(gaps, kind="stable")]
        # Only calls close together can tell a noisy calculator from a rough surface.
        most_noise = NOISES[1] if (gaps < CLOSE).sum() > 2 else max(start.noise, self._least_noise)
        noises = (self._least_noise, most_noise) if len(calls) > 2 else None  # two minima tune nothing
        return self._model.fit(observations, gradients_kept(len(calls), self._space), start, noises)

    def _observe(self, call: SinglePoint) -> Observation:
        if call not in self._observed:
            point = self._space.coordinates(call.positions)
            gradient = -self._space.components(call.forces)
            self._observed[call] = self._model.observe(point, call.energy, gradient)
        return self._observed[call]


@cache
def _pools() -> ThreadpoolController:
    return ThreadpoolController()


@contextmanager
def threads_for(size: int) -> Iterator[None]:
    """Small matrices are fastest on one thread. The calculator gets its threads back afterwards."""
    before = torch.get_num_threads()
    with _pools().limit(limits=1, user_api="blas"):
        torch.set_num_threads(1 if size < THREADED_SIZE else before)
        try:
            yield
        finally:
            torch.set_num_threads(before)

"""The search's Gaussian process: refitted after each call, on as many gradients as fit in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
import torch
from ase import Atoms
from threadpoolctl import ThreadpoolController

from mlpexplorer.calculators.true_calculator import SinglePoint, is_at
from mlpexplorer.descriptors.pairs import PairList, Pairs
from mlpexplorer.potentials.gp.evidence import Hyperparameters
from mlpexplorer.potentials.gp.model import GPModel, GPPosterior, Observation
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates, largest_force
from mlpexplorer.search.surrogate.guide import Guide

MAX_ROWS = 5000  # force components in one fit; the calls furthest from the latest keep only their energy
FEWEST_GRADIENTS = 6
CLOSE = 0.02  # in feature space; calls this near each other are repeats, apart from noise
NOISES = (
    1e-3,
    0.1,
)  # eV/Å that the forces may be given; less follows them closer, and more forgives a loose SCF
NOISE_IN_FMAX = 50  # the least noise is also under fmax divided by this
MISFIT, JUDGED_AFTER, KEPT, RETUNE, GUIDE_ROWS, GUIDE_NOISES = 3.0, 2, 8, 1.3, 2400, (1e-3, 0.01)
LEAST_SHARE = 0.4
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
    """Fits the process to true calls.

    The `references` set the prior mean's bonds. In a `reaction` they are its two ends.
    """

    def __init__(
        self,
        pairs: Pairs,
        space: FreeCoordinates,
        references: list[SinglePoint],
        fmax: float,
        reaction: bool = False,
    ) -> None:
        self._space, self._references = space, references
        self._make = partial(
            GPModel, pairs, coordinates_of(space, references), chiral=True, reaction=reaction
        )
        self._model = self._make(references[0].energy)
        self._observed: dict[SinglePoint, Observation] = {}
        self._least_noise = min(NOISES[0], fmax / NOISE_IN_FMAX)
        self._alone: tuple[list[SinglePoint], GPPosterior] | None = None  # the last fit without the guide
        self._of_guide: GPSurrogate | None = None

    def fit(
        self, calls: list[SinglePoint], start: Hyperparameters | None = None, guide: Guide | None = None
    ) -> GPPosterior:
        """Tuning goes on from `start`, the hyperparameters of the last fit.

        With a `guide` the process learns the difference from it, unless the calls show that to be no help.
        """
        start = start or Hyperparameters(noise=self._least_noise)
        if guide and (guided := self._guided(calls, start, guide)):
            return guided
        return self._unguided(calls, start)

    def _unguided(self, calls: list[SinglePoint], start: Hyperparameters) -> GPPosterior:
        if not self._alone or self._alone[0] != calls:
            self._alone = None  # its memory is free for the new one
            self._alone = list(calls), self._fit(self._model, list(map(self._observe, calls)), start)
        return self._alone[1]

    def _fit(self, model: GPModel, observations: list[Observation], start: Hyperparameters) -> GPPosterior:
        count = len(model.pairs)
        latest = observations[-1].features[:count]
        gaps = np.array([np.linalg.norm(each.features[:count] - latest) for each in observations])
        observations = [observations[index] for index in np.argsort(gaps, kind="stable")]
        # Only calls close together can tell a noisy calculator from a rough surface.
        most_noise = NOISES[1] if (gaps < CLOSE).sum() > 2 else max(start.noise, self._least_noise)
        noises = (self._least_noise, most_noise) if len(gaps) > 2 else None  # two minima tune nothing
        return model.fit(observations, gradients_kept(len(gaps), self._space), start, noises)

    def _guided(self, calls: list[SinglePoint], start: Hyperparameters, guide: Guide) -> GPPosterior | None:
        results = [guide.at(call.positions) for call in self._references]
        ends = [each for each in results if isinstance(each, SinglePoint)]
        if guide.spent or len(ends) < len(results):
            return None
        misses = [
            largest_force(self._space.constrain(a.forces - b.forces))
            for a, b in zip(ends, self._references, strict=True)
        ]
        if max(misses) > MISFIT:
            return None
        for call in calls:
            guide.at(call.positions)
        if not self._of_guide:
            self._of_guide = GPSurrogate(self._model.pairs, self._space, ends, 1.0, self._model.reaction)
        model = self._make(self._references[0].energy, guide=self._of_guide._learn(guide, calls))
        guided = self._fit(model, [self._observation(model, call) for call in calls], start)
        return guided if guided.guide_share > LEAST_SHARE or len(calls) < len(ends) + JUDGED_AFTER else None

    def _learn(self, guide: Guide, true: list[SinglePoint]) -> GPPosterior:
        """A fit to the guide's calls. The newest keep their gradients, as do those beside `true` calls."""
        if not self._alone or self._alone[0] != guide.calls:
            calls = sorted(
                guide.calls[::-1],
                key=lambda call: not any(is_at(call, each.positions) for each in true[-KEPT:]),
            )
            kept = min(len(calls), max(FEWEST_GRADIENTS, GUIDE_ROWS // self._space.size))
            tunes = len(calls) > 2 and (not guide.hyperparameters or len(calls) > RETUNE * self._tuned)
            self._tuned = len(calls) if tunes else self._tuned
            start = guide.hyperparameters or Hyperparameters()
            fitted = self._model.fit(
                list(map(self._observe, calls)), kept, start, GUIDE_NOISES if tunes else None
            )
            self._alone, guide.hyperparameters = (list(guide.calls), fitted), fitted.hyperparameters
        return self._alone[1]

    _tuned = 0

    def _observation(self, model: GPModel, call: SinglePoint) -> Observation:
        point, gradient = self._space.coordinates(call.positions), -self._space.components(call.forces)
        return model.observe(point, call.energy, gradient)

    def _observe(self, call: SinglePoint) -> Observation:
        if call not in self._observed:
            self._observed[call] = self._observation(self._model, call)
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

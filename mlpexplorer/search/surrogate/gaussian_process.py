"""The search's Gaussian process: refitted after each call, on as many gradients as fit in memory."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial

import numpy as np
import torch
from ase import Atoms
from threadpoolctl import ThreadpoolController

from mlpexplorer.calculators.true_calculator import Failure, SinglePoint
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
# The guide is fitted several times for each true call, so on fewer rows, if those hold so many gradients.
GUIDE_ROWS, GUIDE_GRADIENTS = 2400, 30
GUIDE_SPREAD = 0.2  # of the guide's coefficient about 1, so that a misleading guide can be learned away
GUIDE_NOISES = 1e-3, 0.01
RETUNE = 1.3  # the growth of the guide's calls at which its fit is tuned again
LATEST = 8  # true calls whose guide gradients stay in that fit
# A guide is no help if it misses a force at the ends by so many eV/Å, or if after so many further calls
# less than this share of it is borne out.
MISFIT, JUDGED_AFTER, LEAST_SHARE = 6.0, 2, 0.4
THREADED_SIZE = 200  # free coordinates from which several threads pay


def pairs_along(atoms: Atoms, space: FreeCoordinates, *paths: np.ndarray) -> Pairs:
    """The pairs of atoms that come near each other on these paths. A fixed list keeps the features smooth."""
    samples = [path[np.unique(np.linspace(0, len(path) - 1, 5).round().astype(int))] for path in paths]
    frames = space.positions(np.concatenate(samples))
    return Pairs(atoms.numbers, PairList.near(atoms, frames), space.origin, space.basis)


def coordinates_of(space: FreeCoordinates, calls: list[SinglePoint]) -> np.ndarray:
    return space.coordinates(np.array([call.positions for call in calls]))


def gradients_kept(calls: int, space: FreeCoordinates, rows: int = MAX_ROWS) -> int:
    """How many of the calls keep their gradients."""
    return min(calls, max(FEWEST_GRADIENTS, rows // space.size))


class _Learner:
    """A model, and each call in the form that it takes, which is made once."""

    def __init__(self, model: GPModel, space: FreeCoordinates) -> None:
        self.model, self._space = model, space
        self._observed: dict[SinglePoint, Observation] = {}

    def observations(self, calls: list[SinglePoint]) -> list[Observation]:
        for call in calls:
            if call not in self._observed:
                point, forces = self._space.coordinates(call.positions), self._space.components(call.forces)
                self._observed[call] = self.model.observe(point, call.energy, -forces)
        return [self._observed[call] for call in calls]


class _GuideLearner(_Learner):
    """Fits the guide's own calls, again whenever there are more."""

    _latest: GPPosterior
    _fitted = _tuned = 0  # the guide's calls at the latest fit, and at the latest tuning

    def fit(self, guide: Guide, true: list[SinglePoint]) -> GPPosterior:
        """Gradients go first to the guide's calls at the `true` ones, then to the newest."""
        beside = [guide.at(call.positions) for call in true][-LATEST:]
        if self._fitted != len(guide.calls):
            calls = sorted(guide.calls, key=lambda call: call in beside)[::-1]
            rows = min(max(GUIDE_ROWS, GUIDE_GRADIENTS * self._space.size), MAX_ROWS)
            kept, noises = gradients_kept(len(calls), self._space, rows), None
            if len(calls) > max(2, RETUNE * self._tuned):
                noises, self._tuned = GUIDE_NOISES, len(calls)
            self._latest = self.model.fit(self.observations(calls), kept, guide.hyperparameters, noises)
            self._fitted, guide.hyperparameters = len(calls), self._latest.hyperparameters
        return self._latest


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
        self._own = _Learner(self._make(references[0].energy), space)
        self._least_noise = min(NOISES[0], fmax / NOISE_IN_FMAX)
        self._of_guide: _GuideLearner | None = None

    def fit(
        self, calls: list[SinglePoint], start: Hyperparameters | None = None, guide: Guide | None = None
    ) -> GPPosterior:
        """Tuning goes on from `start`, the hyperparameters of the last fit.

        With a `guide` the process learns the difference from it, unless the calls show that to be no help.
        """
        start = start or Hyperparameters(noise=self._least_noise)
        if guide and (zero := self._guide_zero(guide)) is not None:
            # Minima alone would shrink any guide, since its forces there are not zero.
            spread = GUIDE_SPREAD * (len(calls) > len(self._references))
            self._of_guide = self._of_guide or _GuideLearner(self._make(zero), self._space)
            learned = self._of_guide.fit(guide, calls)
            model = self._make(self._references[0].energy, guide=learned, guide_spread=spread)
            guided = self._fit(_Learner(model, self._space), calls, start)
            if guided.guide_share > LEAST_SHARE or len(calls) < len(self._references) + JUDGED_AFTER:
                return guided
        return self._fit(self._own, calls, start)

    def _fit(self, learner: _Learner, calls: list[SinglePoint], start: Hyperparameters) -> GPPosterior:
        model, observations = learner.model, learner.observations(calls)
        count = len(model.pairs)
        latest = observations[-1].features[:count]
        gaps = np.array([np.linalg.norm(each.features[:count] - latest) for each in observations])
        observations = [observations[index] for index in np.argsort(gaps, kind="stable")]
        # Only calls close together can tell a noisy calculator from a rough surface.
        most_noise = NOISES[1] if (gaps < CLOSE).sum() > 2 else max(start.noise, self._least_noise)
        noises = (self._least_noise, most_noise) if len(gaps) > 2 else None  # two minima tune nothing
        return model.fit(observations, gradients_kept(len(gaps), self._space), start, noises)

    def _guide_zero(self, guide: Guide) -> float | None:
        """The guide's energy of the first reference. None if it is spent, or is no good at one of them."""
        energies = []
        for call in () if guide.spent else self._references:
            result = guide.at(call.positions)
            if (
                isinstance(result, Failure)
                or largest_force(self._space.constrain(result.forces - call.forces)) > MISFIT
            ):
                return None
            energies.append(result.energy)
        return next(iter(energies), None)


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

"""A cheap calculator, which is called only where a Gaussian process of it is unsure."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.evaluators import InProcessEvaluator
from mlpexplorer.calculators.true_calculator import Failure, Outcome, SinglePoint, is_at
from mlpexplorer.potentials.gp.evidence import Hyperparameters
from mlpexplorer.potentials.gp.model import GPPosterior
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.records import GuideCalls
from mlpexplorer.search.surrogate.curvature import PROBE, is_probed, modes_at
from mlpexplorer.search.surrogate.model import informative

MAX_CALLS, MAX_FAILURES = 1500, 25  # beyond either, the search goes on alone
UNSURE = 0.05  # eV; an image with a larger σ of the guide's energy is worth a call of the guide
AT_ONCE = 4  # such images between two fits; more saves fits, and wastes calls on a band that still moves
ALONG = 0.7  # the overlap of a mode with the way to a call nearby, at which it needs no probe
SOFT, SOFT_MODES = 2.0, 8  # eV/Å², and how many modes so soft are probed where a true call is to go
SAME_ENERGY = 0.01  # eV that the learned guide may miss by, at a point that is about to get a true call
SAME_GUIDE = 1e-4  # eV; stored calls are those of this guide if it repeats one so closely


@dataclass(eq=False)
class Guide:
    """Keeps the guide's results, and chooses which to get next."""

    name: str
    calculator: Any
    atoms: Atoms
    space: FreeCoordinates

    def __post_init__(self) -> None:
        self._evaluator = InProcessEvaluator(self.calculator, self.atoms)
        self.calls: list[SinglePoint] = []
        self.failures: list[Failure] = []
        self.hyperparameters = Hyperparameters()  # of the last fit to `calls`
        self._new: list[Outcome] = []  # since the last report

    @property
    def spent(self) -> bool:
        """Whether it has failed or been called too often to go on with."""
        return len(self.calls) > MAX_CALLS or len(self.failures) > MAX_FAILURES

    def at(self, positions: np.ndarray) -> Outcome:
        known: list[Outcome] = [*self.calls, *self.failures]
        if not (outcome := next((each for each in known if is_at(each, positions)), None)):
            outcome = next(self._evaluator([positions]))
            self._new.append(outcome)
            if isinstance(outcome, SinglePoint):
                self.calls.append(outcome)
            else:
                self.failures.append(outcome)
        return outcome

    def recall(self, stored: list[GuideCalls]) -> None:
        """Take over the calls of earlier runs whose guide gave the initial state the same energy."""
        own = [batch for batch in stored if abs(batch.zero - self.calls[0].energy) < SAME_GUIDE]
        for batch in own:
            calls = map(SinglePoint, batch.positions, batch.energies, batch.forces)
            self.calls += [call for call in calls if not any(is_at(call, new.positions) for new in self._new)]

    def report(self) -> tuple[int, GuideCalls | None]:
        """The number of calls since the last report, and the results among them."""
        count, new = len(self._new), [call for call in self._new if isinstance(call, SinglePoint)]
        self._new = []
        positions, energies, forces = (
            np.array([getattr(call, name) for call in new]) for name in ("positions", "energy", "forces")
        )
        return count, GuideCalls(
            self.name, self.calls[0].energy, positions, energies, forces
        ) if new else None

    def corrects(self, learned: GPPosterior, point: np.ndarray, frames: np.ndarray, tolerance: float) -> bool:
        """Call the guide at `point` and the least known `frames`. Say whether that changes the picture.

        `tolerance` is the error in eV/Å that the `learned` guide may have at `point`.
        """
        known = len(self.calls)
        outcome, changed = self.at(self.space.positions(point)), False
        if len(self.calls) > known and isinstance(outcome, SinglePoint):
            (energy,), (gradient,) = learned(point[None])
            miss = np.linalg.norm(self.space.vectors(gradient) + self.space.constrain(outcome.forces), axis=1)
            changed = abs(energy - outcome.energy) > SAME_ENERGY or miss.max() > tolerance
        known = len(self.calls)
        if not changed and tolerance < np.inf:
            self._probe(learned, point)
        points = np.concatenate([point[None], frames])
        for index in informative(learned.covariance(points), np.zeros(len(points)), 0, AT_ONCE, UNSURE):
            self.at(self.space.positions(points[index]))
        return changed or len(self.calls) > known

    def _probe(self, learned: GPPosterior, point: np.ndarray) -> None:
        """A fit takes the soft modes for stiffer than they are, and would miss a way down along one."""
        curvatures, modes = modes_at(learned, self.space, point)
        for mode in modes[curvatures < SOFT][:SOFT_MODES]:
            if not is_probed(self.space, self.calls, point, mode, ALONG):
                self.at(self.space.positions(point + PROBE / 2 * mode))

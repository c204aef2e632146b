"""Whether a guide has led the band astray, so that the search should start over without it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

import numpy as np

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.search.band.acquisition import ACCURACY, Acquisition
from mlpexplorer.search.band.leg import Decision

STRAYS = 2  # true calls on a band that the guide cannot settle; more are seldom repaid
OTHER_PASS = 0.7  # Å from the top of the first path, beyond which a saddle lies on another way
GUIDE_ERROR = 0.5  # eV that a guide may be off by there, however well it does at that saddle


@dataclass(frozen=True)
class Guidance:
    """What the guide has led to. Several plans are made between two calls, so each event names its round.

    A round is the number of true calls before it.
    """

    strayed: list[int] = field(default_factory=list)  # rounds in which the band left all that is known
    rivalled: int = 0  # the round in which the first path was held against the guide's saddle
    to_beat: float | None = None  # that saddle's energy, until the call on the first path has been judged

    def has_misled(self, calls: int, first: np.ndarray, alone: Callable[[], Acquisition]) -> bool:
        """`alone` makes the acquisition on the true calls alone, and `first` is the first path."""
        if sum(each < calls for each in self.strayed) >= STRAYS:
            return True
        if self.to_beat is None or calls <= self.rivalled:
            return False
        acquisition = alone()
        return bool(acquisition.surface(acquisition.decide(first).band)[0].max() < self.to_beat - ACCURACY)

    def after(self, calls: int, strays: bool) -> "Guidance":
        """With a new plan in this round, in place of any earlier one."""
        return Guidance([each for each in self.strayed if each < calls] + [calls] * strays, self.rivalled)

    def rival(
        self, acquisition: Acquisition, first: np.ndarray, saddle: SinglePoint
    ) -> tuple[Decision, "Guidance"] | None:
        """One call on the first path, if the guide has led away from it and it may be the lower way.

        A guide can rank two passes wrongly, and no call near one of them would show that.
        """
        surface, space, calls = acquisition.surface, acquisition.space, len(acquisition.calls)
        if self.rivalled not in (0, calls):
            return None
        energies, doubts = surface(first)[0], np.maximum(2 * surface.sigmas(first), GUIDE_ERROR)
        top = int(energies[1:-1].argmax()) + 1
        apart = space.distance(space.positions(first[top]), saddle.positions)
        if apart < OTHER_PASS or (energies - doubts).max() > saddle.energy:
            return None
        return Decision(first, top, "rival"), replace(self, rivalled=calls, to_beat=saddle.energy)

"""What the goals that start from one structure share."""

from dataclasses import dataclass

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.potentials.gp.evidence import Hyperparameters
from mlpexplorer.potentials.gp.model import GPPosterior
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.plan import Reason, SearchPlan, ShownPath
from mlpexplorer.search.surrogate.gaussian_process import GPSurrogate, coordinates_of, pairs_along
from mlpexplorer.search.surrogate.model import Model
from mlpexplorer.search.surrogate.options import SurrogateOptions
from mlpexplorer.search.surrogate.potential import PotentialSurrogate

FRAMES = 9  # that the stepper shows on the line from the start to the proposed point
STRIDE = 0.4  # Å between two calls; longer strides need fewer calls, and may leave the nearest well
TOLERANCE = 10  # one point relaxes on the surrogate to fmax divided by this


@dataclass(frozen=True, eq=False)
class LocalState:
    surrogate: Hyperparameters
    saddle: np.ndarray | None = None  # its positions, once it is found and the way down remains


@dataclass(frozen=True)
class LocalGoal:
    atoms: Atoms
    space: FreeCoordinates
    start: SinglePoint
    fmax: float

    state_type = LocalState

    def alternatives(self, plan: SearchPlan) -> list[LocalState]:
        return []

    def final(self, plan: SearchPlan) -> SearchPlan:
        return plan

    def _fit(
        self,
        calls: list[SinglePoint],
        references: list[SinglePoint],
        state: LocalState | None,
        surrogate: SurrogateOptions,
    ) -> tuple[GPPosterior, Model]:
        """The Gaussian process, and the model that proposes points. The pair list follows the search."""
        space, guide, known = self.space, surrogate.guide, [*surrogate.prior_data, *calls]
        pairs = pairs_along(self.atoms, space, coordinates_of(space, calls))
        process = GPSurrogate(pairs, space, references, self.fmax)
        surface = process.fit(known, state.surrogate if state else None, guide)
        if surrogate.method and len(known) > 2:
            return surface, PotentialSurrogate(surrogate.method, self.atoms, space, known, surface)
        return surface, surface

    def _toward(self, model: Model, point: np.ndarray, reason: Reason, state: LocalState) -> SearchPlan:
        line = np.linspace(self.space.coordinates(self.start.positions), point, FRAMES)
        return SearchPlan(model, point[None], reason, state, ShownPath(line, (FRAMES - 1,)))

"""The goal of `ml_minimize`: the nearest minimum."""

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.search.one_end.local_goal import STRIDE, TOLERANCE, LocalGoal, LocalState
from mlpexplorer.search.plan import SearchPlan, SearchVerdict
from mlpexplorer.search.surrogate.curvature import minimum_probe, soft_motion
from mlpexplorer.search.surrogate.options import SurrogateOptions
from mlpexplorer.search.surrogate.stationary import minimised

LEVEL = 0.002  # eV; of points this close to the lowest, the one with the least force counts
ROUGH = 2  # in place of TOLERANCE, where a weak force is to be left alone
KICK = 0.05  # Å off any mirror plane; more leaves a flat ridge sooner, and takes longer to relax


class MinimumGoal(LocalGoal):
    @property
    def thorough(self) -> bool:
        """Whether to follow forces well under fmax, and to probe a point with no force for a way down."""
        return True

    def plan(
        self, calls: list[SinglePoint], state: LocalState | None, surrogate: SurrogateOptions
    ) -> SearchPlan:
        space, best = self.space, min(calls, key=lambda call: call.energy)
        surface, model = self._fit(calls, [best], state, surrogate)
        state = LocalState(surface.hyperparameters)
        level = min((call for call in calls if call.energy < best.energy + LEVEL), key=space.force_at)
        if space.force_at(level) >= self.fmax:
            tolerance = self.fmax / (TOLERANCE if self.thorough else ROUGH)
            point = minimised(model, space.coordinates(best.positions), tolerance, STRIDE)
            if len(calls) == 1:  # steps along the force would never leave a mirror plane
                point = point + KICK * soft_motion(surface, space, point)
            return self._toward(model, point, "descend", state)
        point = space.coordinates(level.positions)
        if self.thorough and (move := minimum_probe(surface, space, calls, point)) is not None:
            return self._toward(model, point + move, "curvature", state)
        proof = (
            f"The true force at the lowest point found is under {self.fmax:g} eV/Å, "
            "and no soft motion leads down."
        )
        return self._toward(model, point, "converged", state)._replace(
            verdict=SearchVerdict("converged", proof)
        )

"""The goal of `ml_dimer`: a saddle near one structure, by min-mode following on the surrogate."""

from dataclasses import dataclass, replace

import numpy as np

from mlpexplorer.calculators.true_calculator import SinglePoint, is_at
from mlpexplorer.potentials.gp.model import GPPosterior
from mlpexplorer.search.one_end.descent import way_back
from mlpexplorer.search.one_end.local_goal import STRIDE, TOLERANCE, LocalGoal, LocalState
from mlpexplorer.search.plan import SearchPlan, SearchVerdict
from mlpexplorer.search.surrogate.curvature import PROBE, modes_at, saddle_probe
from mlpexplorer.search.surrogate.gaussian_process import coordinates_of
from mlpexplorer.search.surrogate.model import Model, Preconditioner
from mlpexplorer.search.surrogate.options import SurrogateOptions
from mlpexplorer.search.surrogate.stationary import climbed

SOFTENING = 50, 2  # inverse iterations from a random motion, and from the force, which should still count


@dataclass(frozen=True)
class SaddleGoal(LocalGoal):
    direction: np.ndarray | None  # the unit motion to start along

    def plan(
        self, calls: list[SinglePoint], state: LocalState | None, surrogate: SurrogateOptions
    ) -> SearchPlan:
        space = self.space
        start, points = space.coordinates(self.start.positions), coordinates_of(space, calls)
        found = [call for call in calls if state and state.saddle is not None and is_at(call, state.saddle)]
        if found and space.force_at(found[0]) < self.fmax:
            return self._descend(found[0], calls, state, surrogate)
        surface, model = self._fit(calls, [self.start, calls[-1]], state, surrogate)
        state, first = LocalState(surface.hyperparameters), self._first_mode(surface, start)
        if len(calls) == 1:
            step = 2 * PROBE if space.force_at(self.start) < self.fmax else PROBE / 2
            return self._toward(model, start + step * first, "start", state)
        for call in sorted(calls, key=space.force_at):
            point = space.coordinates(call.positions)
            if space.force_at(call) < self.fmax and modes_at(surface, space, point)[0][0] < 0:
                if probe := saddle_probe(surface, space, calls, point):
                    return self._toward(model, point + probe[1], probe[0], state)
                return self._descend(call, calls, state, surrogate)
        # From the start each time, since what was learned on the way may show a nearer saddle.
        target, arrived = self._climb(model, start, first, points)
        if not arrived or np.abs(points - target).max(1).min() < 1e-4:
            target = self._climb(model, points[-1], first, points)[0]
        return self._toward(model, target, "top", state)

    def _descend(
        self,
        saddle: SinglePoint,
        calls: list[SinglePoint],
        state: LocalState | None,
        surrogate: SurrogateOptions,
    ) -> SearchPlan:
        """The saddle is found, and what remains is whether it belongs to the start."""
        surface = self._fit(calls, [self.start, saddle], state, replace(surrogate, method=None))[0]
        state = LocalState(surface.hyperparameters, saddle.positions)
        answer = way_back(surface, self.space, calls, self.start, saddle, self.fmax)
        if not isinstance(answer, bool):
            return self._toward(surface, answer, "descend", state)
        proof = f"The true force is under {self.fmax:g} eV/Å, at a point that curves down in one direction."
        plan = self._toward(surface, self.space.coordinates(saddle.positions), "converged", state)
        return plan._replace(verdict=SearchVerdict("converged", proof, leads_back=answer))

    def _first_mode(self, surface: GPPosterior, point: np.ndarray) -> np.ndarray:
        """The given direction, or else a soft motion: along the force if there is one."""
        if self.direction is not None:
            return self.direction
        hessian, rigid = Preconditioner(surface.pairs, point[None]), self.space.rigid_motions(point[None])[0]
        forces = self.space.components(self.start.forces)
        at_rest = self.space.force_at(self.start) < self.fmax
        mode = np.random.default_rng(0).normal(size=len(point)) if at_rest else -forces
        for _ in range(SOFTENING[0 if at_rest else 1]):
            mode = hessian.solve(mode - rigid.T @ (rigid @ mode))
            mode /= np.linalg.norm(mode)
        return mode

    def _climb(
        self, model: Model, point: np.ndarray, mode: np.ndarray, seen: np.ndarray
    ) -> tuple[np.ndarray, bool]:
        """Towards a saddle, as far as the edge of what is `seen`. Also says whether it got to either."""
        point, _, arrived = climbed(
            model,
            self.space,
            point,
            mode,
            self.fmax / TOLERANCE,
            lambda point: np.linalg.norm(seen - point, axis=1).min() > STRIDE,
        )
        return point, arrived

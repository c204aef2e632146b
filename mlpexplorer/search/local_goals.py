"""The goals that start from one structure: the nearest minimum, and a saddle by min-mode following."""

from abc import ABC, abstractmethod

import numpy as np
from ase import Atoms
from scipy.optimize import minimize

from mlpexplorer.potentials.kernel.surface import Surface
from mlpexplorer.runs.journal import Record
from mlpexplorer.search.band import Inertia, reach_from
from mlpexplorer.search.curvature import PROBE, RIDGE, curvature_along, hessian_at, modes_at
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.iteration import largest_force
from mlpexplorer.search.learned import Learned
from mlpexplorer.search.options import Options
from mlpexplorer.search.plan import Model, Plan, Reason
from mlpexplorer.search.surrogate import Aids, Surrogate, coordinates_of, pairs_along
from mlpexplorer.search.true_calculator import Call

FRAMES = 9  # on the line from the start to the proposed point, which stands in for a band
STRIDE = 0.4  # Å that a saddle search moves between two calls


class LocalGoal(ABC):
    proof: str

    def __init__(self, atoms: Atoms, freedom: Freedom, start: Call, options: Options, aids: Aids) -> None:
        self.atoms, self.freedom, self.start, self.fmax, self.aids = atoms, freedom, start, options.fmax, aids

    def _fit(self, calls: list[Call], here: Call, memory: Record | None) -> tuple[Surface, Model, Record]:
        """The pair list and the force field follow the search, since it may go far."""
        aids, freedom = self.aids, self.freedom
        pairs = pairs_along(self.atoms, freedom, coordinates_of(freedom, [*calls, here]))
        surface, kept = Surrogate(pairs, freedom, [here], self.fmax, aids.guide).fit(
            aids.given + calls, memory
        )
        if aids.method and len(aids.given + calls) > 2:
            return (
                surface,
                Learned(aids.method, self.atoms, freedom, aids.given + calls, surface, aids.guide),
                kept,
            )
        return surface, surface, kept

    def _force(self, call: Call) -> float:
        return largest_force(self.freedom.constrain(call.forces))

    def _toward(self, model: Model, point: np.ndarray, reason: Reason, memory: Record) -> Plan:
        line = np.linspace(self.freedom.coordinates(self.start.positions), point, FRAMES)
        return Plan(model, line, FRAMES - 1, reason, memory)

    @abstractmethod
    def plan(self, calls: list[Call], memory: Record | None) -> Plan: ...

    def final(self, plan: Plan) -> Plan:
        return plan

    def findings(self, plan: Plan) -> list[str]:
        return []


class MinimumGoal(LocalGoal):
    @property
    def proof(self) -> str:  # type: ignore[override]
        return f"The true force at the lowest point found is under {self.fmax:g} eV/Å."

    def plan(self, calls: list[Call], memory: Record | None) -> Plan:
        best = min(calls, key=lambda call: call.energy)
        _, model, kept = self._fit(calls, best, memory)
        level = min((call for call in calls if call.energy < best.energy + 0.002), key=self._force)
        if self._force(level) < self.fmax:
            return self._toward(model, self.freedom.coordinates(level.positions), "converged", kept)
        return self._toward(
            model, self._descend(model, self.freedom.coordinates(best.positions)), "descend", kept
        )

    def _descend(self, model: Model, start: np.ndarray) -> np.ndarray:
        reach, trusted = reach_from(model, start[None]), [start]

        def energy(point: np.ndarray) -> tuple[float, np.ndarray]:
            energies, gradients = model(point[None])
            return energies[0] - self.start.energy, gradients[0]

        def check(point: np.ndarray) -> None:
            line = np.linspace(trusted[-1], point, 9)
            inside = (model.novelty(line) <= reach) & (np.abs(line - start).max(1) <= STRIDE)
            trusted.append(point.copy() if inside.all() else line[max(inside.argmin() - 1, 1)])
            if not inside.all():
                raise StopIteration

        options = {"gtol": self.fmax / 10, "ftol": 0, "maxiter": 200}
        minimize(energy, start, jac=True, method="L-BFGS-B", callback=check, options=options)
        return trusted[-1]


class SaddleGoal(LocalGoal):
    def __init__(
        self,
        atoms: Atoms,
        freedom: Freedom,
        start: Call,
        options: Options,
        aids: Aids,
        direction: np.ndarray | None,
    ) -> None:
        super().__init__(atoms, freedom, start, options, aids)
        self._direction = direction
        self.proof = (
            f"The true force is under {self.fmax:g} eV/Å, at a point that curves down in one direction."
        )

    def plan(self, calls: list[Call], memory: Record | None) -> Plan:
        freedom = self.freedom
        anchor = memory["anchor"] if memory else self.start.positions
        here = min(calls, key=lambda call: np.linalg.norm(call.positions - anchor))
        surface, model, kept = self._fit(calls, here, memory)
        point = freedom.coordinates(here.positions)

        def plan(target: np.ndarray, mode: np.ndarray, reason: Reason, probes: int = 0) -> Plan:
            """A probe only looks around, and the search goes on from where it was."""
            place = {"anchor": freedom.positions(point if probes else target), "mode": freedom.vectors(mode)}
            return self._toward(model, target, reason, kept | place | {"probes": probes})

        if memory is None:
            mode = self._first_mode(surface, point)
            if self._force(here) < self.fmax:
                return plan(point + 2 * PROBE * mode, mode, "start")
            return plan(point + PROBE / 2 * mode, mode, "start", 1)
        curvatures, modes = modes_at(surface, freedom, point)
        mode = _followed(curvatures, modes, freedom.components(memory["mode"]))[1]
        curvature, spread = curvature_along(surface, point, mode)
        stationary = self._force(here) < self.fmax
        if stationary and curvature + 2 * spread < 0:
            if len(curvatures) > 1 and curvatures[1] < RIDGE:
                return plan(point + 2 * PROBE * modes[1], modes[0], "ridge")
            return plan(point, mode, "converged")
        if curvature - 2 * spread < 0 < curvature + spread * (1 + stationary) and memory["probes"] < 3:
            side = (-1) ** memory["probes"]
            return plan(point + side * PROBE / 2 * mode, mode, "curvature", memory["probes"] + 1)
        return plan(*self._climb(model, point, mode), "top")

    def _first_mode(self, surface: Surface, point: np.ndarray) -> np.ndarray:
        """The given direction, or else a soft motion: along the force if there is one."""
        if self._direction is not None:
            return self._direction
        masses, rigid = Inertia(surface.pairs, point[None]), self.freedom.rigid_motions(point[None])[0]
        forces = self.freedom.components(self.start.forces)
        at_rest = self._force(self.start) < self.fmax
        mode = np.random.default_rng(0).normal(size=len(point)) if at_rest else -forces
        for _ in range(50 if at_rest else 2):  # inverse iteration
            mode = masses.solve(mode - rigid.T @ (rigid @ mode))
            mode /= np.linalg.norm(mode)
        return mode

    def _climb(self, model: Model, start: np.ndarray, mode: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rational-function steps, up one mode and down the others, as far as the model can be trusted."""
        point, reach = start, reach_from(model, start[None])
        gradient = model(point[None])[1][0]
        for count in range(40):
            if count % 8 == 0:
                hessian = hessian_at(model, self.freedom, point)
            curvatures, vectors = np.linalg.eigh(hessian)
            index, mode = _followed(curvatures, vectors.T, mode)
            slopes = gradient @ vectors
            if count and curvatures[index] < 0 and np.abs(gradient).max() < self.fmax / 10:
                break
            steps = -2 * slopes / (np.abs(curvatures) + np.sqrt(curvatures**2 + 4 * slopes**2) + 1e-12)
            steps[index] *= -1
            if curvatures[index] > 0:  # still in the well, which only a full step leaves
                steps[index] = PROBE * np.sign(slopes[index] + self.fmax * mode @ vectors[:, index])
            step = vectors @ steps * min(1, PROBE / (np.linalg.norm(steps) + 1e-30))
            point = point + step
            if model.novelty(point[None])[0] > reach or np.linalg.norm(point - start) > STRIDE:
                break
            before, gradient = gradient, model(point[None])[1][0]
            hessian = hessian + _bofill(step, gradient - before - hessian @ step)
        return point, mode


def _followed(curvatures: np.ndarray, modes: np.ndarray, last: np.ndarray) -> tuple[int, np.ndarray]:
    """The lowest mode once it curves down, and until then the one most like the last. It keeps its sense."""
    index = 0 if curvatures[0] < RIDGE else int(np.abs(modes @ last).argmax())
    return index, modes[index] * np.copysign(1, modes[index] @ last)


def _bofill(step: np.ndarray, miss: np.ndarray) -> np.ndarray:
    """Bofill's Hessian update, which allows negative curvature."""
    along, length, size = miss @ step, step @ step + 1e-30, miss @ miss + 1e-30
    powell = (np.outer(miss, step) + np.outer(step, miss) - along * np.outer(step, step) / length) / length
    share = along**2 / (length * size)
    return along / (length * size) * np.outer(miss, miss) + (1 - share) * powell

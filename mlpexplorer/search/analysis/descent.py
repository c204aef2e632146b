"""The way down to a minimum: followed on a surrogate, with a true call wherever that grows unsure."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import SinglePoint, is_at
from mlpexplorer.potentials.gp.model import GPPosterior
from mlpexplorer.search.analysis.rounds import Rounds, Task, name_of
from mlpexplorer.search.analysis.vibrator import Modes, scaled
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates, largest_force
from mlpexplorer.search.surrogate.gaussian_process import (
    GPSurrogate,
    coordinates_of,
    pairs_along,
    threads_for,
)
from mlpexplorer.search.surrogate.model import Preconditioner, trust_radius
from mlpexplorer.search.surrogate.stationary import LEFT

DROP, PUSHES = 0.1, (0.1, 0.25)  # eV that the push off a saddle should lose, and its limits in Å
LONG_PUSH = 1.0  # Å, off a saddle so flat that the first push leads nowhere
KICK = 0.02  # Å off any mirror plane, along which a descent would end on another saddle
STRIDE, UNSURE = 0.5, 0.2  # Å and σ in eV between two calls; more saves calls, and may cross a low ridge
STEP, MAX_STEPS = 0.05, 300  # Å on the surrogate, and steps in one stride
MEMORY = 0.8  # the share of one step that the next keeps
HOME = 0.2  # Å; a path that comes this near a known minimum ends in it
LEVEL = 0.005  # eV; a point with little force is a minimum if the surrogate finds no more below it
TOLERANCE = 10  # the path on the surrogate ends at fmax divided by this
MAX_CALLS = 60  # for one descent
NEAREST = 20  # of the search's calls, that the surrogate learns from


def kicked(positions: np.ndarray, space: FreeCoordinates) -> np.ndarray:
    return positions + scaled(space.vectors(np.random.default_rng(0).normal(size=space.size)), KICK)


def pushes(saddle: SinglePoint, modes: Modes, space: FreeCoordinates) -> list[np.ndarray]:
    """A geometry on each side of the saddle, along its lowest mode."""
    motion = scaled(modes.motions[0], 1.0)
    curvature = max(-modes.curvatures[0], 1e-6) * largest_force(modes.motions[0]) ** -2
    length = np.clip(np.sqrt(2 * DROP / curvature), *PUSHES)
    top = np.clip(-(saddle.forces * motion).sum() / curvature, -length / 2, length / 2)  # it has some force
    return [kicked(saddle.positions + (top + side * length) * motion, space) for side in (-1, 1)]


@dataclass(frozen=True, eq=False)
class Descent:
    """Relaxes `atoms`. It learns from the `known` calls too, and a path may end in one of the `minima`."""

    rounds: Rounds
    atoms: Atoms
    space: FreeCoordinates
    fmax: float
    known: list[SinglePoint]
    minima: list[SinglePoint]
    expendable: bool = False

    def beside(self, saddle: SinglePoint, start: np.ndarray) -> Task[SinglePoint]:
        """The minimum on that side of the `saddle` where `start` lies."""
        end = yield from self.down_from(start)
        if end in self.minima or end.energy < saddle.energy - LEFT:
            return end
        return (yield from self.down_from(saddle.positions + scaled(start - saddle.positions, LONG_PUSH)))

    def down_from(self, start: np.ndarray) -> Task[SinglePoint]:
        """The minimum, or the lowest point if MAX_CALLS do not reach one."""
        calls, name = [], f"descent {name_of(start)}"
        calls += yield from self.rounds.results([start], self.expendable)
        while len(calls) < MAX_CALLS:
            (goal,) = self.rounds.planned(f"{name} {len(calls)}", partial(self._next, calls))
            if end := next((call for call in self.minima + calls if is_at(call, goal)), None):
                return end
            calls += yield from self.rounds.results([goal], self.expendable)
        return min(calls, key=lambda call: call.energy)

    def _next(self, calls: list[SinglePoint]) -> list[np.ndarray]:
        """Where to call next. A geometry that has its result already is the end."""
        space, best = self.space, min(calls, key=lambda call: call.energy)
        calm = min((call for call in calls if call.energy < best.energy + LEVEL), key=space.force_at)
        with threads_for(space.size):
            surface = self._fit(calls, best)
            path, drop = self._stride(surface, best)
        for minimum in self.minima:
            if self._is_home(space.positions(path), minimum, best):
                return [minimum.positions]
        if space.force_at(calm) < self.fmax and drop < LEVEL:
            return [calm.positions]
        return [space.positions(path)]

    def _is_home(self, positions: np.ndarray, minimum: SinglePoint, origin: SinglePoint) -> bool:
        """Two minima may lie close together, so the path must also have come nearer than its stride."""
        others = [
            self.space.distance(each.positions, minimum.positions)
            for each in self.minima
            if each is not minimum
        ]
        reach = min([HOME, *(distance / 4 for distance in others)])
        return (
            minimum.energy < origin.energy + LEVEL
            and self.space.distance(positions, minimum.positions) < reach
        )

    def _fit(self, calls: list[SinglePoint], best: SinglePoint) -> GPPosterior:
        space, references = self.space, self.minima or [best]
        nearest = sorted(self.known, key=lambda call: space.distance(call.positions, best.positions))
        others = [
            call for call in nearest[:NEAREST] if not any(is_at(call, each.positions) for each in self.minima)
        ]
        # The fit keeps the gradients that are nearest to its last call.
        data = [*self.minima, *others, *(call for call in calls if call is not best), best]
        pairs = pairs_along(
            self.atoms, space, coordinates_of(space, calls), coordinates_of(space, references)
        )
        return GPSurrogate(pairs, space, references, self.fmax).fit(data)

    def _stride(self, surface: GPPosterior, origin: SinglePoint) -> tuple[np.ndarray, float]:
        """The end of the steepest descent while the surrogate can be trusted, and the energy that it loses.

        The steps are short, since a quasi-Newton step could jump into another well.
        """
        space, length = self.space, STEP
        path = [space.coordinates(origin.positions)]
        radius = trust_radius(surface, path[0][None])
        (energy,), (gradient,) = surface(path[0][None])
        energies, velocity = [energy], np.zeros(space.size)
        for step in range(MAX_STEPS):
            if largest_force(space.vectors(gradient)) < self.fmax / TOLERANCE or length < 1e-5:
                break
            if step % 20 == 0:
                preconditioner = Preconditioner(surface.pairs, path[-1][None])
            direction = -preconditioner.solve(gradient)
            # Without some memory of the last step, the path would zigzag along a soft valley.
            heading = direction / np.linalg.norm(direction) + MEMORY * velocity
            trial = path[-1] + length * heading / np.linalg.norm(heading)
            (energy,), (slope,) = surface(trial[None])
            if energy < energies[-1]:
                velocity, gradient, length = heading, slope, min(1.3 * length, STEP)
                path.append(trial)
                energies.append(energy)
                if largest_force(space.vectors(trial - path[0])) > STRIDE:
                    break
            else:
                velocity, length = 0 * velocity, length / 2
        points = np.array(path)
        unsure = (surface.novelty(points) > radius) | (surface.sigmas(points) > UNSURE)
        unsure[0] = False
        last = int(unsure.argmax()) if unsure.any() else -1
        return points[last], energies[0] - energies[-1]

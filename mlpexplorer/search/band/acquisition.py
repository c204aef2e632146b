"""The acquisition rule of ML-NEB: from the refitted surrogate to a verdict, or to the next image to evaluate.

A small true force is not enough. The point must also be the top of its whole leg, between the images too,
and curve downward along the path and nowhere else. To say that there is no saddle takes as much proof.
"""

from dataclasses import dataclass, replace

import numpy as np

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.potentials.gp.model import GPPosterior
from mlpexplorer.search.band.leg import WELL, Decision, wells_in, with_image_at
from mlpexplorer.search.band.relaxation import HOLE, Relaxed, curve_through, relax, tangents
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.geometry.path import PARTS
from mlpexplorer.search.surrogate.curvature import saddle_probe
from mlpexplorer.search.surrogate.gaussian_process import CLOSE
from mlpexplorer.search.surrogate.model import WIDENING, Model
from mlpexplorer.search.surrogate.options import ON_SURROGATE

SAME = 0.01  # eV; energies this close are level
ACCURACY = 0.02  # eV that the path may exceed the saddle by, at two σ
UNSURE = 0.05  # eV; while the saddle is unknown, a smaller σ does not divert a call from the top
NEAR_TOP = 0.25  # Å; a true call further than this from the top of the band does not confirm it
WALL = 5.0  # eV above all calls; there the model's repulsive wall acts, which needs no call to trust
GUIDED_HOLE = 1.5  # eV, in place of HOLE: a guide's own calls show which wells are there
RETRIES = 3  # relaxations that move an image onto a peak between two others
# Until a path has fallen by so many eV, a barrier could hide on it wherever no call is this near in feature
# space, whatever the surrogate's σ.
SHOULDER, SEEN = 0.15, 0.08


@dataclass(frozen=True)
class Acquisition:
    surface: GPPosterior
    space: FreeCoordinates
    calls: list[SinglePoint]
    fmax: float
    ends: tuple[SinglePoint, SinglePoint]  # of this leg
    lesser: float = -np.inf  # a top that stays under this energy need not be found

    def decide(self, start: np.ndarray, held: bool = False) -> Decision:
        """A band that is `held` stays as it is while it rises and falls but once.

        Relaxed again, it would leave the calls that check it, for places where the surrogate errs low.
        """
        if held:
            energies = self.surface(curve_through(self.surface, start))[0]
            top = int(energies[PARTS:-1:PARTS].argmax()) + 1
            if not wells_in(energies) and energies.max() < energies[::PARTS].max() + SAME:
                decision = self._judge(start.copy(), top)
                if decision.reason not in ("top", "rival"):
                    return decision
        band, top, trusted = self._relax(self.surface, start)
        return self._judge(band, top) if trusted else Decision(band, top, "explore")

    def propose(self, model: Model, start: np.ndarray) -> Decision:
        """The next point according to another model."""
        band, top, trusted = self._relax(model, start)
        return Decision(band, top, "top" if trusted else "explore")

    def aligned(self, call: SinglePoint, point: np.ndarray) -> np.ndarray:
        """The call's coordinates, turned to fit `point`."""
        return self.space.superposed(self.space.coordinates(call.positions), point)

    def resting_at(self, point: np.ndarray, energy: float) -> SinglePoint | None:
        """The true call with a small force that a stationary point of the surrogate stands for."""
        matches = [
            call
            for call in self.calls
            if call not in self.ends
            and abs(call.energy - energy) < SAME
            and self.space.force_at(call) < self.fmax
            and np.abs(self.aligned(call, point) - point).max() < NEAR_TOP
        ]
        return min(matches, key=lambda call: np.linalg.norm(self.aligned(call, point) - point), default=None)

    def _judge(self, band: np.ndarray, top: int) -> Decision:
        energies, higher_end = self.surface(band)[0], max(end.energy for end in self.ends)
        if self.lesser > higher_end and not self._possible_peak(band, None, self.lesser):
            return Decision(band, top, "lesser")
        # Beside a large fall, a ripple is no barrier. On a path that is flat throughout, it is all there is.
        ripple = SAME / 2 * (higher_end - energies.min() > WELL)
        if energies[top] <= higher_end + ripple:
            return self._possible_peak(band, None, higher_end) or self._downhill(band, top, higher_end)
        saddle = self.resting_at(band[top], energies[top])
        if saddle is None or saddle.energy <= higher_end:
            sigmas = self.surface.sigmas(band)
            rival = int((energies + sigmas)[1:-1].argmax()) + 1
            if rival != top and sigmas[rival] > UNSURE and not self.surface.guide:
                return Decision(band, rival, "rival")
            return Decision(band, top, "top")
        band[top] = self.aligned(saddle, band[top])
        decision = self._possible_peak(band, top, saddle.energy) or self._curvature(band, top, energies)
        return replace(decision, saddle=saddle)

    def _relax(self, model: Model, band: np.ndarray) -> Relaxed:
        """Relaxes until no peak between two images stands above the top."""
        lower_end, lowest = min(end.energy for end in self.ends), min(call.energy for call in self.calls)
        floor = lowest - max(GUIDED_HOLE if model.guide else HOLE, lower_end - lowest)
        ceiling = max(call.energy for call in self.calls) + WALL
        for _ in range(RETRIES):
            relaxed = relax(model, self.space, band, self.fmax / ON_SURROGATE, (floor, ceiling))
            if not relaxed.trusted:
                break
            curve = curve_through(model, relaxed.band)
            energies = model(curve)[0]
            if energies.max() < energies[::PARTS].max() + SAME / 2:
                break
            band = with_image_at(curve, int(energies.argmax()), None)[0]
        return relaxed

    def _possible_peak(self, band: np.ndarray, top: int | None, ceiling: float) -> Decision | None:
        """A call at the point of the path that could most be above `ceiling`, if any could."""
        curve = curve_through(self.surface, band)
        bounds = self.surface(curve)[0] + 2 * WIDENING * self.surface.sigmas(curve)
        bounds[[0, -1, PARTS * (top or 0)]] = -np.inf  # these are true already
        if bounds.max() <= ceiling + ACCURACY:
            return None
        return Decision(*with_image_at(curve, int(bounds.argmax()), top), "unsure")

    def _downhill(self, band: np.ndarray, highest: int, higher_end: float) -> Decision:
        """A small barrier would hide beside the higher end, so look there before saying there is none."""
        curve = curve_through(self.surface, band)
        energies = self.surface(curve)[0]
        shoulder = energies > higher_end - min(SHOULDER, (higher_end - energies.min()) / 2)
        gaps = self.surface.gaps(curve) * shoulder
        if gaps.max() > (SEEN if len(self.calls) > 3 else CLOSE / 2):
            return Decision(*with_image_at(curve, int(gaps.argmax()), None), "unsure")
        return Decision(band, highest, "no-barrier")

    def _curvature(self, band: np.ndarray, top: int, energies: np.ndarray) -> Decision:
        tangent = tangents(band, energies, self.space.rigid_motions(band[1:-1]), top)[top - 1]
        if not (doubt := saddle_probe(self.surface, self.space, self.calls, band[top], tangent)):
            return Decision(band, top, "converged")
        reason, move = doubt
        if reason == "ridge":
            band[1:-1] += np.outer(np.exp(-((np.arange(1, len(band) - 1) - top) ** 2) / 8), move)
            return Decision(band, top, reason)
        side = 1 if move @ tangent > 0 else -1
        beside = top + side if 0 < top + side < len(band) - 1 else top - side
        band[beside] = band[top] + move
        return Decision(band, beside, reason)

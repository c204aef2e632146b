"""The rest of a leg whose top is known: its wells, and its least known images."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.search.band.acquisition import Acquisition
from mlpexplorer.search.band.leg import Decision, Well, wells_in, with_image_at
from mlpexplorer.search.band.relaxation import curve_through
from mlpexplorer.search.geometry.path import PARTS
from mlpexplorer.search.plan import Reason
from mlpexplorer.search.surrogate.curvature import minimum_probe
from mlpexplorer.search.surrogate.gaussian_process import CLOSE
from mlpexplorer.search.surrogate.options import ON_SURROGATE
from mlpexplorer.search.surrogate.stationary import SAME_WELL, minimised

KNOWN = 0.15  # eV; no image is left with a larger σ. Less gives a truer band, for more calls
KNOWN_WELL = 0.25, 0.02  # a well's σ at its bottom and rim: this share of its depth, or else so many eV
STRIDE = 0.6  # Å; a minimum that is further from the band is approached in several calls


@dataclass(frozen=True, eq=False)
class Intermediate:
    call: SinglePoint
    before: np.ndarray  # the curve that leads to it
    after: np.ndarray  # and the one that leads on


@dataclass(frozen=True)
class Profile:
    acquisition: Acquisition
    top: Decision

    @cached_property
    def curve(self) -> np.ndarray:
        return curve_through(self.acquisition.surface, self.top.band)

    @cached_property
    def energies(self) -> np.ndarray:
        return self.acquisition.surface(self.curve)[0]

    @cached_property
    def wells(self) -> list[Well]:
        return wells_in(self.energies)

    @cached_property
    def _sigmas(self) -> np.ndarray:
        """Zero where a call has been, since what remains there is noise that no further call removes."""
        surface = self.acquisition.surface
        return surface.sigmas(self.curve) * (surface.gaps(self.curve) > CLOSE / 2)

    def doubtful_well(self) -> Decision | None:
        """A call on a well that may be the surrogate's own making."""
        for well in self.wells:
            point = max(well.bottom, well.rim, key=lambda point: self._sigmas[point])
            if self._sigmas[point] > max(KNOWN_WELL[0] * well.depth, KNOWN_WELL[1]):
                return self._call_at(point, "well")
        return None

    def least_known(self) -> Decision | None:
        """A call on the image with the largest σ, if that is too large."""
        sigmas = self._sigmas[::PARTS]
        return replace(self.top, image=int(sigmas.argmax()), reason="check") if sigmas.max() > KNOWN else None

    def relaxed(self, well: Well, minima: list[SinglePoint]) -> Decision | Intermediate | None:
        """The well's true minimum, or the next call towards it. None if it drains into one of `minima`."""
        acquisition = self.acquisition
        surface, space = acquisition.surface, acquisition.space
        point = minimised(surface, self.curve[well.bottom], acquisition.fmax / ON_SURROGATE, STRIDE)
        energy = surface(point[None])[0][0]
        if any(
            abs(known.energy - energy) < SAME_WELL[1]
            and space.distance(space.positions(point), known.positions) < SAME_WELL[0]
            for known in minima
        ):
            return None
        if call := acquisition.resting_at(point, energy):
            point = acquisition.aligned(call, self.curve[well.bottom])
            if (move := minimum_probe(surface, space, acquisition.calls, point)) is None:
                # The curve bends over to the minimum from the passes on both sides.
                places = np.arange(len(self.curve))
                reach = abs(well.rim - well.bottom)
                reach = min(reach, well.bottom, len(places) - 1 - well.bottom)
                shares = (1 - abs(places - well.bottom) / reach).clip(0)
                curve = self.curve + np.outer(shares, point - self.curve[well.bottom])
                return Intermediate(call, curve[: well.bottom + 1], curve[well.bottom :])
            point = point + move
        decision = self._call_at(well.bottom, "minimum")
        decision.band[decision.image] = point
        return decision

    def _call_at(self, point: int, reason: Reason) -> Decision:
        band, image = with_image_at(self.curve, point, self.top.image if self.top.saddle else None)
        return replace(self.top, band=band, image=image, reason=reason)

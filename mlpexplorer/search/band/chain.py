"""A path as a chain of legs between true minima: which leg needs the next call, and where to cut a new one.

The saddles come first, from the highest down. Then come the wells, and last the least known images.
"""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.signal import argrelmax

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.search.band.acquisition import ACCURACY, Acquisition
from mlpexplorer.search.band.leg import DECIDED, Decision
from mlpexplorer.search.band.profile import Intermediate, Profile
from mlpexplorer.search.geometry.path import IMAGES, respace
from mlpexplorer.search.plan import Reason


@dataclass(eq=False)
class Leg:
    band: np.ndarray  # (IMAGES, size)
    held: bool = False  # its top is known, so calls now check the band where it lies
    top: Decision | None = None
    plain: bool = False  # it is one elementary step


class Chain:
    """`minima` are the two ends with the intermediates between them, and `path` passes through all.

    If `every_step` is false, only the wells and saddles that could set the rate are sought.
    """

    def __init__(
        self,
        acquisition: Acquisition,
        minima: list[SinglePoint],
        path: np.ndarray,
        held: list[bool],
        every_step: bool,
    ) -> None:
        self._acquisition, self._every_step, self.minima = acquisition, every_step, list(minima)
        self.legs = [
            Leg(path[index * (IMAGES - 1) :][:IMAGES], bool(each)) for index, each in enumerate(held)
        ]

    def path(self, index: int = -1, band: np.ndarray | None = None) -> np.ndarray:
        """The images of all legs, with `band` in place of leg `index`."""
        bands = [
            band if each == index and band is not None else leg.band for each, leg in enumerate(self.legs)
        ]
        return np.concatenate([bands[0][:1], *(each[1:] for each in bands)])

    @property
    def saddles(self) -> list[SinglePoint | None]:
        return [leg.top.saddle if leg.top and leg.top.reason == "converged" else None for leg in self.legs]

    def acquisition(self, index: int) -> Acquisition:
        ends = self.minima[index], self.minima[index + 1]
        lesser = -np.inf if self._every_step else min(self._highest, self._floor(index) + self._rise)
        return replace(self._acquisition, ends=ends, lesser=lesser)

    def next_call(
        self, decide: Callable[[Acquisition, Leg], Decision], check_images: bool
    ) -> tuple[int, Decision] | None:
        """The leg that needs a call, and where. None if there is none."""
        while True:
            if wanted := self._on_a_top(decide):
                return wanted
            profiles = [Profile(self.acquisition(i), leg.top) for i, leg in enumerate(self.legs) if leg.top]
            index, found = self._in_a_well(profiles)
            if not isinstance(found, Intermediate):
                break
            self._cut(index, found)
        if found:
            self.legs[index].band = found.band
            return index, found
        checks = (profile.least_known() for profile in profiles if check_images)
        return next(((index, check) for index, check in enumerate(checks) if check), None)

    @property
    def _highest(self) -> float:
        return max((saddle.energy for saddle in self.saddles if saddle), default=-np.inf)

    def _floor(self, index: int) -> float:
        """The lowest minimum before leg `index`."""
        return min(minimum.energy for minimum in self.minima[: index + 1])

    @property
    def _rise(self) -> float:
        """The effective barrier among the saddles that are confirmed."""
        rises = (saddle.energy - self._floor(index) for index, saddle in enumerate(self.saddles) if saddle)
        return max(rises, default=-np.inf)

    def _on_a_top(self, decide: Callable[[Acquisition, Leg], Decision]) -> tuple[int, Decision] | None:
        heights = [self._acquisition.surface(leg.band)[0][1:-1].max() for leg in self.legs]
        for index in np.argsort(heights)[::-1].tolist():
            leg = self.legs[index]
            if leg.top:
                continue
            decision = decide(self.acquisition(index), leg)
            reason: Reason = decision.reason
            leg.held = reason in DECIDED or (reason == "unsure" and (leg.held or bool(decision.saddle)))
            if reason != "explore":  # a band that strayed is no place to go on from
                leg.band = decision.band
            if reason not in DECIDED:
                return index, decision
            leg.top = decision
        return None

    def _in_a_well(self, profiles: list[Profile]) -> tuple[int, Decision | Intermediate | None]:
        for index, (leg, profile) in enumerate(zip(self.legs, profiles, strict=True)):
            assert leg.top
            leg.plain = leg.top.reason != "lesser"
            for well in profile.wells:
                later = np.concatenate(
                    [profile.energies[well.bottom :], *(each.energies for each in profiles[index + 1 :])]
                )
                peaks = later[argrelmax(later)]
                rise = peaks.max(initial=-np.inf) - profile.energies[well.bottom]
                if not self._every_step and self._rise > -np.inf and rise < self._rise + ACCURACY:
                    leg.plain = False
                elif found := profile.relaxed(well, self.minima):
                    return index, found
            if doubt := profile.doubtful_well():
                return index, doubt
        return -1, None

    def _cut(self, index: int, found: Intermediate) -> None:
        pairs = self._acquisition.surface.pairs
        for leg in self.legs:
            leg.top = None  # a lower minimum changes which of them matter
        self.minima.insert(index + 1, found.call)
        self.legs[index : index + 1] = [
            Leg(respace(pairs, curve, None, IMAGES)[0]) for curve in (found.before, found.after)
        ]

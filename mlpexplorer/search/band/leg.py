"""One leg of a path: a band between two true minima, and what the surrogate says of it."""

from dataclasses import dataclass

import numpy as np
from scipy.signal import find_peaks

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.search.geometry.path import PARTS
from mlpexplorer.search.plan import Reason

WELL = 0.04  # eV that a well lies below the passes on both sides; less would pay for ripples
# With these, a leg's top needs no further call: it is a saddle, there is none, or it cannot matter.
DECIDED: tuple[Reason, ...] = ("converged", "no-barrier", "lesser")


@dataclass(frozen=True, eq=False)
class Decision:
    """A band, and the image of it that deserves a call or that a verdict is about."""

    band: np.ndarray
    image: int
    reason: Reason
    saddle: SinglePoint | None = None  # the true call that stands for the top, once there is one
    others: tuple[int, ...] = ()  # further images to evaluate


@dataclass(frozen=True)
class Well:
    """Places on the refined curve."""

    bottom: int
    rim: int  # the lower of the two passes beside it
    depth: float  # eV


def wells_in(energies: np.ndarray) -> list[Well]:
    """The deepest first."""
    bottoms, shape = find_peaks(-energies, prominence=WELL)
    passes = zip(shape["left_bases"], shape["right_bases"], strict=True)
    rims = [min(sides, key=lambda side: energies[side]) for sides in passes]
    wells = [Well(*each) for each in zip(bottoms, rims, shape["prominences"], strict=True)]
    return sorted(wells, key=lambda well: energies[well.bottom])


def with_image_at(curve: np.ndarray, point: int, keep: int | None) -> tuple[np.ndarray, int]:
    """The band under a refined `curve`, with its nearest inner image other than `keep` slid to `point`."""
    places = np.arange(0, len(curve), PARTS)
    image = min((i for i in range(1, len(places) - 1) if i != keep), key=lambda i: abs(places[i] - point))
    places[image] = point
    places.sort()  # it may have passed `keep`
    return curve[places], int(np.searchsorted(places, point))

"""The geometry of a chain of images: its first guess and its spacing."""

from itertools import pairwise

import numpy as np
from scipy.interpolate import make_interp_spline
from scipy.optimize import minimize

from mlpexplorer.descriptors.pairs import Pairs

IMAGES = 15  # on the surrogate, however many the user asks for; more follow a bend better, and cost time
PARTS = 4  # points on the refined curve for each image
BEND = 0.02  # Å; enough to leave a ridge, and too little to change the mechanism
DECAY, REPULSION = 1.7, 0.1  # of Zhu's scaled distance, exp(−DECAY·(r − 1)) + REPULSION / r
CARTESIAN = 0.01  # the weight of plain length in the geodesic, which keeps images from turning and drifting
UNEVEN = 0.25  # the error in spacing that is left alone


def straight(waypoints: np.ndarray, count: int) -> np.ndarray:
    """`count` images from one waypoint to the next, bent a little in a fixed direction.

    The bend breaks symmetry, which would hold a path on a ridge or send atoms through each other.
    """
    start, end = waypoints
    progress = np.linspace(0, 1, count)[:, None]
    bend = BEND * np.random.default_rng(0).normal(size=len(start))
    return start + progress * (end - start) + 4 * progress * (1 - progress) * bend


def first_path(pairs: Pairs, waypoints: np.ndarray) -> np.ndarray:
    count = max(3, -(-(IMAGES - 1) // (len(waypoints) - 1)) + 1)
    legs = [_geodesic(pairs, straight(np.array(ends), count))[1:] for ends in pairwise(waypoints)]
    band = np.concatenate([waypoints[:1], *legs])
    return band if len(legs) == 1 else respace(pairs, band, None, IMAGES)[0]


def _geodesic(pairs: Pairs, band: np.ndarray) -> np.ndarray:
    """The shortest path in scaled distances, after Zhu, Thompson and Martínez (2019)."""

    def length(inner: np.ndarray) -> tuple[float, np.ndarray]:
        band[1:-1] = inner.reshape(len(band) - 2, -1)
        # Midpoints count too, or two atoms could swap sides between one image and the next.
        points = np.repeat(band, 2, axis=0)[:-1]
        points[1::2] = (band[1:] + band[:-1]) / 2
        distances, units = pairs(points)
        decays = np.exp(-DECAY * (distances - 1))
        steps, moves = np.diff(decays + REPULSION / distances, axis=1), np.diff(band, axis=0)
        slopes = np.diff(steps, axis=1, prepend=0, append=0) * (DECAY * decays + REPULSION / distances**2)
        by_point = pairs.pull_back(slopes, units)
        gradient = (
            by_point[2:-1:2] + (by_point[1:-2:2] + by_point[3::2]) / 2 - CARTESIAN * np.diff(moves, axis=0)
        )
        return len(band) * ((steps**2).sum() + CARTESIAN * (moves**2).sum()), 2 * len(band) * gradient.ravel()

    options = {"maxiter": 200, "ftol": 1e-6}
    shortest = minimize(length, band[1:-1].flatten(), jac=True, method="L-BFGS-B", options=options)
    band[1:-1] = shortest.x.reshape(len(band) - 2, -1)
    return band


def progress_along(pairs: Pairs, band: np.ndarray) -> np.ndarray:
    """From 0 to 1, half by distance moved and half by change of bonding, so a narrow barrier gets images."""
    moves = np.linalg.norm(np.diff(band, axis=0), axis=1) + 1e-9
    changes = np.linalg.norm(np.diff(1 / pairs(band)[0], axis=1), axis=0) + 1e-9
    return np.r_[0, np.cumsum(moves / moves.sum() + changes / changes.sum())] / 2


def respace(pairs: Pairs, band: np.ndarray, top: int | None, count: int) -> tuple[np.ndarray, int | None]:
    """`count` images, evenly spaced on each side of `top`, and the new index of `top`.

    A band that is nearly even is returned as it is, since interpolation undoes relaxation.
    """
    progress, last = progress_along(pairs, band), count - 1
    index, wanted = top, np.linspace(0, 1, count)
    if top is not None:
        share = progress[top] * last
        margin = min(3, last // 2)
        index = top if count == len(band) and abs(share - top) < 1 else round(share)
        index = min(max(index, margin), last - margin)
        wanted = np.interp(np.arange(count), [0, index, last], [0, progress[top], 1])
    if count == len(band) and index == top and np.abs(np.diff(progress) / np.diff(wanted) - 1).max() < UNEVEN:
        return band, top
    spaced = make_interp_spline(progress, band, k=1)(wanted)
    spaced[[0, -1]] = band[[0, -1]]
    return spaced, index


def through(pairs: Pairs, band: np.ndarray, pins: list[int], count: int) -> tuple[np.ndarray, list[int]]:
    """`count` images, or as many as keep one between any two `pins`. Also gives the new places of those."""
    progress, old = progress_along(pairs, band), [0, *pins, len(band) - 1]
    shares, parts = np.diff(progress[old]), np.full(len(old) - 1, 2)
    for _ in range(count - 1 - parts.sum()):
        parts[(shares / parts).argmax()] += 1
    new = np.r_[0, parts.cumsum()]
    spaced = make_interp_spline(progress, band, k=1)(np.interp(np.arange(new[-1] + 1), new, progress[old]))
    spaced[new] = band[old]
    return spaced, new[1:-1].tolist()


def lengths_along(band: np.ndarray) -> np.ndarray:
    """From the first image to each. They rise strictly, as a spline needs."""
    return np.r_[0, np.cumsum(np.linalg.norm(np.diff(band, axis=0), axis=1) + 1e-9)]


def refine(band: np.ndarray) -> np.ndarray:
    """A smooth curve through the band, with PARTS points for each image."""
    lengths = lengths_along(band)
    places = np.interp(np.arange((len(band) - 1) * PARTS + 1) / PARTS, np.arange(len(band)), lengths)
    return make_interp_spline(lengths, band, k=3, bc_type="natural")(places)

"""Relaxing a climbing-image band on the surrogate, as far as the surrogate can be trusted."""

from typing import NamedTuple

import numpy as np

from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.geometry.path import PARTS, refine, respace
from mlpexplorer.search.surrogate.curvature import ALONG
from mlpexplorer.search.surrogate.model import Preconditioner, Surface, trust_radius
from mlpexplorer.search.surrogate.stationary import climbed

BAND_FORCE = 0.1  # eV/Å on the images that do not climb; less gives a smoother band, for more steps
MAX_STEPS = 400
TENSION = 1.0  # in the barrier over the distance between the ends; more keeps a band short, but cuts corners
HOLE = 0.2  # eV; a well this far under all that is known is more likely an artefact than real
CLIMB_AFTER, REST_AFTER = 30, 80  # steps after which the top climbs, and the others rest, converged or not
# Newton's method finishes the top: the most coordinates, its reach in Å, and a divisor of the tolerance.
NEWTON_SIZE, NEWTON_REACH, NEWTON_MARGIN = 200, 0.6, 2
WITH_METAL = 0.7  # of the trust radius, since pairs with a metal weigh little in feature space
BUMP, SETTLING_STEPS = 0.005, 12  # a peak of so many eV between two images is relaxed for so many steps
RESPACE_EVERY, PRECONDITION_EVERY = 5, 40  # steps; more often is steadier, and slower


class Relaxed(NamedTuple):
    band: np.ndarray  # (images, size)
    image: int  # the top, or the image that strayed
    trusted: bool


def tangents(
    band: np.ndarray, energies: np.ndarray, rigid: np.ndarray | None = None, top: int | None = None
) -> np.ndarray:
    """Henkelman and Jónsson's improved tangent at the inner images, free of `rigid` motion."""
    segments = np.diff(band, axis=0)
    rises = np.diff(energies)[:, None]
    before, after = rises[:-1], rises[1:]
    larger = np.maximum(abs(before), abs(after)) + 1e-12
    smaller = np.minimum(abs(before), abs(after)) * (before * after <= 0)
    uphill = before + after > 0
    result = segments[1:] * np.where(uphill, larger, smaller) + segments[:-1] * np.where(
        uphill, smaller, larger
    )
    if top is not None:
        beside = segments[top - 1 : top + 1]
        result[top - 1] = (beside / (np.linalg.norm(beside, axis=1, keepdims=True) + 1e-12)).sum(0)
    if rigid is not None:
        result -= ((rigid @ result[..., None]).transpose(0, 2, 1) @ rigid)[:, 0]
    return result / (np.linalg.norm(result, axis=1, keepdims=True) + 1e-30)


class Fire:
    """Bitzek's FIRE, for accelerations that are not parallel to the forces."""

    FIRST_STEP, SHORTEST_STEP, LONGEST_STEP = 0.2, 0.02, 1.0  # in time; longer is faster, until it overshoots
    GROWTH, SHRINKAGE, DELAY = 1.15, 0.6, 3  # of the time step, which grows after so many steps downhill
    STEERING, STEERING_DECAY = 0.1, 0.99  # how far the velocity turns towards the acceleration
    MAX_MOVE = 0.1  # Å for an image in one step

    def __init__(self, shape: tuple[int, ...]) -> None:
        self.velocity, self.downhill = np.zeros(shape), 0
        self.time_step, self.steering = self.FIRST_STEP, self.STEERING

    def step(self, forces: np.ndarray, acceleration: np.ndarray) -> np.ndarray:
        if np.vdot(forces, self.velocity) >= 0:
            speed = np.linalg.norm(self.velocity) / (np.linalg.norm(acceleration) + 1e-30)
            self.velocity += self.steering * (speed * acceleration - self.velocity)
            self.downhill += 1
            if self.downhill > self.DELAY:
                self.time_step = min(self.GROWTH * self.time_step, self.LONGEST_STEP)
                self.steering *= self.STEERING_DECAY
        else:
            self.velocity[:] = 0
            self.time_step = max(self.SHRINKAGE * self.time_step, self.SHORTEST_STEP)
            self.steering, self.downhill = self.STEERING, 0
        self.velocity += self.time_step * acceleration
        move = self.time_step * self.velocity
        return move * (self.MAX_MOVE / max(self.MAX_MOVE, np.linalg.norm(move, axis=1).max()))


def _tension(band: np.ndarray, depths: np.ndarray, tangent: np.ndarray) -> np.ndarray:
    """Keeps the band short, or it would roam wherever the model is flat. `depths` (inner,) are in eV."""
    segments = np.diff(band, axis=0)
    bends = np.diff(segments / (np.linalg.norm(segments, axis=1, keepdims=True) + 1e-9), axis=0)
    pull = TENSION * depths[:, None] / np.linalg.norm(band[-1] - band[0]) * bends
    return pull - tangent * (pull * tangent).sum(1, keepdims=True)


def curve_through(model: Surface, band: np.ndarray) -> np.ndarray:
    """The refined band. Where it has a peak between two images, it is relaxed across the path.

    A spline cuts corners, and squeezes the bonds of a group that turns. Such a peak is not real.
    """
    curve = refine(band)
    energies = model(curve)[0]
    inner = energies[:-1].reshape(-1, PARTS)[:, 1:].max(1)
    peaked = np.flatnonzero(inner > np.maximum(energies[:-1:PARTS], energies[PARTS::PARTS]) + BUMP)
    if not len(peaked):
        return curve
    places = (PARTS * peaked[:, None] + np.arange(1, PARTS)).ravel()
    tangent = curve[places + 1] - curve[places - 1]
    tangent /= np.linalg.norm(tangent, axis=1, keepdims=True) + 1e-30
    points = curve[places]
    fire, preconditioner = Fire(points.shape), Preconditioner(model.pairs, points)
    for _ in range(SETTLING_STEPS):
        gradients = model(points)[1]
        forces = (gradients * tangent).sum(1, keepdims=True) * tangent - gradients
        points = points + fire.step(forces, preconditioner.across(forces, tangent))
    curve[places] = points
    return curve


def _saddle_near(
    model: Surface, space: FreeCoordinates, band: np.ndarray, top: int, tangent: np.ndarray, tolerance: float
) -> np.ndarray | None:
    """The top's saddle by Newton's method, which FIRE takes hundreds of steps to reach along soft modes."""
    if space.size > NEWTON_SIZE:
        return None
    reach = max(NEWTON_REACH, np.linalg.norm(band[[top - 1, top + 1]] - band[top], axis=1).min())

    def too_far(point: np.ndarray) -> bool:
        return bool(np.linalg.norm(point - band[top]) > reach)

    point, mode, _ = climbed(model, space, band[top], tangent, tolerance / NEWTON_MARGIN, too_far)
    arrived = np.abs(model(point[None])[1]).max() < tolerance
    return point if arrived and abs(mode @ tangent) > ALONG else None


def relax(
    model: Surface,
    space: FreeCoordinates,
    start: np.ndarray,
    tolerance: float,
    limits: tuple[float, float],
    steps: int = MAX_STEPS,
) -> Relaxed:
    """Relax the band until the force on its top is under `tolerance`.

    It stops early at an image that leaves the trust radius, or sinks below the lower of the energy `limits`.

    There are no springs: re-spacing keeps the band even, so no barrier can slip between two images.
    """
    band, fire = start.copy(), Fire(start[1:-1].shape)
    radius = trust_radius(model, band, 1.0 if model.pairs.covalent.all() else WITH_METAL)
    floor, ceiling = min(limits[0], model(band)[0].min() - HOLE), limits[1]
    top: int | None = None  # no image climbs until the band has found its valley
    resting = False
    for step in range(steps):
        if step % RESPACE_EVERY == 0:
            band, top = respace(model.pairs, band, top, len(band))
            rigid = space.rigid_motions(band[1:-1])
        if step % PRECONDITION_EVERY == 0:
            preconditioner = Preconditioner(model.pairs, band[1:-1])
        energies, gradients = model(band)
        # Where interpolation has pushed atoms together, the model's wall parts them with no call.
        if (novelty := model.novelty(band) * (energies < ceiling)).max() > radius:
            return Relaxed(band, int(novelty.argmax()), trusted=False)
        if energies.min() < floor:
            return Relaxed(band, int(energies.argmin()), trusted=False)

        highest = int(energies[1:-1].argmax())  # among the inner images, as are the arrays below
        top = None if top is None else highest + 1
        tangent = tangents(band, energies, rigid, top)
        slopes = (gradients[1:-1] * tangent).sum(1, keepdims=True)
        # Once an image climbs, the pull spares it and its like, so that it finds the true saddle.
        level = energies[1:-1] if top else np.full(len(tangent), max(energies[0], energies[-1]))
        depths = (min(energies[highest + 1], ceiling) - level).clip(0)
        forces = slopes * tangent - gradients[1:-1] + _tension(band, depths, tangent)
        acceleration = preconditioner.across(forces, tangent)
        climbs = top is not None and energies[top] > max(energies[top - 1], energies[top + 1])
        if climbs:
            forces[highest] += slopes[highest] * tangent[highest]
            acceleration[highest] += (
                slopes[highest] * tangent[highest] / preconditioner.along(tangent)[highest]
            )
        largest = np.abs(forces).max(1)
        if top is None:
            top = highest + 1 if largest.max() < 3 * BAND_FORCE or step >= CLIMB_AFTER else None
        elif largest.max() < BAND_FORCE or step > REST_AFTER or resting:
            if (
                largest[highest] < tolerance
                or not climbs
                or (space.size <= NEWTON_SIZE and step > 2 * REST_AFTER)
            ):
                break
            saddle = None if resting else _saddle_near(model, space, band, top, tangent[highest], tolerance)
            if saddle is not None:
                band[top] = saddle
                break
            resting = True  # from now on only the top moves
            for array in forces, acceleration, fire.velocity:
                array[np.arange(len(array)) != highest] = 0
        band[1:-1] += fire.step(forces, acceleration)
    return Relaxed(band, highest + 1, trusted=True)

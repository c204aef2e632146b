"""Second derivatives of the surrogate, and whether it is sure of them."""

from collections.abc import Callable
from typing import Literal

import numpy as np

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.potentials.gp.model import GPPosterior
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates, largest_force
from mlpexplorer.search.surrogate.model import Preconditioner, Surface

PROBE = 0.1  # Å, the step over which curvature is judged
RIDGE = -0.03  # eV/Å²; a second curvature below this is a way down
SOFT, SOFT_MODES = 1.0, 4  # eV/Å², and how many modes so soft are examined at a saddle
DOUBT, GUIDED_DOUBT = 2.0, 1.5  # σ by which a mode may be softer than it seems
BIAS = 0.35  # eV/Å² more in a molecule, whose rotors the prior holds too firmly
FALL, LONGEST_STRIDE = 0.006, 0.3  # a mode is followed if it may fall by so many eV within so many Å
PULL = 0.027  # eV/Å on an atom along a soft motion, which may be that of a shoulder
NEARBY, PROBED = (0.03, 0.25), 0.45  # a call this far away in Å shows the modes that it overlaps so much
PROBED_MODES = 6  # at a minimum; more find rarer ways down, and cost more calls
KICK_STIFFNESS = 1.0  # eV/Å²; modes softer than this get equal shares of a kick
NEW = 0.4  # a probe is new if no call lies within this share of its length
ALONG = 0.3  # the least overlap of a downward mode with the path, for it to be the reaction's
STRIDE_FORCE = 0.04  # eV/Å that a step down a ridge should raise; more is surer, and may overshoot
RIGID = 100.0  # eV/Å², given to rigid motions so that nothing follows them


def hessian_at(model: Surface, space: FreeCoordinates, point: np.ndarray, step: float = 2e-3) -> np.ndarray:
    moves, rigid = step * np.eye(len(point)), space.rigid_motions(point[None])[0]
    hessian = (model(point + moves)[1] - model(point - moves)[1]) / (2 * step)
    internal = np.eye(len(point)) - rigid.T @ rigid
    return internal @ (hessian + hessian.T) @ internal / 2 + RIGID * rigid.T @ rigid


def modes_at(model: Surface, space: FreeCoordinates, point: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Curvatures in rising order, and their modes as rows."""
    curvatures, modes = np.linalg.eigh(hessian_at(model, space, point))
    return curvatures, modes.T


def curvature_along(surface: GPPosterior, point: np.ndarray, direction: np.ndarray) -> tuple[float, float]:
    """The curvature over one probe to each side, and its standard deviation."""
    steps, stencil = point + PROBE * np.outer([-1, 0, 1], direction), np.array([1, -2, 1]) / PROBE**2
    return stencil @ surface(steps)[0], np.sqrt(max(stencil @ surface.covariance(steps) @ stencil, 0))


def _newness(
    space: FreeCoordinates, calls: list[SinglePoint], point: np.ndarray
) -> Callable[[np.ndarray], bool]:
    """Tells whether a move from `point` leads where no call has been."""
    seen = np.array([space.superposed(space.coordinates(call.positions), point) for call in calls])
    return lambda move: bool(np.linalg.norm(seen - point - move, axis=1).min() > NEW * np.linalg.norm(move))


def is_probed(
    space: FreeCoordinates,
    calls: list[SinglePoint],
    point: np.ndarray,
    mode: np.ndarray,
    overlap: float = PROBED,
) -> bool:
    """Whether the force of a call beside `point` shows the curvature along `mode`."""
    moves = np.array([space.superposed(space.coordinates(call.positions), point) for call in calls]) - point
    lengths = np.linalg.norm(moves, axis=1)
    return bool(
        ((lengths > NEARBY[0]) & (lengths < NEARBY[1]) & (np.abs(moves @ mode) > overlap * lengths)).any()
    )


def _stride_down(curvature: float) -> float:
    """In Å: far enough down a ridge for the force to show the way on."""
    return float(np.clip(STRIDE_FORCE / -curvature, 2 * PROBE, 5 * PROBE))


def saddle_probe(
    surface: GPPosterior,
    space: FreeCoordinates,
    calls: list[SinglePoint],
    point: np.ndarray,
    tangent: np.ndarray | None = None,
) -> tuple[Literal["curvature", "ridge"], np.ndarray] | None:
    """None if `point` is a first-order saddle, crossed along `tangent`. Otherwise a move worth a call.

    No probe is made twice. Where the calls already made leave a flat mode in doubt, its best estimate stands.
    """
    curvatures, modes = modes_at(surface, space, point)
    new = _newness(space, calls, point)
    tangent = modes[0] if tangent is None else tangent
    overlaps = np.abs(modes @ tangent) * (curvatures < 0)
    crossing = int(overlaps.argmax())
    down = overlaps[crossing] > ALONG
    along = modes[crossing] * np.sign(modes[crossing] @ tangent) if down else tangent
    curvature, spread = curvature_along(surface, point, along)
    if curvature + 2 * spread >= 0:
        probes = list(filter(new, PROBE * np.outer([1, -1], along)))
        if probes or not down:
            return "curvature", probes[0] if probes else 2 * PROBE * along
    soft = [index for index in np.flatnonzero(curvatures < SOFT) if index != crossing][:SOFT_MODES]
    slopes, doubtful = modes @ surface(point[None])[1][0], []
    for index in soft:
        downhill, slope = modes[index] * np.copysign(1, -slopes[index]), abs(slopes[index])
        curvature, spread = curvature_along(surface, point, downhill)
        if curvature < RIDGE and curvature + spread < 0:
            return "ridge", _stride_down(curvature) * downhill
        # On the flank of a rotor's barrier, the force is small while much of the fall is still to come.
        softest = max(curvatures[index] - DOUBT * spread, 1e-9)
        stride = min(LONGEST_STRIDE, slope / softest)
        if stride * (slope - stride * softest / 2) > FALL and new(stride * downhill):
            return "ridge", stride * downhill
        # A guide has been probed along these modes, and only the difference from it is in doubt.
        least = curvatures[index] - (
            GUIDED_DOUBT * spread if surface.guide else DOUBT * spread + BIAS * space.rotates
        )
        doubtful += [downhill] if least < 2 * RIDGE and not is_probed(space, calls, point, downhill) else []
    if not doubtful:  # a molecule's soft modes have all been probed by now
        move = None if space.rotates else _along_remaining_force(surface, space, point, modes[crossing])
        return ("ridge", move) if move is not None and new(move) else None
    together = PROBE * np.sum(doubtful, 0) / np.sqrt(len(doubtful))
    return ("curvature", together) if new(together) else None


def _along_remaining_force(
    surface: GPPosterior, space: FreeCoordinates, point: np.ndarray, crossing: np.ndarray
) -> np.ndarray | None:
    """A stride, if much force remains in the soft motions. The point may then be a shoulder of the pass.

    The surrogate cannot tell: it may take a motion that no call has made for ten times stiffer than it is.
    """
    gradient = surface(point[None])[1][0]
    force = (gradient @ crossing) * crossing - gradient
    way = Preconditioner(surface.pairs, point[None]).solve(force)
    way -= (way @ crossing) * crossing
    way /= np.linalg.norm(way) + 1e-30
    # Small forces on many atoms add up to no shoulder, so the atom that moves most is what counts.
    return LONGEST_STRIDE * way if force @ way * largest_force(space.vectors(way)) > PULL else None


def soft_motion(surface: GPPosterior, space: FreeCoordinates, point: np.ndarray) -> np.ndarray:
    """A unit mixture of all internal modes, mostly the soft ones. It breaks every symmetry."""
    curvatures, modes = _internal_modes(surface, space, point)
    signs = np.random.default_rng(0).choice([-1, 1], len(modes))
    motion = signs / np.maximum(curvatures, KICK_STIFFNESS) @ modes
    return motion / np.linalg.norm(motion)


def _internal_modes(
    surface: GPPosterior, space: FreeCoordinates, point: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    curvatures, modes = modes_at(surface, space, point)
    internal = np.linalg.norm(modes @ space.rigid_motions(point[None])[0].T, axis=1) < 0.5
    return curvatures[internal], modes[internal]


def minimum_probe(
    surface: GPPosterior, space: FreeCoordinates, calls: list[SinglePoint], point: np.ndarray
) -> np.ndarray | None:
    """None if `point`, which has no force, is a minimum. Otherwise a move worth a call.

    A flat or linear molecule can have no force by symmetry alone. One call probes all doubtful modes at once.
    """
    if len(calls) == 1:
        return PROBE * soft_motion(surface, space, point)
    new, modes = _newness(space, calls, point), _internal_modes(surface, space, point)[1][:PROBED_MODES]
    downhill = modes * np.copysign(1, -modes @ surface(point[None])[1][0])[:, None]
    curvatures, spreads = np.array([curvature_along(surface, point, mode) for mode in modes]).T
    if curvatures[0] < RIDGE:
        for size in _stride_down(curvatures[0]), PROBE:
            if new(size * downhill[0]):
                return size * downhill[0]
    unprobed = [new(PROBE * mode) and new(-PROBE * mode) for mode in modes]
    if not len(doubtful := downhill[(curvatures - 2 * spreads < 2 * RIDGE) & unprobed]):
        return None
    together = PROBE * doubtful.sum(0) / np.sqrt(len(doubtful))
    return together if new(together) else PROBE * doubtful[0]

"""What the held-out frames decide: how far to trust the network, and how wide the intervals are."""

import math

import numpy as np
from ase.data import chemical_symbols
from scipy import stats
from scipy.special import softmax

from mlpexplorer.potentials.ace.posterior import LeftOut

EVEN = 0.5  # the trust in the network where nothing is held out
_LEAST_TRUST = 0.03  # a network with less is not worth its time in every prediction
_SHARES = np.linspace(0, 1, 201)
_ALIKE = 4  # labels of a frame that count as one, since their errors go together
# The forces of n frames count as this times √n energies. More steadies the intervals, and may bias them.
_WORTH = 10
_AS_ENERGY = 1.05  # the energies' factor over the forces', as found on ethanol, toluene and EMT alloys
# The share of the noise that every label has. The rest grows with the posterior's variance, since
# what the basis cannot express is also largest in the most distorted places.
FLOOR = 0.3
_LEAST = (
    0.25  # factor on the variances; forces that vanish by symmetry would otherwise look like a perfect fit
)
_PRIOR_ATOMS = 5  # that draw an element's factor towards that of all atoms
_OUTLIER = 4  # times the 95th percentile, beyond which one wild frame would widen every interval
_TAILS = 1.1  # errors have heavier tails than a Gaussian, which a sample mostly misses
_FREEDOM = 4  # independent observations in one frame's forces, whose errors rise and fall together


def trust_in_network(frames: list[LeftOut]) -> float:
    """Find the share of the network's prediction, from 0 to 1, that the leave-one-out errors favour."""
    if not frames:
        return EVEN
    true, network = np.concatenate(
        [frame.residuals / np.sqrt(frame.variances[:, None]) for frame in frames]
    ).T
    # The mean under Student's likelihood stays near EVEN where a few labels cannot tell the shares apart.
    squares = true @ true - 2 * _SHARES * (true @ network) + _SHARES**2 * (network @ network)
    trust = float(_SHARES @ softmax(-len(true) / _ALIKE / 2 * np.log(squares.clip(min=1e-300))))
    return trust if trust >= _LEAST_TRUST else 0.0


def _squares(frame: LeftOut, trust: float, noise: float) -> tuple[np.ndarray, np.ndarray]:
    """Return the squared errors, and the posterior's variances plus the floor."""
    return (frame.residuals @ [1, -trust]) ** 2, frame.variances - (1 - FLOOR) * noise**2


def _student(freedom: float, stretches: float) -> float:
    """Return Student's factor on an interval. A stretch of a trajectory says little more than one frame."""
    return stats.t.ppf(0.975, min(freedom, _FREEDOM * stretches)) / stats.norm.ppf(0.975)


def widening(frames: list[LeftOut], trust: float, noise: float, stretches: float = math.inf) -> float:
    """Find the factor on the posterior's deviations with which ±1.96 of them hold 95% of the energy errors.

    A few energies say little about that factor. The forces' errors have a similar one, so they join
    in, but cannot take it below what the energies alone rule out.
    Student's t allows for what is still unknown.
    """
    squares = [np.divide(*_squares(frame, trust, noise)) for frame in frames]
    energies, count = sum(each[0] for each in squares), float(len(frames))
    least, total = energies / stats.chi2.ppf(0.95, count), energies
    if forces := [each[1:].mean() for each in squares if len(each) > 1]:
        borrowed = _WORTH * math.sqrt(len(forces))  # the more energies there are, the more they decide
        total, count = total + borrowed * _AS_ENERGY**2 * max(np.mean(forces), _LEAST), count + borrowed
    return math.sqrt(max(total / count, least)) * _student(count, stretches)


def force_variances(
    frames: list[LeftOut], numbers: np.ndarray, trust: float, noise: float, stretches: float
) -> np.ndarray:
    """Find each element's a and b, for which a force component's variance is a × the posterior's + b.

    `numbers` are those of the frames' atoms. The result is shaped (atomic numbers, 2).
    """
    components = np.hstack([np.array(_squares(frame, trust, noise))[:, 1:] for frame in frames])
    ratios = np.divide(*components.reshape(2, -1, 3).mean(2))
    ratios = ratios.clip(max=_OUTLIER * np.quantile(ratios, 0.95))
    sums, counts = (np.bincount(numbers, each, len(chemical_symbols)) for each in (ratios, None))
    factors = ((sums + _PRIOR_ATOMS * ratios.mean()) / (counts + _PRIOR_ATOMS)).clip(min=_LEAST)
    margin = _TAILS * _student(_FREEDOM * len(frames), stretches)
    return np.outer(factors * margin**2, [1, FLOOR * noise**2])

"""What a search needs of any learned surface, and how far and how fast it may move on one."""

from typing import Protocol

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu

from mlpexplorer.descriptors.pairs import Pairs
from mlpexplorer.potentials.gp.model import GPPosterior

# The trust radius, in feature space. A larger one takes bolder steps, and wastes more calls on artefacts.
TRUST, TRUST_PAIRS = 0.4, 60  # for up to so many pairs of atoms
TRUST_MARGIN = 0.1  # beyond a start that is already outside the radius
# Of the σ that is shown and relied on. A band seeks out where the surrogate errs low, so it errs by more.
WIDENING = 1.5
# A bond's stiffness against that of a free atom, which decays with its length in covalent radii.
BOND_STIFFNESS, BOND_DECAY, BOND_LENGTHS = 5.0, 3.0, (0.8, 1.4)


class Surface(Protocol):
    """What a relaxation moves on. Each method takes a batch of free coordinates, shaped (points, size)."""

    pairs: Pairs

    def __call__(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The energies in eV, and their gradients."""

    def novelty(self, coordinates: np.ndarray) -> np.ndarray:
        """The distance to the nearest true call, in feature space."""


class Model(Surface, Protocol):
    """A surface that is learned from a search's calls, and knows its errors."""

    guide: GPPosterior | None  # the learned guide that it adds to

    def sigmas(self, coordinates: np.ndarray) -> np.ndarray:
        """One standard deviation of each energy."""

    def left_out_errors(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """How far the energies of true calls lie from what all else implies, and the σ of that."""


def trust_radius(model: Surface, start: np.ndarray, share: float = 1.0) -> float:
    """How far from the data the model may lead. Harmless shifts of many pairs add up in a large system."""
    size = max(1, len(model.pairs) / TRUST_PAIRS) ** 0.25
    return max(share * TRUST * size, model.novelty(start).max() + TRUST_MARGIN)


def informative(
    covariance: np.ndarray, energies: np.ndarray, first: int, count: int, least: float
) -> list[int]:
    """Points to evaluate beside `first`: each could be highest, given those chosen before it.

    There are `count` at most, and each has a σ over `least`.
    """
    chosen = [first]
    for _ in range(count):
        shared = covariance[chosen[-1]]
        covariance = covariance - np.outer(shared, shared) / (max(shared[chosen[-1]], 0) + 1e-12)
        sigmas = np.sqrt(covariance.diagonal().clip(0))
        if not len(unsure := np.flatnonzero(sigmas > least)):
            break
        chosen.append(int(unsure[(energies + 2 * sigmas)[unsure].argmax()]))
    return chosen[1:]


class Preconditioner:
    """A model Hessian of bond stretches. With it, stiff and soft motions relax at one pace."""

    def __init__(self, pairs: Pairs, images: np.ndarray) -> None:
        distances, units = pairs(images)
        shortest, longest = BOND_LENGTHS
        weights = np.exp(-BOND_DECAY * (distances.clip(shortest) - 1)) * (distances < longest)
        jacobian = pairs.jacobian(weights, units)
        jacobian.eliminate_zeros()
        self._matrix = (BOND_STIFFNESS * jacobian.T @ jacobian + sparse.eye_array(images.size)).tocsc()
        self._factor = splu(
            self._matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options={"SymmetricMode": True}
        )

    def solve(self, forces: np.ndarray) -> np.ndarray:
        return self._factor.solve(forces)

    def across(self, forces: np.ndarray, tangent: np.ndarray) -> np.ndarray:
        """The acceleration of images that are held in the plane across their tangent."""
        free, along = self._factor.solve(np.array([forces.ravel(), tangent.ravel()]).T).T.reshape(
            2, *forces.shape
        )
        return free - along * ((free * tangent).sum(1) / ((along * tangent).sum(1) + 1e-30))[:, None]

    def along(self, tangent: np.ndarray) -> np.ndarray:
        """The stiffness of each image along its tangent."""
        return (tangent * (self._matrix @ tangent.ravel()).reshape(tangent.shape)).sum(1) + 1e-30

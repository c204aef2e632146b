"""Global descriptors: one feature vector for a whole molecule, whose atoms keep their order."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

# Gradients by feature (frames, features) to gradients by position (frames, atoms, 3).
PullBack = Callable[[np.ndarray], np.ndarray]


class Descriptor(Protocol):
    reference: np.ndarray

    def __init__(self, reference: np.ndarray) -> None: ...

    @staticmethod
    def width(atoms: int) -> int:
        """Count the features of a molecule with so many atoms."""

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, PullBack]:
        """Map positions (frames, atoms, 3) to features (frames, features), with the chain rule there."""

    def jacobians(self, positions: np.ndarray) -> np.ndarray:
        """Return ∂feature/∂position, shaped (frames, 3 × atoms, features)."""

    def permute(self, permutations: np.ndarray) -> np.ndarray:
        """Say how each permutation of the atoms (permutations, atoms) reorders the features.

        The permutations must leave the reference unchanged.
        """


def distance_matrices(positions: np.ndarray) -> np.ndarray:
    vectors = positions[..., :, None, :] - positions[..., None, :, :]
    return np.linalg.norm(vectors, axis=-1)


class InverseDistances:
    """reference[i, j] / rᵢⱼ for every pair, in the row order of the lower triangle."""

    def __init__(self, reference: np.ndarray) -> None:
        self.reference = reference
        self._first, self._second = np.tril_indices(len(reference), -1)
        self._scales = reference[self._first, self._second]
        identity = np.eye(len(reference))
        self._incidence = identity[self._first] - identity[self._second]  # (pairs, atoms)

    @staticmethod
    def width(atoms: int) -> int:
        return atoms * (atoms - 1) // 2

    def _features_and_derivatives(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The derivatives (frames, pairs, 3) are by the position of each pair's first atom."""
        vectors = self._incidence @ positions
        squared = np.einsum("fpx,fpx->fp", vectors, vectors)
        features = self._scales / np.sqrt(squared)
        vectors *= (-features / squared)[:, :, None]
        return features, vectors

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, PullBack]:
        features, derivatives = self._features_and_derivatives(positions)
        return features, lambda gradients: self._incidence.T @ (gradients[:, :, None] * derivatives)

    def jacobians(self, positions: np.ndarray) -> np.ndarray:
        derivatives = self._features_and_derivatives(positions)[1]
        jacobians = np.einsum("pa,fpx->faxp", self._incidence, derivatives, order="C")
        return jacobians.reshape(len(positions), -1, len(self._scales))

    def permute(self, permutations: np.ndarray) -> np.ndarray:
        pair = np.zeros(self.reference.shape, int)
        pair[self._first, self._second] = pair[self._second, self._first] = np.arange(len(self._first))
        return pair[permutations[:, self._first], permutations[:, self._second]]


class AlignedCoordinates:
    """Cartesian coordinates, centred and turned onto a reference geometry by Kabsch's rotation."""

    def __init__(self, reference: np.ndarray) -> None:
        self.reference = reference
        self._target = reference - reference.mean(0)

    @staticmethod
    def width(atoms: int) -> int:
        return 3 * atoms

    def __call__(self, positions: np.ndarray) -> tuple[np.ndarray, PullBack]:
        centred = positions - positions.mean(1, keepdims=True)
        left, _, right = np.linalg.svd(centred.mT @ self._target)
        left[:, :, 2] *= np.sign(np.linalg.det(left @ right))[:, None]  # never a reflection
        rotations = left @ right
        aligned = centred @ rotations
        # The best rotation follows the atoms. Σ aligned × target = 0 always, so a step δ turns the
        # frame by compliance·Σ δ × target. Forces without this term would not be conservative.
        overlap = aligned.mT @ self._target
        stiffness = np.trace(overlap, axis1=1, axis2=2)[:, None, None] * np.eye(3) - overlap
        compliance = np.linalg.pinv(stiffness, 1e-10)  # a linear molecule turns freely about its axis

        def pull_back(gradients: np.ndarray) -> np.ndarray:
            by_atom = gradients.reshape(aligned.shape)
            turn = np.cross(aligned, by_atom).sum(1, keepdims=True) @ compliance
            by_atom = by_atom + np.cross(self._target, turn)
            return (by_atom - by_atom.mean(1, keepdims=True)) @ rotations.mT

        return aligned.reshape(len(positions), -1), pull_back

    def jacobians(self, positions: np.ndarray) -> np.ndarray:
        features, pull_back = self(positions)
        columns = [pull_back(np.broadcast_to(unit, features.shape)) for unit in np.eye(features.shape[1])]
        return np.stack(columns, -1).reshape(*features.shape, -1)

    def permute(self, permutations: np.ndarray) -> np.ndarray:
        return (3 * permutations[:, :, None] + np.arange(3)).reshape(len(permutations), -1)

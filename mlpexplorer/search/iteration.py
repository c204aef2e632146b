"""One step of a search, as it is stored and shown."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np


def largest_force(forces: np.ndarray) -> float:
    return float(np.linalg.norm(forces, axis=-1).max())


@dataclass(frozen=True, eq=False)
class Iteration:
    """A band on the surrogate, and the true call made at one of its images.

    Energies are in eV above the initial state, and forces have the constraints applied. The arrays hold
    true values at the two ends, and elsewhere what the surrogate predicted before this iteration's call.
    The last iteration of a finished search is its final band: it makes no call of its own, and its true
    image is the saddle, if there is one.
    """

    positions: np.ndarray  # (images, atoms, 3), end points included
    energies: np.ndarray  # (images,)
    sigmas: np.ndarray  # (images,), one standard deviation
    forces: np.ndarray  # (images, atoms, 3)
    reason: str  # why `image` was chosen
    image: int | None = None
    true_energy: float | None = None
    true_forces: np.ndarray | None = None  # (atoms, 3)
    surface: np.ndarray | None = None  # the surrogate on the search's Plane, if it has one

    @property
    def force(self) -> float | None:
        """The largest true force on an atom, in eV/Å."""
        return None if self.true_forces is None else largest_force(self.true_forces)

    @property
    def error(self) -> float | None:
        """Predicted minus true energy at `image`."""
        return None if self.true_energy is None else float(self.energies[self.image] - self.true_energy)

    @cached_property
    def is_true(self) -> np.ndarray:
        return np.isin(np.arange(len(self.energies)), [0, self.image or 0, len(self.energies) - 1])

    def best_known(self) -> tuple[np.ndarray, np.ndarray]:
        """Energies and forces, with the true ones in place of the predicted at `image`."""
        energies, forces = self.energies.copy(), self.forces.copy()
        if self.image is not None:
            energies[self.image], forces[self.image] = self.true_energy, self.true_forces
        return energies, forces

    @cached_property
    def distances(self) -> np.ndarray:
        """Along the path to each image, in Å."""
        return np.r_[0, np.cumsum(np.linalg.norm(np.diff(self.positions, axis=0), axis=(1, 2)) + 1e-9)]

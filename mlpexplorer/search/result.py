"""What a search found, and every step on the way."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from ase import Atoms


@dataclass(frozen=True)
class Call:
    """One true single point."""

    positions: np.ndarray  # (atoms, 3)
    energy: float  # eV, absolute; the free energy where the calculator has one
    forces: np.ndarray  # (atoms, 3), with no constraint applied


@dataclass(frozen=True)
class Iteration:
    """A band relaxed on the surrogate, and the true call that was then made at one of its images.

    Energies are in eV above the initial state. The two ends of the band are true; every other value
    in the arrays is what the surrogate predicted before it saw this iteration's call.
    """

    positions: np.ndarray  # (images, atoms, 3), end points included
    energies: np.ndarray  # (images,)
    sigmas: np.ndarray  # (images,), one standard deviation of the predicted energy
    forces: np.ndarray  # (images, atoms, 3), with constraints applied
    image: int  # the image that the true calculator was asked about
    true_energy: float
    true_forces: np.ndarray  # (atoms, 3), with constraints applied

    @property
    def force(self) -> float:
        """The largest true force on an atom, in eV/Å."""
        return float(np.linalg.norm(self.true_forces, axis=1).max())

    @property
    def error(self) -> float:
        """Predicted minus true energy at the evaluated image."""
        return float(self.energies[self.image] - self.true_energy)

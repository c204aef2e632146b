"""The step from an energy's gradients by the pair vectors to forces and virials, for every local method."""

from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

if TYPE_CHECKING:
    from torch import Tensor

_VOIGT = [0, 1, 2, 1, 0, 0], [0, 1, 2, 2, 2, 1]  # the axes of xx, yy, zz, yz, xz and xy


class Derivatives(NamedTuple):
    """Sums over pairs. Any further axes are for several energies at once, such as basis functions.

    A virial here is the energy's derivative by strain: the stress, with ASE's sign, times the volume.
    """

    forces: "Tensor"  # (atoms, 3, …), eV/Å
    virials: "Tensor"  # (frames, 6, …), eV; empty where they are not wanted

    @classmethod
    def zeros(cls, like: "Tensor", atoms: int, frames: int, *further: int) -> Self:
        """Start the sums, with the type and device of `like`. With no `frames`, virials are left out."""
        return cls(like.new_zeros(atoms, 3, *further), like.new_zeros(frames, 6, *further))

    def add(
        self, gradients: "Tensor", vectors: "Tensor", centres: "Tensor", others: "Tensor", owners: "Tensor"
    ) -> None:
        """Add the gradients (pairs, 3, …) by `vectors` (pairs, 3), which run from `centres` to `others`.

        `owners` gives each atom's frame. A strain stretches every vector, so periodic images need no more.
        """
        self.forces.index_add_(0, centres, gradients).index_add_(0, others, gradients, alpha=-1)
        if len(self.virials):
            # An energy that rotation leaves alone has a symmetric virial, so one triangle is enough.
            levers = vectors[:, _VOIGT[0]].reshape(len(vectors), 6, *[1] * (gradients.ndim - 2))
            self.virials.index_add_(0, owners[centres], levers * gradients[:, _VOIGT[1]])

    def add_around(
        self, centre: int, frame: int, gradients: "Tensor", vectors: "Tensor", others: "Tensor"
    ) -> None:
        """Do as `add` for one atom's pairs and many energies, for which plain sums are much quicker."""
        self.forces.index_add_(0, others, gradients, alpha=-1)[centre] += gradients.sum(0)
        if len(self.virials):
            self.virials[frame] += (vectors.T @ gradients.transpose(0, 1))[_VOIGT[::-1]]

    def numpy(self) -> tuple[np.ndarray, np.ndarray]:
        return self.forces.cpu().numpy(), self.virials.cpu().numpy()

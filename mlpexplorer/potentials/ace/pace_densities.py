"""The densities of `ace`, in the form that PACE, the evaluator in LAMMPS, can compute.

PACE sums each element's neighbours apart, and its atoms have no `presence`. Its core of the type "distance"
fades a close pair out of the densities, while a screened repulsion a·exp(−b·r²)/r takes over.
"""

import math

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.potentials.ace.environments import AtomicEnvironments, NeighbourDensities
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.pairwise.core import RISE, zbl


def _switch(distances: Tensor, onsets: Tensor) -> tuple[Tensor, Tensor]:
    """Return the core's share, which rises from 0 to 1 below the onset, and its derivative by distance."""
    depths = ((1 - distances / onsets) / RISE).clamp(0, 1)
    return depths**3 * (10 - 15 * depths + 6 * depths**2), -30 * (depths - depths**2) ** 2 / (RISE * onsets)


class PaceDensities(NeighbourDensities):
    """Densities that keep the elements apart, with a core below `onsets` (elements, elements), in Å.

    Attributes:
        strengths: The a of each pair of elements in eV Å, for either atom's half of the repulsion.
        decays: The b in 1/Å².
    """

    shared = True  # each further channel costs PACE time for every neighbour

    def __init__(
        self, elements: np.ndarray, cutoff: float, device: str, onsets: np.ndarray, degrees: int
    ) -> None:
        super().__init__(elements, cutoff, device, np.eye(len(elements)), degrees)
        self.blocks, self.onsets = len(elements), self.tensor(onsets)
        # The repulsion follows ZBL's from where the switch is complete down to half that distance.
        charges = torch.cartesian_prod(*[self.tensor(elements).double()] * 2)
        outer = (1 - RISE) * self.onsets
        far, near = (r * zbl(r.flatten(), charges).view_as(r) / 2 for r in (outer, outer / 2))
        self.decays = (near / far).log() / (outer**2 - (outer / 2) ** 2)
        self.strengths = far * (self.decays * outer**2).exp()

    def arrays(self) -> Arrays:
        return {"elements": self.elements, "onsets": self.onsets.cpu().numpy()}

    def _envelope(
        self, species: Tensor, other_species: Tensor, vectors: Tensor, envelope: Tensor, derivatives: Tensor
    ) -> tuple[Tensor, Tensor]:
        share, slope = _switch(vectors.norm(dim=2, keepdim=True), self.onsets[species, other_species, None])
        return envelope * (1 - share), derivatives * (1 - share) - envelope * slope

    def _presence(self, envelope: Tensor, derivatives: Tensor) -> tuple[Tensor, Tensor]:
        return envelope.new_ones(len(envelope)), torch.zeros_like(derivatives)

    def repulsion(self, batch: AtomicEnvironments) -> tuple[Tensor, Tensor] | None:
        r, kinds = batch.vectors.norm(dim=2), (batch.species, batch.other_species)
        share, slope = _switch(r, self.onsets[kinds])
        phases = math.pi * (r / self.cutoff).clamp(max=1)
        fading, fading_slope = (1 + phases.cos()) / 2, -math.pi / self.cutoff * phases.sin() / 2
        screened = self.strengths[kinds] * (-self.decays[kinds] * r**2).exp() / r
        energies = screened * fading * share
        slopes = screened * (fading_slope * share + fading * slope) - energies * (
            2 * self.decays[kinds] * r + 1 / r
        )
        return energies.sum(1), slopes[..., None] * batch.directions

"""Radial functions and spherical harmonics of pair vectors, with their derivatives."""

import math

import torch
from torch import Tensor

from mlpexplorer.descriptors.harmonics import Harmonics


class PairBasis:
    """Values are (pairs, functions), and slopes are by distance. `turning` is (pairs, 3, harmonics).

    The waves are cosines that crowd at short range, where bonds need them. The envelope ends at the cutoff.
    """

    def __init__(self, vectors: Tensor, cutoff: float, waves: int, harmonics: Harmonics) -> None:
        distances = vectors.norm(dim=1, keepdim=True)
        self.directions = vectors / distances
        remaining = (1 - distances / cutoff).clamp(min=0)
        self.envelope, self.envelope_slopes = remaining**2, -2 / cutoff * remaining
        fading = torch.exp(-2 * distances / cutoff)
        rates = torch.arange(waves).to(distances) * math.pi / -math.expm1(-2)
        phases = rates * (1 - fading)
        self.waves, self.wave_slopes = phases.cos(), -2 / cutoff * rates * fading * phases.sin()
        self.harmonics = harmonics(self.directions)
        self.turning = harmonics.gradients(self.directions) / distances[:, None]

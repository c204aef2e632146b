"""Radial functions and spherical harmonics of pair vectors, with their derivatives."""

import math

import torch
from torch import Tensor

from mlpexplorer.descriptors.harmonics import Harmonics

CROWDING = 2  # the waves are this many e-folds denser at the centre than at the cutoff


class PairBasis:
    """Values are (pairs, functions), derivatives are by distance, and gradients are (pairs, 3, harmonics).

    The waves are cosines that crowd at short range, where bonds need them. The envelope ends at the cutoff.
    """

    def __init__(self, vectors: Tensor, cutoff: float, waves: int, harmonics: Harmonics) -> None:
        distances = vectors.norm(dim=1, keepdim=True)
        self.directions = vectors / distances
        remaining = (1 - distances / cutoff).clamp(min=0)
        self.envelope, self.envelope_derivatives = remaining**2, -2 / cutoff * remaining
        fading = torch.exp(-CROWDING * distances / cutoff)
        rates = torch.arange(waves).to(distances) * math.pi / -math.expm1(-CROWDING)
        phases = rates * (1 - fading)
        self.waves = phases.cos()
        self.wave_derivatives = -CROWDING / cutoff * rates * fading * phases.sin()
        self.harmonics = harmonics(self.directions)
        self.harmonic_gradients = harmonics.gradients(self.directions, self.harmonics, distances)

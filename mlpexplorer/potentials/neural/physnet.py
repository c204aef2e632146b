"""PhysNet: Unke and Meuwly, J. Chem. Theory Comput. 15, 3678 (2019)."""

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
import torch
from ase.units import Bohr, Hartree
from torch import Tensor, nn
from torch.nn.functional import one_hot, softplus

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import add_rows
from mlpexplorer.descriptors.neighbours import Neighbours, neighbour_list
from mlpexplorer.descriptors.symmetry_functions import gaussian
from mlpexplorer.potentials.neural.layers import Dense
from mlpexplorer.potentials.neural.method import NetworkMethod
from mlpexplorer.potentials.neural.network import Batch, Footprint, Network
from mlpexplorer.potentials.pairwise.switch import switch
from mlpexplorer.settings import setting

COULOMB = Hartree * Bohr  # eV Å / e²
CHARGE = 0.3  # e for each unit of output; less keeps the first charges from disturbing training
SHORTEST = 0.6  # Å, the centre of the first basis function
BLOCK = 20_000  # pairs; larger arrays are fresh from the system each time, which doubles a large frame's time
GAIN = 1.3  # of the initial weights, since softplus shrinks what passes through it


def activation(x: Tensor) -> Tensor:
    """Apply the shifted softplus."""
    return softplus(x, threshold=40) - math.log(2)


class Residual(nn.Module):
    def __init__(self, features: int) -> None:
        super().__init__()
        self.inner = Dense(features, features, gain=GAIN)
        self.outer = Dense(features, features, gain=0.5 * GAIN)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.outer(activation(self.inner(activation(x))))


class InteractionModule(nn.Module):
    """An interaction block, the atomic residual blocks, and an output block for energy and charge."""

    def __init__(self, features: int, basis: int, residuals: int) -> None:
        super().__init__()
        self.mask = Dense(basis, features, bias=False, gain=2.0)
        self.own, self.other, self.update = (Dense(features, features, gain=GAIN) for _ in range(3))
        self.gate = nn.Parameter(torch.ones(features))
        self.message, self.atomic, self.output = (
            nn.Sequential(*(Residual(features) for _ in range(count))) for count in (residuals, residuals, 1)
        )
        # Not zero, as published: without dipole labels, charges that start at zero get no gradient.
        self.readout = Dense(features, 2, bias=False, gain=0.1)

    def forward(self, x: Tensor, blocks: list[tuple[Tensor, ...]]) -> tuple[Tensor, Tensor]:
        """Update the features. Each block holds the basis, the centres and the others of some pairs."""
        active = activation(x)
        message, sent = activation(self.own(active)), activation(self.other(active))
        for basis, centres, others in blocks:
            message = message.index_add(0, centres, self.mask(basis) * sent.index_select(0, others))
        message = self.message(message)
        x = self.atomic(self.gate * x + self.update(activation(message)))
        return x, self.readout(activation(self.output(x)))


class MessagePassing(Network):
    divisible = False
    centres: Tensor

    def __init__(self, elements: np.ndarray, settings: "PhysNet") -> None:
        assert settings.cutoff
        super().__init__(elements, settings.cutoff)
        self.settings, self.reach = settings, max(settings.cutoff, settings.coulomb_cutoff)
        self.embedding = Dense(len(elements), settings.features, bias=False, gain=len(elements) ** 0.5)
        self.length = max(1.0, self.cutoff / 5)  # Å; exp(−r / 1 Å) would not resolve a large atom's bonds
        near, far = (math.exp(-r / self.length) for r in (min(SHORTEST, self.cutoff / 2), self.cutoff))
        self.register_buffer("centres", torch.linspace(near, far, settings.basis))
        self.sharpness = (0.5 * settings.basis / (near - far)) ** 2
        self.stack = nn.ModuleList(
            InteractionModule(settings.features, settings.basis, settings.residuals)
            for _ in range(settings.modules)
        )
        self.element_scales = nn.Parameter(torch.ones(len(elements), 2))
        self.element_shifts = nn.Parameter(torch.zeros(len(elements), 2))

    def layout(self, pairs: Neighbours, other_species: np.ndarray, atoms: int) -> Tensor:
        """Select the pairs that exchange messages."""
        return self.tensor(np.flatnonzero(pairs.distances < self.cutoff))

    def in_blocks(self, *columns: Tensor) -> Iterable[tuple[Tensor, ...]]:
        """Split the pairs for a prediction. In training, the batch size already bounds them."""
        return [columns] if self.training else zip(*(each.split(BLOCK) for each in columns), strict=True)

    def basis(self, r: Tensor) -> Tensor:
        offsets = torch.exp(-r / self.length) - self.centres
        return switch(r / self.cutoff) * gaussian(self.sharpness * offsets**2)

    def energies_and_charges(self, batch: Batch, r: Tensor) -> tuple[Tensor, Tensor]:
        near = (x.index_select(0, batch.layout) for x in (r[:, None], batch.centres, batch.others))
        blocks = [(self.basis(lengths), *atoms) for lengths, *atoms in self.in_blocks(*near)]
        species = one_hot(batch.species, len(self.elements)).to(r)
        x, total = self.embedding(species), 0.0
        for module in self.stack:
            x, output = module(x, blocks)
            total = total + output
        outputs = total * (species @ self.element_scales) + species @ self.element_shifts
        energies, charges = outputs.unbind(1)
        excess = add_rows(charges, batch.frames, batch.frame_count) / torch.bincount(batch.frames)
        return energies, CHARGE * (charges - excess.index_select(0, batch.frames))

    def coulomb(self, r: Tensor) -> Tensor:
        """Return 1/r, shielded within half the cutoff, and shifted so that it ends smoothly at `reach`."""
        lengths = torch.stack([(r**2 + 1).sqrt(), r])
        shielded, bare = 1 / lengths + lengths / self.reach**2 - 2 / self.reach
        return torch.lerp(bare, shielded, switch(2 * r / self.cutoff))

    def forward(self, batch: Batch) -> Tensor:
        r = batch.vectors.norm(dim=1)
        energies, charges = self.energies_and_charges(batch, r)
        fields = sum(
            add_rows(charges.index_select(0, others) * self.coulomb(lengths), centres, len(charges))
            for lengths, centres, others in self.in_blocks(r, batch.centres, batch.others)
        )
        return energies + 0.5 * COULOMB / self.scale * charges * fields

    def footprint(self, frames: Dataset) -> Footprint:
        settings, atoms, near = self.settings, len(frames.numbers), len(neighbour_list(frames, self.cutoff))
        far = near * (self.reach / self.cutoff) ** 3  # listing them could itself exhaust the memory
        if not frames.pbc.any():
            far = min(far, (frames.sizes**2).sum())
        module = settings.features * (8 * near + 30 * atoms * (2 * settings.residuals + 3))
        step = settings.modules * module + 20 * near * settings.basis + 100 * far
        return Footprint(step, 7 * far + 2 * near)


@dataclass(frozen=True, kw_only=True)
class PhysNet(NetworkMethod):
    """Message passing with residual blocks, predicted charges and shielded electrostatics."""

    name = "physnet"
    cutoffs = (("cutoff", 5.0, 2.0),)

    cutoff: float | None = setting(None, "range of one message, Å; 5, or more for large atoms")
    coulomb_cutoff: float = setting(10.0, "range of the electrostatics, Å; at least the cutoff is used")
    features: int = setting(48, "length of an atom's feature vector", within=(1, 1024))
    basis: int = setting(32, "number of radial basis functions", within=(1, 256))
    modules: int = setting(3, "number of message-passing modules", within=(1, 12))
    residuals: int = setting(1, "residual blocks on each message, and again on each atom", within=(0, 6))

    def network(self, elements: np.ndarray) -> MessagePassing:
        return MessagePassing(elements, self)

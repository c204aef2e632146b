"""A small equivariant message-passing network, laid out for a CPU.

Pairs carry scalars, and atoms carry functions on the sphere. So a pair needs no tensor product: its
scalars enter an atom's functions through one matrix product, and come back as their values along the
pair. Products of functions are taken on a quadrature grid that is exact for them.
"""

import math
from functools import cache
from typing import NamedTuple

import numpy as np
import torch
from scipy.integrate import lebedev_rule
from torch import Tensor, nn
from torch.nn.functional import one_hot, silu

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.harmonics import Harmonics
from mlpexplorer.descriptors.neighbours import Neighbours, expand, neighbour_list
from mlpexplorer.descriptors.pair_basis import PairBasis
from mlpexplorer.potentials.neural.layers import Dense
from mlpexplorer.potentials.neural.network import Batch, Batches, Footprint, Network

DEGREE, QUADRATURE = 3, 9  # the grid is exact up to three times the degree
WAVES = 12
_SKEW = np.array([1, math.e, math.pi])  # a direction along which no two images of an atom are level


class Geometry(NamedTuple):
    """Of each slot: values, and their derivatives by distance or, for the harmonics, by the pair's vector."""

    vectors: Tensor  # (slots, 3)
    directions: Tensor
    radial: Tensor  # (slots, 1 + waves), the envelope first
    slopes: Tensor
    harmonics: Tensor  # (slots, harmonics)
    turning: Tensor  # (slots, 3, harmonics)


class Slots(NamedTuple):
    """Every atom has as many slots as the most crowded has neighbours. Spare ones lie beyond the cutoff."""

    pairs: Tensor  # the pair in each slot
    others: Tensor  # its far atom
    mirrors: Tensor  # the slot of the same pair, seen from that atom
    geometry: Geometry | None = None


@cache
def _quadrature(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """The matrices from harmonics to values on the grid, and back."""
    points, weights = map(torch.tensor, lebedev_rule(QUADRATURE))
    grid = Harmonics(DEGREE)(points.T)
    return grid.to(device, dtype), (grid.T * weights).to(device, dtype)


class ByDegree(nn.ModuleList):
    """Mixes the channels of (atoms, harmonics, channels), with a matrix for each degree."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(Dense(inputs, outputs, bias=False, gain=gain) for _ in range(DEGREE + 1))

    def forward(self, x: Tensor) -> Tensor:
        weights: list[Tensor] = [
            layer.get_parameter("weight") for degree, layer in enumerate(self) for _ in range(2 * degree + 1)
        ]
        return torch.bmm(x.transpose(0, 1), torch.stack(weights).mT).transpose(0, 1)


class Layer(nn.Module):
    """An update of the atoms from their pairs, then of the pairs from both their atoms."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.features, self.channels = features, (channels := features // 2)
        self.gather, self.scatter = ByDegree(features, 2 * channels), ByDegree(channels, features, gain=1 / 3)
        self.atom_in, self.atom_out = (
            Dense(features + channels, features),
            Dense(features, channels + features, gain=0.3),
        )
        self.own, self.mirror = Dense(features, features), Dense(features, features, bias=False)
        self.alignment = Dense(channels, features, bias=False, gain=0.3)
        self.radial, self.update = Dense(WAVES, features), Dense(features, features, gain=0.15)

    def atoms(self, density: Tensor, state: Tensor, scalars: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The atoms' new state and scalars, and the field that their pairs see."""
        grid, projection = _quadrature(density.device, density.dtype)
        mixed = self.gather(density)
        left, right = (grid @ mixed).chunk(2, 2)
        state = state + mixed[:, :, : self.channels] + projection @ (left * right)
        power = 1 + (state * state).mean(1)
        hidden = silu(self.atom_in(torch.cat([scalars + density[:, 0], power.log()], 1)))
        gates, change = self.atom_out(hidden).split([self.channels, self.features], 1)
        return state, scalars + change, state * ((1 + gates) * power.rsqrt())[:, None]

    def pairs(self, x: Tensor, seen: Tensor, field: Tensor, waves: Tensor, slots: Slots) -> Tensor:
        dipoles = field[:, 1:4].contiguous()  # those of a pair's two atoms give it the torsion
        far = dipoles.index_select(0, slots.others).view(len(field), -1, 3, self.channels)
        alignment = self.alignment((dipoles[:, None] * far).sum(2).flatten(0, 1))
        mirrored = self.mirror(torch.addcmul(x, x, seen)).index_select(0, slots.mirrors)
        return x + self.update(silu(self.own(x) + seen + mirrored + alignment) * self.radial(waves))


class Equivariant(Network):
    divisible = False
    crowding: Tensor

    def __init__(self, elements: np.ndarray, cutoff: float, features: int, layers: int) -> None:
        super().__init__(elements, cutoff)
        # At a round distance, rounding could list a pair in one direction only.
        self.reach, self.features, kinds = cutoff * (1 - 1e-9 * math.pi), features, len(elements)
        self.pair_embedding = Dense(2 * kinds, features + WAVES, gain=1.2 * kinds**0.5)
        self.atom_embedding = Dense(kinds, features, gain=kinds**0.5)
        self.radial, self.first = Dense(WAVES, features), Dense(features, features)
        self.stack = nn.ModuleList(Layer(features) for _ in range(layers))
        self.pair_energy, self.atom_energy = Dense(features, 1), Dense(features, 1)
        self.register_buffer("crowding", torch.ones(()))

    def calibrate(self, batches: Batches) -> None:
        """Scales the sums over neighbours, which are several times larger in a solid than in a molecule."""
        parts = [(batch.vectors.norm(dim=1), len(batch.species)) for batch in batches()]
        total = sum((1 - distances / self.cutoff).square().sum() for distances, _ in parts)
        self.crowding.fill_(max(1.0, float(total) / sum(atoms for _, atoms in parts) / 3.5))

    def layout(self, pairs: Neighbours, other_species: np.ndarray, atoms: int) -> Slots:
        counts = np.bincount(pairs.centres, minlength=atoms)
        width = max(counts.max(), 1)
        slots, levels = pairs.centres * width + expand(counts)[1], pairs.vectors @ _SKEW
        rows, mirrors = np.full(atoms * width, len(pairs)), np.arange(atoms * width)
        rows[slots] = np.arange(len(pairs))
        ahead = np.lexsort((levels, pairs.others, pairs.centres))
        mirrors[slots[ahead]] = slots[np.lexsort((-levels, pairs.centres, pairs.others))]
        return Slots(self.tensor(rows), self.tensor(np.append(pairs.others, 0)[rows]), self.tensor(mirrors))

    def _vectors(self, batch: Batch) -> Tensor:
        spare = batch.vectors.new_full((1, 3), self.cutoff)
        return torch.cat([batch.vectors, spare]).index_select(0, batch.layout.pairs)

    def freeze(self, batch: Batch, forces: bool) -> Batch:
        vectors = self._vectors(batch).detach()
        basis = PairBasis(vectors.double(), self.cutoff, WAVES, Harmonics(DEGREE, str(vectors.device)))
        scales = 2 / (1 + (torch.arange(WAVES).to(basis.waves) / 3) ** 2)  # start smooth
        radial = torch.cat([1.5 * basis.envelope, scales * basis.waves], 1)
        slopes = torch.cat([1.5 * basis.envelope_slopes, scales * basis.wave_slopes], 1)
        norm = math.sqrt(4 * math.pi)
        parts = vectors, basis.directions, radial, slopes, basis.harmonics * norm, basis.turning * norm
        return batch._replace(
            layout=batch.layout._replace(geometry=Geometry(*(x.to(vectors) for x in parts)))
        )

    def _inputs(self, batch: Batch) -> tuple[Tensor, Tensor, Tensor]:
        """The envelope, waves and harmonics. Linear in the vectors, which is all that forces need."""
        geometry = batch.layout.geometry or self.freeze(batch, True).layout.geometry
        shifts = self._vectors(batch) - geometry.vectors
        stretches = (shifts * geometry.directions).sum(1, keepdim=True)
        envelope, waves = torch.addcmul(geometry.radial, stretches, geometry.slopes).split([1, WAVES], 1)
        return envelope, waves, torch.baddbmm(geometry.harmonics[:, None], shifts[:, None], geometry.turning)

    def forward(self, batch: Batch) -> Tensor:
        envelope, waves, harmonics = self._inputs(batch)
        slots, shape = batch.layout, (len(batch.species), len(waves) // len(batch.species), -1)
        envelope, harmonics = envelope.view(shape) / self.crowding, harmonics.view(shape)
        weighted = (harmonics * envelope).mT
        species = one_hot(batch.species, len(self.elements)).to(waves)
        ends = torch.cat([species.repeat_interleave(shape[1], 0), species[slots.others]], 1)
        gains, potentials = self.pair_embedding(ends).split([self.features, WAVES], 1)
        x, scalars = self.first(silu(self.radial(waves) * (1 + gains))), self.atom_embedding(species)
        state = waves.new_zeros(())
        for layer in self.stack:
            assert isinstance(layer, Layer)
            state, scalars, field = layer.atoms(weighted @ x.view(shape), state, scalars)
            seen = torch.baddbmm(scalars[:, None], harmonics, layer.scatter(field), beta=0.5).flatten(0, 1)
            x = layer.pairs(x, seen, field, waves, slots)
        energies = self.pair_energy(x) + 0.05 * (potentials * waves).sum(1, keepdim=True)
        return (energies.view(shape) * envelope).sum((1, 2)) + self.atom_energy(scalars)[:, 0]

    def footprint(self, frames: Dataset) -> Footprint:
        most = np.bincount(neighbour_list(frames, self.cutoff).centres, minlength=1).max()
        slots = len(frames.numbers) * int(most)
        return Footprint(
            (slots + 20 * len(frames.numbers)) * (500 + 25 * self.features * len(self.stack)), 110 * slots
        )

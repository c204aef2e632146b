"""A small equivariant message-passing network, laid out for a CPU.

Pairs carry scalars, and atoms carry functions on the sphere. So a pair needs no tensor product: its
scalars enter an atom's functions through one matrix product, and come back as their values along the
pair. Products of functions are taken on a quadrature grid that is exact for them.
"""

import math
from collections.abc import Sequence
from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np
import torch
from scipy.integrate import lebedev_rule
from torch import Tensor, nn
from torch.nn.functional import silu

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import expand
from mlpexplorer.descriptors.harmonics import Harmonics
from mlpexplorer.descriptors.neighbours import Neighbours, neighbour_list
from mlpexplorer.descriptors.pair_basis import PairBasis
from mlpexplorer.descriptors.replay import Replay
from mlpexplorer.potentials.neural.layers import Dense
from mlpexplorer.potentials.neural.network import Batch, Batches, Footprint, Network
from mlpexplorer.potentials.pairwise.virial import Derivatives

DEGREE, QUADRATURE = 3, 9  # the grid is exact up to three times the degree
WAVES = 12  # radial functions; more resolve finer detail, and cost time
_SMOOTH_WAVE = 3  # waves beyond this one start small, so that the first surface is smooth
_ENVELOPE, _PAIR_POTENTIAL = 1.5, 0.05  # gains that set the first size of the pairs' sums and potentials
_UNCROWDED = 3.5  # a sum of envelopes up to this is left as it is, and larger ones are scaled down to it
_BLOCK = 4000  # slots whose arrays stay in the cache; larger ones also wait for fresh memory
_SKEW = np.array([1, math.e, math.pi])  # a direction along which no two images of an atom are level


class EdgeFeatures(NamedTuple):
    """The inputs of each slot, with their derivatives by distance or by the pair's vector."""

    directions: Tensor  # (slots, 3)
    envelope: Tensor  # (slots, 1)
    envelope_derivatives: Tensor
    waves: Tensor  # (slots, waves)
    wave_derivatives: Tensor
    harmonics: Tensor  # (slots, harmonics)
    harmonic_gradients: Tensor  # (slots, 3, harmonics)


class _Inputs(torch.autograd.Function):
    """Gives the envelope, waves and harmonics their first derivatives, which are all that forces need."""

    @staticmethod
    def forward(context: Any, vectors: Tensor, geometry: EdgeFeatures) -> tuple[Tensor, ...]:
        context.geometry = geometry
        return geometry.envelope.detach(), geometry.waves.detach(), geometry.harmonics.detach()

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, None]:
        geometry, (by_envelope, by_wave, by_harmonic) = context.geometry, gradients
        by_distance = (by_wave * geometry.wave_derivatives).sum(1, keepdim=True)
        by_distance = torch.addcmul(by_distance, by_envelope, geometry.envelope_derivatives)
        across = (geometry.harmonic_gradients * by_harmonic[:, None]).sum(2)
        return torch.addcmul(across, by_distance, geometry.directions), None


class Slots(NamedTuple):
    """The pairs in a padded table.

    Every atom has as many slots as the most crowded one has neighbours. Spare slots lie beyond the cutoff.
    """

    mirrors: Tensor  # the slot of the same pair, seen from its far atom
    geometry: EdgeFeatures | None = None


_harmonics = cache(partial(Harmonics, DEGREE))  # by device


@cache
def _quadrature(device: torch.device, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return the matrices from harmonics to values on the grid, and back."""
    points, weights = map(torch.tensor, lebedev_rule(QUADRATURE))
    grid = Harmonics(DEGREE)(points.T)
    return grid.to(device, dtype), (grid.T * weights).to(device, dtype)


def _blocks(rows: Tensor, size: int) -> Sequence[Tensor]:
    return rows.split(size) if len(rows) > size else [rows]  # a split costs a copy on the way back


class ByDegree(nn.ModuleList):
    """Mixes the channels of (harmonics, atoms, channels), with a matrix for each degree."""

    def __init__(self, inputs: int, outputs: int, gain: float = 1.0) -> None:
        super().__init__(Dense(inputs, outputs, bias=False, gain=gain) for _ in range(DEGREE + 1))

    def forward(self, x: Tensor) -> Tensor:
        weights: list[Tensor] = [
            layer.get_parameter("weight") for degree, layer in enumerate(self) for _ in range(2 * degree + 1)
        ]
        return torch.bmm(x, torch.stack(weights).mT)


class Layer(nn.Module):
    """An update of the atoms from their pairs, then of the pairs from both their atoms."""

    def __init__(self, features: int) -> None:
        super().__init__()
        self.features, self.channels = features, (channels := features // 2)
        self.gather, self.scatter = ByDegree(features, 2 * channels), ByDegree(channels, features, gain=1 / 3)
        self.atom_in = Dense(features + channels, features)
        self.atom_out = Dense(features, channels + features, gain=0.3)
        self.own, self.mirror = Dense(features, features), Dense(features, features, bias=False)
        self.alignment = Dense(channels, features, bias=False, gain=0.3)
        self.radial, self.update = Dense(WAVES, features), Dense(features, features, gain=0.15)

    def atoms(self, density: Tensor, state: Tensor, scalars: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the atoms' new state and scalars, and the field that their pairs see."""
        grid, projection = _quadrature(density.device, density.dtype)
        mixed = self.gather(density.transpose(0, 1))
        left, right = (grid @ mixed.flatten(1)).view(len(grid), -1, 2, self.channels).unbind(2)
        products = torch.addcmul(left, left, right).flatten(1)
        state = (projection @ products).view(len(projection), -1, self.channels) + state
        power = 1 + (state * state).sum(0) / len(state)
        hidden = silu(self.atom_in(torch.cat([scalars + density[:, 0], power.log()], 1)))
        gates, change = self.atom_out(hidden).split([self.channels, self.features], 1)
        return state, scalars + change, state * ((1 + gates) * power.rsqrt())

    def exchange(self, x: Tensor, harmonics: Tensor, field: Tensor, scalars: Tensor) -> tuple[Tensor, Tensor]:
        """Return what each pair keeps of its centre's field, and what it sends to the reversed pair."""
        seen = torch.baddbmm(scalars[:, None], harmonics, self.scatter(field).transpose(0, 1), beta=0.5)
        return self.own(x) + seen, self.mirror(torch.addcmul(x, x, seen))

    def pairs(self, x: Tensor, total: Tensor, dipoles: Tensor, far: Tensor, waves: Tensor) -> Tensor:
        """Update the pairs' features from what they kept and received, and from their atoms' dipoles."""
        alignment = self.alignment((dipoles[:, None] * far).sum(2))  # this gives a pair its torsion
        return x + self.update(silu(total + alignment) * self.radial(waves))


class Equivariant(Network):
    divisible = grouped = False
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
        self._replay = Replay()

    def calibrate(self, batches: Batches) -> None:
        """Scale the sums over neighbours, which are several times larger in a solid than in a molecule."""
        parts = [(batch.vectors.norm(dim=1), len(batch.species)) for batch in batches()]
        total = sum((1 - distances / self.cutoff).clamp(min=0).square().sum() for distances, _ in parts)
        self.crowding.fill_(max(1.0, float(total) / sum(atoms for _, atoms in parts) / _UNCROWDED))

    def arranged(self, pairs: Neighbours, atoms: int) -> Neighbours:
        counts = np.bincount(pairs.centres, minlength=atoms)
        width = max(int(counts.max()), 1)
        slots, centres = pairs.centres * width + expand(counts)[1], np.arange(atoms).repeat(width)
        # A spare slot pairs an atom with itself, and is its own mirror.
        others, vectors = centres.copy(), np.full((len(centres), 3), self.cutoff, float)
        others[slots], vectors[slots] = pairs.others, pairs.vectors
        return Neighbours(centres, others, vectors)

    def layout(self, pairs: Neighbours, other_species: np.ndarray, atoms: int) -> Slots:
        mirrors, used = np.arange(len(pairs)), np.flatnonzero(pairs.distances <= self.cutoff)
        rising = used[np.argsort(pairs.vectors[used] @ _SKEW)]
        ahead, back = (
            slots[np.argsort(first[slots] * atoms + second[slots], kind="stable")]
            for slots, first, second in (
                (rising, pairs.centres, pairs.others),
                (rising[::-1], pairs.others, pairs.centres),
            )
        )
        mirrors[ahead] = back
        return Slots(self.tensor(mirrors))

    def freeze(self, batch: Batch, forces: bool) -> Batch:
        return batch._replace(layout=batch.layout._replace(geometry=self._geometry(batch.vectors)))

    def derivatives(
        self, batch: Batch, trainable: bool = False, virials: bool = False
    ) -> tuple[Tensor, Derivatives]:
        if self.training or trainable:  # a replay takes the weights as constants
            return super().derivatives(batch, trainable, virials)
        return self._replay(super().derivatives, batch, trainable, virials)

    def _geometry(self, vectors: Tensor) -> EdgeFeatures:
        basis = PairBasis(vectors.double(), self.cutoff, WAVES, _harmonics(str(vectors.device)))
        scales = 2 / (1 + (torch.arange(WAVES).to(basis.waves) / _SMOOTH_WAVE) ** 2)
        norm = math.sqrt(4 * math.pi)
        parts = (
            basis.directions,
            *(_ENVELOPE * each for each in (basis.envelope, basis.envelope_derivatives)),
            *(scales * each for each in (basis.waves, basis.wave_derivatives)),
            *(each.mul_(norm) for each in (basis.harmonics, basis.harmonic_gradients)),
        )
        return EdgeFeatures(*(x.to(vectors) for x in parts))

    def _inputs(self, vectors: Tensor, geometry: EdgeFeatures | None, width: int) -> tuple[Tensor, ...]:
        envelope, waves, harmonics = _Inputs.apply(vectors, geometry or self._geometry(vectors.detach()))
        return tuple(each.unflatten(0, (-1, width)) for each in (envelope / self.crowding, waves, harmonics))

    def forward(self, batch: Batch) -> Tensor:
        """Work through lists of blocks of atoms, so that the pairs' arrays (atoms, slots, …) stay small."""
        slots, atoms = batch.layout, len(batch.species)
        width = len(batch.vectors) // atoms
        size = atoms if slots.geometry else max(_BLOCK // width, 1)

        def fetch(blocks: Sequence[Tensor], index: Tensor) -> Sequence[Tensor]:
            whole = torch.cat(list(blocks)) if len(blocks) > 1 else blocks[0]
            return _blocks(whole.index_select(0, index).unflatten(0, (atoms, width)), size)

        inputs = (self._inputs(v, slots.geometry, width) for v in _blocks(batch.vectors, size * width))
        envelopes, waves, harmonics = zip(*inputs, strict=True)
        weighted = [(y * envelope).mT for y, envelope in zip(harmonics, envelopes, strict=True)]
        species = _blocks(
            torch.eye(len(self.elements)).to(batch.vectors).index_select(0, batch.species), size
        )
        xs, potentials = zip(*map(self._embed, species, fetch(species, batch.others), waves), strict=True)
        scalars = tuple(map(self.atom_embedding, species))
        states = (batch.vectors.new_zeros(()),) * len(xs)
        for layer in self.stack:
            assert isinstance(layer, Layer)
            densities = map(torch.bmm, weighted, xs)
            states, scalars, fields = zip(*map(layer.atoms, densities, states, scalars), strict=True)
            kept, sent = zip(*map(layer.exchange, xs, harmonics, fields, scalars), strict=True)
            totals = map(torch.add, kept, fetch([each.flatten(0, 1) for each in sent], slots.mirrors))
            dipoles = [field[1:4].transpose(0, 1).contiguous() for field in fields]
            xs = tuple(map(layer.pairs, xs, totals, dipoles, fetch(dipoles, batch.others), waves))
        return torch.cat(list(map(self._read_out, xs, potentials, envelopes, scalars)))

    def _embed(self, own: Tensor, others: Tensor, waves: Tensor) -> tuple[Tensor, Tensor]:
        """Return the pairs' first features, and their plain pair potentials."""
        ends = torch.cat([own[:, None].expand_as(others), others], 2)
        gains, weights = self.pair_embedding(ends).split([self.features, WAVES], 2)
        x = self.first(silu(self.radial(waves) * (1 + gains)))
        return x, _PAIR_POTENTIAL * (weights * waves).sum(2, keepdim=True)

    def _read_out(self, x: Tensor, potentials: Tensor, envelope: Tensor, scalars: Tensor) -> Tensor:
        return ((self.pair_energy(x) + potentials) * envelope).sum((1, 2)) + self.atom_energy(scalars)[:, 0]

    def footprint(self, frames: Dataset) -> Footprint:
        most = np.bincount(neighbour_list(frames, self.cutoff).centres, minlength=1).max()
        slots = len(frames.numbers) * int(most)
        return Footprint(
            (slots + 20 * len(frames.numbers)) * (500 + 25 * self.features * len(self.stack)), 110 * slots
        )

"""Deep Potential, smooth edition (se_e2_a): Zhang, Han, Wang, Saidi, Car and E, NeurIPS (2018)."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mlpexplorer.descriptors.neighbours import Neighbours, expand
from mlpexplorer.descriptors.symmetry_functions import add_rows
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import setting
from mlpexplorer.potentials.neural.layers import Dense, Groups, switch
from mlpexplorer.potentials.neural.method import NetworkMethod
from mlpexplorer.potentials.neural.network import Batch, Network

NORM = 3.0
POWER = 1.0


class ResNet(nn.Module):
    """tanh layers. One that keeps or doubles the width adds its input, repeated to fit."""

    def __init__(self, widths: Sequence[int]) -> None:
        super().__init__()
        self.layers = nn.ModuleList(Dense(*pair) for pair in pairwise(widths))

    def forward(self, x: Tensor) -> Tensor:
        for layer in self.layers:
            y = torch.tanh(layer(x))
            if y.shape[1] == x.shape[1]:
                y = y + x
            elif y.shape[1] == 2 * x.shape[1]:
                y = y + torch.cat([x, x], dim=1)
            x = y
        return x


class Rows(NamedTuple):
    """Each pair's row in a table of (atoms, depth), padded with zeros as DeePMD-kit's matrices are."""

    depth: int
    rows: Tensor
    groups: Groups  # the pairs by the species of the neighbour


class DeepPotential(Network):
    mean: Tensor
    spread: Tensor
    weight: Tensor

    def __init__(self, elements: np.ndarray, settings: "DPMD") -> None:
        super().__init__(elements, settings.cutoff)
        self.settings = settings
        features = settings.embedding[-1] * settings.axes
        self.embeddings = nn.ModuleList(ResNet([1, *settings.embedding]) for _ in elements)
        self.fittings = nn.ModuleList(
            nn.Sequential(ResNet([features, *settings.hidden]), Dense(settings.hidden[-1], 1))
            for _ in elements
        )
        for name in ("mean", "spread", "weight"):  # of s(r); and the norm of the environment matrix
            self.register_buffer(name, torch.ones(()))

    def layout(self, pairs: Neighbours, other_species: np.ndarray, atoms: int) -> Rows:
        counts = np.bincount(pairs.centres, minlength=atoms)
        depth = int(counts.max())
        groups = Groups.of(other_species, len(self.elements), self.scale.device)
        return Rows(depth, self.tensor(pairs.centres * depth + expand(counts)[1]), groups)

    def environment(self, vectors: Tensor) -> Tensor:
        """(pairs, 4): s(r), then s(r) times the direction."""
        r, start = vectors.norm(dim=1, keepdim=True), self.settings.smooth_from
        s = switch((r - start) / (self.cutoff - start)) / r
        return torch.cat([s, s / r * vectors], dim=1)

    def calibrate(self, batches: Iterable[Batch]) -> None:
        rows = [(self.environment(batch.vectors)[:, 0], len(batch.species)) for batch in batches]
        s, atoms = torch.cat([row[0] for row in rows]), sum(row[1] for row in rows)
        self.mean, self.spread = s.mean(), s.square().mean().sqrt()
        self.weight = NORM * (atoms / s.sum()) ** POWER * (atoms / s.square().sum()) ** ((1 - POWER) / 2)

    def forward(self, batch: Batch) -> Tensor:
        atoms, (depth, rows, groups) = len(batch.species), batch.layout
        environment = self.environment(batch.vectors)
        embedded = groups.apply(self.embeddings, (environment[:, :1] - self.mean) / self.spread)
        r, g = (
            add_rows(x, rows, atoms * depth).unflatten(0, (atoms, depth)) for x in (environment, embedded)
        )
        moments = self.weight * (r.mT @ g)  # (atoms, 4, embedding)
        descriptor = moments.mT @ moments[:, :, : self.settings.axes]
        return batch.groups.apply(self.fittings, descriptor.flatten(1))[:, 0]

    def footprint(self, pairs: Neighbours, atoms: int) -> tuple[float, float]:
        embedding, hidden = self.settings.embedding, self.settings.hidden
        return 15 * (
            len(pairs) * sum(embedding) + atoms * (embedding[-1] * self.settings.axes + sum(hidden))
        ), 0


@dataclass(frozen=True, kw_only=True)
class DPMD(NetworkMethod):
    """Deep Potential with the se_e2_a descriptor."""

    name = "dpmd"

    cutoff: float = setting(6.0, "range of the descriptor, Å")
    smooth_from: float = setting(0.5, "distance at which 1/r starts to be switched off, Å", allow_zero=True)
    embedding: tuple[int, ...] = setting((16, 32), "widths of the embedding network's layers")
    axes: int = setting(6, "columns of the embedding that form the axis matrix")
    hidden: tuple[int, ...] = setting((64, 64, 64), "widths of the fitting network's layers")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.smooth_from >= self.cutoff:
            raise InputError(f"The setting smooth_from must be below the cutoff of {self.cutoff} Å.")
        if self.axes > self.embedding[-1]:
            raise InputError(
                f"The setting axes cannot exceed the last embedding width, {self.embedding[-1]}."
            )

    def network(self, elements: np.ndarray) -> DeepPotential:
        return DeepPotential(elements, self)

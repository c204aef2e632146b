"""Deep Potential, smooth edition (se_e2_a): Zhang, Han, Wang, Saidi, Car and E, NeurIPS (2018)."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import add_rows, expand
from mlpexplorer.descriptors.neighbours import Neighbours, neighbour_list
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.neural.layers import Dense, Groups
from mlpexplorer.potentials.neural.method import NetworkMethod
from mlpexplorer.potentials.neural.network import Batch, Batches, Footprint, Network
from mlpexplorer.potentials.pairwise.switch import switch
from mlpexplorer.settings import setting

SHELLS = 64  # radial bins of the mean environment; more describe it better, and slow each step
_DISTANCE_FLOOR, _MOMENT_FLOOR = 0.2, 0.1  # of the mean s(r): the least spreads, for perfect crystals
SIZE = 0.25  # of the scaled moments: their products then start within tanh's linear range


class ResNet(nn.Module):
    """A stack of tanh layers. One that keeps or doubles the width adds its input, repeated to fit."""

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


class PairRows(NamedTuple):
    """Each pair's row in a table of (atoms, depth), padded with zeros as DeePMD-kit's matrices are."""

    depth: int
    rows: Tensor
    groups: Groups  # the pairs by the species of the neighbour


class DeepPotential(Network):
    """The moments RᵀG are measured from those of the element's mean environment, and scaled.

    In a solid they vary by a few per cent of their size, which a network is very slow to learn from.
    """

    mean: Tensor
    spread: Tensor
    shells: Tensor
    occupations: Tensor
    weights: Tensor
    scalar: Tensor

    def __init__(self, elements: np.ndarray, settings: "DPMD") -> None:
        assert settings.cutoff
        super().__init__(elements, settings.cutoff)
        self.settings = settings
        features = settings.embedding[-1] * settings.axes
        self.embeddings = nn.ModuleList(ResNet([1, *settings.embedding]) for _ in elements)
        self.fittings = nn.ModuleList(
            nn.Sequential(ResNet([features, *settings.hidden]), Dense(settings.hidden[-1], 1))
            for _ in elements
        )
        self.register_buffer("mean", torch.zeros(()))  # of s(r)
        self.register_buffer("spread", torch.ones(()))
        # The mean environments: s(r) in each shell, and its sum by central element, neighbour and shell.
        radii = (torch.arange(SHELLS) + 0.5) * (self.cutoff / SHELLS)
        self.register_buffer("shells", self.smooth(radii)[:, None])
        self.register_buffer("occupations", torch.zeros(len(elements), len(elements), SHELLS))
        self.register_buffer("weights", torch.ones(4, 1))  # of the rows of the moments
        self.register_buffer("scalar", torch.eye(4, 1))  # picks the row that has no direction

    def layout(self, pairs: Neighbours, other_species: np.ndarray, atoms: int) -> PairRows:
        counts = np.bincount(pairs.centres, minlength=atoms)
        depth = int(counts.max())
        groups = Groups.of(other_species, len(self.elements), self.scale.device)
        return PairRows(depth, self.tensor(pairs.centres * depth + expand(counts)[1]), groups)

    def smooth(self, r: Tensor) -> Tensor:
        """Return s(r), which is 1/r switched off towards the cutoff."""
        start = self.settings.smooth_from
        return switch((r - start) / (self.cutoff - start)) / r

    def moments(self, batch: Batch) -> Tensor:
        """Return RᵀG less that of the element's mean environment, shaped (atoms, 4, embedding)."""
        atoms, (depth, rows, groups) = len(batch.species), batch.layout
        r = batch.vectors.norm(dim=1, keepdim=True)
        s = self.smooth(r)
        environment = torch.cat([s, s / r * batch.vectors], dim=1)
        embedded = groups.apply(self.embeddings, (s - self.mean) / self.spread)
        environment, embedded = (
            add_rows(x, rows, atoms * depth).unflatten(0, (atoms, depth)) for x in (environment, embedded)
        )
        shells = (self.shells - self.mean) / self.spread
        usual = self.occupations.flatten(1) @ torch.cat([embedding(shells) for embedding in self.embeddings])
        return environment.mT @ embedded - self.scalar * usual.index_select(0, batch.species)[:, None]

    @torch.no_grad()
    def calibrate(self, batches: Batches) -> None:
        atoms = self.mean.new_zeros(len(self.elements))
        for batch in batches():
            r = batch.vectors.norm(dim=1)
            shell = (r * (SHELLS / self.cutoff)).long().clamp(max=SHELLS - 1)
            slots = batch.species[batch.centres], batch.species[batch.others], shell
            self.occupations.index_put_(slots, self.smooth(r), accumulate=True)
            atoms += torch.bincount(batch.species, minlength=len(atoms))
        s, shares = self.shells[:, 0], self.occupations.sum((0, 1)) / self.occupations.sum()
        self.mean = shares @ s
        self.spread = (shares @ (s - self.mean) ** 2 + (_DISTANCE_FLOOR * self.mean) ** 2).sqrt()
        self.occupations /= atoms.clamp(min=1)[:, None, None]

        squares = torch.cat([self.moments(batch).square().mean(2) for batch in batches()]).mean(0)
        squares[1:] = squares[1:].mean()
        self.weights = SIZE / (squares[:, None] + (_MOMENT_FLOOR * self.mean) ** 2).sqrt()

    def forward(self, batch: Batch) -> Tensor:
        # The constant keeps terms linear in the moments, as the padding of DeePMD-kit's matrices does.
        moments = self.weights * self.moments(batch) + SIZE * self.scalar
        descriptor = moments.mT @ moments[:, :, : self.settings.axes]
        return batch.groups.apply(self.fittings, descriptor.flatten(1))[:, 0]

    def footprint(self, frames: Dataset) -> Footprint:
        settings, pairs = self.settings, len(neighbour_list(frames, self.cutoff))
        atom = settings.embedding[-1] * (settings.axes + 4) + sum(settings.hidden)
        return Footprint(15 * (pairs * sum(settings.embedding) + len(frames.numbers) * atom), 13 * pairs)


@dataclass(frozen=True, kw_only=True)
class DPMD(NetworkMethod):
    """Deep Potential with the se_e2_a descriptor."""

    name = "dpmd"
    cutoffs = (("cutoff", 6.0, 2.2),)

    cutoff: float | None = setting(None, "range of the descriptor, Å; 6, or more for large atoms")
    smooth_from: float = setting(0.5, "distance at which 1/r starts to be switched off, Å", allow_zero=True)
    embedding: tuple[int, ...] = setting(
        (16, 32), "widths of the embedding network's layers", within=(1, 2048)
    )
    axes: int = setting(6, "columns of the embedding that form the axis matrix", within=(1, 2048))
    hidden: tuple[int, ...] = setting(
        (64, 64, 64), "widths of the fitting network's layers", within=(1, 2048)
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cutoff and self.smooth_from >= self.cutoff:
            raise InputError(f"The setting smooth_from must be below the cutoff of {self.cutoff} Å.")
        if self.axes > self.embedding[-1]:
            raise InputError(
                f"The setting axes cannot exceed the last embedding width, {self.embedding[-1]}."
            )

    def network(self, elements: np.ndarray) -> DeepPotential:
        return DeepPotential(elements, self)

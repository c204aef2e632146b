"""What all architectures share: they give atomic energies, and totals and forces follow here."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import add_rows, chunks
from mlpexplorer.descriptors.neighbours import Neighbours, neighbour_list
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.neural.layers import Groups
from mlpexplorer.potentials.pairwise.switch import switch
from mlpexplorer.potentials.pairwise.virial import Derivatives

CROWD = 1000  # most neighbours within the cutoff: an atom's triples grow with their square
_TRIPLES_FROM = 50  # neighbours from which an atom's triples take more memory than its pairs


class Batch(NamedTuple):
    """The atoms of some frames, or a run of those atoms, with the pairs that they are the centres of."""

    frame_count: int
    owners: Tensor  # the frame of each atom of those frames
    first: int  # the index of the run's first atom
    frames: Tensor  # (atoms,)
    species: Tensor  # (atoms,), indices into the network's elements
    groups: Groups  # the atoms by species
    centres: Tensor  # (pairs,), counted from `first`
    others: Tensor  # (pairs,), counted from 0
    vectors: Tensor  # (pairs, 3)
    layout: Any  # the architecture's own, from `Network.layout`


class Footprint(NamedTuple):
    """About how many four-byte numbers some frames take."""

    step: float  # during a training step
    kept: float  # in the cache
    jacobians: float = 0.0  # in the cache too, when training on forces


Batches = Callable[[], Iterable[Batch]]  # each call is one pass, so that no batch has to be kept


class Network(torch.nn.Module, ABC):
    """Gives energies relative to the element offsets, so that float32 is enough to train in."""

    # Whether an atom's energy needs its own pairs alone, so that a large frame can be taken in parts.
    divisible: ClassVar[bool] = True

    grouped: ClassVar[bool] = True  # whether it reads `Batch.groups`, which is empty otherwise

    scale: Tensor
    anchored: Tensor
    free_energies: Tensor

    def __init__(self, elements: np.ndarray, cutoff: float) -> None:
        super().__init__()
        self.elements, self.cutoff = elements, cutoff
        self.reach = cutoff  # of the neighbour list
        self.register_buffer("scale", torch.ones(()))  # eV for each unit of output
        # The elements whose energy as a free atom is known, and that energy.
        self.register_buffer("anchored", torch.zeros(len(elements), dtype=torch.bool))
        self.register_buffer("free_energies", torch.zeros(len(elements)))

    @abstractmethod
    def layout(self, pairs: Neighbours, other_species: np.ndarray, atoms: int) -> Any:
        """Return the index tensors that `forward` needs for these pairs."""

    @abstractmethod
    def forward(self, batch: Batch) -> Tensor:
        """Return the atomic energies (atoms,) in units of `scale`, differentiable by `batch.vectors`."""

    @abstractmethod
    def footprint(self, frames: Dataset) -> Footprint:
        """Estimate the memory that these frames need as one batch."""

    def arranged(self, pairs: Neighbours, atoms: int) -> Neighbours:
        """Return the pairs as a batch holds them. Spare ones may be added beyond the cutoff."""
        return pairs

    def calibrate(self, batches: Batches) -> None:
        """Set the scales of the inputs from training geometries."""

    def freeze(self, batch: Batch, forces: bool) -> Batch:
        """Return the batch with whatever is worth computing once for many epochs."""
        return batch

    def tensor(self, array: np.ndarray) -> Tensor:
        scale = self.scale
        return torch.from_numpy(array.copy()).to(
            scale.device, scale.dtype if array.dtype.kind == "f" else torch.long
        )

    def batches(self, dataset: Dataset, max_pairs: float = np.inf) -> Iterator[Batch]:
        """Yield all of `dataset` as one batch, or in parts whose results add up."""
        pairs = neighbour_list(dataset, self.reach)
        species = np.searchsorted(self.elements, dataset.numbers)
        owners = self.tensor(dataset.owners)
        counts = np.bincount(pairs.centres[pairs.distances < self.cutoff], minlength=len(species))
        if counts.max() > CROWD:
            raise InputError(
                f"An atom has {counts.max()} neighbours within {self.cutoff} Å, and a network takes {CROWD}. "
                "Check that the lengths are in Å, or lower the setting cutoff."
            )
        runs = [slice(0, len(species))]
        if self.divisible and len(pairs) > max_pairs:
            runs = chunks(counts * (1 + counts / _TRIPLES_FROM), max_pairs)
        for run in runs:
            own = pairs[slice(*np.searchsorted(pairs.centres, [run.start, run.stop]))]
            own = Neighbours(own.centres - run.start, own.others, own.vectors)
            own = self.arranged(own, run.stop - run.start)
            yield Batch(
                len(dataset),
                owners,
                run.start,
                owners[run],
                self.tensor(species[run]),
                Groups.of(species[run if self.grouped else slice(0)], len(self.elements), self.scale.device),
                self.tensor(own.centres),
                self.tensor(own.others),
                self.tensor(own.vectors),
                self.layout(own, species[own.others], run.stop - run.start),
            )

    def energies(self, batch: Batch) -> Tensor:
        """Return the energies (frames,) in eV."""
        atomic = self.scale * self(batch)
        if self.anchored.any():
            # 1 for an atom with no neighbours, and exactly 0 once it has one within half the cutoff.
            density = add_rows(switch(batch.vectors.norm(dim=1) / self.cutoff), batch.centres, len(atomic))
            alone = switch(2 * density) * self.anchored[batch.species]
            atomic = torch.lerp(atomic, self.free_energies[batch.species], alone)
        return add_rows(atomic, batch.frames, batch.frame_count)

    def derivatives(
        self, batch: Batch, trainable: bool = False, virials: bool = False
    ) -> tuple[Tensor, Derivatives]:
        """Return the energies and their derivatives. If `trainable`, the weights can differentiate all."""
        with torch.enable_grad():
            vectors = batch.vectors.detach().requires_grad_()
            energies = self.energies(batch._replace(vectors=vectors))
            (gradients,) = torch.autograd.grad(energies.sum(), vectors, create_graph=trainable)
        sums = Derivatives.zeros(gradients, len(batch.owners), batch.frame_count * virials)
        sums.add(gradients, batch.vectors, batch.centres + batch.first, batch.others, batch.owners)
        return energies if trainable else energies.detach(), sums

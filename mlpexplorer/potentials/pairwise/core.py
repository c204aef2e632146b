"""A repulsive core that sets in below the distances of the training frames, and so leaves their fit alone."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from ase import units
from ase.data import covalent_radii

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.descriptors.neighbours import LIST_ATOMS, Neighbours, neighbour_list
from mlpexplorer.potentials.pairwise.stress import stresses_from
from mlpexplorer.potentials.pairwise.switch import switch
from mlpexplorer.potentials.pairwise.virial import Derivatives
from mlpexplorer.potentials.prediction import Prediction

if TYPE_CHECKING:
    from torch import Tensor

_MARGIN = 0.85  # of the shortest distance in training; hotter frames must not reach the core
# Atoms that never met in training may still bond. Their core starts at this share of their covalent radii, as
# a triple bond does, or at this distance in Å if that is more.
_SHORTEST_BOND, _CONTACT = 0.75, 1.3
RISE = 0.25  # the share of the onset within which the core reaches its full strength
# The universal screening function of Ziegler, Biersack and Littmark: its length in Å, and its four terms.
_LENGTH, _WEIGHTS, _RATES = 0.4685, (0.18175, 0.50986, 0.28022, 0.02817), (3.1998, 0.94229, 0.4029, 0.20162)


def zbl(distances: "Tensor", charges: "Tensor") -> "Tensor":
    """Return the screened repulsion in eV of pairs of nuclei, whose `charges` are shaped (pairs, 2)."""
    reduced = distances * charges.pow(0.23).sum(1) / _LENGTH
    screening = sum(weight * (-rate * reduced).exp() for weight, rate in zip(_WEIGHTS, _RATES, strict=True))
    return units.Hartree * units.Bohr * charges.prod(1) / distances * screening


@dataclass(frozen=True, eq=False)
class RepulsiveCore:
    """The ZBL repulsion, switched on smoothly below a distance for each pair of elements."""

    elements: np.ndarray  # (elements,), sorted
    onsets: np.ndarray  # (elements, elements), Å

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        elements = np.unique(dataset.numbers)
        radii = covalent_radii[elements]
        onsets = np.maximum(_SHORTEST_BOND * (radii[:, None] + radii), _CONTACT)
        core = cls(elements, onsets)
        for run in chunks(dataset.sizes, 10 * LIST_ATOMS):
            pairs = neighbour_list(frames := dataset[run], onsets.max() / _MARGIN)
            np.minimum.at(onsets, core._species(frames, pairs), _MARGIN * pairs.distances)
        return core

    def _species(self, dataset: Dataset, pairs: Neighbours) -> tuple[np.ndarray, np.ndarray]:
        species = np.searchsorted(self.elements, dataset.numbers)
        return species[pairs.centres], species[pairs.others]

    def added_to(self, prediction: Prediction, dataset: Dataset) -> Prediction:
        """Return the prediction with the core's share, which is exactly zero for most frames."""
        pairs = neighbour_list(dataset, self.onsets.max())
        onsets = self.onsets[self._species(dataset, pairs)]
        if not (inside := pairs.distances < onsets).any():
            return prediction
        energies, forces, virials = _repulsion(dataset, pairs[inside], onsets[inside])
        stresses = stresses_from(virials, dataset)
        return prediction.plus(Prediction(dataset.sizes, energies, forces, stresses=stresses))


def _repulsion(dataset: Dataset, pairs: Neighbours, onsets: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return the energies, forces and virials of some pairs, each of which is listed both ways."""
    import torch  # `import mlpexplorer` must not wait for it

    frames, ends = dataset.owners[pairs.centres], np.column_stack([pairs.centres, pairs.others])
    with torch.enable_grad():
        vectors = torch.tensor(pairs.vectors, requires_grad=True)
        distances = vectors.norm(dim=1)
        strengths = 1 - switch((1 - distances / torch.tensor(onsets)) / RISE)
        halves = strengths * zbl(distances, torch.tensor(dataset.numbers[ends]).double()) / 2
        (gradients,) = torch.autograd.grad(halves.sum(), vectors)
    sums = Derivatives.zeros(gradients, len(dataset.numbers), len(dataset))
    sums.add(gradients, vectors.detach(), *map(torch.tensor, (pairs.centres, pairs.others, dataset.owners)))
    return np.bincount(frames, halves.detach().numpy(), len(dataset)), *sums.numpy()

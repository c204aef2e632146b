"""Notices like atoms that have changed places, which the list of elements cannot show."""

from typing import NamedTuple, Self

import numpy as np
from ase.data import chemical_symbols, covalent_radii

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.permutations import bond_graphs
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.domain import named

# In summed covalent radii. The gap between the two keeps a stretched bond from counting as a new isomer.
_BROKEN, _FORMED = 1.5, 1.15
_SAMPLED = 1000  # most training frames that are examined, which bounds the memory
_LEAST_VOLUME = 0.3  # a flatter tetrahedron may invert by vibration; a regular one has 0.71


def _edges(positions: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """Return the vectors from each tetrahedron's first corner to the others: (frames, tetrahedra, 3, 3)."""
    points = positions[:, corners]
    return points[:, :, 1:] - points[:, :, :1]


class TopologyCheck(NamedTuple):
    """The bonds and handedness that all training frames share, up to the model's own symmetries."""

    bonds: np.ndarray  # (pairs, 2), bonded in every frame
    strangers: np.ndarray  # (pairs, 2), bonded in none
    corners: np.ndarray  # (tetrahedra, 4), the neighbours of each tetrahedral atom
    hands: np.ndarray  # (patterns, tetrahedra), the combinations of handedness that the model knows

    @classmethod
    def of(cls, numbers: np.ndarray, positions: np.ndarray, permutations: np.ndarray, mirror: bool) -> Self:
        positions = positions[:: len(positions) // _SAMPLED + 1]
        share = bond_graphs(numbers, positions).mean(0)
        rows, columns = permutations[:, :, None], permutations[:, None]
        always, ever = (share == 1)[rows, columns].all(0), (share > 0)[rows, columns].any(0)
        corners = np.nonzero(always[always.sum(1) == 4])[1].reshape(-1, 4)
        edges = np.concatenate([_edges(positions, permutation[corners]) for permutation in permutations])
        volumes = np.linalg.det(edges) / np.linalg.norm(edges, axis=-1).prod(-1)
        solid = (np.abs(volumes) > _LEAST_VOLUME).all(0)
        hands = volumes[:, solid] > 0
        hands = np.unique(np.concatenate([hands, ~hands]) if mirror else hands, axis=0)
        return cls(np.argwhere(np.triu(always)), np.argwhere(np.triu(~ever, 1)), corners[solid], hands)

    def check(self, dataset: Dataset, tile: slice) -> None:
        """Refuse those of a molecule's frames in `tile` that have other bonds or handedness."""
        numbers = dataset.numbers[: dataset.sizes[0]]
        positions = dataset.positions.reshape(len(dataset), -1, 3)[tile]

        def stretch(pairs: np.ndarray) -> np.ndarray:
            vectors = positions[:, pairs[:, 0]] - positions[:, pairs[:, 1]]
            return np.sqrt((vectors * vectors).sum(2)) / covalent_radii[numbers[pairs]].sum(1)

        def refuse(frame: np.integer, atoms: np.ndarray, finding: str) -> InputError:
            names = ", ".join(f"{chemical_symbols[numbers[atom]]}{atom}" for atom in atoms)
            return InputError(
                f"{named(dataset, tile.start + frame)} has another atom order than the training frames, or "
                f"is another isomer: the atoms {names} {finding}. Restore the order, or use a local method."
            )

        broken = stretch(self.bonds) > _BROKEN
        if broken.any():  # a broken bond alone is a dissociation, whose order is right
            rewired = broken.any(1) & (stretch(self.strangers) < _FORMED).any(1)
            if rewired.any():
                raise refuse(
                    rewired.argmax(), self.bonds[broken[rewired.argmax()].argmax()], "are not bonded"
                )
        if len(self.hands) < 2 ** len(self.corners):
            differs = (np.linalg.det(_edges(positions, self.corners)) > 0)[:, None] != self.hands
            unknown = differs.any(2).all(1)
            if unknown.any():
                nearest = min(differs[unknown.argmax()], key=np.sum)
                raise refuse(unknown.argmax(), self.corners[nearest.argmax()], "have the opposite handedness")

"""What is known of a molecule beyond the data: a bond follows a Morse curve, and a closing angle a parabola.

Thermal frames stretch a bond by 0.2 Å at most. A fit to them alone levels off soon after, at a third of the
bond's energy, and hot dynamics then breaks it. So a fit is also told that scans of its own energy keep those
shapes. Their depth is left to the data, which needs no table, and holds as well for what a baseline leaves.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator
from itertools import chain, zip_longest
from typing import NamedTuple

import networkx as nx
import numpy as np
from ase import Atoms
from scipy.linalg import block_diag
from scipy.spatial.distance import cdist
from scipy.spatial.transform import Rotation

from mlpexplorer.data.boxes import unbox
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.bonds import NONMETALS, bond_set

# Å from a bond's usual length, or radians from an angle. The first points fix the curve, and the others
# should lie on it.
_STEPS, _KNOWN = np.array([-0.1, 0.0, 0.1, 0.4, 0.8]), 3
_DECAY = 2.0  # 1/Å, Morse's a. Most covalent bonds have 1.7 to 2.4
# eV times a step's square: how far off its curve a point is expected. Less costs accuracy within the data.
_STRETCH_LEEWAY, _BEND_LEEWAY = 0.6, 0.3
_UNUSUAL = 0.1  # Å from the usual length, beyond which a bond may be taking part in a reaction
_ANGLES = np.radians([95, 140])  # those of strained rings and of straight chains close otherwise
_CLEAR = 1.8  # Å within which the halves may not approach elsewhere, as a proton does along a hydrogen bond
_SEARCHED, _LARGEST = 300, 200  # atoms among which bonds are looked for, and of a molecule that is scanned
_ATOMS, _PER_ATOM = 6000, 10  # in all scans: at most, and for each atom of the data. More cost time


class Scans(NamedTuple):
    frames: Dataset
    contrasts: np.ndarray  # (points, frames): from energies to distances off the curves, in their leeway


class _Bond(NamedTuple):
    """A bond that alone holds two halves of a molecule together. `half` moves with the atom `end`."""

    molecule: Atoms
    pivot: int
    end: int
    half: np.ndarray

    def towards(self, atom: int) -> np.ndarray:
        return self.molecule.positions[atom] - self.molecule.positions[self.pivot]

    def stretched(self, usual: float) -> list[Atoms]:
        length = np.linalg.norm(vector := self.towards(self.end))
        if abs(length - usual) > _UNUSUAL:
            return []
        moves = np.outer((usual + _STEPS) / length - 1, vector)
        return self._scan(self.molecule.positions[self.half] + moves[:, None], self.pivot)

    def bent(self, other: int) -> list[Atoms]:
        """Close its angle with the bond to `other`."""
        normal = np.cross(*(arms := (self.towards(self.end), self.towards(other))))
        if not _ANGLES[0] < np.arctan2(np.linalg.norm(normal), np.dot(*arms)) < _ANGLES[1]:
            return []
        turns = Rotation.from_rotvec(np.outer(_STEPS, normal / np.linalg.norm(normal))).as_matrix()
        centre = self.molecule.positions[self.pivot]
        return self._scan(centre + (self.molecule.positions[self.half] - centre) @ turns.mT, other)

    def _scan(self, places: np.ndarray, partner: int) -> list[Atoms]:
        """Put the half in each of its `places`, unless it would clash. `end` may approach its `partner`."""
        positions = self.molecule.positions
        before, after = cdist(positions[self.half], positions), cdist(places[-1], positions)
        clashes = after < np.minimum(before, _CLEAR)
        clashes[:, [self.pivot, *self.half]] = clashes[self.half == self.end, partner] = False
        frames = [] if clashes.any() else [self.molecule.copy() for _ in places]
        for atoms, place in zip(frames, places, strict=False):
            atoms.positions[self.half] = place
        return frames


def _molecules(frames: Dataset) -> Iterator[tuple[Atoms, nx.Graph]]:
    """Yield each molecule of non-metals with its bonds. A liquid's neighbours would change their curves."""
    for frame in unbox(frames):
        graph = nx.Graph([] if frame.pbc.any() else sorted(bond_set(frame)))
        for members in map(sorted, nx.connected_components(graph)):
            if len(members) <= _LARGEST and np.isin(frame.numbers[members], NONMETALS).all():
                bonds = nx.convert_node_labels_to_integers(graph.subgraph(members), ordering="sorted")
                yield Atoms(frame.numbers[members], frame.positions[members]), bonds


def _motions(frames: Dataset) -> list[Iterator[tuple[bool, list[Atoms]]]]:
    """For each kind of stretch and of bend, lazily yield which of the two it is, and its scans.

    A ring's bonds are left out, since the rest of the ring holds them.
    """
    stretches: dict[Hashable, list[_Bond]] = defaultdict(list)
    bends: dict[Hashable, list[tuple[_Bond, int]]] = defaultdict(list)
    for molecule, graph in _molecules(frames):
        kinds = [(int(number), graph.degree(atom)) for atom, number in enumerate(molecule.numbers)]
        for ends in nx.bridges(graph):
            rest = nx.restricted_view(graph, [], [ends])
            halves = {end: np.array(sorted(nx.node_connected_component(rest, end))) for end in ends}
            end, pivot = sorted(ends, key=lambda end: len(halves[end]))
            bond = _Bond(molecule, pivot, end, halves[end])
            stretches[frozenset([kinds[pivot], kinds[end]])].append(bond)
            for other in rest[pivot]:
                bends[kinds[end][0], kinds[pivot], kinds[other][0]].append((bond, other))

    def stretched(bonds: list[_Bond]) -> Iterator[tuple[bool, list[Atoms]]]:
        usual = float(np.median([np.linalg.norm(bond.towards(bond.end)) for bond in bonds]))
        return ((True, scan) for bond in bonds if (scan := bond.stretched(usual)))

    def bent(angles: list[tuple[_Bond, int]]) -> Iterator[tuple[bool, list[Atoms]]]:
        return ((False, scan) for bond, other in angles if (scan := bond.bent(other)))

    return [*map(stretched, stretches.values()), *map(bent, bends.values())]


def _contrasts(stretch: bool) -> np.ndarray:
    """A Morse curve is a parabola in exp(−a r), so both shapes are extrapolated as parabolas."""
    known, far = np.split(np.vander(np.exp(-_DECAY * _STEPS) if stretch else _STEPS, _KNOWN), [_KNOWN])
    leeway = (_STRETCH_LEEWAY if stretch else _BEND_LEEWAY) * _STEPS[_KNOWN:, None] ** 2
    return np.c_[-far @ np.linalg.inv(known), np.eye(len(far))] / leeway


def scans_of(dataset: Dataset) -> Scans | None:
    """Scan the bonds and angles of the first frames, each kind in turn. Return None if there are none."""
    first = dataset[: max(int((dataset.sizes.cumsum() <= _SEARCHED).sum()), 1)]
    frames, blocks, left = list[Atoms](), [], min(_ATOMS, _PER_ATOM * len(dataset.numbers))
    for stretch, scan in filter(None, chain.from_iterable(zip_longest(*_motions(first)))):
        if (left := left - sum(map(len, scan))) < 0:
            break
        frames += scan
        blocks.append(_contrasts(stretch))
    return Scans(Dataset.from_structures(frames), block_diag(*blocks)) if frames else None

"""Force-field terms that are linear in their coefficients, so that a few forces determine them.

Each maps distances (pairs, batch), in summed covalent radii, to basis values (terms, batch) and to a
function from coefficients (terms, batch) to derivatives ∂energy/∂distance (pairs, batch). Either batch may
be 1: many geometries with one set of coefficients predict, and one geometry with the identity fits.
"""

from collections import defaultdict
from collections.abc import Callable
from functools import reduce
from itertools import combinations
from typing import Protocol

import numpy as np
from scipy import sparse

from mlpexplorer.descriptors.bonds import NONMETALS
from mlpexplorer.descriptors.pairs import Pairs

Evaluated = tuple[np.ndarray, Callable[[np.ndarray], np.ndarray]]

BOND = 1.3  # in summed covalent radii; a closer pair is a bond, and more would take in breaking ones
SOFT_RATE = 4  # at which the wall between unbonded non-metals decays
# More of that wall keeps a path out of close contacts, as far as the data bear it out: mean and spread in eV.
CROWDING = 3.0, 3.0
# The weights of `relevances`, from the marginal likelihood of searches: between non-metals, and with a metal.
CHANGING_BOND, STAYING_BOND, CHANGING_ANGLE, OTHER_PAIR = 1.45, 0.36, 1.35, 0.5
CHANGING_CONTACT, METAL_NONMETAL, METAL_METAL = 1.0, 0.7, 0.2


class Term(Protocol):
    mean: np.ndarray  # of the coefficients before any data
    spread: float | np.ndarray  # their standard deviation before any data; 0 keeps them as they are

    def __call__(self, distances: np.ndarray) -> Evaluated: ...


def summing(labels: np.ndarray, count: int) -> sparse.csr_array:
    """Build the matrix that adds up the rows with the same label."""
    return sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))), (count, len(labels)))


class SoftWall:
    """Keeps apart the non-metals that no reference has bonded. Its height at a bond's length is in eV."""

    def __init__(self, pairs: Pairs, references: np.ndarray, mean: float, spread: float) -> None:
        self.mean = np.full(1, mean)
        self.spread: float | np.ndarray = spread
        self._apart = (pairs.covalent & (references.min(1) > BOND))[:, None]

    def __call__(self, distances: np.ndarray) -> Evaluated:
        wall = self._apart * np.exp(-SOFT_RATE * (distances - 1))
        return wall.sum(0, keepdims=True), lambda weight: -SOFT_RATE * weight * wall


class Repulsion:
    """A hard wall between all atoms, and a soft one whose height is fixed."""

    mean = np.ones(1)
    spread: float | np.ndarray = 0.0
    # The hard wall is 1 eV at its reach. Steeper or shorter walls disturb real bonds less, and let a path
    # bring atoms closer.
    _hard_rate, _hard_reach, _soft_height = 12, 0.7, 2.0

    def __init__(self, pairs: Pairs, references: np.ndarray) -> None:
        self._soft = SoftWall(pairs, references, self._soft_height, 0.0)

    def __call__(self, distances: np.ndarray) -> Evaluated:
        hard = np.exp(-self._hard_rate * (distances - self._hard_reach))
        soft, by_soft = self._soft(distances)

        def derivatives(weight: np.ndarray) -> np.ndarray:
            return by_soft(self._soft_height * weight) - self._hard_rate * weight * hard

        return hard.sum(0, keepdims=True) + self._soft_height * soft, derivatives


class PairPotential:
    """Four decaying exponentials for each pair of elements."""

    spread: float | np.ndarray = 1.0
    _rates = np.array([1.0, 2.0, 4.0, 6.0])[:, None, None]  # from long-ranged to as steep as a bond

    def __init__(self, pairs: Pairs) -> None:
        low, high = np.sort(pairs.numbers[[pairs.first, pairs.second]], axis=0)
        kinds, self._kinds = np.unique(1000 * low + high, return_inverse=True)
        self._sum = summing((np.arange(4)[:, None] * len(kinds) + self._kinds).ravel(), 4 * len(kinds))
        self.mean = np.zeros(4 * len(kinds))

    def __call__(self, distances: np.ndarray) -> Evaluated:
        decays = np.exp(-self._rates * (distances - 1))

        def derivatives(weights: np.ndarray) -> np.ndarray:
            return -((self._rates * weights.reshape(4, -1, weights.shape[1]))[:, self._kinds] * decays).sum(0)

        return self._sum @ decays.reshape(-1, distances.shape[1]), derivatives


class Embedding:
    """A function of each atom's neighbour density, by element: bonds weaken as an atom gains more."""

    spread: float | np.ndarray = 1.0
    _rate = 3.0  # at which a neighbour's density decays; more confines it to the first shell
    _background = 0.05  # a density that even a lone atom has, which keeps the root's derivative finite

    def __init__(self, pairs: Pairs, references: np.ndarray) -> None:
        count, frozen = len(pairs.numbers), pairs.frozen
        self._pairs = pairs
        self._gather = summing(pairs.first, count) + summing(pairs.second, count)
        fixed = np.linalg.norm(frozen.vectors(pairs.origin), axis=1) / frozen.radii(pairs.numbers)
        fixed = np.tile(np.exp(-self._rate * (fixed - 1)), 2)
        self._base = self._background + np.bincount(np.r_[frozen.first, frozen.second], fixed, count)[:, None]
        elements, self._elements, counts = np.unique(pairs.numbers, return_inverse=True, return_counts=True)
        usual = (self._base + self._gather @ np.exp(-self._rate * (references - 1))).mean(1)
        self._usual = (np.bincount(self._elements, usual) / counts)[self._elements, None]
        self._sum = summing(
            (np.arange(3)[:, None] * len(elements) + self._elements).ravel(), 3 * len(elements)
        )
        self.mean = np.zeros(3 * len(elements))

    def __call__(self, distances: np.ndarray) -> Evaluated:
        decays = np.exp(-self._rate * (distances - 1))
        excess = (self._base + self._gather @ decays) / self._usual - 1
        root, square = np.sqrt(1 + excess), excess * excess

        def derivatives(weights: np.ndarray) -> np.ndarray:
            a, b, c = weights.reshape(3, -1, weights.shape[1])[:, self._elements]
            by_atom = (a * (2 / root - 2) + 2 * b * excess + 1.5 * c * square) / self._usual
            return -self._rate * decays * (by_atom[self._pairs.first] + by_atom[self._pairs.second])

        # The part that is linear in the density is a pair potential, so it is left out.
        return self._sum @ np.concatenate(
            [4 * (root - 1) - 2 * excess, square, square * excess / 2]
        ), derivatives


class Valence:
    """Morse bonds and bending for the covalent frame that all references share, at rest in their mean.

    Force constants follow bond length as Badger found; the data scales stretching and bending. If a mask of
    `changing` pairs is given, the bonds and angles that involve one make two further terms.
    """

    mean = np.ones(2)
    spread: float | np.ndarray = 0.3
    _morse_rate = 1.9  # 1/Å, typical of covalent bonds
    # A bond of the usual length has this force constant in eV/Å². It falls at this rate, up to this length.
    _stretching, _badger_rate, _longest = 30, 6, 1.1
    _bending_constant = 4  # eV/rad²
    _changed = 0.3  # an angle whose cosine differs by much more between the references is left free
    _least_sine_squared = 0.4  # keeps a nearly straight angle from being too stiff in its cosine

    def __init__(self, pairs: Pairs, references: np.ndarray, changing: np.ndarray | None = None) -> None:
        self._bonds = bonds = np.flatnonzero(pairs.covalent & (references.max(1) < BOND))
        self._lengths = references[bonds].mean(1, keepdims=True)
        self._decay = self._morse_rate * pairs.radii[bonds, None]
        softening = np.exp(-self._badger_rate * (self._lengths.clip(max=self._longest) - 1))
        self._depths = self._stretching * softening / (2 * self._morse_rate**2)
        self._sides = _triangles(pairs, bonds)
        self._radii = pairs.radii[self._sides, None]
        cosines = self._cosines(references)[0]
        self._angles = cosines.mean(1, keepdims=True)
        unchanged = np.exp(-((np.ptp(cosines, axis=1, keepdims=True) / self._changed) ** 2))
        sines_squared = np.maximum(1 - self._angles**2, self._least_sine_squared)
        self._bending = self._bending_constant / 2 * unchanged / sines_squared
        self._scatter = summing(np.r_[bonds, self._sides.ravel()], len(pairs))
        marked = np.zeros(len(pairs), bool) if changing is None else changing
        self._terms = 2 * marked[bonds], 1 + 2 * marked[self._sides[:2]].any(0)  # of each bond and angle
        self._sum = summing(np.concatenate(self._terms), 2 if changing is None else 4)

    def _cosines(self, distances: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        a, b, c = distances[self._sides] * self._radii
        cosines = (a * a + b * b - c * c) / (2 * a * b)
        return cosines, self._radii * np.array([1 / b - cosines / a, 1 / a - cosines / b, -c / (a * b)])

    def __call__(self, distances: np.ndarray) -> Evaluated:
        decays = np.exp(-self._decay * (distances[self._bonds] - self._lengths))
        cosines, by_side = self._cosines(distances)
        stretch, bend = self._depths * (1 - decays), self._bending * (cosines - self._angles)

        def derivatives(weights: np.ndarray) -> np.ndarray:
            of_bonds, of_angles = (weights[terms] for terms in self._terms)
            parts = [of_bonds * stretch * self._decay * decays, *(of_angles * bend * by_side)]
            return self._scatter @ (2 * np.concatenate(parts))

        return self._sum @ np.concatenate(
            [stretch * (1 - decays), bend * (cosines - self._angles)]
        ), derivatives


class TwoWells:
    """Joins a force field at rest in each end of a reaction, so that both ends are minima in every direction.

    With their strain energies A and B, the terms are AB/(A + B), which follows each in its own well; a step
    from one end's energy to the other's; a bump between them; and the stretching and bending of the frame
    that both share, whose rest passes from one to the other.

    The constants maximise the marginal likelihood of searches on organic reactions.
    """

    mean = np.array([1.0, 0.0, 0.25, 0.45, 0.45])
    spread: float | np.ndarray = np.array([0.3, 1.7, 0.9, 0.1, 0.17])
    _strain = np.array([0.3, 0.3, 0.52, 0.55])[:, None]  # of Valence's terms
    _loose, _changing = 2.0, 5.5  # eV: springs in inverse distance, where that end has no covalent bond

    def __init__(self, pairs: Pairs, ends: np.ndarray) -> None:
        bonded = ends < BOND
        changing = bonded[:, 0] != bonded[:, 1]
        self._frames = [Valence(pairs, end[:, None], changing) for end in ends.T]
        self._rests = 1 / ends.T[..., None]
        self._springs = (~(pairs.covalent & bonded.T) * np.where(changing, self._changing, self._loose))[
            ..., None
        ]

    def __call__(self, distances: np.ndarray) -> Evaluated:
        frames, by_frame = zip(*(frame(distances) for frame in self._frames), strict=True)
        shifts = 1 / distances - self._rests
        pulls = self._springs * shifts
        a, b = (self._strain * np.array(frames)).sum(1) + np.einsum("epb,epb->eb", pulls, shifts) + 1e-12
        share = a / (a + b)  # from 0 in the first end to 1 in the second
        rest, norm = 1 - share, share**2 + (1 - share) ** 2
        first, second = frames[0][:2], frames[1][:2]

        def derivatives(weights: np.ndarray) -> np.ndarray:
            (well, step, bump), shared = weights[:3], weights[3:]
            by_share = share * rest * (2 * step / norm**2 + 32 * bump * (rest - share))
            by_share = (by_share + (shared * (second - first)).sum(0)) / (a + b)
            by_strain = well * rest**2 + by_share * rest, well * share**2 - by_share * share
            total = -2 * (pulls[0] * by_strain[0] + pulls[1] * by_strain[1]) / distances**2
            for frame, strain, part in zip(by_frame, by_strain, (rest, share), strict=True):
                by_term = self._strain * strain
                by_term[:2] += shared * part
                total += frame(by_term)
            return total

        values = [a * rest, share**2 / norm, 16 * (share * rest) ** 2, *(rest * first + share * second)]
        return np.array(values), derivatives


def _triangles(pairs: Pairs, bonds: np.ndarray) -> np.ndarray:
    """List the angles (3, angles), each as two bonds at one atom and the pair that joins their far ends."""
    first, second = pairs.first.tolist(), pairs.second.tolist()
    arms, joining = defaultdict(list), defaultdict(list)
    for pair, atoms in enumerate(zip(first, second, strict=True)):
        joining[atoms].append(pair)
    for bond in bonds:
        arms[first[bond]].append((second[bond], bond, pairs.offsets[bond]))
        arms[second[bond]].append((first[bond], bond, -pairs.offsets[bond]))
    found = [
        (left, right, third)
        for around in arms.values()
        for (i, left, shift_i), (j, right, shift_j) in combinations(sorted(around, key=lambda arm: arm[0]), 2)
        for third in joining.get((i, j), ())
        if np.abs(pairs.offsets[third] - shift_j + shift_i).max() < 1e-6
    ]
    return np.array(found, int).reshape(-1, 3).T


def relevances(pairs: Pairs, ends: np.ndarray) -> np.ndarray:
    """Weigh each pair (pairs, 1) by how much a reaction between `ends` leaves to be learned about it.

    The force field describes the bonds and angles that stay, and not those that form or break.
    """
    bonded = ends < BOND
    angles = np.zeros_like(bonded)
    for end in range(2):
        angles[_triangles(pairs, np.flatnonzero(pairs.covalent & bonded[:, end]))[2], end] = True
    changing = bonded[:, 0] != bonded[:, 1]
    covalent = np.select(
        [changing, bonded.all(1), angles[:, 0] != angles[:, 1]],
        [CHANGING_BOND, STAYING_BOND, CHANGING_ANGLE],
        OTHER_PAIR,
    )
    adsorbed = np.isin(pairs.numbers[[pairs.first, pairs.second]], NONMETALS).any(0)
    metallic = np.select([changing, adsorbed], [CHANGING_CONTACT, METAL_NONMETAL], METAL_METAL)
    return np.where(pairs.covalent, covalent, metallic)[:, None]


class ForceField:
    """All the terms as one basis. `references` are distances (pairs, frames).

    In a `reaction` they are its two ends, which are minima.
    """

    def __init__(self, pairs: Pairs, references: np.ndarray, reaction: bool = False) -> None:
        terms: list[Term] = [Repulsion(pairs, references), PairPotential(pairs), Embedding(pairs, references)]
        if reaction:
            terms += [SoftWall(pairs, references, *CROWDING), TwoWells(pairs, references)]
        elif pairs.covalent.any():
            terms.append(Valence(pairs, references))
        sizes = [len(term.mean) for term in terms]
        self._terms, self._stops = terms, np.cumsum(sizes)
        self.groups = np.repeat(np.arange(len(terms)), sizes)
        self.mean = np.concatenate([term.mean for term in terms])
        self.spread = np.concatenate([term.spread + 0 * term.mean for term in terms])

    def __call__(self, distances: np.ndarray) -> Evaluated:
        values, functions = zip(*(term(distances) for term in self._terms), strict=True)

        def derivatives(weights: np.ndarray) -> np.ndarray:
            parts = zip(functions, values, self._stops, strict=True)
            return reduce(np.add, (each(weights[stop - len(value) : stop]) for each, value, stop in parts))

        return np.concatenate(values), derivatives

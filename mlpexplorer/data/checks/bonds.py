"""What real bonds are like: their lengths fix the length unit, and their stiffness the size of the labels."""

from collections.abc import Sequence

import numpy as np
from ase.data import covalent_radii

from mlpexplorer.data.checks.neighbours import spread_over, surroundings
from mlpexplorer.data.dataset import Dataset

# Bond lengths over the sum of the covalent radii. Only H to F form much shorter, multiple bonds.
_SHORTEST_LIGHT_BOND, _SHORTEST_HEAVY_BOND, _LONGEST_BOND = 0.7, 0.8, 1.3
_NOT_BONDING = [0, 2, 10, 18, 36, 54, 86, *range(97, 119)]  # dummies, noble gases, and no tabulated radius
_NON_METALS = [5, 6, 7, 8, 9, 14, 15, 16, 17, 32, 33, 34, 35, 52, 53]

# A bond's stiffness times its length cubed, in eV·Å, is about the geometric mean of these for its elements.
_RIGIDITY = np.full(119, 45.0)
_RIGIDITY[[3, 11, 19, 37, 55, 87]] = 12.0
_RIGIDITY[[4, 12, 20, 38, 56, 88]] = 25.0
_RIGIDITY[_NON_METALS] = 85.0
_RIGIDITY[1] = 19.0
_RIGIDITY[_NOT_BONDING] = np.nan

# The median distance to the nearest neighbour, over the sum of the covalent radii, in each unit. Wider
# ranges let more files give evidence, but also let contacts that are no bonds mislead.
_MEDIAN_LENGTH = {"nm": (0.06, 0.14), "Angstrom": (0.7, 1.3), "Bohr": (1.45, 2.45)}
_FRAMES, _CENTRES = 40, 24  # to sample for lengths
_STRAINED_FRAMES, _STRAINED_ATOMS = (15, 200), 1500  # the fewest and most frames, and the most atoms
_STRAINED_PAIRS = 2_000_000
_WIDEST_VIBRATION = 0.3  # Å; a distance that varies more is no lasting bond
_BREAKING = 0.35  # of its length; a bond that changes more is made or broken
_MIN_CORRELATION = 0.1  # between the energy and the bonds' strain energy
_MIN_STRAIN_SPREAD = 0.03  # eV; between relaxed conformers the bonds hardly change
_ONE_COORDINATE = 0.8  # share of the strain along one direction, above which the frames are a scan


def usual_stiffness(elements: Sequence[np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """Return the force constants in eV/Å² of bonds between these elements, or NaN if they form none.

    Toy models use H for any particle, so H–H counts as no bond.
    """
    first, second = elements
    return np.where(first + second > 2, np.sqrt(_RIGIDITY[first] * _RIGIDITY[second]), np.nan) / lengths**3


def are_bonded(elements: Sequence[np.ndarray], lengths: np.ndarray) -> np.ndarray:
    """Return which pairs of these elements, at these distances in Å, are bonds of an ordinary length."""
    first, second = elements
    relative = lengths / (covalent_radii[first] + covalent_radii[second])
    shortest = np.where(np.minimum(first, second) < 10, _SHORTEST_LIGHT_BOND, _SHORTEST_HEAVY_BOND)
    return (relative > shortest) & (relative < _LONGEST_BOND) & (usual_stiffness(elements, lengths) > 0)


def is_hydride(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Return which pairs lead from H to C, N or O. All methods agree on the stiffness of these bonds."""
    return (first == 1) & (second >= 6) & (second <= 8)


def nearest_distances(frames: Dataset, centres: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the nearest neighbours of at most so many atoms of each frame.

    Returns:
        Each atom's frame, the distance over the sum of the covalent radii, and whether the two may bond.
    """
    spacings = (np.abs(np.linalg.det(frames.cells)) / frames.sizes) ** (1 / 3)
    found = [(np.empty(0, int), np.empty(0), np.empty(0, bool))]
    for near in surroundings(frames, spacings, centres):
        relative = near.distances / near.bond_lengths
        partners = np.take_along_axis(near.partners, relative.argmin(2, keepdims=True), 2)
        bonding = usual_stiffness((near.centres, partners), np.ones(1)) > 0
        found.append((frames.owners[near.rows].ravel(), relative.min(2).ravel(), bonding.ravel()))
    owners, nearest, bonding = map(np.concatenate, zip(*found, strict=True))
    return owners, nearest, bonding & np.isfinite(nearest)


def length_unit(frames: Dataset) -> str | None:
    """Return the unit in which the distances are bond lengths, or None if that is unclear."""
    # Dimers are stretched at will. A cell of one or two atoms may be a box, unless all are like it.
    several = np.flatnonzero(frames.sizes > 2 if frames.sizes.max() > 2 else frames.pbc.all(1))
    _, lengths, bonding = nearest_distances(frames[several[spread_over(len(several), _FRAMES)]], _CENTRES)
    if not len(lengths := lengths[bonding]):
        return None
    short, median = np.quantile(lengths, [0.1, 0.5])
    unit = next((unit for unit, (low, high) in _MEDIAN_LENGTH.items() if low < median < high), None)
    # A dilute system in Å has a large median too, but it also has some true bonds.
    return unit if unit != "Bohr" or short > _LONGEST_BOND else None


def energy_spread(frames: Dataset) -> tuple[float, float] | None:
    """Return the spread of the energies over that of the bonds' strain in eV, and its highest sound value.

    The frames are in Å. The result is None unless one system vibrates in many of them.
    """
    frames = frames[spread_over(len(frames), 10 * _STRAINED_FRAMES[1])]
    alike = np.flatnonzero(frames.systems == np.bincount(frames.systems).argmax())
    size = frames.sizes[alike[0]]
    if len(alike) < _STRAINED_FRAMES[0] or not 2 < size < _STRAINED_ATOMS:
        return None
    frames = frames[alike[spread_over(len(alike), np.clip(_STRAINED_PAIRS // size**2, *_STRAINED_FRAMES))]]
    assert frames.energies is not None
    batches = list(surroundings(frames, 0.0, size))
    energies = frames.energies[np.concatenate([near.frames for near in batches])]
    i, j = np.triu_indices(size, 1)
    distances = np.concatenate([near.distances[:, i, j] for near in batches]).clip(max=1e6)
    mean = distances.mean(0)
    elements = frames.numbers[i], frames.numbers[j]
    stiffness = usual_stiffness(elements, mean)
    bonded = are_bonded(elements, mean) & (distances.std(0) < _WIDEST_VIBRATION)
    strain = (distances - mean)[:, bonded] * np.sqrt(stiffness[bonded] / 2)
    stored = np.square(strain).sum(1)
    if stored.std() < _MIN_STRAIN_SPREAD or not energies.std():
        return None
    if np.linalg.eigvalsh(strain @ strain.T)[-1] > _ONE_COORDINATE * stored.sum():
        return None
    # Angles and torsions add to the spread, and weaken the correlation. A reaction adds any amount.
    correlation = np.corrcoef(energies, stored)[0, 1]
    touching = distances.min(0) < _LONGEST_BOND * batches[0].bond_lengths[0, i, j]
    reacting = (touching & (np.ptp(distances, 0) > _BREAKING * mean)).any() or correlation < _MIN_CORRELATION
    return float(energies.std() / stored.std()), np.inf if reacting else 1.5 / max(correlation, 0.3)

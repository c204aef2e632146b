"""Frames whose energy does not fit those of the others.

A frame is not suspect for lying high. Its energy must be impossible, or zero, or fit well in another unit.
"""

from itertools import permutations

import numpy as np

from mlpexplorer.data.checks.bonds import nearest_distances
from mlpexplorer.data.checks.compositions import compositions
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.units import ENERGY

_FEWEST = 3  # frames, for there to be a majority to compare with
_PEERS = 5  # frames of one formula, for their own median and spread to count
_IMPOSSIBLE = 15.0  # eV per atom; no binding is stronger than 9
_FAR, _NEAR = 8.0, 4.0  # times the spread of the energies of like frames
_LEAST_SHIFT, _LEAST_SPREAD = 0.5, 0.002  # eV per atom
# Hartree and Rydberg are too alike to be told from a difference in binding.
_FACTORS = [a / b for a, b in permutations(ENERGY.values(), 2) if not 1 / 3 < a / b < 3]
_CRUSHED, _SQUEEZED, _SCATTERED = 0.65, 0.8, 1.3  # nearest distances over the sum of the covalent radii
_CENTRES = 500  # atoms of an odd frame to look at
_REWEIGHTINGS = 100
_MAD_TO_SIGMA = 1.4826


def energy_suspects(frames: Dataset, unit: float, doubted: np.ndarray) -> dict[str, np.ndarray]:
    """Return masks of the frames, by reason, whose energy is not that of their atoms.

    The frames are in Å, and `unit` is the size of their energies' unit in eV. Those that are `doubted`
    already set no standard for the rest.
    """
    assert frames.energies is not None
    several = frames.sizes > 1  # a lone atom may be an ion, or the zero of the energies
    energies = frames.energies * unit / frames.sizes
    if (several & ~doubted).sum() < _FEWEST or np.ptp(energies[several]) < _LEAST_SHIFT:
        return {}
    standard = several & ~doubted & (energies != 0)
    if standard.sum() < _FEWEST - 1:
        return {}
    by_elements, expected, spread = _expected_energies(frames, energies, standard)
    deviations = np.abs(energies - by_elements)
    impossible = several & (deviations > max(_IMPOSSIBLE, _FAR * np.median(deviations[standard])))
    zero = several & (energies == 0) & (impossible | (expected < -np.maximum(_NEAR * spread, _LEAST_SHIFT)))
    # Where the others are near zero, any energy fits them once it is made small enough.
    least = np.maximum(_FAR * spread, _LEAST_SHIFT)
    converted = several & (np.abs(energies - expected) > least) & (expected < -least)
    converted[converted] = _fit_in_another_unit(energies[converted], expected[converted], spread[converted])
    if not len(odd := np.flatnonzero(impossible | zero | converted)):
        return {}

    # Squeezed atoms may have any higher energy, and scattered ones that of free atoms, which may be zero.
    crushed, squeezed, scattered, repelling = np.zeros((4, len(frames)), bool)
    owners, nearest, bonding = nearest_distances(frames[odd], _CENTRES)
    crushed[odd[owners[nearest < _CRUSHED]]] = True
    squeezed[odd[owners[nearest < _SQUEEZED]]] = True
    repelling[odd[owners[~bonding]]] = True  # noble gases and toy particles may do so at any distance
    scattered[odd] = np.bincount(owners, bonding * np.sign(nearest - _SCATTERED), len(odd)) > 0
    zero &= impossible | ~scattered
    converted &= (impossible & ~crushed) | ~(scattered | squeezed)
    impossible &= ~((squeezed | repelling) & (energies > by_elements))
    formulas = compositions(frames)  # beside crushed frames, a sound one may seem far too low
    impossible &= ~np.isin(formulas, formulas[crushed & (energies > by_elements)])
    return {
        "the energy is zero": zero,
        "the energy seems to be in another unit": converted,
        "the energy is far from what the same elements have in the others": impossible,
    }


def _fit_in_another_unit(energies: np.ndarray, expected: np.ndarray, spread: np.ndarray) -> np.ndarray:
    return np.any([np.abs(energies * factor - expected) < _NEAR * spread for factor in _FACTORS], 0)


def _expected_energies(frames: Dataset, energies: np.ndarray, standard: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each frame's energy per atom as its elements give it, and the median and spread of like frames.

    All three are NaN for a frame whose elements the `standard` ones say nothing about.
    """
    formulas = compositions(frames)
    examples = frames[np.unique(formulas, return_index=True)[1]]
    elements = np.unique(examples.numbers, return_inverse=True)[1]
    shares = np.zeros((len(examples), elements.max() + 1))
    np.add.at(shares, (examples.owners, elements), 1 / examples.sizes[examples.owners])
    counts = np.bincount(formulas, standard).astype(int)

    def medians(values: np.ndarray) -> np.ndarray:
        ordered = values[standard][np.lexsort([values[standard], formulas[standard]])]
        return ordered[np.cumsum(counts) - 1 - counts // 2]

    middle, seen = medians(energies), counts > 0
    fitted = shares @ _least_absolute_fit(shares[seen], middle[seen], np.sqrt(counts[seen]))
    normal = shares[seen].T @ shares[seen]
    determined = np.isclose(shares @ np.linalg.pinv(normal, 1e-12) @ normal, shares, atol=1e-4).all(1)
    by_elements = np.where(determined, fitted, np.nan)[formulas]

    common = (counts >= _PEERS)[formulas]
    expected = np.where(common, middle[formulas], by_elements)
    deviations = np.abs(energies - expected)
    overall = np.median(np.abs(energies - by_elements)[standard])
    spread = _MAD_TO_SIGMA * np.where(common, medians(deviations)[formulas], overall)
    return by_elements, expected, spread.clip(_LEAST_SPREAD)


def _least_absolute_fit(design: np.ndarray, target: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Return the coefficients that a minority of outliers does not sway, by reweighted least squares."""
    weights, fitted = importance, np.full(len(target), np.inf)
    for _ in range(_REWEIGHTINGS):
        weighted = design.T * weights
        coefficients = np.linalg.lstsq(weighted @ design, weighted @ target)[0]
        before, fitted = fitted, design @ coefficients
        if np.abs(fitted - before).max() < _LEAST_SPREAD:
            break
        weights = importance / np.abs(target - fitted).clip(_LEAST_SHIFT / 10)
    return coefficients

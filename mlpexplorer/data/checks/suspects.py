"""Frames whose labels do not fit those of the others, as when one job's results were converted differently.

A frame is not suspect for being unusual. It must be impossible, or fit well once a known mistake is undone.
"""

from itertools import permutations

import numpy as np

from mlpexplorer.data.checks.bonds import nearest_distances
from mlpexplorer.data.checks.compositions import compositions
from mlpexplorer.data.checks.neighbours import partner_counts
from mlpexplorer.data.checks.pair_basis import cutoff
from mlpexplorer.data.checks.pair_model import PairModel
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.units import ENERGY

_FEWEST = 4  # frames, for there to be a majority to compare with

# Forces are first compared on a few atoms of every frame, and then on many in the frames that look odd.
_SCREENED_DISTANCES, _FEW_ATOMS, _MANY_ATOMS = 10_000_000, (3, 16), 64
_ODD_SLOPE = 0.4, 3.0
_OTHER_UNIT = 6.0  # the least factor between forces in two units that the model can tell from its own error
_CLEAR = 1.3  # times the model's error, for the force that it expects to be surely there
_NOT_AT_REST = 0.4  # times the typical force; the model's error for a relaxed structure is less
_ALIGNED = 0.6  # the least cosine between forces that are the same but for a factor
_MIN_DISTINCT_ATOMS, _MIN_SIGNIFICANCE = 5, 6.0  # for a frame that has no such peers; in standard errors

_IMPOSSIBLE = 15.0  # eV per atom; no binding is stronger than 9
_FAR, _NEAR = 8.0, 4.0  # times the spread of the energies of like frames
_LEAST_SHIFT, _LEAST_SPREAD = 0.5, 0.002  # eV per atom
_FACTORS = [
    ENERGY[a] / ENERGY[b] for a, b in permutations(ENERGY, 2) if "eV" in (a, b) or "k" in a and "k" in b
]
_SQUEEZED, _SCATTERED = 0.72, 1.3  # nearest distances over the sum of the covalent radii
_REWEIGHTINGS = 60
_MAD_TO_SIGMA = 1.4826


def force_suspects(frames: Dataset, model: PairModel) -> dict[str, np.ndarray]:
    """Return masks of the frames, by reason, whose forces have the wrong sign or size for their geometry."""
    if len(frames) < _FEWEST or not model.trusted:
        return {}
    few = int(np.clip(_SCREENED_DISTANCES / partner_counts(frames, cutoff(frames)).sum(), *_FEW_ATOMS))
    _, _, both, expected = _products(frames, *model.forces(frames, few))
    fitting = (both > _ODD_SLOPE[0] * expected) & (both < _ODD_SLOPE[1] * expected)
    if not len(odd := np.flatnonzero(~fitting)):
        return {}
    chosen = frames[odd]
    rows, predicted = model.forces(chosen, _MANY_ATOMS)
    atoms, found, both, expected = _products(chosen, rows, predicted)
    cosine, ratio = both / np.sqrt(found * expected).clip(1e-300), np.sqrt(found / expected.clip(1e-300))

    # Atoms that symmetry makes equal count once: the one force in a dimer always lies along the model's.
    sizes = np.rint(1e3 * np.linalg.norm(predicted, axis=1) / model.size).clip(max=2**20 - 1).astype(int)
    distinct = np.bincount(np.unique(chosen.owners[rows] << 20 | sizes) >> 20, minlength=len(odd))
    aligned = np.abs(cosine) > _ALIGNED
    significant = cosine**2 * (3 * distinct - 6) > _MIN_SIGNIFICANCE**2 * (1 - cosine**2)
    formulas = compositions(frames)
    peers = np.bincount(formulas, fitting)[formulas[odd]]
    known = ((peers >= _FEWEST - 1) & (distinct > 1)) | (significant & (distinct >= _MIN_DISTINCT_ATOMS))
    clear = known & aligned & (expected > (_CLEAR * model.error) ** 2) & (atoms > 1)
    clear &= expected > (_NOT_AT_REST * model.size / 2) ** 2
    other_unit = np.abs(np.log(ratio.clip(1e-300))) > np.log(_OTHER_UNIT)
    assert chosen.flat_forces is not None
    zero = ~np.logical_or.reduceat(chosen.flat_forces.any(1), chosen.starts) & (distinct > 1)
    reasons = {
        "the forces are all zero, though the atoms are not at rest": zero
        & (expected > (_NOT_AT_REST * model.size) ** 2),
        "the forces have the opposite sign, as gradients do": clear & ~other_unit & (cosine < 0),
        "the forces are far too small, as in another unit": clear & other_unit & (ratio < 1),
        "the forces are far too large, as in another unit": clear & other_unit & (ratio > 1),
    }
    return {reason: np.isin(np.arange(len(frames)), odd[mask]) for reason, mask in reasons.items()}


def _products(frames: Dataset, rows: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each frame's number of these atoms, and their mean force², force · model and model²."""
    assert frames.flat_forces is not None
    forces, owners = frames.flat_forces[rows], frames.owners[rows]
    atoms = np.bincount(owners, minlength=len(frames))
    products = (
        np.einsum("ax,ax->a", *two) for two in [(forces, forces), (forces, predicted), (predicted,) * 2]
    )
    return atoms, *(np.bincount(owners, product, len(frames)) / atoms.clip(1) for product in products)


def energy_suspects(frames: Dataset, unit: float) -> dict[str, np.ndarray]:
    """Return masks of the frames, by reason, whose energy is not that of their atoms.

    The frames are in Å, and `unit` is the size of their energies' unit in eV.
    """
    assert frames.energies is not None
    several = frames.sizes > 1  # a lone atom may be an ion, or the zero of the energies
    if several.sum() < _FEWEST - 1:
        return {}
    energies = frames.energies * unit / frames.sizes
    if np.ptp(energies[several]) < _LEAST_SHIFT:
        return {}
    by_elements, expected, spread = _expected_energies(frames, energies, several)
    impossible = several & (np.abs(energies - by_elements) > _IMPOSSIBLE)
    far = several & (np.abs(energies - expected) > np.maximum(_FAR * spread, _LEAST_SHIFT))
    zero = (far | impossible) & (energies == 0)
    converted = far & np.any([np.abs(energies * f - expected) < _NEAR * spread for f in _FACTORS], 0)
    if not len(odd := np.flatnonzero(impossible | zero | converted)):
        return {}
    # Squeezed atoms may have any higher energy, and scattered ones that of free atoms, which may be zero.
    squeezed, scattered = np.zeros((2, len(frames)), bool)
    owners, nearest = nearest_distances(frames[odd], _MANY_ATOMS**2 // 8)
    squeezed[odd[owners[nearest < _SQUEEZED]]] = True
    scattered[odd] = np.bincount(owners, np.where(nearest < _SCATTERED, 1, -1), len(odd)) <= 0
    ordinary = ~squeezed & ~scattered
    zero, converted = zero & (impossible | ordinary), converted & (impossible | ordinary)
    impossible &= ~(squeezed & (energies > by_elements))
    return {
        "the energy is zero": zero,
        "the energy seems to be in another unit": converted & ~zero,
        "the energy is far from what the same elements have in the others": impossible & ~zero & ~converted,
    }


def _expected_energies(frames: Dataset, energies: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each frame's energy per atom as its elements give it, and the median and spread of like frames."""
    formulas = compositions(frames)
    _, examples, counts = np.unique(formulas, return_index=True, return_counts=True)
    medians = _medians(energies, formulas)
    example = frames[examples]
    elements = np.unique(example.numbers, return_inverse=True)[1]
    shares = np.zeros((len(examples), elements.max() + 1))
    np.add.at(shares, (example.owners, elements), 1 / example.sizes[example.owners])
    fitted = _least_absolute_fit(shares, medians, np.sqrt(counts) * usable[examples])[formulas]

    common = (counts >= _FEWEST)[formulas]
    expected = np.where(common, medians[formulas], fitted)
    own_spread = _medians(np.abs(energies - expected), formulas)[formulas]
    spread = np.where(common, own_spread, np.quantile(np.abs(energies - fitted)[usable], 0.6))
    return fitted, expected, (_MAD_TO_SIGMA * spread).clip(_LEAST_SPREAD)


def _medians(values: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Return the lower median of each group."""
    counts = np.bincount(groups)
    return values[np.lexsort([values, groups])][np.cumsum(counts) - counts + (counts - 1) // 2]


def _least_absolute_fit(design: np.ndarray, target: np.ndarray, importance: np.ndarray) -> np.ndarray:
    """Return the fit that a minority of outliers does not sway, by iteratively reweighted least squares."""
    weights, fitted = importance, np.full(len(target), np.inf)
    for _ in range(_REWEIGHTINGS):
        weighted = design.T * weights
        before, fitted = fitted, design @ np.linalg.lstsq(weighted @ design, weighted @ target)[0]
        if np.abs(fitted - before).max() < _LEAST_SPREAD:
            break
        weights = importance / np.abs(target - fitted).clip(_LEAST_SHIFT / 10)
    return fitted

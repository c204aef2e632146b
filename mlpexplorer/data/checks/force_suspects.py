"""Frames whose forces do not fit those of the others, as when one job's results were converted differently.

A frame is not suspect for being unusual. Its forces must be zero, or fit well but for a factor.
"""

import numpy as np

from mlpexplorer.data.checks.compositions import compositions
from mlpexplorer.data.checks.neighbours import partner_counts
from mlpexplorer.data.checks.pair_basis import cutoff
from mlpexplorer.data.checks.pair_model import PairModel
from mlpexplorer.data.dataset import Dataset

_PEERS = 3  # sound frames, for there to be a majority to compare with
# Forces are first compared on a few atoms of every frame, and then on many in the frames that look odd.
_SCREENED_DISTANCES, _FEW_ATOMS, _MANY_ATOMS = 10_000_000, (3, 16), 64
_SOUND_SLOPE = 0.4, 3.0
_OTHER_UNIT = 6.0  # the least factor between forces in two units that the model can tell from its own error
# What proves a fault, and what is enough once other frames have proved it: the least cosine between the
# forces and the model's, and the least size of those, in units of its error and of its typical force.
_PROOF, _HINT = (0.6, 1.3, 0.2), (0.3, 0.3, 0.05)
_SAME_FACTOR = 2.2  # within which the model cannot tell two sizes apart
# The least distinct atoms, and standard errors of the cosine, for a frame with peers and for one without.
_AMONG_PEERS, _ALONE = (2, 4.0), (5, 6.0)
_ACCURATE = 0.4  # the model's relative error, for it to judge a frame with fewer than the latter atoms


def force_suspects(frames: Dataset, model: PairModel) -> dict[str, np.ndarray]:
    """Return masks of the frames, by reason, whose forces have the wrong sign or size for their geometry."""
    if len(frames) <= _PEERS or not model.trusted:
        return {}
    few = int(np.clip(_SCREENED_DISTANCES / partner_counts(frames, cutoff(frames)).sum(), *_FEW_ATOMS))
    _, both, expected = _products(frames, *model.forces(frames, few))
    sound = (both > _SOUND_SLOPE[0] * expected) & (both < _SOUND_SLOPE[1] * expected)
    if not len(odd := np.flatnonzero(~sound)):
        return {}
    formulas = compositions(frames)
    peers = np.bincount(formulas, sound)
    has_peers = ((peers >= _PEERS) & (peers > np.bincount(formulas) / 2))[formulas[odd]]
    faults = _faults(frames[odd], model, has_peers)
    return {reason: np.isin(np.arange(len(frames)), odd[mask]) for reason, mask in faults.items()}


def _faults(frames: Dataset, model: PairModel, has_peers: np.ndarray) -> dict[str, np.ndarray]:
    assert frames.flat_forces is not None
    rows, predicted = model.forces(frames, _MANY_ATOMS)
    found, both, expected = _products(frames, rows, predicted)
    cosine, ratio = both / np.sqrt(found * expected).clip(1e-150), np.sqrt(found / expected.clip(1e-150))
    size = np.sqrt(expected)
    # Atoms that symmetry makes equal count once: the one force in a dimer always lies along the model's.
    lengths = np.rint(1e3 * np.linalg.norm(predicted, axis=1) / model.size).clip(max=2**20 - 1).astype(int)
    distinct = np.bincount(np.unique(frames.owners[rows] << 20 | lengths) >> 20, minlength=len(frames))
    fewest, errors = np.where(has_peers[:, None], _AMONG_PEERS, _ALONE).T
    known = (distinct >= fewest) & (cosine**2 * (3 * distinct - 6).clip(2) > errors**2 * (1 - cosine**2))
    proved, hinted = (
        (np.abs(cosine) > aligned) & (size > max(errors * model.error, typical * model.size))
        for aligned, errors, typical in (_PROOF, _HINT)
    )
    proved &= known & ((distinct >= _ALONE[0]) | (model.error < _ACCURATE * model.size))

    small, large = ratio < 1 / _OTHER_UNIT, ratio > _OTHER_UNIT
    same_size = (ratio > 1 / _SAME_FACTOR) & (ratio < _SAME_FACTOR)
    zero = ~np.logical_or.reduceat(frames.flat_forces.any(1), frames.starts)
    # No calculation gives exactly zero but by symmetry, yet people write zeros for a relaxed structure.
    strained = (distinct > 1) & (size > 2 * _PROOF[2] * model.size)
    kinds = {
        "the forces are all zero, though the atoms are not at rest": (
            zero,
            strained,
            size > _HINT[2] * model.size,
        ),
        "the forces have the opposite sign, as gradients do": (
            ~small & ~large & (cosine < 0),
            proved & same_size,
            hinted,
        ),
        "the forces are far too small, as in another unit": (small, proved, hinted),
        "the forces are far too large, as in another unit": (large, proved, hinted),
    }
    return {
        reason: _extended(kind & sure, kind & likely, ratio) for reason, (kind, sure, likely) in kinds.items()
    }


def _extended(proved: np.ndarray, hinted: np.ndarray, ratio: np.ndarray) -> np.ndarray:
    """Add the doubtful frames that are off by the same factor, if most of them will have the same mistake."""
    if proved.sum() < 2:
        return proved
    factor = np.median(ratio[proved])
    hinted = hinted & (ratio >= factor / _SAME_FACTOR) & (ratio <= factor * _SAME_FACTOR)
    return proved | hinted if (hinted & ~proved).sum() <= 2 * proved.sum() else proved


def _products(frames: Dataset, rows: np.ndarray, predicted: np.ndarray) -> tuple[np.ndarray, ...]:
    """Return each frame's means of force², force · model and model² over these atoms."""
    assert frames.flat_forces is not None
    forces, owners = frames.flat_forces[rows], frames.owners[rows]
    atoms = np.bincount(owners, minlength=len(frames)).clip(1)
    factors = (forces, forces), (forces, predicted), (predicted, predicted)
    return tuple(np.bincount(owners, np.einsum("ax,ax->a", *two), len(frames)) / atoms for two in factors)

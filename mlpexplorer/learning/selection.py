"""Which frames are most worth a true call: those that are uncertain, and unlike each other."""

from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
from ase import Atoms
from scipy.spatial.distance import cdist

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.descriptors.closeness import closeness
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Potential, as_dataset
from mlpexplorer.potentials.prediction import Prediction
from mlpexplorer.settings import whole

_POWER = 4  # of an atom's uncertainty in its frame's worth; a higher one looks more at the worst atom alone
_RELIEF = 1.0  # an atom's uncertainty falls by this power of its distance from the nearest labelled atom
_BATCH = 5000  # atoms that are compared with the training atoms at once, which bounds the memory
# The most uncertain frames that are compared with each other: this many for each pick, and so many atoms.
_SHORTLIST, _SHORTLIST_ATOMS = 20, 100_000
MOST_PICKS = 5000


class Doubts(NamedTuple):
    """How little a model knows of each atom of some frames."""

    surroundings: np.ndarray  # (atoms, numbers), as `closeness` describes them
    distances: np.ndarray  # from the nearest training atom, in that description
    strangeness: np.ndarray  # the same by the worst neighbour of any element, in shares of a bond's length
    uncertainties: np.ndarray  # the model's own, or else `distances`
    calibrated: bool  # whether they are the model's own

    @classmethod
    def of(cls, model: Potential, frames: Dataset, prediction: Prediction | None = None) -> Self:
        if (seen := model.training_range) is None:
            raise InputError("This model's file is too old to record what it was trained on. Train it again.")
        sigmas = (prediction or model.predict(frames, relative=True)).flat_force_sigmas
        rows = closeness(frames, seen.elements[: seen.prototypes.shape[1] - 1])
        surroundings, (distances, strangeness) = rows.reshape(len(rows), -1), np.zeros((2, len(rows)))
        for element in np.unique(frames.numbers):
            own, known = frames.numbers == element, seen.prototypes[seen.centres == element].astype(float)
            distances[own] = cdist(surroundings[own], known.reshape(len(known), -1)).min(1)
            strangeness[own] = cdist(rows[own, -1], known[:, -1], "chebyshev").min(1)
        return cls(
            surroundings, distances, strangeness, distances if sigmas is None else sigmas, sigmas is not None
        )

    @classmethod
    def joined(cls, parts: Iterable[Self]) -> Self:
        *arrays, calibrated = zip(*parts, strict=True)
        return cls._make([*map(np.concatenate, arrays), all(calibrated)])


def greedy_picks(
    frames: Dataset, doubts: Doubts, count: int, taken: Iterable[int] = (), barred: Iterable[int] = ()
) -> list[int]:
    """Pick the frame of most worth again and again. Each pick lowers the worth of the atoms that resemble it.

    The frames `taken` will be labelled anyway, and those `barred` are not to be had.
    """
    nearest, chosen, barred = doubts.distances + 1e-12, list(taken), list(barred)
    first, known = len(chosen), nearest.copy()
    by_element = {z: np.flatnonzero(frames.numbers == z) for z in np.unique(frames.numbers)}
    by_element_rows = {z: doubts.surroundings[atoms] for z, atoms in by_element.items()}
    for index in range(min(first + count, len(frames))):
        if index >= first:
            worth = np.bincount(
                frames.owners, (doubts.uncertainties * (nearest / known) ** _RELIEF) ** _POWER
            )
            worth[barred], worth[chosen] = -1, -2
            chosen.append(int(worth.argmax()))
        for element, atoms in by_element.items():
            rows = by_element_rows[element]
            if len(new := rows[frames.owners[atoms] == chosen[index]]):
                nearest[atoms] = np.minimum(nearest[atoms], cdist(rows, new).min(1))
    return chosen[first:]


def select(model: Potential, pool: Dataset | Iterable[Atoms], frames: int) -> list[int]:
    """Choose the frames whose labels would teach a model most: uncertain ones that are unlike each other.

    A model without force uncertainties goes by how unlike its training frames they are.

    Args:
        model: A trained model.
        pool: The structures to choose from. Any labels that they have are ignored.
        frames: How many to choose.

    Returns:
        Their indices in the pool, the most wanted first. `pool[indices]` gives them, if it is a Dataset.
    """
    if not isinstance(model, Potential):
        raise InputError(f"That needs a model, as train or load gives, not a {type(model).__name__}.")
    pool, count = as_dataset(pool), whole("frames", frames, 1, MOST_PICKS)
    if count > len(pool):
        raise InputError(f"The pool has {len(pool)} frames, so it cannot give {count}.")

    def doubts(among: Dataset) -> Iterable[tuple[Dataset, Doubts]]:
        return ((part := among[run], Doubts.of(model, part)) for run in chunks(among.sizes, _BATCH))

    shortlist, most = np.arange(len(pool)), max(_SHORTLIST * count, int(_SHORTLIST_ATOMS / pool.sizes.mean()))
    if len(pool) > most:
        worth = [np.bincount(part.owners, found.uncertainties**_POWER) for part, found in doubts(pool)]
        shortlist = np.sort(np.argsort(-np.concatenate(worth))[:most])
    among = pool[shortlist]
    return shortlist[greedy_picks(among, Doubts.joined(found for _, found in doubts(among)), count)].tolist()

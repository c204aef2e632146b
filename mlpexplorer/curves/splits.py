"""The test frames of a data set, and the pool that every training set is drawn from."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from mlpexplorer.data.checks.states import require_one_state
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.holding_out import Division, Kinship
from mlpexplorer.potentials.offsets import isolated_frames
from mlpexplorer.settings import whole

# More test frames make the errors surer, but take time to predict and are lost to training.
_FEWEST_TESTED, _MOST_TESTED = 5, 20_000
_TEST_ONE_IN, _SHRUNK_ONE_IN = 5, 20  # frames: by default, and if the largest training size needs the rest
_AT_MOST_ONE_IN = 3  # frames of a very small set
_ENOUGH_TESTED = 1000  # a large test set may shrink to this, and `hold_out` takes no more of a large set


class TooFewFramesError(InputError):
    """A data set has no frames to spare for a test."""


@dataclass(frozen=True, eq=False)
class Split:
    """Which frames are tested and which may be trained on, as indices into the data set."""

    test: np.ndarray
    pool: np.ndarray
    isolated: np.ndarray  # free atoms, which set the offsets of every fit and count towards no size
    duplicates: int  # frames left out for repeating a geometry
    gap: int  # frames left out on each side of a block of test frames; 0 where frames are independent
    memory: int  # the frames over which a trajectory stays correlated, and so the gap that it needs
    given_gap: int | None  # None if it was measured


def split(data: Dataset, largest: int, seed: int, test_size: int | None, gap: int | None) -> Split:
    """Split the distinct frames. The default test set shrinks if the `largest` training size needs that."""
    candidates, isolated = _labelled(data)
    kinship = Kinship.of(data, candidates, gap)
    test, pool, used, memory = division = _divide(kinship, largest, seed, test_size)
    _check_tested(division, len(candidates))
    result = Split(test, pool, isolated, len(candidates) - len(kinship.distinct), used, memory, gap)
    check_size(result, largest)
    return result


def _check_tested(division: Division, frames: int) -> None:
    if frames <= _FEWEST_TESTED:
        raise TooFewFramesError(f"It has {frames} labelled frames, too few to train and to test on.")
    if not len(division.held):
        raise TooFewFramesError("It has too few distinct frames of each composition to train and to test on.")


def _labelled(data: Dataset) -> tuple[np.ndarray, np.ndarray]:
    """The frames that may be tested, and the isolated atoms."""
    if data.energies is None or not (labelled := ~np.isnan(data.energies)).any():
        raise InputError("The data has no energies to train on.")
    require_one_state(data)
    isolated = isolated_frames(data)
    if not (labelled & ~isolated).any():
        raise InputError("A potential learns how atoms interact, and the data has only isolated atoms.")
    return np.flatnonzero(labelled & ~isolated), np.flatnonzero(labelled & isolated)


def _test_sizes(distinct: int) -> tuple[int, int]:
    """The usual number of test frames, and the fewest that it may shrink to."""
    least = min(_FEWEST_TESTED, distinct // _AT_MOST_ONE_IN)
    usual, shrunk = (
        min(distinct // _TEST_ONE_IN, _MOST_TESTED),
        min(distinct // _SHRUNK_ONE_IN, _ENOUGH_TESTED),
    )
    return max(least, usual), max(least, shrunk)


def _divide(kinship: Kinship, largest: int, seed: int, test_size: int | None) -> Division:
    def divide(count: int) -> Division:
        random = np.random.default_rng(seed)
        return kinship.divide(count, random.permutation(kinship.independent), random)

    count, fewest = _test_sizes(len(kinship.distinct)) if test_size is None else (test_size, test_size)
    division = divide(min(count, len(kinship.distinct)))
    while len(division.pool) < largest and count > fewest:
        count = max(fewest, count - (largest - len(division.pool)))
        division = divide(count)
    return division


def check_size(result: Split, size: int) -> None:
    if size > len(result.pool):
        causes = [f"{len(result.test)} are tested"]
        causes += [f"{result.duplicates} are duplicates"] * bool(result.duplicates)
        causes += ["the test frames' neighbours in time are left out"] * bool(result.gap)
        raise InputError(
            f"The size {size} is more than the {len(result.pool)} frames that are left to train on: "
            f"{', and '.join(causes)}."
        )


def caveat(name: str, gap: int, memory: int) -> str:
    """Warn of a trajectory that is too short for the gap that it needs, or return ""."""
    return (
        f"{name} is a short trajectory: frames stay alike for about {memory} steps, and only "
        f"{gap} part test from training frames. Its errors may be too low."
    ) * (gap < memory)


class HoldOut(NamedTuple):
    """A split into training and test frames, as indices into the data set.

    Attributes:
        pool: The frames that may be trained on, shuffled.
        test: The frames to test on.
        isolated: Free atoms, which join every training set.
        caveat: A warning if the test errors may be too low, or else "".
    """

    pool: np.ndarray
    test: np.ndarray
    isolated: np.ndarray
    caveat: str = ""

    def train(self, size: int) -> np.ndarray:
        """Choose a training set. A larger one contains every smaller one.

        Args:
            size: The number of frames, not counting isolated atoms.

        Returns:
            The sorted indices of the first `size` frames of the pool, and of the isolated atoms.
        """
        if not isinstance(size, int | np.integer) or not 0 < size <= len(self.pool):
            raise InputError(f"Train on 1 to {len(self.pool):,} frames. The others are kept for testing.")
        return np.union1d(self.pool[:size], self.isolated)


def hold_out(
    data: Dataset,
    size: int | None = None,
    *,
    seed: int = 0,
    test_size: int | None = None,
    in_order: bool = False,
) -> HoldOut:
    """Set test frames aside as a study does, so that none repeats a training frame or closely follows one.

    Args:
        data: Frames with energies.
        size: The training frames that are needed. The test set gives way to them, and may end up empty.
        seed: The seed of the split, and of the pool's order.
        test_size: About how many frames to test; by default a fifth, or 1000 if there are over 10,000.
        in_order: Whether the pool is the first frames, and the test frames are later ones.

    Returns:
        The split.
    """
    frames, isolated = _labelled(data)
    kinship = Kinship.of(data, frames)
    distinct = len(kinship.distinct)
    if size is not None and whole("The number of training frames", size) > distinct:
        raise InputError(f"Train on 1 to {distinct:,} frames. The data has no more distinct, labelled ones.")
    if test_size is None and len(frames) > 10 * _ENOUGH_TESTED:
        test_size = min(_ENOUGH_TESTED, _test_sizes(distinct)[0])
    elif test_size is not None:
        test_size = whole("test_size", test_size, 0)
    division = _divide(kinship, size or 1, whole("seed", seed, 0), test_size)
    if in_order or len(division.pool) < (size or 0):
        wanted = _test_sizes(distinct)[0] if test_size is None else test_size
        division = kinship.after(size or max(distinct - wanted, 1), wanted)
    if size is None and test_size != 0:
        _check_tested(division, len(frames))
    pool = division.pool if in_order else np.random.default_rng(seed).permutation(division.pool)
    return HoldOut(pool, division.held, isolated, caveat("The data", division.gap, division.memory))

"""The one way in which frames are held out, to test a model or to validate it inside a fit.

A held-out frame must not have a copy among the training frames, nor a neighbour in time.
"""

from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from numpy.random import Generator

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import duplicate_groups
from mlpexplorer.potentials.domain import Domain
from mlpexplorer.potentials.trajectories import Run, runs_of, systems_of

_BLOCKS = 10  # of test frames along a trajectory; more sample it better, and lose more frames to gaps
_GAP_TIMES = 3  # correlation times in a gap; more cost frames, and fewer leave test errors too low
_GAPS_ONE_IN = 4  # the gaps together may cost one in so many of the other frames
# A trajectory with one in so many of the frames, or fewer, is held out whole or not at all. The second is for
# the only one of its atoms, or for a group of independent frames, without which a model loses more.
_WHOLE_ONE_IN, _SYSTEM_ONE_IN = 4, 10
_TUNING_ONE_IN = 5  # frames of trajectories that validate a kernel's settings; its final fit takes them too


class Division(NamedTuple):
    """Indices of frames. Those in neither part are copies, or lie in the gaps between the two."""

    held: np.ndarray
    pool: np.ndarray
    gap: int = 0  # frames on each side of a block of held frames; 0 where there are no blocks
    memory: int = 0  # the gap that would have been enough


@dataclass(frozen=True, eq=False)
class Kinship:
    """Which frames of a data set repeat or follow one another."""

    data: Dataset
    originals: np.ndarray  # for each frame, the first with its geometry
    distinct: np.ndarray
    independent: np.ndarray
    families: list[np.ndarray]  # short trajectories among several, which are never divided
    trajectories: list[tuple[np.ndarray, int]]  # the others, each with the gap that it needs
    fixed_gap: bool

    @classmethod
    def of(cls, data: Dataset, frames: np.ndarray, gap: int | None = None) -> Self:
        """Examine some frames. A given `gap` makes each system one trajectory, or independent if it is 0."""
        originals = np.arange(len(data))
        originals[frames] = frames[duplicate_groups(data[frames])]
        distinct = np.unique(originals[frames])
        systems, families = systems_of(data, distinct), []
        if gap is not None:
            trajectories = [(system, gap) for system in systems if gap]
        else:
            trajectories, runs = [], [run for system in systems for run in runs_of(data, system)]
            short = sum(len(run.frames) for run in runs if _is_short(run, len(distinct)))
            for run in runs:
                if _is_short(run, len(distinct)) and len(run.frames) * _WHOLE_ONE_IN <= short:
                    families.append(run.frames)
                elif run.memory and len(run.frames) > 2:
                    trajectories.append((run.frames, _GAP_TIMES * run.memory))
        related = np.concatenate([distinct[:0], *families, *(each for each, _ in trajectories)])
        independent = np.setdiff1d(distinct, related)
        return cls(data, originals, distinct, independent, families, trajectories, gap is not None)

    @property
    def related(self) -> bool:
        """Whether any frame follows from another."""
        return bool(self.families or self.trajectories)

    def divide(self, count: int, shuffled: np.ndarray, random: Generator) -> Division:
        """Hold out about `count` frames. The independent ones among them come first in `shuffled`.

        Each long trajectory, the short ones together and the independent frames give the same share.
        """
        sizes = [len(self.independent), sum(map(len, self.families))]
        scattered, whole, *shares = _shares(count, np.array(sizes + [len(t) for t, _ in self.trajectories]))
        independent = shuffled[np.isin(shuffled, self.independent)]
        parts = [Division(independent[:scattered], independent[scattered:])]
        parts += [_whole(self.families, whole, random)] if self.families else []
        for (frames, gap), share in zip(self.trajectories, shares, strict=True):
            parts.append(_blocks(frames, share, gap, not self.fixed_gap, random))
        held, pool = (np.concatenate([part[side] for part in parts]) for side in (0, 1))
        worst = max(parts, key=lambda part: (part.memory - part.gap, part.gap))
        lost = self._beyond(held, pool)
        return Division(np.sort(held[~lost]), np.union1d(pool, held[lost]), worst.gap, worst.memory)

    def _beyond(self, held: np.ndarray, pool: np.ndarray) -> np.ndarray:
        """Mark the held frames with an element or a composition that the pool could not teach a model."""
        if not len(held) or not len(pool):
            return np.zeros(len(held), bool)
        tested, domain = self.data[held], Domain.of(self.data[pool], local=True)
        lost = ~np.logical_and.reduceat(np.isin(tested.numbers, domain.elements), tested.starts)
        if not lost.all():
            lost[~lost] = domain.undetermined(tested[np.flatnonzero(~lost)])
        return lost

    def after(self, count: int, most: int) -> Division:
        """Take the first `count` distinct frames as the pool, and hold out up to `most` past a gap."""
        distinct = self.distinct
        pool, near, widths = distinct[:count], [distinct[:count]], [(0, 0)]
        for frames, memory in [*((each, len(each)) for each in self.families), *self.trajectories]:
            if 0 < (trained := np.count_nonzero(frames <= pool[-1])) < len(frames):
                gap = min(memory, (len(distinct) - count) // 2)
                near.append(np.sort(frames)[trained : trained + gap])
                widths.append((gap, memory if trained + gap < len(frames) else gap))
        later = np.setdiff1d(distinct, np.concatenate(near))
        held = later[np.linspace(0, len(later) - 1, min(most, len(later))).astype(int)]
        return Division(held, pool, *(max(widths) if len(held) else (0, 0)))


def _is_short(run: Run, total: int) -> bool:
    """Whether a run is better held out whole than divided, if there are several such."""
    if len(run.frames) < 2:
        return False
    if not run.whole_system:
        return len(run.frames) * (_WHOLE_ONE_IN if run.memory else _SYSTEM_ONE_IN) <= total
    too_short = _GAP_TIMES * run.memory > len(run.frames) // (_GAPS_ONE_IN + 1)
    return too_short and len(run.frames) * _SYSTEM_ONE_IN <= total


def _shares(total: int, weights: np.ndarray) -> np.ndarray:
    """Whole numbers in proportion to the weights, with this sum."""
    return np.diff(np.round(np.cumsum([0, *weights]) * total / weights.sum())).astype(int)


def _whole(families: list[np.ndarray], count: int, random: Generator) -> Division:
    """As many whole trajectories as come nearest to `count` frames."""
    shuffled = [families[index] for index in random.permutation(len(families))]
    ends, frames = np.cumsum([0, *map(len, shuffled)]), np.concatenate(shuffled)
    end = ends[max(np.abs(ends - count).argmin(), min(count, 1))]
    return Division(frames[:end], frames[end:])


def _blocks(frames: np.ndarray, count: int, memory: int, may_shrink: bool, random: Generator) -> Division:
    """Stretches spread along the trajectory, with a gap on both sides. A short one gives its end instead."""
    affordable = (len(frames) - count) // _GAPS_ONE_IN
    blocks = min(_BLOCKS, count, affordable // (2 * memory))
    if not count:
        return Division(frames[:0], frames)
    if blocks < 2:
        gap = int(min(memory, affordable)) if may_shrink else memory
        return Division(frames[-count:], frames[: max(0, len(frames) - count - gap)], gap, memory)
    held, near = np.zeros((2, len(frames)), bool)
    edges = np.linspace(0, len(frames), blocks + 1).astype(int)
    for low, high, length in zip(edges[:-1], edges[1:], _shares(count, np.diff(edges)), strict=True):
        if length:
            start = random.integers(low, high - length + 1)
            held[start : start + length] = near[max(0, start - memory) : start + length + memory] = True
    return Division(frames[held], frames[~near], memory, memory)


class Validation(NamedTuple):
    """The frames of a fit in three shuffled parts, of which the first may be validated on the second."""

    training: np.ndarray  # it starts with a frame for every element
    held: np.ndarray
    between: np.ndarray  # copies of held frames, and their neighbours in time
    related: bool  # whether held frames are akin to each other, so that leaving out one at a time flatters


def validation_split(data: Dataset, count: int, random: Generator) -> Validation:
    """Hold about `count` of a fit's frames out."""
    needed, others = _one_for_each_element(data, random.permutation(len(data)))
    order = np.concatenate([needed, others])
    if not count:
        return Validation(order, order[:0], order[:0], False)
    kinship = Kinship.of(data, np.arange(len(data)))
    count = count * len(kinship.distinct) // len(data)
    division = kinship.divide(count, np.concatenate([others, needed]), random)
    held, trained = np.isin(order, division.held), np.isin(kinship.originals[order], division.pool)
    trained |= np.isin(order, data.owners[~np.isin(data.numbers, data[order[trained]].numbers)])
    held &= ~trained  # even a share near 1 leaves every element to train on
    training = np.concatenate(_one_for_each_element(data, order[trained]))
    return Validation(training, order[held], order[~held & ~trained], kinship.related)


def tuning_order(data: Dataset, seed: int) -> tuple[np.ndarray, slice | None]:
    """Shuffle frames for a fit that tunes on the first ones, and say which of them it must validate on.

    Those follow all that it may tune on. None stands for independent frames, of which any will do.
    """
    parts = validation_split(data, len(data) // _TUNING_ONE_IN, np.random.default_rng(seed))
    if not (parts.related and len(parts.held)):
        return np.random.default_rng(seed).permutation(len(data)), None
    return np.concatenate(parts[:3]), slice(len(parts.training), len(parts.training) + len(parts.held))


def _one_for_each_element(data: Dataset, frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Divide frames into those that are the first with some element, and the others."""
    chosen = data[frames]
    firsts = np.unique(chosen.owners[np.unique(chosen.numbers, return_index=True)[1]])
    return frames[firsts], np.delete(frames, firsts)

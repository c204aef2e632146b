"""Labelled batches: kept while they fit in the cache, and built again on every use beyond it."""

from typing import Any, NamedTuple

import numpy as np
from torch import Tensor

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.potentials.neural.network import Batch, Network


class Example(NamedTuple):
    batch: Batch
    sizes: Tensor  # (frames,)
    energies: Tensor  # (frames,), less the offsets
    forces: Tensor | None  # (atoms, 3)


class Examples:
    """`dataset`'s energies are relative to the offsets, and it has forces only if they are trained on."""

    def __init__(
        self,
        network: Network,
        dataset: Dataset,
        training: list[np.ndarray],
        validation: list[np.ndarray],
        cache: float,
    ) -> None:
        self.network, self.dataset, self.frames = network, dataset, training + validation
        self.training, self.validation = range(len(training)), range(len(training), len(self.frames))
        self.room = cache  # bytes
        self.kept: dict[int, Example] = {}

    def __getitem__(self, index: int) -> Example:
        if index in self.kept:
            return self.kept[index]
        network, frames = self.network, self.dataset[self.frames[index]]
        (batch,) = network.batches(frames)
        assert frames.energies is not None
        forces = None if frames.flat_forces is None else network.tensor(frames.flat_forces)
        example = Example(batch, network.tensor(frames.sizes), network.tensor(frames.energies), forces)
        if self.room > 0:
            example = self.kept[index] = example._replace(batch=network.freeze(batch, forces is not None))
            self.room -= _bytes(example)
        return example


def _bytes(item: Any) -> int:
    return sum(map(_bytes, item)) if isinstance(item, tuple) else getattr(item, "nbytes", 0)


def split(dataset: Dataset, share: float, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """Training and validation frames in random order. Training starts with a frame for every element."""
    order = random.permutation(len(dataset))
    places = np.repeat(np.argsort(order), dataset.sizes)
    needed = np.unique([places[dataset.numbers == z].min() for z in np.unique(dataset.numbers)])
    rest = np.delete(order, needed)
    held = min(round(share * len(dataset)), 1000)  # more would only slow each epoch
    return np.concatenate([order[needed], rest[held:]]), rest[:held]


def in_batches(frames: np.ndarray, size: int) -> list[np.ndarray]:
    return np.array_split(frames, -(-len(frames) // size)) if len(frames) else []

"""Index arithmetic for ragged arrays, and for work that is done in batches."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

if TYPE_CHECKING:  # torch takes seconds to import, and the neighbour list does not need it
    from torch import Tensor


def expand(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """List every (i, k) with k < counts[i] in order, as one array of i and one of k."""
    rows = np.repeat(np.arange(len(counts)), counts)
    return rows, np.arange(len(rows)) - (np.cumsum(counts) - counts)[rows]


def among(numbers: np.ndarray, elements: np.ndarray) -> np.ndarray:
    """Do what `np.isin` does for sorted `elements`, in a tenth of its time on one molecule."""
    return elements.take(elements.searchsorted(numbers), mode="clip") == numbers


def chunks(sizes: np.ndarray, limit: float) -> list[slice]:
    """Split items into consecutive runs whose sizes add up to at most `limit` plus one item."""
    if len(sizes) and sizes.sum() < limit:  # as in every step of a simulation
        return [slice(0, len(sizes))]
    starts = np.unique((np.cumsum(sizes) - sizes) // limit, return_index=True)[1].tolist()
    return [slice(start, stop) for start, stop in zip(starts, [*starts[1:], len(sizes)], strict=False)]


def tiles(count: int, size: int) -> Iterator[slice]:
    """Split `count` items into consecutive runs of `size`, or of one if `size` is less."""
    size = max(size, 1)
    return (slice(start, min(start + size, count)) for start in range(0, count, size))


def add_rows(values: "Tensor", index: "Tensor", count: int) -> "Tensor":
    """Return `count` rows, of which row i is the sum of the values whose index is i."""
    return values.new_zeros(count, *values.shape[1:]).index_add_(0, index, values)

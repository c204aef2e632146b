"""Which points to draw when there are too many. The outliers are always among them."""

import numpy as np

MOST_DRAWN = 4000  # points


def worst_and_some(errors: np.ndarray) -> np.ndarray:
    """The points to draw: all if they are few, or else the largest errors and a sample of the rest."""
    order, worst = np.argsort(-np.abs(errors)), MOST_DRAWN // 8
    return np.r_[order[:worst], np.random.default_rng(0).permutation(order[worst:])[: MOST_DRAWN - worst]]


def extremes(values: np.ndarray) -> np.ndarray:
    """The points to draw of a long series: the lowest, the highest and the first of each stretch."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) <= MOST_DRAWN:
        return known
    stretches = np.array_split(known, MOST_DRAWN // 3)
    return np.unique(
        [(part[0], part[values[part].argmin()], part[values[part].argmax()]) for part in stretches]
    )

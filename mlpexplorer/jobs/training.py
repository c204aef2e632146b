"""Training a potential for a page, with frames held out to test it."""

import time
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Report

if TYPE_CHECKING:
    from mlpexplorer.potentials.base import Method, Prediction

MOST_TESTED = 1000


class HoldOut(NamedTuple):
    """Frames by their place in the data."""

    pool: np.ndarray  # shuffled; training takes the first
    test: np.ndarray
    isolated: np.ndarray

    def train(self, size: int) -> np.ndarray:
        if not isinstance(size, int | np.integer) or not 0 < size <= len(self.pool):
            raise InputError(f"Train on 1 to {len(self.pool):,} frames. The others are kept for testing.")
        return np.union1d(self.pool[:size], self.isolated)


def hold_out(data: Dataset) -> HoldOut:
    """A study's split: no test frame repeats a training frame, or follows one closely in a trajectory."""
    from mlpexplorer.benchmark.splits import split

    if data.energies is None:
        raise InputError("The data has no energies to train on.")
    parts = split(data, 1, 0, MOST_TESTED if len(data.labelled()) > 10 * MOST_TESTED else None, None)
    return HoldOut(np.random.default_rng(0).permutation(parts.pool), parts.test, parts.isolated)


class Trained(NamedTuple):
    method: "Method"  # with the tuned settings
    seconds: float
    finished_early: bool
    test: Dataset
    prediction: "Prediction | str"  # or why the test frames cannot test it


def train_model(report: Report, method: "Method", train: Dataset, test: Dataset, file: Path) -> Trained:
    answers = []

    def progress(step: Any) -> bool:
        answers.append(report(step))
        return answers[-1]

    start = time.perf_counter()
    potential = method.fit(train, progress)
    seconds = time.perf_counter() - start
    potential.save(file)
    try:
        return Trained(potential.method, seconds, any(answers), test, potential.predict(test))
    except InputError as error:
        return Trained(potential.method, seconds, any(answers), test, str(error))

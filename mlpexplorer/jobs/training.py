"""Reading a data set for a page, and training a potential on it."""

import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from mlpexplorer.data.catalogue import BUNDLED
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.data.summary import summarise
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Report
from mlpexplorer.jobs.snippets import call
from mlpexplorer.jobs.uploads import check_format, is_plain_name

if TYPE_CHECKING:
    from mlpexplorer.potentials.base import Method, Prediction

MOST_TESTED = 1000


@dataclass(frozen=True)
class DataRequest:
    """A bundled set, or else uploaded files, with the options of `read_dataset`."""

    bundled: str = ""
    files: tuple[Path, ...] = ()
    options: dict[str, Any] = field(default_factory=dict)

    @property
    def title(self) -> str:
        return self.bundled or (self.files[0].name if len(self.files) == 1 else f"{len(self.files)} files")

    def read(self) -> Dataset:
        if self.bundled:
            # Its name would mean a file of that name, if there were one.
            return read_dataset(BUNDLED[self.bundled] if Path(self.bundled).exists() else self.bundled)
        for name in ("energy_key", "forces_key"):  # for MLatom, a key is a file beside the geometries
            if name in self.options and not is_plain_name(self.options[name]):
                raise InputError(f"{self.options[name]!r} is not the name of a key.")
        for file in self.files:
            check_format(file)
        return read_dataset(self.files[0] if len(self.files) == 1 else self.files[0].parent, **self.options)

    def python(self) -> str:
        source = self.title if len(self.files) < 2 else "folder-of-your-files"
        return call("data = mx.read_dataset", source, **self.options)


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


class Loaded(NamedTuple):
    data: Dataset
    summary: dict[str, Any]
    split: HoldOut | str  # or why it cannot be trained on


def load_data(report: Report, request: DataRequest) -> Loaded:
    return loaded(request.read())


def loaded(data: Dataset) -> Loaded:
    try:
        return Loaded(data, summarise(data), hold_out(data))
    except InputError as error:
        return Loaded(data, summarise(data), str(error))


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

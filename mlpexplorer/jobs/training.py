"""Training a potential for a page, with frames held out to test it."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import Any, NamedTuple

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.job import Report
from mlpexplorer.potentials import registry
from mlpexplorer.potentials.base import Method, Prediction, Step


class Trained(NamedTuple):
    """The result of `train_model`. It names its method, since a notebook's class cannot be pickled back."""

    name: str
    settings: dict[str, Any]  # with the tuned values
    seconds: float
    finished_early: bool
    test: Dataset
    prediction: Prediction | str  # or why the test frames cannot test it

    @property
    def method(self) -> Method:
        return registry.make_method(self.name, **self.settings)


def train_model(report: Report, method: Method, train: Dataset, test: Dataset, file: Path) -> Trained:
    """Fit the method, save the model to `file`, and predict the test frames. Each Step is reported."""
    answers = []

    def progress(step: Step) -> bool:
        answers.append(report(step))
        return answers[-1]

    start = time.perf_counter()
    potential = registry.train(method, train, progress=progress)
    seconds = time.perf_counter() - start
    potential.save(file)
    try:
        prediction: Prediction | str = potential.predict(test, relative=True)
    except InputError as error:
        prediction = str(error)
    return Trained(potential.method.name, asdict(potential.method), seconds, any(answers), test, prediction)

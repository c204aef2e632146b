"""Training a potential for a page. Its folder keeps the model and its test, so that it opens again later."""

import json
import time
from contextlib import chdir, suppress
from dataclasses import asdict, astuple, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mlpexplorer.curves.references import reference_errors
from mlpexplorer.curves.splits import HoldOut
from mlpexplorer.curves.store import Store
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.files import parsing, replacing
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.jobs.job import Report
from mlpexplorer.potentials import registry
from mlpexplorer.potentials.base import Method, Prediction, Step

MODEL, FOR_LAMMPS = "model.mlp", "model.yace"
REFERENCE = "reference"  # the stage of the Step that has the reference's errors on the test frames
_RECORD = "training.json"  # written last, so a folder that has it is complete


@dataclass(frozen=True)
class FitRequest:
    """A fit as the form describes it."""

    title: str  # of the data
    method: str
    size: int
    forces: bool
    settings: dict[str, Any]  # those that are not the default
    reading: str = ""  # the Python that reads the data
    reference: str | None = None  # a calculator's name, to test as it is

    def make_method(self) -> Method:
        return registry.make_method(self.method, forces=self.forces, **self.settings)


def train_model(
    report: Report,
    method: Method,
    fit: FitRequest,
    train: Dataset,
    test: Dataset,
    split: HoldOut,
    folder: Path,
) -> None:
    """Fit the method, test it, and write all to the folder. Each Step is reported."""
    steps, stops = list[Step](), list[Step]()

    def progress(step: Step) -> bool:
        steps.append(step)
        stops.extend([step] * report(step))
        return bool(stops)

    reference = None
    if fit.reference:  # first, so that the training curve has its line from the start
        report(Step("testing the reference", 1))
        reference = reference_errors(fit.reference, test).to_dict()
        steps.append(Step(REFERENCE, 1, reference.get("energy_rmse"), reference.get("force_rmse")))
        report(steps[-1])
    start = time.perf_counter()
    potential = registry.train(method, train, progress=progress)
    record = {"fit": asdict(fit), "seconds": time.perf_counter() - start, "tuned": asdict(potential.method)}
    record |= {"steps": [*map(astuple, steps)], "stopped_at": astuple(stops[0])[:2] if stops else None}
    record |= {"caveat": split.caveat, "isolated": len(split.isolated), "reference": reference}
    potential.save(folder / MODEL)
    with chdir(folder), suppress(InputError):  # only some models export; the input names the file alone
        record["lammps"] = potential.export(FOR_LAMMPS)
    store = Store(folder)
    record |= {"test": store.put_frames(test), "frames": store.put(split.test)}
    try:
        start = time.perf_counter()
        prediction = potential.predict(test, relative=True)
        record["predict_seconds"] = time.perf_counter() - start
        record["prediction"] = [store.put(prediction.energies), store.put(prediction.flat_forces)]
        if prediction.stresses is not None:
            record["stresses"] = store.put(prediction.stresses)
    except (InputError, CalculatorError) as error:
        record["untested"] = str(error)
    with replacing(folder / _RECORD) as draft:
        draft.write_text(json.dumps(record, default=float), encoding="utf-8")


def is_trained(folder: Path) -> bool:
    return all((folder / name).is_file() for name in (_RECORD, MODEL))


class TrainedModel:
    """What `train_model` has left in a folder."""

    def __init__(self, folder: Path) -> None:
        self.folder, self._store = folder, Store(folder)
        with parsing(f"The record of the model {folder.name} is damaged"):
            self._record = record = json.loads((folder / _RECORD).read_bytes())
            self.fit, self.steps = FitRequest(**record["fit"]), [Step(*each) for each in record["steps"]]
            self.tuned: dict[str, Any] = record["tuned"]  # every setting
            self.seconds: float = record["seconds"]
            self.caveat: str = record["caveat"]
            self.isolated: int = record["isolated"]  # atoms, which are no part of the size
            self.predict_seconds: float | None = record.get("predict_seconds")  # for all test frames
            self.reference: dict[str, Any] | None = record.get("reference")  # as a study's row
            self.lammps: str = record.get("lammps", "")  # the lines of an input, if the model exports
            # The stage and the number of the step at which it was finished early.
            self.stopped_at = record["stopped_at"] and tuple(record["stopped_at"])

    @cached_property
    def test(self) -> Dataset:
        return self._store.get_frames(self._record["test"])

    @property
    def frames(self) -> np.ndarray:
        """The test frames' places in the whole data set."""
        return self._store.get(self._record["frames"])

    @property
    def prediction(self) -> Prediction:
        if "untested" in self._record:
            raise InputError(
                f"The model is trained, but the test frames cannot test it. {self._record['untested']}"
            )
        energies, forces = map(self._store.get, self._record["prediction"])
        stresses = self._store.get(self._record["stresses"]) if "stresses" in self._record else None
        return Prediction(self.test.sizes, energies, forces, stresses=stresses)

"""What a study keeps of a prediction, and the errors of a model that has learnt nothing."""

import math
import time
from collections.abc import Callable
from dataclasses import asdict, replace
from typing import Any

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.diagnostics.stability import Conditions, stability, starting_frames
from mlpexplorer.potentials.accuracy import Accuracy
from mlpexplorer.potentials.base import Potential, Prediction
from mlpexplorer.potentials.offsets import element_offsets, frame_offsets

_LONGEST_REASON = 1000  # characters that are kept of an exception's message
OUT_OF_TIME = "The time budget ended the run."

# The result of a fit or a reference, by the table's columns: a `status`, and errors or a `reason`.
Outcome = dict[str, Any]


def by_composition(frames: Dataset, energies: np.ndarray) -> np.ndarray:
    """The part of these energies that the frames' compositions explain."""
    return frame_offsets(element_offsets(replace(frames, energies=np.array(energies))), frames)


def baseline(frames: Dataset) -> dict[str, float]:
    """The errors of a model that knows only each element's mean energy, by the table's columns."""
    assert frames.energies is not None
    rest = frames.energies - by_composition(frames, frames.energies)
    errors = {"energy_rmse": rest, "energy_rmse_per_atom": rest / frames.sizes}
    errors |= {} if frames.flat_forces is None else {"force_rmse": frames.flat_forces}
    if frames.stresses is not None and (stated := ~np.isnan(frames.stresses)).any():
        errors["stress_rmse"] = frames.stresses[stated]
    return {name: float(np.sqrt(np.mean(values**2))) for name, values in errors.items()}


def score(prediction: Prediction, test: Dataset) -> Outcome:
    """The mean errors, and under `errors` each frame's signed energy error and its force RMSE.

    If there is a stress error, `stress_errors` has each frame's six signed components, or NaN.
    """
    accuracy = Accuracy.of(prediction, test)
    assert accuracy is not None
    forces = np.full(len(test), np.nan)
    if test.flat_forces is not None:
        squares = np.square(prediction.flat_forces - test.flat_forces).mean(1)
        forces = np.sqrt(np.add.reduceat(squares, test.starts) / test.sizes)
    errors = np.array([prediction.energies - test.energies, forces], np.float32)
    means = {name: value for name, value in asdict(accuracy).items() if name != "frames"}
    if accuracy.stress_rmse is not None:
        assert prediction.stresses is not None and test.stresses is not None
        means["stress_errors"] = (prediction.stresses - test.stresses).astype(np.float32)
    return {"status": "ok", "errors": errors} | means


def score_stability(
    model: Potential,
    test: Dataset,
    conditions: Conditions,
    seed: int,
    max_seconds: float | None,
    on_check: Callable[[], None],
) -> Outcome:
    """The time for which the model holds a test frame together. No fault here costs the fit its errors."""
    began, budget, late = time.monotonic(), max_seconds or math.inf, False

    def progress(snapshot: Any) -> bool:
        nonlocal late
        on_check()
        late = time.monotonic() > began + budget and snapshot.femtoseconds < conditions.femtoseconds
        return late

    try:
        start = test[starting_frames(test)[0]]
        run = stability(model, start, **asdict(conditions), seed=seed, progress=progress)
    except Exception as error:  # a method may raise anything
        return {"stability_reason": failure("failed", error)["reason"]}
    return {
        "stable_femtoseconds": run.femtoseconds,
        "stable_to_end": run.stable,
        "stability_reason": run.reason or OUT_OF_TIME * late,
        "stability_seconds": time.monotonic() - began,
    }


def failure(status: str, reason: str | BaseException) -> Outcome:
    if not isinstance(reason, str):
        reason = f"{type(reason).__name__}: {reason}"[:_LONGEST_REASON]
    return {"status": status, "reason": reason}

"""Fixed models on a study's test frames: an ASE calculator, a trained Potential, or a file of predictions."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from ase.calculators.calculator import PropertyNotImplementedError
from scipy.spatial import KDTree
from tqdm.auto import tqdm

from mlpexplorer.calculators.named import CALCULATORS, canonical
from mlpexplorer.calculators.programs import prepare
from mlpexplorer.calculators.source import extrapolating
from mlpexplorer.curves.scores import Outcome, baseline, by_composition, failure, score
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.reading import read_dataset
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Potential, Prediction
from mlpexplorer.potentials.baseline.evaluation import FixedModel

_SAME_PLACE = 1e-3  # Å by which a predicted frame may differ from a test frame; files round positions
_SAME_ENERGY = 1e-6  # eV; a tighter match would test a noisy calculator again in every call


def resolve_references(given: Any) -> dict[str, Any]:
    """Check the argument `references`, and return each fixed model by its name."""
    names = [given] if isinstance(given, str) else given or []
    if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
        if unknown := [name for name in names if canonical(name) not in CALCULATORS]:
            raise InputError(f"There is no calculator {unknown[0]!r}. Choose from {', '.join(CALCULATORS)}.")
        return {canonical(name): FixedModel(canonical(name)) for name in names}
    if not isinstance(given, Mapping):
        raise InputError('references is a dict by name, such as {"GFN1": calculator}, or a list of names.')
    return {str(name): resolve_reference(name, source) for name, source in given.items()}


def resolve_reference(name: str, source: Any) -> Any:
    """Check a user's reference, and return it as a Dataset of predictions, a Potential or a calculator."""
    if isinstance(source, FixedModel):
        return source
    if isinstance(source, str) and canonical(source) in CALCULATORS and not Path(source).exists():
        return FixedModel(canonical(source))
    if isinstance(source, str | os.PathLike):
        source = read_dataset(source)
    if isinstance(source, Dataset):
        if source.energies is None:
            raise InputError(f"The reference {name} has no predicted energies.")
        return source.labelled()
    if isinstance(source, type) or (callable(source) and not hasattr(source, "get_potential_energy")):
        source = source()
    if not isinstance(source, Potential) and not hasattr(source, "get_potential_energy"):
        raise InputError(
            f"The reference {name} must be an ASE calculator, a function that makes one, a trained model "
            f"or a file of predictions, not a {type(source).__name__}."
        )
    return source


def reference_errors(reference: Any, test: Dataset) -> pd.Series:
    """Test one fixed model outside a study.

    Args:
        reference: A calculator's name such as "sevennet", or anything else that a study takes as a reference.
        test: Labelled frames.

    Returns:
        Its `status` with its errors in eV and Å or a `reason`, as in a row of `LearningCurves.references`.
    """
    outcome = score_reference(resolve_reference("given", reference), test)
    return pd.Series({name: value for name, value in outcome.items() if not isinstance(value, np.ndarray)})


def is_unchanged(source: Any, test: Dataset, first_energy: float | None) -> bool:
    """Whether a calculator still gives its stored answer. One call spares those for all other frames."""
    if isinstance(source, Dataset | Potential) or first_energy is None:
        return False
    return abs(score_reference(source, test[:1]).get("first_energy", np.inf) - first_energy) < _SAME_ENERGY


def score_reference(source: Any, test: Dataset) -> Outcome:
    """The errors of a fixed model on the test frames, or why it has none."""
    named = {"calculator": source.source} if isinstance(source, FixedModel) else {}
    try:
        if named:
            source.predict(test[:1])  # loading a network is no part of its time
        wall, cpu = time.perf_counter(), time.process_time()
        energies, forces, stresses = _predict(source, test)
        times = {
            "predict_seconds": time.perf_counter() - wall,
            "predict_cpu_seconds": time.process_time() - cpu,
        }
    except InputError as error:
        return failure("refused", str(error)) | named
    except Exception as error:  # a calculator may raise anything
        return failure("failed", error) | named
    if not np.isfinite(energies).all() or (forces is not None and not np.isfinite(forces).all()):
        return failure("failed", "It gave an energy or a force that is not a finite number.")
    # Another level of theory counts energies from another zero, which is no error.
    shift = by_composition(test, energies - test.energies)
    shifted = bool(np.mean(shift**2) > baseline(test)["energy_rmse"] ** 2)
    any_forces = test.positions if forces is None else forces  # without forces, these are not scored
    prediction = Prediction(test.sizes, energies - shifted * shift, any_forces, stresses=stresses)
    facts = {"shifted": shifted, "first_energy": float(energies[0])} | (named and named | times)
    return score(prediction, replace(test, flat_forces=None) if forces is None else test) | facts


def _predict(source: Any, test: Dataset) -> tuple[np.ndarray, np.ndarray | None, np.ndarray | None]:
    """The energies, and the forces and stresses if it gives them."""
    if isinstance(source, FixedModel):
        return (named := source.predict(test)).energies, named.flat_forces, named.stresses
    if isinstance(source, Dataset | Potential):
        found: Any = (
            _matching(source, test) if isinstance(source, Dataset) else source.predict(test, relative=True)
        )
        return found.energies, found.flat_forces, found.stresses
    source = extrapolating(source)  # its errors are measured, not believed
    prepare(source)
    offered = getattr(source, "implemented_properties", ["forces"])
    energies, forces, stresses = [], [], np.full((len(test), 6), np.nan)
    for index, atoms in enumerate(tqdm(test, "reference", unit="frame", leave=False, disable=None, delay=1)):
        atoms.calc = source
        if "stress" in offered and test.stresses is not None and not np.isnan(test.stresses[index]).all():
            with suppress(PropertyNotImplementedError):  # a code may offer it only with certain settings
                stresses[index] = atoms.get_stress()
        if "forces" in offered and test.flat_forces is not None:
            forces.append(atoms.get_forces())
        energy = atoms.get_potential_energy()
        energies.append(getattr(source, "results", {}).get("free_energy", energy))  # as the labels are
    return np.array(energies, float), np.concatenate(forces) if forces else None, stresses


def _matching(predictions: Dataset, test: Dataset) -> Dataset:
    """For each test frame, the predicted frame with the same atoms in the same places."""
    found = np.empty(len(test), int)
    for size in np.unique(test.sizes):
        wanted, offered = np.flatnonzero(test.sizes == size), np.flatnonzero(predictions.sizes == size)
        points = [
            np.column_stack([frames.positions, frames.numbers]).reshape(-1, 4 * size)
            for frames in (predictions[offered], test[wanted])
        ]
        nearest = KDTree(points[0]).query(points[1], p=np.inf, distance_upper_bound=_SAME_PLACE)[1]
        found[wanted] = np.append(offered, -1)[nearest]
    if missing := int(np.sum(found < 0)):
        raise InputError(
            f"The predictions lack {missing} of the {len(test)} test frames. They are matched by their "
            "atoms and positions, so predict the whole data set without moving or reordering its atoms."
        )
    return predictions[found]

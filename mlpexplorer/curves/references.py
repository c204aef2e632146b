"""Fixed models on a study's test frames: an ASE calculator, a trained Potential, or a file of predictions."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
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


def resolve_reference(name: str, source: Any) -> Any:
    """Check a user's reference, and return it as a Dataset of predictions, a Potential or a calculator."""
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


def is_unchanged(source: Any, test: Dataset, first_energy: float | None) -> bool:
    """Whether a calculator still gives its stored answer. One call spares those for all other frames."""
    if isinstance(source, Dataset | Potential) or first_energy is None:
        return False
    return abs(score_reference(source, test[:1]).get("first_energy", np.inf) - first_energy) < _SAME_ENERGY


def score_reference(source: Any, test: Dataset) -> Outcome:
    """The errors of a fixed model on the test frames, or why it has none."""
    try:
        energies, forces = _predict(source, test)
    except InputError as error:
        return failure("refused", str(error))
    except Exception as error:  # a calculator may raise anything
        return failure("failed", error)
    if not np.isfinite(energies).all() or (forces is not None and not np.isfinite(forces).all()):
        return failure("failed", "It gave an energy or a force that is not a finite number.")
    # Another level of theory counts energies from another zero, which is no error.
    shift = by_composition(test, energies - test.energies)
    shifted = bool(np.mean(shift**2) > baseline(test)["energy_rmse"] ** 2)
    any_forces = test.positions if forces is None else forces  # without forces, these are not scored
    prediction = Prediction(test.sizes, energies - shifted * shift, any_forces)
    facts = {"shifted": shifted, "first_energy": float(energies[0])}
    return score(prediction, replace(test, flat_forces=None) if forces is None else test) | facts


def _predict(source: Any, test: Dataset) -> tuple[np.ndarray, np.ndarray | None]:
    if isinstance(source, FixedModel):
        return (named := source.predict(test)).energies, named.flat_forces
    if isinstance(source, Dataset | Potential):
        found: Any = (
            _matching(source, test) if isinstance(source, Dataset) else source.predict(test, relative=True)
        )
        return found.energies, found.flat_forces
    source = extrapolating(source)  # its errors are measured, not believed
    prepare(source)
    offered = getattr(source, "implemented_properties", ["forces"])
    energies, forces = [], []
    for atoms in tqdm(test, "reference", unit="frame", leave=False, disable=None, delay=1):
        atoms.calc = source
        if "forces" in offered and test.flat_forces is not None:
            forces.append(atoms.get_forces())
        energy = atoms.get_potential_energy()
        energies.append(getattr(source, "results", {}).get("free_energy", energy))  # as the labels are
    return np.array(energies, float), np.concatenate(forces) if forces else None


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

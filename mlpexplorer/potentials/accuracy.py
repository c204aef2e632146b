"""How far a prediction is from the labels."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.potentials.base import Prediction


def _rms(errors: np.ndarray) -> float:
    return float(np.sqrt(np.mean(errors**2)))


@dataclass(frozen=True)
class Accuracy:
    """In eV and Å. Energies are per frame unless named per atom, and forces are per component."""

    frames: int
    energy_rmse: float
    energy_mae: float
    energy_rmse_per_atom: float
    energy_mae_per_atom: float
    force_rmse: float | None
    force_mae: float | None

    @classmethod
    def of(cls, prediction: Prediction, dataset: Dataset) -> Self | None:
        """Over the labelled frames; None if there are none."""
        if dataset.energies is None or not (labelled := ~np.isnan(dataset.energies)).any():
            return None
        energies = np.abs(prediction.energies - dataset.energies)[labelled]
        per_atom = energies / dataset.sizes[labelled]
        force_rmse = force_mae = None
        if dataset.flat_forces is not None:
            forces = np.abs(prediction.flat_forces - dataset.flat_forces)[labelled[dataset.owners]]
            force_rmse, force_mae = _rms(forces), float(forces.mean())
        means = _rms(energies), float(energies.mean()), _rms(per_atom), float(per_atom.mean())
        return cls(len(energies), *means, force_rmse, force_mae)

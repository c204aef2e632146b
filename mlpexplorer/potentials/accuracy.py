"""How far a prediction is from the labels."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.potentials.prediction import Prediction

_CORRELATED = 10  # atoms from which errors in step outweigh random ones; fewer favour a large cell's forces


def energy_variances(sizes: Any) -> Any:
    """Return the squared energy error to expect of frames with so many atoms, in units of one atom's.

    Atoms' errors add up partly at random and partly in step. Without the second part, the energy of a large
    cell would drown its forces in a fit. This takes a NumPy array or a tensor.
    """
    return sizes * (1 + sizes / _CORRELATED)


def _rmse_and_mae(errors: np.ndarray) -> tuple[Any, Any]:
    return (float(np.sqrt(np.mean(errors**2))), float(np.abs(errors).mean())) if errors.size else (None, None)


@dataclass(frozen=True)
class Accuracy:
    """The root-mean-square errors (RMSE) and mean absolute errors (MAE) of a prediction.

    Attributes:
        frames: The number of labelled frames that were compared.
        energy_rmse: In eV per frame.
        energy_mae: In eV per frame.
        energy_rmse_per_atom: In eV per atom.
        energy_mae_per_atom: In eV per atom.
        force_rmse: In eV/Å per Cartesian component, or None if the data has no forces.
        force_mae: In eV/Å per Cartesian component, or None if the data has no forces.
        stress_rmse: In eV/Å³ per component, over the frames with a true and a predicted stress, or None.
        stress_mae: In eV/Å³ per component, or None in the same way.
    """

    frames: int
    energy_rmse: float
    energy_mae: float
    energy_rmse_per_atom: float
    energy_mae_per_atom: float
    force_rmse: float | None
    force_mae: float | None
    stress_rmse: float | None = None
    stress_mae: float | None = None

    @classmethod
    def of(cls, prediction: Prediction, dataset: Dataset) -> Self | None:
        """Compare a prediction with the labels.

        Args:
            prediction: What a model predicts for `dataset`.
            dataset: The frames with their true energies, forces and stresses.

        Returns:
            The errors over the labelled frames, or None if no frame is labelled.
        """
        if dataset.energies is None or not (labelled := ~np.isnan(dataset.energies)).any():
            return None
        energies = (prediction.energies - dataset.energies)[labelled]
        per_atom = energies / dataset.sizes[labelled]
        forces = stresses = np.empty(0)
        if dataset.flat_forces is not None:
            forces = (prediction.flat_forces - dataset.flat_forces)[labelled[dataset.owners]]
        if dataset.stresses is not None and prediction.stresses is not None:
            stresses = (prediction.stresses - dataset.stresses)[labelled]
            stresses = stresses[~np.isnan(stresses)]
        means = (mean for errors in (energies, per_atom, forces, stresses) for mean in _rmse_and_mae(errors))
        return cls(len(energies), *means)

"""Between stresses, which data and predictions hold, and the virials that a local model sums."""

import numpy as np

from mlpexplorer.data.dataset import Dataset


def stresses_from(virials: np.ndarray, dataset: Dataset) -> np.ndarray | None:
    """Return the stresses (frames, 6), NaN for a frame without a volume, or None if no frame has one."""
    if not dataset.pbc.any():
        return None
    stresses = virials / dataset.volumes[:, None]
    return None if np.isnan(stresses).all() else stresses


def true_virials(dataset: Dataset) -> np.ndarray | None:
    """Return the labels as virials (frames, 6), NaN for a frame without one, or None if no frame has one."""
    if dataset.stresses is None:
        return None
    virials = dataset.stresses * dataset.volumes[:, None]
    return None if np.isnan(virials).all() else virials

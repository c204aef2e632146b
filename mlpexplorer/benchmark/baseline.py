"""The errors of a model that has learnt nothing: one energy for each element, and no forces."""

from dataclasses import replace

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.potentials.offsets import element_offsets, frame_offsets


def by_composition(frames: Dataset, energies: np.ndarray) -> np.ndarray:
    """The part of these energies that the frames' compositions explain."""
    return frame_offsets(element_offsets(replace(frames, energies=np.array(energies))), frames)


def baseline(frames: Dataset) -> dict[str, float]:
    """By the names of the table's columns."""
    assert frames.energies is not None
    rest = frames.energies - by_composition(frames, frames.energies)
    errors = {"energy_rmse": rest, "energy_rmse_per_atom": rest / frames.sizes}
    errors |= {} if frames.flat_forces is None else {"force_rmse": frames.flat_forces}
    return {name: float(np.sqrt(np.mean(values**2))) for name, values in errors.items()}

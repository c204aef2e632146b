"""`read_dataset`: any supported file to a Dataset in eV and Å."""

from os import PathLike
from typing import Any

import numpy as np
from ase.io import read

from mlpexplorer.data.dataset import Dataset


def read_dataset(path: str | PathLike[str], **options: Any) -> Dataset:
    if not str(path).endswith(".npz"):
        return Dataset.from_labelled(read(path, ":"))
    with np.load(path, allow_pickle=False) as file:
        frames, atoms, _ = file["R"].shape
        return Dataset(
            np.full(frames, atoms),
            np.tile(file["z"], frames),
            file["R"].reshape(-1, 3),
            np.zeros((frames, 3, 3)),
            np.zeros((frames, 3), bool),
            file["E"].ravel(),
            file["F"].reshape(-1, 3),
        )

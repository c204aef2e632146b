"""Opening whatever mlpexplorer has saved."""

import os
from pathlib import Path
from typing import Any

from mlpexplorer.errors import InputError


def load(path: str | os.PathLike[str]) -> Any:
    """A Search from its run folder, or a Potential from its model file."""
    if Path(path).is_dir():
        from mlpexplorer.search.result import Search

        return Search.load(path)
    if not Path(path).exists():
        raise InputError(f"There is no file or folder {path}.")
    from mlpexplorer.potentials.saving import load_model

    return load_model(path)

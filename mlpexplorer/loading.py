"""Opening whatever mlpexplorer has saved."""

import os
from pathlib import Path
from typing import Any

from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import read_journal


def load(path: str | os.PathLike[str], **options: Any) -> Any:
    """A Search or LearningCurves from its folder, or a Potential from its model file.

    The name "ethanol-study" opens the bundled study. A model takes `device=` and `energy_unit=`.
    """
    if Path(path).is_file():
        from mlpexplorer.potentials.saving import load_model

        return load_model(path, **options)
    if options:
        raise InputError(f"Only a model file takes {', '.join(options)}, and {path} is not a file.")
    from mlpexplorer.benchmark.curves import BUNDLED, KIND, LearningCurves

    if not Path(path).exists():
        if str(path) not in BUNDLED:
            raise InputError(f"There is no file or folder {path}.")
    elif all(header.get("kind") != KIND for header in read_journal(path)[:1]):
        from mlpexplorer.search.result import Search

        return Search.load(path)
    return LearningCurves.load(path)

"""Opening whatever mlpexplorer has saved."""

import os
from pathlib import Path
from typing import Any

from mlpexplorer.data.parsing.journal_lines import LEARNING
from mlpexplorer.errors import InputError
from mlpexplorer.runs import study_records
from mlpexplorer.runs.journal import read_header


def load(path: str | os.PathLike[str], **options: Any) -> Any:
    """Open a saved model, search, study or run. The model of a plug-in needs its method to be registered.

    Args:
        path: A model file, the folder of a search, a study or active learning, or "ethanol-study" for the
            bundled study.
        **options: Only for a model file. `device` is the torch device to load it onto, `baseline` is the
            calculator that it was trained on top of, if that had no name, and `energy_unit` is for a file of
            the sgdml package that does not name its own. A run of active learning takes `baseline` too.

    Returns:
        A `Potential`, a `Search`, `LearningCurves` or a `LearningRun`.
    """
    path = Path(path).expanduser()
    if path.is_file():
        from mlpexplorer.potentials.loading import load_model

        return load_model(path, **options)
    if path.exists() and read_header(path).get("kind") == LEARNING and set(options) <= {"baseline"}:
        from mlpexplorer.learning.result import LearningRun

        return LearningRun.load(path, **options)
    if options:
        raise InputError(f"Only a model file takes {', '.join(options)}, and {path} is not a file.")
    if path.exists() and read_header(path).get("kind") not in study_records.KINDS:
        from mlpexplorer.search.result import Search

        return Search.load(path)
    from mlpexplorer.curves.result import BUNDLED, LearningCurves

    if not path.exists() and str(path) not in BUNDLED:
        raise InputError(f"There is no file or folder {path}.")
    return LearningCurves.load(path)

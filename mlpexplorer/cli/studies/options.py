"""The argument that names either a study or a data set."""

import sys
from pathlib import Path

from mlpexplorer.curves.result import BUNDLED, LearningCurves
from mlpexplorer.data.gathering.run_folders import is_search
from mlpexplorer.runs.journal import NAME


def find_study(words: list[str]) -> LearningCurves | None:
    """Loads the study that the words name, and prints its warnings. Returns None if they name data."""
    name = words[0]
    if len(words) > 1 or not (name in BUNDLED or (Path(name, NAME).is_file() and not is_search(Path(name)))):
        return None
    curves = LearningCurves.load(name)
    for warning in curves.warnings:
        print(warning, file=sys.stderr)
    return curves

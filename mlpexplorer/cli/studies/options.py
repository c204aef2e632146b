"""The argument that names either a study or a data set."""

import sys
from pathlib import Path

from mlpexplorer.curves.result import BUNDLED, LearningCurves
from mlpexplorer.data.gathering.run_folders import kind_of
from mlpexplorer.data.parsing.journal_lines import LEARNING, SEARCHES
from mlpexplorer.runs.journal import NAME


def find_study(words: list[str]) -> LearningCurves | None:
    """Loads the study that the words name, and prints its warnings. Returns None if they name data."""
    name = words[0]
    if len(words) > 1:
        return None
    if name not in BUNDLED and (
        not Path(name, NAME).is_file() or kind_of(Path(name)) in (*SEARCHES, LEARNING)
    ):
        return None
    curves = LearningCurves.load(name)
    for warning in curves.warnings:
        print(warning, file=sys.stderr)
    return curves

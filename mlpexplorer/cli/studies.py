"""Telling a study from a data set, for the commands that take either."""

import sys
from pathlib import Path

from mlpexplorer.benchmark.curves import BUNDLED, LearningCurves
from mlpexplorer.runs.journal import NAME


def find_study(name: str) -> LearningCurves | None:
    """None for what may be a data set."""
    if name not in BUNDLED and not Path(name, NAME).is_file():
        return None
    curves = LearningCurves.load(name)
    for warning in curves.warnings:
        print(warning, file=sys.stderr)
    return curves

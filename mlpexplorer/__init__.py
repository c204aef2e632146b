"""A lab for machine-learning potentials. Units are eV and Å throughout."""

from importlib import import_module
from typing import Any

from mlpexplorer.errors import CalculatorError, InputError, OutOfRangeError

# Resolved on first use, so that importing the package loads neither torch nor Panel.
_HOMES = {
    "ActiveLearner": "widgets.learning.learner",
    "CurveBrowser": "widgets.curves.browser",
    "Dataset": "data.dataset",
    "LearningCurves": "curves.result",
    "LearningRun": "learning.result",
    "Method": "potentials.base",
    "NEBStepper": "widgets.search.stepper",
    "Potential": "potentials.base",
    "Prediction": "potentials.prediction",
    "Search": "search.result",
    "SearchLauncher": "widgets.search.launcher",
    "Trainer": "widgets.training.trainer",
    "active_learn": "learning.api",
    "advise": "advice.flowchart",
    "analyse": "search.analysis",
    "best_within": "advice.from_study",
    "bond_scan": "diagnostics.bond_scan",
    "check_method": "potentials.testing",
    "conformers": "diagnostics.conformers",
    "distil": "potentials.linear.distilling",
    "example": "data.examples",
    "fingerprint": "curves.datasets",
    "forces_payoff": "advice.from_study",
    "frames_needed": "advice.from_study",
    "hold_out": "curves.splits",
    "learning_curves": "curves.study",
    "load": "loading",
    "ml_dimer": "search.api",
    "ml_minimize": "search.api",
    "ml_neb": "search.api",
    "read_dataset": "data.reading",
    "register": "potentials.registry",
    "rotatable_dihedrals": "diagnostics.dihedrals",
    "save_plot": "plots.export.files",
    "select": "learning.selection",
    "setting": "settings",
    "show": "widgets.common.notebook",
    "stability": "diagnostics.stability",
    "train": "potentials.registry",
    "write_report": "widgets.report",
}

__all__ = ["CalculatorError", "InputError", "OutOfRangeError"]
__all__.extend(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)

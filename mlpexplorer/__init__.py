"""A lab for machine-learning potentials. Units are eV and Å throughout."""

from importlib import import_module
from typing import Any

from mlpexplorer.errors import CalculatorError, InputError

# Resolved on first use, so that importing the package loads neither torch nor Panel.
_HOMES = {
    "Dataset": "data.dataset",
    "LearningCurves": "benchmark.curves",
    "Method": "potentials.base",
    "NEBStepper": "widgets.stepper",
    "Potential": "potentials.base",
    "Prediction": "potentials.base",
    "Search": "search.result",
    "advise": "benchmark.flowchart",
    "best_within": "benchmark.advice",
    "bond_scan": "benchmark.bond_scan",
    "conformers": "benchmark.conformers",
    "example": "data.examples",
    "forces_payoff": "benchmark.advice",
    "frames_needed": "benchmark.advice",
    "learning_curves": "benchmark.study",
    "load": "loading",
    "CurveBrowser": "widgets.curve_browser",
    "SearchLauncher": "widgets.launcher",
    "Trainer": "widgets.trainer",
    "hold_out": "jobs.training",
    "show": "widgets.display",
    "write_report": "widgets.report",
    "analyse": "search.analysis",
    "ml_dimer": "search.local",
    "ml_minimize": "search.local",
    "ml_neb": "search.neb",
    "read_dataset": "data.reading",
    "rotatable_dihedrals": "benchmark.dihedrals",
    "save_plot": "plots.figure",
    "setting": "potentials.base",
    "stability": "benchmark.stability",
    "train": "potentials.registry",
}

__all__ = ["CalculatorError", "InputError"]
__all__.extend(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)

"""Plots of learning curves. Points are means over the repeats, and bands one standard deviation."""

from typing import Any

import holoviews as hv

from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.plots.charts import curves as charts


def error_against_size(
    curves: LearningCurves,
    quantity: str = "energy",
    dataset: str | None = None,
    forces: bool | None = None,
    unit: str = "eV",
) -> hv.Overlay:
    """Plots the learning curves: test error against training size. Fixed models are level lines.

    Args:
        curves: The study.
        quantity: "energy", "energy_per_atom", "force" or "stress".
        dataset: The name of one of the study's data sets. The default is the first.
        forces: Whether to show the fits with forces or those without. None shows both.
        unit: "eV" or "kcal/mol".

    Returns:
        The plot.
    """
    return charts.error_against_size(curves, quantity, dataset, forces, unit).overlay()


def error_against_time(
    curves: LearningCurves,
    quantity: str = "energy",
    dataset: str | None = None,
    forces: bool | None = None,
    unit: str = "eV",
    sizes: bool = False,
) -> hv.Overlay:
    """Plots the test error against the training time.

    Args:
        curves: The study.
        quantity: "energy", "energy_per_atom", "force" or "stress".
        dataset: The name of one of the study's data sets. The default is the first.
        forces: Whether to show the fits with forces or those without. None shows both.
        unit: "eV" or "kcal/mol".
        sizes: Whether the markers grow with the training size.

    Returns:
        The plot.
    """
    return charts.error_against_time(curves, quantity, dataset, forces, unit, sizes).overlay()


def time_against_size(
    curves: LearningCurves, stage: str = "train", dataset: str | None = None, forces: bool | None = None
) -> hv.Overlay:
    """Plots the time to train or to predict against the training size.

    Args:
        curves: The study.
        stage: "train", or "predict" for the energies and forces of 1000 frames.
        dataset: The name of one of the study's data sets. The default is the first.
        forces: Whether to show the fits with forces or those without. None shows both.

    Returns:
        The plot.
    """
    return charts.time_against_size(curves, stage, dataset, forces).overlay()


def stability_against_size(
    curves: LearningCurves, dataset: str | None = None, forces: bool | None = None
) -> hv.Overlay:
    """Plots the stable simulation time against the training size. Bands span the repeats.

    An arrow marks a mean that is only a lower bound, because a run behind it was stable to its end.

    Args:
        curves: A study made with `stability`.
        dataset: The name of one of the study's data sets. The default is the first.
        forces: Whether to show the fits with forces or those without. None shows both.

    Returns:
        The plot.
    """
    return charts.stability_against_size(curves, dataset, forces).overlay()


def error_against_cost(
    curves: LearningCurves,
    energy_seconds: float,
    forces_seconds: float,
    quantity: str = "energy",
    dataset: str | None = None,
    unit: str = "eV",
) -> hv.Overlay:
    """Plots the test error against the time to label the frames and to train on them.

    Args:
        curves: The study.
        energy_seconds: The time to label a frame with its energy, in s.
        forces_seconds: The time to label a frame with its energy and forces, in s.
        quantity: "energy", "energy_per_atom", "force" or "stress".
        dataset: The name of one of the study's data sets. The default is the first.
        unit: "eV" or "kcal/mol".

    Returns:
        The plot.
    """
    return charts.error_against_cost(
        curves, energy_seconds, forces_seconds, quantity, dataset, unit
    ).overlay()


def across_datasets(
    curves: LearningCurves,
    quantity: str = "energy",
    size: int | None = None,
    forces: bool | None = None,
    unit: str = "eV",
) -> hv.Overlay:
    """Plots each method's test error on each data set, at one training size.

    Args:
        curves: The study.
        quantity: "energy", "energy_per_atom", "force" or "stress".
        size: The training frames. The default is the largest among the sizes that most data sets have.
        forces: Whether to show the fits with forces or those without. None shows both.
        unit: "eV" or "kcal/mol".

    Returns:
        The plot.
    """
    return charts.across_datasets(curves, quantity, size, forces, unit).overlay()


def boxes_by_size(
    curves: LearningCurves, quantity: str = "energy", forces: bool | None = None, unit: str = "eV"
) -> hv.Overlay:
    """Plots the quartiles and the range of the test errors over all data sets and repeats, for each size.

    Args:
        curves: The study.
        quantity: "energy", "energy_per_atom", "force" or "stress".
        forces: Whether to show the fits with forces or those without. None shows both.
        unit: "eV" or "kcal/mol".

    Returns:
        The plot.
    """
    return charts.boxes_by_size(curves, quantity, forces, unit).overlay()


def gap_against_size(
    curves: LearningCurves,
    dihedral: Any = 0,
    dataset: str | None = None,
    forces: bool | None = None,
    unit: str = "eV",
) -> hv.Overlay:
    """Plots the mean absolute error in the energy gaps between conformers against the training size.

    Args:
        curves: The study.
        dihedral: Four atoms, a `Dihedral`, or an index into the molecule's rotatable dihedrals.
        dataset: The name of one of the study's data sets. The default is the first.
        forces: Whether to show the fits with forces or those without. None shows both.
        unit: "eV" or "kcal/mol".

    Returns:
        The plot.
    """
    return charts.gap_against_size(curves, dihedral, dataset, forces, unit).overlay()

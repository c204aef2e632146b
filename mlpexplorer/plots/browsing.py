"""What the curve browser needs of the plots: their names, filters, numbers and line of accuracy."""

import copy
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, replace
from typing import Any

import holoviews as hv
import pandas as pd

from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.plots.charts import curves as plots
from mlpexplorer.plots.charts.chart import Chart, Line
from mlpexplorer.plots.figure import Axis, SeriesStyle, log_axis
from mlpexplorer.plots.units import CHEMICAL_ACCURACY, energy_scale


@dataclass(frozen=True)
class PlotKind:
    draw: Callable[..., Chart]  # `plots.curves` has a function of the same name and arguments
    filters: tuple[str, ...]  # the arguments of `draw` that the user chooses
    fixed: dict[str, Any] = field(default_factory=dict)  # its other arguments


STABLE_TIME = "Stable simulation time"  # which only some studies have
_ERROR = ("quantity", "dataset", "forces", "unit")
PLOT_KINDS = {
    "Error against size": PlotKind(plots.error_against_size, _ERROR),
    "Error against training time": PlotKind(plots.error_against_time, _ERROR),
    "Error, time and size": PlotKind(plots.error_against_time, _ERROR, {"sizes": True}),
    "Training time": PlotKind(plots.time_against_size, ("dataset", "forces"), {"stage": "train"}),
    "Prediction time": PlotKind(plots.time_against_size, ("dataset", "forces"), {"stage": "predict"}),
    STABLE_TIME: PlotKind(plots.stability_against_size, ("dataset", "forces")),
    "Across data sets": PlotKind(plots.across_datasets, ("quantity", "size", "forces", "unit")),
    "Box plots by size": PlotKind(plots.boxes_by_size, ("quantity", "forces", "unit")),
    "Energies against forces": PlotKind(plots.error_against_size, ("quantity", "dataset", "unit")),
    "Error against total cost": PlotKind(
        plots.error_against_cost, ("energy_seconds", "forces_seconds", "quantity", "dataset", "unit")
    ),
}


def only(curves: LearningCurves, methods: Collection[str]) -> LearningCurves:
    """Leaves all other methods out of a study's plots and advice.

    Args:
        curves: The study, which does not change.
        methods: The methods to keep, as the study's table names them.

    Returns:
        A view of the study.
    """

    def succeeded(**equal: Any) -> pd.DataFrame:
        rows = curves.succeeded(**equal)
        return rows[rows.method.isin(methods)]

    chosen = copy.copy(curves)
    chosen.succeeded = succeeded  # type: ignore[method-assign]
    return chosen


def warnings_for(curves: LearningCurves, methods: Collection[str], arguments: dict[str, Any]) -> list[str]:
    """The study's warnings about the fits that a plot with these methods and arguments shows."""
    chosen, rows = copy.copy(curves), curves.table[curves.table.method.isin(methods)]
    for column in ("dataset", "forces", "size"):
        rows = rows if arguments.get(column) is None else rows[rows[column] == arguments[column]]
    chosen.table = rows
    if name := arguments.get("dataset"):
        chosen.subjects = {name: curves.subjects[name]}
        chosen.fixed = [record for record in curves.fixed if record["dataset"] == name]
    return chosen.warnings


def with_chemical_accuracy(plot: hv.Overlay, quantity: str = "energy", unit: str = "eV") -> hv.Overlay:
    """Adds a line at 1 kcal/mol, or 1 kcal/mol/Å, to a plot of errors. The axis grows to reach it.

    Args:
        plot: A plot from `mlpexplorer.plots.curves`.
        quantity: The plot's quantity, "energy" or "force".
        unit: The plot's unit, "eV" or "kcal/mol".

    Returns:
        The plot with the line.
    """
    options = dict(plot.opts.get("plot").kwargs)
    axes = Axis("", limits=options["xlim"]), Axis("", True, options["yticks"], options["ylim"])
    level = chart_with_chemical_accuracy(Chart([], *axes), quantity, unit)
    options |= {"ylim": level.y.limits, "yticks": list(level.y.ticks)}
    return (plot * level.overlay().values()[0]).opts(**options)


def plotted_points(plot: hv.Overlay) -> pd.DataFrame:
    """Lists the numbers behind a plot.

    Args:
        plot: A plot from `mlpexplorer.plots.curves`.

    Returns:
        A row for each point, with its `series`. The other two columns have the names and units of the axes.
    """
    options = plot.opts.get("plot").kwargs
    points = [(each.label, *xy) for each in plot if type(each) is hv.Scatter for xy in each.array(["x", "y"])]
    if not options["logx"]:  # the points stand beside the ticks of their categories
        points = [(series, options["xticks"][round(x)][1], y) for series, x, y in points]
    return pd.DataFrame(points, columns=["series", options["xlabel"].partition("\n")[0], options["ylabel"]])


def chart_with_chemical_accuracy(chart: Chart, quantity: str, unit: str) -> Chart:
    level, y = energy_scale(unit) * CHEMICAL_ACCURACY, chart.y
    assert y.limits
    if not y.limits[0] < level < y.limits[1]:
        y = log_axis(y.label, [*y.limits, level])
    name = "1 kcal/mol/Å" if quantity == "force" else "chemical accuracy"
    line = Line(chart.x.limits, [level] * 2, SeriesStyle("#d97706", dash="dashed"), name, 2)
    return replace(chart, layers=[*chart.layers, line], y=y)

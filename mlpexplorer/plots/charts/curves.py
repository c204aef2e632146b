"""The charts behind the functions of the same names in `plots.curves`, which describe them."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from mlpexplorer.advice.from_study import SERIES, error_column, label_prices, untrained_error
from mlpexplorer.curves.result import KEY, LearningCurves
from mlpexplorer.errors import InputError
from mlpexplorer.plots.charts.chart import Band, Chart, Layer, Line, Points, strokes
from mlpexplorer.plots.figure import Axis, SeriesStyle, log_axis
from mlpexplorer.plots.method_styles import series, trained_on
from mlpexplorer.plots.style import GREY, INK
from mlpexplorer.plots.units import energy_scale, error_scale, error_unit

_SIZE_LABEL = "Training frames, validation included"
_CATEGORY_WIDTH = 0.76  # of the room for one category, over which its methods are spread
_MOST_TICKS = 9  # that fit along an axis; sizes that are closer together give way to round numbers
_MARKER_SIZES = 5, 19  # pixels, for the smallest and the largest training set
_ARROW_WIDTH, _ARROW_HEIGHTS = 0.006, (0.02, 0.06, 0.08)  # above a lower bound, as shares of the axes
_LEVEL_NAMES = 40  # characters in all names of data sets, beyond which the names are slanted


def _conditions(
    column: str, dataset: str | None = None, size: int | None = None, forces: bool | None = None
) -> str:
    words = {"force_rmse": " that has a force error", "stress_rmse": " that has a stress error"}.get(
        column, ""
    )
    words += f" on {dataset}" * (dataset is not None) + f" of {size} frames" * (size is not None)
    return words + {None: "", True: ", trained on forces", False: ", trained on energies only"}[forces]


def _mean_and_band(curves: LearningCurves, column: str, scale: float, **equal: Any) -> pd.DataFrame:
    """The scaled mean of a column over the repeats, with the `low` and `high` edges of its band.

    `fit` is the table's row of the first repeat.
    """
    rows = curves.summary(column, **equal)
    if rows.empty:
        raise InputError(f"The study has no fit to plot{_conditions(column, **equal)}.")
    firsts = curves.succeeded(**equal).dropna(subset=column).drop_duplicates(KEY[:-1]).index
    rows = rows.assign(mean=scale * rows["mean"], std=scale * rows["std"].fillna(0), fit=firsts)
    # A logarithmic axis has no place for zero.
    return rows.assign(
        low=np.maximum(rows["mean"] - rows["std"], rows["mean"] / 5), high=rows["mean"] + rows["std"]
    )


def _errors(curves: LearningCurves, quantity: str, unit: str, **equal: Any) -> tuple[pd.DataFrame, str]:
    """The errors in `unit` with their training `seconds`, and the label of their axis."""
    rows = _mean_and_band(curves, error_column(quantity), error_scale(quantity, unit), **equal)
    times = curves.summary(curves.timing("train"), **equal)[[*KEY[:-1], "mean"]]
    rows = rows.merge(times.rename(columns={"mean": "seconds"}), on=KEY[:-1])
    wholes = {curves.subjects[name]["whole"] for name in rows.dataset}
    shown_in = error_unit(quantity, unit, wholes.pop() if len(wholes) == 1 else "frame")
    return rows, f"{quantity.partition('_')[0].title()} RMSE ({shown_in})"


def _time_unit(curves: LearningCurves) -> str:
    return "s on one core" if curves.cpu_clock else "s"


def time_scale(curves: LearningCurves, stage: str, dataset: str) -> float:
    """The factor from a stored time to the plotted one. Prediction times are plotted for 1000 frames."""
    return 1 if stage == "train" else 1000 / curves.subjects[dataset]["counts"]["test"]


def _size_axis(rows: pd.DataFrame) -> Axis:
    sizes = np.unique(rows["size"])
    crowded = len(sizes) > 2 and np.diff(np.log(sizes)).min() < np.log(sizes[-1] / sizes[0]) / _MOST_TICKS
    return log_axis(_SIZE_LABEL, sizes, [] if crowded else sizes)


def _series_layers(
    curves: LearningCurves, rows: pd.DataFrame, x: str, bands: bool = True, size: Any = None
) -> list[Layer]:
    under: list[Layer] = []
    over: list[Layer] = []
    for label, style, group in series(curves, rows):
        if bands and len(group) > 1:
            under.append(Band(group[x], group.low, group.high, style.colour))
        elif bands:
            under.append(strokes(group[[x, "low", x, "high"]].to_numpy(), style.colour))
        over.append(Line(group[x], group["mean"], style, label))
        diameters = size(group["size"]) if size else 8
        over.append(Points(group[x], group["mean"], style, label, diameters, group.get("fit")))
    return under + over


def _reference_lines(curves: LearningCurves, dataset: str, column: str, scale: float, x: Axis) -> list[Line]:
    """A level line for each fixed model that has this column. It keeps its style from plot to plot."""
    lines = []
    for place, row in enumerate(curves.references[curves.references.dataset == dataset].itertuples()):
        if not pd.isna(level := getattr(row, column)):
            style = SeriesStyle([INK, GREY][place // 3 % 2], dash=["dotted", "dashdot", "dashed"][place % 3])
            shifted = ", zero shifted" * (row.shifted and column.startswith("energy"))
            lines.append(Line(x.limits, [scale * level] * 2, style, f"{row.reference} (fixed{shifted})"))
    return lines


def error_against_size(
    curves: LearningCurves,
    quantity: str = "energy",
    dataset: str | None = None,
    forces: bool | None = None,
    unit: str = "eV",
) -> Chart:
    name = curves.choose(dataset)
    rows, label = _errors(curves, quantity, unit, dataset=name, forces=forces)
    x, scale = _size_axis(rows), error_scale(quantity, unit)
    fixed = _reference_lines(curves, name, error_column(quantity), scale, x)
    layers, levels = [*_series_layers(curves, rows, "size"), *fixed], [line.y[0] for line in fixed]
    baseline = scale * untrained_error(curves, quantity, name)
    if rows["mean"].max() > baseline / 2:  # far above all curves, the line would only squeeze them
        levels.append(baseline)
        layers.insert(0, Line(x.limits, [baseline] * 2, SeriesStyle("#d1d5db"), "nothing learnt", 4))
    return Chart(layers, x, log_axis(label, [*rows.low, *rows.high, *levels]), name + trained_on(rows))


def error_against_time(
    curves: LearningCurves,
    quantity: str = "energy",
    dataset: str | None = None,
    forces: bool | None = None,
    unit: str = "eV",
    sizes: bool = False,
) -> Chart:
    name = curves.choose(dataset)
    rows, label = _errors(curves, quantity, unit, dataset=name, forces=forces)
    counts = np.unique(rows["size"])

    def diameter(size: Any) -> np.ndarray:
        return np.interp(np.log(size), np.log(counts[[0, -1]]), _MARKER_SIZES)

    layers = _series_layers(curves, rows, "seconds", bands=False, size=diameter if sizes else None)
    key = f"\nMarkers grow from {counts[0]:,} to {counts[-1]:,} training frames" * sizes
    x = log_axis(f"Training time ({_time_unit(curves)}){key}", rows.seconds)
    return Chart(layers, x, log_axis(label, rows["mean"]), name + trained_on(rows))


def time_against_size(
    curves: LearningCurves, stage: str = "train", dataset: str | None = None, forces: bool | None = None
) -> Chart:
    if stage not in ("train", "predict"):
        raise InputError(f'The stage is "train" or "predict", not {stage!r}.')
    name = curves.choose(dataset)
    scale = time_scale(curves, stage, name)
    rows = _mean_and_band(curves, curves.timing(stage), scale, dataset=name, forces=forces)
    label = "Training time" if stage == "train" else "Time to predict 1000 frames"
    x = _size_axis(rows)
    fixed = _reference_lines(curves, name, curves.timing(stage), scale, x) if stage == "predict" else []
    y = log_axis(f"{label} ({_time_unit(curves)})", [*rows.low, *rows.high, *(line.y[0] for line in fixed)])
    return Chart([*_series_layers(curves, rows, "size"), *fixed], x, y, name + trained_on(rows))


def stability_against_size(
    curves: LearningCurves, dataset: str | None = None, forces: bool | None = None
) -> Chart:
    if not (run := curves.stability):
        raise InputError("The study has scored no dynamics. Run its fits again with stability=True.")
    name, column = curves.choose(dataset), "stable_femtoseconds"
    rows = _mean_and_band(curves, column, 1, dataset=name, forces=forces)
    runs = curves.succeeded(dataset=name, forces=forces).dropna(subset=column).groupby(KEY[:-1], sort=False)
    rows = rows.assign(low=runs[column].min().to_numpy(), high=runs[column].max().to_numpy())
    x, top = _size_axis(rows), max(run.femtoseconds, rows.high.max())
    assert x.limits
    layers: list[Layer] = [
        Line(x.limits, [run.femtoseconds] * 2, SeriesStyle(GREY, dash="dotted"), "end of the run")
    ]
    if len(bounds := rows[runs.stable_to_end.any().to_numpy(bool)]):
        wide = (x.limits[1] / x.limits[0]) ** _ARROW_WIDTH
        tail, barb, tip = (top * share for share in _ARROW_HEIGHTS)
        arrows = [
            (size * side, mean + start, size, mean + tip)
            for size, mean in zip(bounds["size"], bounds["mean"], strict=True)
            for side, start in ((1, tail), (wide, barb), (1 / wide, barb))
        ]
        layers.append(replace(strokes(arrows, INK), label="↑ a lower bound: a run was stable to its end"))
    y = Axis(f"Stable time at {run.temperature:g} K (fs)", limits=(-0.03 * top, 1.12 * top))
    return Chart([*layers, *_series_layers(curves, rows, "size")], x, y, name + trained_on(rows))


def error_against_cost(
    curves: LearningCurves,
    energy_seconds: float,
    forces_seconds: float,
    quantity: str = "energy",
    dataset: str | None = None,
    unit: str = "eV",
) -> Chart:
    name, prices = curves.choose(dataset), label_prices(energy_seconds, forces_seconds)
    rows, label = _errors(curves, quantity, unit, dataset=name)
    rows["cost"] = rows["size"] * rows.forces.map(prices) + rows.seconds
    title = f"{name}, at {energy_seconds:g} s for an energy and {forces_seconds:g} s with forces"
    x = log_axis("Time to label and to train (s)", rows.cost)
    return Chart(_series_layers(curves, rows, "cost", bands=False), x, log_axis(label, rows["mean"]), title)


def _categories(label: str, names: list[str]) -> Axis:
    return Axis(label, ticks=list(enumerate(names)), limits=(-0.5, len(names) - 0.5))


def _offsets(rows: pd.DataFrame) -> np.ndarray:
    """The horizontal shift of each series within a category."""
    count = len(rows.drop_duplicates(SERIES))
    return _CATEGORY_WIDTH * ((np.arange(count) + 0.5) / count - 0.5)


def across_datasets(
    curves: LearningCurves,
    quantity: str = "energy",
    size: int | None = None,
    forces: bool | None = None,
    unit: str = "eV",
) -> Chart:
    rows, label = _errors(curves, quantity, unit, size=size, forces=forces)
    size = rows.groupby("size").dataset.nunique().iloc[::-1].idxmax()
    rows, layers = rows[rows["size"] == size], list[Layer]()
    names = list(rows.dataset.unique())
    for offset, (name, style, group) in zip(_offsets(rows), series(curves, rows), strict=True):
        x = group.dataset.map(names.index) + offset
        layers.append(strokes(zip(x, group.low, x, group.high, strict=True), style.colour))
        layers.append(Points(x, group["mean"], style, name, ids=group.fit))
    y = log_axis(label, [*rows.low, *rows.high])
    slant = 30 * (sum(map(len, names)) > _LEVEL_NAMES)
    return Chart(layers, _categories("Data set", names), y, f"{size:,} frames{trained_on(rows)}", slant)


def comparable_fits(curves: LearningCurves, quantity: str, forces: bool | None) -> pd.DataFrame:
    """The fits of those methods and sizes that cover every data set. The easy sets alone would flatter."""
    rows = curves.succeeded(forces=forces).dropna(subset=error_column(quantity))
    return rows[rows.groupby([*SERIES, "size"]).dataset.transform("nunique") == rows.dataset.nunique()]


def boxes_by_size(
    curves: LearningCurves, quantity: str = "energy", forces: bool | None = None, unit: str = "eV"
) -> Chart:
    _, label = _errors(curves, quantity, unit, forces=forces)
    rows = comparable_fits(curves, quantity, forces)
    if rows.empty:
        raise InputError("No method has errors on every data set at one size, so no boxes would compare.")
    rows = rows.assign(error=error_scale(quantity, unit) * rows[error_column(quantity)])
    sizes, offsets, layers = sorted(rows["size"].unique()), _offsets(rows), list[Layer]()
    half = 0.4 * _CATEGORY_WIDTH / len(offsets)
    for offset, (name, style, group) in zip(offsets, series(curves, rows), strict=True):
        medians = []
        for size, errors in group.groupby("size").error:
            x = sizes.index(size) + offset
            low, first, median, third, high = errors.quantile(np.linspace(0, 1, 5))
            layers.append(Band([x - half, x + half], [first] * 2, [third] * 2, style.colour, 0.35))
            marks = [(x, low, x, first), (x, third, x, high), (x - half, median, x + half, median)]
            layers.append(strokes(marks, style.colour))
            medians.append((x, median))
        layers.append(Points([x for x, _ in medians], [y for _, y in medians], style, name, 6))
    count = rows.dataset.nunique()
    title = (f"{count} data sets" if count > 1 else rows.dataset.iloc[0]) + trained_on(rows)
    return Chart(
        layers, _categories(_SIZE_LABEL, [f"{size:,}" for size in sizes]), log_axis(label, rows.error), title
    )


def gap_against_size(
    curves: LearningCurves,
    dihedral: Any = 0,
    dataset: str | None = None,
    forces: bool | None = None,
    unit: str = "eV",
) -> Chart:
    name, found = curves.choose(dataset), curves.conformers(dihedral, dataset)
    fits = curves.gap_errors(dihedral, dataset)
    fits = fits if forces is None else fits[fits.forces == forces]
    if fits.empty:
        raise InputError(
            f"There is no gap to plot: {found.dihedral} has one cluster, or no such fit succeeded."
        )
    fits = fits.assign(error=energy_scale(unit) * fits.gap_error.abs())
    rows = fits.groupby([*KEY[:-1], "family"], sort=False).error.agg(["mean"]).reset_index()
    y = log_axis(f"Error in the gap between clusters ({unit})", rows["mean"])
    title = f"{name}, {found.dihedral}{trained_on(rows)}"
    return Chart(_series_layers(curves, rows, "size", bands=False), _size_axis(rows), y, title)

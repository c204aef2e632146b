"""Charts of a run of dynamics."""

import numpy as np
import pandas as pd

from mlpexplorer.plots.charts.chart import Chart, Layer, Line, bars
from mlpexplorer.plots.figure import Axis, SeriesStyle
from mlpexplorer.plots.style import PREDICTED, TRUE


def time_trace(femtoseconds: np.ndarray, values: np.ndarray, label: str, end: float) -> Chart:
    """Values against time, up to `end`. The vertical axis reaches zero."""
    low, high = min(values.min(), 0), max(values.max(), 0)
    margin = 0.06 * (high - low) or 0.5
    line = Line(femtoseconds, values, SeriesStyle(PREDICTED), width=1.2)
    axes = Axis("Time (fs)", limits=(0, end)), Axis(label, limits=(low - margin, high + margin))
    return Chart([line], *axes)


def distribution(run: pd.Series, data: pd.Series, label: str, ticks: range | None = None) -> Chart:
    """The shares of `diagnostics.distributions` as bars for the run, and an outline for the test frames."""
    centres = run.index.to_numpy()
    half = (centres[1] - centres[0]) / 2
    edges = np.append(centres - half, centres[-1] + half)
    outline = bars(edges, 100 * data.to_numpy(), TRUE, 1)
    layers: list[Layer] = [
        bars(edges, 100 * run.to_numpy(), PREDICTED, 0.55, "this run"),
        Line(outline.x, outline.high, SeriesStyle(TRUE), "the test frames", 1.2),
    ]
    x = Axis(label, ticks=[(tick, str(tick)) for tick in ticks or ()], limits=(edges[0], edges[-1]))
    return Chart(layers, x, Axis("Share (%)", limits=(0, 105 * max(run.max(), data.max()) or 1)))

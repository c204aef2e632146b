"""Charts of a data set's frames, and of a model's errors on them."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.plots.charts.chart import Chart, Layer, Line, Points, bars
from mlpexplorer.plots.figure import Axis, SeriesStyle, log_axis
from mlpexplorer.plots.style import GREY, INK, PREDICTED
from mlpexplorer.plots.units import energy_scale, error_scale, error_unit
from mlpexplorer.potentials.base import Step
from mlpexplorer.potentials.offsets import element_offsets, frame_offsets, isolated_frames

MOST_DRAWN = 4000  # points in a plot; more would make the browser slow
_WORST_DRAWN = MOST_DRAWN // 8  # of those, the largest errors; more would misrepresent the typical error
_OFFSET_FRAMES = 50_000  # frames to fit element energies on; more take time and hardly change them


def thin_errors(errors: np.ndarray) -> np.ndarray:
    """Indices of the errors to draw: all if they are few, or else the largest and a sample of the rest."""
    worst, rest = np.split(np.argsort(-np.abs(errors)), [_WORST_DRAWN])
    return np.r_[worst, np.random.default_rng(0).permutation(rest)[: MOST_DRAWN - _WORST_DRAWN]]


def thin_series(values: np.ndarray) -> np.ndarray:
    """Indices of the points to draw of a long series: the first, lowest and highest of each stretch."""
    known = np.flatnonzero(~np.isnan(values))
    if len(known) <= MOST_DRAWN:
        return known
    stretches = np.array_split(known, MOST_DRAWN // 3)
    return np.unique(
        [(part[0], part[values[part].argmin()], part[values[part].argmax()]) for part in stretches]
    )


def relative_energies(data: Dataset) -> np.ndarray:
    """Energies above the sum of fitted element energies, or NaN for isolated atoms.

    For frames of one composition, that offset is the mean energy.
    """
    assert data.energies is not None
    bonded = ~isolated_frames(data) & ~np.isnan(data.energies)
    if not bonded.any():
        return np.full(len(data), np.nan)
    offsets = element_offsets(data[np.flatnonzero(bonded)[:: bonded.sum() // _OFFSET_FRAMES + 1]])
    return np.where(bonded, data.energies - frame_offsets(offsets, data), np.nan)


def _limits(values: Any) -> tuple[float, float]:
    low, high = np.nanmin(values), np.nanmax(values)
    margin = 0.05 * (high - low) or 0.5
    return low - margin, high + margin


def _cloud(x: np.ndarray, y: np.ndarray, size: int, ids: np.ndarray | None = None) -> Points:
    return Points(x, y, SeriesStyle(PREDICTED), size=size, ids=ids, faint=True)


def _thinning_note(drawn: np.ndarray, total: int, kept: str) -> str:
    return f"{len(drawn):,} of {total:,} points, with the {kept}" if len(drawn) < total else ""


def energy_trace(energies: np.ndarray, unit: str) -> Chart:
    """The `relative_energies` against the frame number. At least one must be known."""
    shown, drawn = energy_scale(unit) * energies, thin_series(energies)
    x = Axis("Frame", limits=_limits([0, len(energies) - 1]))
    y = Axis(f"Energy − offset ({unit})", limits=_limits(shown[drawn]))
    title = _thinning_note(drawn, int(np.sum(~np.isnan(energies))), "extremes")
    return Chart([_cloud(drawn, shown[drawn], 3, drawn)], x, y, title)


def parity(true: np.ndarray, errors: np.ndarray, owners: np.ndarray, quantity: str, unit: str) -> Chart:
    """Predicted against true values. `owners` has the frame of each.

    `quantity` is "energy" for energies above an offset, or "force" or "stress" for their components.
    """
    drawn = thin_errors(errors)
    x, y = error_scale(quantity, unit) * np.array([true, true + errors])[:, drawn]
    name = (
        f"energy − offset ({unit})" if quantity == "energy" else f"{quantity} ({error_unit(quantity, unit)})"
    )
    limits = _limits([x, y])
    layers = Line(limits, limits, SeriesStyle(GREY), width=1), _cloud(x, y, 4, owners[drawn])
    axes = Axis(f"True {name}", limits=limits), Axis(f"Predicted {name}", limits=limits)
    return Chart(layers, *axes, _thinning_note(drawn, len(true), "worst"))


def error_histogram(errors: np.ndarray, label: str, counted: str) -> Chart:
    """The `errors` are in the unit that `label` names, and `counted` labels the vertical axis."""
    counts, edges = np.histogram(errors, int(np.clip(np.sqrt(len(errors)), 5, 60)))
    axes = Axis(label, limits=_limits(edges)), Axis(counted, limits=(0, 1.05 * counts.max()))
    return Chart([bars(edges, counts, PREDICTED, 0.7)], *axes)


def steps_with(steps: Sequence[Step], quantity: str) -> list[Step]:
    """The steps whose error in "energy" or "force" is positive and finite, as a logarithmic axis needs."""
    return [step for step in steps if 0 < (getattr(step, f"{quantity}_rmse") or 0) < np.inf]


def training_curve(
    steps: Sequence[Step], quantity: str, unit: str, reference: tuple[str, float] | None = None
) -> Chart:
    """The validation RMSE of "energy" or "force" at each epoch or trial. At least one step must have it.

    `reference` is the label and the RMSE of a level line.
    """
    known = steps_with(steps, quantity)
    numbers = np.array([step.number for step in known])
    errors = energy_scale(unit) * np.array([getattr(step, f"{quantity}_rmse") for step in known])
    x = "Epoch" if known[0].stage == "epoch" else "Trial of the kernel's settings"
    y = f"Validation {quantity} RMSE ({unit}{'/Å' if quantity == 'force' else ' per frame'})"
    lowest = Line(numbers, np.minimum.accumulate(errors), SeriesStyle(PREDICTED))
    across = Axis(x, limits=(0, max(int(numbers.max()) + 1, 10)))
    layers: list[Layer] = [lowest, _cloud(numbers, errors, 6)]
    levels = [*errors]
    if reference:
        levels.append(energy_scale(unit) * reference[1])
        layers.append(Line(across.limits, levels[-1:] * 2, SeriesStyle(INK, dash="dotted"), reference[0]))
    return Chart(layers, across, log_axis(y, levels))

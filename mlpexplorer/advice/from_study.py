"""What a finished study says: frames for a target error, the best use of a time budget, and of forces."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import pandas as pd

from mlpexplorer.advice.power_law import REACH, Curve
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.curves.scores import baseline
from mlpexplorer.errors import InputError
from mlpexplorer.settings import positive

SERIES = ["method", "forces", "sampling"]  # the columns that identify a curve
QUANTITIES = {"energy": "energy_rmse", "energy_per_atom": "energy_rmse_per_atom"}
QUANTITIES |= {"force": "force_rmse", "stress": "stress_rmse"}
_MOST_GROWTH = 3  # no fit's time grows faster than the cube of its size; a steeper slope is noise


def error_column(quantity: str) -> str:
    if quantity not in QUANTITIES:
        raise InputError(f"The quantity is one of {', '.join(QUANTITIES)}, not {quantity!r}.")
    return QUANTITIES[quantity]


def untrained_error(curves: LearningCurves, quantity: str, dataset: str) -> float:
    """The RMSE of a model that has learnt nothing. An early study has not stored that of the stress."""
    stored, column = curves.subjects[dataset]["baseline"], error_column(quantity)
    return (stored if column in stored else baseline(curves.test_data(dataset)))[column]


def _fits_with_errors(curves: LearningCurves, quantity: str, dataset: str | None) -> pd.DataFrame:
    rows = curves.succeeded(dataset=curves.choose(dataset))
    rows = rows.assign(error=rows[error_column(quantity)], seconds=rows[curves.timing("train")])
    if (rows := rows.dropna(subset="error")).empty:
        raise InputError(f"The study has no {quantity} errors on {curves.choose(dataset)}.")
    return rows


def frames_needed(
    curves: LearningCurves, target: float, quantity: str = "energy", dataset: str | None = None
) -> pd.DataFrame:
    """Estimate the training frames that each method needs for an error, from a power law through its curve.

    Args:
        curves: The study. Curves of only one size are left out.
        target: The RMSE to reach, in eV, eV/Å or eV/Å³.
        quantity: "energy", "energy_per_atom", "force" or "stress".
        dataset: The data set's name; by default the first.

    Returns:
        One row for each curve, fewest `frames` first, and among equals the lowest error. `low` and `high`
        bound a 90% interval. Infinity stands for more than ten times the `largest` size, and NaN for a curve
        that has not begun to fall. `train_seconds` is the expected time of that fit.
    """
    target, found = positive("The target", target), []
    name = curves.choose(dataset)
    for key, rows in _fits_with_errors(curves, quantity, dataset).groupby(SERIES, sort=False):
        if rows["size"].nunique() > 1:
            tested, untrained = (
                curves.subjects[name]["counts"]["test"],
                untrained_error(curves, quantity, name),
            )
            curve = Curve(rows["size"].to_numpy(), rows.error.to_numpy(), tested, untrained)
            need, largest = curve.need(target), rows["size"].max()
            error = np.interp(np.fmin(need.frames, largest), [*curve.means], [*curve.means.values()])
            found.append((*key, *need, largest, _train_seconds(rows, need.frames), error))
    if not found:
        raise InputError(
            "A power law needs a method with errors at two sizes or more. Add a size to the study."
        )
    columns = [*SERIES, "frames", "low", "high", "slope", "largest", "train_seconds"]
    table = pd.DataFrame(found, columns=[*columns, "error"])
    return table.sort_values(["frames", "error", "train_seconds"], ignore_index=True)[columns]


def _train_seconds(rows: pd.DataFrame, size: float) -> float:
    times = rows.groupby("size").seconds.mean()
    return interpolate_time(times.index.to_numpy(), times.to_numpy(), size)


def interpolate_time(sizes: np.ndarray, seconds: np.ndarray, size: float, least_growth: float = 1.0) -> float:
    """The time of a fit of this `size`, from the `seconds` at rising `sizes`, on logarithmic axes.

    Beyond the last size it grows with the last measured power, or with `least_growth` if that is higher.
    """
    x, y = np.log(sizes), np.log(np.maximum(seconds, 1e-6))
    growth = np.clip((y[-1] - y[-2]) / (x[-1] - x[-2]) if len(x) > 1 else 0, least_growth, _MOST_GROWTH)
    return float(np.exp(np.interp(np.log(size), x, y) + growth * np.maximum(0, np.log(size) - x[-1])))


def best_within(
    curves: LearningCurves, seconds: float, quantity: str = "energy", dataset: str | None = None
) -> pd.DataFrame:
    """Find what each method achieves within a training time, among the sizes that were measured.

    Args:
        curves: The study.
        seconds: The time that one fit may take.
        quantity: "energy", "energy_per_atom", "force" or "stress".
        dataset: The data set's name; by default the first.

    Returns:
        For each curve, its best `size` with the `error` and `std` (eV and Å) and `train_seconds`. The
        lowest error comes first.
    """
    groups = _fits_with_errors(curves, quantity, dataset).groupby([*SERIES, "size"], sort=False)
    points = groups.agg(error=("error", "mean"), std=("error", "std"), train_seconds=("seconds", "mean"))
    affordable = points[points.train_seconds <= positive("The time budget", seconds)].reset_index()
    return affordable.sort_values(["error", "train_seconds"]).drop_duplicates(SERIES).reset_index(drop=True)


@dataclass(frozen=True, eq=False)
class Payoff:
    """Whether forces are worth their cost.

    Attributes:
        verdict: The cheaper labels, or "unclear" if the intervals of the two costs overlap.
        routes: The cheapest curve with forces and the cheapest without. They have the columns of
            `frames_needed`, and `cost`, `cost_low` and `cost_high` in seconds.
    """

    verdict: Literal["forces", "energies", "unclear"]
    routes: pd.DataFrame


def forces_payoff(
    curves: LearningCurves,
    target: float,
    energy_seconds: float,
    forces_seconds: float,
    quantity: str = "energy",
    dataset: str | None = None,
) -> Payoff:
    """Compare the time for labels and training that an error takes, with forces and without.

    Args:
        curves: A study made with `forces="both"`.
        target: The RMSE to reach, in eV, eV/Å or eV/Å³.
        energy_seconds: The time to calculate one frame's energy.
        forces_seconds: The time to calculate its energy and its forces.
        quantity: "energy", "energy_per_atom", "force" or "stress".
        dataset: The data set's name; by default the first.

    Returns:
        The verdict, and the two costs behind it.
    """
    prices = label_prices(energy_seconds, forces_seconds)
    routes, rows = (
        frames_needed(curves, target, quantity, dataset),
        _fits_with_errors(curves, quantity, dataset),
    )
    if routes.forces.nunique() < 2:
        raise InputError('That needs curves with and without forces. Run the study with forces="both".')
    series = rows.groupby(SERIES)
    # Even the low end may lie beyond the reach of the fit, which then bounds it.
    bounds = {"cost": routes.frames, "cost_low": np.minimum(routes.low, REACH * routes.largest)}
    for name, frames in (bounds | {"cost_high": routes.high}).items():
        routes[name] = [
            count * prices[key[1]] + (_train_seconds(series.get_group(key), count) if count else 0)
            for key, count in zip(routes[SERIES].itertuples(index=False, name=None), frames, strict=True)
        ]
    low, high = (routes.groupby("forces")[name].min() for name in ("cost_low", "cost_high"))
    best = routes.sort_values(["cost", "cost_low"]).drop_duplicates("forces").reset_index(drop=True)
    if high[True] < low[False]:
        return Payoff("forces", best)
    return Payoff("energies" if high[False] < low[True] else "unclear", best)


def label_prices(energy_seconds: float, forces_seconds: float) -> dict[bool, float]:
    """The seconds for one frame's labels, by whether they include forces."""
    prices = {False: positive("The time for an energy", energy_seconds)}
    prices[True] = positive("The time for an energy with forces", forces_seconds)
    if prices[True] < prices[False]:
        raise InputError("The time for a label with forces includes its energy, so it cannot be the shorter.")
    return prices

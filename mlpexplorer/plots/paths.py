"""Several searches side by side."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import holoviews as hv
import numpy as np
import pandas as pd

from mlpexplorer.calculators.identity import describe
from mlpexplorer.plots.figure import Axis, SeriesStyle, figure, legend_below, line, log_axis, points
from mlpexplorer.plots.search import SMALLEST_DRAWN, path_limits, smooth_profile
from mlpexplorer.plots.style import CATEGORIES, GREY
from mlpexplorer.plots.units import energy_scale, energy_text
from mlpexplorer.search.geometry.free_coordinates import largest_force
from mlpexplorer.search.result import Search

Classics = Mapping[str, Mapping[str, Any] | Sequence[Mapping[str, Any]]]


def _classics_of(classics: Classics, name: str) -> Sequence[Mapping[str, Any]]:
    found = classics.get(name, [])
    return [found] if isinstance(found, Mapping) else found


def compare_barriers(searches: Mapping[str, Search], classics: Classics, unit: str = "eV") -> pd.DataFrame:
    """Tabulates each search's last confirmed barrier, and the true calls that it had taken by then.

    Args:
        searches: The searches, by the names for their rows.
        classics: As for `compare_calls`.
        unit: "eV" or "kcal/mol".

    Returns:
        A row of text for each search and each classic NEB.
    """
    energy_scale(unit)  # refuses any other unit
    searches = {name: search.confirmed or search for name, search in searches.items()}

    def energy(value: float | None, otherwise: str) -> str:
        return otherwise if value is None else energy_text(value, unit)

    rows = []
    for name, search in searches.items():
        system = search.initial.get_chemical_formula(), describe(search.calculator)
        found = energy(search.barrier, f"none: {search.status.replace('-', ' ')}")
        effective = energy(search.effective_barrier, "")
        rows.append([name, "ML-NEB", found, effective, search.calls, f"{search.fmax:g}", *system])
        for classic in _classics_of(classics, name):
            found, fmax = energy(classic["barrier"], "none: unfinished"), classic.get("fmax", search.fmax)
            rows.append([name, "classic NEB", found, "", classic["calls"], f"{fmax:g}", *system])
    titles = ["Run", "Method", f"Barrier ({unit})", f"Effective barrier ({unit})", "True calls"]
    table = pd.DataFrame(rows, columns=[*titles, "fmax (eV/Å)", "System", "Calculator"]).astype(str)
    differ = any("Effective barrier" in search.energies() for search in searches.values())
    return table if differ else table.drop(columns=titles[3])


def compare_profiles(searches: Mapping[str, Search], unit: str = "eV") -> hv.Overlay:
    """Overlays each search's confirmed energy profile, or else its last. Only the diamonds are true energies.

    Args:
        searches: The searches, by the names for the legend.
        unit: "eV" or "kcal/mol".

    Returns:
        The plot.
    """
    scale, layers = energy_scale(unit), []
    searches = {name: search.confirmed or search for name, search in searches.items()}
    for place, (name, search) in enumerate(searches.items()):
        step, colour = search.iterations[-1], CATEGORIES[place % len(CATEGORIES)]
        distances, energies, _ = smooth_profile(step)
        style = SeriesStyle(colour, "diamond", dash="solid" if search.converged else "dotted")
        true = step.distances[step.is_true], scale * step.best_known()[0][step.is_true]
        layers += [line(distances, scale * energies, style, name), points(*true, style, name, 12)]
    length = max(search.iterations[-1].distances[-1] for search in searches.values())
    x = Axis("Distance along the path (Å)", limits=path_limits(length))
    return legend_below(figure(layers, x, Axis(f"Energy ({unit})")))


def compare_calls(searches: Mapping[str, Search], classics: Classics, unit: str = "eV") -> hv.Overlay:
    """Plots the largest true force against the true calls that each search has spent.

    Args:
        searches: The searches, by the names for the legend.
        classics: Results of `classic_neb` as dicts, or lists of such, under the names of their searches.
        unit: "eV" or "kcal/mol".

    Returns:
        The plot. Of several classic NEBs for one search, it has the last.
    """
    scale, layers = energy_scale(unit), []
    seen = [(1, scale * search.fmax) for search in searches.values()]
    for place, (name, search) in enumerate(searches.items()):
        colour = CATEGORIES[place % len(CATEGORIES)]
        answers = sorted(
            (answer.number, largest_force(answer.forces))
            for step in search.iterations
            for answer in step.answers.values()
        )
        curves = {name: (SeriesStyle(colour, "diamond"), *np.reshape(answers, (-1, 2)).T)}
        for classic in _classics_of(classics, name)[-1:]:
            style = SeriesStyle(colour, filled=False, dash="dashed")
            curves[f"{name}, classic NEB"] = style, classic["steps"], classic["forces"]
        for label, (style, calls, sizes) in curves.items():
            shown = scale * np.clip(np.array(sizes, float), SMALLEST_DRAWN, None)
            layers += [line(calls, shown, style, label), points(calls, shown, style, label, 7)]
            seen += zip(calls, shown, strict=True)
    calls_seen, forces_seen = np.transpose(seen)
    x = log_axis("True calls", calls_seen)
    x = replace(x, ticks=[tick for tick in x.ticks if tick[0] >= 1])
    for fmax in {search.fmax for search in searches.values()}:
        layers.append(line(x.limits, [scale * fmax] * 2, SeriesStyle(GREY, dash="dotted"), "fmax"))
    return legend_below(figure(layers, x, log_axis(f"Largest force ({unit}/Å)", forces_seen)))

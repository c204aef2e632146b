"""Searches side by side, and beside classic NEB."""

from collections.abc import Mapping
from typing import Any

import panel as pn

from mlpexplorer.plots.paths import compare_calls, compare_profiles
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.search.calculators import describe
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.parts import column, html, muted, plot_pane, side_by_side, table

_LEGEND = (
    "Diamonds are true energies, and the lines between them are predicted. Calls leave out the end points. "
    "Classic NEB is ASE's climbing-image band of 7 images from IDPP, relaxed by BFGS. Its force is the "
    "largest on the whole band, and ML-NEB's is the true force at the point that it called."
)


def comparison(
    searches: Mapping[str, Search], classics: Mapping[str, Mapping[str, Any]], unit: str
) -> pn.viewable.Viewable:
    def barrier(value: float | None, why: str) -> str:
        return why if value is None else f"{value * ENERGY_UNITS[unit]:.3f}"

    rows = []
    for name, search in searches.items():
        system = [search.initial.get_chemical_formula(), describe(search.calculator)]
        found = barrier(search.barrier, f"none: {search.status.replace('-', ' ')}")
        rows.append([name, "ML-NEB", *system, f"{search.fmax:g}", found, search.calls])
        if classic := classics.get(name):
            found = barrier(classic["barrier"], "none: out of calls")
            rows.append([name, "classic NEB", *system, f"{classic['fmax']:g}", found, classic["calls"]])
    titles = ["Run", "Method", "System", "Calculator", "fmax (eV/Å)", f"Barrier ({unit})", "True calls"]
    height = 320 + 22 * len(rows)
    plots = side_by_side(
        plot_pane(compare_profiles(searches, unit), "compared-profiles", height),
        plot_pane(compare_calls(searches, classics, unit), "compared-calls", height),
    )
    return column(html(table(titles, rows)), plots, html(muted(_LEGEND)))

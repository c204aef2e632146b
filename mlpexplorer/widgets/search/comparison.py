"""Searches side by side, and beside classic NEB."""

from collections.abc import Mapping
from typing import Any

import panel as pn

from mlpexplorer.calculators.identity import describe
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.searching import classic_in
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.watching import stamp
from mlpexplorer.plots.paths import compare_calls, compare_profiles
from mlpexplorer.plots.style import CATEGORIES
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import alert, column, html, muted, placeholder, side_by_side, table
from mlpexplorer.widgets.common.plot_panes import plot_pane
from mlpexplorer.widgets.search.run_list import RunList

_LEGEND = (
    "Diamonds are true energies, and the lines between them are predicted. Calls leave out the end points. "
    "Classic NEB is ASE's climbing-image band of 7 images from IDPP, relaxed by BFGS. Its force is the "
    "largest on the whole band, and ML-NEB's is the true force at the point that it called."
)


class Comparison:
    """Overlays the runs that are ticked in `checkboxes`."""

    def __init__(self, runs: RunList) -> None:
        self._runs, self.checkboxes = runs, controls.checkboxes([])

    def include(self, label: str) -> None:
        controls.set_options(self.checkboxes, list(self._runs.folders))
        if label not in self.checkboxes.value:
            self.checkboxes.value = [*self.checkboxes.value, label]

    @property
    def key(self) -> Any:
        return [
            (label, (folder := self._runs.folders[label]) and stamp(folder))
            for label in self.checkboxes.value
        ]

    def view(self, unit: str) -> pn.viewable.Viewable:
        searches, faults, labels = {}, [], self.checkboxes.value[-len(CATEGORIES) :]
        for label in labels:
            try:
                if (search := self._runs.search(label)) and search.iterations:
                    searches[label] = search
            except InputError as error:
                faults.append(alert(error, failure=True))
        if labels != self.checkboxes.value:
            faults.append(alert(f"The last {len(labels)} of the ticked runs are shown."))
        classics = {label: classic for label in labels if (classic := self._classic(label))}
        shown = (
            _table_and_plots(searches, classics, unit)
            if searches
            else placeholder("No ticked run has a path yet")
        )
        return column(html("".join(faults)), shown)

    def python(self, unit: str) -> str:
        lines = ["from mlpexplorer.plots.paths import compare_calls, compare_profiles"]
        lines += ["from mlpexplorer.search.classic import classic_neb", "searches, classics = {}, {}"]
        for label in self.checkboxes.value:
            lines += [self._runs.python(label), f"searches[{label!r}] = search"]
            if stored := self._classic(label):
                ends = Code("search.initial, search.final, calculator")
                options = {"fmax": stored["fmax"], "max_calls": stored["max_calls"], "reorder": False}
                lines.append(call("classic = classic_neb", ends, **options))
                lines.append(f"classics[{label!r}] = classic._asdict()")
        plots = f"compare_profiles(searches, {unit!r}), compare_calls(searches, classics, {unit!r})"
        return script(*lines, f"mx.show({plots})")

    def _classic(self, label: str) -> dict[str, Any] | None:
        return classic_in(folder) if (folder := self._runs.writable_folder(label)) else None


def _table_and_plots(
    searches: Mapping[str, Search], classics: Mapping[str, Mapping[str, Any]], unit: str
) -> pn.viewable.Viewable:
    def barrier(value: float | None, why: str) -> str:
        return why if value is None else f"{value * ENERGY_UNITS[unit]:.3f}"

    def effective(search: Search | None) -> list[str]:
        """A cell only if some run has an effective barrier that is not its barrier."""
        return [barrier(search.effective_barrier if search else None, "")] * differ

    rows, differ = [], any("Effective barrier" in search.energies() for search in searches.values())
    for name, search in searches.items():
        system = [search.initial.get_chemical_formula(), describe(search.calculator)]
        found = barrier(search.barrier, f"none: {search.status.replace('-', ' ')}")
        rows.append([name, "ML-NEB", *system, f"{search.fmax:g}", found, *effective(search), search.calls])
        if classic := classics.get(name):
            found = barrier(classic["barrier"], "none: out of calls")
            rows.append(
                [
                    name,
                    "classic NEB",
                    *system,
                    f"{classic['fmax']:g}",
                    found,
                    *effective(None),
                    classic["calls"],
                ]
            )
    titles = ["Run", "Method", "System", "Calculator", "fmax (eV/Å)", f"Barrier ({unit})"]
    titles += [*[f"Effective barrier ({unit})"] * differ, "True calls"]
    height = 320 + 22 * len(rows)
    plots = side_by_side(
        plot_pane(compare_profiles(searches, unit), "compared-profiles", height),
        plot_pane(compare_calls(searches, classics, unit), "compared-calls", height),
    )
    return column(html(table(titles, rows)), plots, html(muted(_LEGEND)))

"""The tabs of the curve browser. Each has its own few controls, its view and its Python."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from mlpexplorer.curves.export import as_csv, as_script
from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.diagnostics.dihedrals import Dihedral, rotatable_dihedrals
from mlpexplorer.errors import InputError
from mlpexplorer.jobs.snippets import Code, call
from mlpexplorer.plots.browsing import PLOT_KINDS, STABLE_TIME, chart_with_chemical_accuracy, warnings_for
from mlpexplorer.plots.units import CUSTOMARY, GPA
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import alert, column, html, muted, placeholder, row
from mlpexplorer.widgets.curves import study_views
from mlpexplorer.widgets.curves.conformer_view import ConformerView
from mlpexplorer.widgets.training.chart_pane import ChartPane, captioned
from mlpexplorer.widgets.training.scripts import measure_lines, scale_line, worst_lines

_PRINT_POINTS = (
    "from mlpexplorer.plots.browsing import plotted_points\nprint(plotted_points(plot).to_string())"
)


@dataclass(frozen=True, eq=False)
class Selection:
    """A study and the values of the page's filters."""

    curves: LearningCurves  # with the ticked methods alone
    name: str  # of the study
    methods: list[str]
    dataset: str
    forces: bool | None
    quantity: str
    unit: str
    plain: Callable[[str], str]  # puts a message in the form's words


class StudyTab:
    """One tab. Its `inputs` stay on the page while its view is rebuilt, so they keep the focus."""

    inputs: list[Any]
    remembered: Mapping[str, Any] = {}  # the fields that a reloaded page keeps

    def prepare(self, selection: Selection) -> Any:
        """Adapts the inputs to the study, and returns whatever else the view depends on."""

    def view(self, selection: Selection) -> Any:
        raise NotImplementedError

    def python(self, selection: Selection) -> str:
        raise NotImplementedError


def positive_field(label: str, value: float | None, **params: Any) -> Any:
    return controls.number(label, value=value, start=0, **{"width": 150} | params)


def label_time_fields() -> list[Any]:
    return [positive_field("An energy takes (s)", 60), positive_field("With forces (s)", 120)]


class CurvesTab(StudyTab):
    def __init__(self, open_fit: Callable[[int], None]) -> None:
        self._open_fit, self._label_times = open_fit, label_time_fields()
        self.kind = controls.select("Plot", list(PLOT_KINDS), width=230)
        self._size = controls.select("Training frames", [], width=120)
        self._accuracy_line = controls.checkbox("Chemical accuracy", value=True, width=150, height=22)
        self.inputs = [self.kind, self._size, *self._label_times, self._accuracy_line]
        self.remembered = {each.label: each for each in (self.kind, *self._label_times, self._accuracy_line)}

    def prepare(self, selection: Selection) -> None:
        controls.set_options(
            self.kind, [name for name in PLOT_KINDS if name != STABLE_TIME or selection.curves.stability]
        )
        filters = PLOT_KINDS[self.kind.value].filters
        sizes = sorted(map(int, selection.curves.succeeded()["size"].unique()))
        controls.set_options(self._size, {"largest shared": None} | {f"{size:,}": size for size in sizes})
        self._size.visible = "size" in filters
        self._accuracy_line.visible = "quantity" in filters and selection.quantity in CUSTOMARY
        for field in self._label_times:
            field.visible = "energy_seconds" in filters

    def _arguments(self, selection: Selection) -> dict[str, Any]:
        known = vars(selection) | {"size": self._size.value}
        known |= {"energy_seconds": self._label_times[0].value, "forces_seconds": self._label_times[1].value}
        kind = PLOT_KINDS[self.kind.value]
        return {name: known[name] for name in kind.filters} | kind.fixed

    def view(self, selection: Selection) -> Any:
        arguments = self._arguments(selection)
        chart = PLOT_KINDS[self.kind.value].draw(selection.curves, **arguments)
        if self._accuracy_line.visible and self._accuracy_line.value:
            chart = chart_with_chemical_accuracy(chart, selection.quantity, selection.unit)

        def tapped(x: float, y: float) -> None:
            if (found := chart.nearest(x, y)) is not None:
                self._open_fit(found)

        legend = study_views.CURVES_LEGEND
        if self.kind.value == STABLE_TIME:
            legend = study_views.stability_legend(selection.curves)
        hint = f"{legend} Tap a point for its parity plot and worst structures."
        warnings = map(selection.plain, warnings_for(selection.curves, selection.methods, arguments))
        notes = muted(hint) * ("Box" not in self.kind.value) + "".join(map(alert, warnings))
        return column(captioned(ChartPane(chart, "learning-curves", 470, tapped)), html(notes))

    def python(self, selection: Selection) -> str:
        try:
            PLOT_KINDS[self.kind.value].draw(selection.curves, **self._arguments(selection))
        except InputError:  # the page says why there is no such plot
            return "print(curves)"
        draw = PLOT_KINDS[self.kind.value].draw.__name__
        lines = [f"from mlpexplorer.plots.curves import {draw}"]
        lines += [call(f"plot = {draw}", Code("curves"), **self._arguments(selection)), _PRINT_POINTS]
        if self._accuracy_line.visible and self._accuracy_line.value:
            lines.append("from mlpexplorer.plots.browsing import with_chemical_accuracy")
            lines.append(
                call("plot = with_chemical_accuracy", Code("plot"), selection.quantity, selection.unit)
            )
        return "\n".join([*lines, "mx.show(plot)"])


class FitTab(StudyTab):
    def __init__(self) -> None:
        self.fit = controls.select("Fit", {}, max_width=420)
        self.inputs = [self.fit]
        self._rows: dict[str, int] = {}

    def prepare(self, selection: Selection) -> None:
        # By name, since a row's number changes as the study grows.
        fits = selection.curves.succeeded(dataset=selection.dataset, forces=selection.forces)
        self._rows = {study_views.fit_name(fit): fit.Index for fit in fits.itertuples()}
        is_offered = self.fit.value in self._rows
        controls.set_options(self.fit, list(self._rows))
        if not is_offered and len(fits):
            self.fit.value = study_views.fit_name(next(fits.nsmallest(1, "energy_rmse").itertuples()))

    def view(self, selection: Selection) -> Any:
        if not self._rows:
            return placeholder("No finished fit to show", "Tick a method that was trained this way.")
        return study_views.fit_view(selection.curves, self._rows[self.fit.value], selection.unit)

    def python(self, selection: Selection) -> str:
        if not self._rows:
            return "print(curves)"
        index = self._rows[self.fit.value]
        lines = [f"fit = curves.table.loc[{index}]", "print(fit.method, fit.settings)"]
        lines += measure_lines("fit", selection.curves.table.loc[index], selection.unit)
        lines += [
            "test = curves.test_data(fit.dataset)",
            f"energy_errors = curves.errors({index}).energy_error.to_numpy()",
        ]
        return "\n".join([*lines, *worst_lines(selection.unit)])


class TableTab(StudyTab):
    def __init__(self) -> None:
        self.inputs = []

    def view(self, selection: Selection) -> Any:
        rows = selection.curves.table
        rows = rows[rows.method.isin(selection.methods) & (rows.dataset == selection.dataset)]
        rows = rows if selection.forces is None else rows[rows.forces == selection.forces]
        whole = controls.download(
            "Download all rows, in eV",
            f"{selection.name}.csv",
            lambda: io.StringIO(as_csv(selection.curves.table)),
        )
        again = controls.download(
            "Download a script that runs it again",
            f"reproduce-{selection.name}.py",
            lambda: io.StringIO(as_script(selection.curves)),
        )
        return column(
            html(study_views.fits_table(selection.curves, rows, selection.unit, selection.plain)),
            row(whole, again),
        )

    def python(self, selection: Selection) -> str:
        tests = [f"table.method.isin({selection.methods!r})", f"(table.dataset == {selection.dataset!r})"]
        tests += [] if selection.forces is None else [f"(table.forces == {selection.forces!r})"]
        timing, unit = selection.curves.timing("train"), selection.unit
        columns = ["method", "forces", "size", "repeat", "energy_rmse", "force_rmse", timing, "status"]
        stressed = selection.curves.table.stress_rmse.notna().any()
        columns += ["stress_rmse"] * bool(stressed)
        columns += ["stable_femtoseconds", "stable_to_end"] * bool(selection.curves.stability)
        return "\n".join(
            [
                "table = curves.table",
                f"table = table[{' & '.join(tests)}].copy()",
                scale_line(unit),
                'table[["energy_rmse", "force_rmse"]] *= scale',
                *[f'table["stress_rmse"] *= {GPA!r}  # GPa in an eV/Å³'] * bool(stressed),
                f'print("Errors are in {unit} per frame and {unit}/Å{", and GPa" * bool(stressed)}.")',
                f'print(table[{columns!r}].to_string(float_format="%.3g"))',
            ]
        )


class ConformersTab(StudyTab):
    def __init__(self) -> None:
        self._dihedral = controls.select("Dihedral", [], width=230)
        self.inputs = [self._dihedral]
        self._found: dict[str, Dihedral] = {}
        self._fingerprint, self._error = None, ""

    def prepare(self, selection: Selection) -> None:
        if self._fingerprint != (fingerprint := selection.curves.subjects[selection.dataset]["fingerprint"]):
            try:
                found, self._error = rotatable_dihedrals(selection.curves.test_data(selection.dataset)), ""
            except InputError as error:
                found, self._error = [], str(error)
            self._fingerprint, self._found = fingerprint, {each.name: each for each in found}
            controls.set_options(self._dihedral, list(self._found))
            self._dihedral.visible = bool(found)

    def view(self, selection: Selection) -> Any:
        if not self._found:
            reason = selection.plain(self._error) or "The molecule has no rotatable dihedral."
            return placeholder("No conformers to show", reason)
        dihedral = self._found[self._dihedral.value]
        return ConformerView(selection.curves, dihedral, selection.dataset, selection.forces, selection.unit)

    def python(self, selection: Selection) -> str:
        if not self._found:
            return "print(curves)"
        dihedral, unit = self._found[self._dihedral.value], selection.unit
        choice = dihedral.atoms, selection.dataset
        lines = [
            "from mlpexplorer.plots.conformers import dihedral_histogram",
            call("found = curves.conformers", *choice),
            scale_line(unit),
            "for cluster in found.clusters.itertuples():",
            f'    gap = f"{{scale * cluster.gap:+.2g}} ± {{scale * cluster.gap_uncertainty:.2g}} {unit}"',
            '    print(f"{cluster.angle:.0f}° ± {cluster.width:.0f}°, {gap}")',
        ]
        gaps = selection.curves.gap_errors(*choice)
        if any(selection.forces in (None, forces) for forces in gaps.forces):
            lines += ["from mlpexplorer.plots.curves import gap_against_size"]
            lines += [
                call("plot = gap_against_size", Code("curves"), *choice, selection.forces, unit),
                _PRINT_POINTS,
            ]
        return "\n".join([*lines, f"mx.show(dihedral_histogram(found, {unit!r}))"])

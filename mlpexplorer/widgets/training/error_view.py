"""A model's errors on test frames. A tap on a point opens its structure."""

from collections.abc import Mapping
from dataclasses import dataclass
from html import escape
from typing import Any, Self

import numpy as np
import panel as pn
import param

from mlpexplorer.curves.scores import score
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.plots.errors import error_histogram, parity, relative_energies
from mlpexplorer.plots.style import PREDICTED, TRUE
from mlpexplorer.plots.units import ENERGY_UNITS, GPA, error_scale, error_unit
from mlpexplorer.potentials.base import Prediction
from mlpexplorer.potentials.domain import named
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.controls import player
from mlpexplorer.widgets.common.layout import (
    column,
    heading,
    html,
    muted,
    row,
    settings_table,
    side_by_side,
    tiles,
)
from mlpexplorer.widgets.training.chart_pane import ChartPane, captioned
from mlpexplorer.widgets.viewer.frame_view import FrameView

_NAMED_ATOMS = 5  # those with the largest force errors; more would not fit under the view


@dataclass(frozen=True, eq=False)
class FrameErrors:
    """Predicted minus true, in eV and Å. A study keeps no single forces, so it has no `components`."""

    test: Dataset
    frames: np.ndarray  # the test frames' places in the whole data set
    energies: np.ndarray
    force_rmse: np.ndarray  # of each frame; NaN without true forces
    components: np.ndarray | None = None  # (all atoms, 3)
    stresses: np.ndarray | None = None  # (frames, 6); NaN for a frame without a stress

    @classmethod
    def of(cls, prediction: Prediction, test: Dataset, frames: np.ndarray) -> Self:
        outcome = score(prediction, test)
        energies, force_rmse = outcome["errors"].astype(float)
        components = None if test.flat_forces is None else prediction.flat_forces - test.flat_forces
        return cls(test, frames, energies, force_rmse, components, outcome.get("stress_errors"))

    def sizes(self) -> dict[str, np.ndarray]:
        """How wrong each frame is, by each measure that some frame has."""
        sizes = {"energy error": np.abs(self.energies), "force error": self.force_rmse}
        if self.stresses is not None:  # a slab may state only some components
            sizes["stress error"] = np.sqrt(np.ma.masked_invalid(self.stresses**2).mean(1).filled(np.nan))
        return {name: values for name, values in sizes.items() if not np.isnan(values).all()}


def error_tiles(errors: Any, unit: str, *remarks: str) -> str:
    """The RMSE and MAE as large numbers. `errors` has the fields of an `Accuracy`."""
    values = {}
    for name in ("energy", "force", "stress"):
        scale, per = error_scale(name, unit), error_unit(name, unit)
        for measure in ("rmse", "mae"):
            if (value := getattr(errors, f"{name}_{measure}")) is not None and not np.isnan(value):
                values[f"{name.title()} {measure.upper()} ({per})"] = f"{scale * value:.3g}"
    return tiles(values) + "".join(map(muted, remarks))


def settings_used(settings: Mapping[str, Any]) -> pn.viewable.Viewable:
    used = {name: value for name, value in settings.items() if value is not None}
    return html(heading("Settings used") + settings_table(used))


def frame_name(test: Dataset, frames: np.ndarray, index: int) -> str:
    """Names a test frame as its file does. `frames` are the test frames' places in the whole data set."""
    in_order = test.steps is None or np.array_equal(test.steps, frames)
    return f"Frame {frames[index]}" if in_order else named(test, index)


class ErrorView(pn.viewable.Viewer):
    chosen = param.Integer(
        0, doc="An index into the test frames. The rings, the rank and the 3D view follow it."
    )

    def __init__(self, errors: FrameErrors, unit: str) -> None:
        super().__init__()
        self._errors, self._unit, self._scale = errors, unit, ENERGY_UNITS[unit]
        self._structure, self._caption, self._legend = FrameView(errors.test.flat_forces), html(""), html("")
        self._sizes = measures = errors.sizes()
        self._sort_by = controls.select("", {f"Worst by {name}": name for name in measures}, width=175)
        self._colour_atoms = controls.checkbox(
            "Colour by force error", value=True, visible=errors.components is not None, width=150, height=22
        )
        self._rank = player("rank", start=1, end=max(len(errors.frames), 2), value=1)
        self._energies, test = relative_energies(errors.test), errors.test
        height = 420 if errors.components is None and errors.stresses is None else 280
        energies = self._energies, errors.energies, np.arange(len(test))
        self._parities = {"energy": self._parity("energy", *energies, height)}
        if errors.components is not None and test.flat_forces is not None:
            forces = test.flat_forces.ravel(), errors.components.ravel(), test.owners.repeat(3)
            self._parities["force"] = self._parity("force", *forces, height)
        if errors.stresses is not None and test.stresses is not None:
            stated = np.nonzero(~np.isnan(errors.stresses))
            stresses = test.stresses[stated], errors.stresses[stated], stated[0]
            self._parities["stress"] = self._parity("stress", *stresses, height)
        controls.on_change(self._on_rank, self._rank)
        controls.on_change(self._on_sort, self._sort_by)
        controls.on_change(self._show, self._colour_atoms)
        self.chosen = int(self._order[0])
        self.param.watch(lambda _: self._show(), "chosen")
        self._show()

    def __panel__(self) -> pn.viewable.Viewable:
        errors, unit = self._errors, self._unit
        spreads = [(errors.energies, f"Energy error ({unit} per frame)", "Frames")]
        if errors.components is not None:
            spreads.append((errors.components.ravel(), f"Force error ({unit}/Å)", "Components"))
        elif not np.isnan(errors.force_rmse).all():
            spreads.append((errors.force_rmse, f"Force RMSE of a frame ({unit}/Å)", "Frames"))
        bars = [error_histogram(self._scale * values, *labels) for values, *labels in spreads]
        if errors.stresses is not None:
            stated = errors.stresses[~np.isnan(errors.stresses)]
            bars.append(error_histogram(GPA * stated, "Stress error (GPa)", "Components"))
        histograms = (column(ChartPane(chart, "error-histogram", 220)) for chart in bars)
        choices = row(self._sort_by, self._colour_atoms)
        right = column(choices, self._rank, self._caption, self._structure.view, self._legend)
        left = column(*map(captioned, self._parities.values()))
        return column(side_by_side(left, right), side_by_side(*histograms))

    @property
    def _order(self) -> np.ndarray:
        return np.argsort(-self._sizes[self._sort_by.value], kind="stable")

    def _on_sort(self) -> None:
        self.chosen = int(self._order[0])
        self._show()

    def _on_rank(self) -> None:
        self.chosen = int(self._order[min(self._rank.value, len(self._order)) - 1])

    def _parity(
        self, quantity: str, true: np.ndarray, errors: np.ndarray, owners: np.ndarray, height: int
    ) -> ChartPane:
        chart = parity(true, errors, owners, quantity, self._unit)
        return ChartPane(
            chart, f"{quantity}-parity", height, lambda x, y: setattr(self, "chosen", chart.nearest(x, y))
        )

    def _show(self) -> None:
        errors, unit, scale, atoms = self._errors, self._unit, self._scale, self._errors.test[self.chosen]
        rows = slice(errors.test.starts[self.chosen], errors.test.starts[self.chosen] + len(atoms))
        true = None if errors.test.flat_forces is None else errors.test.flat_forces[rows]
        words = [f"energy error {scale * errors.energies[self.chosen]:+.3g} {unit}".replace(" -", " −")]
        rings = {"energy": (self._energies[self.chosen], errors.energies[self.chosen])}
        arrows, sizes, legend, worst = {}, None, "", ""
        if true is not None:
            words.append(f"force RMSE {scale * errors.force_rmse[self.chosen]:.3g} {unit}/Å")
            arrows[TRUE], legend = true, 'Arrows are <b style="color: var(--mx-true)">true</b> forces'
        if true is not None and errors.components is not None:
            wrong = errors.components[rows]
            sizes, arrows[PREDICTED] = np.linalg.norm(wrong, axis=1), true + wrong
            rings["force"] = true.flat[np.abs(wrong).argmax()], wrong.flat[np.abs(wrong).argmax()]
            legend += ' and <b style="color: var(--mx-accent)">predicted</b> ones'
            largest = np.argsort(-sizes)[:_NAMED_ATOMS]
            listed = ", ".join(f"{atoms.symbols[i]}{i} <b>{scale * sizes[i]:.3g}</b>" for i in largest)
            worst = f"Force error by atom ({unit}/Å): {listed}"
        if errors.stresses is not None and errors.test.stresses is not None:
            worst_part = self.chosen, np.nan_to_num(np.abs(errors.stresses[self.chosen]), nan=-1).argmax()
            rings["stress"] = errors.test.stresses[worst_part], errors.stresses[worst_part]
            if not np.isnan(rmse := self._sizes["stress error"][self.chosen]):
                words.append(f"stress RMSE {GPA * rmse:.3g} GPa")
        with pn.io.hold():  # one message, so that the browser lays the page out once
            self._caption.object = (
                f"{escape(frame_name(errors.test, errors.frames, self.chosen))}: {', '.join(words)}"
            )
            for name, (value, error) in rings.items():
                self._parities[name].ring = tuple(error_scale(name, unit) * np.array([value, value + error]))
            self._structure.show(atoms, arrows, sizes if self._colour_atoms.value else None)
            legend = legend and f'<div class="muted">{legend}. {self._structure.legend(unit)}</div>'
            hint = muted("Tap a point of a parity plot to open its frame.")
            self._legend.object = self._structure.colour_legend(unit) + worst + legend + hint
            self._rank.value = int(np.flatnonzero(self._order == self.chosen)[0]) + 1

"""A model's errors on test frames. A tap on a point opens its structure."""

from dataclasses import dataclass
from html import escape
from typing import Any, Self

import numpy as np
import panel as pn
import param
from matplotlib import colormaps

from mlpexplorer.curves.scores import score
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.plots.errors import error_histogram, parity, relative_energies, thin_errors
from mlpexplorer.plots.style import PREDICTED, TRUE
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.potentials.base import Prediction
from mlpexplorer.potentials.domain import named
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.controls import player
from mlpexplorer.widgets.common.layout import column, html, muted, side_by_side, tiles
from mlpexplorer.widgets.common.plot_panes import live_plot, nearest, plot_pane, tap_plot
from mlpexplorer.widgets.viewer.frame_view import FrameView

_NAMED_ATOMS = 5  # those with the largest force errors; more would not fit under the view
_PARITY_SPANS = 1.7, 1  # a parity plot's usual proportions, for judging which point looks nearest


@dataclass(frozen=True, eq=False)
class FrameErrors:
    """Predicted minus true, in eV and Å. A study keeps no single forces, so it has no `components`."""

    test: Dataset
    frames: np.ndarray  # the test frames' places in the whole data set
    energies: np.ndarray
    force_rmse: np.ndarray  # of each frame; NaN without true forces
    components: np.ndarray | None = None  # (all atoms, 3)

    @classmethod
    def of(cls, prediction: Prediction, test: Dataset, frames: np.ndarray) -> Self:
        energies, force_rmse = score(prediction, test)["errors"].astype(float)
        components = None if test.flat_forces is None else prediction.flat_forces - test.flat_forces
        return cls(test, frames, energies, force_rmse, components)


def error_tiles(errors: Any, unit: str, *remarks: str) -> str:
    """The RMSE and MAE as large numbers. `errors` has the fields of an `Accuracy`."""
    scale, values = ENERGY_UNITS[unit], {}
    for name, per in ("energy", f"{unit} per frame"), ("force", f"{unit}/Å"):
        for measure in ("rmse", "mae"):
            if (value := getattr(errors, f"{name}_{measure}")) is not None and not np.isnan(value):
                values[f"{name.title()} {measure.upper()} ({per})"] = f"{scale * value:.3g}"
    return tiles(values) + "".join(map(muted, remarks))


class ErrorView(pn.viewable.Viewer):
    chosen = param.Integer(0, doc="An index into the test frames.")

    def __init__(self, errors: FrameErrors, unit: str, colour: str) -> None:
        super().__init__()
        self._errors, self._unit, self._scale, self._colour = errors, unit, ENERGY_UNITS[unit], colour
        self._structure, self._caption, self._legend = FrameView(errors.test.flat_forces), html(""), html("")
        measures = ["energy error", "force error"][: 1 if np.isnan(errors.force_rmse).all() else 2]
        self._sort_by = controls.select("", {f"Worst by {name}": name for name in measures}, width=175)
        self._colour_atoms = controls.checkbox(
            "Colour by force error", value=True, visible=errors.components is not None
        )
        self._colour_atoms.align = "center"
        self._rank = player("rank", start=1, end=max(len(errors.frames), 2), value=1)
        controls.on_change(self._on_rank, self._rank)
        controls.on_change(self._on_sort, self._sort_by)
        controls.on_change(self._show, self._colour_atoms)
        self.chosen = int(self._order[0])
        self.param.watch(lambda _: self._show(), "chosen")
        self._show()

    def __panel__(self) -> pn.viewable.Viewable:
        errors, unit = self._errors, self._unit
        true = relative_energies(errors.test)
        left = [self._parity("energy", true, errors.energies, np.arange(len(true)))]
        label = f"Energy error ({unit} per frame)"
        bars = [error_histogram(self._scale * errors.energies, label, "Frames", self._colour)]
        if errors.components is not None and errors.test.flat_forces is not None:
            flat = errors.components.ravel()
            left.append(
                self._parity("force", errors.test.flat_forces.ravel(), flat, errors.test.owners.repeat(3))
            )
            bars.append(
                error_histogram(self._scale * flat, f"Force error ({unit}/Å)", "Components", self._colour)
            )
        elif not np.isnan(errors.force_rmse).all():
            label = f"Force RMSE of a frame ({unit}/Å)"
            bars.append(error_histogram(self._scale * errors.force_rmse, label, "Frames", self._colour))
        if len(left) == 1:
            left[0].object.opts(height=500)
        choices = controls.field_row(self._sort_by, self._colour_atoms)
        right = choices, self._rank, self._caption, self._structure.view, self._legend
        histograms = (plot_pane(plot, "error-histogram", 220) for plot in bars)
        return column(side_by_side(column(*left), column(*right)), side_by_side(*histograms))

    @property
    def _order(self) -> np.ndarray:
        sizes = (
            self._errors.force_rmse if self._sort_by.value == "force error" else np.abs(self._errors.energies)
        )
        return np.argsort(-sizes, kind="stable")

    def _on_sort(self) -> None:
        self.chosen = int(self._order[0])
        self._show()

    def _on_rank(self) -> None:
        self.chosen = int(self._order[min(self._rank.value, len(self._order)) - 1])

    def _parity(self, quantity: str, true: np.ndarray, errors: np.ndarray, owners: np.ndarray) -> Any:
        drawn = thin_errors(errors)
        places = self._scale * np.column_stack([true, true + errors])[drawn]

        def tapped(x: float, y: float) -> None:
            self.chosen = int(owners[drawn[nearest(places, (x, y), _PARITY_SPANS)]])

        def draw() -> Any:
            own = np.flatnonzero(owners == self.chosen)
            worst = [own[np.abs(errors[own]).argmax()]]
            return parity(true, true + errors, quantity, self._unit, self._colour, worst, drawn)

        return tap_plot(live_plot(self, draw, "chosen"), tapped, f"{quantity}-parity", height=270)

    def _show(self) -> None:
        errors, unit, scale, atoms = self._errors, self._unit, self._scale, self._errors.test[self.chosen]
        true = None if errors.test.forces is None else errors.test.forces[self.chosen]
        words = [f"energy error {scale * errors.energies[self.chosen]:+.3g} {unit}".replace(" -", " −")]
        arrows, colours, legend, worst = {}, None, "", ""
        if true is not None:
            words.append(f"force RMSE {scale * errors.force_rmse[self.chosen]:.3g} {unit}/Å")
            arrows[TRUE], legend = true, f'Arrows are <b style="color: {TRUE}">true</b> forces'
        if true is not None and errors.components is not None:
            force_errors = errors.components[errors.test.owners == self.chosen]
            sizes, arrows[PREDICTED] = np.linalg.norm(force_errors, axis=1), true + force_errors
            legend += f' and <b style="color: {PREDICTED}">predicted</b> ones'
            if self._colour_atoms.value:
                colours = colormaps["Purples"](0.12 + 0.88 * sizes / (sizes.max() or 1))[:, :3]
            largest = np.argsort(-sizes)[:_NAMED_ATOMS]
            listed = ", ".join(f"{atoms.symbols[i]}{i} <b>{scale * sizes[i]:.3g}</b>" for i in largest)
            worst = f"Force error by atom{', darkest first' * self._colour_atoms.value} ({unit}/Å): {listed}"
        self._structure.show(atoms, arrows, colours)
        in_order = errors.test.steps is None or np.array_equal(errors.test.steps, errors.frames)
        name = f"Frame {errors.frames[self.chosen]}" if in_order else named(errors.test, self.chosen)
        self._caption.object = f"{escape(name)}: {', '.join(words)}"
        legend = legend and f'<div class="muted">{legend}. {self._structure.legend(unit)}</div>'
        self._legend.object = worst + legend + muted("Tap a point of a parity plot to open its frame.")
        self._rank.value = int(np.flatnonzero(self._order == self.chosen)[0]) + 1

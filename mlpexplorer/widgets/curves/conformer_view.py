"""A dihedral's clusters among a study's test frames, linked to the structures in 3D."""

from html import escape
from typing import Any

import numpy as np
import panel as pn
import param

from mlpexplorer.curves.result import LearningCurves
from mlpexplorer.diagnostics.dihedrals import Dihedral, wrap
from mlpexplorer.errors import InputError
from mlpexplorer.plots.charts.curves import gap_against_size
from mlpexplorer.plots.conformers import dihedral_chart
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.widgets.common.controls import player
from mlpexplorer.widgets.common.layout import column, html, muted, side_by_side
from mlpexplorer.widgets.training.chart_pane import ChartPane, captioned
from mlpexplorer.widgets.training.error_view import frame_name
from mlpexplorer.widgets.viewer.frame_view import FrameView


class ConformerView(pn.viewable.Viewer):
    rank = param.Integer(0, doc="An index into the test frames, sorted by their angles.")

    def __init__(
        self, curves: LearningCurves, dihedral: Dihedral, dataset: str, forces: bool | None, unit: str
    ) -> None:
        super().__init__()
        self._test, self._frames = curves.test_data(dataset), curves.test_frames(dataset)
        self._conformers, self._unit = curves.conformers(dihedral, dataset), unit
        self._order = np.argsort(self._conformers.angles)
        self._structure, self._caption = FrameView(None, 290), html("")
        self._structure.view.picked = list(dihedral.atoms)
        self._slider = player("angle", end=len(self._order) - 1, value=0)
        self._slider.link(self, value="rank")
        self.param.watch(lambda _: self._show(), "rank")
        self._go_to_angle(self._conformers.clusters.angle[0])
        self._show()
        try:
            gaps: Any = captioned(
                ChartPane(gap_against_size(curves, dihedral, dataset, forces, unit), "gap-errors", 320)
            )
        except InputError as error:
            gaps = html(muted(str(error)))
        histogram = dihedral_chart(self._conformers, unit)
        hint = muted(
            "The dihedral's atoms have a green halo. Tap the histogram to open a frame at that angle."
        )
        right = column(self._slider, self._caption, self._structure.view, html(hint))
        left = captioned(ChartPane(histogram, "dihedral-histogram", 340, lambda x, y: self._go_to_angle(x)))
        self._layout = column(side_by_side(left, right), gaps)

    def __panel__(self) -> pn.viewable.Viewable:
        return self._layout

    def _go_to_angle(self, angle: float) -> None:
        self.rank = int(np.abs(wrap(self._conformers.angles[self._order] - angle)).argmin())

    def _show(self) -> None:
        place, energies = int(self._order[self.rank]), self._test.energies
        assert energies is not None
        atoms = self._test[place]
        # The first three atoms stay in place, so that only the turn is seen.
        a, b, c = atoms.positions[list(self._conformers.dihedral.atoms[:3])]
        axes = np.linalg.qr(np.column_stack([c - b, a - b]))[0]
        axes *= np.sign(np.diag(axes.T @ np.column_stack([c - b, a - b])))
        atoms.positions = atoms.positions @ np.column_stack([axes, np.cross(*axes.T)])
        self._structure.show(atoms, {})
        above = ENERGY_UNITS[self._unit] * (energies[place] - energies.mean())
        words = f"{self._conformers.angles[place]:z.0f}°, {above:+.3g} {self._unit} from the mean"
        self._caption.object = escape(
            f"{frame_name(self._test, self._frames, place)}: {words.replace('-', '−')}"
        )
        self._slider.value = self.rank

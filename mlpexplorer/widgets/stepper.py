"""Stepping through a search: iteration × image, in plots and in 3D."""

import os
from typing import Any

import numpy as np
import panel as pn
import param
from ase import Atoms

from mlpexplorer.errors import InputError
from mlpexplorer.plots import search as plots
from mlpexplorer.plots.style import ENERGY_UNITS, FRAME, LEGEND, PREDICTED, TRUE
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.iteration import Iteration, largest_force
from mlpexplorer.search.result import Search
from mlpexplorer.search.true_surface import true_surface
from mlpexplorer.widgets import captions
from mlpexplorer.widgets.hosts import prepare_notebook
from mlpexplorer.widgets.parts import live_html, live_plot, player, side_by_side, tap_plot
from mlpexplorer.widgets.scene import Scene
from mlpexplorer.widgets.structure_view import StructureView


class NEBStepper(pn.viewable.Viewer):
    """Opens on the top of the last band. Set `iteration`, `image` or `unit` to move it from Python."""

    iteration = param.Integer(0, doc="An index into `search.iterations`.")
    image = param.Integer(0)
    unit: Any = param.Selector(objects=list(ENERGY_UNITS))

    def __init__(self, search: Search | str | os.PathLike[str], **params: Any) -> None:
        search = Search.load(search) if isinstance(search, str | os.PathLike) else search
        if not isinstance(search, Search):
            raise InputError(f"NEBStepper takes a search or its run folder, not a {type(search).__name__}.")
        if not search.iterations:
            raise InputError(
                "This search has made no call between its end points, so it has nothing to show."
            )
        prepare_notebook()
        self.search, last = search, search.iterations[-1]
        super().__init__(
            iteration=len(search.iterations) - 1, image=last.image or int(last.energies.argmax())
        )

        self._fixed = ~Freedom(search.initial).moving
        extent = np.concatenate([step.positions for step in search.iterations])
        self._scene = Scene(search.initial, self._fixed, extent)
        self._arrow_unit = float(f"{max(largest_force(last.forces) / 1.2, 0.05):.1g}")  # eV/Å for each Å
        self.view = StructureView(scene=self._scene.shared(), frames=self._frames(), frame=self.image)
        self._iterations = player("iteration", 900, start=1, value=self.iteration + 1)
        self._images = player("image", 160, value=self.image)
        self._iterations.param.watch(lambda event: self._go("iteration", event.new - 1), "value")
        self._images.param.watch(lambda event: self._go("image", event.new), "value")
        self._images.jslink(self.view, value="frame")  # in the browser, so that playing waits for no server
        self.param.watch(self._follow, ["iteration", "image"])
        self._follow()
        self.param.update(**params)
        self._layout = self._compose()

    def __panel__(self) -> pn.viewable.Viewable:
        return self._layout

    @property
    def step(self) -> Iteration:
        return self.search.iterations[self.iteration]

    def to_nglview(self) -> Any:
        """This iteration's band in nglview's own widget, for notebooks."""
        import nglview

        atoms = self.search.initial
        band = [Atoms(atoms.numbers, each, cell=atoms.cell, pbc=atoms.pbc) for each in self.step.positions]
        widget = nglview.show_asetraj(band)
        widget.frame = self.image
        return widget

    def _frames(self) -> list[dict[str, Any]]:
        colours = [TRUE if true else PREDICTED for true in self.step.is_true]
        return self._scene.frames(self.step.positions, self.step.best_known()[1] / self._arrow_unit, colours)

    def _follow(self, *events: param.parameterized.Event) -> None:
        count, last = len(self.search.iterations), len(self.step.energies) - 1
        self.image = min(self.image, last)  # the final band may have fewer images than the others
        self.param.iteration.bounds, self.param.image.bounds = (0, count - 1), (0, last)
        if any(event.name == "iteration" for event in events):
            self.view.frames = self._frames()
        if self._images.value != self.image:  # else the browser has moved it, and may be further on by now
            self.view.frame = self.image
        self._iterations.param.update(end=count, value=self.iteration + 1)
        self._images.param.update(end=last, value=self.image)

    def _go(self, name: str, index: Any) -> None:
        setattr(self, name, int(np.clip(round(index), *self.param[name].bounds)))

    def _compose(self) -> pn.Column:
        band, point = ("iteration", "unit"), ("iteration", "image", "unit")
        profile = live_plot(self, lambda: plots.energy_profile(self.search, self.iteration, self.unit), *band)
        profile *= live_plot(self, lambda: plots.profile_cursor(self.step, self.image, self.unit), *point)
        calls = live_plot(self, lambda: plots.convergence(self.search, self.iteration, self.unit), *band)
        left = pn.Column(
            self._iterations,
            live_html(self, lambda: captions.iteration_caption(self.search, self.iteration), *band),
            tap_plot(
                profile.opts(**FRAME, **LEGEND),
                lambda x, y: self._go("image", np.abs(self.step.distances - x).argmin()),
                "energy-profile",
                height=360,
            ),
        )
        right = pn.Column(
            self._images,
            live_html(self, lambda: captions.image_caption(self.step, self.image, self.unit), *point),
            self.view,
            live_html(self, lambda: captions.view_legend(self._arrow_unit, self._fixed, self.unit), "unit"),
        )
        header = pn.Row(
            live_html(self, lambda: captions.headline(self.search, self.unit), "unit"),
            pn.widgets.RadioButtonGroup.from_param(self.param.unit),
            margin=(6, 0),
        )
        lower = tap_plot(calls, lambda x, y: self._go("iteration", x - 1), "convergence", height=260)
        rows = header, side_by_side(left, right), side_by_side(lower, *self._maps())
        return pn.Column(*rows, sizing_mode="stretch_width")

    def _maps(self) -> list[pn.pane.HoloViews]:
        if (plane := self.search.plane) is None:
            return []

        def nearest(x: float, y: float) -> None:
            self._go("image", np.linalg.norm(plane.project(self.step.positions) - (x, y), axis=1).argmin())

        def under_band(title: str, energies: Any, *names: str) -> pn.pane.HoloViews:
            plot = live_plot(self, lambda: plots.surface_map(self.search, energies(), self.unit), *names)
            plot *= live_plot(self, lambda: plots.band_on_plane(self.search, self.iteration), "iteration")
            plot *= live_plot(
                self, lambda: plots.plane_cursor(plane, self.step, self.image), "iteration", "image"
            )
            styled = plot.opts(title=title, show_legend=False, **FRAME | {"show_grid": False})
            return tap_plot(styled, nearest, title.lower().replace(" ", "-"), height=260)

        true = true_surface(self.search)
        maps = [] if true is None else [under_band("True surface", lambda: true, "unit")]
        return [*maps, under_band("Surrogate surface", lambda: self.step.surface, "iteration", "unit")]

"""Stepping through a search: iteration × image, in plots and in 3D."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np
import panel as pn
import param
from ase import Atoms

from mlpexplorer.errors import InputError
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.watching import SearchFolder
from mlpexplorer.plots import search as plots
from mlpexplorer.plots.plane import band_on_plane, plane_cursor, surface_map, true_surface
from mlpexplorer.plots.style import LEGEND, PLOT_OPTIONS
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.search.iteration import Iteration
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.controls import player
from mlpexplorer.widgets.common.layout import alert, column, html, live_html, placeholder, side_by_side
from mlpexplorer.widgets.common.notebook import prepare_notebook
from mlpexplorer.widgets.common.plot_panes import live_plot, tap_plot
from mlpexplorer.widgets.common.polling import Poller
from mlpexplorer.widgets.common.python_code import PythonCode
from mlpexplorer.widgets.search import captions
from mlpexplorer.widgets.search.bands import (
    band_arrow_unit,
    band_frames,
    band_scene,
    loading_code,
    require_bands,
    top_image,
)
from mlpexplorer.widgets.search.figure_button import figure_button
from mlpexplorer.widgets.search.level_view import highest_level, live_levels
from mlpexplorer.widgets.search.mode_view import mode_frames, mode_view
from mlpexplorer.widgets.viewer.ruler import Ruler
from mlpexplorer.widgets.viewer.structure_view import StructureView

_BAND = ("iteration", "revision")  # the parameters that decide which band is shown
_POLL_MILLISECONDS = 1000  # between checks of a run folder, which may be on a slow network drive


class NEBStepper(pn.viewable.Viewer):
    """Steps through a search's iterations and images, in plots and in 3D.

    It opens at the top of the last band. Given a run folder, it follows whatever process writes there, for as
    long as it shows the last iteration. Set its first five attributes to move it from Python.

    Args:
        search: A search, or its run folder.
        **params: Values for `iteration`, `image`, `level`, `unit`, `picked` or `analysis` to open with.

    Attributes:
        iteration: An index into `search.iterations`.
        image: An index into that iteration's band.
        level: An index into `search.levels`, for the state that the level diagram shows in 3D.
        unit: The unit of the energies on the page, "eV" or "kcal/mol".
        picked: Two to four atoms, whose distance, angle or dihedral is plotted along the path.
        analysis: The result of `analyse`, for the imaginary mode. One in the run folder is found without it.
        search: The search, as last read.
        view: The 3D view.
    """

    iteration = param.Integer(0)
    image = param.Integer(0)
    level = param.Integer(0)
    unit: Any = param.Selector(objects=list(ENERGY_UNITS))
    picked = param.List(item_type=int)
    revision = param.Integer(0, doc="Rises whenever the run folder has grown.")
    nested = param.Boolean(False, doc="Leave the unit switch and the Python to the view around it.")
    analysis = param.Parameter()

    search: Search
    view: StructureView

    def __init__(self, search: Search | str | os.PathLike[str], **params: Any) -> None:
        if not isinstance(search, Search | str | os.PathLike):
            raise InputError(f"NEBStepper takes a search or its run folder, not a {type(search).__name__}.")
        prepare_notebook()
        super().__init__(
            **{name: params.pop(name) for name in ("unit", "nested", "analysis") if name in params}
        )
        self._initial_params, self._error = params, html("")
        self._layout = column(
            placeholder("Waiting for the first call", "The path appears as soon as there is one.")
        )
        self._folder = None if isinstance(search, Search) else SearchFolder(Path(search))
        if found := self._folder.news() if self._folder else search:
            self._show(found)  # type: ignore[arg-type]
        if self._folder and not self.nested:
            self._poller = Poller(self.refresh, _POLL_MILLISECONDS)
            self._poller.wake()

    def __panel__(self) -> pn.viewable.Viewable:
        return self._layout

    @property
    def ready(self) -> bool:
        """False until the run in its folder has made a call between the end points."""
        return hasattr(self, "search")

    @property
    def step(self) -> Iteration:
        """The iteration that is shown."""
        return self.search.iterations[self.iteration]

    def refresh(self) -> bool:
        """Reads the run folder again if it has changed. A stepper that is on screen does this by itself.

        Returns:
            Whether the folder may change further.
        """
        try:
            if self._folder and (found := self._folder.news()):
                self._show(found)
                self._error.object = ""
        except InputError as error:
            self._error.object = alert(error, failure=True)
            self._layout.objects = self._layout.objects if self.ready else [self._error]
        return self._folder is not None and not (self.ready and self.search.converged)

    def python(self, source: str = "") -> str:
        """Writes the Python code that reproduces this view.

        Args:
            source: Code that makes the variable `search`. The default loads the run folder.

        Returns:
            The code.
        """
        folder = self._folder.path if self._folder else self.search.folder
        source = source or loading_code(folder)
        shown = {"iteration": self.iteration, "image": self.image, "picked": self.picked or None}
        if self.search.levels and self.level != highest_level(self.search):
            shown["level"] = self.level
        return script(source, call("mx.NEBStepper", Code("search"), **shown, unit=self.unit))

    def to_nglview(self) -> Any:
        """Returns the band that is shown as nglview's own widget, for notebooks."""
        import nglview

        atoms = self.search.initial
        band = [Atoms(atoms.numbers, each, cell=atoms.cell, pbc=atoms.pbc) for each in self.step.positions]
        widget = nglview.show_asetraj(band)
        widget.frame = self.image
        return widget

    def _show(self, search: Search) -> None:
        first, count = not self.ready, len(require_bands(search).iterations)
        if not first and not np.array_equal(search.initial.positions, self.search.initial.positions):
            raise InputError("The folder now holds another search. Open it again.")
        at_end = first or self.iteration >= min(count, len(self.search.iterations)) - 1
        self.search = search
        iteration = count - 1 if at_end else self.iteration
        step = search.iterations[iteration]
        image = top_image(step) if at_end else min(self.image, len(step.energies) - 1)
        self.param.iteration.bounds = (0, count - 1)
        self.param.image.bounds = (0, max(len(each.energies) for each in search.iterations) - 1)
        self.param.level.bounds = (0, max(len(search.levels) - 1, 0))
        level = highest_level(search) if search.levels else 0
        self.param.update(iteration=iteration, image=image, level=level, revision=self.revision + 1)
        if first:
            self._link_views()
            self.param.update(**self._initial_params)
            self._layout.objects = self._compose()

    def _link_views(self) -> None:
        self._scene, self._fixed = band_scene(self.search)
        frames = band_frames(self._scene, self.search, self.iteration)
        self.view = StructureView(scene=self._scene.shared(), frames=frames, frame=self.image)
        self._ruler = Ruler(
            self.view, self.search.initial, lambda x: self._go("image", x), band=self.step.positions
        )
        self.view.link(self, picked="picked", bidirectional=True)
        self._iterations = player("iteration", start=1, value=self.iteration + 1)
        self._images = player("image", value=self.image)
        self._iterations.param.watch(lambda event: self._go("iteration", event.new - 1), "value")
        self._images.param.watch(lambda event: self._go("image", event.new), "value")
        self._images.jslink(self.view, value="frame")  # in the browser, so that playing waits for no server
        self._iterations.jslink(self.view, value="band")
        self.param.watch(self._sync_views, [*_BAND, "image"])
        self.param.watch(lambda *_: self._send_neighbours(), list(_BAND), precedence=2)  # after the plots
        self._sync_views()
        self._send_neighbours()

    def _send_neighbours(self) -> None:
        """Sends the bands on either side, by slider value, so that a step need not wait for the server."""
        places = {self.iteration - 1, self.iteration + 1} & set(range(len(self.search.iterations)))
        bands = {place + 1: band_frames(self._scene, self.search, place) for place in places}
        self.view.nearby = json.dumps(bands)

    def _sync_views(self, *events: param.parameterized.Event) -> None:
        last = len(self.step.energies) - 1
        self.image = min(self.image, last)  # the final band may have more or fewer images than the others
        if any(event.name in _BAND for event in events):
            self.view.frames = band_frames(self._scene, self.search, self.iteration)
            self._ruler.band = self.step.positions
        if self._images.value != self.image:  # else the browser has moved it, and may be further on by now
            self.view.frame = self.image
        self._ruler.image = self.image
        self._iterations.param.update(end=len(self.search.iterations), value=self.iteration + 1)
        self._images.param.update(end=last, value=self.image)

    def _go(self, name: str, index: Any) -> None:
        setattr(self, name, int(np.clip(round(index), *self.param[name].bounds)))

    def _compose(self) -> list[Any]:
        band, point, whole = (*_BAND, "unit"), (*_BAND, "image", "unit"), ("revision", "unit")
        profile = live_plot(self, lambda: plots.energy_profile(self.search, self.iteration, self.unit), *band)
        profile *= live_plot(self, lambda: plots.profile_cursor(self.step, self.image, self.unit), *point)
        calls = live_plot(self, lambda: plots.convergence(self.search, self.iteration, self.unit), *band)
        left = pn.Column(
            self._iterations,
            live_html(self, lambda: captions.iteration_caption(self.search, self.iteration), *band),
            tap_plot(
                profile.opts(**PLOT_OPTIONS, **LEGEND),
                lambda x, y: self._go("image", np.abs(self.step.distances - x).argmin()),
                "energy-profile",
                height=380,
            ),
        )
        right = pn.Column(
            self._images,
            live_html(self, lambda: captions.image_caption(self.step, self.image, self.unit), *point),
            self.view,
            self._ruler.entry,
            live_html(
                self,
                lambda: captions.view_legend(band_arrow_unit(self.search), self._fixed, self.unit),
                *whole,
            ),
        )
        headline = live_html(self, lambda: captions.headline(self.search, self.unit), *whole)
        lower = tap_plot(calls, self._go_to_call, "convergence", height=260)
        below = column()

        def complete() -> None:
            below.objects = [side_by_side(*self._maps()), side_by_side(lower, self._ruler.plot)]

        pn.state.onload(complete)  # these plots take most of the time, so the path and the atoms go first
        band_views = side_by_side(left, self._with_mode(right))
        views = [self._error, self._levels(), band_views, figure_button(self), below]
        if self.nested:
            return [headline, *views]
        code = PythonCode(self.python).following(self, *point, "picked", "level")
        return [pn.Row(headline, controls.unit_switch(self), margin=(6, 0)), *views, code]

    def _levels(self) -> pn.Column:
        """The level diagram of a converged search. It is open if it has more to tell than the headline."""
        holder = column()

        def rebuild(*_: Any) -> None:
            fold = controls.Fold("Level diagram")

            def fill() -> None:  # not before it is opened, since a browser has few WebGL contexts
                fold.body.objects = fold.body.objects or [live_levels(self)]

            controls.on_change(fill, fold.link)
            fold.link.value = bool(self.search.intermediates)
            holder.objects = [fold.layout] if self.search.levels else []

        self.param.watch(rebuild, "revision")
        rebuild()
        return holder

    def _with_mode(self, band: pn.Column) -> pn.Column:
        if not (frames := mode_frames(self.search, self.analysis)):
            return band
        switch = controls.checkboxes(["Imaginary mode"])
        whole = column(column(*band), switch)

        def swap() -> None:
            whole[0] = mode_view(frames, self._fixed, self.analysis) if switch.value else column(*band)

        controls.on_change(swap, switch)
        return whole

    def _go_to_call(self, x: float, y: float) -> None:
        self._go("iteration", self.search.iteration_of(np.clip(round(x), 1, max(self.search.calls, 1))))

    def _maps(self) -> list[pn.pane.HoloViews]:
        if (plane := self.search.plane) is None:
            return []

        def nearest(x: float, y: float) -> None:
            self._go("image", np.linalg.norm(plane.project(self.step.positions) - (x, y), axis=1).argmin())

        def under_band(title: str, energies: Any, *names: str) -> pn.pane.HoloViews:
            plot = live_plot(self, lambda: surface_map(self.search, energies(), self.unit), *names)
            plot *= live_plot(self, lambda: band_on_plane(self.search, self.iteration), *_BAND)
            plot *= live_plot(self, lambda: plane_cursor(plane, self.step, self.image), *_BAND, "image")
            styled = plot.opts(title=title, show_legend=False, **PLOT_OPTIONS | {"show_grid": False})
            return tap_plot(styled, nearest, title.lower().replace(" ", "-"), height=260)

        true = true_surface(self.search)
        maps = [] if true is None else [under_band("True surface", lambda: true, "unit", "revision")]
        return [*maps, under_band("Surrogate surface", lambda: self.step.surface, *_BAND, "unit")]

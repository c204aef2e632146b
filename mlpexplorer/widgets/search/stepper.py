"""Stepping through a search: iteration × image, in plots and in 3D."""

import os
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import panel as pn
import param
from ase import Atoms

from mlpexplorer.errors import InputError
from mlpexplorer.jobs.snippets import Code, call, script
from mlpexplorer.jobs.watching import SearchFolder
from mlpexplorer.plots.stepped.plane import surface_figure, surface_story, true_surface
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.search.iteration import Iteration
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import alert, column, html, live_html, placeholder, row, side_by_side
from mlpexplorer.widgets.common.notebook import prepare_notebook
from mlpexplorer.widgets.common.polling import Poller, after_first_view
from mlpexplorer.widgets.common.python_code import PythonCode
from mlpexplorer.widgets.search import captions
from mlpexplorer.widgets.search.bands import BandViews, loading_code, printing_code, require_bands, top_image
from mlpexplorer.widgets.search.figure_button import figure_button
from mlpexplorer.widgets.search.level_view import highest_level, live_levels
from mlpexplorer.widgets.search.mode_view import mode_frames, mode_view
from mlpexplorer.widgets.viewer.ruler import Ruler
from mlpexplorer.widgets.viewer.structure_view import StructureView

_WHOLE = ("revision", "unit")  # the parameters that change what is shown of every iteration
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
    title = param.String(doc="What the names of downloads start with. By default, the run folder's name.")
    reword: Any = param.Callable(str, doc="Puts the search's messages in the words of a form.")
    analysis = param.Parameter()

    search: Search
    view: StructureView

    def __init__(self, search: Search | str | os.PathLike[str], **params: Any) -> None:
        if not isinstance(search, Search | str | os.PathLike):
            raise InputError(f"NEBStepper takes a search or its run folder, not a {type(search).__name__}.")
        prepare_notebook()
        place = {
            name: params.pop(name) for name in ("iteration", "image", "level", "picked") if name in params
        }
        folder = search.folder if isinstance(search, Search) else Path(search)
        super().__init__(**{"title": folder.resolve().name if folder else ""} | params)
        self._initial_params, self._error = place, html("")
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
            self._error.object = alert(self.reword(str(error)), failure=True)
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
        if self._shown.levels and self.level != highest_level(self._shown):
            shown["level"] = self.level
        stepper = call("mx.NEBStepper", Code("search"), **shown, unit=self.unit)
        return script(source, printing_code(self.unit), stepper)

    def to_nglview(self) -> Any:
        """Returns the band that is shown as nglview's own widget, for notebooks."""
        import nglview

        atoms = self.search.initial
        band = [Atoms(atoms.numbers, each, cell=atoms.cell, pbc=atoms.pbc) for each in self.step.positions]
        widget = nglview.show_asetraj(band)
        widget.frame = self.image
        return widget

    @property
    def _shown(self) -> Search:
        """The search whose energies and levels are shown."""
        return self.search.confirmed or self.search

    def _show(self, search: Search) -> None:
        first, count = not self.ready, len(require_bands(search).iterations)
        if not first and not np.array_equal(*(each.evaluated[0].positions for each in (search, self.search))):
            raise InputError("The folder now holds another search. Open it again.")
        at_end = first or self.iteration >= min(count, len(self.search.iterations)) - 1
        self.search = search
        iteration = count - 1 if at_end else self.iteration
        step = search.iterations[iteration]
        image = top_image(step) if at_end else min(self.image, len(step.energies) - 1)
        self.param.iteration.bounds = (0, count - 1)
        self.param.image.bounds = (0, max(len(each.energies) for each in search.iterations) - 1)
        self.param.level.bounds = (0, max(len(self._shown.levels) - 1, 0))
        level = highest_level(self._shown) if self._shown.levels else 0
        self.param.update(iteration=iteration, image=image, level=level, revision=self.revision + 1)
        if first:
            self._link_views()
            self.param.update(**self._initial_params)
            self._layout.objects = self._compose()

    def _link_views(self) -> None:
        self._views = views = BandViews(self.search, self.iteration, self.image)
        self.view, sliders = views.view, views.sliders
        self._ruler = Ruler(self.view, self.search.initial, sliders)
        self.view.link(self, picked="picked", bidirectional=True)
        self._follow(lambda: views.show(self.search, self.unit), *_WHOLE, first=True)
        self._follow(
            lambda: self._ruler.follow([step.positions for step in self.search.iterations]), "revision"
        )
        self._follow(self._move_sliders, "iteration", "image", "revision")
        # With the bands on either side, a step in 3D need not wait for the server.
        self._follow(
            lambda: views.send_bands(range(self.iteration - 1, self.iteration + 2)), "iteration", "revision"
        )
        sliders.iterations.param.watch(lambda event: self._go("iteration", event.new - 1), "value")
        sliders.images.param.watch(lambda event: self._go("image", event.new), "value")

    def _follow(self, update: Callable[[], None], *names: str, first: bool = False) -> None:
        self.param.watch(lambda *_: update(), list(names), precedence=int(not first))
        update()

    def _move_sliders(self) -> None:
        last, sliders = len(self.step.energies) - 1, self._views.sliders
        self.image = min(self.image, last)  # the final band may have more or fewer images than the others
        sliders.iterations.param.update(end=len(self.search.iterations), value=self.iteration + 1)
        sliders.images.param.update(end=last, value=self.image)

    def _go(self, name: str, index: int) -> None:
        setattr(self, name, int(np.clip(index, *self.param[name].bounds)))

    def _compose(self) -> list[Any]:
        views, below = self._views, column()
        views.structure.insert(-1, self._ruler.entry)
        headline = live_html(self, lambda: captions.headline(self.search, self.unit, self.reword), *_WHOLE)

        def complete() -> None:
            below.objects = [side_by_side(*self._maps()), side_by_side(views.convergence, self._ruler.plot)]

        after_first_view(complete)  # a true surface takes a while, so the path and the atoms go first
        band = side_by_side(views.path, self._with_mode(views.structure))
        parts = [self._error, self._levels(), band, figure_button(self), below]
        if self.nested:
            return [headline, *parts]
        code = PythonCode(self.python).following(self, *_WHOLE, "iteration", "image", "picked", "level")
        headline.styles = {"flex": "1 1 300px"}
        return [row(headline, controls.unit_switch(self), margin_top="6px"), *parts, code]

    def _levels(self) -> pn.Column:
        """The level diagram of a converged search. It is open if it has more to tell than the headline."""
        holder = column()

        def rebuild(*_: Any) -> None:
            fold = controls.Fold("Level diagram")

            def fill() -> None:  # not before it is opened, since a browser has few WebGL contexts
                fold.body.objects = fold.body.objects or [live_levels(self)]

            controls.on_change(fill, fold.link)
            fold.link.value = bool(self._shown.intermediates)
            holder.objects = [fold.layout] if self._shown.levels else []

        self.param.watch(rebuild, "revision")
        rebuild()
        return holder

    def _with_mode(self, band: pn.Column) -> pn.Column:
        if not (frames := mode_frames(self._shown, self.analysis)):
            return band
        switch = controls.checkboxes(["Imaginary mode"])
        whole = column(column(*band), switch)

        def swap() -> None:
            whole[0] = mode_view(frames, self._views.fixed, self.analysis) if switch.value else column(*band)

        controls.on_change(swap, switch)
        return whole

    def _maps(self) -> list[pn.Column]:
        def surface(title: str, true: bool) -> pn.Column:
            make, name = partial(surface_figure, title), title.lower().replace(" ", "-")
            plot, follower = self._views.sliders.plot(make, name, "place")
            self._follow(
                lambda: follower.tell(
                    surface_story(self.search, self.unit, true_surface(self.search) if true else None)
                ),
                *_WHOLE,
            )
            return plot

        if self.search.plane is None:
            return []
        maps = [] if true_surface(self.search) is None else [surface("True surface", True)]
        return [*maps, surface("Surrogate surface", False)]

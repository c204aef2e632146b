"""What the stepper and its report share: the views of a search's bands, and the code to load it."""

import numpy as np

from mlpexplorer.errors import InputError
from mlpexplorer.jobs.snippets import Code, call
from mlpexplorer.plots.stepped.band import (
    convergence_figure,
    convergence_story,
    profile_figure,
    profile_story,
)
from mlpexplorer.plots.stepped.story import Page, Story
from mlpexplorer.plots.style import PREDICTED, TRUE
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates, largest_force
from mlpexplorer.search.iteration import Iteration
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common.layout import column, html
from mlpexplorer.widgets.search import captions
from mlpexplorer.widgets.viewer.scene import Scene, arrow_unit
from mlpexplorer.widgets.viewer.stepping import Sliders, frame_page, text_story
from mlpexplorer.widgets.viewer.structure_view import StructureView


def require_bands(search: Search | None) -> Search:
    if search is None or not search.iterations:
        raise InputError("This search has made no call between its end points, so it has nothing to show.")
    return search


def loading_code(folder: object) -> str:
    """The Python that makes `search` from its run folder, if it has one."""
    return f"search = mx.load({str(folder)!r})" if folder else "# search is from mx.ml_neb"


def printing_code(unit: str) -> str:
    """The Python that prints the headline of `search`."""
    return "from mlpexplorer.plots.search import search_summary\n" + call(
        "print", Code(call("search_summary", Code("search"), unit))
    )


class BandViews:
    """A search's energy profile, 3D view and convergence, with their captions. They follow the `sliders`."""

    def __init__(self, search: Search, iteration: int, image: int) -> None:
        self.fixed = ~FreeCoordinates(search.initial).moving
        extent = np.concatenate([step.positions for step in search.iterations])
        self._scene, self._search = Scene(search.initial, self.fixed, extent), search
        self._bands: dict[int, Page] = {}
        frames = self._band(iteration).changes[""]["frames"]
        self.view = StructureView(scene=self._scene.shared(), frames=frames, frame=image)
        self.sliders = sliders = Sliders()
        self._motion, self._reach = sliders.follower(self.view, late=True), sliders.follower(sliders.images)
        self._above, self._beside, self._legend = sliders.caption(), sliders.caption(), html("")
        profile, self._profile = sliders.plot(profile_figure, "energy-profile", "image")
        self.convergence, self._convergence = sliders.plot(convergence_figure, "convergence", "iteration")
        self.path = column(sliders.iterations, self._above, profile)
        self.structure = column(
            sliders.images, self._reach, self._beside, self.view, self._motion, self._legend
        )

    def show(self, search: Search, unit: str) -> None:
        """Sends the plots and the captions of all iterations. The 3D bands are larger: see `send_bands`."""
        if search is not self._search:
            self._search, self._bands = search, {}
        steps = search.iterations
        self._reach.tell(Story({}, [Page({"": {"end": len(step.energies) - 1}}) for step in steps]))
        self._above.tell(text_story([captions.iteration_caption(search, each) for each in range(len(steps))]))
        self._beside.tell(text_story([captions.image_captions(step, unit) for step in steps]))
        self._profile.tell(profile_story(search, unit))
        self._convergence.tell(convergence_story(search, unit))
        self._legend.object = captions.view_legend(self._arrow_unit, self.fixed, unit)

    def send_bands(self, iterations: range) -> None:
        """Gives the browser the 3D frames of these iterations, and no others."""
        every = range(len(self._search.iterations))
        self._bands = {each: self._band(each) for each in every if each in iterations}
        self._motion.tell(Story({}, [*map(self._bands.get, every)]))

    @property
    def _arrow_unit(self) -> float:
        return arrow_unit(largest_force(self._search.iterations[-1].forces))

    def _band(self, iteration: int) -> Page:
        if iteration not in self._bands:
            step = self._search.iterations[iteration]
            forces = zip(step.is_true, step.best_known()[1] / self._arrow_unit, strict=True)
            arrows = [{TRUE if true else PREDICTED: each} for true, each in forces]
            self._bands[iteration] = frame_page(
                len(arrows), frames=self._scene.frames(step.positions, arrows)
            )
        return self._bands[iteration]


def top_image(step: Iteration) -> int:
    """The image that the iteration is about, or else the highest one."""
    return int(step.energies.argmax()) if step.image is None else step.image

"""Sliders for iteration and image, and views that follow them in the browser.

A step waits for no server, so it is as quick on a cluster's login node as in a saved page. A view that comes
back to the page reads the sliders anew, and cannot show an old step.
"""

import json
import secrets
from collections.abc import Callable
from pathlib import Path
from typing import Any, Literal

import panel as pn
import param
from bokeh.plotting import figure
from panel.custom import JSComponent

from mlpexplorer.plots.stepped.story import Page, Story
from mlpexplorer.widgets.common.controls import player
from mlpexplorer.widgets.common.layout import column
from mlpexplorer.widgets.common.theme import PLOT_STYLE


def _as_text(value: Any) -> str:
    return json.dumps(value, separators=(",", ":"))


class Follower(JSComponent):
    """Makes the changes of a story to its target. With no target, it shows their "html" itself."""

    sliders = param.String(doc="What the tags of the two sliders start with.")
    target = param.String(doc="The tag of a figure or a widget.")
    tap = param.String(doc="What a tap on the figure chooses. See `Sliders.plot`.")
    late = param.Boolean(False, doc="Whether to let the plots go first.")
    story = param.String(doc="JSON, which is quick to send. Each page is JSON again, to be read when needed.")

    _bundle = Path(__file__).with_name("stepping.js")

    def __init__(self, **params: Any) -> None:
        super().__init__(**params)
        self.tell(Story({}, []))

    def tell(self, story: Story) -> None:
        pages = [page and _as_text(page._asdict()) for page in story.pages]
        self.story = json.dumps({"opening": _as_text(story.opening), "pages": pages})


class _Figure(pn.reactive.Reactive):
    """A Bokeh figure that is made anew for each place where it is shown."""

    def __init__(self, make: Callable[[], figure], **params: Any) -> None:
        super().__init__(**params)
        self._make = make

    def _get_model(self, doc: Any, root: Any = None, parent: Any = None, comm: Any = None) -> figure:
        plot = self._make()
        plot.update(tags=self.tags, css_classes=self.css_classes, stylesheets=[PLOT_STYLE], margin=(5, 10))
        self._models[(root or plot).ref["id"]] = plot, parent
        return plot


class Sliders:
    """The two players. `iterations` counts from 1, and may be left off the page if there is one band."""

    def __init__(self) -> None:
        self._name = secrets.token_hex(8)
        self.iterations = player("iteration", start=1, value=1, tags=[f"{self._name} iteration"])
        self.images = player("image", value=0, tags=[f"{self._name} image"])

    def follower(self, target: Any, **params: Any) -> Follower:
        """It shows nothing, but must be on the page with its target."""
        target.tags = [*target.tags, tag := secrets.token_hex(8)]
        return Follower(sliders=self._name, target=tag, margin=0, height=0, **params)

    def caption(self) -> Follower:
        return Follower(sliders=self._name, sizing_mode="stretch_width", margin=(2, 10), min_height=19)

    def plot(
        self, make: Callable[[], figure], name: str, tap: Literal["iteration", "image", "place"]
    ) -> tuple[pn.Column, Follower]:
        """A tap chooses the iteration or the image that is nearest in x, or the image nearest in place."""
        plot = _Figure(make, css_classes=[name], sizing_mode="stretch_width")
        follower = self.follower(plot, tap=tap)
        return column(plot, follower), follower


def text_story(texts: list[str] | list[list[str]]) -> Story:
    """For a caption: the HTML for each iteration, or for each image of each."""
    return Story(
        {},
        [
            Page({"": {"html": text}})
            if isinstance(text, str)
            else Page({}, [{"": {"html": t}} for t in text])
            for text in texts
        ],
    )


def frame_page(count: int, **properties: Any) -> Page:
    """For a 3D view: each image is the frame of its number."""
    return Page({"": properties}, [{"": {"frame": image}} for image in range(count)])

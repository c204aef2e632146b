"""A search's level diagram, beside the chosen state in 3D."""

from typing import Any

import holoviews as hv
import numpy as np
import panel as pn
from bokeh.models import CustomJS

from mlpexplorer.plots.search import level_cursor, level_diagram
from mlpexplorer.plots.style import LEGEND, PLOT_OPTIONS
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import column, html, live_html, side_by_side
from mlpexplorer.widgets.common.plot_panes import live_plot, tap_plot
from mlpexplorer.widgets.common.theme import PLOT_STYLE
from mlpexplorer.widgets.search import captions
from mlpexplorer.widgets.viewer.structure_view import StructureView, motion_view

_NAME, _CHOICE, _HEIGHT = "level-diagram", "level-choice", 330

_CHOOSE = f"""
const choice = [...cb_obj.origin.document.all_models].find((each) => each.css_classes?.includes("{_CHOICE}"));
choice.value = names[Math.max(0, Math.min(Math.round(cb_obj.x), names.length - 1))];
"""
_SHOW = """
const { names, offsets } = store.args;
const [place, stripe] = [names.indexOf(cb_obj.value), plot.renderers[0].data_source];
view.data.frame = place;
stripe.data = { ...stripe.data, x: offsets.map((offset) => place + offset) };
"""


def highest_level(search: Search) -> int:
    return int(np.argmax([level.energy if level.is_saddle else -np.inf for level in search.levels]))


def live_levels(stepper: Any) -> pn.viewable.Viewable:
    """The view in a stepper, whose `level` and `unit` it follows."""
    search = stepper.search.confirmed
    names = [level.name for level in search.levels]
    choice, view = _state_views(search, stepper.level)

    def place() -> int:  # a search that has gone on since may have other levels
        return min(stepper.level, len(names) - 1)

    def choose(x: float) -> None:
        if stepper.search.confirmed is search:  # or else another view has replaced this one
            stepper.level = int(np.clip(round(x), 0, len(names) - 1))

    def follow(*_: Any) -> None:
        choice.value, view.frame = names[place()], place()

    controls.on_change(lambda: choose(names.index(choice.value)), choice)
    stepper.param.watch(follow, "level")
    plot = live_plot(stepper, lambda: level_cursor(search, place(), stepper.unit), "level", "unit")
    plot *= live_plot(stepper, lambda: level_diagram(search, stepper.unit), "unit")
    pane = tap_plot(plot.opts(**PLOT_OPTIONS, **LEGEND), lambda x, y: choose(x), _NAME, _HEIGHT)
    legend = live_html(stepper, lambda: captions.level_legend(search, stepper.unit, stepper.reword), "unit")
    return side_by_side(column(pane, legend), column(choice, view))


def saved_levels(search: Search, unit: str) -> pn.viewable.Viewable:
    """The same view for a saved page, where scripts link its parts."""
    names, opening = [level.name for level in search.levels], highest_level(search)
    choice, view = _state_views(search, opening)
    diagram = level_cursor(search, opening, unit) * level_diagram(search, unit)
    plot = hv.render(diagram.opts(**PLOT_OPTIONS, **LEGEND, height=_HEIGHT), backend="bokeh")
    offsets = np.subtract(plot.renderers[0].data_source.data["x"], opening).tolist()
    chooser = CustomJS(args={"names": names, "offsets": offsets}, code=_CHOOSE)
    for event in "tap", "doubletap":
        plot.js_on_event(event, chooser)
    choice.jscallback({"view": view, "plot": plot, "store": chooser}, value=_SHOW)
    plot.update(css_classes=[_NAME], stylesheets=[PLOT_STYLE])
    pane = pn.pane.Bokeh(plot, sizing_mode="stretch_width")
    return side_by_side(column(pane, html(captions.level_legend(search, unit))), column(choice, view))


def _state_views(search: Search, place: int) -> tuple[pn.widgets.Select, StructureView]:
    levels = search.levels
    choice = controls.select(
        "State", [level.name for level in levels], value=levels[place].name, width=170, css_classes=[_CHOICE]
    )
    choice.align = "start"
    positions = np.array([level.atoms.positions for level in levels])
    view = motion_view(search.initial, ~FreeCoordinates(search.initial).moving, positions, _HEIGHT - 20)
    view.param.update(frame=place, css_classes=["level-structure"], margin=(5, 10, 20, 10))
    return choice, view

"""The stepper as a saved page. Every state is worked out beforehand, and a script swaps them."""

import json
from html import escape
from typing import Any

import holoviews as hv
import panel as pn
from bokeh.models import CustomJS

from mlpexplorer.jobs.snippets import script
from mlpexplorer.plots import search as plots
from mlpexplorer.plots.style import LEGEND, PLOT_OPTIONS
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common.controls import player
from mlpexplorer.widgets.common.layout import column, html, note, side_by_side
from mlpexplorer.widgets.common.plot_panes import plot_pane
from mlpexplorer.widgets.common.python_code import folded_code
from mlpexplorer.widgets.common.saved_page import page_html
from mlpexplorer.widgets.search import captions
from mlpexplorer.widgets.search.bands import (
    band_arrow_unit,
    band_frames,
    band_scene,
    loading_code,
    require_bands,
    top_image,
)
from mlpexplorer.widgets.search.level_view import saved_levels
from mlpexplorer.widgets.viewer.structure_view import StructureView

MOST_POSITIONS = 500_000  # over all images of the iterations that a report keeps; more make the file large

_SHOW_STATE = """
const state = states[iterations.value - iterations.start];
const frames = (state.parsed ??= JSON.parse(state.frames));
if (view.data.frames !== frames) {
  view.data.frames = frames;
  state.data.forEach((data, layer) => (plot.renderers[layer].data_source.data = data));
  plot.x_range.setv(state.x);
  plot.y_range.setv(state.y);
  above.text = state.caption;
  images.setv({ end: frames.length - 1, value: Math.min(images.value, frames.length - 1) });
}
const image = (view.data.frame = images.value);
plot.renderers.at(-1).data_source.data = { s: [state.distances[image]], e: [state.energies[image]] };
beside.text = state.captions[image];
"""


def search_report(search: Search, unit: str) -> bytes:
    require_bands(search)
    count, last = len(search.iterations), search.iterations[-1]
    first = max(0, count - max(1, MOST_POSITIONS // search.iterations[0].positions[..., 0].size))
    (scene, fixed), image = band_scene(search), top_image(last)

    def profile(iteration: int) -> hv.Overlay:
        cursor = plots.profile_cursor(
            search.iterations[iteration], image if iteration == count - 1 else 0, unit
        )
        return (plots.energy_profile(search, iteration, unit) * cursor).opts(
            **PLOT_OPTIONS, **LEGEND, height=380
        )

    drawn = hv.renderer("bokeh").get_plot(
        hv.DynamicMap(profile, kdims=hv.Dimension("iteration", range=(first, count - 1)))
    )
    plot = drawn.state
    states: list[dict[str, Any]] = []
    for iteration in range(first, count):
        drawn.update((iteration,))
        step = search.iterations[iteration]
        ranges = {"x": plot.x_range, "y": plot.y_range}
        states.append(
            {name: {"start": each.start, "end": each.end} for name, each in ranges.items()}
            | {
                "data": [dict(layer.data_source.data) for layer in plot.renderers],
                # As text, or Bokeh would walk through every number several times.
                "frames": json.dumps(band_frames(scene, search, iteration), separators=(",", ":")),
                "distances": step.distances.tolist(),
                "energies": (ENERGY_UNITS[unit] * step.best_known()[0]).tolist(),
                # Panel's HTML model holds its markup escaped.
                "caption": escape(captions.iteration_caption(search, iteration)),
                "captions": [
                    escape(captions.image_caption(step, each, unit)) for each in range(len(step.energies))
                ],
            }
        )
    plot.title.text = ""
    view = StructureView(
        scene=scene.shared(), frames=json.loads(states[-1]["frames"]), frame=image, height=350
    )
    iterations = player(
        "iteration", start=first + 1, end=max(count, first + 2), value=count, disabled=count - first < 2
    )
    images = player("image", end=len(last.energies) - 1, value=image)
    above = html(captions.iteration_caption(search, count - 1))
    beside = html(captions.image_caption(last, image, unit))
    names = {"iterations": iterations, "images": images, "view": view, "above": above, "beside": beside}
    store = CustomJS(args={"states": states}, code="")  # once, for both sliders
    for slider in (iterations, images):
        slider.jscallback(
            names | {"plot": plot, "store": store}, value=f"const {{ states }} = store.args;{_SHOW_STATE}"
        )
    pane = pn.pane.Bokeh(plot, sizing_mode="stretch_width", css_classes=["energy-profile"])
    legend = html(captions.view_legend(band_arrow_unit(search), fixed, unit))
    notes = [f"To keep this file small, it has the last {count - first} iterations."] * bool(first)
    source = loading_code(search.folder and search.folder.name)
    sections = [
        html(captions.headline(search, unit) + "".join(map(note, notes))),
        *([saved_levels(search, unit)] if search.intermediates else []),
        side_by_side(column(iterations, above, pane), column(images, beside, view, legend)),
        plot_pane(plots.convergence(search, -1, unit), "convergence", 260),
        html(folded_code(script(source, "mx.NEBStepper(search)"))),
    ]
    return page_html("ML-NEB search", sections)

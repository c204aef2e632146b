"""A run of active learning as a saved page."""

import json
from html import escape
from typing import Any

import numpy as np
from bokeh.models import CustomJS

from mlpexplorer.errors import InputError
from mlpexplorer.jobs.snippets import script
from mlpexplorer.learning.result import LearningRun
from mlpexplorer.plots.charts.learning import Trace
from mlpexplorer.plots.learning import Timeline
from mlpexplorer.widgets.common.controls import player
from mlpexplorer.widgets.common.layout import column, html, note
from mlpexplorer.widgets.common.python_code import folded_code
from mlpexplorer.widgets.common.saved_page import page_html
from mlpexplorer.widgets.learning.outcome import headline_html, loading_code, printing_code, tables_html
from mlpexplorer.widgets.learning.view import TRACE, TRACE_HEIGHT, arranged, curve_pane, draw_frame
from mlpexplorer.widgets.training.chart_pane import ChartPane, captioned
from mlpexplorer.widgets.viewer.frame_view import FrameView

MOST_POSITIONS = 60_000  # over the frames that a report keeps, each with its colour; about 5 MB

# The states are JSON, which Bokeh would take far longer to write and to read as lists.
_SHOW_STATE = """
const { scene, frames, caption, legend, ring } = JSON.parse(states[cb_obj.value]);
const next = JSON.parse(scenes[scene]);
const same = JSON.stringify(view.data.scene) === JSON.stringify(next); // a new scene resets the camera
view.data.setv(same ? { frames } : { scene: next, frames });
text.text = caption;
key.text = legend;
trace.renderers.find((each) => each.name === "ring").data_source.data = { x: [ring[0]], y: [ring[1]] };
"""
_GO_TO_MARK = """
const { origin, sx, sy } = cb_obj;
const { x_scale, y_scale } = cb_context.index.find_one(origin).frame;
const apart = marks.map(([, x, y]) => Math.hypot(x_scale.compute(x) - sx, y_scale.compute(y) - sy));
const slider = [...origin.document.all_models].find((each) => each.css_classes?.includes("frame-player"));
slider.value = marks[apart.indexOf(Math.min(...apart))][0];
"""


class _SavedTrace(ChartPane):
    """A tap moves the player in the browser. `marks` has the player's value, x and y of each true call."""

    marks: list[list[float]]

    def _register_events(self, *events: str, model: Any, **_: Any) -> None:
        for event in events:
            model.js_on_event(event, CustomJS(args={"marks": self.marks}, code=_GO_TO_MARK))


def _kept(timeline: Timeline) -> list[int]:
    """The frames that fit in the file: first those of the latest calls, then others at even intervals."""
    room = max(MOST_POSITIONS // max(map(len, timeline.run.starts)), 1)
    called, count = timeline.called[-room:], len(timeline.frames)
    if count <= room:
        return list(range(count))
    return sorted({*called, *np.linspace(0, count - 1, room - len(called), dtype=int).tolist()})


def learning_report(run: LearningRun, unit: str) -> bytes:
    if not run.calls:
        raise InputError("This run has no finished call, so it has nothing to show.")
    timeline, structure = Timeline(run), FrameView(None, 290)
    trace, kept, latest = Trace(timeline, unit), _kept(timeline), timeline.called[-1]
    scenes, states = dict[str, int](), []
    for index in kept:
        # A pane's `text` is its HTML, escaped.
        state: dict[str, Any] = {"legend": escape(draw_frame(structure, timeline, index, unit))}
        state["scene"] = scenes.setdefault(json.dumps(structure.view.scene), len(scenes))
        state |= {"frames": structure.view.frames, "caption": escape(timeline.caption(index, unit))}
        states.append(json.dumps(state | {"ring": [index, trace.heights[index]]}))
    legend = html(draw_frame(structure, timeline, latest, unit))
    caption = html(escape(timeline.caption(latest, unit)), min_height=38)
    pane = _SavedTrace(trace.chart(), TRACE, TRACE_HEIGHT, trace.call_near)
    pane.ring = latest, trace.heights[latest]
    pane.marks = [
        [place, x, float(trace.heights[x])] for place, x in enumerate(kept) if timeline.frames[x].call
    ]
    slider = player("frame", end=max(len(kept) - 1, 1), value=kept.index(latest), disabled=len(kept) < 2)
    shown = {"view": structure.view, "text": caption, "key": legend, "trace": pane}
    slider.jscallback(shown | {"states": states, "scenes": list(scenes)}, value=_SHOW_STATE)
    curve = column(*[captioned(curve_pane(run, run.target, unit))] * bool(run.curve))
    thinned = note(f"To keep this file small, it has {len(kept):,} of the frames in 3D.")
    code = script(loading_code(run.folder and run.folder.resolve().name), printing_code(unit, calls=True))
    sections = [
        html(headline_html(run, run.target, unit) + thinned * (len(kept) < len(timeline.frames))),
        arranged(slider, caption, structure, legend, pane, curve),
        html(tables_html(run, unit) + folded_code(code)),
    ]
    return page_html("Active learning", sections)

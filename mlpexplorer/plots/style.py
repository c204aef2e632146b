"""Colours and options that all plots share."""

from typing import Any

import holoviews as hv
import holoviews.plotting.bokeh

hv.Store.set_current_backend("bokeh")  # hv.extension would reach for a CDN

TRUE, PREDICTED = "#c2410c", "#2563a8"  # the calculator's values, and a model's
GREY, INK = "#9aa3ad", "#111827"
CATEGORIES = [PREDICTED, TRUE, "#15803d", "#7c3aed", "#d4a106", "#0ea5b7"]  # for runs and clusters


PLOT_OPTIONS: dict[str, Any] = {
    "responsive": True,
    "framewise": True,
    "shared_axes": False,
    "toolbar": None,
    "show_grid": True,
    "gridstyle": {"grid_line_color": "#eef0f3"},
    "fontsize": {"title": "11pt", "labels": "10pt", "legend": "9pt"},
    "backend_opts": {
        "plot.output_backend": "canvas",  # HoloViews would take WebGL, which is slow to start without a GPU
        "xaxis.axis_label_text_font_style": "normal",
        "yaxis.axis_label_text_font_style": "normal",
    },
}
LEGEND: dict[str, Any] = {
    "legend_position": "top",
    "legend_opts": {
        "border_line_color": None,
        "margin": 0,
        "padding": 2,
        "spacing": 10,
        "click_policy": "none",
    },
}
NO_TOOLS: dict[str, Any] = {
    "default_tools": [],
    "active_tools": [],
}  # the wheel scrolls the page, not the plot

CURSOR_RING = {"fill_color": None, "line_color": INK, "line_width": 2, **NO_TOOLS}  # around the chosen point

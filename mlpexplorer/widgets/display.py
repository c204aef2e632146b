"""Showing a plot in a notebook, with no set-up and no network."""

from typing import Any

import panel as pn

from mlpexplorer.widgets.hosts import prepare_notebook
from mlpexplorer.widgets.parts import side_by_side
from mlpexplorer.widgets.plot_panes import plot_pane


def show(*plots: Any, height: int = 380) -> pn.viewable.Viewable:
    """HoloViews plots side by side, as the last line of a cell."""
    prepare_notebook()
    return side_by_side(*(plot_pane(plot, "plot", height) for plot in plots))

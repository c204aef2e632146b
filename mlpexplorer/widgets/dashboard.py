"""The dashboard page: choose a run or an example, and step through it."""

import os
from functools import cache
from pathlib import Path
from typing import Any

import panel as pn

from mlpexplorer.data.examples import EXAMPLES, example
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.runs.journal import find_runs
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.parts import alert, html
from mlpexplorer.widgets.stepper import NEBStepper

TITLE = "mlpexplorer"


@cache
def example_search(name: str) -> Search:
    from mlpexplorer.search.neb import ml_neb  # loads torch, which looking at a run does not need

    return ml_neb(*example(name), fmax=0.01)


class Dashboard(pn.viewable.Viewer):
    """`folder` is a run folder, or a folder of them."""

    def __init__(self, folder: str | os.PathLike[str] | None = None, **params: Any) -> None:
        super().__init__(**params)
        # The browser sends back only a label, so it can name no other path.
        self._sources: dict[str, Path | str] = (
            {f"Run: {run.resolve().name}": run for run in find_runs(folder)} if folder else {}
        )
        self._sources |= {f"Example: {recipe.title}": name for name, recipe in EXAMPLES.items()}
        self._choice = pn.widgets.Select(options=list(self._sources), width=360, align="center")

    def _open(self, label: str) -> pn.viewable.Viewable:
        source = self._sources[label]
        try:
            return NEBStepper(source if isinstance(source, Path) else example_search(source)).__panel__()
        except (InputError, CalculatorError) as error:
            return html(alert(error))

    def __panel__(self) -> pn.viewable.Viewable:
        name = pn.pane.HTML(f'<b style="font-size: 17px">{TITLE}</b> &nbsp; ML-NEB', align="center")
        bar = pn.Row(
            name, self._choice, sizing_mode="stretch_width", styles={"border-bottom": "1px solid #e3e6ea"}
        )
        body = pn.panel(
            pn.bind(self._open, self._choice), loading_indicator=True, sizing_mode="stretch_width"
        )
        return pn.Column(bar, body, sizing_mode="stretch_width", max_width=1500, margin=(0, 12))

"""From the saddle to a rate: the fields that start an analysis, and its results."""

from collections.abc import Callable
from typing import Any

import numpy as np
import panel as pn

from mlpexplorer.data.structures import name_atoms, placed
from mlpexplorer.jobs.analysing import parse_indices
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import alert, column, html, muted, row, side_by_side, table
from mlpexplorer.widgets.search.mode_view import mode_view

_ROOM_TEMPERATURE = 298.15  # K
_SETS_THE_RATE: dict[str, str | None] = {"The one that sets the rate": None}


class RatesForm:
    """The options of `analyse`, and the button that calls `start`."""

    def __init__(self, start: Callable[[], None]) -> None:
        self.temperature = controls.number(
            "Temperature (K)", value=_ROOM_TEMPERATURE, step=10, start=1, width=120
        )
        self.indices = controls.text("Atoms that vibrate", placeholder="All, or as in 0 3 5-8", width=180)
        self.saddle = controls.select("Saddle to analyse", _SETS_THE_RATE, width=190, visible=False)
        self.button = controls.button("Analyse", start, color="primary", align="end")
        self.layout = row(self.temperature, self.indices, self.saddle, self.button)

    def sync(self, search: Search | None) -> None:
        """Offers each saddle of a search that has several."""
        saddles = {level.name: level.name for level in (search.levels if search else []) if level.is_saddle}
        self.saddle.visible = len(saddles) > 1
        controls.set_options(self.saddle, _SETS_THE_RATE | (saddles if self.saddle.visible else {}))

    def options(self, search: Search) -> dict[str, Any]:
        """The keywords for `analyse`."""
        indices = parse_indices(self.indices.value, len(search.initial))
        return {"temperature": self.temperature.value} | ({"indices": indices} if indices else {})


def rates_view(search: Search, stored: dict[str, Any]) -> pn.viewable.Viewable:
    """Shows what `analysis_in` has found. Its notes go first, since they say what not to trust."""
    options, initial = stored["options"], search.initial
    atoms = name_atoms(initial, options["indices"]) if "indices" in options else "all free atoms"
    numbers = table(["Quantity", "Value"], list(stored["rows"].items()))
    numbers += muted(f"{stored['saddle']} at {options['temperature']:g} K, with the vibrations of {atoms}.")
    frames = [placed(initial, np.array(positions)) for positions in stored["mode"]]
    mode = [mode_view(frames, ~FreeCoordinates(initial).moving, None)] if frames else []
    return column(html("".join(map(alert, stored["notes"]))), side_by_side(html(numbers), *mode))

"""The button that downloads a search's figure for a paper."""

import io
from typing import Any

import panel as pn

from mlpexplorer.plots.units import FIGURE_FORMATS, FIGURE_UNITS
from mlpexplorer.widgets.common import controls
from mlpexplorer.widgets.common.layout import row

_KINDS = {"Energy profile": "profile", "Level diagram": "levels"}


def figure_button(stepper: Any) -> pn.Row:
    """Draws the stepper's search as it stands, whichever iteration is shown."""
    kind = controls.select("For a paper", _KINDS, width=130)
    unit = controls.select("Its unit", list(FIGURE_UNITS), value=stepper.unit, width=92)
    format = controls.select("Format", {each.upper(): each for each in FIGURE_FORMATS}, width=70)

    def fetch() -> io.BytesIO:
        from mlpexplorer.plots.export.files import rendered

        return io.BytesIO(rendered(stepper.search, format.value, kind.value, unit.value))

    def update(*_: Any) -> None:
        shown = stepper.search.confirmed or stepper.search
        controls.set_options(
            kind, {title: name for title, name in _KINDS.items() if name == "profile" or shown.levels}
        )

    def filename() -> str:
        return "-".join(filter(None, [stepper.title, f"{kind.value}.{format.value}"]))

    button = controls.download("Figure", filename, fetch)
    button.align = "end"
    stepper.param.watch(update, "revision")
    stepper.param.watch(lambda event: setattr(unit, "value", event.new), "unit")
    update()
    return row(kind, unit, format, button)

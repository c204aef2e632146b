"""Writing a plot, or a search's figure, as PDF, SVG or PNG."""

import io
import os
from pathlib import Path
from typing import Any

import holoviews as hv
import matplotlib as mpl

from mlpexplorer.data.files import replacing
from mlpexplorer.errors import InputError
from mlpexplorer.plots.export.reaction import PAPER_STYLE, paper_figure
from mlpexplorer.plots.units import FIGURE_FORMATS
from mlpexplorer.search.result import Search

# Text stays text that an editor can change, and a $ in a name is only a $.
_PLAIN_TEXT: Any = {"text.parse_math": False, "svg.fonttype": "none", "pdf.fonttype": 42}
_SCREEN_DPI, _PRINT_DPI = 130, 600


def save_plot(
    plot: Any, path: str | os.PathLike[str], *, kind: str | None = None, unit: str | None = None
) -> None:
    """Writes a search's figure for a paper, or one of the package's plots, to a file. It needs no browser.

    Args:
        plot: A search, or a HoloViews object such as the functions in `mlpexplorer.plots.curves` return.
        path: The file, whose name ends in `.pdf`, `.svg` or `.png`.
        kind: For a search: "profile", the default, or "levels" for its level diagram.
        unit: For a search: "eV", the default, "kcal/mol" or "kJ/mol".

    Raises:
        InputError: If an argument is none of these, or the search has nothing to draw.
    """
    target = Path(path)
    if (format := target.suffix.lower()[1:]) not in FIGURE_FORMATS:
        raise InputError(f"Cannot write {target}: the name must end in .pdf, .png or .svg.")
    content = rendered(plot, format, kind, unit)
    with replacing(target) as draft:
        draft.write_bytes(content)


def rendered(plot: Any, format: str, kind: str | None = None, unit: str | None = None) -> bytes:
    """The content of the file that `save_plot` writes."""
    file = io.BytesIO()
    if isinstance(plot, Search):
        with mpl.rc_context(_PLAIN_TEXT | PAPER_STYLE):
            figure = paper_figure(plot, kind or "profile", unit or "eV")
            figure.savefig(file, format=format, dpi=_PRINT_DPI)
    elif not isinstance(plot, hv.core.Dimensioned):
        raise InputError(f"save_plot takes a search or a plot, not a {type(plot).__name__}.")
    elif kind or unit:
        raise InputError("kind and unit are for a search. Give a plot its unit when you make it.")
    else:
        with mpl.rc_context(_PLAIN_TEXT):
            figure = hv.render(plot, backend="matplotlib")
            figure.savefig(file, format=format, dpi=_SCREEN_DPI, bbox_inches="tight")
    return file.getvalue()

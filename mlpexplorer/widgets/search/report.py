"""The stepper as a saved page."""

from mlpexplorer.jobs.snippets import script
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common.layout import html, note, side_by_side
from mlpexplorer.widgets.common.python_code import folded_code
from mlpexplorer.widgets.common.saved_page import page_html
from mlpexplorer.widgets.search import captions
from mlpexplorer.widgets.search.bands import BandViews, loading_code, printing_code, require_bands, top_image
from mlpexplorer.widgets.search.level_view import saved_levels

MOST_POSITIONS = 500_000  # over all images of the iterations that a report keeps; more make the file large


def search_report(search: Search, unit: str) -> bytes:
    require_bands(search)
    count, last = len(search.iterations), search.iterations[-1]
    first = max(0, count - max(1, MOST_POSITIONS // search.iterations[0].positions[..., 0].size))
    views = BandViews(search, count - 1, top_image(last))
    views.show(search, unit)
    views.send_bands(range(first, count))
    views.sliders.iterations.param.update(
        start=first + 1, end=max(count, first + 2), value=count, disabled=count - first < 2
    )
    views.sliders.images.param.update(end=len(last.energies) - 1, value=top_image(last))
    notes = [f"To keep this file small, it has the last {count - first} iterations."] * bool(first)
    source, shown = loading_code(search.folder and search.folder.name), search.confirmed or search
    sections = [
        html(captions.headline(search, unit) + "".join(map(note, notes))),
        *([saved_levels(shown, unit)] if shown.intermediates else []),
        side_by_side(views.path, views.structure),
        views.convergence,
        html(folded_code(script(source, printing_code(unit), f"mx.NEBStepper(search, unit={unit!r})"))),
    ]
    return page_html("ML-NEB search", sections)

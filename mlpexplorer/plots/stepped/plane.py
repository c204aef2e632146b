"""Maps of a search with two free coordinates: its surrogate or true surface, and its band on that."""

from functools import lru_cache
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.emt import EMT
from bokeh.models import LinearColorMapper
from bokeh.models.annotations.labels import Title
from bokeh.models.annotations.legends import ColorBar
from bokeh.palettes import YlGnBu9, interp_palette
from bokeh.plotting import figure
from bokeh.plotting.contour import contour_data
from scipy.interpolate import RectBivariateSpline

from mlpexplorer.plots.stepped.story import (
    PREDICTED_MARK,
    RING,
    TRUE_MARK,
    Page,
    Story,
    before,
    columns,
    cursors,
    empty_figure,
    labels,
    layer,
    ranges,
    so_far,
)
from mlpexplorer.plots.style import PREDICTED, TRUE
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.search.geometry.plane import Plane
from mlpexplorer.search.result import Search

_MOST_ATOMS = 60  # for a true surface, which then takes about three seconds
_SAME_ENERGY = 1e-6  # eV; a search whose true energies are this close to EMT's ran on EMT
_COLOURS = interp_palette(YlGnBu9[::-1], 12)
_REFINEMENT = 2  # steps between grid points; more look smoother, and are slower to send
_HEADROOM = 0.8  # the colours reach this share of the band's range above its top, to show the valley's sides


@lru_cache(maxsize=8)
def true_surface(search: Search) -> np.ndarray | None:
    """EMT's energies on the search's plane, above the initial state. None unless the search ran on EMT."""
    atoms = search.initial
    if search.plane is None or len(atoms) > _MOST_ATOMS:
        return None
    known = [image for image in search.images if not image.info["predicted"]]
    true = np.array([image.get_potential_energy() for image in known])
    try:
        emt = _emt_energies(atoms, np.array([image.positions for image in known]))
    except NotImplementedError:  # an element that EMT lacks
        return None
    if np.abs(emt - true).max() > _SAME_ENERGY:
        return None
    grid = _emt_energies(atoms, search.plane.geometries(known[0].positions))
    return grid.reshape(len(search.plane.y), -1) - true[0]


def _emt_energies(atoms: Atoms, geometries: np.ndarray) -> np.ndarray:
    """Cached by value, since a run that grows is read anew after each call, and keeps its plane."""
    system = tuple(atoms.numbers), tuple(map(tuple, atoms.cell.array)), tuple(atoms.pbc)
    return _cached_energies(*system, geometries.tobytes())


@lru_cache(maxsize=16)
def _cached_energies(numbers: tuple, cell: tuple, pbc: tuple, geometries: bytes) -> np.ndarray:
    atoms, energies = Atoms(numbers=numbers, cell=cell, pbc=pbc, calculator=EMT()), []
    for positions in np.frombuffer(geometries).reshape(-1, len(atoms), 3):
        atoms.positions = positions
        energies.append(atoms.get_potential_energy())
    return np.array(energies)


def surface_figure(title: str) -> figure:
    plot, colours = empty_figure(260), LinearColorMapper(palette=_COLOURS, low=0, high=1, name="colours")
    plot.title = Title(text=title, text_font_size="11pt")
    plot.grid.visible = False
    zones: dict[str, Any] = {
        "fill_color": "colour",
        "fill_alpha": 0.75,
        "line_color": "white",
        "line_width": 0.7,
    }
    plot.multi_polygons("x", "y", **zones, **layer("zones", "colour"))
    band = layer("band")
    plot.line("x", "y", color=PREDICTED, line_width=2, **band)
    plot.scatter("x", "y", **PREDICTED_MARK, **band)
    earlier: dict[str, Any] = TRUE_MARK | {"fill_color": so_far(TRUE), "line_color": None, "size": 12}
    plot.scatter("x", "y", **earlier, **layer("called", "iteration"))
    plot.scatter("x", "y", **TRUE_MARK, **layer("true"))
    plot.scatter("x", "y", **RING, **layer("cursor"))
    style: dict[str, Any] = {"title_standoff": 6, "title_text_font_style": "normal", "scale_alpha": 0.75}
    plot.add_layout(ColorBar(color_mapper=colours, width=10, title="Energy", name="bar", **style), "right")
    return plot


def surface_story(search: Search, unit: str, true: np.ndarray | None = None) -> Story:
    """Each band and the true calls so far, on the surrogate or a `true` surface. All share a colour scale."""
    plane, last = search.plane, search.iterations[-1].best_known()[0]
    assert plane is not None
    levels = np.linspace(last.min(), last.max() + _HEADROOM * max(np.ptp(last), 1e-3), len(_COLOURS) + 1)
    pages, called = list[Page | None](), []
    for place, step in enumerate(search.iterations):
        band = plane.project(step.positions)
        changes = {"band": columns(*band.T), "true": columns(*band[step.is_true].T)} | before(place)
        changes |= {"zones": _zones(plane, step.surface, levels)} if true is None else {}
        pages.append(Page(changes, cursors(*band.T)))
        called += [(*band[image], place) for image in step.answers]
    x, y, iterations = np.reshape(called, (-1, 3)).T
    low, high = (ENERGY_UNITS[unit] * levels[[0, -1]]).tolist()
    opening = {"called": columns(x, y, iteration=iterations), "colours": {"low": low, "high": high}}
    opening |= {"bar": {"title": f"Energy ({unit})"}} | labels(*_axis_labels(search, plane))
    opening |= {} if true is None else {"zones": _zones(plane, true, levels)}
    return Story(opening | ranges(plane.x[[0, -1]], plane.y[[0, -1]]), pages)


def _zones(plane: Plane, energies: Any, levels: np.ndarray) -> dict[str, Any]:
    """The areas between contour lines. The first and the last take in all that is beyond the scale."""
    x, y = (np.linspace(axis[0], axis[-1], _REFINEMENT * len(axis)) for axis in (plane.x, plane.y))
    fine = RectBivariateSpline(plane.y, plane.x, energies)(y, x)
    filled = contour_data(x, y, fine, [-np.inf, *levels[1:-1], np.inf], want_line=False).fill_data
    assert filled is not None
    return {"data": columns(filled.xs, filled.ys)["data"] | {"colour": _COLOURS}}


def _axis_labels(search: Search, plane: Plane) -> list[str]:
    return [
        f"{search.initial.symbols[atom]} "
        + ("xyz"[way.argmax()] if way.max() > 0.999 else f"along {way.round(2).tolist()}")
        + " (Å)"
        for atom, way in zip(plane.atoms, plane.directions, strict=True)
    ]

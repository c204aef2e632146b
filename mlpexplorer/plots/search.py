"""Plots of a search. True values are filled diamonds, and predicted ones are hollow circles."""

from typing import Any

import holoviews as hv
import numpy as np
from holoviews.operation import contours
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator, RectBivariateSpline

from mlpexplorer.plots.style import CURSOR, EARLIER, FRAME, LEGEND, PREDICTED, STILL, TRUE
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.search.iteration import Iteration, largest_force
from mlpexplorer.search.plane import Plane
from mlpexplorer.search.result import Search

_TRUE = {"marker": "diamond", "size": 14, "color": TRUE, "line_color": "white", **STILL}
_PREDICTED = {"size": 7, "fill_color": "white", "line_color": PREDICTED, "line_width": 1.5, **STILL}
_CURSOR = {"size": 20, "fill_color": None, "line_color": CURSOR, "line_width": 2, **STILL}


def smooth_profile(step: Iteration, points: int = 200) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Distance, predicted energy and σ, through the images' energies and their forces along the path."""
    tangents = np.gradient(step.positions, step.distances, axis=0)
    tangents /= np.linalg.norm(tangents, axis=(1, 2), keepdims=True) + 1e-12
    slopes = -(step.forces * tangents).sum((1, 2))
    distances = np.union1d(np.linspace(0, step.distances[-1], points), step.distances)
    energies = CubicHermiteSpline(step.distances, step.energies, slopes)(distances)
    return distances, energies, PchipInterpolator(step.distances, step.sigmas)(distances)


def _profile_axes(unit: str) -> tuple[hv.Dimension, hv.Dimension]:
    return hv.Dimension("s", label="Distance along the path", unit="Å"), hv.Dimension(
        "e", label="Energy", unit=unit
    )


def energy_profile(search: Search, iteration: int = -1, unit: str = "eV") -> hv.Overlay:
    scale, (x, y), step = ENERGY_UNITS[unit], _profile_axes(unit), search.iterations[iteration]
    distances, energies, sigmas = smooth_profile(step)
    earlier = [smooth_profile(each, 40) for each in search.iterations[:iteration]]
    known, true = scale * step.best_known()[0], step.is_true
    low, high = scale * (energies - 2 * sigmas), scale * (energies + 2 * sigmas)
    # A wild early band, or a wide σ, must not flatten the curve being looked at.
    bottom, top = min(known.min(), scale * energies.min()), max(known.max(), scale * energies.max())
    span = max(top - bottom, 1e-3)
    limits = (
        max(low.min(), bottom - span / 2) - 0.08 * span,
        min(max(high.max(), top), top + span / 2) + 0.1 * span,
    )
    guessed = ~np.isin(np.arange(len(true)), step.true)
    layers = [
        hv.Area((distances, low, high), x, [y, "high"], label="±2σ").opts(
            fill_color=PREDICTED, fill_alpha=0.15, line_alpha=0, **STILL
        ),
        hv.Path(
            [np.column_stack([each[0], scale * each[1]]) for each in earlier], [x, y], label="earlier"
        ).opts(color=EARLIER, alpha=0.45, show_legend=True, **STILL),
        hv.Curve((distances, scale * energies), x, y).opts(color=PREDICTED, **STILL),
        hv.Scatter((step.distances[guessed], scale * step.energies[guessed]), x, y, label="predicted").opts(
            **_PREDICTED
        ),
        hv.Scatter((step.distances[true], known[true]), x, y, label="true").opts(**_TRUE),
    ]
    reach = step.distances[-1]
    ranges = {"xlim": (-0.04 * reach, 1.04 * reach), "ylim": limits, "framewise": True}
    return hv.Overlay([layer.opts(**ranges) for layer in layers]).opts(**FRAME, **LEGEND)


def profile_cursor(step: Iteration, image: int, unit: str = "eV") -> hv.Scatter:
    energy = ENERGY_UNITS[unit] * step.best_known()[0][image]
    return hv.Scatter([(step.distances[image], energy)], *_profile_axes(unit)).opts(framewise=True, **_CURSOR)


def convergence(search: Search, iteration: int = -1, unit: str = "eV") -> hv.Overlay:
    """The true force and the surrogate's error at each call."""
    scale, count, fmax = ENERGY_UNITS[unit], max(search.calls, 1), ENERGY_UNITS[unit] * search.fmax
    rows = [
        (answer.number, largest_force(answer.forces), abs(step.energies[image] - answer.energy))
        for step in search.iterations
        for image, answer in step.answers.items()
    ]
    calls, *sizes = np.reshape(rows, (-1, 3)).T
    forces, errors = scale * np.clip(sizes, 1e-5, None)
    limits = min(*forces, *errors, fmax, 2 * fmax) / 3, 3 * max(*forces, *errors, fmax, 2 * fmax)
    x = hv.Dimension("call", label="True calls")
    y = hv.Dimension("size", label="Force or error", unit=f"{unit}/Å or {unit}")
    shown = search.iterations[iteration].calls
    cursor = [(shown[0] - 0.3, *limits), (shown[-1] + 0.3, *limits)] if shown else []
    layers = [
        hv.Area(cursor, x, [y, "high"]).opts(fill_color=EARLIER, fill_alpha=0.2, line_alpha=0),
        hv.Curve([(0.5, fmax), (count + 0.5, fmax)], x, y, label="fmax").opts(
            color=TRUE, line_dash="dashed", line_width=1
        ),
        hv.Curve((calls, forces), x, y).opts(color=TRUE),
        hv.Scatter((calls, forces), x, y, label="true force").opts(**_TRUE),
        hv.Curve((calls, errors), x, y).opts(color=PREDICTED),
        hv.Scatter((calls, errors), x, y, label="error of the predicted energy").opts(**_PREDICTED),
    ]
    ranges = {"xlim": (0.5, count + 0.5), "ylim": limits, "logy": True, "framewise": True}
    ticks = list(range(1, count + 1, 1 + count // 12))
    return hv.Overlay([layer.opts(**ranges, **STILL) for layer in layers]).opts(
        logy=True, xticks=ticks, **FRAME, **LEGEND
    )


def _plane_axes(search: Search, plane: Plane) -> list[hv.Dimension]:
    axes = []
    for name, atom, direction in zip("uv", plane.atoms, plane.directions, strict=True):
        along = (
            "xyz"[direction.argmax()] if direction.max() > 0.999 else f"along {direction.round(2).tolist()}"
        )
        axes.append(hv.Dimension(name, label=f"{search.initial.symbols[atom]} {along}", unit="Å"))
    return axes


def surface_map(search: Search, energies: np.ndarray, unit: str = "eV") -> hv.Overlay:
    """Energies on the search's plane. The colours depend on the search alone, so all its maps compare."""
    plane, scale = search.plane, ENERGY_UNITS[unit]
    assert plane is not None
    x, y = (np.linspace(axis[0], axis[-1], 4 * len(axis)) for axis in (plane.x, plane.y))
    last = search.iterations[-1].best_known()[0]
    limits = scale * last.min(), scale * (last.max() + 0.8 * np.ptp(last))
    fine = scale * RectBivariateSpline(plane.y, plane.x, energies)(y, x)
    image = hv.Image((x, y, fine), _plane_axes(search, plane), "level")
    contoured = contours(image, levels=np.linspace(*limits, 12)[1:].tolist())
    lines = hv.Path(contoured.split(datatype="array", dimensions=image.kdims), image.kdims)
    bar = {"width": 10, "title_text_font_style": "normal"}

    def name_unit(plot: Any, _: Any) -> None:  # `clabel` is read only at the first drawing
        plot.handles["colorbar"].title = f"Energy ({unit})"

    image.opts(
        cmap="YlGnBu", clim=limits, alpha=0.75, colorbar=True, colorbar_opts=bar, framewise=True, **STILL
    )
    return image.opts(hooks=[name_unit]) * lines.opts(color="white", line_width=0.7, **STILL)


def band_on_plane(search: Search, iteration: int) -> hv.Overlay:
    """The band, and every true call up to it."""
    plane, step = search.plane, search.iterations[iteration]
    assert plane is not None
    axes, band = _plane_axes(search, plane), plane.project(step.positions)
    called = [each.positions[image] for each in search.iterations[:iteration] for image in each.answers]
    true = plane.project(np.array([*step.positions[step.is_true], *called]))
    return (
        hv.Path([band], axes).opts(color=PREDICTED, line_width=2, **STILL)
        * hv.Points(band, axes).opts(**_PREDICTED)
        * hv.Points(true, axes).opts(**_TRUE)
    )


def plane_cursor(plane: Plane, step: Iteration, image: int) -> hv.Points:
    return hv.Points(plane.project(step.positions[[image]]), ["u", "v"]).opts(**_CURSOR)

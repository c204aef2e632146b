"""Plots of a search. True values are filled diamonds, and predicted ones are hollow circles."""

from itertools import combinations, pairwise
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

import holoviews as hv
import numpy as np
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator

from mlpexplorer.plots.figure import joined
from mlpexplorer.plots.style import (
    CURSOR_RING,
    GREY,
    INK,
    LEGEND,
    NO_TOOLS,
    PLOT_OPTIONS,
    PREDICTED,
    PREDICTED_POINT,
    TRUE,
    TRUE_POINT,
)
from mlpexplorer.plots.units import ENERGY_UNITS, energy_text
from mlpexplorer.search.geometry.free_coordinates import largest_force
from mlpexplorer.search.iteration import Iteration
from mlpexplorer.search.levels import Level
from mlpexplorer.search.result import Search

SMALLEST_DRAWN = 1e-5  # eV or eV/Å; smaller values would stretch a logarithmic axis, and are drawn here
_PROFILE_POINTS, _OUTLINE_POINTS = 200, 40  # for a smooth curve, and for the many faint earlier ones
UNRESOLVED = "may hide lesser steps"  # the legend of the dotted lines in a level diagram
_HALF_BAR = 0.28  # of the distance between two levels
_MOST_LEVEL_NAMES = 5  # that fit side by side under a plot on screen

_outlines: WeakKeyDictionary[Iteration, np.ndarray] = WeakKeyDictionary()


class ProfileSubject(NamedTuple):
    search: Search
    iteration: int
    unit: str


def profile_subject(plot: Any) -> ProfileSubject | None:
    """What a plot from `energy_profile` shows. None for anything else."""
    return getattr(plot, "__dict__", {}).get("subject")


def smooth_profile(
    step: Iteration, points: int = _PROFILE_POINTS
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Interpolates a band's energies and slopes. Returns distances, predicted energies and their σ."""
    tangents = np.gradient(step.positions, step.distances, axis=0)
    tangents /= np.linalg.norm(tangents, axis=(1, 2), keepdims=True) + 1e-12
    slopes = -(step.forces * tangents).sum((1, 2))
    distances = np.union1d(np.linspace(0, step.distances[-1], points), step.distances)
    energies = CubicHermiteSpline(step.distances, step.energies, slopes)(distances)
    return distances, energies, PchipInterpolator(step.distances, step.sigmas)(distances)


def _outline(step: Iteration) -> np.ndarray:
    """A coarse profile of shape (points, 2). It is cached, as each iteration draws all earlier ones."""
    if step not in _outlines:
        _outlines[step] = np.column_stack(smooth_profile(step, _OUTLINE_POINTS)[:2])
    return _outlines[step]


def path_limits(length: float) -> tuple[float, float]:
    """The range of a distance axis, with room for the markers at the ends of the path."""
    return -0.04 * length, 1.04 * length


def _profile_axes(unit: str) -> tuple[hv.Dimension, hv.Dimension]:
    distance = hv.Dimension("s", label="Distance along the path", unit="Å")
    return distance, hv.Dimension("e", label="Energy", unit=unit)


def energy_profile(search: Search, iteration: int = -1, unit: str = "eV") -> hv.Overlay:
    """The band's energy at one iteration, with ±2σ, over the profiles of the earlier iterations."""
    scale, (x, y), step = ENERGY_UNITS[unit], _profile_axes(unit), search.iterations[iteration]
    distances, energies, sigmas = smooth_profile(step)
    earlier = [_outline(each) * (1, scale) for each in search.iterations[:iteration]]
    known, true = scale * step.best_known()[0], step.is_true
    low, high = scale * (energies - 2 * sigmas), scale * (energies + 2 * sigmas)
    # A wild early band, or a wide σ, must not flatten the curve being looked at.
    bottom, top = min(known.min(), scale * energies.min()), max(known.max(), scale * energies.max())
    span = max(top - bottom, 1e-3)
    limits = (
        max(low.min(), bottom - span / 2) - 0.08 * span,
        min(max(high.max(), top), top + span / 2) + 0.1 * span,
    )
    predicted = ~np.isin(np.arange(len(true)), step.true)
    layers = [
        hv.Area((distances, low, high), x, [y, "high"], label="±2σ").opts(
            fill_color=PREDICTED, fill_alpha=0.15, line_alpha=0, **NO_TOOLS
        ),
        hv.Curve(joined(earlier), x, y, label="earlier").opts(
            color=GREY, alpha=0.45, show_legend=True, **NO_TOOLS
        ),
        hv.Curve((distances, scale * energies), x, y).opts(color=PREDICTED, **NO_TOOLS),
        hv.Scatter(
            (step.distances[predicted], scale * step.energies[predicted]), x, y, label="predicted"
        ).opts(**PREDICTED_POINT),
        hv.Scatter((step.distances[true], known[true]), x, y, label="true").opts(**TRUE_POINT),
    ]
    ranges = {"xlim": path_limits(step.distances[-1]), "ylim": limits, "framewise": True}
    plot = hv.Overlay([layer.opts(**ranges) for layer in layers]).opts(**PLOT_OPTIONS, **LEGEND)
    vars(plot)["subject"] = ProfileSubject(search, iteration, unit)
    return plot


def profile_cursor(step: Iteration, image: int, unit: str = "eV") -> hv.Scatter:
    """A ring around one image of the energy profile."""
    energy = ENERGY_UNITS[unit] * step.best_known()[0][image]
    return hv.Scatter([(step.distances[image], energy)], *_profile_axes(unit)).opts(
        framewise=True, size=20, **CURSOR_RING
    )


def convergence(search: Search, iteration: int = -1, unit: str = "eV") -> hv.Overlay:
    """The true force and the surrogate's error at each call."""
    scale, count, fmax = ENERGY_UNITS[unit], max(search.calls, 1), ENERGY_UNITS[unit] * search.fmax
    rows = [
        (answer.number, largest_force(answer.forces), abs(step.energies[image] - answer.energy))
        for step in search.iterations
        for image, answer in step.answers.items()
    ]
    calls, *sizes = np.reshape(rows, (-1, 3)).T
    forces, errors = scale * np.clip(sizes, SMALLEST_DRAWN, None)
    limits = min(*forces, *errors, fmax, 2 * fmax) / 3, 3 * max(*forces, *errors, fmax, 2 * fmax)
    x = hv.Dimension("call", label="True calls")
    y = hv.Dimension("size", label="Force or error", unit=f"{unit}/Å or {unit}")
    shown = search.iterations[iteration].calls
    cursor = [(shown[0] - 0.3, *limits), (shown[-1] + 0.3, *limits)] if shown else []
    layers = [
        hv.Area(cursor, x, [y, "high"]).opts(fill_color=GREY, fill_alpha=0.2, line_alpha=0),
        hv.Curve([(0.5, fmax), (count + 0.5, fmax)], x, y, label="fmax").opts(
            color=TRUE, line_dash="dashed", line_width=1
        ),
        hv.Curve((calls, forces), x, y).opts(color=TRUE),
        hv.Scatter((calls, forces), x, y, label="true force").opts(**TRUE_POINT),
        hv.Curve((calls, errors), x, y).opts(color=PREDICTED),
        hv.Scatter((calls, errors), x, y, label="error of the predicted energy").opts(**PREDICTED_POINT),
    ]
    ranges = {"xlim": (0.5, count + 0.5), "ylim": limits, "logy": True, "framewise": True}
    ticks = list(range(1, count + 1, 1 + count // 12))
    return hv.Overlay([layer.opts(**ranges, **NO_TOOLS) for layer in layers]).opts(
        logy=True, xticks=ticks, **PLOT_OPTIONS, **LEGEND
    )


def level_bars(levels: list[Level], saddles: bool) -> np.ndarray:
    """The bars of the saddles or of the other levels, as one line with gaps, in places and eV."""
    return joined(
        [(place - _HALF_BAR, level.energy), (place + _HALF_BAR, level.energy)]
        for place, level in enumerate(levels)
        if level.is_saddle == saddles
    )


def level_links(levels: list[Level], resolved: bool) -> np.ndarray:
    """Likewise the lines between bars that are, or are not, known to have nothing between them."""
    return joined(
        [(place + _HALF_BAR, before.energy), (place + 1 - _HALF_BAR, level.energy)]
        for place, (before, level) in enumerate(pairwise(levels))
        if level.joined == resolved
    )


def is_peak(levels: list[Level], place: int) -> bool:
    """Whether a level's label goes above it, as the path lies below it."""
    return levels[place].energy >= max(level.energy for level in levels[max(place - 1, 0) : place + 2])


def effective_rise(search: Search) -> tuple[int, int] | None:
    """The places of the two levels that the effective barrier spans. None if it is just the barrier."""
    if (rise := search.energies().get("Effective barrier")) is None:
        return None
    levels = search.levels
    pairs = [(low, high) for low, high in combinations(range(len(levels)), 2) if levels[high].is_saddle]
    return min(pairs, key=lambda pair: abs(levels[pair[1]].energy - levels[pair[0]].energy - rise))


def _level_axes(search: Search, unit: str) -> tuple[hv.Dimension, hv.Dimension, dict[str, Any]]:
    """The axes of a level diagram, and the options that give every layer their ranges and ticks."""
    levels = search.levels
    energies = ENERGY_UNITS[unit] * np.array([level.energy for level in levels])
    margin = 0.14 * max(np.ptp(energies), 1e-3)
    options = {
        "xlim": (-0.6, len(levels) - 0.4),
        "ylim": (energies.min() - margin, energies.max() + margin),
        "xticks": list(enumerate(level.name for level in levels)),
        "xrotation": 35 * (len(levels) > _MOST_LEVEL_NAMES),
        "xlabel": "",
        "framewise": True,
    }
    return hv.Dimension("state"), _profile_axes(unit)[1], options | NO_TOOLS


def level_diagram(search: Search, unit: str = "eV") -> hv.Overlay:
    """The true energies of a converged search's minima and saddles, in the order of the path."""
    levels, scale, (x, y, options) = search.levels, ENERGY_UNITS[unit], _level_axes(search, unit)

    def curve(points: Any, label: str = "", **style: Any) -> hv.Curve:
        return hv.Curve(points * np.array([1, scale]), x, y, label=label).opts(
            show_legend=bool(label), **style
        )

    layers = [curve(level_links(levels, True), color=INK, line_width=1)]
    if len(links := level_links(levels, False)):
        layers.append(curve(links, UNRESOLVED, color=INK, line_width=1.5, line_dash="dotted"))
    if rise := effective_rise(search):
        (start, low), (end, high) = ((place, levels[place].energy) for place in rise)
        layers.append(curve([(start, low), (end, low)], color=GREY, line_width=1, line_dash="dashed"))
        layers.append(curve([(end, low), (end, high)], "effective barrier", color=PREDICTED, line_width=2))
    layers.append(curve(level_bars(levels, False), color=INK, line_width=4))
    if len(saddles := level_bars(levels, True)):
        layers.append(curve(saddles, "saddle", color=TRUE, line_width=4))
    gap = 0.045 * np.ptp(options["ylim"])  # about a line of text
    values = [
        (
            place,
            scale * each.energy + (gap if is_peak(levels, place) else -gap),
            energy_text(each.energy, unit),
        )
        for place, each in enumerate(levels)
    ]
    text = {"text_color": INK, "text_font_size": "9pt"}
    layers.append(hv.Labels(values, [x, y], "text").opts(show_legend=False, **text))
    return hv.Overlay([layer.opts(**options) for layer in layers]).opts(**PLOT_OPTIONS, **LEGEND)


def level_cursor(search: Search, place: int, unit: str = "eV") -> hv.Area:
    """A stripe behind one level of the diagram."""
    x, y, options = _level_axes(search, unit)
    stripe = [(place + side, *options["ylim"]) for side in (-0.45, 0.45)]
    return hv.Area(stripe, x, [y, "high"]).opts(fill_color=GREY, fill_alpha=0.2, line_alpha=0, **options)

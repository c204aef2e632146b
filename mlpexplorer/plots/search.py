"""A search's headline, a band's smooth profile, and the level diagram."""

import re
from itertools import combinations, pairwise
from typing import Any

import holoviews as hv
import numpy as np
from scipy.interpolate import CubicHermiteSpline, PchipInterpolator

from mlpexplorer.plots.figure import joined
from mlpexplorer.plots.style import (
    GREY,
    INK,
    LEGEND,
    NO_TOOLS,
    PLOT_OPTIONS,
    PREDICTED,
    TRUE,
)
from mlpexplorer.plots.units import ENERGY_UNITS, energy_scale, energy_text
from mlpexplorer.search.iteration import Iteration
from mlpexplorer.search.levels import Level
from mlpexplorer.search.result import Search

SMALLEST_DRAWN = 1e-5  # eV or eV/Å; smaller values would stretch a logarithmic axis, and are drawn here
_PROFILE_POINTS = 200  # for a curve that is smooth in print
UNRESOLVED = "may hide lesser steps"  # the legend of the dotted lines in a level diagram
_HALF_BAR = 0.28  # of the distance between two levels
_MOST_LEVEL_NAMES = 5  # that fit side by side under a plot on screen


def search_values(search: Search, unit: str) -> dict[str, str]:
    """The numbers that head a search's page. The energies are the last confirmed ones."""
    shown = search.confirmed or search
    when = f" at fmax {shown.fmax:g}" * (shown is not search)
    values = {
        name + when: "not found" if value is None else f"{energy_text(value, unit)} {unit}"
        for name, value in shown.energies().items()
    }
    guided = {"Guide calls": str(search.guide_calls)} if search.guide_calls else {}
    return values | {"True calls": str(search.calls)} | guided


def search_status(search: Search) -> str:
    status = f"{'Converged' if search.converged else 'Not converged'} at fmax {search.fmax:g} eV/Å"
    return status + ". The energies were confirmed earlier." * bool(search.confirmed and not search.converged)


def search_summary(search: Search, unit: str = "eV") -> str:
    """Writes out the numbers that head a search's page.

    Args:
        search: The search.
        unit: "eV" or "kcal/mol".

    Returns:
        Whether it has converged, and then a line for each number.
    """
    energy_scale(unit)  # refuses any other unit
    return "\n".join([search_status(search), *map(": ".join, search_values(search, unit).items())])


def in_unit(text: str, unit: str) -> str:
    """A stored message with its energies in this unit. Forces stay in eV/Å, as does the fmax beside them."""

    def converted(found: re.Match[str]) -> str:
        return f"{energy_text(float(found[1]), unit)} {unit}"

    return text if unit == "eV" else re.sub(r"(-?\d+(?:\.\d+)?(?:e[+-]\d+)?) eV\b(?!/)", converted, text)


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


def path_limits(length: float) -> tuple[float, float]:
    """The range of a distance axis, with room for the markers at the ends of the path."""
    return -0.04 * length, 1.04 * length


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
    return hv.Dimension("state"), hv.Dimension("e", label="Energy", unit=unit), options | NO_TOOLS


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

"""A search's energy profile and level diagram, at the size and in the style of a journal's figures."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.text import Text
from matplotlib.transforms import Bbox

from mlpexplorer.errors import InputError
from mlpexplorer.plots.search import (
    UNRESOLVED,
    effective_rise,
    is_peak,
    level_bars,
    level_links,
    smooth_profile,
)
from mlpexplorer.plots.style import GREY, INK, PREDICTED, TRUE
from mlpexplorer.plots.units import FIGURE_KINDS, FIGURE_UNITS, energy_text
from mlpexplorer.search.iteration import Iteration
from mlpexplorer.search.levels import Level
from mlpexplorer.search.result import Search
from mlpexplorer.settings import one_of

PAPER_STYLE: dict[str, Any] = {
    "font.family": "sans-serif",
    "font.sans-serif": ["Arial", "Helvetica", "Liberation Sans", "DejaVu Sans"],
    "font.size": 8,
    "legend.fontsize": 7,
    "legend.frameon": False,
    "legend.handlelength": 1.4,
    "legend.handletextpad": 0.4,
    "legend.columnspacing": 1.0,
    "legend.borderpad": 0,
    "axes.linewidth": 0.6,
    "axes.grid": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "xtick.major.width": 0.6,
    "ytick.major.width": 0.6,
}
_ONE_COLUMN, _TWO_COLUMNS = 3.35, 7.0  # inches: 85 and 178 mm
_HEIGHT, _FOR_EACH_LEVEL = 2.7, 0.75  # inches; the second leaves room for "Intermediate 1"
_LABEL_SIZE, _LABEL_GAP, _LABEL_STEP = 7, 5, 3  # points
_MOST_STEPS = 25  # that a label moves to clear the curve and the other labels
_SAME_ENERGY = 1e-6  # eV, between a level and its image in the band
_BARRIERS = "Barrier", "Effective barrier"
_ALARM = "#b91c1c"


def paper_figure(search: Search, kind: str, unit: str) -> Figure:
    """Draws the "profile" of an iteration, or the "levels". Call it and save it under `PAPER_STYLE`."""
    one_of("kind", kind, FIGURE_KINDS)
    one_of("unit", unit, tuple(FIGURE_UNITS))
    wanted, search = search.fmax, search.confirmed or search
    if not search.iterations:
        raise InputError("This search has made no call between its end points, so there is nothing to draw.")
    if kind == "levels" and not search.levels:
        raise InputError("Only a converged search between two end points has a level diagram.")
    levels = search.levels
    width = np.clip(_FOR_EACH_LEVEL * (len(levels) + 1), _ONE_COLUMN, _TWO_COLUMNS)
    figure = Figure((width, _HEIGHT), layout="constrained")
    axes = figure.add_subplot(ylabel=f"Relative energy ({unit})")
    if caveat := _caveat(search, wanted):
        figure.suptitle(caveat, color=_ALARM, fontsize=_LABEL_SIZE, fontweight="bold")
    if kind == "levels":
        _draw_levels(axes, search, unit)
    else:
        _draw_profile(axes, search.iterations[-1], unit, settled=search.converged)
    if effective_rise(search):
        axes.set_title(_both_barriers(search, unit), fontsize=_LABEL_SIZE)
    if entries := len(axes.get_legend_handles_labels()[0]):
        figure.legend(loc="outside lower center", ncols=entries)
    if kind == "profile":
        _label_states(axes, search.iterations[-1], levels, unit)
    return figure


def _caveat(search: Search, wanted_fmax: float) -> str:
    """What a reader must know before trusting the figure."""
    lines = []
    if search.fmax != wanted_fmax:
        lines.append(f"Confirmed at fmax {search.fmax:g} eV/Å, and not at {wanted_fmax:g}")
    elif not search.converged:
        goal = "minimum" if search.kind == "minimize" else "saddle"
        lines.append(f"Not converged ({search.status.replace('-', ' ')}): no {goal} is confirmed")
    if search.kind != "neb":
        lines.append("A straight line from the start, not a reaction path")
    elif search.end_point_warnings:
        lines.append("An end point is not a minimum")
    return "\n".join(lines)


def _draw_profile(axes: Axes, step: Iteration, unit: str, settled: bool) -> None:
    scale, true = FIGURE_UNITS[unit], step.is_true
    distances, energies, sigmas = smooth_profile(step)
    known, spread = scale * step.best_known()[0], 2 * scale * sigmas
    axes.plot(distances, scale * energies, "-" if settled else "--", color=PREDICTED, lw=1, gid="curve")
    marker: dict[str, Any] = {"linestyle": "none", "markeredgewidth": 0.7, "zorder": 3}
    axes.plot(
        step.distances[true], known[true], "D", color=TRUE, ms=4, label="calculated", gid="true", **marker
    )
    if not true.all():
        marker |= {"color": PREDICTED, "markerfacecolor": "white", "markersize": 3.2, "zorder": 2.5}
        axes.plot(step.distances[~true], known[~true], "o", label="predicted", gid="predicted", **marker)
        low, high = scale * energies - spread, scale * energies + spread
        axes.fill_between(distances, low, high, color=PREDICTED, alpha=0.15, lw=0, label="±2σ")
    axes.set_xlabel("Distance along the path (Å)")
    axes.margins(0.05, 0.08)


def _draw_levels(axes: Axes, search: Search, unit: str) -> None:
    levels, scale = search.levels, FIGURE_UNITS[unit]
    for joined, style in (True, {"ls": "-"}), (False, {"ls": ":", "label": UNRESOLVED}):
        if len(links := level_links(levels, joined)):
            axes.plot(links[:, 0], scale * links[:, 1], color=INK, lw=0.7, **style)  # type: ignore[arg-type]
    for saddles, colour in (False, INK), (True, TRUE):
        bars = level_bars(levels, saddles)
        axes.plot(bars[:, 0], scale * bars[:, 1], color=colour, lw=2.2, solid_capstyle="butt")
    for place, level in enumerate(levels):
        _label(axes, energy_text(level.energy, unit), (place, scale * level.energy), is_peak(levels, place))
    if rise := effective_rise(search):
        (start, low), (end, high) = ((place, scale * levels[place].energy) for place in rise)
        axes.plot([start, end], [low, low], color=GREY, lw=0.5, ls="--", zorder=1)
        arrow = {"arrowstyle": "<->", "color": PREDICTED, "lw": 0.8, "shrinkA": 0, "shrinkB": 1}
        axes.annotate("", (end, high), (end, low), arrowprops=arrow)
        axes.plot([], [], color=PREDICTED, lw=0.8, label="effective barrier")
    crowded = _FOR_EACH_LEVEL * (len(levels) + 1) > _TWO_COLUMNS
    slant: dict[str, Any] = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks(range(len(levels)), [level.name for level in levels], fontsize=_LABEL_SIZE, **slant)
    axes.tick_params(axis="x", length=0)
    axes.set_xlim(-0.6, len(levels) - 0.4)
    axes.margins(y=0.16)


def _both_barriers(search: Search, unit: str) -> str:
    barrier, effective = (energy_text(search.energies()[name] or 0.0, unit) for name in _BARRIERS)
    return f"Barrier {barrier} {unit}, effective barrier {effective} {unit}"


def _label(axes: Axes, text: str, point: tuple[float, float], above: bool) -> Any:
    return axes.annotate(
        text,
        point,
        (0, _LABEL_GAP if above else -_LABEL_GAP),
        textcoords="offset points",
        ha="center",
        va="bottom" if above else "top",
        fontsize=_LABEL_SIZE,
        color=INK,
    )


def _label_states(axes: Axes, step: Iteration, levels: list[Level], unit: str) -> None:
    """Names each level at its image, and makes room for the names."""
    scale, labels = FIGURE_UNITS[unit], []
    for place, level in enumerate(levels):
        image = {0: 0, len(levels) - 1: -1}.get(place, _image_of(level, step))
        if image is not None:
            text = f"{level.name}\n{energy_text(level.energy, unit)}"
            point = step.distances[image], scale * level.energy
            labels.append(_label(axes, text, point, is_peak(levels, place)))
    for _ in range(5):  # more room moves everything a little, so the labels are placed again
        axes.figure.draw_without_rendering()  # type: ignore[union-attr]
        boxes = _separate(axes, labels)
        needed = Bbox.union([axes.bbox, *boxes]).transformed(axes.transData.inverted())
        axes.set(xlim=needed.intervalx, ylim=needed.intervaly)
    for label in labels:
        if abs(offset := label.xyann[1]) > _LABEL_GAP + 2 * _LABEL_STEP:
            leader = {"arrowstyle": "-", "color": GREY, "lw": 0.5, "shrinkA": 1, "shrinkB": 3}
            axes.annotate("", label.xy, (0, offset), textcoords="offset points", arrowprops=leader)


def _separate(axes: Axes, labels: list[Any]) -> list[Bbox]:
    """Moves each label away from its point until it covers neither the curve nor an earlier label."""
    curve = axes.transData.transform(axes.lines[0].get_xydata())
    padding, boxes = _LABEL_STEP * axes.figure.dpi / 72, list[Bbox]()
    for label in labels:
        for steps in range(_MOST_STEPS):
            label.xyann = 0, np.sign(label.xyann[1]) * (_LABEL_GAP + steps * _LABEL_STEP)
            label.update_positions(None)
            box = Text.get_window_extent(label).padded(padding)
            if not (box.count_contains(curve) or box.count_overlaps(boxes)):
                break
        boxes.append(box)
    return boxes


def _image_of(level: Level, step: Iteration) -> int | None:
    """The true image that is this level. Symmetric states have one energy, so the nearest is taken."""
    same = np.flatnonzero(step.is_true & (np.abs(step.best_known()[0] - level.energy) < _SAME_ENERGY))
    gaps = np.abs(step.positions[same] - level.atoms.positions).max((1, 2))
    return int(same[gaps.argmin()]) if len(same) else None

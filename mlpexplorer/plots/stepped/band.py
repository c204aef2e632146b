"""A band's energy profile, and the search's convergence. Diamonds are true, and circles predicted."""

import numpy as np
from bokeh.plotting import figure

from mlpexplorer.plots.search import SMALLEST_DRAWN, path_limits, smooth_profile
from mlpexplorer.plots.stepped.story import (
    PREDICTED_MARK,
    RING,
    TRUE_MARK,
    Page,
    Story,
    add_legend,
    before,
    columns,
    cursors,
    empty_figure,
    labels,
    layer,
    ranges,
    so_far,
    whole_numbers,
)
from mlpexplorer.plots.style import GREY, PREDICTED, TRUE
from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.search.geometry.free_coordinates import largest_force
from mlpexplorer.search.result import Search

_PROFILE_POINTS = 80  # beside the images themselves; enough for a smooth curve on a screen


def profile_figure() -> figure:
    plot = empty_figure(380)
    spread = plot.varea("x", "y", "high", color=PREDICTED, alpha=0.15, **layer("spread", "high"))
    plot.multi_line("x", "y", line_color=so_far(f"{GREY}73"), line_width=1.5, **layer("earlier", "iteration"))
    plot.line("x", "y", color=PREDICTED, line_width=2, **layer("curve"))
    entries = {
        "±2σ": spread,
        "earlier": plot.line([np.nan], [np.nan], color=GREY),  # for the legend alone
        "predicted": plot.scatter("x", "y", **PREDICTED_MARK, **layer("predicted")),
        "true": plot.scatter("x", "y", **TRUE_MARK, **layer("true")),
    }
    plot.scatter("x", "y", **RING, **layer("cursor"))
    add_legend(plot, entries)
    return plot


def profile_story(search: Search, unit: str) -> Story:
    """The band's energy at each iteration, with ±2σ, over the profiles of the earlier iterations."""
    scale, xs, ys, pages = ENERGY_UNITS[unit], [], [], list[Page | None]()
    for place, step in enumerate(search.iterations):
        distances, energies, sigmas = np.multiply(
            smooth_profile(step, _PROFILE_POINTS), [[1], [scale], [scale]]
        )
        known, low, high = scale * step.best_known()[0], energies - 2 * sigmas, energies + 2 * sigmas
        # A wild early band, or a wide σ, must not flatten the curve being looked at.
        bottom, top = min(known.min(), energies.min()), max(known.max(), energies.max())
        span = max(top - bottom, 1e-3)
        limits = (
            max(min(low.min(), bottom), bottom - span / 2) - 0.08 * span,
            min(max(high.max(), top), top + span / 2) + 0.1 * span,
        )
        predicted = ~np.isin(np.arange(len(known)), step.true)
        layers = {
            "spread": columns(distances, low, high=high),
            "curve": columns(distances, energies),
            "predicted": columns(step.distances[predicted], scale * step.energies[predicted]),
            "true": columns(step.distances[step.is_true], known[step.is_true]),
        }
        changes = layers | before(place) | ranges(path_limits(step.distances[-1]), limits)
        pages.append(Page(changes, cursors(step.distances, known)))
        xs.append(distances)
        ys.append(energies)
    earlier = {"earlier": columns(xs, ys, iteration=np.arange(len(xs)))}
    return Story(earlier | labels("Distance along the path (Å)", f"Energy ({unit})"), pages)


def convergence_figure() -> figure:
    plot = empty_figure(260, log=True)
    plot.vstrip("x", "y", fill_color=GREY, fill_alpha=0.2, line_color=None, **layer("stripe"))
    forces, errors = layer("forces"), layer("errors")
    plot.line("x", "y", color=TRUE, line_width=2, **forces)
    plot.line("x", "y", color=PREDICTED, line_width=2, **errors)
    entries = {
        "fmax": plot.line("x", "y", color=TRUE, line_dash="dashed", **layer("fmax")),
        "true force": plot.scatter("x", "y", **TRUE_MARK, **forces),
        "energy error": plot.scatter("x", "y", **PREDICTED_MARK, **errors),
    }
    plot.xaxis.ticker = whole_numbers()
    add_legend(plot, entries)
    return plot


def convergence_story(search: Search, unit: str) -> Story:
    """The true force and the surrogate's error at each call, with a stripe behind each iteration's calls."""
    scale, span = ENERGY_UNITS[unit], (0.5, max(search.calls, 1) + 0.5)
    rows = sorted(
        (answer.number, largest_force(answer.forces), abs(step.energies[image] - answer.energy))
        for step in search.iterations
        for image, answer in step.answers.items()
    )
    calls, *sizes = np.reshape(rows, (-1, 3)).T
    (forces, errors), fmax = scale * np.clip(sizes, SMALLEST_DRAWN, None), scale * search.fmax
    drawn = [*forces, *errors, fmax, 2 * fmax]
    opening = {"forces": columns(calls, forces), "errors": columns(calls, errors)}
    opening |= {"fmax": columns(span, (fmax, fmax))} | ranges(span, (min(drawn) / 3, 3 * max(drawn)))
    stripes = [
        (np.array(step.calls[:1]) - 0.3, np.array(step.calls[-1:]) + 0.3) for step in search.iterations
    ]
    return Story(
        opening | labels("True calls", f"{unit}/Å, or {unit}"),
        [Page({"stripe": columns(*stripe)}) for stripe in stripes],
    )

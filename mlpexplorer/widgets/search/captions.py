"""The stepper's text, as HTML. Whatever comes from a run folder is escaped."""

from collections.abc import Callable
from html import escape
from textwrap import shorten

import numpy as np

from mlpexplorer.calculators.identity import describe
from mlpexplorer.plots.search import effective_rise, in_unit, search_status, search_values
from mlpexplorer.plots.units import ENERGY_UNITS, energy_text
from mlpexplorer.search.geometry.free_coordinates import largest_force
from mlpexplorer.search.iteration import Iteration
from mlpexplorer.search.result import Search
from mlpexplorer.widgets.common.layout import alert, muted, tiles
from mlpexplorer.widgets.viewer.scene import LONGEST_ARROW
from mlpexplorer.widgets.viewer.structure_view import MOUSE_HINT

REASONS = {
    "start": "the first guess",
    "explore": "where the band left the known region",
    "unsure": "where the path might be higher than it seems",
    "rival": "where the path might be higher than at the predicted top",
    "verify": "to check its NEB force",
    "descend": "downhill, towards a minimum",
    "recheck": "beside an energy that does not fit the others",
    "retreat": "a step back from a call that failed",
    "top": "the predicted top",
    "curvature": "a step aside, to check the curvature",
    "ridge": "down a ridge from the top",
    "check": "where the path is least known",
    "well": "to see whether a predicted well is there",
    "minimum": "towards the bottom of a well",
}


def headline(search: Search, unit: str, reword: Callable[[str], str] = str) -> str:
    """`reword` may put a message in other words, or drop it."""
    system = shorten(f"{search.initial.get_chemical_formula()}, {describe(search.calculator)}", 100)
    system += f", guided by {shorten(search.guide, 40)}" if search.guide else ""
    shown = search.confirmed or search
    alerts = [search.message] * (not search.converged) + search.warnings
    notes, alerts = ([in_unit(reword(text), unit) for text in texts] for texts in (shown.notes, alerts))
    values = tiles(search_values(search, unit), system, search_status(search), *notes)
    return values + "".join(map(alert, filter(None, alerts)))


def iteration_caption(search: Search, iteration: int) -> str:
    step, goal = search.iterations[iteration], "minimum" if search.kind == "minimize" else "saddle"
    if not step.calls:
        goal = "highest saddle" if sum(level.is_saddle for level in search.levels) > 1 else goal
        found = f"the {goal} at image {step.image}" if search.converged else f"no confirmed {goal}"
        return escape(
            f"The final band, with {found}" if search.kind == "neb" else f"A straight line, with {found}"
        )
    calls, where = f"Call {step.calls[0]}", f"image {step.image}"
    if len(step.calls) > 1:
        calls = f"Calls {step.calls[0]} to {step.calls[-1]}"
        where = f"{len(step.calls)} images, among them {step.image}"
    failed = f" ({len(step.calls) - len(step.answers)} failed)" * (len(step.calls) > len(step.answers))
    return escape(f"{calls} went to {where}: {REASONS.get(step.reason, step.reason)}{failed}")


def image_captions(step: Iteration, unit: str) -> list[str]:
    def caption(image: int, energy: float, forces: np.ndarray, true: bool) -> str:
        colour, kind = ("true", "true") if true else ("accent", "predicted")
        spread = "" if true else f" ± {energy_text(2 * step.sigmas[image], unit)}"
        return (
            f'Image {image}: <b style="color: var(--mx-{colour})">{kind}</b> energy '
            f"{energy_text(energy, unit)}{spread} {unit}, "
            f"force {energy_text(largest_force(forces), unit)} {unit}/Å"
        )

    return [
        caption(image, *known)
        for image, known in enumerate(zip(*step.best_known(), step.is_true, strict=True))
    ]


def view_legend(force_per_angstrom: float, fixed: np.ndarray, unit: str) -> str:
    scale = f"{force_per_angstrom * ENERGY_UNITS[unit]:.3g} {unit}/Å"
    marks = f"Arrows are forces (1 Å is {scale}, cut at {LONGEST_ARROW:g} Å). Orange bonds form or break."
    return f'<span class="muted">{marks}{" Crossed atoms are fixed." * int(fixed.any())} {MOUSE_HINT}</span>'


def level_legend(search: Search, unit: str, reword: Callable[[str], str] = str) -> str:
    levels, lines = search.levels, ["Every level is a true energy. Click one to see it in 3D."]
    if rise := effective_rise(search):
        low, high = (levels[place] for place in rise)
        lines.append(
            f"The barrier counts from the initial state. The effective barrier is the rise of "
            f"{energy_text(high.energy - low.energy, unit)} {unit} from {low.name} to {high.name}."
        )
    if search.barrier is not None and search.barrier < 0:
        lines.append("The barrier is negative, since every saddle lies below the initial state.")
    if not all(level.joined for level in levels):
        lines.append('Lesser wells and saddles may lie along a dotted line; verify="steps" looks for them.')
    return muted(reword(" ".join(lines)))

"""Plots along paths: a distance or an angle, and several searches side by side."""

from collections.abc import Mapping, Sequence
from typing import Any

import holoviews as hv
import numpy as np
from ase import Atoms

from mlpexplorer.data.structures import placed
from mlpexplorer.plots.figure import Axis, Look, figure, line, log_axis, points
from mlpexplorer.plots.search import smooth_profile
from mlpexplorer.plots.style import CURSOR, EARLIER, FRAME, PREDICTED, STILL, TRUE
from mlpexplorer.plots.units import energy_scale
from mlpexplorer.search.iteration import largest_force
from mlpexplorer.search.result import Search

MEASURES = {2: ("Distance", "Å"), 3: ("Angle", "°"), 4: ("Dihedral", "°")}
RUN_COLOURS = [PREDICTED, TRUE, "#15803d", "#7c3aed", "#d4a106", "#0ea5b7"]
_STRAIGHT = 0.5  # degrees from a line, within which three atoms span no plane


def measure(atoms: Atoms, band: np.ndarray, picked: Sequence[int]) -> np.ndarray:
    """Of two to four atoms in each image, between their nearest periodic copies. NaN where undefined."""

    def value(image: Any) -> float:
        if len(picked) == 2:
            return image.get_distance(*picked, mic=True)
        angles = [image.get_angle(*picked[first : first + 3], mic=True) for first in range(len(picked) - 2)]
        if len(picked) == 3:
            return angles[0]
        bent = all(_STRAIGHT < angle < 180 - _STRAIGHT for angle in angles)
        return (image.get_dihedral(*picked, mic=True) + 180) % 360 - 180 if bent else np.nan

    values = np.array([value(placed(atoms, positions)) for positions in band])
    if len(picked) == 4:  # a turn through ±180° is no jump
        values[~np.isnan(values)] = np.unwrap(values[~np.isnan(values)], period=360)
    return values


def measure_name(atoms: Atoms, picked: Sequence[int]) -> str:
    return f"{MEASURES[len(picked)][0]} {'–'.join(f'{atoms.symbols[atom]}{atom}' for atom in picked)}"


def along_path(atoms: Atoms, band: np.ndarray, picked: Sequence[int], image: int) -> hv.Overlay:
    values, images = measure(atoms, band, picked), np.arange(len(band))
    known = values[~np.isnan(values)] if not np.isnan(values).all() else np.zeros(1)
    margin = max(0.12 * np.ptp(known), 0.05 if len(picked) == 2 else 2)
    y = hv.Dimension("value", label=measure_name(atoms, picked), unit=MEASURES[len(picked)][1])
    layers = [
        hv.Curve((images, values), "Image", y).opts(color=PREDICTED),
        hv.Scatter((images, values), "Image", y).opts(color=PREDICTED, size=5),
        hv.Scatter([(image, values[image])], "Image", y).opts(
            size=16, fill_color=None, line_color=CURSOR, line_width=2
        ),
    ]
    limits = {"xlim": (-0.5, len(band) - 0.5), "ylim": (known.min() - margin, known.max() + margin)}
    return hv.Overlay([layer.opts(framewise=True, **limits, **STILL) for layer in layers]).opts(**FRAME)


def compare_profiles(searches: Mapping[str, Search], unit: str = "eV") -> hv.Overlay:
    """Each search's last band. Only the diamonds are true energies."""
    scale, layers = energy_scale(unit), []
    for place, (name, search) in enumerate(searches.items()):
        step, colour = search.iterations[-1], RUN_COLOURS[place % len(RUN_COLOURS)]
        distances, energies, _ = smooth_profile(step)
        look = Look(colour, "diamond", dash="solid" if search.converged else "dotted")
        true = step.distances[step.is_true], scale * step.best_known()[0][step.is_true]
        layers += [line(distances, scale * energies, look, name), points(*true, look, name, 12)]
    reach = max(search.iterations[-1].distances[-1] for search in searches.values())
    x = Axis("Distance along the path (Å)", limits=(-0.04 * reach, 1.04 * reach))
    return _legend_below(figure(layers, x, Axis(f"Energy ({unit})")))


def compare_calls(
    searches: Mapping[str, Search], classics: Mapping[str, Mapping[str, Any]], unit: str = "eV"
) -> hv.Overlay:
    """The force against the calls spent. `classics` has `classic_neb`'s results as dicts, by search."""
    scale, layers, seen = (
        energy_scale(unit),
        [],
        [(1, energy_scale(unit) * s.fmax) for s in searches.values()],
    )
    for place, (name, search) in enumerate(searches.items()):
        colour = RUN_COLOURS[place % len(RUN_COLOURS)]
        answers = sorted(
            (answer.number, largest_force(answer.forces))
            for step in search.iterations
            for answer in step.answers.values()
        )
        curves = {name: (Look(colour, "diamond"), *np.reshape(answers, (-1, 2)).T)}
        if classic := classics.get(name):
            look = Look(colour, filled=False, dash="dashed")
            curves[f"{name}, classic NEB"] = look, classic["steps"], classic["forces"]
        for label, (look, calls, sizes) in curves.items():
            shown = scale * np.clip(np.array(sizes, float), 1e-5, None)
            layers += [line(calls, shown, look, label), points(calls, shown, look, label, 7)]
            seen += zip(calls, shown, strict=True)
    calls_seen, forces_seen = np.transpose(seen)
    x = log_axis("True calls", calls_seen)
    for fmax in {search.fmax for search in searches.values()}:
        layers.append(line(x.limits, [scale * fmax] * 2, Look(EARLIER, dash="dotted"), "fmax"))
    return _legend_below(figure(layers, x, log_axis(f"Largest force ({unit}/Å)", forces_seen)))


def _legend_below(plot: hv.Overlay) -> hv.Overlay:
    return plot.opts(legend_position="bottom", legend_cols=1)

"""A distance, an angle or a dihedral along a path."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from ase import Atoms
from bokeh.plotting import figure

from mlpexplorer.data.structures import placed
from mlpexplorer.plots.stepped.story import (
    RING,
    Page,
    Story,
    columns,
    cursors,
    empty_figure,
    labels,
    layer,
    ranges,
    whole_numbers,
)
from mlpexplorer.plots.style import PREDICTED
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates

MEASURES = {2: ("Distance", "Å"), 3: ("Angle", "°"), 4: ("Dihedral", "°")}
_STRAIGHT = 0.5  # degrees from a line, within which three atoms span no plane


def measure(atoms: Atoms, band: np.ndarray, picked: Sequence[int]) -> np.ndarray:
    """The distance, angle or dihedral of the picked atoms in each image, or NaN where it is undefined.

    Periodic atoms are measured between their nearest copies.
    """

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


def path_facts(images: list[Atoms]) -> dict[str, str]:
    """What a page says of a first path."""
    atoms, band = images[0], np.array([image.positions for image in images])
    travel = np.linalg.norm(np.diff(band, axis=0), axis=2).sum(0)
    farthest = int(travel.argmax())
    return {
        "System": atoms.get_chemical_formula(),
        "Free atoms": f"{FreeCoordinates(atoms).moving.sum()} of {len(atoms)}",
        "Periodic": "".join(np.array([*"abc"])[atoms.pbc]) or "no",
        "Longest move": f"{atoms.symbols[farthest]}{farthest}, {travel[farthest]:.2f} Å",
    }


def measure_figure() -> figure:
    plot, values = empty_figure(260), layer("values")
    plot.line("x", "y", color=PREDICTED, line_width=2, **values)
    plot.scatter("x", "y", color=PREDICTED, size=5, **values)
    plot.scatter("x", "y", **RING, **layer("cursor"))
    plot.xaxis.ticker = whole_numbers()
    return plot


def measure_story(atoms: Atoms, picked: Sequence[int], measured: list[np.ndarray]) -> Story:
    """The values of `measure` for each band, against the image number."""

    def page(values: np.ndarray) -> Page:
        images, known = np.arange(len(values)), values[~np.isnan(values)]
        low, high = (known.min(), known.max()) if len(known) else (0, 0)
        margin = max(0.12 * (high - low), 0.05 if len(picked) == 2 else 2)
        limits = ranges((-0.5, len(values) - 0.5), (low - margin, high + margin))
        return Page({"values": columns(images, values)} | limits, cursors(images, values))

    label = f"{measure_name(atoms, picked)} ({MEASURES[len(picked)][1]})"
    return Story(labels("Image", label), [*map(page, measured)])

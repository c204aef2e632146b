"""The histogram of a dihedral, with its clusters."""

import holoviews as hv
import numpy as np

from mlpexplorer.benchmark.conformers import Conformers
from mlpexplorer.plots.figure import Axis, band, figure
from mlpexplorer.plots.style import EARLIER, PREDICTED, TRUE
from mlpexplorer.plots.units import energy_scale

_COLOURS = [PREDICTED, TRUE, "#15803d", "#7c3aed", "#d4a106", "#0ea5b7"]


def dihedral_histogram(conformers: Conformers, unit: str = "eV") -> hv.Overlay:
    edges = np.linspace(-180, 180, 73 if len(conformers.angles) >= 1000 else 37)
    x, floor = np.repeat(edges, 2)[1:-1], np.zeros(2 * len(edges) - 2)

    def heights(angles: np.ndarray) -> np.ndarray:
        return np.repeat(np.histogram(angles, edges)[0], 2)

    everything, scale = heights(conformers.angles), energy_scale(unit)
    layers = [band(x, floor, everything, EARLIER, 0.5, "outside the clusters")]
    for cluster in conformers.clusters.itertuples():
        gap = f"{scale * cluster.gap:+.2g} ± {scale * cluster.gap_uncertainty:.2g} {unit}"
        label = (
            f"{cluster.angle:.0f}° ± {cluster.width:.0f}°, {gap if cluster.Index else 'the zero of energy'}"
        )
        inside = heights(conformers.angles[conformers.members == cluster.Index])
        layers.append(band(x, floor, inside, _COLOURS[cluster.Index % len(_COLOURS)], 0.9, label))
    ticks = [(angle, f"{angle}") for angle in range(-180, 181, 60)]
    angle = Axis(f"Dihedral {conformers.dihedral} (°)", ticks=ticks, limits=(-180, 180))
    return figure(layers, angle, Axis("Frames", limits=(0, 1.05 * everything.max())))

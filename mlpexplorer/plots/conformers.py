"""The histogram of a dihedral, with its clusters."""

import holoviews as hv
import numpy as np

from mlpexplorer.diagnostics.conformers import Conformers
from mlpexplorer.plots.charts.chart import Chart, bars
from mlpexplorer.plots.figure import Axis
from mlpexplorer.plots.style import CATEGORIES, GREY
from mlpexplorer.plots.units import energy_scale

_FINE_BINS_FROM = 1000  # frames; with fewer, narrow bins show only noise


def dihedral_histogram(conformers: Conformers, unit: str = "eV") -> hv.Overlay:
    """Plots the distribution of a dihedral, with a colour and an energy gap for each cluster.

    Args:
        conformers: The result of `conformers`.
        unit: "eV" or "kcal/mol".

    Returns:
        The plot.
    """
    return dihedral_chart(conformers, unit).overlay()


def dihedral_chart(conformers: Conformers, unit: str) -> Chart:
    width = 5 if len(conformers.angles) >= _FINE_BINS_FROM else 10  # degrees
    edges = np.linspace(-180, 180, 360 // width + 1)
    everything, scale = np.histogram(conformers.angles, edges)[0], energy_scale(unit)
    layers = [bars(edges, everything, GREY, 0.5, "outside the clusters")]
    for cluster in conformers.clusters.itertuples():
        gap = f"{scale * cluster.gap:+.2g} ± {scale * cluster.gap_uncertainty:.2g} {unit}"
        label = (
            f"{cluster.angle:.0f}° ± {cluster.width:.0f}°, {gap if cluster.Index else 'the zero of energy'}"
        )
        inside = np.histogram(conformers.angles[conformers.members == cluster.Index], edges)[0]
        layers.append(bars(edges, inside, CATEGORIES[cluster.Index % len(CATEGORIES)], 0.9, label))
    ticks = [(angle, f"{angle}") for angle in range(-180, 181, 60)]
    angle = Axis(f"Dihedral {conformers.dihedral} (°)", ticks=ticks, limits=(-180, 180))
    return Chart(layers, angle, Axis("Frames", limits=(0, 1.05 * everything.max())))

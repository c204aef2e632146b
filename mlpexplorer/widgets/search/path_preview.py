"""The first path between two end points, in 3D, with what the checks found."""

import numpy as np
import panel as pn
from ase import Atoms

from mlpexplorer.plots.stepped.story import Story
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.widgets.common.layout import column, html, muted, note, side_by_side, tiles
from mlpexplorer.widgets.viewer.ruler import Ruler
from mlpexplorer.widgets.viewer.stepping import Sliders, frame_page
from mlpexplorer.widgets.viewer.structure_view import motion_view


def path_preview(images: list[Atoms], notes: list[str]) -> pn.viewable.Viewable:
    atoms, band = images[0], np.array([image.positions for image in images])
    moving, travel = FreeCoordinates(atoms).moving, np.linalg.norm(np.diff(band, axis=0), axis=2).sum(0)
    farthest = int(travel.argmax())
    facts = {
        "System": atoms.get_chemical_formula(),
        "Free atoms": f"{moving.sum()} of {len(atoms)}",
        "Periodic": "".join(np.array([*"abc"])[atoms.pbc]) or "no",
        "Longest move": f"{atoms.symbols[farthest]}{farthest}, {travel[farthest]:.2f} Å",
    }
    passed = "The end points pass the checks on atoms, order, cell, constraints and overlaps."
    view = motion_view(atoms, ~moving, band, height=400)
    sliders = Sliders()
    sliders.images.end = len(band) - 1
    motion = sliders.follower(view)
    motion.tell(Story({}, [frame_page(len(band))]))
    ruler = Ruler(view, atoms, sliders)
    ruler.follow([band])
    legend = (
        "An interpolation, with no energies yet. Orange bonds form or break. Drag to turn, scroll to zoom."
    )
    return column(
        html(tiles(facts) + "".join(map(note, [passed, *notes]))),
        side_by_side(column(sliders.images, view, motion, ruler.entry, html(muted(legend))), ruler.plot),
    )

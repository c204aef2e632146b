"""The 3D view: NGL in one Panel component."""

from pathlib import Path
from typing import Any, ClassVar

import numpy as np
import param
from ase import Atoms
from panel.custom import JSComponent

from mlpexplorer.widgets.viewer.scene import Scene

MOUSE_HINT = "Drag to turn, scroll to zoom, double-click to reset."


class StructureView(JSComponent):
    """Draws what `scene.Scene` describes. The camera moves only when `scene` changes."""

    scene = param.Dict(doc="What all frames share: colours, radii, fixed atoms, cell and camera.")
    frames = param.List(doc="Positions, bonds and arrows. The browser holds them all.")
    frame = param.Integer(0, bounds=(0, None))
    pickable = param.Boolean(False, doc="Whether a click adds an atom to `picked`, or takes it out.")
    picked = param.List(item_type=int, doc="Up to four atoms, in the order of their picking.")

    height = param.Integer(330)
    sizing_mode: Any = param.Selector(default="stretch_width")

    _bundle = Path(__file__).parent / "vendor" / "bundle.js"
    _stylesheets: ClassVar[list[Any]] = [
        "canvas { background: none !important; }"
    ]  # the page's shows through


def motion_view(atoms: Atoms, fixed: np.ndarray, positions: np.ndarray, height: int) -> StructureView:
    """A view of the atoms at each of the positions (frames, atoms, 3), without arrows."""
    scene = Scene(atoms, fixed, positions)
    frames = scene.frames(positions, [{}] * len(positions))
    return StructureView(scene=scene.shared(), frames=frames, height=height)

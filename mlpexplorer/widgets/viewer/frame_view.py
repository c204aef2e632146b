"""One frame of a data set in 3D. The browser gets only the frame that it shows."""

from typing import Any

import numpy as np
from ase import Atoms
from matplotlib.colors import LinearSegmentedColormap

from mlpexplorer.plots.units import ENERGY_UNITS
from mlpexplorer.widgets.viewer.scene import LONGEST_ARROW, Scene, arrow_unit
from mlpexplorer.widgets.viewer.structure_view import StructureView

MOST_ATOMS = 5000  # a larger frame would stall the browser
_SAMPLED_FORCES = 10_000  # enough to find a typical size, and quick for any data set
_MOST_LETTERED = 200  # atoms, of those with the largest errors; more letters would hide the structure
_RAMP = "#f1eef6", "#d4a5dc", "#c040b0"  # unlike any arrow, and light enough for black letters
_ERROR_COLOURS = LinearSegmentedColormap.from_list("errors", _RAMP)


def wrapped(atoms: Atoms, start: Atoms) -> Atoms:
    """A copy with the atoms in the cell around where they started, as a melt diffuses out of sight."""
    atoms = atoms.copy()
    atoms.wrap(center=start.get_scaled_positions(wrap=False).mean(0))
    return atoms


class FrameView:
    """Shows frames one at a time. The camera stays put for as long as the atoms and the cell do."""

    def __init__(self, forces: np.ndarray | None, height: int = 330) -> None:
        """The arrows are scaled to the 90th percentile of the data set's `forces`."""
        sizes = (
            np.linalg.norm(forces[:: len(forces) // _SAMPLED_FORCES + 1], axis=1)
            if forces is not None
            else []
        )
        self._per_angstrom = arrow_unit(np.nanquantile(sizes, 0.9)) if np.isfinite(sizes).any() else 1.0
        self.view = StructureView(height=height)
        self._system: Any = None
        self._largest_error: float | None = None

    def show(
        self,
        atoms: Atoms,
        forces: dict[str, np.ndarray],
        errors: np.ndarray | None = None,
        largest: float | None = None,
    ) -> None:
        """`forces` maps the colour of the arrows to forces in eV/Å.

        With the size of each atom's force `errors`, in eV/Å, those give the colours, and atoms are lettered.
        They may be uncertainties too. The scale ends at the frame's own largest, unless `largest` is given.
        """
        self._largest_error = None if errors is None else largest or float(errors.max())
        self.view.visible = len(atoms) <= MOST_ATOMS
        if not self.view.visible:
            return
        positions = extent = atoms.positions
        if not atoms.pbc.any():  # a molecule drifts and tumbles in its dynamics
            positions = positions - positions.mean(0)
            extent = np.r_[positions, np.linalg.norm(positions, axis=1).max() * np.r_[np.eye(3), -np.eye(3)]]
        changes = {}
        system = atoms.numbers.tobytes(), (atoms.cell.array * atoms.pbc.any()).tobytes()
        if system != self._system:
            self._system, self._scene = system, Scene(atoms, np.zeros(len(atoms), bool), extent)
            changes["scene"] = self._scene.shared()
        arrows = {colour: vectors / self._per_angstrom for colour, vectors in forces.items()}
        (frame,) = self._scene.frames(positions[None], [arrows])
        if errors is not None:
            frame["colours"] = _ERROR_COLOURS(errors / (self._largest_error or 1))[:, :3].round(3).tolist()
            worst = np.argsort(-errors, kind="stable")[:_MOST_LETTERED]
            frame["labels"] = [[int(atom), atoms.symbols[atom]] for atom in worst]
        self.view.param.update(frames=[frame], **changes)

    def colour_legend(self, unit: str | None, meaning: str = "Force error") -> str:
        """The scale of the atoms' colours as HTML, or nothing while those are the elements' own.

        Without a `unit`, the values are plain numbers and not forces.
        """
        if self._largest_error is None or not self.view.visible:
            return ""
        ramp = f'<span class="ramp" style="background: linear-gradient(90deg, {", ".join(_RAMP)})"></span>'
        top = self._largest_error
        largest = f"{top * ENERGY_UNITS[unit]:.3g} {unit}/Å" if unit else f"{top:.3g} (no unit)"
        return f'<div class="muted">{meaning} of an atom: 0{ramp}{largest}</div>'

    def legend(self, unit: str) -> str:
        if not self.view.visible:
            return f"A frame of over {MOST_ATOMS:,} atoms is not drawn."
        scale = self._per_angstrom * ENERGY_UNITS[unit]
        return f"1 Å of arrow is {scale:.3g} {unit}/Å, cut at {LONGEST_ARROW:g} Å."

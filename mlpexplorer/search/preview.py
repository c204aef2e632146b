"""The checks and the first path of a search, with no calculator."""

from typing import Any, NamedTuple

from ase import Atoms

from mlpexplorer.calculators.electrons import checked_state
from mlpexplorer.data.structures import Frames, Structure, placed
from mlpexplorer.search.geometry.end_points import read_route
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.start import opening_path


class Preview(NamedTuple):
    """The `images` of a first path, and `notes` on what was done to its end points."""

    images: list[Atoms]
    notes: list[str]


def preview(
    initial: Structure | Frames,
    final: Structure | None = None,
    path: Frames | None = None,
    *,
    charge: float | None = None,
    multiplicity: int | None = None,
    **options: Any,
) -> Preview:
    """Check two end points and make the first path, with no calculator.

    Args:
        initial: As for `ml_neb`.
        final: As for `ml_neb`.
        path: As for `ml_neb`.
        charge: As for `ml_neb`.
        multiplicity: As for `ml_neb`.
        **options: The `reorder`, `use_initial_cell`, `format` and `elements` of `ml_neb`.

    Returns:
        The images and the notes.
    """
    route = read_route(initial, final, path, state=checked_state(charge, multiplicity), **options)
    atoms = route.waypoints[0]
    band = opening_path(route.waypoints, FreeCoordinates(atoms, route.molecule))
    return Preview([placed(atoms, positions) for positions in band], route.notes)

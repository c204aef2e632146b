"""The checks and the first path of a search, with no calculator."""

from typing import NamedTuple

from ase import Atoms

from mlpexplorer.data.structures import Frames, Structure, placed
from mlpexplorer.search.end_points import read_route
from mlpexplorer.search.freedom import Freedom
from mlpexplorer.search.start import opening_path


class Preview(NamedTuple):
    images: list[Atoms]
    notes: list[str]


def preview(initial: Structure, final: Structure, path: Frames | None = None) -> Preview:
    route = read_route(initial, final, path)
    atoms = route.waypoints[0]
    band = opening_path(route.waypoints, Freedom(atoms, route.molecule))
    return Preview([placed(atoms, positions) for positions in band], route.notes)

"""The whole true surface of a two-coordinate search, where it is cheap enough to draw."""

from functools import lru_cache

import numpy as np
from ase.calculators.emt import EMT

from mlpexplorer.search.result import Search

MAX_ATOMS = 60  # about three seconds


@lru_cache(maxsize=8)
def true_surface(search: Search) -> np.ndarray | None:
    """Energies above the initial state on the search's plane, if EMT gives the search's own true energies."""
    atoms = search.initial
    if search.plane is None or len(atoms) > MAX_ATOMS:
        return None
    atoms.calc = EMT()

    def energy(positions: np.ndarray) -> float:
        atoms.positions = positions
        return atoms.get_potential_energy()

    known = [image for image in search.images if not image.info["predicted"]]
    try:
        if any(abs(energy(image.positions) - image.get_potential_energy()) > 1e-6 for image in known):
            return None
    except NotImplementedError:  # an element that EMT lacks
        return None
    energies = np.array([energy(positions) for positions in search.plane.geometries(known[0].positions)])
    return energies.reshape(len(search.plane.y), -1) - known[0].get_potential_energy()

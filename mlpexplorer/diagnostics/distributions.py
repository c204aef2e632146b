"""How distances and dihedrals are distributed over frames, to compare dynamics with data."""

import numpy as np
import pandas as pd
from ase.data import atomic_numbers

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.diagnostics.dihedrals import DihedralChoice, choose_dihedral
from mlpexplorer.errors import InputError

_DISTANCES = np.linspace(0, 6, 121)  # Å; the edges of the bins
_ANGLES = np.linspace(-180, 180, 37)
_MOST_ATOMS = 10_000  # over the frames whose distances are counted; more take longer, and look the same


def distance_shares(frames: Dataset, elements: tuple[str, str] | None = None) -> pd.Series:
    """Count the distances up to 6 Å, periodic images included. Long runs are sampled evenly.

    An atom's own images are left out, as they would put a spike at the cell's length even in a melt.

    Args:
        frames: Any structures.
        elements: The symbols of a pair's two atoms. By default all pairs count.

    Returns:
        The share of these distances in each bin of 0.05 Å, by the bin's centre.
    """
    if unknown := set(elements or ()) - atomic_numbers.keys():
        raise InputError(f"There is no element {unknown.pop()!r}.")
    frames = frames[:: len(frames.numbers) // _MOST_ATOMS + 1]
    pairs = neighbour_list(frames, _DISTANCES[-1])
    pairs = pairs[pairs.centres != pairs.others]
    if elements:
        first, second = (atomic_numbers[symbol] for symbol in elements)
        pairs = pairs[(frames.numbers[pairs.centres] == first) & (frames.numbers[pairs.others] == second)]
    return _shares(pairs.distances, _DISTANCES)


def dihedral_shares(frames: Dataset, dihedral: DihedralChoice = 0) -> pd.Series:
    """Count the values of a dihedral.

    Args:
        frames: Frames of one molecule.
        dihedral: Four atoms, or a position in the list of `rotatable_dihedrals`.

    Returns:
        The share of the frames in each bin of 10°, by the bin's centre.
    """
    return _shares(choose_dihedral(frames, dihedral).angles(frames), _ANGLES)


def _shares(values: np.ndarray, edges: np.ndarray) -> pd.Series:
    centres = np.round((edges[1:] + edges[:-1]) / 2, 3)
    return pd.Series(np.histogram(values, edges)[0] / max(len(values), 1), centres)

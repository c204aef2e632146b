"""Data sets that hold the same atoms with several charges or spins.

A potential sees only elements and positions, so it would learn an average of the states' surfaces.
"""

import numpy as np

from mlpexplorer.data.checks.compositions import compositions
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError

_SAME_STATE = 0.01  # electrons; files round a fractional charge


def mixed_states(data: Dataset) -> str:
    """Return which frames hold the same atoms in different states, or "" if none do.

    A frame that states no charge or multiplicity contradicts no other.
    """
    for name, attribute in ("charge", "charges"), ("multiplicity", "multiplicities"):
        if (values := getattr(data, attribute)) is None:
            continue
        stated = np.flatnonzero(~np.isnan(values))
        formulas = compositions(data)[stated]
        _, first, formula = np.unique(formulas, return_index=True, return_inverse=True)
        other = np.abs(values[stated] - values[stated[first]][formula]) > _SAME_STATE
        if other.any():
            alike = stated[formula == formula[other.argmax()]]
            one, another = values[alike[0]], values[stated[other.argmax()]]
            places = [data.place(alike[np.abs(values[alike] - v) <= _SAME_STATE]) for v in (one, another)]
            return (
                f"{data[alike[0]].get_chemical_formula()} has a {name} of {one:g} in {places[0]}, but of "
                f"{another:g} in {places[1]}. A potential sees only the atoms, so it cannot learn both "
                f"states. Train on one state at a time, such as data[data.{attribute} == {one:g}]."
            )
    return ""


def require_one_state(data: Dataset) -> None:
    """Refuse a data set that holds the same atoms with several charges or spins.

    Args:
        data: The frames to train on.

    Raises:
        InputError: Frames of one formula differ in charge or multiplicity. The message names them.
    """
    if mixed := mixed_states(data):
        raise InputError(mixed)

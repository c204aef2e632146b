"""The units that a view can switch between. Commands use them too, so nothing here loads HoloViews."""

from mlpexplorer.data.units import ENERGY
from mlpexplorer.errors import InputError

ENERGY_UNITS = {name: 1 / ENERGY[name] for name in ("eV", "kcal/mol")}  # the value of 1 eV
CHEMICAL_ACCURACY = ENERGY["kcal/mol"]  # eV, and by custom eV/Å for forces


def energy_scale(unit: str) -> float:
    if unit not in ENERGY_UNITS:
        raise InputError(f"The unit is {' or '.join(ENERGY_UNITS)}, not {unit!r}.")
    return ENERGY_UNITS[unit]

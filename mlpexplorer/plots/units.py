"""Display units, and numbers in words. Commands use these, so nothing here loads HoloViews."""

import math
from collections.abc import Callable
from typing import Any

from mlpexplorer.data.units import ENERGY
from mlpexplorer.errors import InputError

_DECIMALS = {"eV": 3, "kcal/mol": 2, "kJ/mol": 1}
FIGURE_UNITS = {name: 1 / ENERGY[name] for name in _DECIMALS}  # the value of 1 eV
ENERGY_UNITS = {name: FIGURE_UNITS[name] for name in ("eV", "kcal/mol")}  # those of pages and tables
FIGURE_KINDS, FIGURE_FORMATS = ("profile", "levels"), ("pdf", "svg", "png")
CHEMICAL_ACCURACY = ENERGY["kcal/mol"]  # eV, and by custom eV/Å for forces


def energy_scale(unit: str) -> float:
    """The value of 1 eV in a display unit."""
    if unit not in ENERGY_UNITS:
        raise InputError(f"The unit is {' or '.join(ENERGY_UNITS)}, not {unit!r}.")
    return ENERGY_UNITS[unit]


def energy_text(value: float, unit: str) -> str:
    """An energy in eV as a number in this unit."""
    return f"{value * FIGURE_UNITS[unit]:z.{_DECIMALS[unit]}f}".replace("-", "−")


def duration(seconds: float) -> str:
    """A time to two digits, in the largest unit of which it has two or more."""
    if not math.isfinite(seconds):
        return "unknown"
    units = [(2 * 86400, 86400, "days"), (7200, 3600, "h"), (120, 60, "min"), (0, 1, "s")]
    length, name = next((length, name) for least, length, name in units if seconds >= least)
    return f"{float(f'{seconds / length:.2g}'):,g} {name}"


def interval_words(low: float, high: float, spell: Callable[[float], str]) -> str:
    """An interval that may be open at either end. `spell` turns each end into words."""
    if math.isinf(high):
        return f"at least {spell(low)}" if low else "unknown"
    return f"{spell(low)} to {spell(high)}" if low else f"at most {spell(high)}"


def estimated_time(row: Any) -> str:
    """The training time in a row of `advise`, in words."""
    return (
        "not measured"
        if math.isnan(row.seconds)
        else interval_words(row.seconds_low, row.seconds_high, duration)
    )


def estimated_memory(row: Any) -> str:
    return f"{row.memory_gb:.2g} GB"


def series_words(row: Any) -> list[str]:
    """The method in a row of a study, and what it was trained on."""
    labels = "forces" if row.forces else "energies"
    return [row.method, labels + f", {row.sampling}" * (row.sampling != "random")]

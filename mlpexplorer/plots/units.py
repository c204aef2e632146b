"""Display units, and numbers in words. Commands use these, so nothing here loads HoloViews."""

import math
from collections.abc import Callable
from typing import Any

from mlpexplorer.advice import PRETRAINED
from mlpexplorer.data.units import ENERGY, STRESS
from mlpexplorer.errors import InputError

_DECIMALS = {"eV": 3, "kcal/mol": 2, "kJ/mol": 1}
FIGURE_UNITS = {name: 1 / ENERGY[name] for name in _DECIMALS}  # the value of 1 eV
ENERGY_UNITS = {name: FIGURE_UNITS[name] for name in ("eV", "kcal/mol")}  # those of pages and tables
FIGURE_KINDS, FIGURE_FORMATS = ("profile", "levels"), ("pdf", "svg", "png")
CHEMICAL_ACCURACY = ENERGY["kcal/mol"]  # eV, and by custom eV/Å for forces
CUSTOMARY = ("energy", "force")  # the errors for which that is a customary target
GPA = 1 / STRESS["GPa"]  # the value of 1 eV/Å³; a stress is always shown in GPa


def energy_scale(unit: str) -> float:
    """The value of 1 eV in a display unit."""
    if unit not in ENERGY_UNITS:
        raise InputError(f"The unit is {' or '.join(ENERGY_UNITS)}, not {unit!r}.")
    return ENERGY_UNITS[unit]


def error_scale(quantity: str, unit: str) -> float:
    """The factor from eV and Å to the unit in which this quantity is shown."""
    scale = energy_scale(unit)
    return GPA if quantity == "stress" else scale


def error_unit(quantity: str, unit: str, whole: str = "frame") -> str:
    """The unit in which this quantity is shown. `whole` is what a frame is called."""
    units = {"energy": f"{unit} per {whole}", "energy_per_atom": f"{unit} per atom", "force": f"{unit}/Å"}
    return (units | {"stress": "GPa"})[quantity]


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
    if row.method == PRETRAINED:
        return "no fit"
    return (
        "not measured"
        if math.isnan(row.seconds)
        else interval_words(row.seconds_low, row.seconds_high, duration)
    )


def estimated_memory(row: Any) -> str:
    return "" if math.isnan(row.memory_gb) else f"{row.memory_gb:.2g} GB"


def choice_words(row: Any) -> str:
    """The method in a row of `advise`, with its baseline."""
    if row.baseline is None:
        return row.method
    return f"{row.baseline} as it is" if row.method == PRETRAINED else f"{row.method} on {row.baseline}"


def call_time(seconds: float) -> str:
    """The time of one prediction, to two digits."""
    return duration(seconds) if seconds >= 1 else f"{float(f'{1000 * seconds:.2g}'):g} ms"


def added_time(row: Any) -> str:
    """What the baseline in a row of `advise` adds to the prediction of a frame."""
    if row.baseline is None:
        return ""
    return "not measured" if math.isnan(row.baseline_seconds) else f"about {call_time(row.baseline_seconds)}"


def stable_time(femtoseconds: float, to_end: bool) -> str:
    """The time for which dynamics held. If nothing failed, it is only a lower bound."""
    return f"{'at least ' * bool(to_end)}{femtoseconds:,.0f}"


def series_words(row: Any) -> list[str]:
    """The method in a row of a study, and what it was trained on."""
    labels = "forces" if row.forces else "energies"
    return [row.method, labels + f", {row.sampling}" * (row.sampling != "random")]

"""What an analysis found, as values and as text."""

from dataclasses import asdict, dataclass
from typing import Any

import numpy as np
from ase import Atoms, units

from mlpexplorer.data.units import ENERGY
from mlpexplorer.search.analysis.thermo import Activation, molar_volume
from mlpexplorer.search.analysis.tunnelling import crossover_temperature
from mlpexplorer.settings import one_of

GAS, HARMONIC = "ideal gas", "harmonic"
ROW_UNITS = {"eV": (3, "meV/K"), "kcal/mol": (2, "cal/(mol K)")}  # the decimals, and the unit of entropy


@dataclass(frozen=True, kw_only=True)
class Analysis:
    """What `analyse` found. Where a value is None, `notes` says why.

    Attributes:
        frequencies: At the saddle, in 1/cm, without rigid or fixed motion. Imaginary ones are negative.
        initial_frequencies: Likewise at the `reactant`.
        animation: One period of the saddle's lowest mode.
        descents: The true minima on its two sides, the reactant's first.
        connects: Whether those are the states before and after the saddle.
        step: The step that the saddle is in, counted from 0.
        reactant: The name of the state that the barriers and rates count from.
        indices: The atoms of a partial Hessian. None if all that may move are in it.
        thermochemistry: "ideal gas" or "harmonic".
        symmetry_numbers: Of the reactant and the saddle, as gases.
        mirror_saddle: Whether a mirror image of the saddle doubles the rates. They count one saddle.
        zero_point_barrier: The barrier with the zero-point correction, in eV.
        enthalpy_barrier: ΔH‡ in eV.
        entropy_barrier: ΔS‡ in eV/K.
        free_energy_barrier: ΔG‡ in eV. If the reactant is two molecules too far apart to be a complex, these
            four are the values of `bimolecular`.
        eyring_rate: The first-order rate from `free_energy_barrier`, in 1/s, without tunnelling.
        bimolecular: For a reactant of two molecules, the barriers and the second-order rate from far apart.
        tunnelling: Eckart's factor, by which tunnelling multiplies each rate.
        rate: In 1/s, from the vibrations alone. Only for a gas does it differ from `eyring_rate`.
        temperature: That of the free energies and rates, in K.
        calls: True single points, of all analyses in the run folder.
        notes: What could not be had, or looks wrong.
    """

    frequencies: np.ndarray
    initial_frequencies: np.ndarray
    animation: list[Atoms]
    descents: list[Atoms]
    connects: bool
    step: int
    reactant: str
    indices: list[int] | None
    thermochemistry: str
    symmetry_numbers: list[int] | None = None
    mirror_saddle: bool = False
    zero_point_barrier: float | None = None
    enthalpy_barrier: float | None = None
    entropy_barrier: float | None = None
    free_energy_barrier: float | None = None
    eyring_rate: float | None = None
    bimolecular: Activation | None = None
    tunnelling: float | None = None
    rate: float | None = None
    temperature: float
    calls: int
    notes: list[str]

    def rows(self, unit: str = "eV") -> dict[str, str]:
        """The results by label, formatted with their units, as commands and pages show them.

        Args:
            unit: That of the energies, "eV" or "kcal/mol".

        Returns:
            The text of each result.
        """
        one_of("unit", unit, tuple(ROW_UNITS))
        imaginary = ", ".join(f"{-value:.0f}i" for value in self.frequencies if value < 0)
        rows = {
            "Imaginary modes": f"{imaginary} 1/cm" if imaginary else "none",
            "Leads down to the ends": "yes" if self.connects else "no",
        }
        if self.eyring_rate is not None or self.bimolecular:
            rows["Counted from"] = self.reactant + f", over the saddle of step {self.step}" * bool(self.step)
            rows["Thermochemistry"] = f"{self.thermochemistry} at {self.temperature:g} K" + (
                f", with {len(self.indices)} of the atoms vibrating" if self.indices else ""
            )
        rows |= self._first_order_rows(unit) | self._second_order_rows(unit)
        if self.tunnelling is not None:
            crossover = crossover_temperature(-self.frequencies[0] * units.invcm)
            doubt = f", and is only a rough guide below {crossover:.0f} K" * bool(
                self.temperature < crossover
            )
            rows["Eckart tunnelling"] = f"multiplies the rate by {self.tunnelling:.3g}{doubt}"
        if self.mirror_saddle:
            rows["Mirror-image saddle"] = "multiplies the rate by 2"
        return rows | {"Calls for the analysis": str(self.calls)}

    def _first_order_rows(self, unit: str) -> dict[str, str]:
        if self.eyring_rate is None:
            return {}
        rows = _barrier_rows(self, "", self.thermochemistry == GAS, unit) | {
            "Eyring rate": f"{self.eyring_rate:.3g} 1/s"
        }
        if self.bimolecular:
            rows["Eyring rate"] += ", of the complex"
        return rows

    def _second_order_rows(self, unit: str) -> dict[str, str]:
        if not (apart := self.bimolecular):
            return {}
        rows = {"Barrier, apart": _energy(apart.barrier, unit, finer=1)} | _barrier_rows(
            apart, ", apart", self.thermochemistry == GAS, unit
        )
        molar = apart.free_energy_barrier - units.kB * self.temperature * np.log(
            molar_volume(self.temperature)
        )
        rows["ΔS‡, apart"] += " at 1 bar"
        rows["ΔG‡, apart"] += f" at 1 bar, and {_energy(molar, unit)} at 1 mol/L"
        if apart.rate is not None:
            rows["Second-order rate"] = f"{apart.rate:.3g} L/(mol s)"
        return rows

    def summary(self) -> dict[str, Any]:
        """The plain values that `--json` prints."""
        plain = {name: value for name, value in vars(self).items() if name not in ("animation", "descents")}
        return plain | {
            "frequencies": self.frequencies.tolist(),
            "initial_frequencies": self.initial_frequencies.tolist(),
            "bimolecular": self.bimolecular and asdict(self.bimolecular),
        }


def _energy(value: float, unit: str, finer: int = 0) -> str:
    return f"{value / ENERGY[unit]:z.{ROW_UNITS[unit][0] + finer}f} {unit}"


def _barrier_rows(values: Any, suffix: str, gas: bool, unit: str) -> dict[str, str]:
    decimals, entropy_unit = ROW_UNITS[unit]
    rows = {
        "With zero point": _energy(values.zero_point_barrier, unit, finer=1),
        "ΔH‡": _energy(values.enthalpy_barrier, unit),
        "ΔS‡": f"{1000 * values.entropy_barrier / ENERGY[unit]:z.{decimals}f} {entropy_unit}",
        "ΔG‡": _energy(values.free_energy_barrier, unit),
    }
    if numbers := values.symmetry_numbers:
        rows["Symmetry"] = f"σ = {', '.join(map(str, numbers))}" + ", the last for the saddle" * gas
    return {label + suffix: text for label, text in rows.items()}

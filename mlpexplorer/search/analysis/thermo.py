"""Free energies by ASE's thermochemistry, and Eyring's rates."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from ase import Atoms, units
from ase.thermochemistry import HarmonicThermo, IdealGasThermo

from mlpexplorer.search.analysis.vibrator import Modes
from mlpexplorer.search.geometry.symmetry import principal_axes, symmetry_number

PLANCK = units._hplanck * units.J  # eV·s
STANDARD_PRESSURE = 1e5  # Pa
COLLISIONS = 1e12  # L/(mol s): about how often an ion meets a molecule, and more than two neutrals do
LARGEST_EXPONENT = 600  # that leaves room in a float for the prefactor
SHAPES: dict[int, Any] = {0: "monatomic", 2: "linear", 3: "nonlinear"}  # by the number of rotations


@dataclass(frozen=True, eq=False)
class Species:
    """A minimum or a saddle, as thermochemistry sees it."""

    energy: float  # eV
    vibrations: np.ndarray  # eV, the real ones
    molecule: Atoms | None = None  # for an ideal gas; without it, nothing moves or turns freely
    multiplicity: int = 1  # which may be left at 1 wherever it cancels

    @classmethod
    def of(cls, atoms: Atoms, energy: float, modes: Modes, gas: bool, multiplicity: int = 1) -> Self:
        bare = Atoms(atoms.numbers, atoms.positions, masses=atoms.get_masses())
        return cls(energy, modes.energies[modes.imaginary :], bare if gas else None, multiplicity)

    def state_functions(self, temperature: float) -> np.ndarray:
        """The zero-point level and the enthalpy in eV, and the entropy in eV/K."""
        vibrations, zero_point = self.vibrations.tolist(), self.energy + self.vibrations.sum() / 2
        # ASE's terms for a stiff mode overflow on their way to zero when it is cold.
        with np.errstate(over="ignore"):
            if self.molecule is None:
                if not vibrations:
                    return np.array([self.energy, self.energy, 0.0])
                solid = HarmonicThermo(vibrations, self.energy)
                entropy = solid.get_entropy(temperature, verbose=False)
                return np.array([zero_point, solid.get_internal_energy(temperature, verbose=False), entropy])
            shape = SHAPES[len(principal_axes(self.molecule))]
            gas = IdealGasThermo(
                vibrations,
                shape,
                self.energy,
                self.molecule,
                symmetry_number(self.molecule),
                (self.multiplicity - 1) / 2,
                vib_selection="all",
            )
            entropy = gas.get_entropy(temperature, STANDARD_PRESSURE, verbose=False)
            return np.array([zero_point, gas.get_enthalpy(temperature, verbose=False), entropy])


@dataclass(frozen=True)
class Activation:
    """The saddle against one reactant, or against two that are far apart.

    Attributes:
        barrier: The electronic energy, in eV.
        zero_point_barrier: With the zero-point energies, in eV.
        enthalpy_barrier: ΔH‡ in eV.
        entropy_barrier: ΔS‡ in eV/K, for gases at 1 bar.
        free_energy_barrier: ΔG‡ in eV, for gases at 1 bar.
        rate: Eyring's, without tunnelling: in 1/s for one reactant, and in L/(mol s) for two. None if it
            would outrun the collisions.
        symmetry_numbers: Of each reactant, and then of the saddle. Only gases have one.
    """

    barrier: float
    zero_point_barrier: float
    enthalpy_barrier: float
    entropy_barrier: float
    free_energy_barrier: float
    rate: float | None
    symmetry_numbers: list[int]


def molar_volume(temperature: float) -> float:
    """Of an ideal gas at the standard pressure, in L/mol."""
    return 1000 * units._k * units._Nav * temperature / STANDARD_PRESSURE


def activation(saddle: Species, reactants: list[Species], temperature: float) -> Activation:
    zero_point, enthalpy, entropy = (
        saddle.state_functions(temperature) - sum(each.state_functions(temperature) for each in reactants)
    ).tolist()
    free, thermal = enthalpy - temperature * entropy, units.kB * temperature
    rate = thermal / PLANCK * np.exp(min(-free / thermal, LARGEST_EXPONENT))
    rate *= molar_volume(temperature) ** (len(reactants) - 1)
    return Activation(
        float(saddle.energy - sum(each.energy for each in reactants)),
        zero_point,
        enthalpy,
        entropy,
        free,
        None if len(reactants) > 1 and rate > COLLISIONS else float(rate),
        [symmetry_number(each.molecule) for each in (*reactants, saddle) if each.molecule],
    )

"""Symmetry numbers and Eckart's tunnelling, against tables and the Schrödinger equation."""

import numpy as np
import pytest
from ase import units
from ase.build import molecule
from scipy.integrate import solve_ivp

from mlpexplorer.search.analysis.tunnelling import eckart_factor, log_transmission
from mlpexplorer.search.geometry.symmetry import is_chiral, symmetry_number

NUMBERS = {"H": 1, "CO": 1, "HCN": 1, "CO2": 2, "H2O": 2, "H2O2": 2, "NH3": 3, "C2H4": 4, "C2H6": 6, "BF3": 6}
NUMBERS |= {"CH4": 12, "C6H6": 12, "CH3OH": 1, "C60": 60}


@pytest.mark.parametrize(("name", "number"), NUMBERS.items())
def test_symmetry_numbers_are_the_textbooks(name, number):
    atoms = molecule(name)
    atoms.rotate(37, (1, 2, 3))
    atoms.rattle(0.008, seed=1)
    assert symmetry_number(atoms) == number
    assert is_chiral(atoms) == (name == "H2O2")


def test_an_isotope_lowers_the_symmetry():
    methane = molecule("CH4")
    methane.set_masses([None, 2.014, None, None, None])
    assert symmetry_number(methane) == 3


@pytest.mark.parametrize(
    ("forward", "reverse", "energy"), [(0.3, 0.5, 0.2), (0.3, 0.3, 0.33), (0.02, 0.03, 0.01)]
)
def test_transmission_solves_the_schroedinger_equation(forward, reverse, energy):
    quantum = 0.15  # with ħ and the mass as 1, this is also the frequency
    drop, hump = forward - reverse, (forward**0.5 + reverse**0.5) ** 2
    width = np.sqrt((hump**2 - drop**2) ** 2 / (8 * hump**3)) / quantum  # from the curvature at the top

    def slopes(x, wave):
        y = 1 / (1 + np.exp(-x / width))
        return wave[1], 2 * (drop * y + hump * y * (1 - y) - energy) * wave[0]

    left, right = np.sqrt(2 * energy), np.sqrt(2 * (energy - drop))
    wave, slope = solve_ivp(slopes, (20 * width, -20 * width), [1 + 0j, 1j * right], rtol=1e-7).y[:, -1]
    passing = right / left / abs((wave + slope / (1j * left)) / 2) ** 2
    assert np.exp(log_transmission(np.array([energy]), forward, reverse, quantum)) == pytest.approx(
        passing, rel=1e-3
    )


def test_a_high_barrier_gives_the_parabolas_factor():
    half = 0.08 / (2 * units.kB * 300)
    assert eckart_factor(20, 30, 0.08, 300) == pytest.approx(half / np.sin(half), rel=0.01)
    assert eckart_factor(0.4, 0.9, 0.2, 300) == eckart_factor(0.9, 0.4, 0.2, 300) > 10
    assert eckart_factor(2, 2, 0.2, 1) is None

"""Tunnelling through Eckart's asymmetric barrier."""

import numpy as np
from ase import units
from scipy.special import logsumexp

POINTS, TAIL = 20_000, 40  # of the integral over energy, and its reach above the barrier in kT
LARGEST_EXPONENT = 700  # that a float can hold


def log_transmission(energies: np.ndarray, forward: float, reverse: float, quantum: float) -> np.ndarray:
    """The logarithm of the chance to pass, at `energies` above the side that `forward` counts from.

    All are in eV, and `quantum` is ħ times the size of the imaginary frequency.
    """
    scale = 4 * np.pi / quantum / (forward**-0.5 + reverse**-0.5)
    a, b = scale * np.sqrt(energies), scale * np.sqrt(energies - forward + reverse)
    squared = 4 * np.pi**2 * (4 * forward * reverse / quantum**2 - 0.25)
    # P = (cosh(a + b) − cosh(a − b)) / (cosh(a + b) + cosh d), here divided by exp(a + b) / 2
    passing = np.log(-np.expm1(-2 * a)) + np.log(-np.expm1(-2 * b))
    d, total = np.sqrt(abs(squared)), a + b
    if squared < 0:
        return passing - np.log1p(np.exp(-2 * total) + 2 * np.cos(d) * np.exp(-total))
    return passing - logsumexp([0 * total, -2 * total, d - total, -d - total], axis=0)


def eckart_factor(forward: float, reverse: float, quantum: float, temperature: float) -> float | None:
    """The quantum rate over the classical one. None if it is too large to write down."""
    low, high, thermal = min(forward, reverse), max(forward, reverse), units.kB * temperature
    if low <= 0:
        return 1.0
    # The factor is the same in both directions. Energies are spaced as squares, since P starts as a root.
    roots = (np.arange(POINTS) + 0.5) / POINTS
    reach = low + TAIL * thermal
    energies, widths = reach * roots**2, 2 * reach * roots / POINTS
    terms = log_transmission(energies, low, high, quantum) + (low - energies) / thermal
    exponent = logsumexp(terms, b=widths / thermal)
    return float(np.exp(exponent)) if exponent < LARGEST_EXPONENT else None


def crossover_temperature(quantum: float) -> float:
    """In K. Below it, most of the rate comes from deep under the barrier's top."""
    return quantum / (2 * np.pi * units.kB)

"""Whether a model holds a structure together in a short run of molecular dynamics."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from ase import Atoms

from mlpexplorer.calculators.programs import prepare
from mlpexplorer.calculators.source import extrapolating, is_calculator
from mlpexplorer.data.sampling import Sampler
from mlpexplorer.data.structures import name_atoms
from mlpexplorer.descriptors.bonds import NONMETALS, contacts
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.settings import positive

# What counts as a failure. Tighter limits would also fail a sound model that is merely hot.
STRETCH = 0.5  # Å that a covalent bond may change by
_COLLAPSE = 0.55  # of the summed covalent radii, within which two atoms have fused
_DROP = 1.0  # eV per atom below the start, which no relaxation of a sensible structure gives
_INTERVAL = 5.0  # fs between checks; a shorter one costs more neighbour lists


@dataclass(frozen=True, eq=False)
class Stability:
    """How a model fared in molecular dynamics.

    Attributes:
        stable: Whether the structure held to the end.
        femtoseconds: The time for which it held.
        reason: Why the run ended early, or an empty string.
        trace: At each check, the `femtoseconds`, the `energy` above the start (eV), and the largest
            `bond_change` (Å).
        last: The structure at the last check.
    """

    stable: bool
    femtoseconds: float
    reason: str
    trace: pd.DataFrame
    last: Atoms


def calculator_of(model: Any, atoms: Atoms) -> Any:
    """The ASE calculator of a trained model, or the given one. It is tried once on the structure.

    It does not stop outside the model's training range, since a diagnostic goes there on purpose.
    """
    calculator = model.calculator(extrapolate=True) if hasattr(model, "predict") else model
    if not is_calculator(calculator):
        raise InputError(f"That needs a trained model or an ASE calculator, not a {type(model).__name__}.")
    if not isinstance(atoms, Atoms):
        raise InputError(
            f"The structure must be an ase.Atoms, such as data[0], not a {type(atoms).__name__}."
        )
    calculator = extrapolating(calculator)
    prepare(calculator)
    calculator.get_potential_energy(atoms.copy())
    return calculator


def stability(
    model: Any,
    start: Atoms,
    temperature: float = 500.0,
    femtoseconds: float = 2000.0,
    timestep: float = 0.5,
    seed: int = 0,
) -> Stability:
    """Run Langevin dynamics until a bond between non-metals breaks, two atoms fuse or the energy collapses.

    Args:
        model: A trained model, or an ASE calculator.
        start: The structure to start from.
        temperature: In K. A reaction counts as a broken bond, so choose one at which none is due.
        femtoseconds: The length of the run.
        timestep: In fs.
        seed: The seed of the velocities and the thermostat.

    Returns:
        Whether the structure held, and for how long.
    """
    calculator = calculator_of(model, start)
    interval = positive("timestep", timestep) * max(1, round(_INTERVAL / timestep))
    checks = max(1, round(positive("femtoseconds", femtoseconds) / interval))
    timing = {"timestep": timestep, "interval": interval, "equilibration": 0}
    sampler = Sampler(frames=checks, temperature=temperature, seed=seed, **timing)
    sampler.check(start)
    bonds, covalent = contacts(start), np.isin(start.numbers, NONMETALS)
    bonds = bonds[covalent[bonds.centres] & covalent[bonds.others]]
    zero, last, rows, reason = calculator.get_potential_energy(start.copy()), start, [(0.0, 0.0, 0.0)], ""
    try:
        for check, last in enumerate(sampler.run(start, calculator), 1):
            moves = last.positions - start.positions  # the dynamics do not wrap atoms into the cell
            lengths = np.linalg.norm(bonds.vectors + moves[bonds.others] - moves[bonds.centres], axis=1)
            changes, energy = np.abs(lengths - bonds.distances), last.get_potential_energy() - zero
            rows.append((check * interval, energy, changes.max(initial=0)))
            if rows[-1][2] > STRETCH:
                pair = sorted([bonds.centres[changes.argmax()], bonds.others[changes.argmax()]])
                reason = f"The bond between the {name_atoms(start, pair)} changed by {changes.max():.2f} Å."
            elif len(fused := contacts(last, _COLLAPSE)):
                pair = [fused.centres[0], fused.others[0]]
                reason = f"The {name_atoms(start, pair)} came within {fused.distances[0]:.2f} Å."
            elif energy < -_DROP * len(start):
                reason = f"The energy fell by {-energy:.3g} eV."
            if reason:
                break
    except (InputError, CalculatorError) as error:
        reason = f"The dynamics failed: {error.__cause__ or 'the atoms ran away'}."
    trace = pd.DataFrame(rows, columns=["femtoseconds", "energy", "bond_change"])
    return Stability(not reason, rows[-1][0], reason, trace, last)

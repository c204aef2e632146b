"""Whether a model holds a structure together in a short run of molecular dynamics."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from ase import Atoms

from mlpexplorer.calculators.programs import prepare
from mlpexplorer.calculators.source import extrapolating, is_calculator
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.sampling import Sampler
from mlpexplorer.data.structures import name_atoms
from mlpexplorer.descriptors.bonds import NONMETALS, contacts
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.settings import Settings, positive, setting

# What counts as a failure. Tighter limits would also fail a sound model that is merely hot.
STRETCH = 0.5  # Å that a covalent bond may change by
_COLLAPSE = 0.55  # of the summed covalent radii, within which two atoms have fused
_DROP = 1.0  # eV per atom below the start, which no relaxation of a sensible structure gives
_STILL = 1e-4  # Å; the rounding of a fixed atom's position in an output file
CHECK_INTERVAL = 5.0  # fs between checks; a shorter one costs more neighbour lists
LONGEST_RUN = 1_000_000  # fs, in a study or on a page; more is taken for a typing mistake


@dataclass(frozen=True, kw_only=True)
class Conditions(Settings):
    """The run that a study or a page asks for. The fields are keywords of `stability`."""

    temperature: float = setting(500.0, "temperature in K")
    femtoseconds: float = setting(2000.0, "length of the run in fs", within=(CHECK_INTERVAL, LONGEST_RUN))
    timestep: float = setting(0.5, "time step in fs", within=(0.01, 50))

    def __str__(self) -> str:
        return f"{self.femtoseconds:,g} fs at {self.temperature:g} K, in steps of {self.timestep:g} fs"

    def check(self, start: Atoms) -> None:
        """Refuse a time step that is too long for the lightest atom."""
        Sampler(timestep=self.timestep).check(start)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """A run of dynamics at one of its checks.

    Attributes:
        femtoseconds: The time since the start.
        atoms: The structure. Its atoms are not wrapped into the cell.
        energy: The potential energy above that of the start, in eV.
        force_sigmas: The uncertainty of each atom's force in eV/Å, or None if the model has none.
    """

    femtoseconds: float
    atoms: Atoms
    energy: float
    force_sigmas: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Stability:
    """How a model fared in molecular dynamics.

    Attributes:
        stable: Whether the structure held to the end, or until `progress` stopped the run.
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


def starting_frames(data: Dataset) -> list[int]:
    """The frame of lowest energy of each system, those with most frames first. Lone atoms come last.

    A run is judged by the bonds of its start, so that should be near a minimum.
    """
    frames = pd.DataFrame({"system": data.systems, "energy": data.energies, "bonded": data.sizes > 1})
    frames["count"] = frames.groupby("system").energy.transform("size")
    lowest = frames.sort_values("energy", kind="stable").drop_duplicates("system").sort_index()
    return lowest.sort_values(["bonded", "count"], ascending=False).index.tolist()


def unmoved_atoms(data: Dataset, frame: int) -> list[int]:
    """The atoms of a periodic frame that stay put while others move, over the frames of its atoms and cell.

    A data set keeps no constraints, and this is the trace that they leave, as in a slab's bottom layer.
    """
    alike = data[
        np.flatnonzero((data.systems == data.systems[frame]) & (data.cells == data.cells[frame]).all((1, 2)))
    ]
    still = np.ptp(alike.positions.reshape(len(alike), -1, 3), axis=0).max(1) < _STILL
    return np.flatnonzero(still).tolist() if data.pbc[frame].any() and not still.all() else []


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
    progress: Callable[[Snapshot], bool | None] | None = None,
) -> Stability:
    """Run Langevin dynamics until a bond between non-metals breaks, two atoms fuse or the energy collapses.

    Args:
        model: A trained model, or an ASE calculator.
        start: The structure to start from. Its constraints hold; a frame of a data set has none.
        temperature: In K. A reaction counts as a broken bond, so choose one at which none is due.
        femtoseconds: The length of the run.
        timestep: In fs.
        seed: The seed of the velocities and the thermostat.
        progress: Called with a `Snapshot` at the start and at each check, about every 5 fs. Returning True
            stops the run.

    Returns:
        Whether the structure held, and for how long.
    """
    calculator = calculator_of(model, start)
    interval = positive("timestep", timestep) * max(1, round(CHECK_INTERVAL / timestep))
    checks = max(1, round(positive("femtoseconds", femtoseconds) / interval))
    timing = {"timestep": timestep, "interval": interval, "equilibration": 0}
    sampler = Sampler(frames=checks, temperature=temperature, seed=seed, **timing)
    sampler.check(start)
    bonds, covalent = contacts(start), np.isin(start.numbers, NONMETALS)
    bonds = bonds[covalent[bonds.centres] & covalent[bonds.others]]
    zero, last, rows, reason = calculator.get_potential_energy(start.copy()), start, [(0.0, 0.0, 0.0)], ""

    def report() -> bool | None:
        if not progress:
            return None
        sigmas = getattr(calculator, "results", {}).get("force_sigmas")
        return progress(Snapshot(rows[-1][0], last.copy(), rows[-1][1], sigmas))

    frames = () if report() else sampler.run(start, calculator)
    try:
        for check, last in enumerate(frames, 1):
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
            if report() or reason:
                break
    except (InputError, CalculatorError) as error:
        reason = f"The dynamics failed: {error.__cause__ or 'the atoms ran away'}."
    trace = pd.DataFrame(rows, columns=["femtoseconds", "energy", "bond_change"])
    return Stability(not reason, rows[-1][0], reason, trace, last)

"""One frame of a program's output. Making an ase.Atoms would take longer than parsing a small file."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from mlpexplorer.data import limits
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.parsing.contents import Contents, nan_to_inf
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.data.parsing.tables import CutShortError
from mlpexplorer.data.units import ASE_UNITS
from mlpexplorer.errors import InputError

PERIODIC = (True, True, True)
_NO_CELL, _NO_STRESS = np.zeros((3, 3)), np.full(6, np.nan)


class UnfinishedError(CutShortError):
    """The program began a step and did not finish it, as when a job is killed or still runs."""


@dataclass(slots=True)
class Step:
    """A structure and its results, in eV and Å."""

    numbers: np.ndarray
    positions: np.ndarray
    cell: np.ndarray | None = None
    pbc: tuple[bool, ...] = (False, False, False)
    energies: dict[str, float] = field(default_factory=dict)  # such as "energy" and "free_energy"
    forces: np.ndarray | None = None
    stress: np.ndarray | None = None  # in ASE's sign and Voigt order
    charge: float | None = None
    multiplicity: float | None = None
    failure: str = ""  # why its SCF counts as failed
    # Only an end point needs these.
    magmoms: np.ndarray | None = None
    frozen: np.ndarray | None = None  # (atoms, 3)


def collect_steps(source: Iterable[Step], options: ReadOptions) -> Contents:
    """Gather the steps up to any that is cut short."""
    steps, cut_short, total = list[Step](), "", 0
    try:
        for step in source:
            limits.check_atoms(total := total + len(step.numbers))
            steps.append(step)
    except CutShortError as error:
        cut_short = str(error)
    if not steps:
        raise InputError(f"Frame 0 is cut short: {cut_short}." if cut_short else "It has no finished step.")
    geometry = Dataset(
        np.array([len(step.numbers) for step in steps]),
        np.concatenate([step.numbers for step in steps]),
        np.concatenate([step.positions for step in steps]),
        np.array([_NO_CELL if step.cell is None else step.cell for step in steps]),
        np.array([step.pbc for step in steps]),
        charges=_stated([step.charge for step in steps]),
        multiplicities=_stated([step.multiplicity for step in steps]),
    )
    contents = Contents(geometry, convention=ASE_UNITS, cut_short=cut_short)
    energies: dict[str, list[float]] = defaultdict(lambda: [np.nan] * len(steps))
    for at, step in enumerate(steps):
        if step.failure:
            contents.unconverged[at] = step.failure
        for key, energy in step.energies.items():
            energies[key][at] = energy if energy == energy else np.inf  # NaN would mark a bare geometry
    contents.keys = list(energies)
    contents.energies = {key: np.array(row) for key, row in energies.items() if options.kind(key) == "energy"}
    if any(step.forces is not None for step in steps) and options.kind("forces"):
        rows = [
            np.full_like(step.positions, np.nan) if step.forces is None else step.forces for step in steps
        ]
        contents.forces["forces"] = np.concatenate(rows)
        contents.keys.append("forces")
    if any(step.stress is not None for step in steps):
        contents.stresses["stress"] = np.array(
            [_NO_STRESS if s.stress is None else nan_to_inf(s.stress) for s in steps]
        )
    return contents


def _stated(values: list[float | None]) -> np.ndarray | None:
    return None if values.count(None) == len(values) else np.array(values, float)

"""CHGNet's calculator, for structures that are not periodic in every direction too."""

import warnings
from typing import Any

from ase import Atoms
from ase.calculators.calculator import Calculator
from chgnet.model import dynamics

VACUUM = 4.0  # Å on each side, so that images lie beyond CHGNet's cutoff of 6 Å


class CHGNetCalculator(dynamics.CHGNetCalculator):
    """CHGNet's own class fails without a full cell. This one has its name, so either resumes a run folder."""

    def calculate(self, atoms: Any = None, *arguments: Any, **keywords: Any) -> None:
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Converting a tensor with requires_grad")
            super().calculate(_in_vacuum(atoms), *arguments, **keywords)
        Calculator.calculate(self, atoms)  # the results belong to the atoms as they were given
        if not atoms.pbc.all():
            self.results.pop("stress", None)  # it depends on the volume of our box


def _in_vacuum(atoms: Atoms) -> Atoms:
    boxed = Atoms(atoms.numbers, atoms.positions, cell=atoms.cell * atoms.pbc[:, None], pbc=True)
    if not atoms.pbc.all():
        boxed.cell = boxed.cell.complete()
        boxed.center(VACUUM, axis=[axis for axis in range(3) if not atoms.pbc[axis]])
    return boxed

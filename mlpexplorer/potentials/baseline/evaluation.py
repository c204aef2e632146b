"""A fixed calculator's energies, forces and stresses on whole data sets."""

import threading
from typing import Any

import numpy as np
from ase import Atoms
from ase.stress import full_3x3_to_voigt_6_stress

from mlpexplorer.calculators.electrons import settle_state
from mlpexplorer.calculators.named import CALCULATORS, named_calculator
from mlpexplorer.calculators.programs import prepare
from mlpexplorer.calculators.source import CalculatorSource, display_name, extrapolating, resolve_calculator
from mlpexplorer.data.boxes import unbox
from mlpexplorer.data.dataset import Dataset, stored_results
from mlpexplorer.errors import CalculatorError, InputError
from mlpexplorer.potentials.pairwise.stress import stresses_from
from mlpexplorer.potentials.prediction import Prediction


class FixedModel:
    """A calculator, or the name of one in `CALCULATORS`, which is made when it is first needed."""

    def __init__(self, source: CalculatorSource | str) -> None:
        self.source = source
        self._entry = CALCULATORS[source] if isinstance(source, str) else None
        self._calculator: Any = None if self._entry else extrapolating(resolve_calculator(source))
        self.title = self._entry.title if self._entry else display_name(self._calculator)
        self._turn = threading.Lock()  # a calculator holds one structure at a time

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self.source,)  # a calculator that has been used may not be picklable

    def problem(self, dataset: Dataset) -> str | None:
        """Say which elements it lacks. Some networks would give a number for them all the same."""
        symbols = Atoms(np.unique(dataset.numbers)).symbols
        lacking = self._entry.lacks(list(symbols)) if self._entry else []
        return f"{self.title} does not know {', '.join(lacking)}." if lacking else None

    def predict(self, dataset: Dataset) -> Prediction:
        """Call it on each frame, in the frame's own charge and spin."""
        if problem := self.problem(dataset):
            raise InputError(problem)
        # The box of a plane-wave code is no part of a molecule.
        frames = unbox(dataset) if self._entry and self._entry.systems == "molecular" else dataset
        with self._turn:
            self._calculator = self._calculator or named_calculator(str(self.source))
            prepare(self._calculator)
            results = []
            for index, atoms in enumerate(frames):
                try:
                    results.append(self._single_point(atoms))
                except InputError:
                    raise
                except Exception as error:  # a calculator may raise anything
                    cause = f"{type(error).__name__}: {error}"
                    raise CalculatorError(
                        f"{self.title} failed on {dataset.place(index)}. {cause}"
                    ) from error
        energies, each_forces, virials = zip(*results, strict=True)
        stresses = stresses_from(np.array(virials), dataset)
        return Prediction(dataset.sizes, np.array(energies), np.concatenate(each_forces), stresses=stresses)

    def _single_point(self, atoms: Atoms) -> tuple[float, np.ndarray, np.ndarray]:
        """Return the energy, the forces and the virial, which is NaN if the calculator gives no stress."""
        if atoms.info:
            settle_state(atoms, self._calculator, strict=False)
        atoms.calc = self._calculator
        virial, offered = np.full(6, np.nan), getattr(self._calculator, "implemented_properties", ())
        if atoms.pbc.any() and atoms.cell.rank == 3 and "stress" in offered:
            virial = atoms.get_stress() * atoms.get_volume()  # first, since it brings the forces along
        forces = atoms.get_forces()
        if not atoms.pbc.any():
            virial = -full_3x3_to_voigt_6_stress(atoms.positions.T @ forces)
        energy = atoms.get_potential_energy()
        energy = stored_results(atoms).get("energy", energy)  # the free energy, as the labels are
        if not np.isfinite(energy) or not np.isfinite(forces).all():
            raise ValueError("an energy or a force is not a finite number")
        return float(energy), forces, virial

"""A potential as an ASE calculator."""

import hashlib
from typing import Any

import numpy as np
from ase import Atoms
from ase.calculators.calculator import Calculator, PropertyNotImplementedError, all_changes

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError, OutOfRangeError
from mlpexplorer.potentials.domain import undetermined_energy
from mlpexplorer.potentials.prediction import Prediction


class _Results(dict[str, Any]):
    """ASE's results, to which `force_sigmas` is added when read. Most steps have no use for it."""

    def __init__(self, prediction: Prediction) -> None:
        super().__init__(forces=prediction.flat_forces)
        self._prediction = prediction

    def __contains__(self, name: object) -> bool:
        return super().__contains__(name) or (name == "force_sigmas" and self.get(name) is not None)

    def get(self, name: Any, default: Any = None) -> Any:
        try:
            return self[name]
        except KeyError:
            return default

    def __missing__(self, name: str) -> np.ndarray:
        if name != "force_sigmas" or (sigmas := self._prediction.flat_force_sigmas) is None:
            raise KeyError(name)
        return self.setdefault(name, sigmas)


class PotentialCalculator(Calculator):
    """Gives `energy`, `free_energy`, `forces` and, for a local model in a cell, `stress`.

    Where the model has them, `results["energy_sigma"]` and `results["force_sigmas"]` give its uncertainty.
    The second is computed only when it is asked for by name.

    Its parameters `extrapolate` and `relative` are those of `Potential.calculator`.
    """

    default_parameters = {"extrapolate": False, "relative": False}  # noqa: RUF012
    discard_results_on_any_change = True

    def __init__(self, potential: Any, **switches: bool) -> None:
        for name, value in switches.items():
            if value not in (True, False):  # the word "no" would count as True
                raise InputError(f"{name} is True or False, not {value!r}.")
        # The parameters identify a calculator, so they must tell two fits of one method apart.
        digest = hashlib.sha256()
        baseline = potential.baseline.arrays() if potential.baseline else {}
        for _, array in sorted((potential.arrays() | baseline).items()):
            digest.update(np.ascontiguousarray(array).tobytes())
        super().__init__(method=potential.method.name, weights=digest.hexdigest()[:16], **switches)
        self._potential = potential
        self.implemented_properties = ["energy", "free_energy", "forces"] + [
            "stress"
        ] * potential.method.local

    def extrapolating(self) -> "PotentialCalculator":
        """Return a new calculator of the same model, which does not stop at the edge of its range."""
        return PotentialCalculator(self._potential, extrapolate=True)

    def check_state(self, atoms: Atoms, tol: float = 0.0) -> list[str]:
        """Compare exactly, because ASE's tolerant comparison costs more than a small model's prediction."""
        if self.atoms is None:
            return list(all_changes)
        pairs = {
            "positions": (self.atoms.positions, atoms.positions),
            "numbers": (self.atoms.numbers, atoms.numbers),
            "cell": (self.atoms.cell.array, atoms.cell.array),
            "pbc": (self.atoms.pbc, atoms.pbc),
        }
        return [name for name, (old, new) in pairs.items() if old.tobytes() != new.tobytes()]

    def calculate(self, atoms: Atoms | None = None, properties: Any = None, system_changes: Any = ()) -> None:
        self.results = {}  # a refused structure must not inherit the last one's answer
        if atoms is not None:
            self.atoms = atoms.copy()
        frame, model = Dataset.from_structures([self.atoms]), self._potential
        prediction, extrapolate = model.predict(frame, relative=True), self.parameters["extrapolate"]
        unknown = not (extrapolate or self.parameters["relative"]) and model.domain.undetermined(frame)[0]
        if unknown and set(properties or ["energy"]) - {"forces", "stress"}:
            raise undetermined_energy(frame[0], "-p relative=True")
        if not extrapolate and (outside := model.out_of_range(frame, prediction)):
            raise OutOfRangeError(
                f"This structure is outside the range that the {model.method.name} model was trained on: "
                f"{outside[0]}. Its prediction could be far off. Train on such structures too, or pass "
                "extrapolate=True (-p extrapolate=True) to go on regardless."
            )
        self.results = _Results(prediction)
        if prediction.stresses is not None:
            self.results["stress"] = prediction.stresses[0]
        elif "stress" in (properties or ()):
            raise PropertyNotImplementedError(
                f"This {model.method.name} model gives no stress here. A stress needs a periodic structure "
                "with three cell vectors."
            )
        if not unknown:
            self.results |= dict.fromkeys(("energy", "free_energy"), float(prediction.energies[0]))
            if prediction.sigmas is not None:
                self.results["energy_sigma"] = float(prediction.sigmas[0])

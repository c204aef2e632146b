"""Any potential that trains on forces, as the model that proposes a search's points."""

from dataclasses import replace

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.true_calculator import SinglePoint
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method
from mlpexplorer.potentials.gp.model import GPPosterior
from mlpexplorer.potentials.registry import make_method
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.surrogate.gaussian_process import coordinates_of
from mlpexplorer.settings import settings_of


def frames_at(atoms: Atoms, positions: np.ndarray) -> Dataset:
    count = len(positions)
    cells, pbc = np.tile(atoms.cell.array, (count, 1, 1)), np.tile(atoms.pbc, (count, 1))
    return Dataset(
        np.full(count, len(atoms)), np.tile(atoms.numbers, count), positions.reshape(-1, 3), cells, pbc
    )


def surrogate_method(surrogate: str | Method, atoms: Atoms) -> Method:
    """Refuses a method that cannot take these atoms, before any call is spent."""
    method = make_method(surrogate)
    if isinstance(surrogate, str) and "validation" in settings_of(type(method)):
        method = make_method(method, validation=0)  # every call was chosen because it matters
    if not method.forces:
        raise InputError("A surrogate must train on forces.")
    trial = frames_at(atoms, np.array([atoms.positions] * 3))
    if obstacle := method.why_unsupported(
        replace(trial, energies=np.zeros(3), flat_forces=0 * trial.positions)
    ):
        raise InputError(f"This surrogate cannot be used: {obstacle}")
    return method


class PotentialSurrogate:
    """A fitted potential as a Model. Most have no uncertainty, so the Gaussian process lends its own."""

    def __init__(
        self,
        method: Method,
        atoms: Atoms,
        space: FreeCoordinates,
        calls: list[SinglePoint],
        process: GPPosterior,
    ) -> None:
        self.pairs, self.novelty, self.left_out_errors = (
            process.pairs,
            process.novelty,
            process.left_out_errors,
        )
        self._atoms, self._space, self._process = atoms, space, process
        self.guide = process.guide
        self._guide = process.guide or (lambda points: (np.zeros(len(points)), np.zeros(points.shape)))
        energies, gradients = self._guide(coordinates_of(space, calls))
        forces = np.array([call.forces for call in calls]) + space.vectors(gradients)
        data = replace(
            frames_at(atoms, np.array([call.positions for call in calls])),
            energies=np.array([call.energy for call in calls]) - energies,
            flat_forces=forces.reshape(-1, 3),
        )
        self._potential = method.fit(data)

    def __call__(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        prediction = self._potential.predict(frames_at(self._atoms, self._space.positions(coordinates)))
        energies, gradients = self._guide(coordinates)
        return energies + prediction.energies, gradients - self._space.components(prediction.forces)

    def sigmas(self, coordinates: np.ndarray) -> np.ndarray:
        return np.hypot(
            self._process.sigmas(coordinates), self(coordinates)[0] - self._process(coordinates)[0]
        )

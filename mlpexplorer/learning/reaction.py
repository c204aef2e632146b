"""NEB on the model of a run that a search has seeded.

A model that has seen one path knows nothing of others, and often makes them too low: a hydrogen atom then
drifts off and back for half its true cost. A band slides into such a false valley, and shows where to label.
"""

from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from ase import Atoms

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.structures import placed
from mlpexplorer.errors import CalculatorError
from mlpexplorer.potentials.base import Potential
from mlpexplorer.search.band.relaxation import relax
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.geometry.path import straight
from mlpexplorer.search.start import opening_path
from mlpexplorer.search.surrogate.gaussian_process import pairs_along
from mlpexplorer.search.surrogate.potential import frames_at

SAME_VALLEY = 0.25  # Å for any atom, within which a second band or true call would add little
_SAME_BARRIER = 0.03  # eV
_THINNING = 2  # of the images of a band that only looks for other paths
_FORCE, _STEPS = 0.03, 120  # eV/Å on a band's top, and steps; it has chosen its valley long before the last
_WALL = 2.0  # eV above the true barrier; a higher image is a clash, and adds no more tension to a band
_CLASH = 0.6  # of the sum of two covalent radii; a true call on closer atoms would be wasted
_NEAR = 0.1  # Å for any atom, within which a true call speaks for a band's top


class ModelBand(NamedTuple):
    barrier: float  # eV above the initial state
    top: np.ndarray  # the positions of the highest image, or of one that fell into a hole
    images: np.ndarray  # those of the inner images that could be labelled
    doubtful: bool  # whether it contradicts the search, and no true call backs it
    off_path: bool  # whether its top is far from the search's path, where the model's energies mean little


class _PotentialSurface:
    """A potential as the search's relaxation takes it. It is trusted everywhere, as in a user's NEB."""

    def __init__(self, model: Potential, atoms: Atoms, space: FreeCoordinates, start: np.ndarray) -> None:
        self._model, self._atoms, self._space = model, atoms, space
        self.pairs = pairs_along(atoms, space, start)

    def __call__(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        frames = frames_at(self._atoms, self._space.positions(coordinates))
        prediction = self._model.predict(frames, relative=True)
        return prediction.energies, -self._space.components(prediction.forces)

    def novelty(self, coordinates: np.ndarray) -> np.ndarray:
        return np.zeros(len(coordinates))


@dataclass(frozen=True, eq=False)
class Reaction:
    """A search's band, with its true energies in eV."""

    atoms: Atoms
    space: FreeCoordinates
    path: np.ndarray  # (images, atoms, 3), with the ends
    initial_energy: float
    barrier: float

    @cached_property
    def _first_paths(self) -> list[np.ndarray]:
        """The search's own, a new search's first path and a straight line, where they differ."""
        space, ends = self.space, self.path[[0, -1]]
        fresh = opening_path([placed(self.atoms, end) for end in ends], space)[::_THINNING]
        paths = [self.path]
        for path in fresh, space.positions(straight(space.coordinates(ends), len(fresh))):
            middle = path[len(path) // 2]
            if all(space.distance(middle, image) > SAME_VALLEY for other in paths for image in other):
                paths.append(path)
        return list(map(space.coordinates, paths))

    def bands(self, model: Potential, data: Dataset) -> list[ModelBand]:
        """Relax a band from each first path on a model of `data`."""
        found: list[ModelBand] = []
        for start in self._first_paths:
            with suppress(CalculatorError):  # a baseline's SCF can fail on a strained path
                found.append(self._relaxed(model, data, start, first=not found))
        return found

    def _relaxed(self, model: Potential, data: Dataset, start: np.ndarray, first: bool) -> ModelBand:
        """The `first` band that relaxes must give the search's barrier. A later one may end higher."""
        surface = _PotentialSurface(model, self.atoms, self.space, start)
        ends = surface(start[[0, -1]])[0]
        limits = ends.min(), ends[0] + self.barrier + _WALL
        band, image, _ = relax(surface, self.space, start, _FORCE, limits, _STEPS)
        barrier, positions = float(surface(band)[0].max() - ends[0]), self.space.positions(band)
        apart, top = surface.pairs(band[1:-1])[0].min(0) > _CLASH, positions[image]
        doubtful = (abs(self.barrier - barrier) if first else self.barrier - barrier) > _SAME_BARRIER
        doubtful = doubtful and not self._backed(model, data, top, ends[0])
        off_path = all(self.space.distance(top, each) > SAME_VALLEY for each in self.path)
        return ModelBand(barrier, top, positions[1:-1][apart], doubtful, off_path)

    def _backed(self, model: Potential, data: Dataset, top: np.ndarray, zero: float) -> bool:
        """Whether the model is right about a true call at `top`. The search may have missed a lower path."""
        near = [
            index
            for index, frame in enumerate(data)
            if np.array_equal(frame.numbers, self.atoms.numbers)
            and self.space.distance(frame.positions, top) < _NEAR
        ]
        if not near:
            return False
        assert data.energies is not None
        errors = model.predict(data[near], relative=True).energies - data.energies[near]
        return bool(np.abs(errors - zero + self.initial_energy).max() < _SAME_BARRIER)

    def judgement(self, bands: list[ModelBand]) -> tuple[str, bool]:
        """Say what NEB on the model gives, and whether that is in doubt."""
        if not bands:
            return "NEB on the model failed, as its baseline did.", True
        band = min(bands, key=lambda band: (not band.doubtful, band.barrier))
        text = (
            f"NEB on the model gives a barrier of {band.barrier:.3f} eV, "
            f"where the search found {self.barrier:.3f}."
        )
        if band.doubtful:
            text += " No true call backs that, so the model needs more calls before it can give barriers."
        return text, band.doubtful

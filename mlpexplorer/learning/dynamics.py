"""Langevin dynamics of several walkers on a model, which go back when they leave what it can be trusted with.

The walkers move together, since a model takes several small frames much quicker than one at a time. Only the
distribution of their geometries matters. It does not depend on the masses, so light atoms are made heavier,
which allows longer steps.
"""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from ase import Atoms, units
from scipy.stats import chi2

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import CalculatorError
from mlpexplorer.learning.selection import Doubts
from mlpexplorer.potentials.base import Potential
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates

STRIDE = 10  # steps between the frames that are kept
# A step takes so many fs for the least mass in u, and grows by this power of the lightest atom's mass.
_STEP, _LEAST_MASS, _HEAVIER = 2.0, 4.0, 0.4
_THERMAL_MOVE, _LONGEST_MOVE = 0.035, 0.3  # Å in a step: of a typical atom along one axis, and of any atom
_FRICTION = 0.01  # of the velocity, in each step
_RARELY = 0.002  # the chance that a walker in equilibrium has more kinetic energy than is allowed
_STRANGE = 0.25  # of a bond's length, by which no neighbour may differ from all in training
_DOUBTFUL, _LEAST_DOUBT = 0.6, 0.25  # the most uncertainty: of the training forces' RMS, or in eV/Å if more
_STIFFNESS = 0.5  # eV/Å³, a typical bulk modulus, which sets the size of a trial change of the volume
_BAROSTAT = 5  # steps between those trials


class Walker(NamedTuple):
    atoms: Atoms
    temperature: float  # K


class Sample(NamedTuple):
    """The frames of all walkers at one time."""

    step: int
    frames: Dataset
    energies: np.ndarray
    doubts: Doubts
    lost: np.ndarray  # whether each is the first frame beyond the model's reach, after which it went back


def time_step(walker: Walker) -> float:
    """Return it in fs."""
    mass = max(walker.atoms.get_masses().min(), _LEAST_MASS)
    thermal = _THERMAL_MOVE / math.sqrt(units.kB * walker.temperature / mass) / units.fs
    return min(_STEP * (mass / _LEAST_MASS) ** _HEAVIER, thermal)


class Dynamics:
    """The BAOAB integrator of Leimkuhler and Matthews, with Monte Carlo changes of the volume."""

    def __init__(
        self,
        model: Potential,
        walkers: list[Walker],
        pressure: float | None,
        force_scale: float,
        random: np.random.Generator,
    ) -> None:
        """`pressure` is in GPa, and `force_scale` is the RMS of the training forces."""
        self._model, self._pressure, self._random = model, pressure, random
        self._home = self._frames = Dataset.from_structures(walker.atoms for walker in walkers)
        self._most_doubt, owners = max(_DOUBTFUL * force_scale, _LEAST_DOUBT), self._home.owners
        self._thermal = units.kB * np.array([walker.temperature for walker in walkers])
        self._steps = units.fs * np.array(list(map(time_step, walkers)))[owners, None]
        self._masses = np.concatenate([each.atoms.get_masses() for each in walkers]).clip(_LEAST_MASS)[
            :, None
        ]
        self._free = np.concatenate([FreeCoordinates(each.atoms).projectors() for each in walkers])
        self._most_heat = chi2.isf(
            _RARELY, np.bincount(owners, np.trace(self._free, axis1=1, axis2=2)).clip(1)
        )
        self._velocities = self._thermal_velocities()
        self._predict()

    def _allowed(self, vectors: np.ndarray) -> np.ndarray:
        return (self._free @ vectors[:, :, None])[:, :, 0]

    def _thermal_velocities(self) -> np.ndarray:
        spreads = np.sqrt(self._thermal[self._home.owners, None] / self._masses)
        return self._allowed(spreads * self._random.normal(size=self._home.positions.shape))

    def _predict(self) -> None:
        self._prediction = self._model.predict(self._frames, relative=True)

    def _kick(self) -> None:
        self._velocities += self._steps / 2 * self._allowed(self._prediction.flat_forces) / self._masses

    def _braking(self) -> np.ndarray:
        """Return the factors that take away more heat than the temperature explains.

        A walker that rolls off a saddle would otherwise spend its round far above that temperature.
        """
        owners = self._home.owners
        heat = np.bincount(owners, (self._masses * self._velocities**2).sum(1)) / self._thermal
        return np.sqrt(self._most_heat / np.maximum(heat, self._most_heat))[owners, None]

    def _step(self) -> None:
        self._kick()
        kept, before = 1 - _FRICTION, self._velocities
        self._velocities = kept * before + math.sqrt(1 - kept**2) * self._thermal_velocities()
        self._velocities *= self._braking()
        moves = self._steps / 2 * (before + self._velocities)
        moves /= np.maximum(np.linalg.norm(moves, axis=1, keepdims=True) / _LONGEST_MOVE, 1)
        self._frames = replace(self._frames, positions=self._frames.positions + moves)
        self._predict()
        self._kick()

    def _change_volumes(self, pressure: float) -> None:
        """Try a step in each cell's log volume, and accept it by Metropolis's rule."""
        old, energies = self._frames, self._prediction.energies
        changes = 2 * np.sqrt(self._thermal / (_STIFFNESS * self._home.volumes))
        changes *= self._random.uniform(-1, 1, len(old))

        def scaled(changes: np.ndarray) -> Dataset:
            factors = np.exp(changes / 3)
            cells = old.cells * factors[:, None, None]
            return replace(old, positions=old.positions * factors[old.owners, None], cells=cells)

        work = self._model.predict(scaled(changes), relative=True).energies - energies
        work += pressure * units.GPa * old.volumes * np.expm1(changes)
        odds = (old.sizes + 1) * changes - work / self._thermal
        self._frames = scaled(changes * (np.log(self._random.uniform(size=len(old))) < odds))
        self._predict()

    def _examine(self, step: int, frames: Dataset) -> Sample:
        prediction = (
            self._prediction if frames is self._frames else self._model.predict(frames, relative=True)
        )
        doubts = Doubts.of(self._model, frames, prediction)
        beyond = doubts.strangeness > _STRANGE
        if doubts.calibrated:
            beyond |= doubts.uncertainties > self._most_doubt
        return Sample(
            step, frames, prediction.energies, doubts, np.logical_or.reduceat(beyond, frames.starts)
        )

    def _stride(self, step: int) -> Sample:
        """Take `STRIDE` steps. A walker that gets lost gives its first such frame, and goes back."""
        passed = []
        for count in range(1, STRIDE + 1):
            self._step()
            if self._pressure is not None and count % _BAROSTAT == 0:
                self._change_volumes(self._pressure)
            passed.append(self._frames)
        sample = self._examine(step, self._frames)
        if not (lost := sample.lost).any():
            return sample
        # Later frames may be far beyond anything that true dynamics would reach.
        edge, pending = self._frames, lost.copy()
        for frames in passed[:-1]:
            if pending.any():
                found = pending & self._examine(step, frames).lost
                edge, pending = _mixed(edge, frames, found), pending & ~found
        sample = self._examine(step, edge)._replace(lost=lost)
        self._go_back(lost)
        return sample

    def _go_back(self, walkers: np.ndarray) -> None:
        self._frames = _mixed(self._frames, self._home, walkers)
        again = walkers[self._home.owners]
        self._velocities[again] = self._thermal_velocities()[again]
        self._predict()

    def run(self, strides: int) -> tuple[list[Sample], Dataset]:
        """Return a sample after each stride, and the frames to go on from."""
        samples = []
        for step in range(STRIDE, STRIDE * strides + 1, STRIDE):
            try:
                samples.append(self._stride(step))
            except CalculatorError:  # a baseline's SCF can fail at a strained frame
                everyone = np.ones(len(self._home), bool)
                self._go_back(everyone)
                samples.append(self._examine(step, self._frames)._replace(lost=everyone))
        return samples, self._frames


def _mixed(frames: Dataset, others: Dataset, where: np.ndarray) -> Dataset:
    """Take the geometries of `others` for the frames that are marked."""
    return replace(
        frames,
        positions=np.where(where[frames.owners, None], others.positions, frames.positions),
        cells=np.where(where[:, None, None], others.cells, frames.cells),
    )

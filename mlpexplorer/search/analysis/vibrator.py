"""A group of atoms that vibrates: its internal motions, and its modes for a given Hessian."""

from dataclasses import dataclass

import numpy as np
from ase import Atoms, units
from ase.constraints import FixAtoms
from ase.data import covalent_radii
from scipy.linalg import null_space

from mlpexplorer.descriptors.bonds import neighbours_of
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.geometry.symmetry import principal_axes

QUANTUM = units._hbar * units.m / np.sqrt(units._e * units._amu)  # eV, of a curvature of 1 eV/(Å² amu)
STEP = 0.01  # Å, for the atom that moves most; less feels the SCF's noise, and more the anharmonicity
SPRING_DECAY, SPRING_REACH = 2.5, 4.5  # 1/Å beyond a bond's length, and Å: of the model Hessian's springs


@dataclass(frozen=True, eq=False)
class Modes:
    """Normal modes, from the lowest up."""

    curvatures: np.ndarray  # eV/(Å² amu)
    motions: np.ndarray  # (modes, atoms, 3), normalised with the masses
    errors: np.ndarray  # one standard deviation of each curvature

    @property
    def energies(self) -> np.ndarray:
        """In eV. Imaginary ones are negative."""
        return QUANTUM * np.sign(self.curvatures) * np.sqrt(np.abs(self.curvatures))

    @property
    def imaginary(self) -> int:
        return int((self.energies <= 0).sum())

    def doubts(self, temperature: float) -> np.ndarray:
        """What each mode's error makes of the free energy, in eV."""
        sizes = np.abs(self.energies) + 1e-9
        return QUANTUM**2 * self.errors / (4 * sizes * np.tanh(sizes / (2 * units.kB * temperature)))


class Vibrator:
    """Mass-weighted orthonormal coordinates for the atoms `members`, without rigid or fixed motion.

    `piece` lists the atoms that can move as one body at no cost. They can also turn if they are a `molecule`.
    """

    def __init__(self, atoms: Atoms, members: np.ndarray, piece: np.ndarray, molecule: bool) -> None:
        self.atoms, self.members, held = atoms, members, atoms.copy()
        held.constraints = [*held.constraints, FixAtoms(np.setdiff1d(np.arange(len(atoms)), members))]
        self._space = space = FreeCoordinates(held)
        self._roots = np.sqrt(atoms.get_masses())[space.owners]
        body = atoms[piece]
        axes = principal_axes(body)[: 3 * molecule]
        rigid = np.zeros((3 + len(axes), len(atoms), 3))
        rigid[:3, piece] = np.eye(3)[:, None]
        rigid[3:, piece] = np.cross(axes[:, None], body.positions - body.get_center_of_mass())
        # Away from an exact stationary point, rotations would pass for soft vibrations.
        forbidden = (rigid - space.constrain(rigid)).reshape(len(rigid), -1)
        mixtures, sizes, _ = np.linalg.svd(forbidden @ forbidden.T)
        allowed = mixtures.T[sizes < 1e-10] @ space.components(rigid) * self._roots
        self._basis = null_space(allowed).T if len(allowed) else np.eye(space.size)
        self.size = len(self._basis)

    def motions(self, coordinates: np.ndarray) -> np.ndarray:
        """(batch, size) to displacements (batch, atoms, 3)."""
        if not len(coordinates):
            return np.zeros((0, len(self.atoms), 3))
        return self._space.vectors(coordinates @ self._basis / self._roots)

    def coordinates(self, motions: np.ndarray) -> np.ndarray:
        """The inverse of `motions`. It passes over the other atoms."""
        return (self._space.components(motions) * self._roots) @ self._basis.T

    def gradients(self, forces: np.ndarray) -> np.ndarray:
        return -(self._space.components(forces) / self._roots) @ self._basis.T

    def modes(self, hessian: np.ndarray, variances: np.ndarray, axes: np.ndarray) -> Modes:
        """Of a Hessian along the orthonormal rows `axes`, whose entries have these variances."""
        curvatures, vectors = np.linalg.eigh(hessian)
        shares = vectors.T**2
        errors = np.sqrt(2 * (shares @ variances * shares).sum(1) - shares**2 @ variances.diagonal())
        return Modes(curvatures, self.motions(vectors.T @ axes), errors)

    def probes(self) -> np.ndarray:
        """A displacement along each mode of a model with a spring between any two atoms.

        The model tells stiff motions from soft ones, so that the large errors of the first miss the second.
        """
        near, radii = neighbours_of(self.atoms, SPRING_REACH), covalent_radii[self.atoms.numbers]
        springs = np.exp(-SPRING_DECAY * (near.distances - radii[near.centres] - radii[near.others]).clip(0))
        axes = near.vectors / near.distances[:, None]

        def stretches(motions: np.ndarray) -> np.ndarray:
            rows = [((each[near.others] - each[near.centres]) * axes).sum(1) for each in motions]
            return np.reshape(rows, (len(motions), len(near)))

        plain = stretches(self.motions(np.eye(self.size)))
        curvatures, vectors = np.linalg.eigh(plain * springs @ plain.T)
        probes = scaled(self.motions(vectors.T), STEP)
        # A stretched bond seems too soft, and a squeezed one too stiff. The signs make these errors cancel.
        moves = stretches(probes)
        errors = np.sqrt(curvatures.clip(0)) * (moves**3 @ springs) / (moves**2 @ springs + 1e-30)
        total = 0.0
        for index in np.argsort(-np.abs(errors)):
            sign = -1 if total * errors[index] > 0 else 1
            probes[index] *= sign
            total += sign * errors[index]
        return probes


def scaled(motions: np.ndarray, length: float) -> np.ndarray:
    """Each of the motions (..., atoms, 3), sized so that its furthest atom moves by `length`."""
    return length * motions / np.linalg.norm(motions, axis=-1, keepdims=True).max(-2, keepdims=True)

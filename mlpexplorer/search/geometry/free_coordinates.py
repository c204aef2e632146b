"""The coordinates that a search may move, and which geometries are the same in them."""

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixCartesian, FixedLine, FixedPlane, FixScaled
from scipy import sparse

from mlpexplorer.calculators.true_calculator import SinglePoint, is_at
from mlpexplorer.descriptors.superposition import rotation_onto, superpose
from mlpexplorer.errors import InputError


def _held_directions(atoms: Atoms, constraint: object) -> np.ndarray:
    """Rows span the directions in which the constraint's atoms may not move."""
    if isinstance(constraint, FixAtoms):
        return np.eye(3)
    if isinstance(constraint, FixCartesian):
        return np.eye(3)[constraint.mask]
    if isinstance(constraint, FixScaled):  # VASP's selective dynamics
        normals = atoms.cell.complete().reciprocal()[constraint.mask]
        return normals / np.linalg.norm(normals, axis=1, keepdims=True)
    if isinstance(constraint, FixedPlane):
        return constraint.dir[None]
    if isinstance(constraint, FixedLine):
        return np.eye(3) - np.outer(constraint.dir, constraint.dir)
    raise InputError(
        f"A run cannot honour the constraint {type(constraint).__name__}. "
        "It supports FixAtoms, FixCartesian, FixScaled, FixedPlane and FixedLine."
    )


def largest_force(forces: np.ndarray) -> float:
    return float(np.linalg.norm(forces, axis=-1).max())


class FreeCoordinates:
    """Orthonormal free coordinates q, with positions = origin + basis·q.

    They span the motions that the constraints allow. A `molecule` without constraints also `rotates` freely.
    """

    def __init__(self, atoms: Atoms, molecule: bool = False) -> None:
        held = np.zeros((len(atoms), 3, 3))
        for constraint in atoms.constraints:
            rows = _held_directions(atoms, constraint)
            if len(constraint.index) and np.abs(constraint.index + 0.5).max() > len(atoms):
                raise InputError(
                    f"{type(constraint).__name__} names an atom beyond the {len(atoms)} there are."
                )
            held[constraint.index] += rows.T @ rows
        stiffness, directions = np.linalg.eigh(held)
        self.owners, which = np.nonzero(stiffness < 1e-10)  # the atom that each coordinate moves
        self.directions = directions[self.owners, :, which]
        self.origin = atoms.positions.copy()
        self.size = len(self.owners)
        self.unconstrained = self.size == self.origin.size
        self.rotates = molecule and self.unconstrained
        self.moving = np.isin(np.arange(len(atoms)), self.owners)
        self.basis = sparse.csr_array(
            (
                self.directions.ravel(),
                ((3 * self.owners[:, None] + np.arange(3)).ravel(), np.repeat(np.arange(self.size), 3)),
            ),
            shape=(3 * len(atoms), self.size),
        )
        self.basis.eliminate_zeros()

    def components(self, vectors: np.ndarray) -> np.ndarray:
        """(..., atoms, 3) to (..., size)."""
        return (vectors[..., self.owners, :] * self.directions).sum(-1)

    def vectors(self, components: np.ndarray) -> np.ndarray:
        """(size,) or (batch, size) to (..., atoms, 3)."""
        return (self.basis @ components.T).T.reshape(*components.shape[:-1], -1, 3)

    def coordinates(self, positions: np.ndarray) -> np.ndarray:
        return self.components(positions - self.origin)

    def positions(self, coordinates: np.ndarray) -> np.ndarray:
        return self.origin + self.vectors(coordinates)

    def constrain(self, vectors: np.ndarray) -> np.ndarray:
        return self.vectors(self.components(vectors))

    def force_at(self, call: SinglePoint) -> float:
        """The largest force on an atom, along the free coordinates."""
        return largest_force(self.constrain(call.forces))

    def superposed(self, point: np.ndarray, onto: np.ndarray) -> np.ndarray:
        """A free molecule turned to fit `onto`. Anything else stays as it is."""
        return (
            self.coordinates(superpose(self.positions(point), self.positions(onto)))
            if self.rotates
            else point
        )

    def distance(self, first: np.ndarray, second: np.ndarray) -> float:
        """The furthest that an atom lies apart in two sets of positions, without free rigid motion."""
        moves = (superpose(first, second) if self.rotates else first) - second
        return largest_force(moves - self.unconstrained * moves.mean(0))

    def projectors(self) -> np.ndarray:
        """For each atom, the 3×3 projector on its free directions."""
        projectors = np.zeros((len(self.origin), 3, 3))
        np.add.at(projectors, self.owners, self.directions[:, :, None] * self.directions[:, None])
        return projectors

    def rigid_motions(self, coordinates: np.ndarray) -> np.ndarray:
        """(batch, motions, size): the rigid motions that cost nothing, as orthonormal or zero rows."""
        if not self.unconstrained:
            return np.zeros((len(coordinates), 0, self.size))
        arms = self.positions(coordinates)[:, None]
        arms = arms - arms.mean(2, keepdims=True)
        axes = np.eye(3)[:, None]
        motions = np.concatenate([axes + 0 * arms, np.cross(axes, arms) * self.rotates], axis=1)
        _, sizes, directions = np.linalg.svd(self.components(motions), full_matrices=False)
        return directions * (sizes > 1e-3)[..., None]


def rotated_onto(call: SinglePoint, onto: np.ndarray) -> SinglePoint:
    """The call moved rigidly, forces and all, to fit the positions `onto`."""
    rotation = rotation_onto(call.positions, onto)
    positions = (call.positions - call.positions.mean(0)) @ rotation + onto.mean(0)
    return SinglePoint(positions, call.energy, call.forces @ rotation)


def evaluated_images(
    space: FreeCoordinates, calls: list[SinglePoint], band: np.ndarray
) -> dict[int, SinglePoint]:
    """The images that have a true result. A free molecule keeps its result when it is rotated."""

    def shapes(positions: np.ndarray) -> np.ndarray:
        return np.linalg.norm(positions - positions.mean(1, keepdims=True), axis=2)

    images, known = space.positions(band), {}
    alike = (
        np.abs(shapes(images)[:, None] - shapes(np.array([call.positions for call in calls]))).max(2) < 1e-5
    )
    for image, index in np.argwhere(alike).tolist():
        call = calls[index]
        if space.rotates and not is_at(call, images[image]):
            call = rotated_onto(call, images[image])
        if is_at(call, images[image]):
            known[image] = call
    return known

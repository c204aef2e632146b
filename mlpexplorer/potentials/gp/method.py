"""The Gaussian process of the reaction search, as a potential for any one set of atoms."""

from dataclasses import dataclass, replace

import numpy as np
from ase import Atoms
from scipy import sparse

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import tiles
from mlpexplorer.descriptors.pairs import PairList, Pairs
from mlpexplorer.descriptors.permutations import identity
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Method, Potential, Progress, Step
from mlpexplorer.potentials.gp.evidence import Hyperparameters
from mlpexplorer.potentials.gp.model import FEWEST_TUNED, TUNING_ROWS, GPModel, GPPosterior
from mlpexplorer.potentials.kernel.topology import TopologyCheck
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.prediction import Prediction
from mlpexplorer.settings import setting

MOST_LABELS = 10_000  # they make one dense matrix, which loading factors again
_NOISES = 1e-4, 0.1  # eV/Å, the range of tuning
_REACH = 1.5  # Å that an atom may stray in a cell before the fixed list of pairs misses its neighbours
_BATCH = 128  # frames predicted at once; their uncertainty needs a matrix of this size squared


def _moves(positions: np.ndarray, known: np.ndarray, lattice: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the lattice shifts that bring `positions` near `known`, and each atom's distance after them.

    Both broadcast as (frames, atoms, 3). A translation of the whole frame does not count.
    """
    moves = positions - known
    moves -= moves[:, :1]
    shifts = np.rint(moves @ np.linalg.pinv(lattice)) @ lattice
    moves -= shifts
    return shifts, np.linalg.norm(moves - moves.mean(1, keepdims=True), axis=2)


def nearest_image(
    positions: np.ndarray, known: np.ndarray, lattice: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Unwrap one frame to match the nearest `known` frame, and return each atom's distance from that."""
    shifts, distances = _moves(positions, known, lattice)
    nearest = (distances**2).sum(1).argmin()
    return positions - shifts[nearest], distances[nearest]


def unwrapped(positions: np.ndarray, lattice: np.ndarray) -> np.ndarray:
    """Unwrap frames along their minimum spanning tree, so that a hop may cover half a cell or more."""
    if not lattice.any():
        return positions
    placed, gaps = positions.copy(), np.full(len(positions), np.inf)
    latest, left = 0, np.arange(1, len(positions))
    while len(left):
        shifts, distances = _moves(positions[left], placed[latest], lattice)
        closer = (squares := (distances**2).sum(1)) < gaps[left]
        placed[left[closer]], gaps[left[closer]] = positions[left[closer]] - shifts[closer], squares[closer]
        latest = int(left[gaps[left].argmin()])
        left = left[left != latest]
    return placed


@dataclass(frozen=True, kw_only=True)
class GaussianProcess(Method):
    """The reaction search's surrogate: a learned force field plus a Gaussian process, with an uncertainty."""

    name = "gp"
    family = "kernel"
    local = False
    fixed_cell = True

    sigma: float | None = setting(None, "width of the kernel; if given, nothing is tuned")
    noise: float | None = setting(None, "noise of a force component, eV/Å; tuned along with sigma")

    def _rows(self, dataset: Dataset) -> int:
        """Count the labels of one frame."""
        return 1 + 3 * int(dataset.sizes[0]) * self.uses_forces(dataset)

    def memory(self, dataset: Dataset) -> int:
        atoms, labels = int(dataset.sizes[0]), min(len(dataset) * self._rows(dataset), MOST_LABELS)
        pairs = atoms * (40 if dataset.pbc.any() else min(atoms // 2, 40))
        observations = len(dataset) * (9 * atoms**2 + 200 * atoms + 12 * pairs)
        return 8 * (6 * labels**2 + 3 * (labels + 3 * atoms) * pairs + observations) + 2**24

    def why_unsupported(self, dataset: Dataset) -> str | None:
        if reason := super().why_unsupported(dataset):
            return reason
        usable = self.usable(dataset)
        if len(usable) > (most := MOST_LABELS // self._rows(usable)):
            return f"gp takes {MOST_LABELS:,} labels at most, which is {most} of these {len(usable)} frames."
        return None

    def _fit(self, dataset: Dataset, progress: Progress) -> "GPPotential":
        assert dataset.energies is not None
        dataset = dataset[np.random.default_rng(self.seed).permutation(len(dataset))]  # tuning sees the first
        atoms, lattice = dataset[0], dataset.cells[0] * dataset.pbc[0][:, None]
        positions = unwrapped(dataset.positions.reshape(len(dataset), -1, 3), lattice)
        pairs = PairList.near(Atoms(atoms.numbers, cell=atoms.cell, pbc=atoms.pbc), positions)
        if not len(pairs.first):
            raise InputError("gp learns from the distances between atoms, and no two of these are near.")
        arrays = {"numbers": atoms.numbers, "lattice": lattice, "positions": positions} | pairs._asdict()
        arrays |= {"energies": dataset.energies} | ({"forces": dataset.forces} if self.forces else {})
        found = Hyperparameters()
        found = replace(found, length=self.sigma or found.length, noise=self.noise or found.noise)
        if not self.sigma and len(dataset) > 2 and not progress(Step("tuning", 1)):
            few = max(TUNING_ROWS // self._rows(dataset), FEWEST_TUNED)
            noises = (self.noise, self.noise) if self.noise else _NOISES
            found = _surface(arrays, few, found, noises, self.device).hyperparameters
        arrays["amplitude"] = np.array(found.amplitude)
        return replace(self, sigma=found.length, noise=found.noise).restore(arrays)

    def restore(self, arrays: Arrays) -> "GPPotential":
        if arrays["energies"].size + np.size(arrays.get("forces", ())) > MOST_LABELS:
            raise InputError(f"It holds more than the {MOST_LABELS:,} labels that gp takes.")
        return GPPotential(self, arrays)


def _surface(
    arrays: Arrays, frames: int, start: Hyperparameters, noises: tuple[float, float] | None, device: str
) -> GPPosterior:
    """Fit the first `frames` of the stored frames. The coordinates are the flattened positions."""
    energies, forces = arrays["energies"], arrays.get("forces")
    coordinates = arrays["positions"].reshape(len(energies), -1)
    origin = np.zeros_like(arrays["positions"][0])
    listed = PairList(*(arrays[name] for name in PairList._fields))
    pairs = Pairs(arrays["numbers"], listed, origin, sparse.eye_array(origin.size, format="csr"))
    # In the place of a reaction's two ends stand the lowest frame and the one least like it.
    lowest, features = energies.argmin(), 1 / pairs(coordinates)[0]
    furthest = np.linalg.norm(features - features[:, lowest, None], axis=0).argmax()
    model = GPModel(pairs, coordinates[[lowest, furthest]], energies[lowest], device)
    gradients = np.zeros_like(coordinates) if forces is None else -forces.reshape(coordinates.shape)
    seen = list(map(model.observe, coordinates[:frames], energies, gradients))
    return model.fit(seen, 0 if forces is None else len(seen), start, noises)


class GPPotential(Potential):
    """Keeps the training frames and fits them again on loading, since the factor is far larger."""

    def __init__(self, method: GaussianProcess, arrays: Arrays) -> None:
        assert method.sigma and method.noise
        self.method, self._arrays = method, arrays
        numbers, positions = arrays["numbers"], arrays["positions"]
        start = Hyperparameters(method.sigma, method.noise, float(arrays["amplitude"]))
        self._surface = _surface(arrays, len(positions), start, None, method.device)
        periodic = arrays["lattice"].any()
        self._topology = None if periodic else TopologyCheck.of(numbers, positions, identity(numbers), True)

    def arrays(self) -> Arrays:
        return self._arrays

    def _predict(self, dataset: Dataset) -> Prediction:
        parts = []
        for tile in tiles(len(dataset), _BATCH):
            coordinates = self._placed(dataset, tile).reshape(-1, 3 * dataset.sizes[0])
            parts.append((*self._surface(coordinates), self._surface.sigmas(coordinates)))
        energies, gradients, sigmas = map(np.concatenate, zip(*parts, strict=True))
        return Prediction(dataset.sizes, energies, -gradients.reshape(-1, 3), sigmas)

    def _placed(self, dataset: Dataset, tile: slice) -> np.ndarray:
        """Move each atom of the frames in `tile` to the image that the list of pairs expects."""
        positions = dataset.positions.reshape(len(dataset), -1, 3)[tile]
        if self._topology:
            self._topology.check(dataset, tile)
            return positions
        placed = np.empty_like(positions)
        for frame, atoms in enumerate(positions):
            placed[frame], strayed = nearest_image(atoms, self._arrays["positions"], self._arrays["lattice"])
            if strayed.max() > _REACH:
                raise InputError(
                    f"Atom {strayed.argmax()} of {dataset.place(tile.start + frame)} is {strayed.max():.1f} "
                    f"Å from its place in the nearest training frame, and gp allows {_REACH} Å in a periodic "
                    "cell. Restore the atom order, or use a local method."
                )
        return placed

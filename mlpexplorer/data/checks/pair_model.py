"""A pair potential that is fitted to a file's own forces in milliseconds, in whatever unit they have.

It is far too crude to simulate with, but it explains most of the forces of nearly any data set. So it tells
how stiff the bonds are, which energies and stresses go with the forces, and which frames do not fit in.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from mlpexplorer.data.checks.bonds import are_bonded, is_hydride, usual_stiffness
from mlpexplorer.data.checks.neighbours import surroundings
from mlpexplorer.data.checks.pair_basis import GRID, HATS, INTEGRALS, SLOPES, SMOOTHNESS, Pairs, bins, cutoff
from mlpexplorer.data.dataset import Dataset

_MIN_ATOMS, _MIN_BONDS, _MIN_STEPS = 12, 8, 5
_TINY = 1e-60
_MIN_FREEDOM = 0.3  # share of the data that a fit must leave unused, for its residuals to mean anything
_MIN_EXPLAINED = 0.5  # share of the forces' variance
_MAX_ERROR = 0.7  # of the typical force; a relaxation, whose forces vanish, has more
_FADING = 4.0  # the factor by which the forces of a relaxation fall, at least
# In each fit in turn, a frame has less weight if its forces are more than so many times the typical ones.
_FULL_WEIGHT = 5.0, 1.0, 1.0
_OTHER_SIZE = 4.0  # a frame whose forces are so many times the model's, or less, is left out of the next fit
_INDEPENDENT_ATOMS = 150  # the model errs systematically, so more atoms than this make it no surer
_MIN_SIGNIFICANCE = 3.0  # standard errors
_MIN_CORRELATION, _DIRECT_ERROR = 0.8, 0.05  # of pull and length without the model, and the relative error
_MIN_VIBRATION = 0.012  # Å between the short and the long bonds of a kind; with less, they are at rest
# Å from the usual length, and from where it would be at rest, for a bond to show its usual stiffness.
_HYDRIDE_AT_REST, _AT_REST = 0.07, 0.3
# The model knows a distance if the knots that make up nearly all of it had so many pairs. Beyond the range of
# bonds, in Å past the covalent radii, forces are too weak for that to matter.
_SEEN, _UNSEEN, _BOND_RANGE = 3, 0.25, 0.6


@dataclass(frozen=True)
class Stiffness:
    """The bonds' stiffness over the usual one in eV/Å². It is negative if stretched bonds push."""

    multiple: float
    error: float  # relative
    of_hydrides: bool = False
    at_least: bool = False  # the fit to a relaxation errs on the soft side


@dataclass(frozen=True)
class _Fit:
    weights: np.ndarray
    covariance: np.ndarray
    explained: float  # share of the variance
    freedom: float  # share of the data that the fit left unused


class PairModel:
    """The fit to a sample of frames in Å. A minority with other labels than the rest does not sway it.

    Attributes:
        trusted: Whether it explains the forces.
        size: The root mean square force that it gives an atom of a typical frame.
        error: Its error there.
    """

    def __init__(self, frames: Dataset) -> None:
        self._pairs = pairs = Pairs(frames)
        assert pairs.frames.flat_forces is not None
        self._forces = pairs.frames.flat_forces
        # A force of exactly zero is a constraint's, or symmetry's, and teaches nothing.
        self._rows = np.unique(pairs.rows[np.square(self._forces[pairs.rows]).sum(1) > _TINY])
        self.trusted, self.size, self.error = False, 0.0, np.inf
        if len(self._rows) >= _MIN_ATOMS:
            directions = pairs.vectors / pairs.lengths
            self._design = np.stack([pairs.sums(row, HATS, pairs.rows)[self._rows] for row in directions], 1)
            self._fit_robustly()

    def _fit_robustly(self) -> None:
        forces, owners = self._forces[self._rows], self._pairs.frames.owners[self._rows]
        _, owners, atoms = np.unique(owners, return_inverse=True, return_counts=True)

        def by_frame(products: np.ndarray) -> np.ndarray:
            return np.bincount(owners, products.sum(1)) / atoms

        squares = by_frame(forces**2)
        agreeing = np.ones(len(atoms), bool)
        for largest in np.median(squares) * np.square(_FULL_WEIGHT):
            kept = agreeing
            self._importance = (kept * largest / squares.clip(largest))[owners]
            # Forces sum to zero and exert no torque, so a frame has fewer components than it seems to.
            self._components = kept @ np.maximum(3 * atoms - 6, 1) / (3 * kept @ atoms)
            self._fit = self._regress(self._design, forces, 3 * (kept @ atoms) * self._components)
            predicted = self._design @ self._fit.weights
            slopes = by_frame(forces * predicted) / by_frame(predicted**2).clip(1e-300)
            usual = np.median(slopes)
            agreeing = (slopes > usual / _OTHER_SIZE) & (slopes < usual * _OTHER_SIZE)
            if agreeing.mean() < 0.5:
                agreeing = kept
        self.error = np.sqrt(np.median(by_frame((forces - predicted) ** 2)[kept]) / self._fit.freedom)
        self.size = np.sqrt(np.median(by_frame(predicted**2)[kept]))
        self.trusted = self._fit.explained > _MIN_EXPLAINED and self.error < _MAX_ERROR * self.size
        fading = squares[kept].max() > _FADING**2 * squares[kept].min()
        self._relaxing = not self.trusted and (fading or self.error > self.size)

    def _regress(self, design: np.ndarray, forces: np.ndarray, components: float) -> _Fit:
        """Fit by Bayesian linear regression to (atoms, 3) forces with so many independent components."""
        scale = np.sqrt(self._importance)[:, None]
        matrix, target = (design * scale[:, :, None]).reshape(forces.size, -1), (forces * scale).ravel()
        normal = matrix.T @ matrix
        inverse = np.linalg.inv(normal + np.kron(np.eye(self._pairs.kind_count), SMOOTHNESS))
        weights = inverse @ (matrix.T @ target)
        freedom = 1 - np.sum(inverse * normal) / max(components, 1)
        if freedom < _MIN_FREEDOM or not target.any():
            return _Fit(weights, inverse, 0.0, _MIN_FREEDOM)
        unexplained = np.sum((target - matrix @ weights) ** 2) / freedom
        variance = unexplained / min(components, 3 * _INDEPENDENT_ATOMS)
        return _Fit(weights, variance * inverse, 1 - unexplained / (target @ target), freedom)

    @cached_property
    def _vibration_fit(self) -> _Fit:
        """The fit to how each atom's force differs between the frames of a system.

        Where the frames are alike, as in a relaxation, the model's constant error would pass for softness.
        """
        rows, importance = self._rows, self._importance
        sites = np.unique(self._sites(rows), return_inverse=True)[1]
        counts = np.bincount(sites, importance > 0)
        shares = importance / np.bincount(sites, importance).clip(1e-300)[sites] * (counts > 1)[sites]

        def centred(values: np.ndarray) -> np.ndarray:
            means = np.zeros((len(counts), *values.shape[1:]))
            np.add.at(means, sites, (values.T * shares).T)
            return values - means[sites]

        components = 3 * self._components * (counts - (counts > 1)).sum()
        return self._regress(centred(self._design), centred(self._forces[rows]), components)

    @cached_property
    def _fitted(self) -> np.ndarray:
        """A mask of the pairs whose centres the model was fitted to."""
        return np.isin(self._pairs.rows, self._rows[self._importance > 0])

    def typical_force(self) -> float:
        """Return the median force on bonded atoms that are not squeezed, or 0 if there are too few."""
        pairs = self._pairs
        bonding = ~np.isnan(usual_stiffness(pairs.elements, pairs.lengths))
        bonding &= pairs.frames.sizes[pairs.frames.owners[pairs.rows]] > 2  # dimers are stretched at will
        rows = pairs.rows[pairs.nearest & bonding & (pairs.relative_lengths > 0.9)]
        return float(np.median(np.linalg.norm(self._forces[rows], axis=1))) if len(rows) > 2 else 0.0

    def stiffness(self) -> Stiffness | None:
        """Return the stiffness of the shortest bonds, or None if the forces do not show it."""
        if len(self._rows) < _MIN_ATOMS:
            return None
        fitted = self._fitted_stiffness()
        return fitted if fitted and not fitted.at_least else self._direct_stiffness() or fitted

    def _direct_stiffness(self) -> Stiffness | None:
        """Regress each atom's pull on its shortest bond's length. A relaxation's first steps show this."""
        pairs = self._pairs
        bonds = pairs.nearest & np.isin(pairs.rows, self._rows) & are_bonded(pairs.elements, pairs.lengths)
        if (hydrides := bonds & is_hydride(*pairs.elements)).sum() >= _MIN_ATOMS:
            bonds = hydrides
        sites = self._sites(pairs.rows) * 119 + pairs.elements[1]
        sites = np.unique(sites, return_inverse=True)[1]
        counts = np.bincount(sites, bonds)
        bonds &= counts[sites] >= _MIN_STEPS
        if bonds.sum() < _MIN_ATOMS:
            return None
        sites, lengths = sites[bonds], pairs.lengths[bonds].astype(float)
        stretch = self._pulls[bonds] / usual_stiffness(pairs.elements[:, bonds], lengths)
        x, y = (values - np.bincount(sites, values)[sites] / counts[sites] for values in (lengths, stretch))
        if np.ptp(x) < _MIN_VIBRATION or not abs(x @ y) > _MIN_CORRELATION * np.sqrt((x @ x) * (y @ y)):
            return None
        multiple = float(x @ y / (x @ x))
        return Stiffness(multiple, _DIRECT_ERROR) if abs(stretch.mean() / multiple) < _AT_REST else None

    @cached_property
    def _pulls(self) -> np.ndarray:
        """The force on each pair's centre towards its partner."""
        pairs = self._pairs
        return np.einsum("px,xp->p", self._forces[pairs.rows], pairs.vectors) / pairs.lengths

    def _sites(self, rows: np.ndarray) -> np.ndarray:
        """Return a number for each atom, which the same atom has in all frames of a system."""
        frames = self._pairs.frames
        owners = frames.owners[rows]
        return frames.systems[owners] * frames.sizes.max() + rows - frames.starts[owners]

    def _fitted_stiffness(self) -> Stiffness | None:
        if self._vibration_fit.explained < _MIN_EXPLAINED:
            return None
        pairs = self._pairs
        bonds = pairs.nearest & self._fitted & are_bonded(pairs.elements, pairs.lengths)
        hydrides = bonds & is_hydride(*pairs.elements)
        vibrating = self._vibrating(hydrides)
        if hydrides.sum() > _MIN_BONDS and not vibrating.any():
            return None  # relaxed molecules, whose other bonds differ in order and not in strain
        # Between unlike molecules, too, the other bonds may differ in order alone.
        frames = pairs.frames
        bonds &= (frames.pbc.any(1) | (np.bincount(frames.systems) > 2)[frames.systems])[
            frames.owners[pairs.rows]
        ]
        return self._stiffness_of(vibrating, True) or self._stiffness_of(self._vibrating(bonds), False)

    def _vibrating(self, bonds: np.ndarray) -> np.ndarray:
        """Keep the kinds of bond whose lengths vary, without their shortest and longest."""
        pairs, typical = self._pairs, np.zeros_like(bonds)
        for kind in np.unique(pairs.kinds[bonds]):
            alike = bonds & (pairs.kinds == kind)
            low, high = np.quantile(pairs.lengths[alike], [0.15, 0.85])
            if high - low > _MIN_VIBRATION:
                typical |= alike & (pairs.lengths >= low) & (pairs.lengths <= high)
        return typical

    def _stiffness_of(self, bonds: np.ndarray, hydrides: bool) -> Stiffness | None:
        pairs, fit = self._pairs, self._vibration_fit
        if len(np.unique(pairs.lengths[bonds].round(4))) < _MIN_BONDS * (1 if hydrides else 2):
            return None
        shares = np.where(bonds, 1 / usual_stiffness(pairs.elements, pairs.lengths), 0) / bonds.sum()
        functional = pairs.sums(shares, SLOPES)[0]
        multiple, error = functional @ fit.weights, np.sqrt(functional @ fit.covariance @ functional)
        if not abs(multiple) > _MIN_SIGNIFICANCE * error:
            return None
        # Bonds far from rest, and those of a toy potential, such as EMT for a molecule, have any stiffness.
        stretch, excess = abs(shares @ self._pulls / multiple), abs(GRID[pairs.bins[bonds]].mean())
        if (max(stretch, excess) > _HYDRIDE_AT_REST) if hydrides else (stretch > _AT_REST):
            return None
        return Stiffness(
            float(multiple), float(error / abs(multiple)), hydrides, self._relaxing and not hydrides
        )

    def energies_and_virials(self) -> tuple[Dataset, np.ndarray, np.ndarray]:
        """Return some frames, their energies up to a constant, and dE/d(strain), shape (frames, 3, 3)."""
        pairs, count = self._pairs, len(self._pairs.frames)
        owners, weights = pairs.frames.owners[pairs.rows], self._fit.weights.reshape(pairs.kind_count, -1)
        energies = np.bincount(owners, (weights @ INTEGRALS.T)[pairs.kinds, pairs.bins], count)
        tensions = (weights @ HATS.T)[pairs.kinds, pairs.bins]
        products = pairs.vectors[:, None] * pairs.vectors * tensions / pairs.lengths
        virials = np.stack([np.bincount(owners, row, count) for row in products.reshape(9, -1)], 1)
        whole = np.flatnonzero(pairs.frames.sizes <= pairs.centres)
        return pairs.frames[whole], energies[whole] / 2, virials[whole].reshape(-1, 3, 3) / 2

    def forces(self, frames: Dataset, centres: int) -> tuple[np.ndarray, np.ndarray]:
        """Predict the forces on at most so many atoms of each frame.

        Returns:
            The rows of those atoms whose surroundings the model knows, and their (atoms, 3) forces.
        """
        pairs = self._pairs
        seen = pairs.sums(self._fitted / 2, HATS).reshape(pairs.kind_count, -1)
        table = (self._fit.weights.reshape(seen.shape) @ HATS.T).astype(np.float32)
        table[((seen < _SEEN) @ HATS.T > _UNSEEN) & (GRID < _BOND_RANGE)] = table[:, 0] = np.nan
        offsets, rows, forces = (pairs.kind_table * len(GRID)).astype(np.int32), [], []
        for near in surroundings(frames, cutoff(frames), centres):
            tensions = table.take(offsets.take(near.centres * len(offsets) + near.partners) + bins(near))
            predicted = np.einsum("xfcp,fcp->fcx", near.vectors, tensions / near.distances)
            known = ~np.isnan(predicted[:, :, 0])
            rows.append(near.rows[known])
            forces.append(predicted[known])
        return np.concatenate(rows), np.concatenate(forces, dtype=float)

"""Immutable labelled structures, stored flat so that half a million frames cost a few arrays."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from numbers import Real
from typing import Any, Self, overload

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.stress import full_3x3_to_voigt_6_stress

from mlpexplorer.data.limits import LARGEST
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

_BY_ATOM = "numbers", "positions", "flat_forces"
_BY_FRAME = (
    *("sizes", "cells", "pbc", "energies", "stresses"),
    *("charges", "multiplicities", "files", "steps", "weights"),
)
_MAY_HAVE_GAPS = "stresses", "charges", "multiplicities"
_NAMED = 12  # frames in one message


def split_frames(flat: np.ndarray, sizes: np.ndarray) -> Any:
    """Split per-atom rows by frame, into one (frames, atoms, ...) array if sizes agree, or else a list."""
    if len(sizes) and (sizes == sizes[0]).all():
        return flat.reshape(len(sizes), sizes[0], *flat.shape[1:])
    return np.split(flat, np.cumsum(sizes)[:-1])[: len(sizes)]


def stored_results(atoms: Atoms) -> dict[str, Any]:
    """Return the energy, unconstrained forces and stress that the calculator holds for this very geometry."""
    calculator = atoms.calc
    results = getattr(calculator, "results", None)
    if not results or (hasattr(calculator, "check_state") and calculator.check_state(atoms)):
        return {}
    # With smeared occupations, the forces are derivatives of the free energy.
    energy = results["free_energy"] if results.get("free_energy") is not None else results.get("energy")
    labels = {"energy": energy, "forces": results.get("forces")}
    if atoms.pbc.any() and (stress := results.get("stress")) is not None:
        labels["stress"] = full_3x3_to_voigt_6_stress(stress) if np.shape(stress) == (3, 3) else stress
    return {name: value for name, value in labels.items() if value is not None}


def state_info(charge: float | None, multiplicity: float | None) -> dict[str, float]:
    """Return the entries of `Atoms.info` for those that are neither None nor NaN."""
    state = {"charge": charge, "multiplicity": multiplicity}
    stated = {key: float(n) for key, n in state.items() if n is not None and np.isfinite(n)}
    return {key: int(n) if n.is_integer() else n for key, n in stated.items()}


def _multiplicity(info: dict[str, Any]) -> Any:
    """MACE and fairchem call it `spin`, and 0 is unset."""
    values = info.get("multiplicity"), info.get("spin")
    return next((value for value in values if isinstance(value, Real) and value), None)


def _stated(values: list[Any]) -> np.ndarray | None:
    """Return the numbers, with NaN for anything else, or None if there is no number."""
    known = [isinstance(value, Real) for value in values]
    return (
        np.array([v if k else np.nan for v, k in zip(values, known, strict=True)], float)
        if any(known)
        else None
    )


@dataclass(frozen=True, eq=False)
class Suspect:
    """A frame whose labels do not fit those of the others.

    Attributes:
        atoms: The frame, with its labels converted as those of the others were.
        place: Where it was read, as `Dataset.place` gives it.
        reason: What is odd about it, such as "its forces are all zero".
    """

    atoms: Atoms
    place: str
    reason: str


@dataclass(frozen=True)
class Source:
    """How `read_dataset` interpreted a file.

    Attributes:
        format: The file's format, such as "extended xyz".
        description: What the file says about how its labels were made.
        energy_key: The key that the energies were taken from, or "" if there are none.
        forces_key: The key that the forces were taken from, or "" if there are none.
        units: The file's units of energy, length and force.
        gradients: Whether the file holds minus the forces.
        forces_match_energies: Whether the work of the forces was seen to match the changes of the energy.
            It is also False if no frames are alike enough to tell.
        unused_keys: The file's other keys.
        warnings: The warnings that were logged while it was read.
        suspects: The frames whose labels did not fit those of the others.
    """

    format: str
    description: str
    energy_key: str
    forces_key: str
    units: Units
    gradients: bool
    forces_match_energies: bool
    unused_keys: tuple[str, ...]
    warnings: tuple[str, ...]
    suspects: tuple[Suspect, ...] = ()


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """An immutable sequence of structures with their energies and forces, in eV and Å.

    `data[i]` is a labelled `ase.Atoms`. A slice, a list of indices or a mask gives a `Dataset`. Make one with
    `read_dataset` or `Dataset.from_labelled`.

    A file may hold a few bare geometries among its labelled frames. Their labels are NaN, and `labelled()`
    leaves them out.

    Attributes:
        sizes: The number of atoms in each frame, shape (frames,).
        numbers: The atomic numbers of all frames, one frame after another, shape (atoms,).
        positions: The positions in Å, in the same order, shape (atoms, 3).
        cells: The cell vectors as rows, in Å, shape (frames, 3, 3).
        pbc: Which directions are periodic, shape (frames, 3).
        energies: The energies in eV, shape (frames,), or None if there are none.
        flat_forces: The forces in eV/Å with no constraint applied, shape (atoms, 3), or None if there are
            none. `forces` gives them by frame.
        source: How the file was interpreted, or None if the frames were not read from one.
        stresses: The stresses in eV/Å³, with ASE's sign and Voigt order, shape (frames, 6), or None if there
            are none. The row of a frame without one is NaN.
        charges: The total charges, shape (frames,), NaN where none is stated, or None if no frame states one.
        multiplicities: The spin multiplicities, in the same way.
        files: The name of the file that each frame was read from, shape (frames,), or None.
        steps: Each frame's number in its file, counting from 0, shape (frames,), or None.
        weights: The factor on each frame's errors in the expansion of `auto` or `ace`, shape (frames,), or
            None if all count alike. Active learning sets them, and no file keeps them.
        origin: The arguments of the `read_dataset` call that gives exactly these frames. It is None for a
            copy or a slice.
    """

    sizes: np.ndarray
    numbers: np.ndarray
    positions: np.ndarray
    cells: np.ndarray
    pbc: np.ndarray
    energies: np.ndarray | None = None
    flat_forces: np.ndarray | None = None
    source: Source | None = None
    stresses: np.ndarray | None = None
    charges: np.ndarray | None = None
    multiplicities: np.ndarray | None = None
    files: np.ndarray | None = None
    steps: np.ndarray | None = None
    weights: np.ndarray | None = None
    origin: dict[str, Any] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @classmethod
    def from_structures(cls, structures: Iterable[Atoms]) -> Self:
        """Make a data set of geometries without labels.

        Args:
            structures: One or more structures. Their calculators and constraints are ignored. The charge and
                the multiplicity (or `spin`, as MACE calls it) are taken from `info`.

        Returns:
            A data set whose `energies` and `forces` are None.
        """
        frames = list(structures)
        if not frames:
            raise InputError("There are no structures.")
        return cls(
            np.array([len(frame) for frame in frames]),
            np.concatenate([frame.numbers for frame in frames]),
            np.concatenate([frame.positions for frame in frames]),
            np.array([frame.cell.array for frame in frames]),
            np.array([frame.pbc for frame in frames]),
            charges=_stated([frame.info.get("charge") for frame in frames]),
            multiplicities=_stated([_multiplicity(frame.info) for frame in frames]),
        )

    @classmethod
    def from_labelled(cls, structures: Iterable[Atoms]) -> Self:
        """Make a data set from the results that the structures' calculators hold. Nothing is calculated.

        Args:
            structures: One or more structures. Each needs an energy, and all or none need forces.

        Returns:
            A data set with unconstrained forces, and with the free energy and the stress where a calculator
            has them.

        Raises:
            InputError: A label is missing, is not finite, or belongs to another geometry.
        """
        frames = list(structures)
        geometries = cls.from_structures(frames)
        results = [stored_results(frame) for frame in frames]
        labels = {}
        for name in ("energy", "forces"):
            values: list[Any] = [result.get(name) for result in results]
            bad = [i for i, value in enumerate(values) if value is None or not np.isfinite(value).all()]
            if name == "forces" and all(value is None for value in values):
                continue
            if bad:
                raise InputError(f"Frame {bad[0]} has no finite {name} from a calculation on its geometry.")
            labels[name] = np.concatenate([np.atleast_1d(value) for value in values]).astype(float)
        if any("stress" in result for result in results):
            labels["stress"] = np.array([result.get("stress", [np.nan] * 6) for result in results], float)
        return replace(
            geometries,
            energies=labels["energy"],
            flat_forces=labels.get("forces"),
            stresses=labels.get("stress"),
        )

    @classmethod
    def concatenate(cls, parts: Sequence["Dataset"]) -> Self:
        """Join data sets.

        Args:
            parts: The data sets, in order.

        Returns:
            All their frames, with the energies and forces if every part has them. A stress, charge or
            multiplicity that only some parts have is NaN in the others, and a weight is 1.
        """

        def joined(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            given = [array for array in arrays if array is not None]
            if given and name in (*_MAY_HAVE_GAPS, "weights"):
                fill = 1.0 if name == "weights" else np.nan
                gaps = (np.full((len(part), *given[0].shape[1:]), fill) for part in parts)
                arrays = [gap if array is None else array for array, gap in zip(arrays, gaps, strict=True)]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)

        return cls(**{name: joined(name) for name in _BY_FRAME + _BY_ATOM})

    @cached_property
    def starts(self) -> np.ndarray:
        """The row of each frame's first atom in the per-atom arrays, shape (frames,)."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> np.ndarray:
        """The index of the frame that each atom belongs to, shape (atoms,)."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def volumes(self) -> np.ndarray:
        """The volumes in Å³, shape (frames,), NaN for a frame that is not periodic or has no whole cell."""
        with np.errstate(all="ignore"):
            volumes = np.abs(np.linalg.det(self.cells))
        return np.where(self.pbc.any(1) & (volumes > 1 / LARGEST), volumes, np.nan)

    @cached_property
    def systems(self) -> np.ndarray:
        """An integer from 0 up for each frame, shared by frames with the same elements in the same order."""
        labels: dict[bytes, int] = {}
        frames = split_frames(self.numbers.astype(np.uint8), self.sizes)
        return np.array([labels.setdefault(numbers.tobytes(), len(labels)) for numbers in frames], int)

    @cached_property
    def forces(self) -> Any:
        """The forces in eV/Å, or None if there are none. `forces[i]` is frame i's (atoms, 3) array.

        This is one array if all frames have the same number of atoms, and a list otherwise.
        """
        return None if self.flat_forces is None else split_frames(self.flat_forces, self.sizes)

    def labelled(self) -> Self:
        """Leave out the bare geometries among the labelled frames.

        Returns:
            The frames that have an energy. A data set without any labels is returned as it is.
        """
        if self.energies is None or not (bare := np.isnan(self.energies)).any():
            return self
        return self[np.flatnonzero(~bare)]

    def place(self, frames: int | np.integer | Sequence[int] | np.ndarray) -> str:
        """Name frames as the user finds them in the files, for a message.

        Args:
            frames: One index into this data set, or several.

        Returns:
            Such as "frames 3, 7 of a/OUTCAR; frame 0 of b/OUTCAR". Only the first dozen are named.
        """
        indices, by_file = np.atleast_1d(frames), dict[str, list[str]]()
        for index in indices[:_NAMED]:
            file = "" if self.files is None else f" of {self.files[index]}"
            by_file.setdefault(file, []).append(str(index if self.steps is None else self.steps[index]))
        named = (f"frame{'s' * (len(steps) > 1)} {', '.join(steps)}{file}" for file, steps in by_file.items())
        return "; ".join(named) + f" and {len(indices) - _NAMED:,} more" * (len(indices) > _NAMED)

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        labels = "energies" if self.flat_forces is None else "energies and forces"
        return f"<Dataset of {len(self):,} frames, with {'no labels' if self.energies is None else labels}>"

    def __iter__(self) -> Iterator[Atoms]:
        return map(self._frame, range(len(self)))

    @overload
    def __getitem__(self, index: int) -> Atoms: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> Self: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self._frame(int(index))
        sizes = self.sizes[index]
        rows = np.repeat(self.starts[index] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        chosen = dict.fromkeys(_BY_FRAME, index) | dict.fromkeys(_BY_ATOM, rows)
        arrays = {name: getattr(self, name) for name in chosen}
        return replace(
            self, **{name: array[chosen[name]] for name, array in arrays.items() if array is not None}
        )

    def _frame(self, index: int) -> Atoms:
        rows = slice(self.starts[index], self.starts[index] + self.sizes[index])
        atoms = Atoms(self.numbers[rows], self.positions[rows], cell=self.cells[index], pbc=self.pbc[index])
        atoms.info = state_info(
            *(None if n is None else n[index] for n in (self.charges, self.multiplicities))
        )
        if self.energies is not None and not np.isnan(energy := self.energies[index]):
            forces = None if self.flat_forces is None else self.flat_forces[rows]
            stress = (
                None if self.stresses is None or np.isnan(self.stresses[index, 0]) else self.stresses[index]
            )
            atoms.calc = SinglePointCalculator(atoms, energy=float(energy), forces=forces, stress=stress)
        return atoms

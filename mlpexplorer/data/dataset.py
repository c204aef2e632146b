"""Immutable labelled structures, stored flat so that half a million frames cost a few arrays."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self, overload

import numpy as np
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator

from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError


def split_frames(flat: np.ndarray, sizes: np.ndarray) -> Any:
    """Per-atom rows by frame: one (frames, atoms, ...) array if the sizes agree, else a list."""
    if len(sizes) and (sizes == sizes[0]).all():
        return flat.reshape(len(sizes), sizes[0], *flat.shape[1:])
    return np.split(flat, np.cumsum(sizes)[:-1])[: len(sizes)]


def stored_results(atoms: Atoms) -> dict[str, Any]:
    """The energy and unconstrained forces that the calculator holds for this very geometry."""
    calculator = atoms.calc
    results = getattr(calculator, "results", None)
    if not results or (hasattr(calculator, "check_state") and calculator.check_state(atoms)):
        return {}
    # With smeared occupations, the forces are derivatives of the free energy.
    energy = results["free_energy"] if results.get("free_energy") is not None else results.get("energy")
    labels = {"energy": energy, "forces": results.get("forces")}
    return {name: value for name, value in labels.items() if value is not None}


@dataclass(frozen=True)
class Source:
    """How a file was read."""

    format: str
    description: str  # the file's own words on how its labels were made
    energy_key: str
    forces_key: str
    units: Units  # the file's
    gradients: bool
    forces_match_energies: bool  # False also where no frames are alike enough to tell
    unused_keys: tuple[str, ...]
    warnings: tuple[str, ...]


@dataclass(frozen=True, eq=False, repr=False)
class Dataset:
    """Frames in eV and Å. Forces are unconstrained. Labels are None where the data has none.

    A file may hold a few bare geometries among its labelled frames. Their labels are NaN, and whatever
    fits to labels or measures errors takes `labelled()`.
    """

    sizes: np.ndarray  # (frames,), atoms in each frame
    numbers: np.ndarray  # (all atoms,)
    positions: np.ndarray  # (all atoms, 3)
    cells: np.ndarray  # (frames, 3, 3)
    pbc: np.ndarray  # (frames, 3)
    energies: np.ndarray | None = None  # (frames,)
    flat_forces: np.ndarray | None = None  # (all atoms, 3)
    source: Source | None = None
    # The arguments of the `read_dataset` call that gives exactly these frames. No copy or slice inherits it.
    origin: dict[str, Any] | None = field(default=None, init=False)

    def __post_init__(self) -> None:
        for array in vars(self).values():
            if isinstance(array, np.ndarray):
                array.flags.writeable = False

    @classmethod
    def from_structures(cls, structures: Iterable[Atoms]) -> Self:
        """The geometries alone."""
        frames = list(structures)
        if not frames:
            raise InputError("There are no structures.")
        return cls(
            np.array([len(frame) for frame in frames]),
            np.concatenate([frame.numbers for frame in frames]),
            np.concatenate([frame.positions for frame in frames]),
            np.array([frame.cell.array for frame in frames]),
            np.array([frame.pbc for frame in frames]),
        )

    @classmethod
    def from_labelled(cls, structures: Iterable[Atoms]) -> Self:
        """Structures with the results that their calculators already hold. Nothing is calculated."""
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
        return replace(geometries, energies=labels["energy"], flat_forces=labels.get("forces"))

    @classmethod
    def concatenate(cls, parts: Sequence["Dataset"]) -> Self:
        """All the frames in order, with the labels that every part has."""

        def joined(name: str) -> Any:
            arrays = [getattr(part, name) for part in parts]
            return None if any(array is None for array in arrays) else np.concatenate(arrays)

        return cls(*map(joined, ["sizes", "numbers", "positions", "cells", "pbc", "energies", "flat_forces"]))

    @cached_property
    def starts(self) -> np.ndarray:
        """The index of each frame's first atom."""
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def owners(self) -> np.ndarray:
        """The index of each atom's frame."""
        return np.repeat(np.arange(len(self)), self.sizes)

    @cached_property
    def systems(self) -> np.ndarray:
        """A label for each frame, from 0 up, shared by frames with the same elements in the same order."""
        labels: dict[bytes, int] = {}
        frames = split_frames(self.numbers.astype(np.uint8), self.sizes)
        return np.array([labels.setdefault(numbers.tobytes(), len(labels)) for numbers in frames], int)

    @cached_property
    def forces(self) -> Any:
        """`forces[i]` is frame i's (atoms, 3) array; None without forces."""
        return None if self.flat_forces is None else split_frames(self.flat_forces, self.sizes)

    def labelled(self) -> Self:
        """Without any bare geometries among the labelled frames."""
        if self.energies is None or not (bare := np.isnan(self.energies)).any():
            return self
        return self[np.flatnonzero(~bare)]

    def __len__(self) -> int:
        return len(self.sizes)

    def __repr__(self) -> str:
        labels = "energies" if self.flat_forces is None else "energies and forces"
        return f"<Dataset of {len(self):,} frames, with {'no labels' if self.energies is None else labels}>"

    def __iter__(self) -> Iterator[Atoms]:
        return map(self._frame, range(len(self)))

    @overload
    def __getitem__(self, index: int | np.integer) -> Atoms: ...
    @overload
    def __getitem__(self, index: slice | Sequence[int] | np.ndarray) -> Self: ...
    def __getitem__(self, index: Any) -> Any:
        if isinstance(index, int | np.integer):
            return self._frame(int(index))
        sizes = self.sizes[index]
        rows = np.repeat(self.starts[index] - np.cumsum(sizes) + sizes, sizes) + np.arange(sizes.sum())
        return type(self)(
            sizes,
            self.numbers[rows],
            self.positions[rows],
            self.cells[index],
            self.pbc[index],
            None if self.energies is None else self.energies[index],
            None if self.flat_forces is None else self.flat_forces[rows],
            self.source,
        )

    def _frame(self, index: int) -> Atoms:
        rows = slice(self.starts[index], self.starts[index] + self.sizes[index])
        atoms = Atoms(self.numbers[rows], self.positions[rows], cell=self.cells[index], pbc=self.pbc[index])
        if self.energies is not None and not np.isnan(self.energies[index]):
            forces = None if self.flat_forces is None else self.flat_forces[rows]
            atoms.calc = SinglePointCalculator(atoms, energy=float(self.energies[index]), forces=forces)
        return atoms

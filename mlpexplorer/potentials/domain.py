"""The structures that a model can handle, and the refusal of all others."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from ase import Atoms
from ase.data import chemical_symbols
from ase.symbols import Symbols
from scipy.linalg import null_space

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import among
from mlpexplorer.errors import InputError

_SAME_CELL = 1e-6  # Å by which cell vectors may differ, which allows for rounding in text files
_SAME_COMPOSITION = 1e-6  # atoms; anything above rounding is a real difference


def named(dataset: Dataset, frame: int | np.integer) -> str:
    """Name a frame by its file and step, at the start of a sentence."""
    place = dataset.place(int(frame))
    return place[0].upper() + place[1:]


def check_geometry(dataset: Dataset) -> None:
    """Refuse frames that have no atoms, positions that are not finite, or a flat periodic cell."""
    if not dataset.sizes.all():
        raise InputError(f"{named(dataset, dataset.sizes.argmin())} has no atoms.")
    if not np.isfinite(dataset.positions).all():
        frame = dataset.owners[np.isfinite(dataset.positions).all(1).argmin()]
        raise InputError(f"{named(dataset, frame)} has positions that are not finite numbers.")
    if dataset.pbc.any():
        vectors = np.where(dataset.pbc[:, :, None], dataset.cells, 0)
        flat = np.linalg.matrix_rank(np.nan_to_num(vectors, posinf=0, neginf=0)) < dataset.pbc.sum(1)
        if flat.any():
            raise InputError(
                f"{named(dataset, flat.argmax())} is periodic, but its cell has no extent that way."
            )


def element_counts(dataset: Dataset, elements: np.ndarray) -> np.ndarray:
    """Count each frame's atoms of each element, shaped (frames, elements). `elements` has all, sorted."""
    places = dataset.owners * len(elements) + np.searchsorted(elements, dataset.numbers)
    return np.bincount(places, minlength=len(dataset) * len(elements)).reshape(-1, len(elements))


def undetermined_energy(atoms: Atoms, option: str) -> InputError:
    """Make the refusal of a frame that `Domain.undetermined` marks. `option` overrides it in a command."""
    return InputError(
        f"This model does not know the total energy of {atoms.get_chemical_formula()}: its training frames "
        "have too few compositions to fix each element's share. Train on more compositions. Forces and "
        f"differences within one composition need no such shares: for those, pass relative=True ({option})."
    )


def _names(numbers: np.ndarray, separator: str) -> str:
    return separator.join(chemical_symbols[number] for number in numbers)


@dataclass(frozen=True, eq=False)
class Domain:
    """The structures that a model takes.

    A local model takes any structure of its elements, though its training frames may not fix the total energy
    of every composition. A global one takes one list of atoms, in one cell or in none.
    """

    elements: np.ndarray
    numbers: np.ndarray | None = None  # (atoms,)
    lattice: np.ndarray | None = None  # (3, 3), zero where not periodic
    # (changes, elements): an orthonormal basis of the changes of composition whose energy no label shows
    unseen: np.ndarray | None = None

    @classmethod
    def of(cls, dataset: Dataset, local: bool) -> Self:
        elements = np.unique(dataset.numbers)
        if local:
            compositions = np.unique(element_counts(dataset, elements), axis=0)
            square = np.linalg.qr(compositions, mode="r")  # as many rows as elements, at most
            return cls(elements, unseen=null_space(square, rcond=1e-10).T)
        return cls(elements, dataset.numbers[: dataset.sizes[0]], dataset.cells[0] * dataset.pbc[0][:, None])

    @cached_property
    def molecular(self) -> bool:
        """Whether this is a global model without a cell."""
        return self.lattice is not None and not self.lattice.any()

    def undetermined(self, dataset: Dataset) -> np.ndarray:
        """Mark the frames whose composition is no sum or difference of those in training.

        Such a frame's energy depends on how the fit happened to share the training energies among elements.
        """
        if self.unseen is None or not len(self.unseen):
            return np.zeros(len(dataset), bool)
        return np.abs(element_counts(dataset, self.elements) @ self.unseen.T).max(1) > _SAME_COMPOSITION

    def problem(self, dataset: Dataset) -> str | None:
        """Say what is wrong with the first unsuitable frame, or return None if all are suitable."""
        if self.numbers is None:
            return self._element_problem(dataset)
        same = dataset.sizes == len(self.numbers)
        if same.all():
            same = (dataset.numbers.reshape(len(dataset), -1) == self.numbers).all(1)
        if not same.all():
            return self._atom_problem(dataset, int(same.argmin()), self.numbers)
        return self._cell_problem(dataset)

    def _element_problem(self, dataset: Dataset) -> str | None:
        known = among(dataset.numbers, self.elements)
        if known.all():
            return None
        unknown = _names(np.unique(dataset.numbers[~known]), ", ")
        place = dataset.place(dataset.owners[known.argmin()])
        return f"{place} has elements outside {_names(self.elements, ', ')} (the data adds {unknown})"

    @staticmethod
    def _atom_problem(dataset: Dataset, frame: int, expected: np.ndarray) -> str:
        numbers, place = dataset[frame].numbers, dataset.place(frame)
        if sorted(numbers) == sorted(expected):
            return f"{place} has the atom order {_names(numbers, ' ')}, not {_names(expected, ' ')}"
        formulas = [Symbols(each).get_chemical_formula() for each in (numbers, expected)]
        return f"{place} has the composition {formulas[0]}, not {formulas[1]}"

    def _cell_problem(self, dataset: Dataset) -> str | None:
        if self.molecular:
            return (
                f"{dataset.place(int(dataset.pbc.any(1).argmax()))} is periodic"
                if dataset.pbc.any()
                else None
            )
        differs = np.abs(dataset.cells * dataset.pbc[:, :, None] - self.lattice).max((1, 2)) > _SAME_CELL
        return f"{dataset.place(differs.argmax())} has another cell or periodicity" if differs.any() else None

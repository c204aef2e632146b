"""The range of geometries and energies that a model was trained on, and what lies outside it.

It is measured on the frames alone, so it serves every method.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from ase.data import chemical_symbols, covalent_radii
from scipy.spatial.distance import cdist

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.descriptors.arrays import chunks
from mlpexplorer.descriptors.closeness import FAR, NEIGHBOURS, closeness
from mlpexplorer.potentials.domain import element_counts
from mlpexplorer.potentials.prediction import Prediction

# Differences of closeness, in which 0.1 is about a tenth of a bond's length.
_TOLERANCE = 0.12  # thermal motion stays below this, and a bond that is half broken does not
_RESOLUTION = 0.03  # a training atom this near a prototype adds nothing
_MOST_PROTOTYPES = 1000  # of an element; more resolve varied data better, and slow every check
_MOST_ELEMENTS = 8  # with more, hardly two atoms have neighbours of the same elements
_BATCH = 10_000  # atoms that are described at once, which bounds the memory

# Varied data earns a wider tolerance: this times what nearly all frames need to pass without their own atoms.
_WIDENING, _NEARLY_ALL = 1.25, 0.98
_FEWEST = 10  # frames that show how much the data varies
_THERMAL = 0.1  # eV per √atoms: three standard deviations of the potential energy at 300 K


@dataclass(frozen=True, eq=False)
class TrainingRange:
    """Prototypes of the training atoms' surroundings, and the energies of each well-sampled composition."""

    elements: np.ndarray  # (elements,)
    centres: np.ndarray  # (prototypes,), the atomic number of each prototype
    prototypes: np.ndarray  # (prototypes, rows, NEIGHBOURS), as `closeness` gives them
    tolerances: np.ndarray  # (elements, 2), for all rows together and for the last row alone
    compositions: np.ndarray  # (compositions, elements), the number of atoms of each
    energies: np.ndarray  # (compositions, 2), the lowest and the highest

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        elements = np.unique(dataset.numbers)
        shuffled = np.random.default_rng(0).permutation(len(dataset))  # so that any batch is a fair sample
        covers = {int(element): _Cover() for element in elements}
        for run in chunks(dataset.sizes[shuffled], _BATCH):
            frames = dataset[shuffled[run]]
            rows = closeness(frames, _told_apart(elements))
            for element in np.unique(frames.numbers):
                own = frames.numbers == element
                covers[element].add(rows[own], shuffled[run][frames.owners[own]])
        prototypes = [cover.prototypes for cover in covers.values()]
        return cls(
            elements,
            np.repeat(elements, list(map(len, prototypes))),
            np.concatenate(prototypes).astype(np.float16),
            np.array([cover.tolerances() for cover in covers.values()]),
            *_energy_ranges(dataset, elements),
        )

    def departures(self, dataset: Dataset, prediction: Prediction) -> dict[int, str]:
        """Say for each frame outside the range, by its index, in what way it is outside."""
        found = self._energy_departures(dataset, prediction)
        runs = chunks(dataset.sizes, _BATCH) if len(dataset) > 1 else [slice(0, 1)]
        for run in runs:
            shapes = self._shape_departures(dataset[run] if len(runs) > 1 else dataset)
            found |= {run.start + frame: reason for frame, reason in shapes.items()}
        return dict(sorted(found.items()))

    @cached_property
    def _by_element(self) -> list[tuple[int, np.ndarray, list[float]]]:
        prototypes = (self.prototypes[self.centres == element].astype(float) for element in self.elements)
        return list(zip(self.elements.tolist(), prototypes, self.tolerances.tolist(), strict=True))

    def _shape_departures(self, dataset: Dataset) -> dict[int, str]:
        rows, found = closeness(dataset, _told_apart(self.elements)), {}
        for element, prototypes, tolerances in self._by_element:
            atoms = (dataset.numbers == element).nonzero()[0]
            # Unless its tolerance is tighter, the last row alone can show nothing more.
            for view, tolerance in zip(_VIEWS[: len(set(tolerances))], tolerances, strict=False):
                gaps = _gaps(rows[atoms, view], prototypes[:, view])
                least = gaps.min(1)
                for index in sorted((least > tolerance).nonzero()[0], key=least.__getitem__):
                    atom, frame = atoms[index], int(dataset.owners[atoms[index]])
                    unlike = self._unlike(element, rows[atom], prototypes[gaps[index].argmin()], view)
                    found[frame] = f"atom {atom - dataset.starts[frame]} {unlike}"
        return found

    def _unlike(self, element: int, own: np.ndarray, prototype: np.ndarray, view: slice) -> str:
        """Describe the neighbour in which an atom differs most from the nearest prototype."""
        row, rank = divmod(int(np.abs(own - prototype)[view].argmax()), NEIGHBOURS)
        row += range(len(own))[view].start
        kind, unit, bond = "neighbour", "bond lengths", 1.0
        if row < len(own) - 1:
            other = self.elements[row]
            kind, unit, bond = chemical_symbols[other], "Å", covalent_radii[[element, other]].sum()
        now, seen = (
            f"{'over ' * int(value <= FAR)}{bond / value:.2f} {unit}"
            for value in (own[row, rank], prototype[row, rank])
        )
        nearest = "nearest" if not rank else f"{rank + 1}{ {1: 'nd', 2: 'rd'}.get(rank, 'th') } nearest"
        symbol = chemical_symbols[element]
        return (
            f"({symbol}) is {now} from its {nearest} {kind}, against {seen} for the most similar {symbol} "
            "in training"
        )

    @cached_property
    def _energies_by_composition(self) -> dict[tuple[int, ...], list[float]]:
        return dict(zip(map(tuple, self.compositions.tolist()), self.energies.tolist(), strict=True))

    def _energy_departures(self, dataset: Dataset, prediction: Prediction) -> dict[int, str]:
        """Catch what no neighbour's distance shows, such as a twisted double bond."""
        found = {}
        for frame, counts in enumerate(element_counts(dataset, self.elements).tolist()):
            if (seen := self._energies_by_composition.get(tuple(counts))) is None:
                continue
            span, thermal = seen[1] - seen[0], _THERMAL * sum(counts) ** 0.5
            if (excess := prediction.energies[frame] - seen[1]) > span + thermal:
                found[frame] = f"its energy is {excess:.2f} eV above the training energies"
            elif prediction.sigmas is not None and prediction.sigmas[frame] > max(span / 2, thermal):
                found[frame] = f"its energy is uncertain by {prediction.sigmas[frame]:.2f} eV"
        return found


_VIEWS = slice(None), slice(-1, None)  # in a random alloy, only the last row has a narrow range


def _told_apart(elements: np.ndarray) -> np.ndarray:
    return elements if len(elements) <= _MOST_ELEMENTS else elements[:0]


def _gaps(atoms: np.ndarray, prototypes: np.ndarray) -> np.ndarray:
    """Return the largest difference in closeness between each atom and each prototype."""
    width = prototypes[0].size
    return cdist(atoms.reshape(-1, width), prototypes.reshape(-1, width), "chebyshev")


class _Cover:
    """A few atoms of one element, one of which is near any other, by farthest-point sampling in batches."""

    prototypes: np.ndarray
    frames: np.ndarray  # that the prototypes belong to

    def __init__(self) -> None:
        self.radius = 0.0  # within which every atom had a prototype
        self.sample: tuple[np.ndarray, np.ndarray] | None = None  # the first batch

    def add(self, rows: np.ndarray, frames: np.ndarray) -> None:
        if self.sample is None:
            self.sample, self.prototypes, self.frames = (rows, frames), rows[:0], frames[:0]
        rows, frames = np.concatenate([self.prototypes, rows]), np.concatenate([self.frames, frames])
        chosen, gaps = [0], _gaps(rows, rows[:1])[:, 0]
        while gaps.max() > _RESOLUTION and len(chosen) < _MOST_PROTOTYPES:
            chosen.append(int(gaps.argmax()))
            gaps = np.minimum(gaps, _gaps(rows, rows[chosen[-1:]])[:, 0])
        self.prototypes, self.frames, self.radius = rows[chosen], frames[chosen], max(self.radius, gaps.max())

    def tolerances(self) -> list[float]:
        assert self.sample
        rows, frames = self.sample
        distinct, frame_of = np.unique(frames, return_inverse=True)
        found = []
        for view, radius in zip(_VIEWS, (self.radius, 0), strict=True):
            gaps, needed = _gaps(rows[:, view], self.prototypes[:, view]), np.zeros(len(distinct))
            radius = max(radius, gaps.min(1).max())
            if len(distinct) >= _FEWEST and np.ptp(self.frames):
                np.maximum.at(needed, frame_of, np.where(frames[:, None] == self.frames, np.inf, gaps).min(1))
            typical = np.quantile(needed, _NEARLY_ALL, method="lower")
            found.append(max(_TOLERANCE, _WIDENING * radius, _WIDENING * typical))
        return found


def _energy_ranges(dataset: Dataset, elements: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    if dataset.energies is None:
        return np.zeros((0, len(elements)), int), np.zeros((0, 2))
    compositions, kinds, frames = np.unique(
        element_counts(dataset, elements), axis=0, return_inverse=True, return_counts=True
    )
    energies, lasts = dataset.energies[np.lexsort([dataset.energies, kinds])], frames.cumsum() - 1
    ranges = np.column_stack([energies[lasts - frames + 1], energies[lasts]])
    return compositions[frames >= _FEWEST], ranges[frames >= _FEWEST]

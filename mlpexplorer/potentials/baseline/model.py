"""The baseline of a fitted model: which calculator, how much of it, and in which charge and spin."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.baseline.evaluation import FixedModel
from mlpexplorer.potentials.baseline.share import Trial, best_share
from mlpexplorer.potentials.domain import element_counts
from mlpexplorer.potentials.model_file import Arrays, section
from mlpexplorer.potentials.prediction import Prediction

# How closely the calculator must repeat its answer: in eV or eV/Å, and as a share for single precision.
_SAME, _SAME_RELATIVE = 2e-3, 1e-6
_LABELS = "energies", "flat_forces", "stresses"
_WITNESS = "sizes", "numbers", "positions", "cells", "pbc", "energies", "flat_forces"


@dataclass(frozen=True, eq=False)
class States:
    """The charge and multiplicity that training frames state for each composition.

    A model sees only atoms. So its baseline must take the state of training, whatever a structure says.
    """

    elements: np.ndarray
    compositions: np.ndarray  # (compositions, elements), the number of atoms of each
    values: np.ndarray  # (compositions, 2), NaN where no frame states one

    @classmethod
    def of(cls, dataset: Dataset) -> Self:
        elements = np.unique(dataset.numbers)
        compositions, kinds = np.unique(element_counts(dataset, elements), axis=0, return_inverse=True)
        values = np.full((len(compositions), 2), np.nan)
        np.fmax.at(values, kinds, _stated(dataset))
        return cls(elements, compositions, values)

    @cached_property
    def _known(self) -> dict[bytes, np.ndarray]:
        return {
            counts.tobytes(): values for counts, values in zip(self.compositions, self.values, strict=True)
        }

    def applied_to(self, dataset: Dataset) -> Dataset:
        """Give each frame the state of its composition. A new composition keeps its own."""
        own = zip(element_counts(dataset, self.elements), _stated(dataset), strict=True)
        charges, multiplicities = np.array(
            [self._known.get(counts.tobytes(), state) for counts, state in own]
        ).T
        return replace(dataset, charges=charges, multiplicities=multiplicities)


def _stated(dataset: Dataset) -> np.ndarray:
    unstated = np.full(len(dataset), np.nan)
    return np.column_stack([unstated if n is None else n for n in (dataset.charges, dataset.multiplicities)])


def _less(dataset: Dataset, found: Prediction, share: float) -> Dataset:
    """Subtract a share of a prediction from the labels. Stresses go if it has none."""
    pairs = {name: (getattr(dataset, name), getattr(found, name)) for name in _LABELS}
    rest = {name: None if a is None or b is None else a - share * b for name, (a, b) in pairs.items()}
    return replace(dataset, **rest)


@dataclass(frozen=True, eq=False)
class Baseline:
    """`share` times a fixed calculator, which a model adds to what it has learnt."""

    fixed: FixedModel
    share: float
    states: States
    witness: Dataset  # one training frame with the calculator's labels, by which a changed one is noticed

    @classmethod
    def fit(
        cls, fixed: FixedModel, dataset: Dataset, share: float | None, trial: Trial, seed: int
    ) -> tuple[Self, Dataset]:
        """Return the baseline, and the frames with what it leaves of their labels. None learns the share."""
        states = States.of(dataset)
        found = fixed.predict(states.applied_to(dataset))
        if share is None:
            share = best_share(dataset, _less(dataset, found, 1), trial, seed)
        # The largest forces say most about the calculator, and are not those of a lone atom.
        index = int(dataset.owners[np.abs(found.flat_forces).max(1).argmax()])
        witness = replace(dataset, energies=found.energies, flat_forces=found.flat_forces)[[index]]
        return cls(fixed, share, states, witness), _less(dataset, found, share) if share else dataset

    @cached_property
    def _checked(self) -> FixedModel:
        found, then = self.fixed.predict(self.states.applied_to(self.witness)), self.witness
        energy, force = (
            np.abs(getattr(found, n) - getattr(then, n)).max() for n in ("energies", "flat_forces")
        )
        if energy > _SAME + _SAME_RELATIVE * abs(found.energies[0]) or force > _SAME:
            raise InputError(
                f"The baseline {self.fixed.title} is not the one that this model was trained on. On a "
                f"training frame, its energy differs by {energy:.2g} eV and its forces by up to {force:.2g} "
                "eV/Å. Use the same version and settings, or train again."
            )
        return self.fixed

    def added_to(self, prediction: Prediction, dataset: Dataset) -> Prediction:
        return prediction.plus(self._checked.predict(self.states.applied_to(dataset)), self.share)

    def arrays(self) -> Arrays:
        arrays = {
            f"states/{name}": getattr(self.states, name) for name in ("elements", "compositions", "values")
        }
        return arrays | {f"witness/{name}": getattr(self.witness, name) for name in _WITNESS}

    @classmethod
    def restore(cls, source: CalculatorSource | str, share: float, arrays: Arrays) -> Self:
        witness = Dataset(**section(arrays, "witness/"))
        return cls(FixedModel(source), share, States(**section(arrays, "states/")), witness)

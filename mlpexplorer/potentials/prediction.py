"""What a potential says about some structures."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from mlpexplorer.data.dataset import split_frames


class _Deferred:
    """A field that may be given as a function, which is called when the field is first read."""

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __set__(self, instance: Any, value: np.ndarray | Callable[[], np.ndarray] | None) -> None:
        vars(instance)[self._name] = value

    def __get__(self, instance: Any, owner: type) -> np.ndarray | None:
        if instance is None:
            return None  # the field's default
        if callable(value := vars(instance)[self._name]):
            value = vars(instance)[self._name] = value()
        return value


@dataclass(frozen=True, eq=False)
class Prediction:
    """The energies, forces and stresses of some frames.

    Attributes:
        sizes: The number of atoms in each frame, shaped (frames,).
        energies: The total energies in eV, shaped (frames,).
        flat_forces: The forces on the atoms of all frames in eV/Å, shaped (atoms, 3).
        sigmas: One standard deviation of each energy in eV, or None if the model has no uncertainty.
        stresses: The stresses in eV/Å³, with ASE's sign and Voigt order, shaped (frames, 6). The row of a
            frame without a periodic volume is NaN. It is None if no frame has one, or the model gives none.
        flat_force_sigmas: One standard deviation of a force component on each atom in eV/Å, shaped (atoms,),
            or None if the model has no such uncertainty. It is computed when first read, which takes about as
            long as the prediction did. A method can defer it so by giving a function without arguments.
    """

    sizes: np.ndarray
    energies: np.ndarray
    flat_forces: np.ndarray
    sigmas: np.ndarray | None = None
    stresses: np.ndarray | None = None
    flat_force_sigmas: _Deferred = _Deferred()

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"flat_force_sigmas": self.flat_force_sigmas}  # and not the model behind them

    def replaced(self, **changes: Any) -> Self:
        """Do as `dataclasses.replace`, but leave the forces' uncertainty to be computed when it is read.

        Args:
            **changes: New values by the name of their field.

        Returns:
            A copy with those values.
        """
        return replace(self, **{"flat_force_sigmas": vars(self)["flat_force_sigmas"]} | changes)

    def plus(self, other: "Prediction", share: float = 1.0) -> Self:
        """Add a fixed term, which has no uncertainty.

        Args:
            other: The term on the same frames.
            share: The factor on it.

        Returns:
            The sum, which has stresses only if both have them.
        """
        unstressed = self.stresses is None or other.stresses is None
        return self.replaced(
            energies=self.energies + share * other.energies,
            flat_forces=self.flat_forces + share * other.flat_forces,
            stresses=None if unstressed else self.stresses + share * other.stresses,  # type: ignore[operator]
        )

    @cached_property
    def forces(self) -> Any:
        """The forces by frame: `forces[i]` is frame i's (atoms, 3) array, in eV/Å."""
        return split_frames(self.flat_forces, self.sizes)

    @cached_property
    def force_sigmas(self) -> Any:
        """The forces' uncertainty by frame: `force_sigmas[i]` is frame i's (atoms,) array, or None."""
        return None if self.flat_force_sigmas is None else split_frames(self.flat_force_sigmas, self.sizes)

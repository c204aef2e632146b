"""The outcome of the checks: one way to read a file, and the doubts about it."""

from dataclasses import dataclass, field, replace

import numpy as np

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.units import ENERGY, LENGTH, Units, force_factor


@dataclass
class Verdict:
    """How to read the file. While there are doubts, it holds the likeliest reading."""

    energy: str = "eV"
    length: str = "Angstrom"
    force: str = "eV/Angstrom"
    gradients: bool = False
    confirmed: bool = False  # the forces were seen to match the energies
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)
    likely: dict[str, str | bool] = field(default_factory=dict)  # options that would read it right
    assumed: dict[str, str | bool] = field(default_factory=dict)  # and those that would insist

    @property
    def units(self) -> Units:
        return Units(self.energy, self.length, self.force)

    def doubt(
        self, reason: str, option: str, likely: str | bool, assumed: str | bool | None, given: bool
    ) -> None:
        if given:
            self.warnings.append(f"{reason} It is read as you said.")
            return
        self.doubts.append(reason)
        self.likely[option] = likely
        if assumed is not None:
            self.assumed[option] = assumed

    def convert(self, frames: Dataset) -> Dataset:
        def scaled(values: np.ndarray | None, factor: float) -> np.ndarray | None:
            return values if values is None or factor == 1 else values * factor

        factors = {
            "positions": LENGTH[self.length],
            "cells": LENGTH[self.length],
            "energies": ENERGY[self.energy],
            "flat_forces": force_factor(self.force) * (-1 if self.gradients else 1),
        }
        arrays: dict = {name: scaled(getattr(frames, name), factor) for name, factor in factors.items()}
        return replace(frames, **arrays)

"""`ace`: a linear atomic cluster expansion, which LAMMPS can run."""

import math
import os
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from ase import Atoms

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.duplicates import repeated_frames
from mlpexplorer.descriptors.neighbours import neighbour_list
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.ace.environments import DEGREES, WAVES
from mlpexplorer.potentials.ace.fitted import FittedExpansion
from mlpexplorer.potentials.ace.pace_densities import PaceDensities
from mlpexplorer.potentials.base import Method, Potential, Progress, Reporter
from mlpexplorer.potentials.holding_out import Validation
from mlpexplorer.potentials.linear.fitting import Recipe, Tuning, fit_expansion, fit_memory
from mlpexplorer.potentials.linear.yace import write_yace
from mlpexplorer.potentials.model_file import Arrays
from mlpexplorer.potentials.neural.history import FrameHistory
from mlpexplorer.potentials.neural.method import default_cutoff, trained_labels
from mlpexplorer.potentials.neural.training import split
from mlpexplorer.potentials.offsets import check_bonded, isolated_frames
from mlpexplorer.potentials.pairwise.core import RepulsiveCore
from mlpexplorer.potentials.prediction import Prediction
from mlpexplorer.settings import setting

_CUTOFF, _SPACINGS = 5.0, 2.1  # the least default in Å, and the default in atomic spacings if that is more
_TRIAL_FUNCTIONS = 1000  # at least; even a small basis gains from channels that a larger one has found
_UPDATES, _ROUNDS = 2, 2  # as in `Recipe`; with no network, the expansion can afford more
_HELD_SHARE = 0.25  # of the frames, which calibrate the uncertainty, and are fitted too


class AcePotential(Potential):
    """A fitted expansion with its core."""

    # What a later fit can take over, with the frames that it has seen. A model file keeps neither.
    tuning: Tuning | None = None
    history: FrameHistory | None = None

    def __init__(self, method: "Ace", arrays: Arrays) -> None:
        assert method.cutoff
        self.method, self.fitted = method, FittedExpansion(arrays, method.cutoff, method.device)

    def _predict(self, dataset: Dataset) -> Prediction:
        check_bonded(self.method.name, dataset, self.fitted.expansion.densities.elements)
        return self.fitted.predict(dataset)

    def arrays(self) -> Arrays:
        return self.fitted.arrays

    def export(self, path: str | os.PathLike[str]) -> str:
        return super().export(path) if self.baseline else write_yace(self.fitted, Path(path).expanduser())


@dataclass(frozen=True, kw_only=True)
class Ace(Method):
    """A linear atomic cluster expansion. It is fast, gives an uncertainty, and runs in LAMMPS."""

    name = "ace"
    family = "kernel"
    local = True
    own_core = True

    functions: int = setting(3000, "most basis functions, for all elements together", within=(20, 30_000))
    cutoff: float | None = setting(None, "range of a pair, Å; 5, or more for large atoms", within=(1, 12))
    l_max: int = setting(4, "highest angular degree", within=(0, DEGREES - 1))
    n_max: int = setting(8, "most radial channels for each element and degree", within=(1, WAVES))
    stress_weight: float = setting(1.0, "weight of the stresses; 0 leaves them out", allow_zero=True)

    def memory(self, dataset: Dataset) -> int:
        functions, width = max(self.functions, _TRIAL_FUNCTIONS), WAVES * len(np.unique(dataset.numbers))
        return super().memory(dataset) + fit_memory(dataset, self.uses_forces(dataset), functions, width)

    def _fit(self, dataset: Dataset, progress: Progress) -> AcePotential:
        return self._continue(dataset, None, progress)

    def _continue(self, dataset: Dataset, start: Potential | None, progress: Progress) -> AcePotential:
        dataset = dataset[np.flatnonzero(~repeated_frames(dataset))]  # a held copy would narrow the intervals
        dataset = trained_labels(dataset, self.forces, self.stress_weight)
        bonded, random = np.flatnonzero(~isolated_frames(dataset)), np.random.default_rng(self.seed)
        method = replace(self, cutoff=self.cutoff or default_cutoff(dataset, _CUTOFF, _SPACINGS))
        assert method.cutoff
        parts, earlier = split(dataset[bonded], _HELD_SHARE, random), None
        if isinstance(start, AcePotential) and start.history:
            parts, earlier = start.history.continued(dataset[bonded], parts, random), start.tuning
        history = FrameHistory.of(dataset[bonded], parts)
        parts = Validation(bonded[parts.training], bonded[parts.held], bonded[parts.between], parts.related)
        if not any(len(neighbour_list(dataset[[frame]], method.cutoff)) for frame in parts.training):
            raise InputError(f"No two atoms are within {method.cutoff} Å. Raise the setting cutoff.")
        recipe = self.recipe(dataset, method.cutoff)
        fit = fit_expansion(recipe, None, dataset, parts, self.seed, Reporter(progress), earlier)
        potential = AcePotential(method, fit.arrays)
        potential.tuning, potential.history = fit.tuning, history
        return potential

    def recipe(self, dataset: Dataset, cutoff: float) -> Recipe:
        isolated = isolated_frames(dataset)
        core = RepulsiveCore.of(dataset[np.flatnonzero(~isolated)])
        free = np.intersect1d(core.elements, dataset.numbers[dataset.starts[isolated]])
        return Recipe(
            PaceDensities(core.elements, cutoff, self.device, core.onsets, self.l_max + 1),
            self.functions,
            max(self.functions // 2, _TRIAL_FUNCTIONS),
            atoms=math.inf,
            updates=_UPDATES,
            rounds=_ROUNDS,
            radial=self.n_max,
            free=Dataset.from_structures([Atoms([z]) for z in free]) if len(free) else None,
            stress_weight=self.stress_weight,
        )

    def restore(self, arrays: Arrays) -> AcePotential:
        return AcePotential(self, arrays)

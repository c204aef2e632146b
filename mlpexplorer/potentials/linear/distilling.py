"""`ace` fitted to another model's labels, so that a slow accurate model gives a fast one."""

import logging
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from ase import Atoms

from mlpexplorer.calculators.named import CALCULATORS, canonical
from mlpexplorer.calculators.source import CalculatorSource
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.errors import InputError
from mlpexplorer.potentials.base import Potential, Progress, as_dataset
from mlpexplorer.potentials.baseline.evaluation import FixedModel
from mlpexplorer.potentials.domain import check_geometry
from mlpexplorer.potentials.linear.method import Ace
from mlpexplorer.potentials.neural.method import atomic_spacing
from mlpexplorer.potentials.offsets import isolated_frames
from mlpexplorer.potentials.registry import make_method
from mlpexplorer.settings import Settings, one_of, setting, settings_of

_log = logging.getLogger(__name__)

_ATOMS = 10_000  # in the default copies together; their forces are ten labels for each default function
_RATTLE = 0.03  # of the atomic spacing, by default: about the thermal motion of a bond

Teacher = Potential | CalculatorSource | str


@dataclass(frozen=True, kw_only=True)
class Distortions(Settings):
    """How frames are copied and distorted for a teacher to label."""

    copies: int | None = setting(
        None, "distorted copies of each frame; by default, 10,000 atoms in all", within=(0, 10_000)
    )
    rattle: float | None = setting(
        None, "largest spread of the displacements, Å; 3% of the atomic spacing by default", within=(0, 1)
    )
    strain: float = setting(0.02, "largest spread of a cell's strains", within=(0, 0.2))

    def copies_of(self, frames: Dataset, random: np.random.Generator) -> Dataset:
        """Distort each copy by its own share of the spreads, so that they range from mild to strong."""
        bonded = np.flatnonzero(~isolated_frames(frames))
        if not len(bonded):
            return frames[:0]
        count = math.ceil(_ATOMS / frames.sizes[bonded].sum()) if self.copies is None else self.copies
        rattle = _RATTLE * atomic_spacing(frames) if self.rattle is None else self.rattle
        copies = frames[np.tile(bonded, count)]
        shares = random.uniform(size=(len(copies), 1, 1))
        strains = self.strain * shares * random.normal(size=(len(copies), 3, 3))
        # Only the periodic directions stretch, so a slab keeps its thickness and a molecule its bonds.
        lattices = copies.cells * copies.pbc[:, :, None]
        periodic = np.linalg.pinv(lattices) @ lattices
        stretches = np.eye(3) + periodic @ (strains + strains.mT) / 2 @ periodic
        positions = np.einsum("ax,axy->ay", copies.positions, stretches[copies.owners])
        positions += rattle * shares[copies.owners, 0] * random.normal(size=positions.shape)
        return replace(copies, positions=positions, cells=copies.cells @ stretches)

    def labelled_by(self, teacher: Teacher, frames: Dataset, seed: int) -> tuple[Dataset, Dataset]:
        """Return the frames and their copies with the teacher's labels, without those outside its range."""
        check_geometry(frames)
        frames = replace(frames, energies=None, flat_forces=None, stresses=None, source=None)
        rigid = isinstance(teacher, Potential) and not teacher.method.local  # it takes only its own cell
        copies = (replace(self, strain=0) if rigid else self).copies_of(frames, np.random.default_rng(seed))
        both = Dataset.concatenate([frames, copies])
        if isinstance(teacher, Potential):
            found = teacher.predict(both, relative=True)
            kept = ~teacher.domain.undetermined(both)
            kept[list(teacher.out_of_range(both, found))] = False
        else:
            if isinstance(teacher, str):
                teacher = one_of("A teacher's name", canonical(teacher), tuple(CALCULATORS))
            found, kept = FixedModel(teacher).predict(both), np.ones(len(both), bool)
        both = replace(both, energies=found.energies, flat_forces=found.flat_forces, stresses=found.stresses)
        kept = np.flatnonzero(kept)
        return both[kept[kept < len(frames)]], both[kept[kept >= len(frames)]]


def distil(
    teacher: Teacher,
    frames: Dataset | Atoms | Iterable[Atoms],
    *,
    progress: Progress | None = None,
    **settings: Any,
) -> Potential:
    """Fit `ace` to a teacher's labels on some frames, and on rattled and strained copies of them.

    Args:
        teacher: A trained model, an ASE calculator or a function that makes one, or a name such as "xtb".
            Structures outside a trained model's range are left out.
        frames: Structures like those that the new model will meet, such as the teacher's training frames or
            a trajectory. Any labels that they have are ignored.
        progress: As for `train`.
        **settings: `copies` of each frame (by default, 10,000 atoms in all), the largest spreads `rattle` in
            Å (3% of the atomic spacing) and `strain` (0.02), and any setting of `ace`.

    Returns:
        The `ace` model. Its `trained_on` holds the labelled frames, and its uncertainties are those of its
        agreement with the teacher.
    """
    distortions = Distortions(
        **{name: settings.pop(name) for name in settings_of(Distortions) if name in settings}
    )
    method, frames = make_method(Ace, **settings), as_dataset(frames)
    if not len(frames):
        raise InputError("There are no frames to label.")
    own, copies = distortions.labelled_by(teacher, frames, method.seed)
    if not len(own):
        raise InputError(
            "The teacher was not trained on anything like these frames, so its labels could be far off. "
            "Give frames like its own, or train it on more."
        )
    if len(own) < len(frames):
        _log.warning(
            "%d of the %d frames are outside the teacher's range, and are left out.",
            len(frames) - len(own),
            len(frames),
        )
    return method.fit(Dataset.concatenate([own, copies]), progress)

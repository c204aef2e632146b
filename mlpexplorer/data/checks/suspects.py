"""Finding the few frames whose labels do not fit those of the others, and dealing with them."""

import numpy as np

from mlpexplorer.data.checks.energy_suspects import energy_suspects
from mlpexplorer.data.checks.force_suspects import force_suspects
from mlpexplorer.data.checks.pair_model import PairModel
from mlpexplorer.data.dataset import Dataset, Suspect
from mlpexplorer.data.parsing.options import spell
from mlpexplorer.errors import InputError

Faults = dict[str, np.ndarray]  # by reason, the indices of the frames that have it and no earlier one


def find_suspects(frames: Dataset, energy_unit: float) -> tuple[Faults, Dataset, PairModel | None]:
    """Return the faults, the sound frames, and a model of their forces if they have any.

    The frames are in Å and all labelled. `energy_unit` is the size of their energies' unit in eV.
    """
    by_energies = energy_suspects(frames, energy_unit, np.zeros(len(frames), bool))
    sound = _sound(frames, faults := _indices(by_energies, len(frames)))
    if frames.flat_forces is None:
        return faults, sound, None
    model = PairModel(sound)
    by_forces = force_suspects(frames, model)
    if not any(mask.any() for mask in by_forces.values()):
        return faults, sound, model
    by_energies = energy_suspects(frames, energy_unit, np.any(list(by_forces.values()), axis=0))
    sound = _sound(frames, faults := _indices(by_energies | by_forces, len(frames)))
    return faults, sound, PairModel(sound)


def settle(frames: Dataset, faults: Faults, skip: bool | None, warnings: list[str]) -> tuple[Suspect, ...]:
    """Return the suspects and add a warning that names them, or raise an InputError if `skip` is None."""
    count = sum(map(len, faults.values()))
    found = f"The labels of {count:,} of its {len(frames):,} frames do not fit the others."
    for reason, indices in faults.items():
        found += f" In {frames.place(indices)} (counting from 0), {reason}."
    if skip is None:
        raise InputError(
            f"{found} Pass {spell(skip_suspect=True)} to leave such frames out. "
            f"If the file is right as it stands, pass {spell(skip_suspect=False)}."
        )
    warnings.append(f"{found} Such frames are {'left out' if skip else 'kept, as you said'}.")
    reasons = sorted((index, reason) for reason, indices in faults.items() for index in indices)
    return tuple(Suspect(frames[index], frames.place(index), reason) for index, reason in reasons)


def without(frames: Dataset, faults: Faults) -> Dataset:
    return frames[np.delete(np.arange(len(frames)), np.concatenate(list(faults.values())))]


def _sound(frames: Dataset, faults: Faults) -> Dataset:
    return without(frames, faults) if 0 < 2 * sum(map(len, faults.values())) < len(frames) else frames


def _indices(masks: dict[str, np.ndarray], count: int) -> Faults:
    faults, named = {}, np.zeros(count, bool)
    for reason, mask in masks.items():
        if (mask & ~named).any():
            faults[reason] = np.flatnonzero(mask & ~named)
            named |= mask
    return faults

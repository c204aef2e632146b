"""From what a reader found to checked frames in eV and Å."""

from dataclasses import replace

import numpy as np

from mlpexplorer.data.boxes import unbox
from mlpexplorer.data.checks.bonds import length_unit
from mlpexplorer.data.checks.clues import gather_clues
from mlpexplorer.data.checks.infer_units import Claims, Verdict, check_geometries, check_length
from mlpexplorer.data.checks.pair_model import PairModel
from mlpexplorer.data.checks.states import mixed_states
from mlpexplorer.data.checks.stress import convert_stresses
from mlpexplorer.data.checks.suspects import energy_suspects, force_suspects
from mlpexplorer.data.dataset import Dataset, Source, Suspect
from mlpexplorer.data.parsing.completeness import complete_frames, require_whole_file, unconverged_frames
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.labels import choose_labels
from mlpexplorer.data.parsing.options import ReadOptions, names_gradients, spell, units_in
from mlpexplorer.data.units import ENERGY, LENGTH, force_factor
from mlpexplorer.errors import InputError

_CONFIRMED = 2.0  # the highest cost of the clue that compares forces and energies, for them to match


def interpret(contents: Contents, options: ReadOptions) -> Dataset:
    """Choose the labels, deal with incomplete and suspect frames, and convert to eV and Å."""
    warnings = contents.warnings
    require_whole_file(contents, options.skip_incomplete)
    if contents.geometry.steps is None:
        contents.geometry = replace(contents.geometry, steps=np.arange(len(contents.geometry)))
    failed = unconverged_frames(contents, contents.geometry)
    frames, energy_key, forces_key = choose_labels(contents, options)
    keys = energy_key, forces_key
    frames = complete_frames(frames, keys, failed, options.skip_incomplete, warnings)
    stated = contents.stated_units(*keys, options.given).otherwise(units_in(*keys))
    gradients = names_gradients(forces_key) or (contents.gradients and "force" not in forces_key.lower())
    claims = Claims(options, stated, contents.convention, gradients)

    seen = length_unit(frames)
    length = check_length(claims, seen, warnings)
    frames = unbox(_scaled(frames, positions=LENGTH[length], cells=LENGTH[length]))
    suspects, confirmed = tuple[Suspect, ...](), False
    if frames.energies is None:
        check_geometries(claims, length)
        frames = replace(frames, stresses=None)
    else:
        frames, suspects, confirmed = _check_labels(frames, claims, seen and length, warnings)
    if mixed := mixed_states(frames):
        warnings.append(mixed)
    source = Source(
        format=contents.format,
        description=contents.description,
        energy_key=energy_key,
        forces_key=forces_key,
        units=replace(claims.reading().units, stress=options.given.stress),
        gradients=claims.reading().gradients,
        forces_match_energies=confirmed,
        unused_keys=tuple(key for key in contents.keys if key not in keys),
        warnings=tuple(warnings),
        suspects=suspects,
    )
    return replace(frames, source=source)


def _check_labels(
    frames: Dataset, claims: Claims, length: str | None, warnings: list[str]
) -> tuple[Dataset, tuple[Suspect, ...], bool]:
    """Return the frames in eV, the suspects, and whether the forces were seen to match the energies."""
    assert frames.energies is not None
    reading, labelled = claims.reading(length=length), frames.labelled()
    model = None if labelled.flat_forces is None else PairModel(labelled)
    faults = energy_suspects(labelled, ENERGY[reading.energy])
    for reason, mask in (force_suspects(labelled, model) if model else {}).items():
        faults[reason] = mask & ~np.any([np.zeros_like(mask), *faults.values()], 0)
    faults = {reason: np.flatnonzero(mask) for reason, mask in faults.items() if mask.any()}
    # The units are judged first, and on the sound frames: a wrong unit may make any frame look suspect.
    sound = _without(labelled, faults) if 0 < 2 * sum(map(len, faults.values())) < len(labelled) else labelled
    if model and sound is not labelled:
        model = PairModel(sound)
    clues, consistency = gather_clues(sound, reading.length, model)
    count = len(warnings)
    Verdict(claims, clues, length, model is not None).check(warnings)
    matching = consistency is not None and consistency.cost(reading) < _CONFIRMED and len(warnings) == count
    if len(warnings) > count:
        faults = {}  # in the wrong unit, sound frames look suspect

    force = force_factor(reading.force) * (-1 if reading.gradients else 1)
    frames = _scaled(frames, energies=ENERGY[reading.energy], flat_forces=force)
    own, given = ENERGY[reading.energy] / LENGTH[reading.length] ** 3, claims.options.given.stress
    frames = replace(frames, stresses=convert_stresses(frames, own, given, model, force, warnings))
    if not faults:
        return frames, (), matching
    assert frames.energies is not None
    faults = {reason: np.flatnonzero(~np.isnan(frames.energies))[some] for reason, some in faults.items()}
    _report(frames, faults, claims.options.skip_suspect, warnings)
    reasons = sorted((index, reason) for reason, indices in faults.items() for index in indices)
    suspects = tuple(Suspect(frames[index], frames.place(index), reason) for index, reason in reasons)
    if claims.options.skip_suspect:
        return _without(frames, faults), suspects, matching
    return frames, suspects, False


def _report(frames: Dataset, faults: dict[str, np.ndarray], skip: bool | None, warnings: list[str]) -> None:
    count = sum(map(len, faults.values()))
    named = " ".join(f"In {frames.place(indices)} (counting from 0), {reason}." for reason, indices in faults.items())
    found = f"The labels of {count:,} of its {len(frames):,} frames do not fit the others. {named}"
    if skip is None:
        raise InputError(
            f"{found} Pass {spell(skip_suspect=True)} to leave such frames out, or "
            f"{spell(skip_suspect=False)} to keep them."
        )
    warnings.append(f"{found} Such frames are {'left out' if skip else 'kept, as you said'}.")


def _without(frames: Dataset, faults: dict[str, np.ndarray]) -> Dataset:
    return frames[np.delete(np.arange(len(frames)), np.concatenate(list(faults.values())))]


def _scaled(frames: Dataset, **factors: float) -> Dataset:
    needed = [name for name in factors if factors[name] != 1 and getattr(frames, name) is not None]
    return replace(frames, **{name: getattr(frames, name) * factors[name] for name in needed})

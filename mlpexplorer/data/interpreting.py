"""From what a reader found to checked frames in eV and Å."""

from dataclasses import replace

import numpy as np

from mlpexplorer.data.boxes import unbox
from mlpexplorer.data.checks.bonds import length_unit
from mlpexplorer.data.checks.clues import gather_clues
from mlpexplorer.data.checks.infer_units import Claims, Verdict, check_geometries, check_length
from mlpexplorer.data.checks.states import mixed_states
from mlpexplorer.data.checks.stress import StressUnit, check_stresses
from mlpexplorer.data.checks.suspects import find_suspects, settle, without
from mlpexplorer.data.dataset import Dataset, Source, Suspect
from mlpexplorer.data.parsing.completeness import complete_frames, require_whole_file, unconverged_frames
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.labels import choose_labels
from mlpexplorer.data.parsing.options import ReadOptions, names_gradients, units_in
from mlpexplorer.data.units import ENERGY, LENGTH, force_factor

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
        fixed = "stress" in contents.stated
        frames, suspects, confirmed = _check_labels(frames, claims, seen and length, fixed, warnings)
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
    frames: Dataset, claims: Claims, length: str | None, fixed_stress: bool, warnings: list[str]
) -> tuple[Dataset, tuple[Suspect, ...], bool]:
    """Return the frames in eV, the suspects, and whether the forces were seen to match the energies."""
    assert frames.energies is not None
    reading, count = claims.reading(length=length), len(warnings)
    faults, sound, model = find_suspects(frames.labelled(), ENERGY[reading.energy])
    # The units are judged first: in a wrong one, sound frames may look suspect.
    clues, consistency = gather_clues(sound, reading.length, model)
    Verdict(claims, clues, length, model is not None).check(warnings)
    trusted = len(warnings) == count
    matching = trusted and consistency is not None and consistency.cost(reading) < _CONFIRMED

    labelled = np.flatnonzero(~np.isnan(frames.energies))
    energy, force = ENERGY[reading.energy], force_factor(reading.force) * (-1 if reading.gradients else 1)
    frames = _scaled(frames, energies=energy, flat_forces=force)
    if frames.stresses is not None:
        unit = StressUnit(claims.options.given.stress, energy / LENGTH[reading.length] ** 3, fixed_stress)
        check_stresses(_scaled(sound, energies=energy, flat_forces=force), unit, model, force, warnings)
        frames = replace(frames, stresses=unit.convert(frames))
    if not (faults and trusted):
        return frames, (), matching
    faults, skip = {reason: labelled[some] for reason, some in faults.items()}, claims.options.skip_suspect
    suspects = settle(frames, faults, skip, warnings)
    return (without(frames, faults), suspects, matching) if skip else (frames, suspects, False)


def _scaled(frames: Dataset, **factors: float) -> Dataset:
    needed = [name for name in factors if factors[name] != 1 and getattr(frames, name) is not None]
    return replace(frames, **{name: getattr(frames, name) * factors[name] for name in needed})

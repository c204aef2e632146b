"""Making one data set of many files. Those of one kind are checked together, and nothing goes unnamed."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable
from dataclasses import astuple, replace
from typing import Any

import numpy as np

from mlpexplorer.data.checks.states import mixed_states
from mlpexplorer.data.dataset import Dataset, Source
from mlpexplorer.data.files import about
from mlpexplorer.data.gathering.names import describe, listed
from mlpexplorer.data.gathering.one_by_one import check_one_by_one, refuse_if_unlike
from mlpexplorer.data.gathering.parts import Part
from mlpexplorer.data.gathering.walking import Entry
from mlpexplorer.data.interpreting import interpret
from mlpexplorer.data.parsing.completeness import require_whole_file
from mlpexplorer.data.parsing.contents import Contents, concatenate
from mlpexplorer.data.parsing.options import NONE, ReadOptions, spell
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

_REASONS = 3  # different faults that one message spells out


def join(parts: list[Part], faults: dict[Entry, str], options: ReadOptions) -> Dataset:
    """Return the frames of the parts in order. `faults` says why other files could not be read."""
    warnings: list[str] = []
    parts = _converged(_whole(parts, faults, options.skip_incomplete, warnings), warnings)
    parts = _labelled(parts, options, warnings)
    warnings += _by_reason((part.entry.name, each) for part in parts for each in part.contents.warnings)
    groups: dict[Hashable, list[Part]] = defaultdict(list)
    for part in parts:
        groups[_kind(part.contents)].append(part)
    # Options are for the files that need them, if there are such. An OUTCAR is never in kcal/mol.
    needed = not all(_states_units(group[0]) for group in groups.values())
    sets, alone = [], []
    for group in groups.values():
        own = _without_units(options, group[0]) if needed and _states_units(group[0]) else options
        name = describe([part.entry.name for part in group])
        sets.append(_interpreted(group, name, own))
        warnings += [f"{name}: " * (len(groups) > 1) + each for each in _source(sets[-1]).warnings]
        alone += [(part, own) for part in _unsettled(group, _source(sets[-1]))]
    if len(parts) > 1:
        check_one_by_one(alone)
    source = replace(_merged([_source(each) for each in sets]), warnings=tuple(warnings))
    if len(sets) == 1:
        return replace(sets[0], source=source)
    frames = Dataset.concatenate(_with_all_labels(sets))
    rank = {part.entry.name: place for place, part in enumerate(parts)}
    assert frames.files is not None
    frames = frames[np.argsort([rank[name] for name in frames.files], kind="stable")]
    with about(describe(list(rank))):
        return _compared(replace(frames, source=source), options.skip_suspect)


def _interpreted(group: list[Part], name: str, options: ReadOptions) -> Dataset:
    """Interpret files of one kind as if they were one."""
    contents = _joined([part.contents for part in group])
    try:
        with about(name):
            return interpret(contents, options)
    except InputError:
        if not group[0].entry.is_output:
            refuse_if_unlike(contents, group, options)
        raise


def _compared(frames: Dataset, skip: bool | None) -> Dataset:
    """Look for suspects and mixed states between the kinds of file, now that all are in eV and Å."""
    if frames.energies is None:
        return frames
    labelled, source = frames.labelled(), _source(frames)
    contents = Contents(replace(labelled, energies=None, flat_forces=None, stresses=None))
    contents.energies = {"energy": frames.energies[~np.isnan(frames.energies)]}
    contents.forces = {} if labelled.flat_forces is None else {"forces": labelled.flat_forces}
    known = Units("eV", "Angstrom", "eV/Angstrom")
    checked = interpret(contents, ReadOptions(known, gradients=False, skip_suspect=skip))
    found = _source(checked)
    suspects = {each.place: each for each in (*found.suspects, *source.suspects)}
    said = found.warnings if len(suspects) > len(source.suspects) else filter(None, [mixed_states(frames)])
    new = [warning for warning in said if not any(old.endswith(warning) for old in source.warnings)]
    if len(checked) < len(labelled):
        frames = frames[[at for at in range(len(frames)) if frames.place(at) not in suspects]]
    source = replace(source, warnings=(*source.warnings, *new), suspects=tuple(suspects.values()))
    return replace(frames, source=source)


def _whole(parts: list[Part], faults: dict[Entry, str], skip: bool, warnings: list[str]) -> list[Part]:
    """Refuse the files that are cut short or unreadable, all in one message. With `skip`, only warn."""
    # Among jobs, a stray file such as a density in HDF5 has only looked like data.
    jobs = any(part.entry.is_output for part in parts)
    fatal = {entry.name: why for entry, why in faults.items() if entry.named or entry.is_output or not jobs}
    for entry, contents, _ in parts:
        if contents.cut_short:
            fatal[entry.name] = f"It is cut short or damaged: {contents.cut_short}."
    if fatal and not (skip and parts):
        spelled = [*dict.fromkeys(fatal.values())][:_REASONS]
        message = _by_reason((name, why) for name, why in fatal.items() if why in spelled)
        if rest := [name for name, why in fatal.items() if why not in spelled]:
            message.append(f"There are faults in {listed(rest)} too.")
        if parts:
            message.append(f"Pass {spell(skip_incomplete=True)} to read all the frames that are whole.")
        raise InputError(" ".join(message))
    warnings += _by_reason((entry.name, f"{why} It is left out.") for entry, why in faults.items())
    for part in parts:
        require_whole_file(part.contents, skip)
        part.contents.cut_short = ""
    return parts


def _converged(parts: list[Part], warnings: list[str]) -> list[Part]:
    """Leave out the jobs in which no SCF converged."""
    failed = {
        part.entry.name: f"No frame has a converged SCF: {part.contents.unconverged[0]}."
        for part in parts
        if len(part.contents.unconverged) == len(part.contents.geometry)
    }
    if len(failed) == len(parts):
        raise InputError(f"{_by_reason(failed.items())[0]} Run the calculations again.")
    warnings += _by_reason((name, f"{reason} It is left out.") for name, reason in failed.items())
    return [part for part in parts if part.entry.name not in failed]


def _labelled(parts: list[Part], options: ReadOptions, warnings: list[str]) -> list[Part]:
    """Deal with files that lack the labels of the others, as with such frames in one file."""

    def leave_out(files: list[Part], reason: str) -> list[Part]:
        names = dict.fromkeys(part.entry.name for part in files)
        warnings.extend(_by_reason((name, f"{reason} It is left out.") for name in names))
        return [part for part in parts if part.entry.name not in names]

    bare = [part for part in parts if not part.contents.energies and not part.contents.forces]
    if len(bare) < len(parts):
        kept = [] if options.skip_incomplete else [part for part in bare if part.entry.named]
        warnings += _by_reason(
            (p.entry.name, "It has no labels, and stays as bare geometries.") for p in kept
        )
        parts = leave_out(
            [p for p in bare if options.skip_incomplete or not p.entry.named], "It has no labels."
        )
    # The force on a lone atom is zero, and files often leave it out.
    lacking = [
        p
        for p in parts
        if p.contents.energies and not p.contents.forces and p.contents.geometry.sizes.max() > 1
    ]
    if not lacking or not any(part.contents.forces for part in parts):
        return parts
    if options.skip_incomplete:
        return leave_out(lacking, "It has no forces.")
    raise InputError(
        f"There are no forces in {listed([part.entry.name for part in lacking])}, but in the other files. "
        f"Pass {spell(skip_incomplete=True)} to leave out the files without, or {spell(forces_key=NONE)} "
        "for the energies of all."
    )


def _by_reason(named: Iterable[tuple[str, str]]) -> list[str]:
    """Make one sentence for all the files of which the same is said."""
    files: dict[str, list[str]] = defaultdict(list)
    for name, reason in named:
        files[reason].append(name)
    return [f"{listed(names)}: {reason}" for reason, names in files.items()]


def _kind(contents: Contents) -> Hashable:
    """Return what files must share for their labels to be the same, and in the same units."""
    keys = frozenset(contents.energies), frozenset(contents.forces)
    return contents.format, keys, frozenset(contents.stated.items()), contents.convention, contents.gradients


def _states_units(part: Part) -> bool:
    contents = part.contents
    return part.entry.is_output or bool(contents.stated.keys() & {"energy", *contents.energies})


def _without_units(options: ReadOptions, part: Part) -> ReadOptions:
    options = replace(options, given=Units(), gradients=None)
    keys = ("energy_key", "forces_key", "stress_key") if part.entry.is_output else ()
    return replace(options, **dict[str, Any]((key, None) for key in keys if getattr(options, key) != NONE))


def _unsettled(group: list[Part], source: Source) -> list[Part]:
    """Return the files whose units no program has fixed, and whose frames are not mostly suspects already."""
    suspects = Counter(each.place.partition(" of ")[2] for each in source.suspects)
    return [
        part
        for part in group
        if not part.entry.is_output and 2 * suspects[part.entry.name] < len(part.contents.geometry)
    ]


def _joined(parts: list[Contents]) -> Contents:
    starts = np.cumsum([0, *(len(part.geometry) for part in parts)]).tolist()
    failed = {
        start + at: why for start, p in zip(starts, parts, strict=False) for at, why in p.unconverged.items()
    }
    return replace(concatenate(parts), unconverged=failed, warnings=[])


def _with_all_labels(sets: list[Dataset]) -> list[Dataset]:
    """Give bare geometries labels of NaN, and lone atoms no force, as joining drops what one lacks."""
    energies, forces = (
        any(getattr(s, name) is not None for s in sets) for name in ("energies", "flat_forces")
    )
    filled = []
    for each in sets:
        if forces and each.flat_forces is None:
            each = replace(each, flat_forces=np.full(each.positions.shape, np.nan))
            each = (
                each if each.energies is None else replace(each, flat_forces=np.zeros(each.positions.shape))
            )
        if energies and each.energies is None:
            each = replace(each, energies=np.full(len(each), np.nan))
        filled.append(each)
    return filled


def _source(frames: Dataset) -> Source:
    assert frames.source
    return frames.source


def _merged(sources: list[Source]) -> Source:
    """List what differs between the kinds of file."""
    labelled = [source for source in sources if source.energy_key] or sources

    def either(values: Iterable[str | None]) -> str:
        return " or ".join(dict.fromkeys(filter(None, values)))

    texts = [name for name, value in vars(sources[0]).items() if isinstance(value, str)]
    listings: dict[str, Any] = {name: either(getattr(each, name) for each in sources) for name in texts}
    return replace(
        sources[0],
        **listings,
        units=Units(*map(either, zip(*(astuple(source.units) for source in labelled), strict=True))),
        gradients=all(source.gradients for source in labelled),
        forces_match_energies=all(source.forces_match_energies for source in labelled),
        unused_keys=tuple(dict.fromkeys(key for source in sources for key in source.unused_keys)),
        suspects=tuple(suspect for source in sources for suspect in source.suspects),
    )

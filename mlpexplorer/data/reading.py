"""Reading any supported files as a Dataset in eV and Å."""

import glob
import logging
import os
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.files import about
from mlpexplorer.data.formats.detection import file_format
from mlpexplorer.data.gathering.archives import ARCHIVE_NAME
from mlpexplorer.data.gathering.choosing import choose
from mlpexplorer.data.gathering.joining import join
from mlpexplorer.data.gathering.names import Paths, as_words, describe, is_pattern, listed
from mlpexplorer.data.gathering.parts import read_part, read_parts, with_file
from mlpexplorer.data.gathering.same_run import count_once
from mlpexplorer.data.gathering.walking import Entry, Walker
from mlpexplorer.data.interpreting import interpret
from mlpexplorer.data.parsing.options import ReadOptions, split_elements
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

_log = logging.getLogger(__name__)


def read_dataset(
    path: Paths,
    *,
    format: str | None = None,
    energy_unit: str | None = None,
    force_unit: str | None = None,
    length_unit: str | None = None,
    stress_unit: str | None = None,
    energy_key: str | None = None,
    forces_key: str | None = None,
    stress_key: str | None = None,
    gradients: bool | None = None,
    elements: Sequence[str] | str | None = None,
    skip_incomplete: bool = False,
    skip_suspect: bool | None = None,
) -> Dataset:
    """Read labelled structures, check their units and sign, and convert them to eV and Å.

    The keywords describe the files, and override what they say. Most files need none of them. Among files
    that do, a program's output or a file that states its units keeps its own.

    Args:
        path: A file, which may be compressed; a pattern such as "jobs/*/OUTCAR"; a folder, which is searched
            to any depth; a zip or tar archive; a search's run folder; a name such as "ethanol-xtb" or
            "md17-aspirin"; or a list of these. An MD17 set is downloaded once.
        format: One of ASE's names, such as "vasp-out", or "npz", "hdf5", "deepmd", "mlatom" or "n2p2". It is
            needed only if neither the contents nor the name tell the format. In a folder, it selects files.
        energy_unit: The file's unit of energy: "eV", "meV", "kcal/mol", "kJ/mol", "Hartree" or "Rydberg".
        force_unit: The file's unit of force, such as "Hartree/Bohr". If the file states none, the default
            is its unit of energy per its unit of length.
        length_unit: The file's unit of length: "Angstrom", "Bohr" or "nm".
        stress_unit: The file's unit of stress, such as "GPa", or "minus-kbar" with the sign of a pressure.
            The default is its unit of energy per its unit of length cubed.
        energy_key: The key of the energies, for a file with several. "none" reads the geometries alone.
        forces_key: The key of the forces, for a file with several. "none" leaves the forces out.
        stress_key: The key of the stresses or virials, for a file with several. "none" leaves them out.
        gradients: Whether the file holds minus the forces. By default, the key and the format decide.
        elements: The elements of the atom types in order, such as "Ge,Te" or `["Ge", "Te"]`, for a DeePMD,
            VASP 4 or LAMMPS file that only numbers them.
        skip_incomplete: Whether to leave out the frames that are cut short or lack a value, and the files
            among many that cannot be read.
        skip_suspect: Whether to leave out or keep the frames whose labels do not fit the others.
            By default they stop the reading. `source.suspects` holds them either way.

    Returns:
        The frames, without those whose SCF did not converge. Its `files` and `steps` say where each was
        read, and its `source` how.

    Raises:
        InputError: The file is damaged, is ambiguous, or contradicts its units. The message names any
            keyword that would settle it.
    """
    given, words = Units.parse(energy_unit, length_unit, force_unit, stress_unit), as_words(path)
    keys: dict[str, Any] = {
        "energy_key": energy_key,
        "forces_key": forces_key,
        "stress_key": stress_key,
        "format": format,
    }
    keys |= {"gradients": gradients, "elements": split_elements(elements), "skip_suspect": skip_suspect}
    dataset = _read(words, ReadOptions(given, skip_incomplete=skip_incomplete, **keys))
    absolute = list(map(_absolute, words))
    origin: dict[str, Any] = {"path": absolute if len(words) > 1 else absolute[0]}
    origin |= {"energy_unit": energy_unit, "force_unit": force_unit, "length_unit": length_unit}
    origin |= keys | {"stress_unit": stress_unit, "skip_incomplete": skip_incomplete or None}
    object.__setattr__(dataset, "origin", {key: value for key, value in origin.items() if value is not None})
    return dataset


def _read(words: list[str], options: ReadOptions) -> Dataset:
    with about(describe(words)):
        format = file_format(Path(), options.format) if options.format else ""
    with ExitStack() as unpacked:
        entries, unused = Walker(format, unpacked).entries(words), list[str]()
        if len(entries) != 1 or not entries[0].named:
            entries, unused = choose(entries, format)
        hint = " To read an archive, name it." * any(map(ARCHIVE_NAME.search, unused))
        if not entries:
            found = f"Nothing to read is found in {listed(unused)}.{hint}" if unused else "It is empty."
            raise InputError(f"{describe(words)}: {found}")
        dataset = _read_one(entries[0], options) if len(entries) == 1 else _read_many(entries, options)
    assert dataset.source
    passed = [f"No labelled frames are found in {listed(unused)}.{hint}"] * bool(unused)
    for warning in dataset.source.warnings:
        _log.warning("%s%s", f"{entries[0].name}: " * (len(entries) == 1), warning)
    for warning in passed:
        _log.warning("%s", warning)
    return replace(dataset, source=replace(dataset.source, warnings=(*dataset.source.warnings, *passed)))


def _read_one(entry: Entry, options: ReadOptions) -> Dataset:
    with about(entry.name):
        contents = read_part(entry, options).contents
        contents.geometry = replace(contents.geometry, files=None)  # each message begins with the name
        frames = interpret(contents, options)
    assert frames.source
    suspects = tuple(replace(each, place=f"{each.place} of {entry.name}") for each in frames.source.suspects)
    return replace(with_file(frames, entry.name), source=replace(frames.source, suspects=suspects))


def _read_many(entries: list[Entry], options: ReadOptions) -> Dataset:
    parts, faults = read_parts(entries, options)
    return join(count_once(parts), faults, options)


def _absolute(word: str) -> str:
    """Return a path or pattern that means the same in any folder, or else the name of a data set."""
    path = Path(os.path.expanduser(word))  # noqa: PTH111
    if is_pattern(word):
        return str(glob.escape(str(Path.cwd())) / path)
    return str(path.absolute()) if os.path.exists(path) else word  # noqa: PTH110

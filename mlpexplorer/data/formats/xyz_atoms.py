"""XYZ frames as ase.Atoms, with all that a data set leaves out: constraints, charge, spin and `info`."""

from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np
from ase import Atoms
from ase.constraints import FixAtoms, FixCartesian
from ase.io.extxyz import REV_PROPERTY_NAME_MAP, key_val_str_to_dict, set_calc_and_arrays

from mlpexplorer.data.formats import xyz_parser
from mlpexplorer.data.formats.xyz import FrameBatch
from mlpexplorer.data.formats.xyz_parser import TextFrame, further_columns, text_frames
from mlpexplorer.data.parsing.contents import UNIT_KEYS, Contents, open_text
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.states import STATE_KEYS, stated_state
from mlpexplorer.data.parsing.tables import CutShortError, quoted
from mlpexplorer.data.units import ENERGY, LENGTH, Units, force_factor
from mlpexplorer.errors import InputError

_OPTIONS = ReadOptions(Units())
_ENERGIES = ("energy", "free_energy")


def read_xyz_atoms(request: Request) -> Iterator[Atoms]:
    with open_text(request.path) as file:
        frames = text_frames(file, request.largest)
        try:
            yield from map(_atoms, deque(frames, 1) if request.last else frames)
        except CutShortError as error:
            raise InputError(f"It is cut short: {error}.") from None


def _atoms(frame: TextFrame) -> Atoms:
    (batch := FrameBatch(_OPTIONS)).add(frame)
    contents = batch.contents()
    atoms = contents.geometry[0]
    atoms.info = _info(frame, int(atoms.numbers.sum()))
    columns = further_columns(frame, *next(iter(batch.layouts)))
    if (free := columns.pop("move_mask", None)) is not None and not (free := free.astype(bool)).all():
        if free.ndim == 1:
            atoms.set_constraint(FixAtoms(mask=~free))
        else:
            atoms.set_constraint([FixCartesian(at, ~row) for at, row in enumerate(free) if not row.all()])
    _convert_units(atoms, columns, contents)
    set_calc_and_arrays(atoms, {REV_PROPERTY_NAME_MAP.get(name, name): v for name, v in columns.items()})
    return atoms


def _info(frame: TextFrame, protons: int) -> dict[str, Any]:
    """Build the frame's `info`. Only key=value pairs go to ASE, which would make True of each bare word."""
    info: dict[str, Any] = {}
    extended, words = xyz_parser.parse_comment(frame.comment)[1], frame.comment
    for pair in xyz_parser.PAIR.finditer(frame.comment):
        key = pair[1].strip('"')
        if STATE_KEYS.fullmatch(key):
            continue
        if extended:  # another key's value, such as a file's name, says nothing about this frame
            words = words.replace(pair[0], pair[2].strip("\"'") if key.lower() == "comment" else "", 1)
        if pair[2] and key.lower() not in ("properties", "lattice", "pbc", *_ENERGIES):
            with suppress(ValueError):
                info |= key_val_str_to_dict(f"{pair[1]}={pair[2]}")
    try:
        return info | stated_state(words, protons)
    except InputError as error:
        raise InputError(f"{frame.place(-1)} {quoted(words)}, {error}") from None


def _convert_units(atoms: Atoms, columns: dict[str, np.ndarray], contents: Contents) -> None:
    """Convert to eV and Å. Labels in an unknown unit, as in xtb's comments, are left out."""
    energies = {key: contents.energies[key][0] for key in _ENERGIES if key in contents.energies}
    stated = contents.stated_units(next(iter(energies), ""), "forces", Units())
    units, length = stated.otherwise(contents.convention), LENGTH[stated.length or "Angstrom"]
    atoms.positions *= length
    atoms.cell *= length
    forces = columns.pop("forces", None)
    if units.energy:
        for key, energy in energies.items():  # an infinite one stands for a NaN in the file
            atoms.info[key] = np.nan if np.isinf(energy) else energy * ENERGY[units.energy]
        # Beside Hartrees, forces are as often per Bohr as per Å.
        if forces is not None and (units.force or units.energy == "eV" or stated.length):
            factor = force_factor(units.force) if units.force else ENERGY[units.energy] / length
            columns["forces"] = forces * factor
    # These would be wrong in a file that is written from the converted frame.
    for key in [key for key in atoms.info if key.lower() in UNIT_KEYS]:
        del atoms.info[key]

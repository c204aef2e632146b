"""Sound frames with a mistake, and a user who follows the message. A benchmark runs this at length."""

import re
from dataclasses import replace

import numpy as np

from mlpexplorer import InputError
from mlpexplorer.data.interpreting import interpret
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.options import ReadOptions
from mlpexplorer.data.units import ASE_UNITS, ENERGY, LENGTH, Units, force_factor

# Energy, length, force, and whether the file holds gradients.
SYSTEMS = [
    ("Hartree", "Angstrom", "Hartree/Angstrom", False),
    ("Hartree", "Angstrom", "Hartree/Bohr", True),
    ("Hartree", "Bohr", "Hartree/Bohr", False),
    ("Rydberg", "Angstrom", "Rydberg/Angstrom", False),
    ("Rydberg", "Angstrom", "Rydberg/Bohr", False),
    ("Rydberg", "Bohr", "Rydberg/Bohr", False),
    ("kcal/mol", "Angstrom", "kcal/mol/Angstrom", False),
    ("kJ/mol", "Angstrom", "kJ/mol/Angstrom", False),
    ("kJ/mol", "nm", "kJ/mol/nm", False),
    ("meV", "Angstrom", "meV/Angstrom", False),
]
# The factors on the energy and on the forces of a spoilt frame.
FAULTS = {
    "gradients": (1, -1),
    "Hartree": (1 / ENERGY["Hartree"],) * 2,
    "kcal/mol": (1 / ENERGY["kcal/mol"],) * 2,
    "forces in Hartree/Bohr": (1, 1 / force_factor("Hartree/Bohr")),
    "zero forces": (1, 0),
    "zero energy": (0, 1),
}


def read(data, stated=None, gradients=None, skip_suspect=None, **units):
    """Read the numbers as those of an extended xyz file, whose convention is eV and Å."""
    contents = Contents(replace(data, energies=None, flat_forces=None), {"energy": data.energies})
    contents.convention, contents.stated = ASE_UNITS, stated or {}
    if data.flat_forces is not None:
        contents.forces["forces"] = data.flat_forces
    given = Units.parse(**{name.removesuffix("_unit"): unit for name, unit in units.items()})
    return interpret(contents, ReadOptions(given, gradients=gradients, skip_suspect=skip_suspect))


def written_in(data, energy, length, force, gradients):
    forces = data.flat_forces
    return replace(
        data,
        positions=data.positions / LENGTH[length],
        cells=data.cells / LENGTH[length],
        energies=data.energies / ENERGY[energy],
        flat_forces=None if forces is None else forces / force_factor(force) * (-1 if gradients else 1),
        stresses=None,
    )


def remedies(message):
    """Return the sets of options that a message offers, without the one that overrules it."""
    offered = re.split("If the file is right|To leave the stresses", message)[0]
    groups = re.findall(r'((?:\w+=(?:"[^"]+"|True|False)(?:, )?)+) \(--', offered)
    found = [re.findall(r'(\w+)="?([^",]+)', group) for group in groups]
    return [
        {name: {"True": True, "False": False}.get(value, value) for name, value in some} for some in found
    ]


def is_right(found, data):
    pairs = [(getattr(found, name), getattr(data, name)) for name in ("positions", "energies", "flat_forces")]
    return all(b is None or (a.shape == b.shape and np.allclose(a, b, equal_nan=True)) for a, b in pairs)


def follow(data, system):
    """Return what becomes of a user who has the frames in these units, and does as the message says."""
    file = written_in(data, *system)
    try:
        return "right" if is_right(read(file), data) else "wrong, no message"
    except InputError as error:
        offered = remedies(str(error))
    if any("UNIT" in options.values() for options in offered):
        return "asked"

    def works(options):
        try:
            found = read(file, **options)
        except InputError:
            return False
        return is_right(found, data) and not any("as you said" in text for text in found.source.warnings)

    if not any(map(works, offered)):
        return "wrong remedy"
    return "one remedy" if len(offered) == 1 else "among candidates"


def spoilt(data, frames, fault):
    energy, force = np.where(np.isin(np.arange(len(data)), frames)[:, None], FAULTS[fault], 1.0).T
    forces = None if data.flat_forces is None else data.flat_forces * force[data.owners, None]
    return replace(data, energies=data.energies * energy, flat_forces=forces, stresses=None)


def suspects(data):
    """Return the indices of the frames that are left out as suspect."""
    return set(range(len(data))) - set(read(data, skip_suspect=True).steps.tolist())

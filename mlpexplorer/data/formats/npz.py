"""NumPy archives. Nothing in them is ever unpickled."""

from pathlib import Path

import numpy as np

from mlpexplorer.data import limits
from mlpexplorer.data.formats.arrays import from_arrays
from mlpexplorer.data.formats.contents import UNIT_KEYS, Contents, note_units
from mlpexplorer.data.options import Options
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

_RMD17 = {"nuclear_charges", "coords", "energies", "forces"}


def read_npz(path: Path, options: Options) -> Contents:
    with path.open("rb") as file, np.load(file, allow_pickle=False) as archive:
        limits.check_bytes(sum(member.file_size for member in archive.zip.infolist()), path.stat().st_size)

        def load(key: str) -> np.ndarray:
            try:
                return np.asarray(archive[key])
            except ValueError as error:
                if "allow_pickle" not in str(error):
                    raise
                raise InputError(
                    f"Its {key} is an array of Python objects, and loading that could run code. "
                    "Save it as a numeric array, padded with element 0 if the frames differ in size."
                ) from None

        def text(key: str) -> str:
            try:
                values = load(key)
            except InputError:
                return ""
            return str(values.astype(str).item()) if values.size == 1 else ""

        contents = from_arrays(archive.files, load, options)
        for key in archive.files:
            if key.lower() in UNIT_KEYS:
                note_units(contents.stated, key, text(key))
        contents.description = text("theory") if "theory" in archive.files else ""
        if set(archive.files) >= _RMD17:
            contents.format, contents.convention = "rMD17 .npz", Units("kcal/mol", "Angstrom")
        else:
            contents.format = ".npz"
    return contents

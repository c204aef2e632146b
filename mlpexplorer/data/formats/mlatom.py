"""MLatom's text files: geometries, energies and gradients side by side in a folder.

Users name these files freely, so each is recognised by its first lines, and its name is its key.
"""

from itertools import islice
from pathlib import Path

import numpy as np

from mlpexplorer.data import limits
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.formats.arrays import count_mismatch
from mlpexplorer.data.formats.xyz import read_xyz
from mlpexplorer.data.formats.xyz_parser import TextFrame, is_number, parse_frames, text_frames
from mlpexplorer.data.parsing.contents import Contents, nan_to_inf, open_text
from mlpexplorer.data.parsing.options import NONE, ReadOptions, label_kind, spell
from mlpexplorer.data.parsing.tables import CutShortError, read_table
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

_SUFFIXES = {".dat", ".txt", ".xyz", ".en", ".grad", ""}


def mlatom_files(folder: Path) -> dict[str, list[Path]]:
    """Sort the folder's text files by what they hold: "geometry", "energy" or "forces"."""
    files: dict[str, list[Path]] = {"geometry": [], "energy": [], "forces": []}
    for file in sorted(folder.iterdir()):
        if file.is_file() and file.suffix.lower() in _SUFFIXES and (kind := _kind(file)):
            files[kind].append(file)
    return files


def read_mlatom(geometries: Path, options: ReadOptions) -> Contents:
    contents = read_xyz(geometries, options)
    if contents.energies or contents.cut_short or options.energy_key == NONE:
        return contents
    files = mlatom_files(geometries.parent)
    for kind, key, labels in [
        ("energy", options.energy_key, contents.energies),
        ("forces", options.forces_key, contents.forces),
    ]:
        faults = []
        for file in files[kind]:
            contents.keys.append(file.name)
            if key is None or key.lower() == file.name.lower():
                limits.check_bytes(file.stat().st_size)
                try:
                    labels[file.name] = (_energies if kind == "energy" else _vectors)(file, contents.geometry)
                except InputError as error:
                    faults.append(error)
        if faults and not labels:
            raise faults[0]
        contents.warnings += [f"{fault} That file is not used." for fault in faults]
    # With several sets in one folder, equal lengths do not show which labels are whose.
    if len(files["geometry"]) > 1 and contents.energies and not options.energy_key:
        raise InputError(
            f"Its folder has several geometry files. Name its energies ({', '.join(contents.energies)}) "
            f"with {spell(energy_key='FILE')}, or pass {spell(energy_key=NONE)} for the geometries alone."
        )
    if contents.energies:
        contents.format, contents.convention, contents.gradients = "MLatom", Units(), True
    return contents


def _energies(file: Path, frames: Dataset) -> np.ndarray:
    values = read_table(file)
    if values.shape[1] > 1:
        raise InputError(f"{file.name} should have one energy on each line.")
    if len(values) != len(frames):
        raise InputError(count_mismatch(file.name, len(values), len(frames)))
    return nan_to_inf(values[:, 0])


def _vectors(file: Path, frames: Dataset) -> np.ndarray:
    blocks: list[TextFrame] = []
    try:
        with open_text(file) as text:
            blocks.extend(text_frames(text))  # which keeps the frames before an error
        if not blocks:
            raise InputError("It is empty.")
        symbols = [("symbol", "U1", (1,))] * (len(blocks[0].rows[0].split()) == 4)
        vectors = parse_frames(blocks, [*symbols, ("vector", "f8", (3,))])[0]["vector"]
    except CutShortError as error:
        raise InputError(
            f"Frame {len(blocks)} (counting from 0) of {file.name} is cut short: {error}."
        ) from None
    except InputError as error:
        raise InputError(f"In {file.name}: {error}") from None
    if len(blocks) != len(frames):
        raise InputError(count_mismatch(file.name, len(blocks), len(frames)))
    for block, size in zip(blocks, frames.sizes, strict=True):
        if len(block.rows) != size:
            raise InputError(
                f"Frame {block.index} (counting from 0) has {size} atoms, "
                f"but {len(block.rows)} in {file.name}."
            )
    return vectors


def _kind(file: Path) -> str | None:
    with open_text(file) as text:
        lines = [line.partition("#")[0].split() for line in text.read(10_000).splitlines()]
    lines = lines[next((index for index, words in enumerate(lines) if words), 0) :]
    if len(lines) > 2 and len(lines[0]) == 1 and lines[0][0].isdecimal() and len(lines[2]) > 2:
        return "forces" if len(lines[2]) == 3 or label_kind(file.name) == "forces" else "geometry"
    rows = list(islice(filter(None, lines), 20))
    # A heading or a bad line still makes it an energy file, so that reading it names the fault.
    numbers = [row[0] for row in rows if len(row) == 1 and is_number(row[0]) and not row[0].isdecimal()]
    if 2 * len(numbers) > len(rows):
        return "energy"
    # An empty or garbled file of labels must not pass for no file.
    return label_kind(file.stem) if file.suffix.lower() == ".dat" else None

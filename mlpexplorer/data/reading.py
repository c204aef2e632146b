"""Reading any supported file as a Dataset in eV and Å."""

import logging
from collections.abc import Sequence
from pathlib import Path

from mlpexplorer.data import limits
from mlpexplorer.data.catalogue import locate
from mlpexplorer.data.dataset import Dataset
from mlpexplorer.data.files import check_regular, parsing
from mlpexplorer.data.formats.ase_dataset import read_ase_dataset
from mlpexplorer.data.formats.deepmd import read_deepmd
from mlpexplorer.data.formats.detection import file_format, unrecognised
from mlpexplorer.data.formats.mlatom import mlatom_files, read_mlatom
from mlpexplorer.data.formats.n2p2 import read_n2p2
from mlpexplorer.data.formats.npz import read_npz
from mlpexplorer.data.formats.xyz import read_xyz
from mlpexplorer.data.gathering.names import Paths, as_words
from mlpexplorer.data.interpreting import interpret
from mlpexplorer.data.parsing.contents import Contents
from mlpexplorer.data.parsing.options import NONE, ReadOptions, split_elements
from mlpexplorer.data.parsing.packed import CUT_SHORT, unpacked
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.units import Units
from mlpexplorer.errors import InputError

_log = logging.getLogger(__name__)
_READERS = {"deepmd": read_deepmd, "mlatom": read_mlatom, "n2p2": read_n2p2, "npz": read_npz, "xyz": read_xyz}


def read_dataset(
    path: Paths,
    *,
    format: str | None = None,
    energy_unit: str | None = None,
    force_unit: str | None = None,
    length_unit: str | None = None,
    energy_key: str | None = None,
    forces_key: str | None = None,
    gradients: bool | None = None,
    elements: Sequence[str] | str | None = None,
    skip_incomplete: bool = False,
    skip_suspect: bool | None = None,
) -> Dataset:
    """Read labelled structures, check their units and sign, and convert them to eV and Å.

    The keywords describe the file, and override what it says. Most files need none of them.

    Args:
        path: A file, which may be compressed; a DeePMD or MLatom folder; or a name such as "ethanol-xtb" or
            "md17-aspirin". An MD17 set is downloaded once.
        format: One of ASE's names, such as "vasp-out", or "npz", "hdf5", "deepmd", "mlatom" or "n2p2". It is
            needed only if neither the contents nor the name tell the format.
        energy_unit: The file's unit of energy: "eV", "meV", "kcal/mol", "kJ/mol", "Hartree" or "Rydberg".
        force_unit: The file's unit of force, such as "Hartree/Bohr". If the file states none, the default
            is its unit of energy per its unit of length.
        length_unit: The file's unit of length: "Angstrom", "Bohr" or "nm".
        energy_key: The key of the energies, for a file with several. "none" reads the geometries alone.
        forces_key: The key of the forces, for a file with several. "none" leaves the forces out.
        gradients: Whether the file holds minus the forces. By default, the key and the format decide.
        elements: The elements of the atom types in order, such as "Ge,Te" or `["Ge", "Te"]`, for a DeePMD,
            VASP 4 or LAMMPS file that only numbers them.
        skip_incomplete: Whether to leave out the frames that are cut short or lack a value.
        skip_suspect: Whether to leave out or keep the frames whose labels do not fit the others.

    Returns:
        The frames, without those whose SCF did not converge. Its `source` says how the file was interpreted.

    Raises:
        InputError: The file is damaged, is ambiguous, or contradicts its units. The message names any
            keyword that would settle it.
    """
    given = Units.parse(energy_unit, length_unit, force_unit)
    options = ReadOptions(
        given, energy_key, forces_key, gradients, split_elements(elements), skip_incomplete, format, skip_suspect
    )
    (path,) = as_words(path)
    file, published = locate(path)
    try:
        with parsing(), unpacked(file) as (plain, whole):
            contents = _read_contents(plain, file.parent, options)
        contents.cut_short = contents.cut_short or ("" if whole else CUT_SHORT)
        contents.convention = published.otherwise(contents.convention)
        dataset = interpret(contents, options)
    except InputError as error:
        raise InputError(f"{path}: {error}") from error.__cause__
    for warning in contents.warnings:
        _log.warning("%s: %s", path, warning)
    origin: dict[str, object] = {"path": str(file if Path(path).expanduser().exists() else path)}
    origin |= {"energy_unit": energy_unit, "force_unit": force_unit, "length_unit": length_unit}
    origin |= {"energy_key": energy_key, "forces_key": forces_key, "format": format, "gradients": gradients}
    origin |= {"elements": options.elements, "skip_incomplete": skip_incomplete or None}
    object.__setattr__(dataset, "origin", {key: value for key, value in origin.items() if value is not None})
    return dataset


def _read_contents(path: Path, folder: Path, options: ReadOptions) -> Contents:
    """Run the reader for the format. `path` is unpacked, and `folder` holds the original file."""
    if not path.is_dir():
        check_regular(path)
    format = file_format(path, options.format)
    if format == "hdf5":
        from mlpexplorer.data.formats.hdf5 import read_hdf5  # h5py is slow to import

        return read_hdf5(path, options)
    if path.is_dir() and format in ("", "mlatom"):
        path, format = _mlatom_geometries(path), "mlatom"
    limits.check_bytes(path.stat().st_size)
    if not options.format and _is_mlatom(path, format, options):
        format = "mlatom"
    if format in _READERS:
        return _READERS[format](path, options)
    if not format:
        raise unrecognised()
    needs_forces = NONE not in (options.energy_key, options.forces_key)
    request = Request(path, format, folder, options.elements, needs_forces=needs_forces)
    return read_ase_dataset(request, options)


def _mlatom_geometries(folder: Path) -> Path:
    geometries = mlatom_files(folder)["geometry"]
    if len(geometries) == 1:
        return geometries[0]
    names = [file.name for file in geometries or sorted(folder.iterdir())[:20]]
    raise InputError(
        "This folder is neither DeePMD's, with a type.raw, nor MLatom's, with one file of geometries. "
        + (f"Name a file in it: {', '.join(names)}." if names else "It is empty.")
    )


def _is_mlatom(path: Path, format: str, options: ReadOptions) -> bool:
    """Return whether the labels of these geometries are in the files beside them."""
    if path.suffix.lower() == ".dat":
        files = mlatom_files(path.parent)
        if path in files["geometry"]:
            return True
        if files["geometry"] and path in files["energy"] + files["forces"]:
            raise InputError(f"It holds labels alone. Name their geometries, {files['geometry'][0].name}.")
    return format == "xyz" and bool(options.energy_key) and (path.parent / str(options.energy_key)).is_file()

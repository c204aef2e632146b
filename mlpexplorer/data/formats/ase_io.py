"""Reading any file as ase.Atoms, with ASE's readers, or with ours where those go wrong."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from io import StringIO
from pathlib import Path
from typing import Any

import ase.db
import ase.io
from ase import Atoms
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io.formats import ioformats
from ase.io.vasp import set_constraints

from mlpexplorer.data.dataset import state_info
from mlpexplorer.data.files import parsing
from mlpexplorer.data.formats.xyz_atoms import read_xyz_atoms
from mlpexplorer.data.inputs import PROGRAMS, read_input
from mlpexplorer.data.inputs.geometry import freeze
from mlpexplorer.data.outputs import (
    cp2k,
    espresso,
    gaussian,
    gpaw,
    lammps,
    orca,
    outcar,
    training_sets,
    vasp,
    vasp_sets,
)
from mlpexplorer.data.outputs.atom_types import drop_standard_masses
from mlpexplorer.data.parsing.atom_counts import check_count, check_counts
from mlpexplorer.data.parsing.contents import open_text
from mlpexplorer.data.parsing.request import UNCONVERGED, Request, mark_unconverged
from mlpexplorer.data.parsing.steps import Step, UnfinishedError
from mlpexplorer.data.parsing.tables import CutShortError
from mlpexplorer.errors import InputError

DATABASES = ("db", "json")
STEP_READERS: dict[str, Callable[[Request], Iterable[Step]]] = {
    "aenet-xsf": training_sets.read_aenet,
    "cp2k-out": cp2k.read_cp2k_output,
    "espresso-out": espresso.read_pw_output,
    "lammps-dump-text": lammps.read_dump,
    "mtp-cfg": training_sets.read_mtp,
    "orca-engrad": orca.read_engrad,
    "orca-output": orca.read_orca_output,
    "vasp-ml-ab": vasp_sets.read_ml_ab,
    "vasp-out": outcar.read_outcar,
    "vasp-xml": vasp_sets.read_vasprun,
}


def read_atoms(request: Request) -> Iterator[Atoms]:
    """Yield the frames. A bad file raises whatever its library raises, after the frames before the fault."""
    check_counts(request)
    yield from _READERS.get(request.format, _with_ase)(request)


def open_database(request: Request) -> Any:
    if request.format == "json":
        return ase.db.connect(StringIO(request.text()), type="json", use_lock_file=False, serial=True)
    kind = "extract_from_name" if request.path.suffix == ".aselmdb" else "db"
    return ase.db.connect(request.path.absolute(), type=kind, use_lock_file=False, serial=True)


def _with_ase(request: Request) -> Iterator[Atoms]:
    format = ioformats[request.format]
    # Under MPI, `parallel` would make every rank wait for the first.
    options: dict[str, Any] = {"index": request.index, "format": request.format, "parallel": False}
    if format.acceptsfd or request.format == "aims":
        with request.path.open("rb") if format.isbinary else open_text(request.path) as file:
            yield from ase.io.iread(file, **options) if format.acceptsfd else format.read(file)
    else:  # absolute, since ASE takes a name that starts with "postgres" or "mysql" for a server
        yield from ase.io.iread(request.path.absolute(), do_not_split_by_at_sign=True, **options)


def _database(request: Request) -> Iterator[Atoms]:
    database = open_database(request)
    chosen = {"offset": max(database.count() - 1, 0), "limit": 1} if request.last else {}
    for row in database.select(**chosen):
        atoms = row.toatoms()
        atoms.info.update({**row.key_value_pairs, **row.data})
        yield atoms


def _eon(request: Request) -> Iterator[Atoms]:
    for atoms in _with_ase(request):
        atoms.pbc = True  # as eOn's box always is
        atoms.set_constraint([fixed for fixed in atoms.constraints if len(fixed.index)])
        yield drop_standard_masses(atoms)


def _from_steps(request: Request) -> Iterator[Atoms]:
    steps: deque[Step] = deque(maxlen=1 if request.last else None)
    try:
        steps.extend(STEP_READERS[request.format](request))
    except CutShortError as error:
        if not steps or not isinstance(error, UnfinishedError):  # a killed job's finished steps are sound
            raise InputError(f"It is cut short: {error}.") from None
    start = vasp.structure_beside(request) if request.format == "vasp-out" else None
    for step in steps:
        check_count(request, len(step.numbers), request.path.stat().st_size)
        atoms = Atoms(step.numbers, step.positions, cell=step.cell, pbc=step.pbc)
        if step.frozen is not None and request.format == "vasp-xml":
            set_constraints(atoms, step.frozen)  # along the cell's vectors
        elif step.frozen is not None:
            freeze(atoms, step.frozen)
        elif start and list(start.numbers) == list(atoms.numbers):
            atoms.set_constraint([constraint.copy() for constraint in start.constraints])
        if step.cell is None:
            atoms.info = state_info(step.charge, step.multiplicity)
        else:  # a periodic code's defaults say nothing of what the user wants
            atoms.info = state_info(
                step.charge or None, None if step.multiplicity == 1 else step.multiplicity
            )
        results: dict[str, Any] = {key: step.energies.get(key) for key in ("energy", "free_energy")}
        results |= {"forces": step.forces, "stress": step.stress, "magmoms": step.magmoms}
        if any(value is not None for value in results.values()):
            atoms.calc = SinglePointCalculator(atoms, **results)
        yield mark_unconverged(atoms, step.failure)


_READERS: dict[str, Callable[[Request], Iterable[Atoms]]] = {
    **dict.fromkeys(DATABASES, _database),
    **dict.fromkeys(PROGRAMS, lambda request: read_input(request.path, request.format)),
    **dict.fromkeys(STEP_READERS, _from_steps),
    "eon": _eon,
    "gaussian-out": gaussian.read_gaussian_output,
    "gpaw-out": gpaw.read_gpaw_output,
    "lammps-data": lammps.read_data_file,
    "vasp": vasp.read_poscar,
    "xyz": read_xyz_atoms,
}


def unconverged_steps(path: Path, format: str) -> dict[int, str]:
    """Return why the SCF failed, by step, in an uncompressed output. `format` is ASE's name for it."""
    with parsing(f"Cannot read {path}"):
        request = Request(path, format, path.parent, needs_forces=False)
        if format == "vasp-out":
            return outcar.scf_failures(request.data())
        frames = read_atoms(request)
        return {at: atoms.info[UNCONVERGED] for at, atoms in enumerate(frames) if UNCONVERGED in atoms.info}

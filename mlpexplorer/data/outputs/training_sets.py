"""The training sets of two fitting programs: MLIP's .cfg for moment tensor potentials, and aenet's XSF."""

import re
from collections.abc import Iterator

import numpy as np

from mlpexplorer.data.outputs.atom_types import element_number, numbers_of_types
from mlpexplorer.data.parsing.atom_counts import check_count
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.steps import Step
from mlpexplorer.data.parsing.tables import (
    CutShortError,
    ends_mid_row,
    in_frame,
    named_columns,
    numbers_in,
)
from mlpexplorer.errors import InputError

_CFG_FIELD = re.compile(
    rb"(?im)^[ \t]*+(Size|Supercell|AtomData:|Energy|PlusStress:|Stress:|Virial:|Features?:?)(?=\s)"
)
# PlusStress is the virial, in eV. MLIP takes the Stress of its first version for minus that.
_CFG_SIGNS = {b"plusstress:": -1, b"stress:": 1}
_VOIGT = b"xx yy zz yz xz xy".split()
_XSF_ENERGY = re.compile(rb"(?i)#[ \t]*+total energy[ \t]*+=")
_XSF_FIELD = re.compile(rb"(?m)^[ \t]*+(CRYSTAL|SLAB|POLYMER|MOLECULE|PRIMVEC|CONVVEC|PRIMCOORD|ATOMS)\b")
_XSF_PERIODS = {b"CRYSTAL": 3, b"SLAB": 2, b"POLYMER": 1, b"MOLECULE": 0}


def read_mtp(request: Request) -> Iterator[Step]:
    blocks = request.data().split(b"BEGIN_CFG")[1:]
    for at, block in enumerate(blocks):
        body, end, _ = block.partition(b"END_CFG")
        if not end and at + 1 == len(blocks):
            raise CutShortError("it has no END_CFG")
        with in_frame(at):
            if not end:
                raise InputError("It has no END_CFG.")
            step = _configuration(request, body)
        step.numbers = numbers_of_types(request, step.numbers, "It only numbers its types")
        yield step


def _configuration(request: Request, body: bytes) -> Step:
    """Read one frame. Its `numbers` are the types, from 0."""
    parts = _CFG_FIELD.split(body)
    fields = {name.lower(): text for name, text in zip(parts[1::2], parts[2::2], strict=True)}
    heading, _, rows = fields.get(b"atomdata:", b"").partition(b"\n")
    names, words = heading.split(), rows.split()
    size = int(numbers_in(fields.get(b"size", b""), 1, "Size")[0])
    check_count(request, size, len(body))
    if not names or len(words) != size * len(names):
        raise InputError(f"Its AtomData should have {size:,} rows of {len(names)} columns.")

    def columns(*wanted: bytes) -> np.ndarray | None:
        return named_columns(words, names, wanted)

    vectors = fields.get(b"supercell", b"")
    periods = min(len(vectors.split()) // 3, 3)  # a slab has two vectors, and a molecule has none
    cell = np.zeros((3, 3))
    cell[:periods] = numbers_in(vectors, 3 * periods, "Supercell").reshape(-1, 3)
    if (positions := columns(b"cartes_x", b"cartes_y", b"cartes_z")) is None:
        if (scaled := columns(b"direct_x", b"direct_y", b"direct_z")) is None or periods < 3:
            raise InputError("It has no positions.")
        positions = scaled @ cell
    if b"ghost" in names and b"true" in words:
        raise InputError("It has ghost atoms, which are not supported.")
    types = columns(b"type")
    step = Step(np.zeros(size) if types is None else types[:, 0], positions, cell)
    step.pbc, step.forces = tuple(axis < periods for axis in range(3)), columns(b"fx", b"fy", b"fz")
    if b"energy" in fields:
        step.energies["energy"] = float(numbers_in(fields[b"energy"], 1, "Energy")[0])
    for name, sign in _CFG_SIGNS.items():
        if name in fields and (volume := abs(np.linalg.det(cell))):
            heading, _, row = fields[name].partition(b"\n")
            if (stress := named_columns(row.split(), heading.split(), _VOIGT)) is None or len(stress) != 1:
                raise InputError("Its stress should have the six columns xx, yy, zz, yz, xz and xy.")
            step.stress = sign * stress[0] / volume
    if b"VASP_not_converged" in body:
        step.failure = "it is marked as VASP_not_converged"
    return step


def read_aenet(request: Request) -> Iterator[Step]:
    """Read XSF with the energy in a comment. Its forces are in eV/Å, where XSF's own are in Hartree/Å."""
    blocks = _XSF_ENERGY.split(request.data())[1:]  # files may have been joined
    for at, block in enumerate(blocks):
        if at + 1 == len(blocks) and ends_mid_row(block):
            raise CutShortError("the file ends in the middle of its last line")
        with in_frame(at):
            step = _xsf(block)
        yield step


def _xsf(block: bytes) -> Step:
    comment, _, rest = block.partition(b"\n")
    energy, *unit = comment.split() or [b""]
    if unit and unit[0].lower() != b"ev":
        raise InputError("Its total energy should be in eV, as aenet has it.")
    parts = _XSF_FIELD.split(re.sub(rb"#.*", b"", rest))
    fields = dict(zip(parts[1::2], parts[2::2], strict=True))
    rows = [row.split() for row in fields.get(b"PRIMCOORD", fields.get(b"ATOMS", b"")).splitlines()]
    rows = [row for row in rows if row]
    size = int(numbers_in(rows.pop(0)[0], 1, "count")[0]) if rows and b"PRIMCOORD" in fields else len(rows)
    if not rows or len(rows) != size or {len(row) for row in rows} not in ({4}, {7}):
        raise InputError(f"It should have {size:,} atoms, each with an element, a position and any force.")
    words = [word for row in rows for word in row[1:]]
    table = numbers_in(b" ".join(words), len(words), "atoms").reshape(size, -1)
    numbers = np.array([element_number(row[0].decode(errors="replace"), digits=True) for row in rows])
    step = Step(numbers, table[:, :3], forces=table[:, 3:] if table.shape[1] == 6 else None)
    step.energies["energy"] = float(numbers_in(energy, 1, "total energy")[0])
    if b"PRIMVEC" in fields or b"CRYSTAL" in fields:
        step.cell = numbers_in(fields.get(b"PRIMVEC", b""), 9, "PRIMVEC").reshape(3, 3)
        periods = next((count for name, count in _XSF_PERIODS.items() if name in fields), 3)
        step.pbc = tuple(axis < periods for axis in range(3))
    return step

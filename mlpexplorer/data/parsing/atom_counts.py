"""Refusing headers that promise more atoms than their file could hold.

Many of ASE's readers take memory for the promised number before they read the first atom.
"""

import re
from math import prod

from mlpexplorer.data.parsing.request import Request, find_all
from mlpexplorer.errors import InputError

_LEAST_BYTES = 5  # for an atom: three digits, and the gaps between them
_ALONE = rb"[\r\n][ \t]*(\d[\d \t]*)(?=[\r\n])"  # a line of whole numbers

# A pattern for the atom counts of each format. The numbers in one match are added up.
_COUNTS = {
    "abinit-in": rb"(?i)(?:natom|ntypat)\s+(\d+)|(\d+)\*",
    "aims-output": rb"Number of atoms +: +(\d+)",
    "cfg": rb"(?:Number of particles|entry_count) *= *(\d+)",
    "crystal": _ALONE,
    "cube": rb"\A(?:.*\n){2}\s*-?(\d+)",
    "dlp-history": rb"timestep +\d+ +(\d+)",
    "eon": rb"\A(?:.*\n){7}([\d \t]+)",
    "gen": rb"\A\D*(\d+)",
    "gromacs": rb"\A.*\n\s*(\d+)",
    "jsv": rb"(?:asym|natom)\s+(\d+)",
    "lammps-data": rb"[\r\n][ \t]*(\d+)[ \t]+atom",
    "struct_out": _ALONE,
    "vasp": rb"\A(?:.*\n){5}(?:[ \t]*[^\d\s].*\n)?([\d \t]+)",
    "vasp-xdatcar": _ALONE,
    "xsf": rb"PRIMCOORD.*\s+(\d+)",
}
# ASE's own formats give each array a shape, and each string a width.
_SHAPE = rb'ndarray_*"\s*:\s*\[\s*\[([\d,\s]*)\]\s*,\s*"(?:[<>|=]?[USV](\d+))?'


def check_counts(request: Request) -> None:
    size = request.path.stat().st_size
    if request.format in ("db", "json", "traj"):
        if (values := _largest(request, _SHAPE, multiply=True)) > size:
            raise InputError(f"It is damaged: it gives an array {values:,} values, but has {size:,} bytes.")
    elif request.format in _COUNTS and (atoms := _largest(request, _COUNTS[request.format])):
        check_count(request, atoms, size)


def check_count(request: Request, atoms: int, size: int) -> None:
    """Refuse a frame of no atoms, or of more than `size` bytes could hold."""
    if atoms < 1:
        raise InputError("It gives no atoms.")
    if atoms > size // _LEAST_BYTES:
        raise InputError(
            f"It gives {atoms:,} atoms, but has only {size:,} bytes. Correct the number of atoms."
        )
    if atoms > request.largest:
        raise InputError(f"It gives {atoms:,} atoms, over the limit of {request.largest:,}.")


def _largest(request: Request, pattern: bytes, multiply: bool = False) -> int:
    found = (re.findall(rb"\d+", b" ".join(groups)) for groups in set(find_all(request.path, pattern)))
    return max(((prod if multiply else sum)(map(int, numbers)) for numbers in found), default=0)

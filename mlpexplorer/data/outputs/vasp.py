"""VASP's POSCAR and CONTCAR, and what its outputs share: the verdict on an SCF, the charge and the stress."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from io import StringIO
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.data import atomic_numbers
from ase.io.vasp import get_atomtypes, read_vasp

from mlpexplorer.data.files import parsing
from mlpexplorer.data.outputs.atom_types import ask_for_elements, type_symbols
from mlpexplorer.data.parsing.atom_counts import check_counts
from mlpexplorer.data.parsing.packed import SUFFIXES, unpacked
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.stresses import KBAR
from mlpexplorer.data.parsing.tables import plain_numbers
from mlpexplorer.errors import InputError


def files_named(folder: Path, *names: str) -> list[Path]:
    """List these files in order, compressed or not. VASP leaves an empty CONTCAR until a step is done."""
    files = (folder / f"{name}{suffix}" for name in names for suffix in ("", *SUFFIXES))
    return [file for file in files if file.is_file() and file.stat().st_size > 2]


def read_poscar(request: Request) -> list[Atoms]:
    """Give ASE a tidied file, since it would guess elements from any title, and miss a flag "f"."""
    title, *lines = (re.split("[!#]", line)[0] for line in request.text().split("\n"))
    cell, lines = lines[:4], lines[4:]
    labels = [] if lines[0].split()[0].isdecimal() else lines.pop(0).split()
    counts = [int(word) for word in re.split(r"[^\d\s]", lines.pop(0))[0].split()]
    if len(labels) < len(counts) and (labels or not (labels := _unnamed_types(request, title, counts))):
        raise ask_for_elements(len(counts), "It does not name the element of each count of atoms")
    symbols = type_symbols([without_potential(label) for label in labels[: len(counts)]], len(counts))
    modes = lines[: 1 + lines[0].lstrip().lower().startswith("s")]
    rows = [row for row in lines[len(modes) :][: sum(counts)] if row.strip()]
    if len(rows) < sum(counts):
        raise InputError(f"It is cut short: it has {len(rows)} of its {sum(counts)} atoms.")
    rows = [re.sub(r"(?i)(?<!\S)\.?f(alse)?\.?(?!\S)", "F", row) for row in rows]
    tidy = ["", *cell, " ".join(symbols), " ".join(map(str, counts)), *modes, *rows, ""]
    return [read_vasp(StringIO(plain_numbers("\n".join(tidy))))]


def without_potential(label: str) -> str:
    """Reduce Cu_pv/6a2f546d to Cu, and H.75 to H."""
    return re.split(r"[_/.]", label)[0]


def _unnamed_types(request: Request, title: str, counts: list[int]) -> Sequence[str]:
    """Find VASP 4's elements. They are in the POTCAR, which in an NEB lies above the images' folders."""
    if request.elements:
        return type_symbols(request.elements, len(counts))
    files = files_named(request.folder, "POTCAR", "OUTCAR")
    if request.folder.name.isdecimal():
        files += files_named(request.folder.parent, "POTCAR")
    for file in files:
        with suppress(InputError), parsing(), unpacked(file) as (plain, _):
            if len(symbols := get_atomtypes(plain)) == len(counts):
                return symbols
    return _title_symbols(title, counts)


def _title_symbols(title: str, counts: list[int]) -> list[str]:
    """Read the elements from a title such as "Cu Ag" or "Cu8Ag", but not from "Ag on Cu(100)"."""
    words = [without_potential(word) for word in title.replace(",", " ").split()]
    if len(words) == len(counts) and set(words) <= atomic_numbers.keys():
        return words
    formula = "".join(title.split())
    parts = re.findall(r"([A-Z][a-z]?)(\d*)", formula)
    symbols, amounts = [symbol for symbol, _ in parts], [int(amount or 1) for _, amount in parts]
    if "".join(map("".join, parts)) != formula or not set(symbols) <= atomic_numbers.keys():
        return []
    if re.search("[1-9]", formula):  # perhaps of one formula unit
        amounts = [amount * (sum(counts) // sum(amounts)) for amount in amounts]
    if amounts == counts:
        return symbols
    if sorted(amounts) == sorted(set(counts)) and len(amounts) == len(counts):
        return [symbols[amounts.index(count)] for count in counts]
    return []


def structure_beside(request: Request) -> Atoms | None:
    """Read the CONTCAR or POSCAR beside an OUTCAR, since only that says which atoms are fixed."""
    for file in files_named(request.folder, "CONTCAR", "POSCAR"):
        with suppress(InputError), parsing(), unpacked(file) as (plain, _):
            check_counts(poscar := replace(request, path=plain, format="vasp"))
            return read_poscar(poscar)[0]
    return None


@dataclass(frozen=True)
class ScfLimits:
    nelm: float
    ediff: float
    version: float

    def failure(self, iterations: int, changes: list[float]) -> str:
        """Return why an SCF with these last changes of energy failed, or "" if it did not."""
        # Before version 6, VASP says "EDIFF is reached" whatever stopped it, so only a clear case counts.
        tolerance = self.ediff * (1.0 if self.version >= 6 else 0.5)
        converged = bool(changes) and all(abs(change) < tolerance for change in changes)
        return self.reason(iterations) if 0 < self.nelm <= iterations and not converged else ""

    @staticmethod
    def reason(iterations: int) -> str:
        return f"VASP's SCF stopped after {iterations} iterations (NELM), short of EDIFF"


def electronic_state(
    counts: list[int], valences: list[float], electrons: float, unpaired: float
) -> tuple[float | None, float | None]:
    """Return the charge from NELECT, and the multiplicity if NUPDOWN fixes it."""
    types = list(zip(counts, valences, strict=False))
    charge = sum(count * valence for count, valence in types) - electrons
    # The valences have two decimals, which is not exact for the pseudo-hydrogens that cap a surface.
    if abs(charge) <= 0.005 * sum(count for count, valence in types if valence % 1):
        charge = 0.0
    known = electrons > 0 and len(types) == len(counts) and np.isfinite(charge)
    return round(charge, 3) + 0.0 if known else None, unpaired + 1 if 0 <= unpaired <= electrons else None


def from_kbar(values: list[float]) -> np.ndarray | None:
    """Convert VASP's xx, yy, zz, xy, yz and zx, which are positive under compression."""
    return -KBAR * np.array(values)[[0, 1, 2, 4, 5, 3]] if len(values) == 6 else None


def real(text: bytes) -> float:
    try:
        return float(text)
    except ValueError:  # Fortran prints asterisks for what does not fit
        return float("nan")

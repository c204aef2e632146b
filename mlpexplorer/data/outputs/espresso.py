"""The output of Quantum ESPRESSO's pw.x."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np
from ase.io.espresso import label_to_symbol, units  # pw.x has the constants of CODATA 2006

from mlpexplorer.data.outputs.atom_types import element_number
from mlpexplorer.data.parsing.atom_counts import check_count
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.steps import PERIODIC, Step
from mlpexplorer.data.parsing.stresses import tensor
from mlpexplorer.data.parsing.tables import lines_after, numbers_in, occurrences
from mlpexplorer.errors import InputError

_RYDBERG, _BOHR = units["Ry"], units["Bohr"]
_ENERGY = re.compile(rb"\n!!? +total energy *= *(\S+) Ry")
_ROUNDING = 1.5  # the accuracy and its threshold are printed with as little as one digit


@dataclass
class _Run:
    start: Step  # the latest structure, without results
    alat: float  # Å
    threshold: float  # Ry


def read_pw_output(request: Request) -> Iterator[Step]:
    """Yield the steps in which an SCF came to an end. Joined outputs hold several runs."""
    text = request.data()
    first, done = None, False
    for start, stop in pairwise([*occurrences(text, b"Program PWSCF"), len(text)]):
        # A move's cell comes before its positions.
        head, *moves = text[start:stop].split(b"\nATOMIC_POSITIONS")
        if b"positions (alat units)" not in head:
            continue
        run = _header(request, head)
        first = first or run.start
        for before, piece in zip([b"", head, *moves], [head, *moves], strict=False):
            if (energies := _ENERGY.findall(piece)) or b"convergence NOT achieved" in piece:
                if before:
                    _move(run, before, piece)
                done = True
                yield _results(run, piece, energies, request)
    if first is None:
        raise InputError("It ends before pw.x lists its atoms.")
    if not done:
        yield replace(first, failure="pw.x finished no SCF")


def _header(request: Request, text: bytes) -> _Run:
    def setting(name: bytes, default: float = np.nan) -> float:
        at = text.find(name)
        return float(lines_after(text, at, 0, 1).split(b"=")[1].split()[0]) if at >= 0 else default

    check_count(request, size := int(setting(b"number of atoms/cell", 0)), len(text))
    alat = setting(b"celldm(1)=") * _BOHR  # which has more digits than the lattice parameter
    axes = re.findall(rb"= \(([^)]*)\)", lines_after(text, text.find(b"crystal axes:"), 1, 3))
    sites = lines_after(text, text.find(b"positions (alat units)"), 1, size)
    labels = re.findall(rb"(?<!\S)(\S++) ++tau\(", sites)
    positions = numbers_in(b" ".join(re.findall(rb"= \(([^)]*)\)", sites)), 3 * size, "positions")
    cell = numbers_in(b" ".join(axes), 9, "cell").reshape(3, 3)
    numbers = np.array([_element(label) for label in labels]).reshape(size)
    step = Step(numbers, alat * positions.reshape(size, 3), alat * cell, PERIODIC)
    if (at := text.find(b"atomic species   valence")) >= 0:
        rows = lines_after(text, at, 1, len(set(labels))).splitlines()
        valences = {words[0]: float(words[1]) for row in rows if len(words := row.split()) > 1}
        charge = sum(valences.get(label, np.nan) for label in labels) - setting(b"number of electrons")
        step.charge = round(charge, 2) + 0.0 if np.isfinite(charge) else None
    if fixed := re.search(rb"\(up: *([\d.]+), down: *([\d.]+)\)", text):  # with tot_magnetization
        step.multiplicity = round(abs(float(fixed[1]) - float(fixed[2])), 2) + 1
    threshold = re.search(rb"  (?:scf )?convergence threshold *= *(\S+)", text)
    return _Run(step, alat, float(threshold[1]) if threshold else np.inf)


@lru_cache(maxsize=256)
def _element(label: bytes) -> int:
    return element_number(label_to_symbol(label.decode()))


def _move(run: _Run, before: bytes, piece: bytes) -> None:
    """Take the cell at the end of the piece before, and the positions at the start of this one."""
    size, cell = len(run.start.numbers), np.asarray(run.start.cell)
    lengths = {b"angstrom": 1.0, b"bohr": _BOHR, b"alat": run.alat}
    if (at := before.rfind(b"\nCELL_PARAMETERS")) >= 0:
        unit = lines_after(before, at + 1, 0, 1)
        scale = float(alat[1]) * _BOHR if (alat := re.search(rb"alat *= *([\d.]+)", unit)) else None
        scale = scale or next((length for name, length in lengths.items() if name in unit), run.alat)
        cell = scale * numbers_in(lines_after(before, at + 1, 1, 3), 9, "cell").reshape(3, 3)
    unit, rows = (
        lines_after(piece, 0, 0, 1),
        [row.split() for row in lines_after(piece, 0, 1, size).splitlines()],
    )
    values = numbers_in(b" ".join(word for row in rows for word in row[1:4]), 3 * size, "positions")
    scale = next((length for name, length in lengths.items() if name in unit), run.alat)
    positions = values.reshape(size, 3) @ (cell if b"crystal" in unit else scale * np.eye(3))
    frozen = np.array([row[4:7] if len(row) == 7 else [b"1"] * 3 for row in rows]) == b"0"
    run.start = replace(run.start, positions=positions, cell=cell, frozen=frozen)


def _results(run: _Run, piece: bytes, energies: list[bytes], request: Request) -> Step:
    step = replace(run.start, failure=_failure(piece, run.threshold))
    if step.failure:
        return step
    size = len(step.numbers)
    # For a hybrid functional, only the last energy has the exact exchange. It includes -TS.
    step.energies = dict.fromkeys(("energy", "free_energy"), float(energies[-1]) * _RYDBERG)
    if (at := piece.rfind(b"Forces acting on atoms")) >= 0:
        rows = lines_after(piece, piece.find(b"force =", at), 0, size)  # the contributions follow
        if len(forces := re.findall(rb"force =(.*\n)", rows)) == size:
            step.forces = numbers_in(b"".join(forces), 3 * size, "forces").reshape(size, 3) * (
                _RYDBERG / _BOHR
            )
    if (at := piece.rfind(b"total   stress")) >= 0:
        table = [re.findall(rb"-?\d+\.\d{8}", row)[:3] for row in lines_after(piece, at, 1, 3).splitlines()]
        if [len(row) for row in table] == [3, 3, 3]:  # pw.x prints it as a pressure
            step.stress = tensor(np.array(table, float) * (-_RYDBERG / _BOHR**3))
    if not request.for_training and (at := piece.rfind(b"Magnetic moment per site")) >= 0:
        moments = re.findall(rb"magn[=:] *(\S+)", lines_after(piece, at, 1, size))
        step.magmoms = np.array(moments, float) if len(moments) == size else None
    return step


def _failure(step: bytes, threshold: float) -> str:
    if b"convergence NOT achieved" in step:
        return "pw.x says that convergence was NOT achieved"
    if b"EXX: now go back" in step:  # the outer loop of a hybrid functional
        return "" if b"\n!!" in step else "pw.x did not finish refining the exact exchange"
    # With scf_must_converge=.false., pw.x reports convergence at electron_maxstep, whatever the accuracy.
    at = step.rfind(b"estimated scf accuracy")
    found = re.search(rb"< *(\S+)", lines_after(step, at, 0, 1)) if at >= 0 else None
    if found and (b"*" in found[1] or float(found[1]) > _ROUNDING * threshold):
        return f"pw.x stopped at an accuracy of {found[1].decode()} Ry, short of conv_thr"
    return ""

"""ORCA's output and its .engrad file. ASE reads no output that stops at a failed SCF."""

import re
from collections.abc import Iterator

import numpy as np
from ase.units import Bohr, Hartree

from mlpexplorer.data.outputs.atom_types import element_number
from mlpexplorer.data.parsing.contents import element_numbers
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.steps import Step
from mlpexplorer.data.parsing.tables import (
    CutShortError,
    ends_mid_row,
    lines_after,
    numbers_in,
    plain_numbers,
)
from mlpexplorer.errors import InputError

_ENERGY = b"FINAL SINGLE POINT ENERGY"
_FAILED = (b"SCF NOT CONVERGED", b"SCF has not converged", b"wavefunction IS NOT ")
_ECHO = re.compile(rb"> *\* *[a-zA-Z]+\s+([-+]?\d+)\s+(\d+)")  # the charge and multiplicity in the input
_REPORTED = re.compile(rb"Total Charge +Charge +\.+ +(-?\d+)\s+Multiplicity +Mult +\.+ +(\d+)")
_GRADIENT = re.compile(rb".*\n[-\s]*?\n?((?: *\d+(?: +[^\s:]+)? *:.*\n)+)")


def read_orca_output(request: Request) -> Iterator[Step]:
    head, *pieces = request.data().split(b"CARTESIAN COORDINATES (ANGSTROEM)")
    if not pieces:
        raise InputError("It ends before ORCA lists its atoms.")
    echo = _ECHO.search(head)
    state = (int(echo[1]), int(echo[2])) if echo else (None, None)
    done = has_forces = False
    for before, piece in zip([head, *pieces], pieces, strict=False):
        if (at := piece.find(b"Total Charge  ")) >= 0 and (reported := _REPORTED.match(piece, at)):
            state = int(reported[1]), int(reported[2])
        at = piece.rfind(_ENERGY)
        if not (failure := _failure(piece, at)) and at < 0:
            continue
        step = _structure(piece, state)
        step.failure = failure
        if not failure:
            if not (energy := re.compile(rb" +(-?\d+\.\d+)\s").match(piece, at + len(_ENERGY))):
                raise CutShortError("its final energy is no number")
            step.energies = dict.fromkeys(("energy", "free_energy"), float(energy[1]) * Hartree)
            step.forces = _forces(piece, len(step.numbers))
        if (
            request.for_training
            and has_forces
            and step.forces is None
            and b"AT THE STATIONARY POINT" in before
        ):
            request.notes.append("The optimised geometry is left out, since ORCA gives it no forces.")
            continue
        done, has_forces = True, step.forces is not None
        yield step
    if not done:
        yield _structure(pieces[0], state)


def _structure(piece: bytes, state: tuple[int | None, int | None]) -> Step:
    table = re.compile(rb".*\n.*\n((?:[ \t]*+\S.*\n)*+)").match(piece)
    rows = [row.split() for row in (table[1] if table else b"").splitlines() if b"---" not in row]
    if not rows:
        raise InputError("Its table of coordinates is cut short.")
    numbers = np.array([element_number(row[0].decode().rstrip(">")) for row in rows])
    positions = numbers_in(b" ".join(word for row in rows for word in row[1:4]), 3 * len(rows), "coordinates")
    return Step(numbers, positions.reshape(-1, 3), charge=state[0], multiplicity=state[1])


def _failure(piece: bytes, energy: int) -> str:
    after = max(piece.rfind(b"SCF CONVERGED AFTER"), 0)
    loose = energy >= 0 and b"not fully converged!" in lines_after(piece, energy, 0, 1)
    failed = loose or any(piece.find(sign, after) >= 0 for sign in _FAILED)
    return "ORCA says that the SCF did not converge" if failed else ""


def _forces(piece: bytes, size: int) -> np.ndarray | None:
    if (at := piece.rfind(b"CARTESIAN GRADIENT")) < 0:
        at = piece.rfind(b"The final MP2 gradient")
    if at < 0 or not (table := _GRADIENT.match(piece, at)):
        return None
    rows = b" ".join(row.partition(b":")[2] for row in table[1].splitlines())
    return numbers_in(rows, 3 * size, "gradient").reshape(size, 3) * (-Hartree / Bohr)


def read_engrad(request: Request) -> list[Step]:
    """Read the number of atoms, the energy, the gradient, and then the atoms, all in atomic units."""
    text = request.text()
    words = plain_numbers(re.sub("#.*", "", text)).split()
    size = int(words[0])
    if size < 1 or len(words) != 2 + 7 * size or ends_mid_row(text.encode()):
        raise InputError(f"It should hold the energy, the gradient and the positions of {size:,} atoms.")
    table = np.reshape(words[2 + 3 * size :], (size, 4))
    if (numbers := element_numbers(table[:, 0])).min() < 1:
        raise InputError(f"Its atom {numbers.argmin()} (counting from 0) is of no element.")
    step = Step(numbers, table[:, 1:].astype(float) * Bohr, energies={"energy": float(words[1]) * Hartree})
    step.forces = np.array(words[2 : 2 + 3 * size], float).reshape(size, 3) * (-Hartree / Bohr)
    return [step]

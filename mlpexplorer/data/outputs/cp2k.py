"""CP2K's main output, which ASE does not read. It prints the atoms only once, at the start of a run."""

import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from ase import Atoms
from ase.geometry import cell_to_cellpar, cellpar_to_cell
from ase.units import Bohr, Hartree, Pascal
from scipy.linalg import polar

from mlpexplorer.data.files import parsing
from mlpexplorer.data.inputs.cp2k import locate
from mlpexplorer.data.inputs.geometry import frozen_in
from mlpexplorer.data.inputs.text import NUMBER, read_text
from mlpexplorer.data.outputs.atom_types import element_number
from mlpexplorer.data.parsing.request import Request
from mlpexplorer.data.parsing.steps import Step
from mlpexplorer.data.parsing.stresses import tensors
from mlpexplorer.data.parsing.tables import quoted
from mlpexplorer.data.units import force_factor, force_name
from mlpexplorer.errors import InputError

PRESSURES = {"pa": 1, "kpa": 1e3, "mpa": 1e6, "gpa": 1e9, "bar": 1e5, "kbar": 1e8, "atm": 101325}  # in Pa
_XYZ = rf"[ \t]++({NUMBER})[ \t]++({NUMBER})[ \t]++({NUMBER})"
_ENERGY = re.compile(
    rf"ENERGY\| Total FORCE_EVAL [^\n]{{0,40}}?[\[(](?:a\.u\.|hartree)[\])]:? ++({NUMBER})\s"
)
# Each pattern starts with plain letters, which makes the search many times as fast.
_FORCES = re.compile(r"FORCES(?: in|\| Atomic forces) \[(.{1,30})\]")
_STRESS = re.compile(r"STRESS(?:\| (?:Analytical|Numerical) stress tensor| TENSOR) \[(\w+)\]")
_VECTOR = re.compile(rf"CELL\| Vector [abc] \[angstrom\]:{_XYZ} +\|.\| = +({NUMBER})")
_BAROSTAT = ("MD| Cell lengths", "\n CELL LNTHS", "  NPT_", "  NPE_")
_ROUNDING = 5.1e-4  # Å, of cell vectors that are printed with three decimals


@dataclass
class Evaluation:
    """One calculation of the energy. The stress is in eV/Å³ and has no kinetic part."""

    energy: float  # Hartree
    forces: np.ndarray | None  # eV/Å
    stress: np.ndarray | None
    cell: np.ndarray | None
    failure: str


class Run:
    """The output of one run. CP2K appends to the output of an earlier one."""

    def __init__(self, text: str, folder: Path) -> None:
        self.text, self.folder = text, folder
        self.head = text.partition("ENERGY| Total")[0]
        self.type, self.project = self._setting(r"GLOBAL\| Run type"), self._setting(r"GLOBAL\| Project name")
        self.single_point = self.type.startswith("ENERGY") or not self.type
        state = self._setting(r"DFT\| Charge"), self._setting(r"DFT\| Multiplicity")
        self.charge, self.multiplicity = (int(n) if re.fullmatch(r"-?\d{1,6}", n) else None for n in state)

    def _setting(self, name: str) -> str:
        return found[1].strip() if (found := re.search(rf"{name} ++(\S.*)", self.head)) else ""

    @cached_property
    def given(self) -> Atoms | None:
        """The structure in the input beside the output, if that can be read."""
        path = self.folder / Path(self._setting(r"CP2K\| Input file name")).name
        with suppress(InputError), parsing():
            return locate(read_text(path), self.folder).frames[0]
        return None

    @cached_property
    def pbc(self) -> tuple[bool, ...]:
        if not (axes := self._setting(r"CELL\| Periodicity")) and self.given and "CELL|" not in self.head:
            return tuple(map(bool, self.given.pbc))
        return tuple(axis in (axes.removesuffix("NONE") if axes else "XYZ") for axis in "XYZ")

    @cached_property
    def cell(self) -> np.ndarray | None:
        """The cell at the start. With PRINT_LEVEL LOW, only the input has it."""
        printed, exact = _printed_cell(self.head)
        if exact or not self.given:
            return printed
        given = self.given.cell.array
        return given if printed is None or np.abs(given - printed).max() < _ROUNDING else printed

    def evaluations(self) -> Iterator[Evaluation]:
        before, *rest = _ENERGY.split(self.text)
        cell = self.cell
        breathes = self.type == "MD" and any(sign in self.text for sign in _BAROSTAT)
        for at, (energy, after) in enumerate(zip(rest[::2], rest[1::2], strict=True)):
            known = True
            if at and self.type == "CELL_OPT":
                known = (cell := _printed_cell(before)[0]) is not None
            elif self.type == "MD" and cell is not None and (strained := _strained(cell, after)) is not None:
                cell = strained
            elif at and breathes:  # a step that reports no cell
                known = False
            yield Evaluation(
                float(energy), _forces(after), _stress(after), cell if known else None, _failure(before)
            )
            before = after


def runs_in(text: str, folder: Path) -> list[Run]:
    return [Run(part, folder) for part in text.split("CP2K| version string")[1:] or [text]]


def read_cp2k_output(request: Request) -> Iterator[Step]:
    """Read the single points. The input beside the output fills any gaps in the last one."""
    *earlier, last = runs_in(request.text(), request.folder)
    if not last.single_point:
        raise InputError(
            f"It is the output of RUN_TYPE {last.type}, which prints no positions after the first. "
            f"Name its trajectory, {last.project}-pos-1.xyz."
        )
    for run in [] if request.last else earlier:
        if run.single_point and _ENERGY.search(run.text):
            if step := _printed_structure(run):
                yield _with_results(step, run)
            else:
                request.notes.append("An earlier run in it is left out, since it prints no geometry.")
    if not (step := _printed_structure(last)):
        if not (atoms := last.given):
            raise InputError("It prints no geometry. Keep its input beside it, or set PRINT_LEVEL MEDIUM.")
        step = Step(atoms.numbers, atoms.positions, atoms.cell.array, last.pbc, frozen=frozen_in(atoms))
        step.charge, step.multiplicity = atoms.info.get("charge"), atoms.info.get("multiplicity")
    yield _with_results(step, last)


def _printed_structure(run: Run) -> Step | None:
    heading = re.search(r"ATOMIC COORDINATES IN (?i:angstrom)\s+Atom .*\s*", run.head)
    table = re.split(r"\n *\n", run.head[heading.end() :], maxsplit=1)[0] if heading else ""
    rows = re.findall(rf"(?m)^ *\d+ +\d+ +(\w+) +\d+{_XYZ}", table)
    if not rows or run.cell is None:
        return None
    numbers = np.array([element_number(row[0]) for row in rows])
    positions = np.array([row[1:] for row in rows], float)
    return Step(numbers, positions, run.cell, run.pbc, charge=run.charge, multiplicity=run.multiplicity)


def _with_results(step: Step, run: Run) -> Step:
    *_, last = None, *run.evaluations()
    step.failure = last.failure if last else _failure(run.text)
    if last:
        step.energies, step.stress = {"energy": last.energy * Hartree}, last.stress
        step.forces = (
            last.forces if last.forces is not None and len(last.forces) == len(step.numbers) else None
        )
    return step


def _failure(text: str) -> str:
    # An inner loop may stop short, as long as a later one converges.
    stopped = "Leaving inner SCF loop" in text.rpartition("SCF run converged")[2]
    failed = stopped or "SCF run NOT converged" in text or "outer SCF loop FAILED" in text
    return "CP2K says that the SCF did not converge" if failed else ""


def _forces(text: str) -> np.ndarray | None:
    """Read the first table of forces, unless it is cut short."""
    if not (heading := _FORCES.search(text)):
        return None
    if not (unit := force_name(heading[1])):
        raise InputError(f"Its forces are in {quoted(heading[1])}, which is no known unit.")
    table, *after = re.split(r"SUM OF ATOMIC|FORCES\| Sum", text[heading.end() :], maxsplit=1)
    rows = re.findall(rf"(?m)^ *+(?:FORCES\| +\d+|\d+ +\d+ +\w+){_XYZ}", table)
    return np.array(rows, float) * force_factor(unit) if rows and after else None


def _stress(text: str) -> np.ndarray | None:
    if not (heading := _STRESS.search(text)) or heading[1].lower() not in PRESSURES:
        return None
    rows = re.findall(
        rf"(?m)^ *+(?:STRESS\| +)?[xyzXYZ]{_XYZ} *\n", text[heading.end() : heading.end() + 500]
    )[:3]
    scale = -PRESSURES[heading[1].lower()] * Pascal  # CP2K prints it as a pressure
    return scale * tensors(np.array(rows, float), 1)[0] if len(rows) == 3 else None


def _printed_cell(text: str) -> tuple[np.ndarray | None, bool]:
    """Return the last cell in the text, and whether it is known to more than three decimals.

    The vectors have three. Lengths and angles may have six, but do not say how the cell is turned.
    """
    if len(vectors := _VECTOR.findall(text)[-3:]) < 3:
        return None, False
    table = np.array(vectors, float)
    printed, lengths = table[:, :3], table[:, 3]
    angles = re.findall(rf"CELL\| Angle .*\[degree\]: +({NUMBER})", text)[-3:] or cell_to_cellpar(printed)[3:]
    upright = cellpar_to_cell([*lengths, *map(float, angles)])
    if np.abs(upright - printed).max() < _ROUNDING:
        return upright, len(vectors[0][3].partition(".")[2]) > 3
    return printed, False


def _strained(cell: np.ndarray, report: str) -> np.ndarray | None:
    """Return the cell with the lengths and angles in the report of an MD step, if that has them.

    The barostat strains the cell of the step before and does not turn it, which fixes the orientation.
    """
    if not (lengths := re.search(rf"(?:\| Cell lengths |(?<!AVE\.) CELL LNTHS)\[bohr\][ =]*?{_XYZ}", report)):
        return None
    angles = re.search(rf"(?:\| Cell angles |(?<!AVE\.) CELL ANGLS)\[deg\][ =]*?{_XYZ}", report)
    shape = np.array(angles.groups(), float) if angles else cell_to_cellpar(cell)[3:]
    upright = cellpar_to_cell([*np.array(lengths.groups(), float) * Bohr, *shape])
    return cell @ polar(np.linalg.solve(cell, upright), side="left")[1]

"""The output of Gaussian, up to the end of its first job.

Forces are printed in the input orientation. Above 50 atoms the positions are not, and ASE would pair the
forces with those of the standard orientation.
"""

import re
from collections.abc import Iterator
from io import StringIO

import numpy as np
from ase import Atoms
from ase.build.rotate import rotation_matrix_from_points
from ase.calculators.singlepoint import SinglePointCalculator
from ase.io.gaussian import read_gaussian_out

from mlpexplorer.data.checks.torque import has_net_torque
from mlpexplorer.data.parsing.request import Request, mark_unconverged
from mlpexplorer.errors import InputError

_ORIENTATION = re.compile(r"(?=\n *(?:Input|Z-Matrix|Standard) orientation:)")
_ENERGY = re.compile(r"\n *(?:SCF Done:|Energy=|Recovered energy=)|Convergence (?:failure|criterion not met)")
_FORCES = re.compile(r"Center +Atomic +Forces .*\n.*\n.*\n(?: +\d.*\n)*")
_NOISE = 0.002  # eV/Å; Gaussian's own forces have next to no torque
_SAME_GEOMETRY = 1e-4  # Å; it allows for the rounding of the printed positions


def read_gaussian_output(request: Request) -> Iterator[Atoms]:
    job, *later = re.split(r"\n *1[\\|]1[\\|]", request.text(), maxsplit=1)  # up to the archive entry
    if later and "SCF Done:" in later[0]:  # which may be at another level of theory
        request.notes.append("Only its first job is read. For the others, save each as a file of its own.")
    head, *pieces = _ORIENTATION.split(job)
    state = re.search(r"Charge *= *(-?\d+) +Multiplicity *= *(\d+)", head)
    steps: list[str] = []
    pending = ""
    for piece in pieces:  # a step may print its geometry in two orientations
        pending += piece
        if _ENERGY.search(piece):
            steps.append(pending)
            pending = ""
    for step in (steps or pieces[:1])[request.index]:
        atoms = read_gaussian_out(StringIO(_FORCES.sub(_separate_columns, step)))
        atoms = mark_unconverged(atoms, _failure(step))
        if atoms.calc and "forces" in atoms.calc.results:
            if len(atoms.calc.results["forces"]) != len(atoms):
                raise InputError("Its table of forces is cut short or damaged.")
            if step.lstrip().startswith("Standard"):
                _match_orientations(atoms, step, head, request.needs_forces)
        if state:
            atoms.info.update(charge=int(state[1]), multiplicity=int(state[2]))
        yield atoms


def _separate_columns(table: re.Match[str]) -> str:
    """Put a space after each force's nine decimals, since a large one touches the column before it."""
    return re.sub(r"(\.\d{9})(?=-|\d+\.)", r"\1 ", table[0])


def _failure(step: str) -> str:
    # Gaussian prints "SCF Done" after an SCF that failed, too. With SCF=XQC, a second one then follows.
    for sign, needed in ("Convergence criterion not met", 2), ("Convergence failure", 1):
        if sign in step and step.rpartition(sign)[2].count("SCF Done:") < needed:
            return f'Gaussian says "{sign}"'
    return ""


def _match_orientations(atoms: Atoms, step: str, head: str, needs_forces: bool) -> None:
    """Bring the forces, and atoms that are in the standard orientation, into the same orientation."""
    results = dict(atoms.calc.results)
    if "Forces in standard orientation:" in step:
        before, _, after = step.rpartition("Forces in standard orientation:")
        text = before + "\n" + _FORCES.sub(_separate_columns, after.partition("Axes restored")[0])
        results = read_gaussian_out(StringIO(text)).calc.results
    elif (given := _input_positions(head, atoms)) is not None:
        atoms.positions = given
        results.pop("dipole", None)
    if has_net_torque(atoms.positions, results["forces"], _NOISE):
        if needs_forces:
            raise InputError(
                "Its forces have a net torque: they are in Gaussian's input orientation, but it prints the "
                "atoms only in the standard one. Run it again with Geom=PrintInputOrient or NoSymm."
            )
        del results["forces"]
    atoms.calc = SinglePointCalculator(atoms, **results)


def _input_positions(head: str, atoms: Atoms) -> np.ndarray | None:
    """Rotate the atoms onto the Cartesian input that the output repeats, if that is the same geometry."""
    row = r"(?m)^ *\w[^\s,]*(?:[ ,]+-?\d)?" + r"[ ,]+(-?\d*\.\d*)" * 3 + r"(?= *$| +[HML]\b)"
    rows = re.findall(row, head.partition("Multiplicity")[2])[: len(atoms)]
    if len(rows) < len(atoms):
        return None
    given, own = np.array(rows, float), atoms.positions - atoms.positions.mean(0)
    turned = own @ rotation_matrix_from_points(own.T, (given - given.mean(0)).T).T + given.mean(0)
    return turned if np.abs(turned - given).max() < _SAME_GEOMETRY else None

"""After the saddle: true frequencies, the way down on both sides, the zero-point correction and a rate."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ase import Atoms, units
from ase.optimize import BFGS
from ase.thermochemistry import HarmonicThermo
from ase.vibrations import VibrationsData

from mlpexplorer.calculators.electrons import settle_state
from mlpexplorer.calculators.evaluators import evaluator_for
from mlpexplorer.calculators.folders import CALCULATIONS, remove_if_empty
from mlpexplorer.calculators.identity import differences
from mlpexplorer.calculators.programs import check_settings
from mlpexplorer.calculators.source import CalculatorSource, resolve_calculator
from mlpexplorer.calculators.true_calculator import (
    JournalledCalculator,
    SinglePoint,
    TrueCalculator,
    labelled,
)
from mlpexplorer.data.structures import placed, write_frames
from mlpexplorer.descriptors.bonds import bond_set
from mlpexplorer.errors import InputError
from mlpexplorer.runs.journal import Journal, Record, open_journal
from mlpexplorer.runs.ranks import is_first_rank, on_first_rank
from mlpexplorer.search.folder_check import check_calculator, repeated
from mlpexplorer.search.geometry.alignment import as_molecule
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates
from mlpexplorer.search.result import Search

FOLDER, MODE_FILE, DESCENT_FILE = "analysis", "imaginary-mode.traj", "descents.traj"
SAME_PLACE, SAME_ENERGY = 0.3, 0.03  # Å for any atom, and eV
DISPLACEMENT = 0.01  # Å, of the finite differences; less feels the SCF's noise, and more the anharmonicity
PUSH, DESCENT_STEP = 0.2, 0.1  # Å off the saddle, and in each step down; more may jump into another well
DESCENT_FMAX, DESCENT_STEPS = 0.01, 500  # eV/Å; a descent must not stop on the flat top
PLANCK = units._hplanck * units.J  # eV·s


@dataclass(frozen=True)
class Analysis:
    """What `analyse` found.

    Attributes:
        frequencies: At the saddle, in 1/cm, without rigid or fixed motion. Imaginary ones are negative.
        initial_frequencies: Likewise at the initial state.
        animation: One period of the saddle's lowest mode.
        descents: The minima on its two sides.
        connects: Whether those are the search's end points.
        zero_point_barrier: The barrier with the zero-point correction, in eV. If None, `notes` says why.
        rate: In 1/s, by harmonic transition-state theory with quantum vibrations. None likewise.
        temperature: That of the rate, in K.
        calls: True single points.
        notes: What could not be had, or looks wrong.
    """

    frequencies: np.ndarray
    initial_frequencies: np.ndarray
    animation: list[Atoms]
    descents: list[Atoms]
    connects: bool
    zero_point_barrier: float | None
    rate: float | None
    temperature: float
    calls: int
    notes: list[str]

    def rows(self) -> dict[str, str]:
        """The results by label, formatted with their units, as commands and pages show them."""
        imaginary = ", ".join(f"{-value:.0f}i" for value in self.frequencies if value < 0)
        rows = {
            "Imaginary modes": f"{imaginary} 1/cm" if imaginary else "none",
            "Leads down to the ends": "yes" if self.connects else "no",
        }
        if self.rate is not None:
            rows["With zero-point energy"] = f"{self.zero_point_barrier:.4f} eV"
            rows["Harmonic rate"] = f"{self.rate:.3g} 1/s at {self.temperature:g} K"
        return rows | {"Calls for the analysis": str(self.calls)}

    def summary(self) -> dict[str, Any]:
        """The plain values that `--json` prints."""
        plain = {name: value for name, value in vars(self).items() if name not in ("animation", "descents")}
        return {
            name: value.tolist() if isinstance(value, np.ndarray) else value for name, value in plain.items()
        }


def analyse(
    search: Search,
    calculator: CalculatorSource,
    *,
    temperature: float = 298.15,
    executor: Any = None,
    log: Callable[[str], None] | None = None,
) -> Analysis:
    """Check a saddle with true calls alone, and get its frequencies, its zero-point barrier and a rate.

    This costs 12 true calls for each moving atom, and two relaxations. One more call at most checks that the
    calculator is the search's. In a run folder, it resumes.

    Args:
        search: A converged search with a saddle.
        calculator: The search's calculator, or a function of no arguments that makes it.
        temperature: That of the rate, in K.
        executor: A `concurrent.futures.Executor` or a Dask client that makes the calls.
        log: Gets a line of text for each stage, as `print` would.

    Returns:
        The frequencies, the minima on both sides of the saddle, and the rate.
    """
    return analysis_of(search, calculator, temperature, executor, log, check=True)


def analysis_of(
    search: Search,
    calculator: CalculatorSource,
    temperature: float,
    executor: Any,
    log: Callable[[str], None] | None,
    check: bool,
) -> Analysis:
    """No `check` is needed by a caller that has just run the search with this very calculator."""
    saddle, initial, made = search.saddle, search.initial, resolve_calculator(calculator)
    if saddle is None:
        raise InputError("This search has no saddle to analyse.")
    check_temperature(temperature)
    check_settings(made)
    top = SinglePoint(
        saddle.positions, saddle.get_potential_energy(), saddle.get_forces(apply_constraint=False)
    )
    saddle = saddle.copy()
    settle_state(saddle, made, strict=False)  # the check shows a state that does not arrive
    space = FreeCoordinates(saddle, as_molecule(saddle) is not None)
    folder = search.folder and search.folder / FOLDER
    say = log if log and is_first_rank() else lambda line: None
    evaluator = evaluator_for(calculator, made, saddle, executor, folder)
    first = search.evaluated[0].get_potential_energy()  # tells this search from an earlier one in its folder
    header = {"kind": "analysis", "calculator": search.calculator, "first_energy": first}
    with ExitStack() as stack:
        for each in (folder, folder / CALCULATIONS) if folder else ():
            stack.callback(remove_if_empty, each)
        if check:
            check_calculator(
                search.calculator,
                made,
                top,
                lambda: repeated(evaluator, top),
                "The saddle belongs to",
                folder,
            )
        journal = stack.enter_context(open_journal(folder, header))
        if journal.header["kind"] != "analysis" or not _is_of(journal, header):
            raise InputError(f"{folder} holds something else. Nothing in it was changed.")
        true = TrueCalculator(evaluator, journal)
        say(f"Frequencies of the saddle and the initial state: {12 * space.moving.sum()} true calls.")
        energies, vibrations, lowest = _vibrations(saddle, space, true)
        initial_energies = _vibrations(initial, space, true)[0]
        say("Relaxing down both sides of the saddle.")
        mode = vibrations.get_modes(all_atoms=True)[lowest]
        descents = [_descend(saddle, side * mode, true, search.fmax) for side in (-1, 1)]
    animation = list(vibrations.iter_animated_mode(lowest, temperature=3000 * units.kB, frames=20))
    for name, frames in ((MODE_FILE, animation), (DESCENT_FILE, descents)) if folder else ():
        on_first_rank(write_frames, Path(str(folder), name), frames)

    notes = _unreached(search, descents, space)
    connects, corrected, rate = not notes, None, None
    imaginary = (energies <= 0).sum(), (initial_energies <= 0).sum()
    if search.barrier is None:
        notes.append("The search has no barrier, so there is no rate.")
    elif imaginary == (1, 0):
        peak, well = HarmonicThermo([*energies[1:]], search.barrier), HarmonicThermo([*initial_energies])
        corrected = search.barrier + peak.get_ZPE_correction() - well.get_ZPE_correction()
        free = peak.get_helmholtz_energy(temperature, False) - well.get_helmholtz_energy(temperature, False)
        rate = float(units.kB * temperature / PLANCK * np.exp(-free / (units.kB * temperature)))
    else:
        notes.append(
            f"The saddle has {imaginary[0]} imaginary modes and the initial state {imaginary[1]}, where a "
            "rate needs 1 and 0. If the extra ones are small, search again with a smaller fmax."
        )
    wavenumbers = energies / units.invcm, initial_energies / units.invcm
    return Analysis(
        *wavenumbers, animation, descents, connects, corrected, rate, temperature, len(true.calls), notes
    )


def _is_of(journal: Journal, header: Record) -> bool:
    """Whether a stored analysis can be of this search, whose calculator may have been mended since."""
    stored, energy = journal.header.get("calculator"), header["first_energy"]
    return (
        isinstance(stored, dict)
        and not any(differences(stored, header["calculator"]).values())
        and journal.header.get("first_energy", energy) == energy
    )


def check_temperature(temperature: float) -> None:
    if not 0 < temperature < np.inf:
        raise InputError(f"The temperature must be a positive number of kelvin, not {temperature!r}.")


def _vibrations(
    atoms: Atoms, space: FreeCoordinates, true: TrueCalculator
) -> tuple[np.ndarray, VibrationsData, int]:
    """Signed energies of the real degrees of freedom, ASE's data, and the index of the lowest in that."""
    atoms, moving = atoms.copy(), np.flatnonzero(space.moving).tolist()
    atoms.constraints = []
    moves = np.zeros((len(moving), 3, len(atoms), 3))
    moves[np.arange(len(moving)), :, moving] = DISPLACEMENT * np.eye(3)
    geometries = [
        atoms.positions + sign * move for move in moves.reshape(-1, len(atoms), 3) for sign in (-1, 1)
    ]
    forces = np.array([call.forces[moving].ravel() for call in true.require(geometries)])  # all at once
    hessian = (forces[::2] - forces[1::2]) / (2 * DISPLACEMENT)
    hessian = (hessian + hessian.T) / 2
    # Away from an exact stationary point, rotations would pass for soft vibrations. Project them out.
    roots = np.sqrt(atoms.get_masses())
    rigid = space.rigid_motions(space.coordinates(atoms.positions)[None])[0] * roots[space.owners]
    internal = np.linalg.svd(rigid)[2][np.linalg.matrix_rank(rigid) :] if len(rigid) else np.eye(space.size)
    basis, roots = space.vectors(internal)[:, moving].reshape(len(internal), -1), roots[moving].repeat(3)
    projector = roots[:, None] * (basis.T @ basis) / roots
    data = VibrationsData.from_2d(atoms, projector @ hessian @ projector.T, moving)
    signed = data.get_energies().real - data.get_energies().imag
    kept = np.sort(np.argsort(np.abs(signed))[-len(internal) :])
    return signed[kept], data, int(kept[0])


def _descend(saddle: Atoms, mode: np.ndarray, true: TrueCalculator, fmax: float) -> Atoms:
    atoms = placed(saddle, saddle.positions + PUSH * mode / np.linalg.norm(mode))
    atoms.calc = JournalledCalculator(true)
    BFGS(atoms, logfile=None, maxstep=DESCENT_STEP).run(fmax=min(fmax, DESCENT_FMAX), steps=DESCENT_STEPS)
    return labelled(saddle, true(atoms.positions))


def _unreached(search: Search, descents: list[Atoms], space: FreeCoordinates) -> list[str]:
    notes = []
    for which, end in ("initial", search.initial), ("final", search.final):
        if end is None:
            continue
        place, energy = space.coordinates(end.positions), end.get_potential_energy()
        moves = [space.superposed(space.coordinates(each.positions), place) - place for each in descents]
        gaps = np.linalg.norm(space.vectors(np.array(moves)), axis=2).max(1)
        nearest = descents[gaps.argmin()]
        excess = nearest.get_potential_energy() - energy
        if gaps.min() > SAME_PLACE or abs(excess) > SAME_ENERGY:
            bonds = "the same" if bond_set(nearest) == bond_set(end) else "other"
            notes.append(
                f"Neither side leads down to the {which} state. The nearer minimum has {bonds} bonds, "
                f"differs by {excess:+.3f} eV, and has an atom {gaps.min():.2f} Å away."
            )
    return notes

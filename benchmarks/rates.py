"""`analyse` beside ASE's central differences and two BFGS descents: true calls, and the error of ΔG‡.

python benchmarks/rates.py [GROUP|CASE ...] [--noise SIGMA] [--runs DIR] [--notes]

With no names, it runs reactions that no default of `analyse` was chosen on. Exits 1 if a ΔG‡ is off.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
from ase import Atoms, units
from ase.optimize import BFGS
from ase.thermochemistry import HarmonicThermo, IdealGasThermo
from ase.vibrations import Vibrations
from reactions import FMAX, TOLERANCE, Meter, cases, show, show_ratio
from threadpoolctl import threadpool_limits

import mlpexplorer as mx
from mlpexplorer.search.analysis.bonding import is_state
from mlpexplorer.search.analysis.passage import passage_of
from mlpexplorer.search.geometry.free_coordinates import FreeCoordinates

TEMPERATURE = 298.15
MOLECULES = "birkholz_c5ht birkholz_cycbut birkholz_dacp_eth birkholz_ene birkholz_meoh birkholz_oxycope"
MOLECULES += " birkholz_silane ethane h2co hcn_hnc malonaldehyde nh3_inversion vinyl_alcohol"
METALS = "al110_exchange au_al100 cu7_cluster cu_vacancy pt_heptamer"


def noisy(meter, sigma):
    """The forces get independent errors, as from a loose SCF."""
    calculator, random = meter(), np.random.default_rng(0)
    calculate = calculator.calculate

    def with_noise(*args, **kwargs):
        calculate(*args, **kwargs)
        calculator.results["forces"] += random.normal(0, sigma, calculator.results["forces"].shape)

    calculator.calculate = with_noise
    return calculator


def by_ase(atoms, meter, symmetry, imaginary):
    """The free energy and the lowest mode. The modes nearest to zero are taken for the rigid motions."""
    energy, space, atoms = atoms.get_potential_energy(), FreeCoordinates(atoms), atoms.copy()
    atoms.calc = meter()
    with tempfile.TemporaryDirectory() as folder:
        vibrations = Vibrations(atoms, np.flatnonzero(space.moving).tolist(), Path(folder, "vibrations"))
        vibrations.run()
        energies, mode = vibrations.get_energies(), vibrations.get_mode(0)
    meter.calls -= 1  # the undisplaced geometry, which the search has
    gas = space.unconstrained and not atoms.pbc.any()
    linear = gas and atoms.get_moments_of_inertia().min() < 0.05
    rigid = 6 - linear if gas else 3 * space.unconstrained
    energies = energies[np.sort(np.argsort(np.abs(energies))[rigid:])][imaginary:]
    if np.iscomplex(energies).any():
        return np.nan, mode
    if not gas:
        return HarmonicThermo(energies, energy).get_helmholtz_energy(TEMPERATURE, verbose=False), mode
    shape = "linear" if linear else "nonlinear"
    thermo = IdealGasThermo(energies, shape, energy, Atoms(atoms), symmetry, 0, vib_selection="all")
    return thermo.get_gibbs_energy(TEMPERATURE, units.bar / units.Pascal, verbose=False), mode


def relaxed(saddle, move, meter):
    atoms = saddle.copy()
    atoms.positions += 0.2 * move / np.linalg.norm(move)
    atoms.calc = meter()
    BFGS(atoms, logfile=None, maxstep=0.1).run(fmax=0.01, steps=500)
    return atoms


def measure(case, arguments):
    folder = arguments.runs and arguments.runs / case["name"]
    search = mx.ml_neb(case["initial"], case["final"], Meter(case), fmax=FMAX, folder=folder)
    if not search.converged:
        return dict.fromkeys(["calls", "before", "differences", "error", "same verdict"], np.nan)
    search.folder, rounds, meter = None, [], Meter(case)
    calculator = noisy(Meter(case), arguments.noise) if arguments.noise else Meter(case)
    analysis, passage = (
        mx.analyse(search, calculator, TEMPERATURE, log=rounds.append),
        passage_of(search, None),
    )
    saddle, (lower, upper) = passage.saddle.atoms, analysis.symmetry_numbers or (1, 1)
    top, mode = by_ase(saddle, meter, upper, imaginary=1)
    reference = top - by_ase(passage.reactant.atoms, meter, lower, imaginary=0)[0]
    differences, sides = meter.calls, [relaxed(saddle, sign * mode, meter) for sign in (-1, 1)]
    space, ends = FreeCoordinates(saddle, not saddle.pbc.any()), [passage.before.atoms, passage.after.atoms]
    connects = all(any(is_state(side, *each, space) for side in sides) for each in (ends, ends[::-1]))
    free = np.nan if analysis.free_energy_barrier is None else analysis.free_energy_barrier
    for note in analysis.notes if arguments.notes else ():
        print(f"  {note}")
    return {
        "atoms": space.moving.sum(),
        "calls": analysis.calls,
        "rounds": len(rounds),
        "before": meter.calls,
        "differences": differences,
        "ΔG‡": free,
        "ASE": reference,
        "error": round(free - reference, 4),
        "connects": analysis.connects,
        "same verdict": analysis.connects == connects,
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=f"{MOLECULES} {METALS}".split())
    parser.add_argument("--noise", type=float, default=0, help="eV/Å, added to the forces that analyse gets")
    parser.add_argument("--runs", type=Path, help="keep the searches in this folder, for the next time")
    parser.add_argument("--notes", action="store_true", help="print each analysis's notes above its row")
    arguments = parser.parse_args()
    with threadpool_limits(1):
        rows = [show(case["name"], measure(case, arguments)) for case in cases(arguments.names)]
    for theirs in "before", "differences":
        show_ratio(rows, "calls", theirs)
    errors = np.abs([row["error"] for row in rows])
    right = (errors < TOLERANCE).sum()
    print(
        f"{right} of {len(rows)} are within {TOLERANCE} eV; the largest error is {np.nanmax(errors):.4f} eV"
    )
    print(
        f"{np.nansum([row['same verdict'] for row in rows]):g} agree with BFGS on whether the saddle connects"
    )
    return int(right < len(rows))


if __name__ == "__main__":
    raise SystemExit(main())

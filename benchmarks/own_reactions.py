"""Reactions that no default was tuned on. Classic NEB gives their reference barriers."""

import numpy as np
from ase import Atoms
from ase.build import add_adsorbate, bulk, fcc100, fcc111, molecule
from ase.calculators.emt import EMT
from ase.constraints import FixAtoms
from ase.optimize import BFGS

from mlpexplorer.data.examples import xtb


def adatom(slab, element, site, height=1.8):
    slab.set_constraint(FixAtoms(mask=slab.get_tags() > 1))
    add_adsorbate(slab, element, height, site)
    return slab


def moved(atoms, moves):
    result = atoms.copy()
    for index, position in moves.items():
        result.positions[index] = position
    return result


def turned(atoms, dihedral, angle, group):
    result = atoms.copy()
    result.rotate_dihedral(*dihedral, angle, indices=group)
    return result


def metals():
    yield "ag_on_cu111", *(adatom(fcc111("Cu", (3, 3, 3), vacuum=6), "Ag", site) for site in ("fcc", "hcp"))
    yield (
        "o_on_pt111",
        *(adatom(fcc111("Pt", (3, 3, 3), vacuum=6), "O", site, 1.3) for site in ("fcc", "hcp")),
    )
    slab = adatom(fcc100("Pt", (3, 3, 3), vacuum=6), "Pt", "hollow")
    top, step = slab.positions[-1], slab.cell[0] / 3 + slab.cell[1] / 3
    kicked = np.linalg.norm(slab.positions - (top + step / 2), axis=1)[:-1].argmin()
    yield "pt100_exchange", slab, moved(slab, {-1: slab.positions[kicked], kicked: top + step})
    slab = adatom(fcc100("Cu", (5, 3, 3), vacuum=6), "Au", "hollow")
    slab.symbols[np.isclose(slab.positions[:, 0], slab.cell[0, 0] * 2 / 5) & (slab.get_tags() == 1)] = "Ni"
    yield "au_two_hops", slab, moved(slab, {-1: slab.positions[-1] + slab.cell[0] * 2 / 5})
    alloy = bulk("Ni", cubic=True) * (2, 2, 2)
    alloy.symbols[[1, 6, 13]] = "Al"
    hole = alloy.pop(0).position
    yield "al_to_ni_vacancy", alloy, moved(alloy, {0: hole})


def molecules():
    butane = molecule("trans-butane")
    ends = np.linalg.norm(butane.positions[:, None] - butane.positions[[2, 3]], axis=2).min(1) < 1.2
    yield "butane_gauche", butane, turned(butane, (0, 1, 2, 3), 115, np.flatnonzero(ends)), 0
    acid = molecule("HCOOH")
    yield "formic_acid_cis", acid, turned(acid, (2, 1, 0, 3), 179, [3]), 0
    nitrile = molecule("CH3CN")
    bent = moved(nitrile, {2: nitrile.positions[1], 1: nitrile.positions[2]})
    bent.rotate(20, "x")
    yield "methyl_isocyanide", nitrile, bent, 0
    hydrogens = [(1.03 * np.cos(angle), 1.03 * np.sin(angle), -0.3) for angle in 2 * np.pi / 3 * np.arange(3)]
    complex_ = Atoms("CH3BrCl", [(0, 0, 0), *hydrogens, (0, 0, 2.0), (0.02, 0, -3.0)])
    inverted = [(x, y, 0.3) for x, y, _ in hydrogens]
    yield (
        "sn2_cl_bromomethane",
        complex_,
        Atoms("CH3BrCl", [(0, 0, 0), *inverted, (0, 0, 3.2), (0.02, 0, -1.85)]),
        -1,
    )
    amide = Atoms(
        "NCOHHH",
        [(-1.1, -0.2, 0), (0, 0.45, 0), (1.15, -0.1, 0), (-2.0, 0.2, 0), (-0.1, 1.55, 0), (-1.05, -1.2, 0)],
    )
    yield "formamide_tautomer", amide, moved(amide, {5: (1.0, -1.07, 0)}), 0


def own_reactions():
    built = [(*each, None) for each in metals()] + list(molecules())
    for name, initial, final, charge in built:
        for atoms in initial, final:
            atoms.calc = EMT() if charge is None else xtb(charge=charge)
            BFGS(atoms, logfile=None).run(fmax=0.005)
        calculator = "emt" if charge is None else "gfn2"
        ends = {"initial": initial, "final": final}
        yield {"name": name, "calculator": calculator, "charge": charge, "classic_images": 9, **ends}

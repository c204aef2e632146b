"""The same few frames as each program writes them, in its own units, signs and order.

Each writer takes an empty folder, and returns what to read.
"""

from functools import cache

import h5py
import numpy as np
from ase.build import bulk, molecule
from ase.calculators.emt import EMT
from ase.units import Bohr, GPa, Hartree, Rydberg

from mlpexplorer import Dataset


def _labelled(frames):
    for seed, atoms in enumerate(frames):
        atoms.rattle(0.05, seed=seed)
        atoms.calc = EMT()
        atoms.get_forces()
        if atoms.pbc.all():
            atoms.get_stress()
    return Dataset.from_labelled(frames)


@cache
def alloy():
    """Cu3Au in tilted cells, so that all six components of the stress differ."""
    frames = [bulk("Cu", a=3.7, cubic=True) for _ in range(3)]
    for step, atoms in enumerate(frames):
        atoms.symbols[3] = "Au"
        strain = [[1 + 0.01 * step, 0, 0], [0.05, 1.02, 0], [-0.03, 0.08, 0.97]]
        atoms.set_cell(atoms.cell @ np.array(strain), scale_atoms=True)
    return _labelled(frames)


@cache
def water():
    return _labelled([molecule("H2O") for _ in range(3)])


def rows(template, *columns):
    return "".join(
        template.format(*row) + "\n" for row in np.column_stack([np.array(c, object) for c in columns])
    )


def pressure(atoms, unit):
    """The tensor that is positive under compression, which most programs print."""
    return -atoms.get_stress(voigt=False) / unit


def _vasp_order(atoms):
    return [pressure(atoms, GPa / 10)[place] for place in [(0, 0), (1, 1), (2, 2), (0, 1), (1, 2), (2, 0)]]


def _saved(path, *parts):
    path.write_text("".join(parts))
    return path


XYZ = " {:16.10f}" * 3


def outcar_header(electrons=44):
    titles = " POTCAR:    PAW_PBE Cu_pv 06Sep2000\n POTCAR:    PAW_PBE Au 04Oct2007\n"
    return (
        f" vasp.6.4.2\n{titles * 2}   NIONS =      4\n   ions per type =               3   1\n"
        "   NELM   =     60;   NELMIN=  2\n   EDIFF  = 0.1E-05\n   ZVAL   =  11.00 11.00\n"
        f"   NELECT = {electrons:12.4f}    total number\n   NUPDOWN=      -1.0000\n"
    )


def outcar_step(atoms, predicted=False):
    ml, energy = "ML " * predicted, atoms.get_potential_energy() + predicted
    return (
        ("" if predicted else "----------- Iteration      1(   1)  -----------\n")
        + "  in kB  {:12.5f}{:12.5f}{:12.5f}{:12.5f}{:12.5f}{:12.5f}\n".format(*_vasp_order(atoms))
        + "      direct lattice vectors                 reciprocal lattice vectors\n"
        + rows("   " + "{:13.9f}" * 6, atoms.cell, atoms.cell.reciprocal())
        + f" POSITION             TOTAL-FORCE (eV/Angst){' (ML)' * predicted}\n -------\n"
        + rows("{:13.7f}" * 3 + "{:14.7f}" * 3, atoms.positions, atoms.get_forces())
        + f" -------\n  {ml}FREE ENERGIE OF THE ION-ELECTRON SYSTEM (eV)\n  -------\n"
        + f"  free  energy {ml or '  '}TOTEN  = {energy:.8f} eV\n\n"
        + f"  {ml}energy  without entropy= {energy + 0.02:.8f}  energy(sigma->0) = {energy + 0.01:.8f}\n"
    )


def _outcar(folder):
    steps = (outcar_step(atoms, True) + outcar_step(atoms) for atoms in alloy())
    return _saved(folder / "OUTCAR", outcar_header(), *steps, outcar_step(alloy()[0], True))


def _vasprun(folder):
    def array(name, values):
        return f'<varray name="{name}" >\n{rows(f"<v>{XYZ} </v>", values)}</varray>\n'

    def energy(value):
        return f'<energy><i name="e_fr_energy"> {value} </i><i name="e_0_energy"> {value} </i></energy>\n'

    types = "".join(
        f"<rc><c> {count}</c><c>{name}</c><c> 1.0</c><c> 11.0</c><c> PAW_PBE {name} 06Sep2000</c></rc>\n"
        for name, count in [("Cu", 3), ("Au", 1)]
    )
    head = (
        '<?xml version="1.0"?>\n<modeling>\n<i name="version" type="string">6.4.2 </i>\n<parameters>\n'
        '<i name="NELM"> 60</i><i name="EDIFF"> 0.0001</i><i name="NELECT"> 44.0</i>'
        f'<i name="PSTRESS"> 5.0</i>\n</parameters>\n<array name="atomtypes" >\n{types}</array>\n'
    )
    steps = (
        f"<calculation>\n<scstep>{energy(atoms.get_potential_energy())}</scstep>\n<structure>\n"
        f"{array('basis', atoms.cell)}{array('positions', atoms.get_scaled_positions(False))}</structure>\n"
        f"{array('forces', atoms.get_forces())}{array('stress', pressure(atoms, GPa / 10))}"
        f"{energy(atoms.get_potential_energy() + 0.5 * GPa * atoms.get_volume())}</calculation>\n"
        for atoms in alloy()
    )
    return _saved(folder / "vasprun.xml", head, *steps, "</modeling>\n")


def _ml_ab(folder):
    stars, bar, dashes = (sign * 50 + "\n" for sign in "*=-")
    parts = [f" 1.0 Version\n{stars}     The number of configurations\n{dashes}   3\n"]
    for number, atoms in enumerate(alloy(), 1):
        diagonal, shear = (rows(" {:.15E}" * 3, [half]) for half in np.reshape(_vasp_order(atoms), (2, 3)))
        sections = {
            "Atom types and atom numbers": "  Cu 3\n  Au 1\n",
            "Primitive lattice vectors (ang.)": rows(XYZ, atoms.cell),
            "Atomic positions (ang.)": rows(XYZ, atoms.positions),
            "Total energy (eV)": f" {atoms.get_potential_energy()}\n",
            "Forces (eV ang.^-1)": rows(XYZ, atoms.get_forces()),
            "Stress (kbar)": f"  XX YY ZZ\n{dashes}{diagonal}{dashes}  XY YZ ZX\n{dashes}{shear}",
        }
        parts += [f"{stars}     Configuration num. {number:6}\n"]
        parts += [f"{bar}     {title}\n{dashes}{body}" for title, body in sections.items()]
    return _saved(folder / "ML_AB", *parts)


def _pw(folder):
    first, alat = alloy()[0], 7 * Bohr
    parts = [
        "     Program PWSCF v.7.5\n     number of atoms/cell      =   4\n"
        "     number of electrons       =  44.00\n"
        "     scf convergence threshold =  1.0E-06\n     celldm(1)=   7.000000  celldm(2)=   0.000000\n"
        "     crystal axes: (cart. coord. in units of alat)\n",
        rows(f"   a(1) = ({XYZ} )", first.cell.array / alat),
        "     atomic species   valence    mass\n     Cu1  11.00  63.5\n     Au  11.00  197.0\n"
        "     site n.     atom                  positions (alat units)\n",
        rows(f"   1  {{}}  tau(   1) = ({XYZ} )", ["Cu1"] * 3 + ["Au"], first.positions / alat),
    ]
    for step, atoms in enumerate(alloy()):
        if step:
            parts += ["\nCELL_PARAMETERS (alat=  7.00000000)\n", rows(XYZ, atoms.cell.array / alat)]
            scaled = rows("{}" + XYZ, ["Cu1"] * 3 + ["Au"], atoms.get_scaled_positions(False))
            parts += ["\nATOMIC_POSITIONS (crystal)\n", scaled]
        parts += [
            f"\n!    total energy   =  {atoms.get_potential_energy() / Rydberg} Ry\n"
            "     estimated scf accuracy    <   0.0000002 Ry\n     Forces acting on atoms:\n\n",
            rows("     atom 1 type 1   force =" + XYZ, atoms.get_forces() * Bohr / Rydberg),
            "          total   stress  (Ry/bohr**3)     (kbar)     P= 1.0\n",
            rows(
                "{:13.8f}" * 3 + "{:12.2f}" * 3, pressure(atoms, Rydberg / Bohr**3), pressure(atoms, GPa / 10)
            ),
        ]
    return _saved(folder / "pw.out", *parts)


def _cp2k_header(atoms, run):
    return (
        " CP2K| version string:   CP2K version 2024.2\n GLOBAL| Project name   md\n"
        f" GLOBAL| Run type   {run}\n"
        + rows(
            " CELL| Vector {} [angstrom]:" + " {:9.3f}" * 3 + "   |a| = {:.6f}",
            list("abc"), atoms.cell, atoms.cell.lengths(),
        )
        + rows(" CELL| Angle (b,c), alpha [degree]:   {:.6f}", atoms.cell.angles())
        + " DFT| Multiplicity    1\n DFT| Charge     0\n"
        + " MODULE QUICKSTEP: ATOMIC COORDINATES IN ANGSTROM\n\n   Atom Kind Element  X  Y  Z\n"
        + rows("   1  1 {} {}" + XYZ, list(atoms.symbols), atoms.numbers, atoms.positions)
        + "\n\n"
    )  # fmt: skip


def _cp2k_results(atoms):
    energy = atoms.get_potential_energy() / Hartree
    return (
        "  *** SCF run converged in     9 steps ***\n"
        f" ENERGY| Total FORCE_EVAL ( QS ) energy [a.u.]: {energy:.15f}\n\n"
        " ATOMIC FORCES in [a.u.]\n\n # Atom   Kind   Element  X  Y  Z\n"
        + rows("   1  1  {}" + XYZ, list(atoms.symbols), atoms.get_forces() * Bohr / Hartree)
        + " SUM OF ATOMIC FORCES\n\n STRESS| Analytical stress tensor [bar]\n STRESS|    x    y    z\n"
        + rows(" STRESS|  {}" + " {:.11E}" * 3, list("xyz"), pressure(atoms, GPa / 1e4))
    )


def _cp2k_points(folder):
    return _saved(folder / "a.out", *(_cp2k_header(a, "ENERGY_FORCE") + _cp2k_results(a) for a in alloy()))


def _cp2k_md(folder):
    data = alloy()
    for name, values in ("pos", lambda a: a.positions), ("frc", lambda a: a.get_forces() * Bohr / Hartree):
        frames = (
            f"  4\n i = {i:8}, time = {i / 2:12.3f}, E = {atoms.get_potential_energy() / Hartree:20.10f}\n"
            + rows(" {}" + XYZ, list(atoms.symbols), values(atoms))
            for i, atoms in enumerate(data)
        )
        _saved(folder / f"md-{name}-1.xyz", *frames)
    table = rows("{} {}" + XYZ * 3 + " 50.0", range(3), np.arange(3) / 2, data.cells.reshape(3, 9))
    _saved(folder / "md-1.cell", "#   Step   Time [fs]\n", table)
    _saved(folder / "md.out", _cp2k_header(data[0], "MD"), *map(_cp2k_results, data))
    return folder / "md-pos-1.xyz"


def _dump(folder):
    parts, order = [], [2, 0, 3, 1]
    for atoms in alloy():
        (x, _, _), (xy, y, _), (xz, yz, z) = atoms.cell  # xy and yz are positive, and xz is negative
        columns = [1, 2, 3, 4], [1, 1, 1, 2], atoms.get_scaled_positions(False), atoms.get_forces()
        table = rows("{} {}" + XYZ * 2 + f" {atoms.get_potential_energy() / 4} 0.1", *columns).splitlines(
            True
        )
        parts += [
            "ITEM: TIMESTEP\n0\nITEM: NUMBER OF ATOMS\n4\nITEM: BOX BOUNDS xy xz yz pp pp pp\n",
            rows(XYZ, [xz, 0, 0], [x + xy, y + yz, z], [xy, xz, yz]),
            "ITEM: ATOMS id type xs ys zs fx fy fz c_pe c_ke\n",
            *(table[at] for at in order),
        ]
    return _saved(folder / "a.dump", *parts)


def _mtp(folder):
    frames = (
        f"BEGIN_CFG\n Size\n    4\n Supercell\n{rows(XYZ, atoms.cell)}"
        " AtomData:  id type cartes_x cartes_y cartes_z fx fy fz\n"
        + rows("{} {}" + XYZ * 2, [1, 2, 3, 4], [0, 0, 0, 1], atoms.positions, atoms.get_forces())
        + f" Energy\n   {atoms.get_potential_energy()}\n PlusStress:  xx yy zz yz xz xy\n"
        + rows(XYZ * 2, [-atoms.get_stress() * atoms.get_volume()])
        + " Feature   EFS_by\tVASP\nEND_CFG\n\n"
        for atoms in alloy()
    )
    return _saved(folder / "a.cfg", *frames)


def _aenet(folder):
    frames = (
        f"# total energy = {atoms.get_potential_energy()} eV\n\nCRYSTAL\nPRIMVEC\n{rows(XYZ, atoms.cell)}"
        f"PRIMCOORD\n4 1\n{rows('{}' + XYZ * 2, list(atoms.symbols), atoms.positions, atoms.get_forces())}"
        for atoms in alloy()
    )
    return _saved(folder / "a.xsf", *frames)


def _orca(folder):
    frames = (
        f"CARTESIAN COORDINATES (ANGSTROEM)\n-----\n"
        f"{rows('  {}' + XYZ, list(atoms.symbols), atoms.positions)}\n"
        " Total Charge      Charge     ....    0\n Multiplicity      Mult       ....    1\n"
        f"FINAL SINGLE POINT ENERGY   {atoms.get_potential_energy() / Hartree:.12f}\n"
        "CARTESIAN GRADIENT\n-----\n\n"
        + rows("   1   {}   :" + XYZ, list(atoms.symbols), -atoms.get_forces() * Bohr / Hartree)
        for atoms in water()
    )
    return _saved(folder / "a.out", "   * O   R   C   A *\n", *frames)


def _engrad(folder):
    atoms = water()[0]
    return _saved(
        folder / "a.engrad",
        "#\n# Number of atoms\n#\n 3\n#\n# The current total energy in Eh\n#\n",
        f" {atoms.get_potential_energy() / Hartree}\n#\n",
        rows("{:.12f}", -atoms.get_forces().ravel() * Bohr / Hartree),
        "#\n" + rows("{}" + XYZ, atoms.numbers, atoms.positions / Bohr),
    )


def _qm7x(folder):
    with h5py.File(folder / "a.h5", "w") as file:
        for number, atoms in enumerate(water(), 1):
            energy, forces = atoms.get_potential_energy(), atoms.get_forces()
            arrays = {"atNUM": atoms.numbers, "atXYZ": atoms.positions, "eAT": [1.0], "ePBE0": [energy + 0.1]}
            arrays |= {"ePBE0+MBD": [energy], "totFOR": forces, "pbe0FOR": 1.01 * forces}
            file.create_group(f"1/Geom-m1-i1-c1-{number}").update(arrays)
    return folder / "a.h5"


PROGRAMS = {
    "outcar": _outcar,
    "vasprun": _vasprun,
    "ml_ab": _ml_ab,
    "pw.x": _pw,
    "cp2k points": _cp2k_points,
    "cp2k md": _cp2k_md,
    "lammps dump": _dump,
    "mtp": _mtp,
    "aenet": _aenet,
    "orca": _orca,
    "engrad": _engrad,
    "qm7x": _qm7x,
}

"""Programs' inputs as end points."""

import time

import numpy as np
import pytest
from ase import Atoms
from ase.constraints import FixAtoms
from ase.units import Bohr, Hartree

from mlpexplorer.data.inputs import input_format, read_input
from mlpexplorer.data.inputs.geometry import frozen_in
from mlpexplorer.data.structures import read_frames
from mlpexplorer.errors import InputError

WATER = "O 0 0 0.1\nH 0 0.8 -0.5\nH 0 -0.8 -0.5\n"
POSITIONS = np.array([[0, 0, 0.1], [0, 0.8, -0.5], [0, -0.8, -0.5]])
BOX = "CELL_PARAMETERS angstrom\n4 0 0\n0 5 0\n1 0 6\n"


def pw(system="ibrav=1, A=4", cards=f"ATOMIC_POSITIONS angstrom\n{WATER}", nat=3):
    species = "ATOMIC_SPECIES\nO 16 O.upf\nH 1 H.upf\n"
    return f"&control\n/\n&system\n {system}\n nat={nat}, ntyp=2\n/\n{species}{cards}K_POINTS {{ gamma }}\n"


def gjf(route="opt", atoms=WATER, after=""):
    return f"%chk=a.chk\n#p b3lyp/6-31g(d,p) {route}\n\ntitle\n\n-1 2\n{atoms}\n{after}"


def orca(before="", atoms=WATER, kind="xyz"):
    return f"# water\n! PBE\n{before}\n* {kind} -1 2\n{atoms}*\n"


def cp(subsys=f"&COORD\n{WATER}&END", cell="ABC 4 5 6", dft="", after=""):
    return f"&FORCE_EVAL\n&DFT\n{dft}\n&END\n&SUBSYS\n&CELL\n{cell}\n&END\n{subsys}\n&END\n&END\n{after}"


@pytest.fixture
def read(tmp_path):
    def frames(text, **options):
        (tmp_path / "input").write_bytes(text.encode())
        return read_input(tmp_path / "input", input_format(text), **options)

    return frames


def frozen(atoms):
    return ["".join(np.array(list("xyz"))[row]) for row in frozen_in(atoms)]


@pytest.mark.parametrize(
    ("text", "format", "info"),
    [
        (pw(), "espresso-in", {}),
        (pw("ibrav=1, A=4, tot_charge=-1.0, tot_magnetization=1"), "espresso-in", None),
        (gjf(), "gaussian-in", None),
        (orca(), "orca-in", None),
        (cp(dft="MULTIPLICITY 0"), "cp2k-in", {}),
        (cp(dft="CHARGE -1\nMULTIP 2"), "cp2k-in", None),
    ],
)
@pytest.mark.parametrize(
    "saved",
    [str, str.upper, str.lower, lambda text: "\ufeff" + text.replace("\n", " \r\n").replace(" ", "\t")],
)
def test_each_program_however_the_file_was_saved(read, text, format, info, saved):
    assert input_format(saved(text)) == format
    (atoms,) = read(saved(text))
    assert str(atoms.symbols) == "OH2"
    assert atoms.positions == pytest.approx(POSITIONS)
    assert atoms.info == ({"charge": -1, "multiplicity": 2} if info is None else info)
    assert all(type(value) is int for value in atoms.info.values())


@pytest.mark.parametrize(
    "text",
    [
        "",
        f"3\n* xyz 0 1\n{WATER}",
        "# aims\n\n# more\n\natom 0 0 0 H\n",
        "# Cu\n1.0\n4 0 0\n0 4 0\n0 0 4\nCu H\n1 1\nDirect\n0 0 0\n.5 .5 .5\n\n0 0 0\n0 0 0\n",
        "# LAMMPS data\n\n2 atoms\n\n0 10 xlo xhi\n",
        f" Program PWSCF v.7.5 starts\n{pw()}",
        f" Entering Gaussian System\n{gjf()}",
        f"  *****************\n  * O   R   C   A *\n{orca()}",
        f" DBCSR| CPU Multiplication driver\n{cp()}",
    ],
)
def test_other_files_are_no_inputs(text):
    assert input_format(text) is None


@pytest.mark.parametrize("unit", [" ", "\n", "\n ", "a(", "#(", "* ", "nat ", "1 ", "%a\n", "a = ", "!\n"])
def test_detection_takes_linear_time(unit):
    start = time.process_time()
    for head in ("", "# ", "# hf\n\nt\n\n", "&system\n"):
        input_format(head + unit * 60_000)
    assert time.process_time() - start < 5


# The axes that pw.x 7.5 prints, in units of a.
AXES = {
    1: [1, 0, 0, 0, 1, 0, 0, 0, 1],
    2: [-0.5, 0, 0.5, 0, 0.5, 0.5, -0.5, 0.5, 0],
    3: [0.5, 0.5, 0.5, -0.5, 0.5, 0.5, -0.5, -0.5, 0.5],
    -3: [-0.5, 0.5, 0.5, 0.5, -0.5, 0.5, 0.5, 0.5, -0.5],
    4: [1, 0, 0, -0.5, 0.866025, 0, 0, 0, 1.5],
    5: [0.67082, -0.387298, 0.632456, 0, 0.774597, 0.632456, -0.67082, -0.387298, 0.632456],
    -5: [-0.267307, 0.681376, 0.681376, 0.681376, -0.267307, 0.681376, 0.681376, 0.681376, -0.267307],
    6: [1, 0, 0, 0, 1, 0, 0, 0, 1.5],
    7: [0.5, -0.5, 0.75, 0.5, 0.5, 0.75, -0.5, -0.5, 0.75],
    8: [1, 0, 0, 0, 1.2, 0, 0, 0, 1.5],
    9: [0.5, 0.6, 0, -0.5, 0.6, 0, 0, 0, 1.5],
    -9: [0.5, -0.6, 0, 0.5, 0.6, 0, 0, 0, 1.5],
    91: [1, 0, 0, 0, 0.6, -0.75, 0, 0.6, 0.75],
    10: [0.5, 0, 0.75, 0.5, 0.6, 0, 0, 0.6, 0.75],
    11: [0.5, 0.6, 0.75, -0.5, 0.6, 0.75, -0.5, -0.6, 0.75],
    12: [1, 0, 0, 0.12, 1.193985, 0, 0, 0, 1.5],
    -12: [1, 0, 0, 0, 1.2, 0, 0.3, 0, 1.469694],
    13: [0.5, 0, -0.75, 0.12, 1.193985, 0, 0.5, 0, 0.75],
    -13: [0.5, 0.6, 0, -0.5, 0.6, 0, 0.3, 0, 1.469694],
    14: [1, 0, 0, 0.36, 1.144727, 0, 0.3, 0.062897, 1.468347],
}


@pytest.mark.parametrize("ibrav", AXES)
def test_every_lattice_is_that_of_pw_x(read, ibrav):
    expected = np.reshape(AXES[ibrav], (3, 3))
    (atoms,) = read(pw(f"ibrav={ibrav}, celldm(1)=7.0d0, celldm(2) = 1.2, 1.5, 0.1, 0.2, 0.3"))
    assert atoms.cell.array == pytest.approx(7 * Bohr * expected, abs=1e-5)
    angles = "cosBC=.1, cosAC=.2, cosAB=.3" if ibrav == 14 else "cosAB=.1, cosAC=.2, cosBC=.3"
    (atoms,) = read(pw(f"ibrav={ibrav}, A=4, B=4.8, C=6, {angles}"))
    assert atoms.cell.array == pytest.approx(4 * expected, abs=1e-5)


@pytest.mark.parametrize(
    ("system", "cell", "unit", "expected"),
    [
        ("ibrav=0", BOX, "(crystal)", [2.25, 0, 1.5]),
        ("ibrav=0", BOX, "{bohr}", [Bohr / 2, 0, Bohr / 4]),
        ("ibrav=0", BOX, "alat", [2, 0, 1]),
        ("ibrav=0, A=2", BOX.replace("angstrom", "alat"), "", [1, 0, 0.5]),
        ("ibrav=0, A=2", BOX.replace("angstrom", ""), "crystal", [4.5, 0, 3]),
        ("ibrav=0", BOX.replace("angstrom", ""), "crystal", [2.25 * Bohr, 0, 1.5 * Bohr]),
    ],
)
def test_pw_x_units(read, system, cell, unit, expected):
    (atoms,) = read(pw(system, f"{cell}ATOMIC_POSITIONS {unit}\n# first\n\nO 1/2 0 2.5d-1 ! bohr\n", 1))
    assert atoms.positions[0] == pytest.approx(expected)


def test_pw_x_species_keep_their_own_moments_and_flags(read):
    (atoms,) = read(
        "&SYSTEM ibrav=1, A=4, nat=3, ntyp=3, input_dft='a/b!c', ! nat=7 /\n"
        "starting_magnetization(1)=0.5, starting_magnetization( 2 )=-0.5 /\n"
        "ATOMIC_SPECIES\nFe1 56 fe.upf\nFe2 56 fe.upf\nOs 16 O.pbe.upf\n"
        "ATOMIC_POSITIONS alat\nFe2 0 0 0 0 0 0\nFe1 .5 0 0 1 1 0\nOs 0 .5 0\n"
    )
    assert str(atoms.symbols) == "Fe2O"
    assert list(atoms.get_initial_magnetic_moments()) == [-0.5, 0.5, 0]
    assert frozen(atoms) == ["xyz", "z", ""]


def test_neb_x_gives_its_images_in_order(read):
    names = ["FIRST", "INTERMEDIATE", "LAST"]
    images = "".join(
        f"{name}_IMAGE\nATOMIC_POSITIONS angstrom\nH {x} 0 0{' 1 0 1' * (not x)}\n"
        for x, name in enumerate(names)
    )
    frames = read(
        "BEGIN\nBEGIN_ENGINE_INPUT\n" + pw(cards=f"BEGIN_POSITIONS\n{images}END_POSITIONS\n", nat=1)
    )
    assert [(atoms.positions[0, 0], *frozen(atoms)) for atoms in frames] == [(0, "y"), (1, "y"), (2, "y")]


def test_gaussian_labels_codes_and_layers(read):
    rows = (
        "8 -1 0 0 0.1 H\n! a comment\nH-HW-0.4(Iso=2, Fragment=1) 0 0. 0.8 -0.5 L H-HC 1\nh12,0,-0.8,-0.5\n"
    )
    (atoms,) = read(gjf("units=(bohr)", rows).replace("title", "0 1").replace("-1 2", "-1,2 0,1 -1,2"))
    assert (str(atoms.symbols), atoms.info) == ("OH2", {"charge": -1, "multiplicity": 2})
    assert atoms.positions == pytest.approx(POSITIONS * Bohr)
    assert atoms.get_masses() == pytest.approx([15.999, 2.0141, 1.008], abs=1e-4)
    assert isinstance(atoms.constraints[0], FixAtoms) and frozen(atoms) == ["xyz", "", ""]


def test_gaussian_modredundant_follows_the_connectivity(read):
    after = " 1 2 1.0 3 1.0\n 2\n 3\n\nX * F\nX 1 A\nB 1 2 S 5 0.1\n\n"
    assert frozen(read(gjf("opt=ModRedundant\n geom=connectivity", after=after))[0]) == ["", "xyz", "xyz"]


def test_gaussian_qst3_has_its_guess_in_the_middle(read):
    after = "".join(f"title\n\n-1 2\n{WATER.replace('0.1', z)}\n" for z in ("0.3", "0.2"))
    assert [atoms.positions[0, 2] for atoms in read(gjf("opt=(calcfc,qst3)", after=after))] == [0.1, 0.2, 0.3]


@pytest.mark.parametrize(
    "text",
    [
        gjf(atoms="O\nO 1 1.4\nH 1 r 2 100.\nH 2 R 1 100. 3 -d 0\n", after="r=0.97\n\nd -115.\n\n"),
        gjf(
            atoms="O1\nO2 O1 1.4\nH3 O1 r O2 100.\nX 1 1. 2 90. 3 9.\n"
            "H4 O2 r O1 100. H3 115.\nVariables:\nr 0.97\n"
        ),
        orca(atoms="O\nO 1 1.4\nH 1 .97 2 100\nH 2 .97 1 100 3 115\n", kind="gzmt"),
        orca(atoms="O 0 0 0 0 0 0\nO 1 0 0 1.4 0 0\nH 1 2 0 .97 100 0\nH 2 1 3 .97 100 115\n", kind="int"),
    ],
)
def test_z_matrices(read, text):
    (atoms,) = read(text)
    measured = [atoms.get_distance(1, 3), atoms.get_angle(2, 0, 1), atoms.get_dihedral(3, 1, 0, 2)]
    assert (str(atoms.symbols), measured) == ("O2H2", pytest.approx([0.97, 100, 115]))


def test_orca_units_constraints_and_atoms_own_basis_sets(read):
    rows = "O(1) 0 0 0.1 newgto\n S 1\n 1 0.5 1.0\n end\n"
    rows += 'H 0 0.8$ -0.5 M = 2.014 # D\n1 0 -0.8 -0.5 NewGTO "SV" end\n'
    (atoms,) = read(orca("! Bohrs\n%geom Constraints\n{ C 0 C } # {C 1 C} #\n{Z 1:2 C}\nend end", rows))
    assert atoms.positions == pytest.approx(POSITIONS * Bohr)
    assert (frozen(atoms), atoms.get_masses()[1]) == (["xyz", "yz", "z"], 2.014)
    inverted = orca("%geom Constraints {C 0 C} end\ninvertConstraints true end")
    assert frozen(read(inverted)[0]) == ["", "xyz", "xyz"]


def test_cp2k_cells_kinds_and_fixed_atoms(read):
    subsys = "&COORD\nSCALED\nCa 0 0 0 MOL\nOw 0 .5 .5\nFe_a .5 0 0\n&END\n&KIND Ca\nELEMENT C\n&END KIND"
    fixed = "&FIXED_ATOMS\nLIST 1\n&END\n&FIXED_ATOMS\nCOMPONENTS_TO_FIX XY\nLIST \\\n 2..3\n&END"
    cell = "ABC [nm] .4 .4 .6 ! Å\nALPHA_BETA_GAMMA 90 90 120\nPERIODIC XY"
    (atoms,) = read(cp(subsys, cell, after=f"&MOTION\n&CONSTRAINT\n{fixed}\n&END\n&END"))
    assert (str(atoms.symbols), list(atoms.pbc)) == ("COFe", [True, True, False])
    assert atoms.positions[1] == pytest.approx([-1, 3**0.5, 3])
    assert frozen(atoms) == ["xyz", "xy", "xy"]
    assert read(cp(f"&COORD\n{WATER}UNIT bohr\nSCALED F\n&END"))[0].positions == pytest.approx(
        POSITIONS * Bohr
    )


def test_cp2k_preprocessor(read):
    dft = "@IF ${kind} == ion\nCHARGE $Q\n@ENDIF\n@IF 0\nMULTIPLICITY 3\n@ENDIF"
    (atoms,) = read("@SET KIND ion\n@SET Q -2\n" + cp(cell="ABC ${L-7} 5 6", dft=dft))
    assert (atoms.info, atoms.cell[0, 0]) == ({"charge": -2}, 7)


@pytest.mark.parametrize(
    "text",
    [
        "! PBE\n*xyzfile 0 1 w.xyz\n",
        cp("&TOPOLOGY\nCOORD_FILE_NAME w.xyz\nCOORD_FILE_FORMAT xyz\n&END"),
        cp("&COORD\n@INCLUDE 'rows'\n&END"),
    ],
)
def test_other_files_are_read_only_if_allowed(read, tmp_path, text):
    with pytest.raises(InputError, match="not there"):
        read(text)
    (tmp_path / "w.xyz").write_text(f"3\n\n{WATER}\n")
    (tmp_path / "rows").write_text(WATER)
    assert read(text)[0].positions == pytest.approx(POSITIONS)
    with pytest.raises(InputError, match="another file"):
        read(text, follow=False)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (pw(nat=10**12), "1 to 100,000"),
        (pw(nat=4), "4 complete rows"),
        (pw(nat=2), "2 complete rows"),
        (pw("ibrav=15, A=4"), "ibrav=15"),
        (pw("ibrav=6, A=4"), "celldm"),
        (pw("ibrav=1"), "lattice parameter"),
        (pw("space_group=225, A=4"), "space group"),
        (pw() + "CONSTRAINTS\n1\n'distance' 1 2\n", "CONSTRAINTS"),
        (gjf("opt=modredundant", after="B 1 2 F\n"), "B 1 2 F"),
        (gjf("opt=modredundant", after="1 2 1.5 F\n"), "1 2 1.5 F"),
        (gjf("opt=modredundant", after="X 4 F\n"), "atoms 1 to 3"),
        (gjf("opt=readfreeze", after="noatoms atoms=1\n"), "readfreeze"),
        (gjf("opt=z-matrix", "O\nH 1 r\nConstants:\nr 1.\n"), "constraint"),
        (gjf("geom=check", ""), "checkpoint"),
        (gjf(atoms="O-Bq 0 0 0\n"), "Ghost"),
        (gjf(atoms="O 0 0 0\nH 0 0 1\nH 1 1.0 2 109\n"), "H 1 1.0 2 109"),
        (gjf(atoms="O\nH 1 r\n"), "no value for r"),
        (orca("%geom Constraints {B 0 1 C} end end"), "B 0 1 C"),
        (orca(atoms="H: 0 0 0\n"), "Ghost"),
        (orca()[:-2], "not closed"),
        ("! PBE\n%coords\nCTyp xyz\nend\n", "%coords"),
        (cp(cell="ABC 4 5 6\nMULTIPLE_UNIT_CELL 2 1 1"), "MULTIPLE_UNIT_CELL"),
        (cp(after="&MOTION\n&CONSTRAINT\n&COLLECTIVE\n&END\n&END\n&END"), "COLLECTIVE"),
        (cp(after="&EXT_RESTART\n&END"), "EXT_RESTART"),
        (cp(dft="CHARGE $Q"), "no @SET"),
        (cp(dft="@INCLUDE input"), "without end"),
        ("@SET A xx\n" + "@SET A $A$A$A$A\n" * 40 + cp(), "without end"),
    ],
    ids=lambda value: value[-20:],
)
def test_what_would_be_misread_is_refused(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)


OUTPUT = """ CP2K| version string:                CP2K version 2026.2
 CP2K| Input file name                 job.inp
 GLOBAL| Run type                      ENERGY_FORCE
  Leaving inner SCF loop after reaching     5 steps.
  *** SCF run converged in     3 steps ***
 ENERGY| Total FORCE_EVAL ( QS ) energy [hartree]            -17.5
 FORCES| Atomic forces [hartree/bohr]
 FORCES|   Atom     x               y               z               |f|
 FORCES|      1  0.00000000E+00  0.00000000E+00  2.00000000E-02   2.00000000E-02
 FORCES|      2  0.00000000E+00  0.00000000E+00 -1.00000000E-02   1.00000000E-02
 FORCES|      3  0.00000000E+00  0.00000000E+00 -1.00000000E-02   1.00000000E-02
 FORCES| Sum     0.00000000E+00  0.00000000E+00  0.00000000E+00
"""


def test_cp2k_output_takes_the_geometry_from_its_input(tmp_path):
    failed = OUTPUT.replace("converged in     3 steps", "NOT converged")
    (output := tmp_path / "job.out").write_text(failed + OUTPUT)
    with pytest.raises(InputError, match="PRINT_LEVEL"):
        read_frames(output)
    (tmp_path / "job.inp").write_text(cp())
    (atoms,) = read_frames(output)
    assert atoms.positions == pytest.approx(POSITIONS)
    assert atoms.get_potential_energy() == pytest.approx(-17.5 * Hartree)
    assert atoms.get_forces()[0] == pytest.approx([0, 0, 0.02 * Hartree / Bohr])
    output.write_text(OUTPUT + failed)
    (atoms,) = read_frames(output)
    assert atoms.calc is None and "SCF" in atoms.info["unconverged"]


def test_cp2k_output_gives_the_cell_to_more_than_three_decimals(tmp_path):
    cell = Atoms(cell=[4.12345, 5.43219, 6.00049, 90, 90, 120]).cell
    rows = [
        f" CELL| Vector {n} [angstrom]: {x:.3f} {y:.3f} {z:.3f} |{n}| = {np.hypot(x, y) + z:.6f}"
        for n, (x, y, z) in zip("abc", cell, strict=True)
    ]
    rows += [f" CELL| Angle (a,b), gamma [degree]: {angle}" for angle in (90, 90, 120)]
    rows += [
        " MODULE QUICKSTEP:  ATOMIC COORDINATES IN angstrom\n",
        "  Atom Kind Element X Y Z\n\n  1 1 H 1 0.1 0.2 0.3 1 1\n\n",
    ]
    (tmp_path / "job.out").write_text(OUTPUT.replace("  Leaving", "\n".join(rows) + "  Leaving"))
    (atoms,) = read_frames(tmp_path / "job.out")
    assert atoms.cell.array == pytest.approx(cell.array, abs=1e-5)
    assert atoms.positions.tolist() == [[0.1, 0.2, 0.3]]


def test_reference_inputs(test_data):
    native = test_data / "native"
    band = read_input(native / "qe-neb-in/neb.in", "espresso-in")
    for atoms, name in zip(band, ("initial", "final"), strict=True):
        (same,) = read_input(native / f"qe-neb-in/{name}_ibrav6.in", "espresso-in")
        assert same.positions == pytest.approx(atoms.positions)
        assert same.cell.array == pytest.approx(atoms.cell.array, abs=1e-6)
    (anion,) = read_input(native / "charge-in-input-file/r_frozen.gjf", "gaussian-in")
    assert (anion.info, frozen(anion)[:2]) == ({"charge": -1, "multiplicity": 1}, ["xyz", ""])
    (copper,) = read_frames(native / "cp2k-output/force.out")
    assert copper.get_potential_energy() == pytest.approx(-5224.586, abs=1e-3)
    assert copper.get_forces()[0] == pytest.approx([-0.4440, 0.2704, -0.6337], abs=1e-4)

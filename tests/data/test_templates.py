"""Programs' inputs as templates for jobs."""

import re
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.build import molecule

from mlpexplorer.data.inputs import input_format, read_input, single_point
from mlpexplorer.data.inputs.templates import job_writer
from mlpexplorer.errors import InputError

ROWS = "O 0.0 0.0 0.1\nH 0.0 0.8 -0.5\nH 0.0 -0.8 -0.5\n"
PW = """&CONTROL ! for Müller
  calculation = 'scf', tprnfor = .true.
/
&SYSTEM
  ibrav=4, A=7, C=8, nat=3, ntyp=2
/
ATOMIC_SPECIES
O 16 O.upf
H1 1 H.upf
ATOMIC_POSITIONS crystal
O\t0.0 0.0 0.1 0 0 0
H1 0.0 0.1 0.2 ! this one hops
H1 0.1 0.0 0.2
K_POINTS gamma
"""
GJF = f"%chk=a.chk\n#p b3lyp/gen force units=bohr\n\nwater\n\n0 1\n{ROWS}\nO H 0\nsto-3g\n****\n\n"
ORCA = f'! PBE EnGrad\n* xyz 0 1\n{ROWS[:-1]} newgto "SV" end # small\n*\n'
CP2K = f"""&GLOBAL
  RUN_TYPE ENERGY_FORCE
&END
&FORCE_EVAL
  &PRINT
    &FORCES
    &END
  &END PRINT
  &SUBSYS
    &CELL
      ABC 7 8 9
    &END
    &COORD
      SCALED
{ROWS}    &END COORD
  &END SUBSYS
&END FORCE_EVAL
"""
POSCAR = "ice # Ih\n2.0\n3 0 0\n1 4 0\n0 0 5\nO H\n1 2\nSelective\nDirect\n"
POSCAR += "0.0 0.0 0.1 F F F\n0.0 0.1 0.2 T T T\n0.1 0.0 0.2 T T T H2\n"
POTCAR = "".join(
    f" TITEL  = PAW_PBE {name} 08Apr2002\n POMASS = 1; ZVAL = {z}\n" for name, z in [("O_s", 6), ("H", 1)]
)


@pytest.fixture(autouse=True)
def _own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("ESPRESSO_TMPDIR", raising=False)


def read(path):
    return read_input(path, input_format(path.read_text("latin-1")))[0]


def job(text, name=None):
    """The writer and one job's text. With a `name`, the input is an end point and not a template."""
    (path := Path("mine")).write_text(text)
    writer = job_writer(name or path, atoms := read(path), path)
    return writer, writer.write(Path("job"), atoms).read_text()


def vasp_folder(**files):
    (folder := Path("vasp")).mkdir(exist_ok=True)
    for name, text in (
        {"INCAR": "ENCUT = 400\n", "KPOINTS": "k\n", "POTCAR": POTCAR, "POSCAR": POSCAR} | files
    ).items():
        (folder / name).write_text(text)
    return folder, ase.io.read(folder / "POSCAR")


def without_decimals(data):
    return re.sub(rb"-?\d\.\d+", b"", data)


@pytest.mark.parametrize(
    "text", [PW, GJF, ORCA, CP2K, POSCAR], ids=["pw", "gaussian", "orca", "cp2k", "vasp"]
)
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_jobs_have_the_new_geometry_and_every_other_byte(text, newline):
    path = vasp_folder()[0] / "POSCAR" if text is POSCAR else Path("mine")
    path.write_text(text, "latin-1", newline=newline)
    reader = ase.io.read if text is POSCAR else read
    writer, rng = job_writer(path, atoms := reader(path)), np.random.default_rng(0)
    assert writer.notes == []
    for _ in range(10):
        atoms.positions = rng.uniform(-4, 4, (3, 3))
        written = writer.write(Path("job"), atoms)
        assert reader(written).positions == pytest.approx(atoms.positions, abs=1e-8)
        assert without_decimals(written.read_bytes()) == without_decimals(path.read_bytes())
        assert job_writer(written, atoms).settings == writer.settings


def test_settings_follow_the_template_but_not_its_place():
    settings = []
    for name, text in [("a", PW), ("b", PW.replace("\n", "  \n")), ("c", PW.replace("gamma", "automatic"))]:
        Path(name).mkdir()
        (path := Path(name, "pw.in")).write_text(text.replace("tprn", "pseudo_dir='.', tprn"))
        settings.append(job_writer(path, read(path)).settings)
    assert settings[0] == settings[1] != settings[2]
    changes = [{}, {"KPOINTS": "other"}, {"INCAR": "ENCUT=500"}, {"POTCAR": POTCAR.replace("O_s", "O")}]
    assert len({job_writer(*vasp_folder(**files)).settings for files in changes}) == 4


MOVING = [
    (PW.replace("'scf'", "'vc-relax'"), "pw.in", "vc-relax", "calculation = 'scf'"),
    (GJF.replace("force", "Opt(TS, CalcFC)\n freq"), "job.com", "Opt", "units=bohr Force\n\nwater"),
    (ORCA.replace("EnGrad", "TightOpt Freq"), "job.inp", "TightOpt", "EnGrad"),
    (CP2K.replace("ENERGY_FORCE", "GEO_OPT"), "job.inp", "GEO_OPT", "RUN_TYPE ENERGY_FORCE"),
]


@pytest.mark.parametrize(("text", "name", "keyword", "instead"), MOVING, ids=[row[2] for row in MOVING])
def test_a_relaxation_is_refused_as_a_template_and_converted_as_an_end_point(text, name, keyword, instead):
    with pytest.raises(InputError, match=f"{keyword}.* moves the atoms"):
        job(text)
    writer, written = job(text, name)
    assert writer.name == name and keyword in " ".join(writer.notes)
    assert instead in written and keyword not in written and "freq" not in written.lower()


@pytest.mark.parametrize(
    ("text", "added"),
    [
        (PW.replace(", tprnfor = .true.", ""), "tprnfor = .true."),
        (PW.replace(".true.", "F"), "tprnfor = .true."),
        (GJF.replace("force", "SP"), "b3lyp/gen  units=bohr Force\n"),
        (ORCA.replace(" EnGrad", " # Opt"), "! PBE EnGrad # Opt"),
        (CP2K.replace("ENERGY_FORCE", "ENERGY"), "RUN_TYPE ENERGY_FORCE"),
        (CP2K.replace("&FORCES", "&FORCES OFF"), "&PRINT\n    &FORCES ON\n    &END FORCES\n  &END PRINT"),
        (CP2K.replace("&FORCES", "&STRESS_TENSOR"), "&END\n    &FORCES ON\n    &END FORCES\n  &END PRINT"),
        (re.sub("(?s)&PRINT.*PRINT", "", CP2K), "&END FORCES\n  &END PRINT\n&END FORCE_EVAL"),
    ],
)
def test_forces_are_asked_for(text, added):
    writer, written = job(text)
    assert added in written and writer.notes
    assert job(written)[0].notes == []


def test_neb_x_becomes_pw_x():
    head, rows, tail = re.split("(?s)(ATOMIC_POSITIONS.*)(?=K_POINTS)", PW)
    images = (
        f"BEGIN_POSITIONS\nFIRST_IMAGE\n{rows}INTERMEDIATE_IMAGE\n{rows}LAST_IMAGE\n{rows}END_POSITIONS\n"
    )
    neb = "BEGIN\nBEGIN_PATH_INPUT\n&PATH\n/\nEND_PATH_INPUT\n"
    neb += f"BEGIN_ENGINE_INPUT\n{head}{images}{tail}END_ENGINE_INPUT\nEND\n"
    assert job(neb, "pw.in")[1] == job(PW)[1]
    with pytest.raises(InputError, match=r"neb\.x"):
        job(neb)


@pytest.mark.parametrize(
    ("route", "sections"),
    [
        ("opt=modredundant", "X 1 F\n\n"),
        ("opt=modredundant", "\n"),
        ("opt=qst2", f"product\n\n0 1\n{ROWS}\n"),
        ("opt=(qst2,modredundant)", f"X 1 F\n\nproduct\n\n0 1\n{ROWS}\nX 1 F\n\n"),
    ],
)
def test_gaussian_sections_that_only_opt_reads_are_left_out(route, sections):
    text = GJF.replace("force", route).replace("O H 0", f"{sections}O H 0") + "--Link1--\n# freq\n\n"
    assert job(text, "job.gjf")[1].partition("water")[2] == job(GJF)[1].partition("water")[2]


def test_gaussian_prints_the_input_orientation_of_large_molecules():
    rows = "".join(f"He {n}.0 0.0 0.0\n" for n in range(51))
    written = job(f"# hf force\n geom=connectivity\n\nt\n\n0 1\n{rows}\n1\n2")[1]
    assert written.partition("\n\n")[0].split() == [
        "#",
        "hf",
        "force",
        "Geom=(connectivity,PrintInputOrient)",
    ]
    assert written.endswith("\n\n1\n2\n\n")


@pytest.mark.parametrize(
    "text",
    [
        GJF.replace(ROWS, "O\nH 1 r\nH 1 r 2 104.\n\nr=1.8\n"),
        "! PBE Bohrs\n* gzmt 0 1\nO\nH 1 1.8\nH 1 1.8 2 104\n*\n",
        "! PBE\n* xyzfile 0 1 w.xyz\n",
        re.sub("(?s)&COORD.*COORD", "&TOPOLOGY\nCOORD_FILE_NAME w.xyz\nCOORD_FILE_FORMAT XYZ\n&END", CP2K),
        CP2K.replace(ROWS, "@INCLUDE rows\n"),
    ],
)
def test_jobs_hold_their_own_cartesian_coordinates(text):
    Path("w.xyz").write_text(f"3\n\n{ROWS}")
    Path("rows").write_text(ROWS)
    writer, atoms = job(text)[0], read(Path("mine"))
    atoms.rattle(0.1)
    written = writer.write(Path("job"), atoms)
    assert read(written).positions == pytest.approx(atoms.positions, abs=1e-8)
    assert not re.search("w.xyz|rows|r=", written.read_text())


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (
            PW.replace("tprn", "pseudo_dir='./', outdir='/scratch/me/tmp/', tprn"),
            "pseudo_dir='{}', outdir='tmp'",
        ),
        (GJF.replace("a.chk", "/scratch/a.chk") + "@basis/N\n", r"%chk=a.chk(?s:.*)@{}/basis/N"),
        (GJF.replace("force", "force guess=read"), "%OldChk={}/a.chk\n%chk=a.chk\n"),
        (
            f'%base "../run"\n%basis GTOName "basis" end\n{ORCA}',
            '"run"\n%basis GTOName "{}/basis"(?s:.*)"SV"',
        ),
        (
            CP2K.replace("  &PRINT", "BASIS_SET_FILE_NAME basis\nPOTENTIAL_FILE_NAME GTH\n  &PRINT"),
            "BASIS_SET_FILE_NAME {}/basis\nPOTENTIAL_FILE_NAME GTH\n",
        ),
    ],
)
def test_jobs_run_from_their_own_folder(text, expected):
    for name in ("basis", "a.chk"):
        Path(name).touch()
    assert re.search(expected.format(re.escape(str(Path.cwd()))), job(text)[1])


def test_a_template_must_fit_the_end_points():
    Path("pw.in").write_text(PW)
    atoms = read(Path("pw.in"))
    stretched, boxless = atoms.copy(), Atoms(atoms.numbers, atoms.positions)
    stretched.cell[2, 2] += 0.01
    job_writer("pw.in", boxless)  # a molecule in a box
    boxless.positions[0, 2] += 7
    for ends, message in [
        (atoms[::-1], "same order"),
        (stretched, "0.01 Å"),
        (boxless, "Give that the cell"),
    ]:
        with pytest.raises(InputError, match=message):
            job_writer("pw.in", ends)
    Path("job.inp").write_text(ORCA)
    with pytest.raises(InputError, match="periodic"):
        job_writer("job.inp", atoms)


def test_a_template_may_not_zero_the_forces_on_free_atoms():
    Path("job.inp").write_text(f"{CP2K}&MOTION\n&CONSTRAINT\n&FIXED_ATOMS\nLIST 2\n&END\n&END\n&END\n")
    job_writer("job.inp", atoms := read(Path("job.inp")))
    atoms.constraints = []
    with pytest.raises(InputError, match="freezes atom 1"):
        job_writer("job.inp", atoms)


def test_a_charge_that_the_jobs_would_lose_is_refused():
    writer, atoms = job(PW)[0], read(Path("mine"))
    atoms.info["charge"] = -1
    with pytest.raises(InputError, match="tot_charge=-1"):
        job_writer("mine", atoms)
    with pytest.raises(InputError, match="tot_charge=-1"):
        writer.write(Path("charged"), atoms)
    assert not list(Path("charged").iterdir())
    assert job(PW.replace("nat=", "tot_charge=-1, nat="))[0].state == {"charge": -1}


def test_vasp_jobs_get_the_other_files():
    incar = "NELECT = 9 ; ISPIN = 2 ! NSW = 50\nnupdown=1\n"
    folder, atoms = vasp_folder(INCAR=incar, WAVECAR="large", **{"vdw_kernel.bindat": "kernel"})
    (folder / "POSCAR").unlink()
    writer = job_writer(folder / "INCAR", atoms)
    assert writer.state == {"charge": -1, "multiplicity": 2}
    assert ase.io.read(writer.write(Path("job"), atoms)).positions == pytest.approx(atoms.positions)
    written = {file.name: file.read_text() for file in Path("job").iterdir() if file.name != "POSCAR"}
    assert written == {"INCAR": incar, "KPOINTS": "k\n", "POTCAR": POTCAR, "vdw_kernel.bindat": "kernel"}
    with pytest.raises(InputError, match="blocks H O H, but POTCAR has O H"):
        job_writer(folder, atoms[[1, 0, 2]])
    with pytest.raises(InputError, match="NSW = 50"):
        job_writer(*vasp_folder(INCAR="ISIF = 2; NSW = 50 steps\n"))


@pytest.mark.parametrize(
    ("rule", "settings", "keyword"),
    [
        ("vasp", {"nsw": 100}, "IBRION = 0"),
        ("vasp", {"nsw": 100, "ibrion": 2}, "NSW = 100"),
        ("vasp", {"ibrion": 6}, "IBRION = 6"),
        ("vasp", {"images": 3}, "IMAGES"),
        ("vasp", {"icharg": "11"}, "ICHARG"),
        ("vasp", {"nsw": 100, "ibrion": -1}, None),
        ("vasp", {"nsw": None, "ibrion": 2, "icharg": 1}, None),
        ("espresso", "nscf", "self-consistent"),
        ("espresso", "SCF", None),
        ("orca", "B3LYP OptTS", "OptTS"),
        ("orca", "! PBE\n!Zoom-NEB-CI", "NEB"),
        ("orca", "! PBE\n%method RunTyp Opt end", "RunTyp"),
        ("orca", "! PBE\n%geom Scan B 0 1 = 1, 2, 5 end end", "Scan"),
        ("orca", '! SCAN D4 cc-pVDZ-F12-OptRI EnGrad # Opt\n%moinp "opt.gbw"', None),
        ("gaussian", "#opt hf", "opt"),
        ("gaussian", "#p hf IRC = (calcfc, maxpoints=3)", "IRC"),
        ("gaussian", "# mp2/6-31g//hf/3-21g", "//"),
        ("gaussian", "# OPTX/6-31g(d,p) force stable=opt scrf=(smd, opt)", None),
    ],
)
def test_single_point_rules(rule, settings, keyword):
    fault = getattr(single_point, f"{rule}_fault")(settings)
    assert keyword in fault if keyword else fault is None


@pytest.mark.parametrize("name", ["job.gjf", "job.com", "job.inp", "in.xyz"])
def test_a_plain_geometry_keeps_charge_and_multiplicity(name):
    atoms = molecule("H2O")
    atoms.info = {"charge": -1, "multiplicity": 2}
    written = (writer := job_writer(name, atoms)).write(Path("job"), atoms)
    same = ase.io.read(written) if name == "in.xyz" else read(written)
    assert (same.info, writer.settings, writer.state) == (atoms.info, "", {})
    assert same.positions == pytest.approx(atoms.positions, abs=1e-7)


def test_names_without_a_template():
    atoms = Atoms("HOH", np.eye(3), cell=[5, 5, 5], pbc=True, info={"charge": 1})
    Path("POSCAR").write_text(POSCAR)
    for name in ("POSCAR", "geometry.in"):
        writer = job_writer(name, atoms)
        assert str(ase.io.read(writer.write(Path("job"), atoms)).symbols) == "HOH"
        assert "charge 1" in writer.notes[0]
    refused = {
        "pw.in": "pw.x input",
        "a.pwi": "pw.x input",
        "a.inp": "CP2K",
        "a.b": "ASE",
        "c/a.xyz": "no template",
    }
    for name, message in refused.items():
        with pytest.raises(InputError, match=message):
            job_writer(name, atoms, Path("POSCAR"))

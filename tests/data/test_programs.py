"""Each program's files give back the frames that went into them, and the cases that need more than that."""

import gzip
import re
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase.units import Bohr, Hartree, kcal, mol
from scipy.linalg import expm

from mlpexplorer import InputError, read_dataset
from mlpexplorer.data.formats.readers import data_format
from mlpexplorer.data.structures import read_frames, read_structure

from ..stress.programs import PROGRAMS, alloy, outcar_header, outcar_step, rows, water

CU4 = 0.11427, [-0.4440, 0.2704, -0.6337]


@pytest.fixture
def written(tmp_path):
    return lambda name: PROGRAMS[name](tmp_path)


def edit(path, old, new, count=-1):
    text = path.read_text()
    assert old in text
    path.write_text(text.replace(old, new, count))
    return path


def read(path, **options):
    return read_dataset(path, elements="Cu,Au", **options)


def agree(found, expected):
    assert np.array_equal(found.numbers, expected.numbers) and np.array_equal(found.pbc, expected.pbc)
    for name in ("positions", "cells", "energies", "flat_forces"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, name), atol=3e-6)


@pytest.mark.parametrize("name", PROGRAMS)
def test_a_file_gives_back_its_frames(written, name):
    path = written(name)
    expected = water()[:1] if name == "engrad" else water() if name in ("orca", "qm7x") else alloy()
    agree(data := read(path), expected)
    if name in ("lammps dump", "aenet") or not expected.pbc.any():
        assert data.stresses is None
    else:
        np.testing.assert_allclose([a.get_stress() for a in data], expected.stresses, atol=1e-6)
    assert data_format(path) and not data.source.warnings
    assert read_structure(path, elements="Cu,Au").positions == pytest.approx(expected[-1].positions, abs=3e-6)
    if name != "qm7x":
        for file in path.parent.iterdir():
            file.write_text(file.read_text(), "utf-8-sig", newline="\r\n")
        agree(read(path), expected)


@pytest.mark.parametrize("name", sorted(PROGRAMS.keys() - {"qm7x"}))
def test_a_file_that_is_cut_anywhere_gives_no_wrong_number(written, name):
    path = written(name)
    text, whole = path.read_text(), read(path)
    random = np.random.default_rng(0)
    for end in [*random.integers(len(text), size=6), *(len(text) - random.integers(2, 200, size=6))]:
        path.write_text(text[:end])
        try:
            data = read(path, skip_incomplete=True)
        except InputError:
            continue
        expected = whole[: len(data)]
        for label in ("positions", "energies", "flat_forces", "stresses"):
            if (values := getattr(data, label)) is not None:
                assert np.all(np.isnan(values) | (values == getattr(expected, label))), end


@pytest.mark.parametrize(
    ("name", "elements", "frames", "energy", "force"),
    [
        ("vasp-unconverged-scf/OUTCAR", None, 2, *CU4),
        ("vasp-mlff-outcar/OUTCAR", None, 3, *CU4),
        ("vasp-ml-ab/ML_AB", None, 3, *CU4),
        ("outcar-variants/OUTCAR_vdw", None, 1, *CU4),
        ("outcar-variants/OUTCAR_nwrite0", None, 2, 0.15322, [-0.3362, 0.7502, -0.1650]),
        ("outcars-joined/OUTCAR", None, 4, *CU4),
        ("cp2k-md-pair/md-pos-1.xyz", None, 3, -10448.9632, [-0.3730, 0.3287, -0.7962]),
        ("lammps-dump/dump.lammpstrj", "Cu,Au", 4, 2.0921, [-0.9274, 0.1072, -1.0978]),
        ("mtp-cfg/train.cfg", "Cu", 3, *CU4),
        ("aenet-xsf/xsf", None, 3, *CU4),
        ("qm7x-hdf5/qm7x.hdf5", None, 10, -4209.78346, [-0.7653, -1.1334, 1.7652]),
    ],
)
def test_the_native_data_sets(test_data, name, elements, frames, energy, force):
    data = read_dataset(test_data / "native" / name, elements=elements)
    assert (len(data), data.pbc.all(), data.stresses) == (frames, "qm7x" not in name, None)
    assert [data.energies[0], *data.flat_forces[0]] == pytest.approx([energy, *force], abs=1e-4)


@pytest.mark.parametrize("name", ["OUTCAR", "vasprun.xml"])
def test_a_real_vasp_run_reads_as_with_ase(test_data, name):
    path = test_data / "formats/vasp/h2o_md" / name
    for own, theirs in zip(read_frames(path), ase.io.read(path, ":"), strict=True):
        assert own.positions == pytest.approx(theirs.positions)
        for label in ("energy", "free_energy", "forces", "stress"):
            assert own.calc.results[label] == pytest.approx(theirs.calc.results[label], abs=1e-8)
    assert set(read_dataset(path).charges) == {0}


def test_joined_outcars_keep_their_own_elements_and_charges(tmp_path):
    step, killed = outcar_step(alloy()[0]), "----------- Iteration      2(   1)  -----------\n"
    silver = outcar_header(electrons=45).replace("Au", "Ag")
    (tmp_path / "all").write_text(outcar_header() + step + killed + silver + step)
    data = read_dataset(tmp_path / "all")
    assert [(str(a.symbols), a.info["charge"]) for a in data] == [("Cu3Au", 0), ("Cu3Ag", -1)]
    assert "did not finish" in data.source.warnings[0]


def test_an_outcar_of_predictions_alone_is_refused(tmp_path, refusal):
    (tmp_path / "OUTCAR").write_text(outcar_header() + outcar_step(alloy()[0], predicted=True))
    assert "none calculated by DFT" in refusal(tmp_path / "OUTCAR")


def test_numbers_that_touch_in_an_outcar(tmp_path):
    step = re.sub(
        "in kB .*", "in kB  -12353.08821-12353.08821162213.36307 0.0 0.0 0.0", outcar_step(alloy()[0])
    )
    step = step.replace("  3.700000000  0.000000000  0.000000000", "  3.700000000-10.000000000100.000000000")
    table = " magnetization (x)\n\n# of ion  s  p  d  tot\n-----\n" + rows("1 0 0 0 {}", [0.1, 0.2, 0.3, -2])
    (tmp_path / "OUTCAR").write_text(outcar_header() + table + step)
    atoms = read_structure(tmp_path / "OUTCAR")
    assert list(atoms.cell[0]) == [3.7, -10, 100] and list(atoms.get_magnetic_moments()) == [
        0.1,
        0.2,
        0.3,
        -2,
    ]
    assert atoms.get_stress()[2] == pytest.approx(-162213.36307 / 1602.1766)


def test_a_pw_relaxation_keeps_its_fixed_atoms(written):
    path = written("pw.x")
    path.write_text(re.sub(r"(?m)^(Au .*)", r"\1   0 0 0", path.read_text()))
    assert list(read_structure(path).constraints[0].index) == [3]


def test_cp2k_forces_are_never_positions_and_follow_their_step(written, refusal):
    forces = (path := written("cp2k md")).with_name("md-frc-1.xyz")
    assert "Name the positions beside it, md-pos-1.xyz" in refusal(forces)
    assert [data_format(path.with_name(name)) for name in ("md-frc-1.xyz", "md.out")] == ["", ""]
    agree(read(path.with_name("md.out")), alloy())
    agree(read(path.parent), alloy())
    path.with_name("md.out").unlink()
    path.write_text("".join(path.read_text().splitlines(True)[6:]))  # as after a restart
    forces.with_suffix(".xyz.gz").write_bytes(gzip.compress(forces.read_bytes()))
    edit(forces, "E =         0.", "E =         1.")
    assert "another energy in md-frc-1.xyz" in refusal(path)
    forces.unlink()
    agree(read(path), alloy()[1:])


def test_the_cp2k_output_tells_which_steps_failed(written):
    log = (path := written("cp2k md")).with_name("md.out")
    edit(log, "SCF run converged", "SCF run NOT converged", 1)
    path.with_name("md-frc-1.xyz").unlink()
    agree(data := read(path), alloy()[1:])
    assert "Frame 0 " in data.source.warnings[0] and data[0].info == {"charge": 0, "multiplicity": 1}


def test_the_stress_file_of_a_cp2k_md_is_not_a_label(written):
    (path := written("cp2k md")).with_name("md.out").unlink()
    bars = [-atoms.get_stress(voigt=False).ravel() * 1602176.6 for atoms in alloy()]
    path.with_name("md-1.stress").write_text(rows("{} " * 11, range(3), [0, 0.5, 1], bars))
    assert (data := read(path)).stresses is None and "kinetic" in data.source.warnings[0]
    path.with_name("md-1.stress").write_text(rows("{} " * 11, range(3), [0, 0, 0], bars))  # an optimisation
    np.testing.assert_allclose(read(path).stresses, alloy().stresses, atol=1e-6)
    path.with_name("md-1.cell").unlink()
    assert "count as a molecule" in read(path, forces_key="none").source.warnings[0]


def test_a_cp2k_input_gives_a_fixed_cell(written):
    (path := written("cp2k md")).with_name("md.out").unlink()
    path.with_name("md-1.cell").unlink()
    job = "&GLOBAL\nPROJECT md\n&END\n&FORCE_EVAL\n&SUBSYS\n&CELL\nABC 4 4 4\n&END\n&COORD\nCu 0 0 0\n"
    path.with_name("job.inp").write_text(job := job + "&END\n" * 3)
    assert read_structure(path).cell.lengths() == pytest.approx([4, 4, 4])
    path.with_name("job.inp").write_text(job + "&MOTION\n&MD\nENSEMBLE NPT_I\n&END\n&END\n")
    assert not read_structure(path).cell.any()


def test_a_cp2k_barostat_does_not_turn_the_cell(written):
    (path := written("cp2k md")).with_name("md-1.cell").unlink()
    first, *steps = path.with_name("md.out").read_text().split("  *** SCF")
    strain = expm(np.array([[1, 2, -1], [2, -3, 4], [-1, 4, 2]]) / 1000)
    cells = [alloy()[0].cell.array @ np.linalg.matrix_power(strain, step) for step in range(3)]
    reports = (
        " MD| Cell lengths [bohr]  {} {} {}\n".format(*cell.lengths() / Bohr)
        + " MD| Cell angles [deg]  {} {} {}\n".format(*cell.angles())
        for cell in map(ase.cell.Cell, cells)
    )
    path.with_name("md.out").write_text(first + "".join(s + r for s, r in zip(steps, reports, strict=True)))
    np.testing.assert_allclose(read(path, energy_key="none").cells, cells, atol=1e-5)


def test_a_dump_invents_no_element_and_no_energy(written, refusal):
    path = written("lammps dump")
    assert "--elements" in refusal(path)
    data = read(edit(path, "c_pe", "c_mine"))
    assert data.energies is None and "no energies" in data.source.warnings[0]
    agree(read(path, energy_key="c_mine"), alloy())
    path.write_text(re.sub(r"(?m) 0\.1$", " C", path.read_text()).replace("c_ke", "element"))
    assert "--elements" in refusal(path)  # what LAMMPS writes if it was told no elements
    path.write_text("ITEM: UNITS\nreal\n" + path.read_text())
    assert read_frames(path, elements="Cu,Au")[0].get_forces() == pytest.approx(
        alloy().forces[0] * kcal / mol, abs=1e-6
    )
    assert "no size" in refusal(edit(path, "real", "lj"))


def test_mtp_marks_and_types(written, refusal):
    path = written("mtp")
    assert "Name its 2 atom types" in refusal(path)
    agree(read(edit(path, "VASP", "VASP_not_converged", 1)), alloy()[1:])
    assert read_frames(edit(path, "PlusStress", "Stress"), elements="Cu,Au")[1].get_stress() == pytest.approx(
        -alloy().stresses[1]
    )


def test_an_orca_optimisation_ends_without_forces(written):
    text = (path := written("orca")).read_text()
    last = text[text.rindex("CARTESIAN COORDINATES") : text.rindex("CARTESIAN GRADIENT")]
    path.write_text(f"{text}\n*** FINAL ENERGY EVALUATION AT THE STATIONARY POINT ***\n{last}")
    agree(data := read(path), water())
    assert len(read_frames(path)) == 4 and "optimised geometry" in data.source.warnings[0]


def test_the_gradient_of_mp2_in_orca(written):
    text = (
        (path := written("orca")).read_text().replace("CARTESIAN GRADIENT\n-----\n", "The final MP2 gradient")
    )
    path.write_text(re.sub(r"   1   \w   :", "  0:", text))
    agree(read(path), water())


def test_each_energy_of_qm7x_has_its_own_forces(written):
    data = read(written("qm7x"), energy_key="ePBE0")
    agree(data, replace(water(), energies=water().energies + 0.1, flat_forces=1.01 * water().flat_forces))
    assert "eAT" in data.source.unused_keys


def test_n2p2_with_listed_columns_charges_and_a_bad_line(tmp_path, refusal):
    frames = [
        "begin position(3) element forces(3) charge\n"
        + rows(
            "atom {} {} {} {} {} {} {} 0",
            a.positions / Bohr,
            list(a.symbols),
            a.get_forces() * Bohr / Hartree,
        )
        + f"energy {a.get_potential_energy() / Hartree}\ncharge -1.0\nend\n"
        for a in water()
    ]
    (path := tmp_path / "input.data").write_text("".join(frames))
    agree(data := read_dataset(path), water())
    assert list(data.charges) == [-1] * 3
    path.write_text(frames[0] + frames[1].replace(" H ", " H x ", 1))
    assert "Line 10, in frame 1 " in refusal(path)

"""Stresses, charges and multiplicities under keys, and their way back into a file."""

import os
import shutil
import subprocess
from dataclasses import replace
from pathlib import Path

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.emt import EMT
from ase.calculators.fd import calculate_numerical_stress
from ase.calculators.singlepoint import SinglePointCalculator
from ase.units import GPa

from mlpexplorer import Dataset, read_dataset
from mlpexplorer.data.writing import write_dataset

from ..calculators.test_real_programs import BIN, ENVIRONMENT, PSEUDO, required
from ..stress.programs import alloy, outcar_header, outcar_step, water


def words(values):
    return '"' + " ".join(map(str, np.ravel(values))) + '"'


def virial(atoms):
    return -atoms.get_volume() * atoms.get_stress(voigt=False)


@pytest.fixture
def keyed(tmp_path):
    """Reads the alloy from extended XYZ, with the keys that a function gives for each frame."""

    def keyed(keys, **options):
        write_dataset(replace(alloy(), stresses=None), path := tmp_path / "a.xyz")
        first, *frames = path.read_text().split("energy_unit=eV")
        path.write_text(first + "".join(keys(a) + rest for a, rest in zip(alloy(), frames, strict=True)))
        return read_dataset(path, **options)

    return keyed


def test_the_stress_is_the_derivative_of_the_energy():
    atoms = alloy()[0]
    stress, atoms.calc = atoms.get_stress(), EMT()
    assert stress == pytest.approx(calculate_numerical_stress(atoms), abs=1e-6)
    assert water().stresses is None


@pytest.mark.parametrize(
    "keys",
    [
        lambda a: f"stress={words(a.get_stress())}",
        lambda a: f"REF_stress={words(a.get_stress(voigt=False))} calculate_stress=T",
        lambda a: f"Virial={words(virial(a))}",  # as GPUMD and QUIP have it
        lambda a: f'virials="_JSON {virial(a).tolist()}"',
        lambda a: f"virial={words(virial(a).round(5))} stress={words(a.get_stress(voigt=False))}",
        lambda a: f"stress_GPa={words(a.get_stress() / GPa)}",
        lambda a: f"stress={words(a.get_stress() / GPa)} stress_unit=GPa",
        lambda a: f"stress={words(a.get_stress())} mace_stress={words(2 * a.get_stress())}",
    ],
)
def test_stress_and_virial_keys(keyed, keys):
    data = keyed(keys)
    np.testing.assert_allclose(data.stresses, alloy().stresses, atol=1e-6)
    assert not data.source.warnings


def test_unclear_stresses_are_left_out_until_the_user_chooses(keyed):
    def rivals(atoms):
        return f"stress={words(atoms.get_stress())} virial={words(-virial(atoms))}"

    def kbar(atoms):
        return f"stress_kbar={words(-10 * atoms.get_stress() / GPa)}"

    for keys, remedy in (rivals, {"stress_key": "stress"}), (kbar, {"stress_unit": "minus-kbar"}):
        ((option, _),) = remedy.items()
        assert (data := keyed(keys)).stresses is None and option in data.source.warnings[0]
        np.testing.assert_allclose(keyed(keys, **remedy).stresses, alloy().stresses, atol=1e-6)
    assert keyed(rivals, stress_key="none").stresses is None
    assert keyed(lambda _: f"virial={words(np.zeros(9))}").stresses is None


def test_the_virials_of_deepmd(tmp_path):
    data = alloy()
    (tmp_path / "type.raw").write_text("0 0 0 1")
    (tmp_path / "type_map.raw").write_text("Cu Au")
    arrays = {"coord": data.positions, "box": data.cells, "energy": data.energies, "force": data.forces}
    for key, values in (arrays | {"virial": np.array([virial(atoms) for atoms in data])}).items():
        np.savetxt(tmp_path / f"{key}.raw", values.reshape(len(data), -1))
    np.testing.assert_allclose(read_dataset(tmp_path).stresses, data.stresses, atol=1e-9)


@pytest.mark.parametrize("name", ["a.xyz", "a.npz", "a.traj"])
def test_stresses_and_states_are_written_back(copper, tmp_path, name):
    frames = list(copper)
    for atoms in frames:
        atoms.info, atoms.calc = {"charge": -1, "multiplicity": 2}, EMT()
        atoms.get_forces(), atoms.get_stress()
    del frames[1].calc.results["stress"], frames[1].info["charge"]
    data, path = Dataset.from_labelled(frames), tmp_path / name
    ase.io.write(path, list(data)) if name == "a.traj" else write_dataset(data, path)
    again = read_dataset(path)
    np.testing.assert_allclose(again.stresses, data.stresses, atol=1e-12)
    assert np.isnan(again.stresses).all(1).tolist() == [index == 1 for index in range(len(data))]
    assert [atoms.info for atoms in again[:2]] == [{"charge": -1, "multiplicity": 2}, {"multiplicity": 2}]
    if name == "a.xyz":
        assert ase.io.read(path, 0).get_stress() == pytest.approx(frames[0].get_stress())


@pytest.mark.parametrize(
    ("comment", "state"),
    [
        ('pbc="F F F" energy={} total_charge=1 mult=2', {"charge": 1, "multiplicity": 2}),
        ('pbc="F F F" energy={} charge=0 spin=3', {"charge": 0, "multiplicity": 3}),
        ('pbc="F F F" energy={} spin=2', {"multiplicity": 3}),  # ten electrons make no doublet
        ('pbc="F F F" energy={} charge="0.1 0.2 -0.3" name=triplet', {}),
        ("energy={} charge -1 doublet", {"charge": -1, "multiplicity": 2}),
    ],
)
def test_states_in_a_comment(xyz, comment, state):
    assert read_dataset(xyz(water(), comment))[2].info == state


def test_the_stress_of_real_pw_x_is_the_derivative_of_its_energy(tmp_path):
    program = required(shutil.which("pw.x", path=BIN), "pw.x")
    required((PSEUDO / "Al.pz-vbc.UPF").exists(), "pseudopotentials")
    cell = np.array([[2.7, 0, 0], [1.2, 2.5, 0], [1.5, 0.7, 2.2]])
    strain = np.array([[1, 2, -3], [2, -2, 1], [-3, 1, 4]]) * 1e-4
    for name, sign in ("a", -1), ("b", 1):
        ase.io.write(
            tmp_path / "pw.in",
            Atoms("Al", cell=cell @ (np.eye(3) + sign * strain), pbc=True),
            "espresso-in",
            input_data={"tstress": True, "tprnfor": True, "pseudo_dir": str(PSEUDO), "disk_io": "none"}
            | {
                "ecutwfc": 40,
                "occupations": "smearing",
                "degauss": 0.05,
                "conv_thr": 1e-11,
                "tot_charge": 0.5,
            },
            pseudopotentials={"Al": "Al.pz-vbc.UPF"},
            kpts=(2, 2, 2),
        )
        with Path(tmp_path, f"{name}.out").open("w") as output:
            command, environment = [program, "-in", "pw.in"], os.environ | ENVIRONMENT
            subprocess.run(command, cwd=tmp_path, stdout=output, env=environment, check=True)
    data = read_dataset([tmp_path / "a.out", tmp_path / "b.out"])
    work = -sum(np.sum(virial(atoms) * strain) for atoms in data)
    assert np.diff(data.energies) == pytest.approx([work], rel=0.05)
    assert data[0].get_stress() == pytest.approx(ase.io.read(tmp_path / "a.out").get_stress())
    assert list(data.charges) == [0.5, 0.5]


def test_a_programs_own_stress_is_never_refused(tmp_path):
    atoms = alloy()[0].copy()
    labels = {"energy": -20.0, "forces": np.zeros((4, 3)), "stress": np.full(6, 6000 * GPa)}
    atoms.calc = SinglePointCalculator(atoms, **labels)
    (tmp_path / "OUTCAR").write_text(outcar_header() + outcar_step(atoms))
    data = read_dataset(tmp_path / "OUTCAR")
    assert data.stresses[0] == pytest.approx(labels["stress"], rel=1e-5)
    assert "6,000 GPa" in data.source.warnings[0]

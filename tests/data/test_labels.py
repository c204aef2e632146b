import ase.db
import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.constraints import FixAtoms

from mlpexplorer import read_dataset
from mlpexplorer.data.units import ENERGY


@pytest.fixture
def keyed(ethanol, tmp_path):
    """Writes ethanol with labels under the given keys; each value is an (energy shift, force factor)."""

    def keyed(energies, forces, extra=(), name="keyed.xyz"):
        frames = [atoms.copy() for atoms in ethanol[:10]]
        for atoms, energy, vectors in zip(frames, ethanol.energies, ethanol.forces, strict=False):
            atoms.info = {key: energy + shift for key, shift in energies.items()}
            atoms.arrays |= {key: vectors * factor for key, factor in forces.items()}
        ase.io.write(tmp_path / name, [*frames, *extra])
        return tmp_path / name

    return keyed


@pytest.mark.parametrize(
    ("energy", "forces", "sign"),
    [
        ("REF_energy", "REF_forces", 1),
        ("TotEnergy", "force", 1),
        ("E", "F", 1),
        ("e_dft", "dft.Force", 1),
        ("energy_eV", "forces_eV_per_A", 1),
        ("total_energy", "gradients", -1),
    ],
)
def test_one_candidate_is_taken_whatever_its_spelling(keyed, ethanol, same, energy, forces, sign):
    decoys = {"kinetic_energy": 310, "cut_off_energy": 900, "energy_per_atom": 200, energy: 0}
    same(read_dataset(keyed(decoys, {forces: sign})), ethanol[:10])


def test_rivals_are_listed_and_one_key_picks_its_partner(keyed, ethanol, same, refusal):
    path = keyed({"dft_energy": 0, "mace_energy": 0.01}, {"dft_forces": 1, "mace_forces": 0.99})
    assert all(text in refusal(path) for text in ("dft_energy, mace_energy", "--forces-key"))
    same(read_dataset(path, energy_key="dft_energy"), ethanol[:10])
    same(read_dataset(path, forces_key="DFT_forces"), ethanol[:10])
    assert "dft_energy" in refusal(path, energy_key="dtf_energy")
    assert read_dataset(path, energy_key="dft_energy", forces_key="none").forces is None
    assert read_dataset(path, energy_key="none").energies is None


def test_forces_of_another_energy_are_not_borrowed(keyed, refusal):
    path = keyed({"ccsd_energy": 1, "dft_energy": 0}, {"dft_forces": 1})
    assert "ccsd_energy, dft_energy" in refusal(path)
    assert "belong to other energies" in refusal(path, energy_key="ccsd_energy")


def test_keys_that_agree_are_one_label(keyed, ethanol, same):
    same(read_dataset(keyed({"Energy": 0, "REF_energy": 0}, {"force": 1, "REF_grad": -1})), ethanol[:10])


def test_the_free_energy_is_preferred(keyed, ethanol, same):
    path = keyed({"energy": 0.02, "free_energy": 0}, {"force": 1})
    same(read_dataset(path), ethanol[:10])
    assert read_dataset(path, energy_key="energy").energies[0] == pytest.approx(ethanol.energies[0] + 0.02)


def test_an_unusual_key_can_be_named(keyed, ethanol, same, refusal):
    path = keyed({"U0": 0}, {"force": 1})
    assert "U0" in refusal(path)
    same(read_dataset(path, energy_key="U0"), ethanol[:10])


def test_isolated_atoms_and_bare_geometries_stay(keyed, ethanol, caplog):
    atom = Atoms("H", cell=[20, 20, 20], pbc=True, info={"REF_energy": -10.7})
    path = keyed({"REF_energy": 0}, {"REF_forces": 1}, [atom, ethanol[0].copy()])
    data = read_dataset(path)
    assert (data.energies[10], data.forces[10].tolist(), data.pbc.any()) == (-10.7, [[0, 0, 0]], False)
    assert data[11].calc is None
    assert "Frame 11" in caplog.text
    assert (len(data), len(data.labelled()), len(read_dataset(path, skip_incomplete=True))) == (12, 11, 11)


@pytest.mark.parametrize("name", ["run.traj", "run.db", "run.json"])
def test_forces_on_fixed_atoms_survive(copper, tmp_path, same, name):
    frames = list(copper)
    for atoms in frames:
        atoms.set_constraint(FixAtoms([0]))
    ase.io.write(tmp_path / name, frames)
    same(read_dataset(tmp_path / name), copper)


def test_database_rows_with_their_units(ethanol, tmp_path, same):
    database, unit = ase.db.connect(tmp_path / "rows.db"), ENERGY["kcal/mol"]
    database.metadata = {"_property_unit_dict": {"energy": "kcal/mol", "forces": "kcal/mol/Ang"}}
    for atoms, energy, forces in zip(ethanol[:4], ethanol.energies, ethanol.forces, strict=False):
        database.write(atoms.copy(), data={"energy": np.array([energy / unit]), "forces": forces / unit})
    same(read_dataset(tmp_path / "rows.db"), ethanol[:4])


def test_a_truncated_trajectory_names_the_frame(copper, tmp_path, refusal, same):
    path = tmp_path / "run.traj"
    ase.io.write(path, list(copper))
    path.write_bytes(path.read_bytes()[:-50])
    assert "Frame 19 " in refusal(path)
    same(read_dataset(path, skip_incomplete=True), copper[:19])

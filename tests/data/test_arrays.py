"""The formats made of arrays, and those made of several files."""

import zipfile
from dataclasses import replace

import h5py
import numpy as np
import pytest
from ase.units import Bohr, Hartree

from mlpexplorer import read_dataset
from mlpexplorer.data.dataset import Dataset


def arrays(data):
    positions = data.positions.reshape(len(data), -1, 3)
    return {"z": data[0].numbers, "R": positions, "E": data.energies, "F": data.forces}


def test_npz_without_units_asks(ethanol, tmp_path, refusal, same):
    np.savez(path := tmp_path / "a.npz", **arrays(ethanol), extra=np.array([{}]))
    assert 'energy_unit="eV"' in refusal(path)
    same(read_dataset(path, energy_unit="eV"), ethanol)


def test_padded_and_concatenated_frames(ethanol, copper, tmp_path, same):
    data = Dataset.concatenate([ethanol[:2], copper[:2]])
    common = {"N": data.sizes, "E": data.energies, "cell": data.cells, "pbc": data.pbc, "e_unit": "eV"}
    flat = {"Z": data.numbers, "R": data.positions, "F": data.flat_forces}
    padded = {key: np.zeros((4, 9, *values.shape[1:])) for key, values in flat.items()}
    for key, values in flat.items():
        padded[key][np.arange(9) < data.sizes[:, None]] = values
    for layout in (flat, padded):
        np.savez(tmp_path / "a.npz", **common, **layout)
        same(read_dataset(tmp_path / "a.npz"), data)


@pytest.mark.parametrize(
    ("key", "change", "expected"),
    [
        ("E", lambda values: values[:-2], "frame 58 (counting from 0) has no label"),
        ("R", lambda values: values[:-1], "frame 59 (counting from 0) has no geometry"),
        ("F", lambda values: values[:, 1:], "does not fit positions"),
        ("z", lambda values: values[1:], "does not fit 8 atoms"),
        ("z", lambda values: values + 200, "not an element"),
        ("E", lambda values: np.where(np.arange(60) == 4, np.nan, values), "frame 4 "),
        ("F", lambda values: values.astype(object), "could run code"),
    ],
)
def test_faulty_arrays(ethanol, tmp_path, refusal, key, change, expected):
    content = arrays(ethanol)
    np.savez(tmp_path / "a.npz", **content | {key: change(content[key])}, e_unit="eV")
    assert expected in refusal(tmp_path / "a.npz")


def test_hdf5_groups_with_convention_or_attributes(ethanol, tmp_path, same):
    with h5py.File(tmp_path / "ani.h5", "w") as ani, h5py.File(tmp_path / "spice.hdf5", "w") as spice:
        for name, part in {"set/a": ethanol[:30], "set/b": ethanol[30:]}.items():
            z, positions, energies, forces = arrays(part).values()
            ani[f"{name}/species"] = np.array(list(part[0].symbols), "S1")
            ani[f"{name}/coordinates"], ani[f"{name}/energies"] = positions, energies / Hartree
            ani[f"{name}/forces"] = forces / Hartree
            spice[f"{name}/atomic_numbers"] = z
            for key, values, unit in [
                ("conformations", positions / Bohr, "bohr"),
                ("dft_total_energy", energies / Hartree, "hartree"),
                ("dft_total_gradient", -forces * Bohr / Hartree, "hartree/bohr"),
            ]:
                spice.create_dataset(f"{name}/{key}", data=values).attrs["units"] = unit
    same(read_dataset(tmp_path / "ani.h5"), ethanol)
    same(read_dataset(tmp_path / "spice.hdf5"), ethanol)


def test_a_tree_of_deepmd_systems(copper, tmp_path, same, refusal, caplog):
    for name, part in {"a": copper[:1], "b": copper[1:]}.items():
        (tmp_path / name / "set.000").mkdir(parents=True)
        (tmp_path / name / "type.raw").write_text("1 1 1 1\n")
        columns = {"coord": part.positions, "box": part.cells, "energy": part.energies, "force": part.forces}
        for key, values in columns.items():
            np.save(tmp_path / name / "set.000" / key, values.reshape(len(part), -1))
    same(read_dataset(tmp_path, elements="Au,Cu"), copper)
    assert set(read_dataset(tmp_path).numbers) == {117}
    assert "--elements" in caplog.text
    (tmp_path / "b/set.000/box.npy").unlink()
    assert "nopbc" in refusal(tmp_path)


def test_mlatom_files(ethanol, xyz, tmp_path, same, refusal):
    geometries = xyz(ethanol, " ", forces=None, name="xyz.dat")
    np.savetxt(tmp_path / "y.dat", ethanol.energies / Hartree)
    blocks = ["9\n\n" + "".join(f"{x} {y} {z}\n" for x, y, z in -frame / Hartree) for frame in ethanol.forces]
    (tmp_path / "grad.dat").write_text("".join(blocks))
    (tmp_path / "itrain.dat").write_text("1\n2\n3\n")
    for path in (tmp_path, geometries):
        same(read_dataset(path, energy_unit="Hartree"), ethanol)
    assert "Name their geometries, xyz.dat" in refusal(tmp_path / "y.dat")
    same(read_dataset(geometries.rename(tmp_path / "XYZ.DAT"), energy_unit="Hartree"), ethanol)
    (tmp_path / "grad.dat").write_text("")
    assert "grad.dat: It is empty" in refusal(tmp_path)
    np.savetxt(tmp_path / "y.dat", ethanol.energies[:50] / Hartree)
    assert "frame 50 (counting from 0) has no label" in refusal(tmp_path)


def test_n2p2(copper, tmp_path, same, refusal):
    def write(data, length, energy):
        lines = []
        for atoms in data:
            lines += ["begin set=train", "comment we begin here"]
            lines += ["lattice {} {} {}".format(*vector / length) for vector in atoms.cell]
            for position, force in zip(
                atoms.positions / length, atoms.get_forces() * length / energy, strict=True
            ):
                lines.append("atom {} {} {} Cu 0 0 {} {} {}".format(*position, *force))
            lines += [f"energy {atoms.get_potential_energy() / energy}", "charge 0", "end"]
        (tmp_path / "input.data").write_text("\n".join(lines))
        return tmp_path / "input.data"

    same(read_dataset(write(copper, Bohr, Hartree)), copper)
    path = write(copper, 1, 1)
    assert 'length_unit="Angstrom", energy_unit="eV"' in refusal(path)
    path.write_text(path.read_text()[:-30])
    assert "Frame 19 " in refusal(path)


def test_oversized_input_is_refused_from_its_headers(tmp_path, refusal):
    with h5py.File(tmp_path / "sparse.h5", "w") as file:
        file.create_dataset("m/coordinates", (10**9, 9, 3), "f4", chunks=(10, 9, 3))
    (tmp_path / "count.xyz").write_text("999999999999\n\nH 0 0 0\n")
    with zipfile.ZipFile(tmp_path / "large.npz", "w") as archive:
        archive.writestr("R.npy", b"")
        archive.getinfo("R.npy").file_size = 3 * 10**9
    for name in ("sparse.h5", "count.xyz", "large.npz"):
        assert "more than the limit" in refusal(tmp_path / name)


@pytest.mark.parametrize(
    "name", ["a.xyz", "a.npz", "a.h5", "a.traj", "a.db", "OUTCAR", "a.dat", "a.gz", "a.pkl", "a"]
)
@pytest.mark.parametrize("content", [b"", b"hello\nworld\n", b"PK\x03\x04" + bytes(range(256))])
def test_junk_gets_a_message_and_stays_untouched(tmp_path, refusal, name, content):
    (tmp_path / name).write_bytes(content)
    assert refusal(tmp_path / name)
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [content]


def test_a_wrapped_molecule_in_an_empty_box_is_whole_again(ethanol, copper, xyz):
    cell = np.array([[14.0, 0, 0], [3, 15, 0], [0, 2, 16]])
    wrapped = (ethanol.positions @ np.linalg.inv(cell) % 1) @ cell
    boxed = replace(ethanol, positions=wrapped, cells=np.tile(cell, (60, 1, 1)), pbc=~ethanol.pbc)
    data = read_dataset(xyz(Dataset.concatenate([copper[:2], boxed])))
    assert data.pbc.any(1).tolist() == [True] * 2 + [False] * 60
    for found, expected in zip(data[2:], ethanol, strict=True):
        np.testing.assert_allclose(found.get_all_distances(), expected.get_all_distances(), atol=1e-8)

"""Files as people saved them, against values that were read from them independently."""

import json

import numpy as np
import pytest

from mlpexplorer import InputError, read_dataset
from mlpexplorer.data.units import ENERGY, force_factor, force_name

from .mistakes import SYSTEMS, follow


def test_every_file_gives_its_answers(test_data):
    cases = json.loads((test_data / "formats" / "answers.json").read_text())
    assert cases
    for case in cases:
        path = test_data / "formats" / case["file"]
        readings = [read_dataset(path, **case.get("options", {}))]
        if case["may_ask"]:
            try:
                readings.append(read_dataset(path))
            except InputError as error:
                assert any(option in str(error) for option in case["options"]), case["file"]
        for data in readings:
            energy = case.get("first_free_energy", case["first_energy"]) * ENERGY[case["energy_unit"]]
            assert (len(data), data.energies[0]) == (case["frames"], pytest.approx(energy, abs=1e-6)), path
            if case["first_force_x"] is None:
                assert data.forces is None
            else:
                force = case["first_force_x"] * force_factor(force_name(case["force_unit"]))
                assert data.forces[0][0, 0] == pytest.approx(force, abs=1e-7), path


def test_one_message_names_unit_sign_and_bohr(test_data, refusal):
    message = refusal(test_data / "formats/sgdml_xyz/lookalike_gradients_bohr.xyz")
    assert 'energy_unit="Hartree", gradients=True, force_unit="Hartree/Bohr"' in message


@pytest.mark.parametrize(("name", "frames"), [("rmd17/aspirin.npz", 40), ("formats/deepmd/npy_water", 6)])
def test_real_frames_in_every_unit_system(test_data, name, frames):
    data = read_dataset(test_data / name)[:frames]
    assert {follow(data, system) for system in SYSTEMS[::2]} <= {"one remedy", "among candidates"}


def test_shuffled_frames_confirm_their_forces(test_data):
    assert read_dataset(test_data / "rmd17/ethanol.npz").source.forces_match_energies


def test_forces_in_another_unit_among_unrelated_molecules(test_data, xyz, refusal):
    data = read_dataset(test_data / "formats/extxyz/dft_energy_vs_mace_energy.xyz", energy_key="dft_energy")
    assert 'force_unit="kcal/mol/Angstrom"' in refusal(xyz(data, forces=23.06))
    assert "gradients=True" in refusal(xyz(data, forces=-1))


@pytest.mark.parametrize("name", ["OUTCAR", "vasprun.xml"])
def test_a_vasp_run_that_was_cut_off(test_data, tmp_path, refusal, name):
    whole = test_data / "formats/vasp/h2o_md" / name
    text = whole.read_text()
    (tmp_path / name).write_text(text[: int(0.7 * len(text))])
    kept = read_dataset(tmp_path / name, skip_incomplete=True)
    assert f"Frame {len(kept)} " in refusal(tmp_path / name)
    assert np.array_equal(kept.energies, read_dataset(whole).energies[: len(kept)])

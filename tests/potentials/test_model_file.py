"""The model file: old ones keep opening, and bad ones are refused."""

import json
import pickle
from pathlib import Path

import numpy as np
import pytest
from ase import Atoms

from mlpexplorer import InputError, load
from mlpexplorer.potentials.model_file import VERSION
from mlpexplorer.potentials.registry import METHODS, is_built_in

MODELS = Path(__file__).parent / "models"
STORED = sorted(MODELS.glob("version-*/*.mlp"))
KREG = MODELS / "version-1/kreg.mlp"


class Marker:
    """Unpickling it creates a file."""

    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


def rewritten(target, header=None, **arrays):
    with np.load(KREG) as file:
        contents = dict(file) | {"header": json.dumps(json.loads(str(file["header"])) | (header or {}))}
    with target.open("wb") as file:
        np.savez(file, **{name: array for name, array in (contents | arrays).items() if array is not None})
    return target


@pytest.mark.parametrize("name", list(filter(is_built_in, METHODS)))
def test_every_method_has_a_stored_model_that_is_written_again_as_it_is(name, tmp_path):
    stored = MODELS / f"version-{VERSION}/{name}.mlp"
    assert stored.exists(), "run tests/potentials/models/store.py"
    load(stored).save(tmp_path / "again.mlp")
    with np.load(stored) as before, np.load(tmp_path / "again.mlp") as after:
        assert "checksum" in before
        assert set(after) == set(before)
        for entry in before:
            if entry.startswith(("domain/", "range/", "core/", "model/")):
                np.testing.assert_array_equal(after[entry], before[entry], strict=True)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_predicts_what_it_did(path):
    expected = json.loads(path.with_suffix(".json").read_text())
    atoms = Atoms(expected["symbols"], expected["positions"], calculator=load(path).calculator())
    assert atoms.get_potential_energy() == pytest.approx(expected["energy"], abs=1e-6)
    np.testing.assert_allclose(atoms.get_forces(), expected["forces"], atol=1e-5)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"header": {"version": VERSION + 1}}, "Upgrade mlpexplorer"),
        ({"header": {"format": "other"}}, "not a model file"),
        ({"header": {"method": "mace"}}, "no method 'mace'"),
        ({"model/centres": None}, "damaged"),
    ],
)
def test_a_file_that_cannot_be_understood_is_refused(changes, cause, tmp_path):
    with pytest.raises(InputError, match=cause):
        load(rewritten(tmp_path / "model.mlp", **changes))


def test_a_saved_file_notices_any_other_array(tmp_path):
    load(KREG).save(saved := tmp_path / "saved.mlp")
    with np.load(saved) as file:
        np.savez(tmp_path / "shifted.npz", **dict(file) | {"model/offset": file["model/offset"] + 1})
    with pytest.raises(InputError, match="changed since it was saved"):
        load(tmp_path / "shifted.npz")


def test_nothing_is_unpickled(tmp_path):
    marker = Marker(tmp_path / "unpickled")
    (tmp_path / "plain.mlp").write_bytes(pickle.dumps(marker))
    inside = rewritten(tmp_path / "inside.mlp", **{"model/mean": np.array([marker])})
    for path in tmp_path / "plain.mlp", inside:
        with pytest.raises(InputError, match=r"not a model file|could run code"):
            load(path)
    assert not marker.path.exists()


def test_a_failed_save_keeps_the_old_file(tmp_path, monkeypatch):
    def full_disk(file, **arrays):
        file.write(b"half")
        raise OSError(28, "No space left on device")

    model, path = load(KREG), tmp_path / "model.mlp"
    path.write_text("old")
    monkeypatch.setattr(np, "savez", full_disk)
    with pytest.raises(InputError, match="No space"):
        model.save(path)
    assert list(tmp_path.iterdir()) == [path]
    assert path.read_text() == "old"

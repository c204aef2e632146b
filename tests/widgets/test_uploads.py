import ast
import json
import pickle
import shutil
import zipfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import mlpexplorer as mx
from mlpexplorer.data.writing import write_dataset
from mlpexplorer.jobs.reading import DataRequest, load_data
from mlpexplorer.jobs.search_code import search_code
from mlpexplorer.jobs.searching import SearchRequest
from mlpexplorer.jobs.uploads import Transfer, check_format
from mlpexplorer.jobs.workspace import Workspace


def test_files_arrive_in_pieces():
    transfer = Transfer(Workspace(), [["a b.xyz", 4], ["CHG", 0], ["y.dat", 1]], limit=5)
    assert [transfer.add(piece) for piece in (b"12", b"34", b"5")] == [False, False, True]
    files = transfer.files
    del transfer
    assert {file.name: file.read_bytes() for file in files} == {"a b.xyz": b"1234", "CHG": b"", "y.dat": b"5"}


@pytest.mark.parametrize(
    ("announced", "message"),
    [
        ([["../a.xyz", 1]], "cannot be the name"),
        ([["..", 1]], "cannot be the name"),
        ([["a\n.xyz", 1]], "cannot be the name"),
        ([["a.xyz", 0]], "is empty"),
        ([["a.xyz", 2 * 10**6], ["b.xyz", 2 * 10**6]], "4.0 MB, and an upload may have 3 MB"),
    ],
)
def test_a_bad_upload_is_refused_before_anything_is_written(announced, message):
    with pytest.raises(mx.InputError, match=message):
        Transfer(Workspace(), announced, limit=3 * 10**6)
    assert not Workspace().folder.exists()


def test_more_than_was_announced_is_refused_and_leaves_nothing():
    transfer = Transfer(Workspace(), [["a.xyz", 3]], limit=10)
    transfer.add(b"12")
    with pytest.raises(mx.InputError, match="changed while"):
        transfer.add(b"34")
    del transfer
    assert not Workspace().folders("uploads")


def uploaded(files, *, options=None):
    contents = [file.read_bytes() for file in files]
    transfer = Transfer(Workspace(), [[f.name, len(c)] for f, c in zip(files, contents, strict=True)], 10**7)
    assert [transfer.add(each) for each in contents][-1]
    return load_data(None, DataRequest(files=tuple(transfer.files), options=options or {}))


def test_uploaded_files_are_one_data_set_also_under_one_name(tmp_path, monkeypatch):
    frames = mx.read_dataset("ethanol-xtb")[:40]
    for at, name in enumerate(["a/x.xyz", "b/x.xyz", "c/y.npz", "d/x.xyz"]):
        write_dataset(frames[10 * at : 10 * at + 10], tmp_path / name)
    archive = Path(shutil.make_archive(tmp_path / "more", "zip", tmp_path / "d"))
    (tmp_path / "notes.txt").write_text("to do")
    data = uploaded([*sorted(tmp_path.glob("[abc]/*")), archive, tmp_path / "notes.txt"]).data
    assert sorted(data.energies) == pytest.approx(sorted(frames.energies))
    assert set(data.files) == {"x.xyz", "x (2).xyz", "y.npz", "more.zip/x.xyz"}
    request = DataRequest(files=tuple(Path(data.origin["path"][-1]).iterdir()))
    monkeypatch.chdir(request.files[0].parent)
    exec(request.python(data.files), names := {"mx": mx})
    assert mx.fingerprint(names["data"]) == mx.fingerprint(data)
    assert data.source.warnings == ("No labelled frames are found in notes.txt.",)


def test_suspects_wait_for_a_decision(tmp_path):
    frames = mx.read_dataset("ethanol-xtb")[:40]
    write_dataset(replace(frames, energies=frames.energies * (np.arange(40) != 7)), tmp_path / "a.xyz")
    loaded = uploaded([tmp_path / "a.xyz"])
    assert loaded.undecided and isinstance(loaded.split, str)
    assert loaded.summary["suspects"][0]["place"] == "frame 7 of a.xyz"
    for skip, count in (True, 39), (False, 40):
        loaded = uploaded([tmp_path / "a.xyz"], options={"skip_suspect": skip})
        assert (len(loaded.data), loaded.undecided) == (count, False)


def test_an_archive_reaches_no_reader_that_follows_names(tmp_path):
    (tmp_path / "secret.xyz").write_text("1\n\nH 0 0 0\n")
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.inp", f"! HF EnGrad\n* xyzfile 0 2 {tmp_path / 'secret.xyz'}\n")
    with pytest.raises(mx.InputError, match="Nothing to read"):
        uploaded([tmp_path / "a.zip"])


def test_a_key_cannot_name_a_file_outside_the_upload(tmp_path):
    (tmp_path / "upload").mkdir()
    (tmp_path / "upload" / "h2.xyz").write_text("2\n\nH 0 0 0\nH 0 0 0.74\n")
    (tmp_path / "y.dat").write_text("-1.17\n")
    request = DataRequest(files=(tmp_path / "upload" / "h2.xyz",), options={"energy_key": "../y.dat"})
    with pytest.raises(mx.InputError, match="not the name of a key"):
        request.read()


def test_readers_that_follow_names_and_pickles_are_refused(tmp_path):
    (tmp_path / "a.inp").write_text("! HF EnGrad\n* xyzfile 0 1 ../other.xyz\n")
    (tmp_path / "a.traj").write_bytes(b"PickleTrajectory" + pickle.dumps({"pbc": [0, 0, 0]}))
    for name, message in ("a.inp", "other.xyz"), ("a.traj", "ASE cannot read"):
        with pytest.raises(mx.InputError, match=message):
            SearchRequest(initial=str(tmp_path / name), final=str(tmp_path / name)).structures()


def test_no_real_data_file_is_refused_for_its_format(test_data):
    files = [file for file in (test_data / "formats").rglob("*") if file.is_file()]
    assert len(files) > len(json.loads((test_data / "formats" / "answers.json").read_text()))
    for file in files:
        check_format(file)


def test_a_name_stays_a_string_in_the_python():
    name = "a'); print(\"b.xyz"
    for code in search_code(SearchRequest(initial=name, final=name)), DataRequest(name).python():
        constants = [node.value for node in ast.walk(ast.parse(code)) if isinstance(node, ast.Constant)]
        assert name in constants

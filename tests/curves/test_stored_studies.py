"""Studies and scripts that version 0.1 wrote still open, resume, export and run.

`own-study` compares `kreg` with a user's method, on a named data set and on one that came from no file.
`bundled-copy` is the first fits of the bundled study, which a page has copied and extended by one size.
"""

import re
import shutil
from pathlib import Path

import pandas as pd
import pytest

import mlpexplorer as mx
from mlpexplorer.curves.result import BUNDLED
from mlpexplorer.jobs.studying import StudyRequest, copy_study, extend_study

STORED = Path(__file__).with_name("stored-by-0.1")
COLUMNS = ["dataset", "method", "forces", "size", "repeat", "status", "energy_rmse", "force_rmse"]


@pytest.mark.parametrize("source", [STORED / "own-study", STORED / "bundled-copy", BUNDLED["ethanol-study"]])
def test_a_stored_study_opens_resumes_and_exports(source, tmp_path):
    copy_study(source, tmp_path)
    before, reports = mx.load(tmp_path), []
    stored = before.succeeded(forces=True, size=before.succeeded(forces=True)["size"].min())
    methods, size = [name for name in stored.method.unique() if ":" not in name], int(stored["size"].min())
    extend_study(reports.append, StudyRequest(methods, [size], 1, True, None), tmp_path)
    assert not reports  # no stored fit ran again
    extend_study(reports.append, StudyRequest(["kreg"], [5, size], 1, True, None), tmp_path)
    after = mx.load(tmp_path)
    assert len(after.succeeded(size=5)) == len(reports) == len(before.datasets)
    kept = after.table[after.table["size"] != 5].reset_index(drop=True)
    pd.testing.assert_frame_equal(kept, before.table)
    after.export(tmp_path)
    assert pd.read_csv(tmp_path / "curves.csv").method.tolist() == after.table.method.tolist()
    assert re.findall(".*mlpexplorer.*", (tmp_path / "reproduce.py").read_text()) == [
        "import mlpexplorer as mx"
    ]


def test_a_stored_script_runs_and_so_does_the_one_that_replaces_it(start_python, tmp_path):
    def run_script(folder):
        assert start_python("reproduce.py", cwd=folder).wait() == 0
        return mx.load(folder / "reproduced")

    folder = shutil.copytree(STORED / "own-study", tmp_path / "study")
    (folder / "reproduce.txt").rename(folder / "reproduce.py")  # as .py, a formatter would change it
    study = mx.load(folder)
    pd.testing.assert_frame_equal(run_script(folder).table[COLUMNS], study.table[COLUMNS], rtol=1e-4)
    shutil.rmtree(folder / "reproduced")
    study.export(folder)
    assert "mlpexplorer.benchmark" not in (folder / "reproduce.py").read_text()
    pd.testing.assert_frame_equal(run_script(folder).table[COLUMNS], study.table[COLUMNS], rtol=1e-4)

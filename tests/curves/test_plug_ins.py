"""A registered method works by its name, although the processes that fit it never saw `register`."""

import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import mlpexplorer as mx

PLUG_IN = Path(__file__).with_name("stored-by-0.1").joinpath("own-study/quantile.py").read_text()

# It runs in a process of its own, because a registration cannot be undone.
SESSION = """
from pathlib import Path
import distributed
import mlpexplorer as mx
from mlpexplorer.jobs.job import LONG, Job
from mlpexplorer.jobs.studying import StudyRequest, extend_study
from mlpexplorer.jobs.training import FitRequest, TrainedModel, train_model

def run(*task):
    job = Job(LONG, *task)
    job.wait()
    assert job.state == "done", job.error
    return job

mx.register(Quantile)
data = mx.read_dataset("ethanol-xtb")[:30]
mx.learning_curves(data, ["quantile"], [5], 1, folder="study")
with distributed.Client(n_workers=1, host="127.0.0.1", dashboard_address=None, silence_logs=50) as client:
    mx.learning_curves(data, ["quantile:share=0.25"], [5], 1, folder="study", executor=client)
extended = run(extend_study, StudyRequest(["quantile"], [5, 7], 1, True, None), Path("study"))
assert len(extended.reports) == 1, "the stored fit ran again"

fit, split = FitRequest("ethanol", "quantile", 5, True, {"share": 0.25}), mx.hold_out(data)
run(train_model, fit.make_method(), fit, data[:5], data[5:], split, Path.cwd())
trained = TrainedModel(Path.cwd())
assert trained.fit.make_method() == mx.load("model.mlp").method == Quantile(share=0.25)
assert trained.prediction.energies[0] == sorted(data.energies[:5])[1]
"""


@pytest.mark.parametrize("home", ["module", pytest.param("notebook", marks=pytest.mark.long)])
def test_a_registered_method_in_studies_jobs_and_scripts(home, ethanol, start_python, tmp_path):
    pytest.importorskip("distributed")
    if home == "module":
        (tmp_path / "quantile.py").write_text(PLUG_IN)
    definition = "from quantile import Quantile" if home == "module" else PLUG_IN
    subprocess.run([sys.executable, "-c", definition + SESSION], cwd=tmp_path, check=True)

    study = mx.load(tmp_path / "study")
    assert study.table.method.tolist() == ["quantile", "quantile", "quantile:share=0.25"]
    for row, share in enumerate([0.5, 0.5, 0.25]):
        level = np.quantile(ethanol.energies[study.train_frames(row)], share)
        assert study.table.energy_mae[row] == pytest.approx(np.abs(level - study.test_data().energies).mean())
    assert len({fit["code"] for fit in study.fits}) == 1

    study.export(tmp_path)
    script = tmp_path / "reproduce.py"
    script.write_text(script.read_text().replace("# Paste your class Quantile here.", PLUG_IN))
    assert start_python(str(script), cwd=tmp_path).wait() == 0
    again = mx.load(tmp_path / "reproduced").table
    assert again.energy_mae.tolist() == pytest.approx(study.table.energy_mae.tolist())

"""The page of active learning. Its runs use a quick kernel on four atoms."""

import io
import re
import shutil
from dataclasses import replace

import ase.io
import numpy as np
import pytest
from ase import Atoms
from ase.calculators.emt import EMT
from playwright.sync_api import expect

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.jobs.learning import EXAMPLES, LearningRequest
from mlpexplorer.jobs.snippets import script
from mlpexplorer.jobs.watching import runs_in
from mlpexplorer.plots.charts.learning import Trace, learning_curve
from mlpexplorer.plots.learning import Timeline, headline
from mlpexplorer.potentials.registry import make_method
from mlpexplorer.widgets.learning import report
from mlpexplorer.widgets.learning.view import draw_frame
from mlpexplorer.widgets.viewer.frame_view import FrameView

CLUSTER = Atoms("Cu4", 0.85 * np.array([(1, 1, 1), (1, -1, -1), (-1, 1, -1), (-1, -1, 1)]))
FAILED, KCAL = 9, 23.0605
# A calculator whose eighth call lasts for as long as the file `slow` lies beside it.
GATED = """
import pathlib, time
from ase.calculators.emt import EMT

def make(gate=pathlib.Path(__file__).absolute().with_name("slow")):
    class Gated(EMT):
        calls = 0
        def calculate(self, *arguments):
            Gated.calls += 1
            while Gated.calls >= 8 and gate.exists():
                time.sleep(0.1)
            super().calculate(*arguments)
    return Gated()
"""


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    class Flaky(EMT):
        calls = 0

        def calculate(self, *arguments):
            Flaky.calls += 1
            if Flaky.calls == FAILED:
                raise RuntimeError("<b>no SCF</b>")
            super().calculate(*arguments)

    options = {"method": make_method("sgdml", sigma=10), "steps": 20, "target": 1e-6, "log": lambda _: None}
    return mx.active_learn(CLUSTER, Flaky, 400, 14, tmp_path_factory.mktemp("served") / "run", **options)


def with_walks(run, change):
    """A copy of the run in which `change(round)` gives new fields for each walk."""
    run = mx.load(run.folder)
    for number, each in enumerate(run.rounds):
        each.walks = [replace(walk, **change(number)) for walk in each.walks]
    return run


def layer(chart, label):
    (found,) = (each for each in chart.layers if each.label == label)
    return np.array([found.x, found.y])[:, np.isfinite(found.x)]


def test_each_call_has_a_mark_of_its_kind_that_leads_to_the_frame_that_was_labelled(finished):
    timeline = Timeline(run := with_walks(finished, lambda _: {"calibrated": True}))
    trace, calls = Trace(timeline, "kcal/mol"), [timeline.frames[index].call for index in timeline.called]
    assert [call.number for call in calls] == list(range(1, 15))
    for index in timeline.called:
        assert trace.call_near(index + 0.1, 1.001 * trace.heights[index]) == index
    for index, labelled in zip(np.delete(timeline.called, FAILED - 1), run.data, strict=True):
        np.testing.assert_allclose(timeline.atoms(timeline.frames[index]).positions, labelled.positions)
    chart = trace.chart()
    assert layer(chart, "failed or left out")[0].tolist() == [timeline.called[FAILED - 1]]
    assert layer(chart, "blind test").shape[1] == sum(score.tests for score in run.curve)
    picks = [
        each.walks[pick.walk].uncertainties[pick.frame].max()
        for each in run.rounds
        for pick, _ in each.answered("pick")
    ]
    assert sorted(layer(chart, "uncertain pick")[1]) == pytest.approx(KCAL * np.sort(picks), rel=1e-4)


@pytest.mark.parametrize("latest", [True, False])
def test_values_that_are_not_forces_get_no_unit_and_share_no_axis_with_forces(finished, latest):
    last = len(finished.rounds) - 1
    timeline = Timeline(with_walks(finished, lambda number: {"calibrated": latest == (number == last)}))
    chart, structure = Trace(timeline, "kcal/mol").chart(), FrameView(None)
    assert chart.y.label == ("Uncertainty (kcal/mol/Å)" if latest else "Novelty (no unit)")
    x, y = layer(chart, "dynamics")
    assert {timeline.frames[int(index)].round for index in x} == {last}
    top = max(walk.uncertainties.max() for walk in finished.rounds[last].walks)
    assert y.max() == pytest.approx(top * (KCAL if latest else 1), rel=1e-4)
    for index, frame in enumerate(timeline.frames):
        if frame.walk and not frame.call and frame.index < 2:
            for text in timeline.caption(index, "eV"), draw_frame(structure, timeline, index, "eV"):
                assert ("eV/Å" in text) == frame.walk.calibrated


def test_the_curve_has_the_target_the_test_frames_and_any_doubt(finished):
    last = len(finished.rounds) - 1
    run = with_walks(finished, lambda number: {"restarts": int(number == last)})
    chart, score = learning_curve(run, 0.02, "kcal/mol"), run.curve[-1]
    doubtful = layer(chart, "may be too low: the dynamics restarted")
    assert doubtful.ravel() == pytest.approx([score.frames, KCAL * score.force_rmse], rel=1e-4)
    assert layer(chart, "blind test").shape[1] == len(run.curve) - 1
    assert layer(chart, "target")[1] == pytest.approx([0.02 * KCAL] * 2, rel=1e-4)
    assert chart.x.ticks[-1] == (score.frames, f"{score.frames}\n({score.tests})")
    assert headline(run, 0.02, "eV")["Force RMSE (eV/Å)"] == f"{score.force_rmse:.3g} or more"


def test_a_folder_is_followed_record_by_record(finished, tmp_path, capsys):
    (folder := tmp_path / "live").mkdir()
    learner, journal = mx.ActiveLearner(folder), (finished.folder / "journal.jsonl").read_bytes()
    root, views = learner.__panel__().get_root(), set()
    for end in [20, *(found.end() for found in re.finditer(b"\n", journal))]:  # first half a header
        (folder / "journal.jsonl").write_bytes(journal[:end])
        learner.refresh()
        views.add(learner._view)
        if learner.result and learner.result.calls:
            assert f"Call {learner.result.calls}:" in learner._view._caption.object
    assert root and len(views - {None}) == 1  # so the camera stays
    assert "was not reached in 14" in learner._headline.object and "<b>no" not in learner._headline.object
    learner.param.update(tab="Calls", unit="kcal/mol")
    exec(learner.python(), {})
    printed = capsys.readouterr().out
    assert f"{KCAL * finished.force_rmse:.3g}" in printed and "failed or left out" in printed


def test_a_run_in_memory_has_its_downloads(finished, tmp_path):
    run = mx.load(finished.folder)
    run.folder, run.model = None, finished.model
    learner = mx.ActiveLearner(run)
    (tmp_path / "model.mlp").write_bytes(learner._model_file().read())
    frames = ase.io.read(io.StringIO(learner._data_file().read().decode()), ":", "extxyz")
    assert [each.get_potential_energy() for each in frames] == pytest.approx(finished.data.energies)
    energies = mx.load(tmp_path / "model.mlp").predict(frames).energies
    assert energies == pytest.approx(finished.model.predict(frames).energies)


def test_each_page_lists_only_its_own_kind_of_folder(finished, tmp_path):
    shutil.copytree(finished.folder, tmp_path / "learnt")
    search = mx.ml_minimize(CLUSTER, EMT, folder=tmp_path / "relaxed")
    assert runs_in(tmp_path) == [search.folder] and not runs_in(tmp_path, studies=True)
    for wrong, cause in (
        (search.folder, "no run of active"),
        (search, "not a Search"),
        ("nil", "no run folder"),
    ):
        with pytest.raises(mx.InputError, match=cause):
            mx.ActiveLearner(wrong)
    with pytest.raises(mx.InputError, match="ActiveLearner shows it"):
        mx.NEBStepper(finished.folder)

    form = (learner := mx.ActiveLearner(served=tmp_path)).form
    assert learner._runs.choice.options == ["Folder: learnt"]
    form.source.value = "search"
    with pytest.raises(mx.InputError, match="Choose a calculator"):
        learner.run()
    (folder := tmp_path / "new").mkdir()
    form.request.sources(folder)
    shutil.rmtree(search.folder)
    (folder / "journal.jsonl").touch()
    assert form.request.sources(folder)[0].calls == search.calls  # so a resume does not need the original


def test_the_python_starts_from_what_the_job_does(tmp_path, monkeypatch):
    ase.io.write(file := str(tmp_path / "it's a path.xyz"), [CLUSTER, Atoms("Cu2", CLUSTER.positions[:2])])
    monkeypatch.setattr(mx, "active_learn", lambda start, _, **options: (start, options), raising=False)
    starts = [{"example": name} for name in EXAMPLES] + [{"files": [file], "every_frame": True}]
    for start in starts:
        request, names = LearningRequest(**start, temperature=300, highest=600, target=0), {}
        exec(script(request.code()), names)
        found, options = names["run"]
        assert (found if isinstance(found, list) else [found]) == request.sources(tmp_path)
        assert options == {"temperature": (300, 600), "max_calls": 100, "target": 0, "method": "auto"}
    assert [len(each) for each in LearningRequest(path=file).sources(tmp_path)] == [2]


def test_a_report_steps_and_follows_a_click_offline(finished, page, tap, tmp_path, monkeypatch):
    monkeypatch.setattr(report, "MOST_POSITIONS", 25 * len(CLUSTER))
    file = tmp_path / "run.html"
    assert main(["report", str(finished.folder), "--out", str(file)]) == 0
    page.goto(file.as_uri())
    page.get_by_text("was not reached in 14").wait_for()
    page.get_by_text("To keep this file small").wait_for()
    page.locator(".structure-view[data-frame]").wait_for()
    index = (timeline := Timeline(finished)).called[FAILED - 1]
    tap(page, "uncertainty-trace", index, Trace(timeline, "eV").heights[index])
    page.get_by_text(f"Call {FAILED}: failed or left out").wait_for()
    page.locator(".ramp").wait_for()
    page.locator(".frame-player input").fill("0")
    page.get_by_text("Call 1: distorted start").wait_for()


def test_a_run_is_started_stopped_and_resumed_in_the_dashboard(
    finished, page, serve, press, tap, fits, tmp_path
):
    def enter(label, text):
        page.get_by_label(label).fill(text)
        page.keyboard.press("Enter")

    (tmp_path / "gated.py").write_text(GATED)
    (tmp_path / "slow").touch()
    page.goto(serve("mlpexplorer", "dashboard", finished.folder, "--calculator", "gated.py:make"))
    index = (timeline := Timeline(finished)).called[FAILED - 1]
    tap(page, "uncertainty-trace", index, Trace(timeline, "eV").heights[index])
    page.get_by_text(f"Call {FAILED}: failed or left out").wait_for()

    source = page.get_by_label("Start from")
    expect(source).not_to_contain_text("on this machine")
    source.select_option(label="Upload my own…")
    page.get_by_text("Give the structures").wait_for()
    CLUSTER.write(tmp_path / "four.xyz")
    page.locator("input[type=file]").set_input_files(tmp_path / "four.xyz")
    expect(page.get_by_role("button", name="Run", exact=True)).to_be_enabled()
    page.get_by_label("Method").select_option("kreg")
    for label, text in ("Steps for each call", "10"), ("Target", "0,000001"), ("Most true calls", "8"):
        enter(label, text)
    press(page, "Run")
    page.get_by_text("Making call 8 of at most 8").wait_for()
    page.get_by_text("Call 7: blind test").wait_for()
    page.locator(".active-curve canvas").first.wait_for()
    press(page, "Stop")
    page.get_by_text("This run was stopped.").wait_for()
    page.get_by_text("The target has not been reached so far").wait_for()
    stopped = mx.load(*tmp_path.glob("work/*/learning/four-1"))

    (tmp_path / "slow").unlink()
    enter("Most true calls", "10")
    press(page, "Resume")
    page.get_by_text("was not reached in 10 true calls; raise “Most true calls”").wait_for()
    page.get_by_text("Raise “Most true calls” above 10").wait_for()
    with page.expect_download() as download:
        press(page, "Data")
    data = mx.read_dataset(shutil.copy(download.value.path(), tmp_path / download.value.suggested_filename))
    assert (stopped.calls, len(data)) == (7, 10)
    assert data.energies[:7] == pytest.approx(stopped.data.energies)
    fits(page.locator("body"), 390)

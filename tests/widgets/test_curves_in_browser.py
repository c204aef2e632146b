import re
from html import unescape

import numpy as np
import pandas as pd
import pytest
from ase.build import molecule
from ase.calculators.emt import EMT
from playwright.sync_api import expect

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.curves.coverage import count_unfinished
from mlpexplorer.curves.store import Store
from mlpexplorer.jobs import studying
from mlpexplorer.jobs.studying import StudyRequest
from mlpexplorer.plots.advice import Advice
from mlpexplorer.plots.browsing import warnings_for
from mlpexplorer.runs.journal import open_journal
from mlpexplorer.widgets.curves.study_views import fit_name

NAME = "<img src=x onerror=oops()>"
KCAL = 23.060548


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    data, folder = mx.read_dataset("ethanol-xtb")[:500], tmp_path_factory.mktemp("served") / "study"
    methods = ["kreg:sigma=1,regularization=1e-8", "krr-cm:sigma=30,regularization=1e-8"]
    return mx.learning_curves({NAME: data}, methods, [10, 30], 2, forces="both", folder=folder)


@pytest.fixture(scope="module")
def mixed(study):
    """A study of two molecules, beside the other. It is stopped after the first of its two fits."""
    frames = [molecule(name) for name in ["H2O", "NH3"] * 15]
    for seed, frame in enumerate(frames):
        frame.rattle(0.05, seed)
        frame.calc = EMT()
        frame.get_forces()
    data, folder = {"mixed": mx.Dataset.from_labelled(frames)}, study.folder.with_name("mixed")
    return mx.learning_curves(data, "bpnn:epochs=2", [8, 16], 1, folder=folder, progress=lambda status: True)


def test_every_view_has_python_that_prints_its_numbers(study, capsys):
    browser = mx.CurveBrowser(study, unit="kcal/mol")
    browser.filters.methods.value = browser.filters.methods.options[:1]
    kind, printed = browser.views["Curves"].kind, {}
    views = [("Curves", name) for name in kind.options] + [
        (tab, kind.value) for tab in list(browser.views)[1:]
    ]
    for tab, name in views:
        browser.tab, kind.value = tab, name
        shown = browser.wait().__panel__().get_root().references()
        text = unescape(" ".join(str(getattr(model, "text", "")) for model in shown))
        assert "alert failure" not in text
        exec(browser.python(), names := {})
        assert names["curves"].succeeded().method.nunique() == 1
        printed[tab] = capsys.readouterr().out, text
        numbers = np.array(re.findall(r"\d+\.\d+(?:e-\d+)?", printed[tab][0]), float)
        for dots in (model for model in shown if model.name == "Points" and tab in ("Curves", "Conformers")):
            assert np.isclose(numbers[:, None], dots.data_source.data["y"], atol=1e-6).any(0).all()
    best = study.succeeded(forces=True, method=browser.filters.methods.value[0]).energy_rmse.min()
    for tab in "Fit", "Table":
        assert all(f"{KCAL * best:.3g}" in each and "kcal/mol" in each for each in printed[tab])
    lowest = f"{KCAL * study.summary(forces=True)['mean'][1]:.3g}"
    assert all(lowest in each and "RMSE (kcal/mol per molecule)" in each for each in printed["Advice"])


def test_advice_ranks_the_fits_on_show_and_ties_by_their_error():
    curves = mx.load("ethanol-study")
    for forces in True, False:
        advice = Advice(curves, "ethanol-xtb", "energy", "eV", forces)
        at_first = curves.summary(forces=forces, size=25).sort_values("mean").method.tolist()
        assert [row[:3] for row in advice.frames(100).rows] == [
            [name, "forces" if forces else "energies", "25 or fewer"] for name in at_first
        ]
        assert {row[1] for row in advice.budget(60).rows} == {"forces" if forces else "energies"}


def test_only_the_failures_in_view_are_told():
    curves = mx.load("ethanol-study")
    assert not curves.warnings and not count_unfinished(curves) and "auto" in set(curves.table.method)
    curves.table.loc[curves.succeeded(method="ani", forces=False).index, ["status", "reason"]] = (
        "failed",
        "Oh.",
    )
    curves.subjects["other"] = curves.subjects["ethanol-xtb"]
    in_view = {"dataset": "ethanol-xtb", "forces": False}
    assert "Oh." in warnings_for(curves, ["kreg", "ani"], in_view)[0]
    assert not warnings_for(curves, ["kreg"], in_view)
    for change in {"forces": True}, {"dataset": "other"}, {"size": 1400}:
        assert not warnings_for(curves, ["kreg", "ani"], in_view | change)


@pytest.mark.long
def test_a_served_study_is_browsed_and_a_copy_of_it_grows(study, mixed, page, serve, press, tap, fits):
    journal = (study.folder / "journal.jsonl").read_bytes()
    page.goto(serve("mlpexplorer", "dashboard", study.folder.parent))
    page.get_by_label("Study", exact=True).select_option(label="Folder: study")
    press(page, "kcal/mol")
    page.get_by_label("Metric").select_option(label="Force RMSE")
    rows = study.succeeded(forces=True, size=30, method=study.table.method[0])
    tap(page, "learning-curves", 30, KCAL * rows.force_rmse.mean(), "Force RMSE (kcal/mol/Å)")
    expect(page.get_by_label("Fit", exact=True)).to_have_value(fit_name(next(rows.itertuples())))
    errors = study.errors(rows.index[0])
    worst = errors.frame[errors.energy_error.abs().idxmax()]
    page.get_by_text(f"Frame {worst}: energy error").wait_for()

    press(page, "Conformers")
    angles = study.conformers().angles
    tap(page, "dihedral-histogram", angles.max(), 1)
    page.get_by_text(f"Frame {study.test_frames()[angles.argmax()]}: {angles.max():.0f}°").wait_for()
    press(page, "Advice")
    menu = page.get_by_label("Study", exact=True)
    menu.select_option(label="Folder: mixed")
    expect(page.get_by_role("alert")).to_have_text(
        "This study was interrupted, with 1 of its fits still to run."
    )
    press(page, "Conformers")
    page.get_by_text("No conformers to show").wait_for()
    press(page, "Resume")
    expect(menu).to_have_value("mixed-1")
    press(page, "Table")
    expect(page.get_by_role("row").filter(has_text="bpnn")).to_have_count(2)
    expect(page.get_by_role("button", name="Resume")).to_be_hidden()

    menu.select_option(label="Folder: study")
    press(page, "Advice")
    expect(page.locator(".tree .on b")).to_contain_text(["auto", "sgdml"])
    page.get_by_label("Frames to plan for").fill("5000")
    page.get_by_label("Target").fill("0,5")
    page.keyboard.press("Enter")
    expect(page.locator(".tree .on b")).to_contain_text(["auto", "ani", "physnet"])
    press(page, "eV")
    expect(page.get_by_label("Target")).to_have_value("0.02168")

    press(page, "▸ Run more fits")
    sizes, train_on = page.get_by_label("Training sizes"), page.get_by_label("Train on", exact=True)
    expect(sizes).to_have_value("10 30")
    page.locator(".methods-to-fit").get_by_label("sgdml").check()
    train_on.select_option(label="energies only")
    expect(page.get_by_role("note")).to_contain_text("sgdml needs forces, and “Train on”: energies only")
    expect(page.get_by_role("button", name="Add to this study")).to_be_disabled()
    page.get_by_label("Fits for").select_option(label="a new study")
    expect(sizes).to_have_value("25 50 100")
    expect(train_on.locator("option:checked")).to_have_text("energies and forces")
    sizes.fill("25 2000")
    page.keyboard.press("Enter")
    expect(page.get_by_role("note")).to_contain_text("The size 2000 is more than the 1900 frames")
    expect(page.get_by_role("button", name="Start a new study")).to_be_disabled()
    page.get_by_label("Fits for").select_option(label="this study")
    expect(sizes).to_have_value("10 30")

    page.get_by_label("Trained on").select_option(label="energies only")
    train_on.select_option(label="energies and forces")
    press(page, "Add to this study")
    expect(page.locator(".methods-to-show").get_by_label("sgdml")).to_be_checked()
    press(page, "Table")
    expect(page.get_by_role("row").filter(has_text="sgdml")).to_have_count(4)
    press(page, "Rename…")
    page.get_by_label("New name").fill("mine")
    press(page, "Rename")
    expect(menu).to_have_value("mine")
    page.reload()
    expect(page.get_by_role("row").filter(has_text="sgdml")).to_have_count(4)
    with page.expect_download() as download:
        press(page, "Download all rows, in eV")
    assert download.value.suggested_filename == "mine.csv"
    assert len(pd.read_csv(download.value.path())) == len(study.table) + 4
    assert (study.folder / "journal.jsonl").read_bytes() == journal

    for tab, last in ("Fit", ".error-histogram"), ("Curves", ".learning-curves"):
        press(page, tab)
        page.locator(last).first.wait_for()
        fits(page.locator("body"), 390)
    press(page, "Delete…")
    press(page, "Delete for good")
    expect(menu.locator("option").filter(has_text="mine")).to_have_count(0)


def test_a_new_study_starts_from_the_form_and_a_failed_start_leaves_none(monkeypatch):
    browser = mx.CurveBrowser()
    browser.form.fill(StudyRequest(["kreg"], [10, 20], 1, False, 600))
    with monkeypatch.context() as patch:
        patch.setattr(studying, "start_study", lambda *arguments: mx.read_dataset("no such file"))
        browser.start()
    assert browser.wait().curves.folder.name == "ethanol-study" and not browser.workspace.folders("studies")
    run, methods = {"femtoseconds": 20, "temperature": 300}, ["kreg", "kreg:baseline=xtb"]
    browser.form.fill(StudyRequest(methods, [10], 1, False, 600, references=("xtb",), stability=run))
    browser.start()
    fits = browser.wait().curves.succeeded()
    assert fits.method.tolist() == methods and fits.stable_femtoseconds.max() == 20
    assert fits.energy_rmse[1] < 1e-3 < fits.energy_rmse[0]  # the labels are xTB's
    (reference,) = browser.curves.references.itertuples()
    assert reference.reference == "xtb" and reference.force_rmse < 1e-2
    with pytest.raises(mx.InputError, match="has all these fits"):
        browser.extend()


def test_a_study_that_is_being_written_is_not_taken_for_interrupted(mixed):
    assert count_unfinished(mixed) == 1 and not studying.is_being_written(mixed.folder)
    with open_journal(mixed.folder, mixed.records[0]):
        assert studying.is_being_written(mixed.folder)


def test_a_study_without_a_folder_has_python_too(study, capsys):
    store = Store(None)
    store.memory += study.store.path.read_bytes()
    exec(
        mx.CurveBrowser(mx.LearningCurves(study.records[0], study.records[1:], store), tab="Fit").python(), {}
    )
    assert f"Energy RMSE {study.succeeded(forces=True).energy_rmse.min():.3g} eV" in capsys.readouterr().out


def test_the_report_of_a_study_works_from_a_file(study, page, tmp_path, fits):
    assert main(["report", str(study.folder), "--out", str(tmp_path / "study.html")]) == 0
    page.goto((tmp_path / "study.html").as_uri())
    page.locator(".structure-view[data-frame]").wait_for()
    errors = study.errors(study.table.energy_rmse.idxmin())
    page.locator(".rank-player input").fill("2")
    page.get_by_text(f"Frame {errors.frame[errors.energy_error.abs().nlargest(2).index[1]]}:").wait_for()
    expect(page.get_by_role("cell", name=NAME)).to_have_count(len(study.table))
    fits(page.locator("body"), 390)


def test_the_form_waits_for_a_starting_study_to_say_what_it_fits(tmp_path):
    mx.learning_curves(
        mx.read_dataset("ethanol-xtb")[:40], ["kreg"], [5], 1, folder=(folder := tmp_path / "a")
    )
    lines = (journal := folder / "journal.jsonl").read_text().splitlines(keepends=True)
    journal.write_text(
        "".join(lines[: next(i for i, line in enumerate(lines) if '"record": "call"' in line)])
    )
    browser = mx.CurveBrowser(folder)
    journal.write_text("".join(lines))
    browser._update()
    assert (browser.form.request.methods, browser.form.request.sizes) == (["kreg"], [5])

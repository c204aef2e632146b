import re
from pathlib import Path

import pytest
from ase.calculators.emt import EMT
from playwright.sync_api import expect

import mlpexplorer as mx
from mlpexplorer.cli import main

APP = Path(__file__).parents[2] / "dashboards" / "app.py"


def test_panel_serve_opens_on_an_example(page, serve, use_stepper):
    url = serve("panel", "serve", APP, "--address=127.0.0.1", "--allow-websocket-origin=127.0.0.1:{port}")
    page.goto(f"{url}/app")
    expect(page.locator(".true-surface canvas").first).to_be_visible()
    expect(page.locator(".surrogate-surface canvas").first).to_be_visible()
    use_stepper(page, page)


def test_the_report_of_a_search_works_from_a_file(page, hop, tmp_path, monkeypatch, capsys, drag):
    monkeypatch.chdir(tmp_path)
    search = mx.ml_neb(*hop, EMT, fmax=0.01, folder="hop")
    assert [main(["report", "hop"]) for _ in range(2)] == [0, 2]
    assert "exists already" in capsys.readouterr().err
    assert not re.search(r'<(link|script)[^>]*(href|src)="http', (tmp_path / "hop.html").read_text())
    page.goto((tmp_path / "hop.html").as_uri())
    expect(page.get_by_text(f"{search.barrier:.3f} eV", exact=True).first).to_be_visible()
    page.locator(".iteration-player input").fill("2")
    page.locator(".image-player input").fill("3")
    view, step = page.locator(".structure-view[data-frame]"), search.iterations[1]
    expect(view).to_have_attribute("data-frame", "3")
    expect(page.get_by_text(f"Image 3: predicted energy {step.energies[3]:.3f}")).to_be_visible()
    drawn = view.evaluate("view => view.stage.compList.at(-1).shape._primitiveData.spherePosition")
    assert drawn[-3:] == pytest.approx(step.positions[3, -1], abs=1e-3)
    drag(page, view)


def test_a_folder_that_another_process_writes_is_followed_and_its_text_stays_text(page, serve, hop, tmp_path):
    calculator = EMT()
    calculator.parameters["note"] = "<img src=x onerror=oops()>"
    mx.ml_neb(*hop, calculator, fmax=0.01, max_calls=1, folder=tmp_path / "runs" / "short")
    page.goto(serve("mlpexplorer", "dashboard", "runs"))
    expect(page.get_by_text("ran out of calls")).to_be_visible()
    expect(page.get_by_text("not found")).to_have_count(2)
    expect(page.get_by_text("<img src=x")).to_be_visible()
    search = mx.ml_neb(*hop, calculator, fmax=0.01, folder=tmp_path / "runs" / "short")
    expect(page.get_by_text(f"{search.barrier:.3f} eV", exact=True).first).to_be_visible()
    expect(page.locator(".iteration-player input")).to_have_value(str(len(search.iterations)))


@pytest.mark.parametrize("host", ["dashboard", "report"])
def test_each_level_shows_in_3d_on_a_click_or_a_choice(host, page, serve, three_steps, tmp_path, tap, press):
    if host == "report":
        mx.write_report(three_steps, tmp_path / "steps.html")
        page.goto((tmp_path / "steps.html").as_uri())
    else:
        page.goto(serve("mlpexplorer", "dashboard", three_steps.folder))
    expect(page.get_by_text(f"{three_steps.effective_barrier:.3f} eV", exact=True).first).to_be_visible()
    view = page.locator(".level-structure .structure-view[data-frame]")
    tap(page, "level-diagram", 2, 0)
    expect(page.get_by_label("State", exact=True)).to_have_value("Intermediate 1")
    expect(view).to_have_attribute("data-frame", "2")
    page.get_by_label("State", exact=True).select_option("Saddle 2")
    expect(view).to_have_attribute("data-frame", "3")
    drawn = view.evaluate("view => view.stage.compList.at(-1).shape._primitiveData.spherePosition")
    assert drawn[-3:] == pytest.approx(three_steps.steps[1].saddle.positions[-1], abs=1e-3)
    if host == "dashboard":
        page.get_by_label("For a paper").select_option(label="Level diagram")
        page.get_by_label("Format").select_option(label="SVG")
        with page.expect_download() as download:
            press(page, "Figure")
        assert download.value.suggested_filename == "levels.svg"
        assert "Intermediate 2" in download.value.path().read_text()
        press(page, "Compare")
        expect(page.get_by_role("columnheader", name="Effective barrier (eV)")).to_be_visible()

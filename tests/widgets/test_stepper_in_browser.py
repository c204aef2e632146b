import re
from pathlib import Path

import pytest
from ase.calculators.emt import EMT
from playwright.sync_api import expect

import mlpexplorer as mx
from mlpexplorer.cli import main
from mlpexplorer.widgets.search.run_list import example_search

APP = Path(__file__).parents[2] / "dashboards" / "app.py"
TRUE_ENERGIES = """(label) => {
  const view = [...Bokeh.index.all_views()].find((v) => v.model.css_classes?.includes("energy-profile"));
  if (view?.model.left[0].axis_label != label) return;
  return [...view.model.references()].find((each) => each.name == "true").data.y;
}"""


def test_panel_serve_opens_on_an_example(page, serve, use_stepper, tap, press):
    url = serve("panel", "serve", APP, "--address=127.0.0.1", "--allow-websocket-origin=127.0.0.1:{port}")
    page.goto(f"{url}/app")
    page.locator(".true-surface canvas").first.wait_for()
    page.locator(".surrogate-surface canvas").first.wait_for()
    use_stepper(page, page)
    search, slider = example_search(), page.locator(".iteration-player input")
    tap(page, "convergence", 3.1, 0.01)
    expect(slider).to_have_value("3")
    tap(page, "surrogate-surface", *search.plane.project(search.iterations[2].positions[4]))
    page.get_by_text("Image 4: ").wait_for()

    # A view that comes back shows the step and the unit that it was left with.
    press(page, "kcal/mol")
    press(page, "Compare")
    page.get_by_role("columnheader", name="Barrier (kcal/mol)").wait_for()
    press(page, "Search")
    page.get_by_text("Call 3 went to").wait_for()
    expect(page.locator(".structure-view[data-frame]")).to_have_attribute("data-frame", "4")
    drawn = page.wait_for_function(TRUE_ENERGIES, arg="Energy (kcal/mol)").json_value()
    step = search.iterations[2]
    assert drawn == pytest.approx(23.0605 * step.best_known()[0][step.is_true], abs=1e-3)


def test_the_report_of_a_search_works_from_a_file(page, hop, tmp_path, monkeypatch, capsys, drag):
    monkeypatch.chdir(tmp_path)
    search = mx.ml_neb(*hop, EMT, fmax=0.01, folder="hop")
    assert [main(["report", "hop"]) for _ in range(2)] == [0, 2]
    assert "exists already" in capsys.readouterr().err
    assert not re.search(r'<(link|script)[^>]*(href|src)="http', (tmp_path / "hop.html").read_text())
    page.goto((tmp_path / "hop.html").as_uri())
    page.get_by_text(f"{search.barrier:.3f} eV", exact=True).first.wait_for()
    page.locator(".iteration-player input").fill("2")
    page.locator(".image-player input").fill("3")
    view, step = page.locator(".structure-view[data-frame]"), search.iterations[1]
    expect(view).to_have_attribute("data-frame", "3")
    page.get_by_text(f"Image 3: predicted energy {step.energies[3]:.3f}").wait_for()
    drawn = view.evaluate("view => view.stage.compList.at(-1).shape._primitiveData.spherePosition")
    assert drawn[-3:] == pytest.approx(step.positions[3, -1], abs=1e-3)
    drawn = page.wait_for_function(TRUE_ENERGIES, arg="Energy (eV)").json_value()
    assert drawn == pytest.approx(step.best_known()[0][step.is_true], abs=1e-4)
    drag(page, view)
    page.set_viewport_size({"width": 390, "height": 800})
    page.wait_for_function("document.documentElement.scrollWidth <= 390")


def test_a_folder_that_another_process_writes_is_followed_and_its_text_stays_text(page, serve, hop, tmp_path):
    calculator = EMT()
    calculator.parameters["note"] = "<img src=x onerror=oops()>"
    mx.ml_neb(*hop, calculator, fmax=0.01, max_calls=1, folder=tmp_path / "runs" / "short")
    page.goto(serve("mlpexplorer", "dashboard", "runs"))
    page.get_by_text("ran out of calls").wait_for()
    expect(page.get_by_text("not found")).to_have_count(2)
    page.get_by_text("<img src=x").wait_for()
    search = mx.ml_neb(*hop, calculator, fmax=0.01, folder=tmp_path / "runs" / "short")
    page.get_by_text(f"{search.barrier:.3f} eV", exact=True).first.wait_for()
    expect(page.locator(".iteration-player input")).to_have_value(str(len(search.iterations)))


@pytest.mark.parametrize("host", [pytest.param("dashboard", marks=pytest.mark.long), "report"])
def test_each_level_shows_in_3d_on_a_click_or_a_choice(host, page, serve, three_steps, tmp_path, tap, press):
    if host == "report":
        mx.write_report(three_steps, tmp_path / "steps.html")
        page.goto((tmp_path / "steps.html").as_uri())
    else:
        page.goto(serve("mlpexplorer", "dashboard", three_steps.folder))
    page.get_by_text(f"{three_steps.effective_barrier:.3f} eV", exact=True).first.wait_for()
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
        assert download.value.suggested_filename == "run-levels.svg"
        assert "Intermediate 2" in download.value.path().read_text()
        press(page, "Compare")
        page.get_by_role("columnheader", name="Effective barrier (eV)").wait_for()

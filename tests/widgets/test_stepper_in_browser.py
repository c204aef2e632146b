from pathlib import Path

import numpy as np
from ase.calculators.emt import EMT
from playwright.sync_api import expect

import mlpexplorer as mx

APP = Path(__file__).parents[2] / "dashboards" / "app.py"


def camera(view):
    return view.evaluate("view => view.stage.viewerControls.getOrientation().elements")


def use_stepper(page, area):
    """Steps both sliders, taps the profile and drags the molecule."""
    view = area.locator(".structure-view[data-frame]")
    expect(area.get_by_text("The final band, with the saddle")).to_be_visible()
    opening = camera(view)

    area.locator(".image-player input[type=range]").fill("2")
    expect(view).to_have_attribute("data-frame", "2")
    expect(area.get_by_text("Image 2: predicted energy")).to_be_visible()
    area.locator(".image-player button.next").click()
    expect(view).to_have_attribute("data-frame", "3")
    area.locator(".iteration-player input[type=range]").fill("1")
    expect(area.get_by_text("Call 1 went to image 7")).to_be_visible()

    profile = area.locator(".energy-profile")
    profile.click(position={"x": profile.bounding_box()["width"] - 20, "y": 150})
    expect(view).to_have_attribute("data-frame", "14")
    expect(area.get_by_text("Image 14: true energy")).to_be_visible()
    expect(area.locator(".image-player input[type=range]")).to_have_value("14")
    assert camera(view) == opening

    view.hover()
    box = view.bounding_box()
    page.mouse.down()
    page.mouse.move(box["x"] + 0.7 * box["width"], box["y"] + 0.6 * box["height"], steps=4)
    page.mouse.up()
    assert not np.allclose(camera(view), opening, atol=0.1)


def test_panel_serve_opens_on_an_example(page, serve):
    url = serve("panel", "serve", APP, "--address=127.0.0.1", "--allow-websocket-origin=127.0.0.1:{port}")
    page.goto(f"{url}/app")
    expect(page.locator(".true-surface canvas").first).to_be_visible()
    expect(page.locator(".surrogate-surface canvas").first).to_be_visible()
    use_stepper(page, page)


def test_jupyterlab_alone_in_ipywidgets_and_as_nglview(page, notebook):
    run = notebook(
        'import mlpexplorer as mx\nsearch = mx.ml_neb(*mx.example("au-on-al"), fmax=0.01)\n'
        "stepper = mx.NEBStepper(search)\nstepper",
        "import ipywidgets, panel\nipywidgets.VBox([panel.ipywidget(mx.NEBStepper(search))])",
        "stepper.to_nglview()",
    )
    use_stepper(page, run(0))
    use_stepper(page, run(1))
    expect(run(2).locator("canvas").first).to_be_visible()


def test_a_stopped_run_shows_no_barrier_and_its_text_stays_text(page, serve, hop, tmp_path):
    calculator = EMT()
    calculator.parameters["note"] = "<img src=x onerror=oops()>"
    mx.ml_neb(*hop, calculator, fmax=0.01, max_calls=1, folder=tmp_path / "runs" / "short")
    page.goto(serve("mlpexplorer", "dashboard", "runs"))
    expect(page.get_by_text("ran out of calls")).to_be_visible()
    expect(page.get_by_text("not found")).to_have_count(2)
    expect(page.get_by_text("<img src=x")).to_be_visible()

from pathlib import Path

import pytest
from playwright.sync_api import expect

BINDER = Path(__file__).parents[2] / "binder"


def test_the_stepper_in_a_notebook(page, notebook, use_stepper):
    run = notebook(
        'import mlpexplorer as mx\nsearch = mx.ml_neb(*mx.example("au-on-al"), fmax=0.01)\n'
        "stepper = mx.NEBStepper(search)\nstepper",
        "stepper.to_nglview()",
    )
    use_stepper(page, run(0))
    run(1).locator("canvas").first.wait_for()


@pytest.mark.long
def test_other_widgets_alone_and_inside_ipywidgets(page, notebook, press, use_stepper):
    run = notebook(
        'import mlpexplorer as mx\ntrainer = mx.Trainer(mx.read_dataset("ethanol-xtb")[:30])\ntrainer',
        "print(trainer.model.method.name)",
        "import ipywidgets, panel\nbrowser = mx.CurveBrowser(tab='Table')\n"
        "box = ipywidgets.VBox([panel.ipywidget(browser)])\nbrowser.tab = 'Curves'\nbox",  # before it shows
        "from ase.calculators.emt import EMT\n"
        'ipywidgets.VBox([panel.ipywidget(mx.SearchLauncher(calculators={"mine": lambda: EMT()}))])',
    )
    trainer = run(0)
    trainer.get_by_label("Method", exact=True).select_option("sgdml")
    press(trainer, "Train")
    trainer.get_by_text("Force error by atom").wait_for()
    expect(run(1).locator(".jp-OutputArea")).to_contain_text("sgdml")

    browser = run(2)
    browser.locator(".learning-curves canvas").first.wait_for()
    press(browser, "Fit")
    browser.locator(".structure-view[data-frame]").wait_for()

    launcher = run(3)
    launcher.get_by_label("Calculator").select_option("mine")
    press(launcher, "Run")
    launcher.get_by_text("Converged at fmax 0.05").wait_for()  # the example has 0.01
    expect(launcher.get_by_role("button", name="Saddle")).to_be_enabled()
    use_stepper(page, launcher)
    launcher.get_by_label("Reaction").select_option(label="Upload my own…")
    launcher.get_by_label("Initial state").set_input_files(
        {"name": "h.xyz", "mimeType": "", "buffer": b"1\n\nH 0 0 0"}
    )
    launcher.get_by_text("h.xyz").wait_for()


@pytest.mark.long
@pytest.mark.usefixtures("new_interpreters")
def test_a_class_does_the_first_tutorial_and_opens_the_dashboard_from_one_link(
    page, jupyter, press, fits, is_dark, until
):
    pytest.importorskip("tblite")
    url = jupyter((BINDER / "jupyter_server_config.py").read_text() + 'c.ServerApp.base_url = "/user/ann/"')
    assert page.request.get(f"{url}/user/ann/dashboard/", max_redirects=0).status in (302, 403)
    page.add_locator_handler(page.get_by_role("button", name="Keep Waiting"), lambda button: button.click())
    page.goto(f"{url}/user/ann/?token=test")
    page.get_by_role("heading", name="Train a first potential").wait_for()
    page.get_by_text("| Idle").wait_for()

    def choose(menu, *entries):
        page.get_by_role("menuitem", name=menu, exact=True).click()
        for entry in entries:
            page.locator(".lm-Menu").get_by_text(entry, exact=True).click()

    choose("Run", "Run All Cells")
    trainer = page.locator(".jp-CodeCell").last.locator(".jp-OutputArea-output").last
    expect(trainer.get_by_role("button", name="Train", exact=True)).to_be_enabled()
    trainer.get_by_label("Method", exact=True).select_option("sgdml")  # benchmarks/lab.py takes the advice
    trainer.get_by_label("Training frames").fill("30")
    press(trainer, "Train")
    trainer.get_by_text("Force error of an atom").wait_for()

    parts = [trainer.locator(name) for name in (".form", ".energy-parity", ".structure-view[data-frame]")]
    assert not any(map(is_dark, parts))
    choose("Settings", "Theme", "JupyterLab Dark")
    until(lambda: all(map(is_dark, parts)))
    choose("View", "Appearance", "Show Left Sidebar")
    fits(trainer, 390, 1440)

    page.on("dialog", lambda leaving: leaving.accept())
    page.goto(f"{url}/user/ann/dashboard/")
    page.locator(".structure-view[data-frame]").wait_for()
    press(page, "Compare potentials")
    page.locator(".learning-curves canvas").first.wait_for()
